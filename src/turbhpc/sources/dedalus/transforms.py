"""From Dedalus coefficients to derivatives on the grid, through the solver's own transposes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from turbhpc.compiled.memory import reusable
from turbhpc.compiled.sums import weighted_squares
from turbhpc.grid.axes import Axis
from turbhpc.grid.domain import Box, box_shape
from turbhpc.grid.frames import derivatives
from turbhpc.grid.lagrange import Array
from turbhpc.grid.series import synthesise


class Transforms:
    """Collective."""

    def __init__(self, dist: Any, bases: Sequence[Any], axes: Sequence[Axis]) -> None:
        self._dist, self._axes = dist, axes
        self._directions = [dist.get_basis_axis(basis) for basis in bases]
        self._carrier = dist.Field(bases=tuple(bases), dtype=np.float64)
        # The layout in which each axis is transformed: the last in which it holds coefficients.
        self._turns = [
            sum(not layout.grid_space[direction] for layout in dist.layouts) - 1
            for direction in self._directions
        ]
        self._scales = {fine: self._scales_of(fine) for fine in (False, True)}
        self._boxes = {fine: self._local_box(fine) for fine in (False, True)}
        self._mode_weights = self._squared_wavenumbers()

    def _scales_of(self, fine: bool) -> tuple[float, ...]:
        scales = [1.0] * self._dist.dim
        for direction, axis in zip(self._directions, self._axes, strict=True):
            # Dedalus rounds the size up.
            scales[direction] = (axis.fine.size - 0.5) / axis.size if fine else 1.0
        return tuple(scales)

    def _squared_wavenumbers(self) -> Array:
        """In units of the grid's. Mean profiles along a Chebyshev axis would swamp the flow."""
        modes = self._dist.coeff_layout.local_elements(self._carrier.domain, self._scales[False])
        modes = np.meshgrid(*modes, indexing="ij")
        pairs = list(zip(self._directions, self._axes, strict=True))
        pairs = [pair for pair in pairs if pair[1].periodic] or pairs
        return sum((modes[i] // 2 / axis.size) ** 2 for i, axis in pairs).ravel()

    def gradient_energies(self, now: Array, before: Array) -> tuple[float, float]:
        """This rank's part of the mean square gradient of a field, and of its change."""
        return weighted_squares(self._mode_weights, now, before)

    def box(self, fine: bool) -> Box:
        return self._boxes[fine]

    def _local_box(self, fine: bool) -> Box:
        elements = self._dist.grid_layout.local_elements(self._carrier.domain, self._scales[fine])
        if any(len(indices) == 0 for indices in elements):
            return tuple(range(0) for _ in self._directions)
        return tuple(range(elements[i][0], elements[i][-1] + 1) for i in self._directions)

    def to_grid(
        self, coefficients: Array, orders: Sequence[tuple[int, ...]], fine: bool
    ) -> list[Array]:
        """Derivatives on this rank's box."""
        coefficients = self._moved(coefficients, 0, self._turns[-1], fine)
        sequence = reversed(range(len(self._axes)))
        arrays = derivatives(coefficients, orders, sequence, partial(self._step, fine))
        return [array.reshape(box_shape(self.box(fine))) for array in arrays]

    def _step(self, fine: bool, data: Array, along: int, order: int) -> Array:
        axis = self._axes[along]
        size = axis.fine.size if fine else axis.size
        data = synthesise(data, self._directions[along], axis.periodic, axis.length, size, order)
        following = self._turns[along - 1] if along else self._dist.grid_layout.index
        return self._moved(data, self._turns[along] + 1, following, fine)

    def _moved(self, data: Array, start: int, stop: int, fine: bool) -> Array:
        """From one layout to another, with no transform of ours between them."""
        if start == stop:
            return data
        field = self._carrier
        field.preset_scales(self._scales[fine])
        field[self._dist.layouts[start]] = data
        field.change_layout(self._dist.layouts[stop])
        moved = reusable(*field.data.shape)
        moved[...] = field.data
        return moved
