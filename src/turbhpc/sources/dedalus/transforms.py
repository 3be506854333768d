"""From Dedalus coefficients to derivatives on the grid, with the solver's own transforms."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from turbhpc.grid.axes import DEALIAS, Axis, FourierAxis
from turbhpc.grid.domain import Box, box_shape
from turbhpc.grid.lagrange import Array


class Transforms:
    """Collective. The arrays it returns live in scratch fields, until `recycle` is called."""

    def __init__(self, dist: Any, bases: Sequence[Any], axes: Sequence[Axis]) -> None:
        self._dist, self._bases, self._axes = dist, tuple(bases), axes
        self._directions = [dist.get_basis_axis(basis) for basis in bases]
        # Fresh memory for every frame would cost as much in page faults as the transforms do.
        self._idle: list[Any] = []
        self._busy: list[Any] = []
        self._boxes = {fine: self._local_box(DEALIAS if fine else 1) for fine in (False, True)}
        self._mode_weights = self._squared_wavenumbers()

    def _squared_wavenumbers(self) -> Array:
        """In units of the grid's. Mean profiles along a Chebyshev axis would swamp the flow."""
        domain = self._dist.Field(bases=self._bases, dtype=np.float64).domain
        modes = self._dist.coeff_layout.local_elements(domain, self._dist.remedy_scales(1))
        modes = np.meshgrid(*modes, indexing="ij")
        pairs = list(zip(self._directions, self._axes, strict=True))
        pairs = [pair for pair in pairs if pair[1].periodic] or pairs
        return sum((modes[i] // 2 / axis.size) ** 2 for i, axis in pairs).ravel()

    def gradient_energies(self, now: Array, before: Array) -> tuple[float, float]:
        """This rank's part of the mean square gradient of a field, and of its change."""
        return _weighted_squares(self._mode_weights, now.ravel(), before.ravel())

    def box(self, fine: bool) -> Box:
        return self._boxes[fine]

    def _local_box(self, scale: float) -> Box:
        domain = self._dist.Field(bases=self._bases, dtype=np.float64).domain
        elements = self._dist.grid_layout.local_elements(domain, self._dist.remedy_scales(scale))
        if any(len(indices) == 0 for indices in elements):
            return tuple(range(0) for _ in self._directions)
        return tuple(range(elements[i][0], elements[i][-1] + 1) for i in self._directions)

    def recycle(self) -> None:
        self._idle += self._busy
        self._busy = []

    def values(self, coefficients: Array, fine: bool) -> Array:
        """Grid values that last only until the next call."""
        (values,) = self.to_grid(coefficients, [(0,) * len(self._axes)], DEALIAS if fine else 1)
        self._idle.append(self._busy.pop())
        return values.reshape(box_shape(self.box(fine)))

    def to_grid(
        self, coefficients: Array, orders: Sequence[tuple[int, ...]], scale: float
    ) -> list[Array]:
        """Derivatives that agree along the later axes share the transforms along those."""
        fields = {(): self._scratch(scale, self._dist.coeff_layout, coefficients)}
        for along in reversed(range(len(self._axes))):
            direction = self._directions[along]
            branches: dict[Any, Any] = {}
            for later, field in fields.items():
                field.require_local(direction)
                wanted = sorted({order[along] for order in orders if order[along + 1 :] == later})
                copies = [self._scratch(scale, field.layout, field.data) for _ in wanted[1:]]
                for order, branch in zip(wanted, [field, *copies], strict=True):
                    for _ in range(order):
                        _differentiate(branch.data, direction, self._axes[along])
                    branch.require_grid_space(direction)
                    branches[order, *later] = branch
            fields = branches
        return [fields[order]["g"] for order in orders]  # type: ignore[index]

    def _scratch(self, scale: float, layout: Any, data: Array) -> Any:
        field = (
            self._idle.pop()
            if self._idle
            else self._dist.Field(bases=self._bases, dtype=np.float64)
        )
        self._busy.append(field)
        field.preset_scales(scale)
        field[layout] = data
        return field


def _differentiate(data: Array, direction: int, axis: Axis) -> None:
    """In place, on coefficients that span the whole axis."""
    if data.size == 0:
        return
    lines = data.reshape(-1, data.shape[direction], int(np.prod(data.shape[direction + 1 :])))
    if isinstance(axis, FourierAxis):
        _fourier_derivative(lines, 2 * np.pi / axis.length)
    else:
        _chebyshev_derivative(lines, 2 / axis.length)


@numba.njit(cache=True)
def _fourier_derivative(lines: Array, fundamental: float) -> None:
    """Dedalus interleaves the coefficients of cos and of minus sin."""
    for line in lines:
        for mode in range(len(line) // 2):
            k, cosine, minus_sine = mode * fundamental, line[2 * mode], line[2 * mode + 1]
            for j in range(len(cosine)):
                cosine[j], minus_sine[j] = -k * minus_sine[j], k * cosine[j]


@numba.njit(cache=True)
def _chebyshev_derivative(lines: Array, stretch: float) -> None:
    """Dedalus's polynomials are orthonormal, so T_0 is scaled by sqrt(2) against the others."""
    size = lines.shape[1]
    for i in range(lines.shape[0]):
        for j in range(lines.shape[2]):
            above, here = 0.0, 0.0
            for n in range(size - 1, -1, -1):
                below = above + 2 * n * stretch * lines[i, n, j]
                lines[i, n, j] = here
                above, here = here, below
            lines[i, 0, j] /= np.sqrt(2.0)


@numba.njit(cache=True, fastmath={"contract", "reassoc"})
def _weighted_squares(weights: Array, now: Array, before: Array) -> tuple[float, float]:
    energy, change = 0.0, 0.0
    for i in range(len(weights)):
        energy += weights[i] * now[i] ** 2
        change += weights[i] * (now[i] - before[i]) ** 2
    return energy, change
