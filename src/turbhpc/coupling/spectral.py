"""Stacks of arrays on a Dedalus grid, shaped (count, x, [y], z): transforms and derivatives."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from turbhpc.errors import InputError
from turbhpc.grid.axes import Axis, apply_matrix
from turbhpc.grid.domain import Box
from turbhpc.grid.lagrange import Array
from turbhpc.parallel import Ranks
from turbhpc.sources.dedalus import library
from turbhpc.sources.dedalus.state import basis_axis, check_geometry


class Spectral:
    """The grid of a field. Only the last axis may have walls: its coefficients are never split."""

    def __init__(self, field: Any) -> None:
        self._dist, self._domain = field.dist, field.domain
        check_geometry(self._dist)
        self._bases = sorted(field.domain.bases, key=self._dist.get_basis_axis)
        self.axes = tuple(map(basis_axis, self._bases))
        if len(self.axes) != self._dist.dim or not all(a.periodic for a in self.axes[:-1]):
            raise InputError(
                "a closure needs a basis along every coordinate, and walls across the last at most"
            )
        self.ranks = Ranks(self._dist.comm)
        self.walls = None if self.axes[-1].periodic else Polynomials(self.axes[-1])
        self.modes = self._own(self._dist.coeff_layout, 1)
        self._scratch: dict[tuple[int, float], Any] = {}

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    def cells(self, scale: float = 1) -> Box:
        """This rank's grid points."""
        return self._own(self._dist.grid_layout, scale)

    def _own(self, layout: Any, scale: float) -> Box:
        slices = layout.slices(self._domain, scales=scale)
        return tuple(range(int(part.start), int(part.stop)) for part in slices)

    def values(self, coefficients: Array, scale: float = 1) -> Array:
        """Collective."""
        return self._transformed(coefficients, scale, "c", "g")

    def coefficients(self, values: Array, scale: float = 1) -> Array:
        """Collective."""
        return self._transformed(values, scale, "g", "c")

    def _transformed(self, stack: Array, scale: float, given: str, wanted: str) -> Array:
        if (key := (len(stack), scale)) not in self._scratch:
            # One vector with a component for each array is transformed in one call an axis.
            space = library.load().CartesianCoordinates(*(f"c{n}" for n in range(len(stack))))
            self._scratch[key] = self._dist.Field(
                bases=self._bases, tensorsig=(space,), dtype=np.float64
            )
            self._scratch[key].preset_scales(scale)
        field = self._scratch[key]
        field[given] = stack
        return field[wanted].copy()

    def derivative(self, coefficients: Array, along: int) -> Array:
        if self.walls and along == len(self.axes) - 1:
            return _times(coefficients, self.walls.derivative)
        # Dedalus interleaves the coefficients of cos and of minus sin.
        partner, factor = self._pairing[along]
        return coefficients.take(partner, 1 + along) * factor

    @cached_property
    def _pairing(self) -> list[tuple[Array, Array]]:
        pairing = []
        for along, axis in enumerate(self.axes):
            harmonic, local = self.harmonics(along), np.arange(len(self.modes[along]))
            sign = (2 * (local % 2) - 1).reshape(harmonic.shape)
            pairing.append((local ^ 1, sign * harmonic * 2 * np.pi / axis.length))
        return pairing

    def harmonics(self, along: int) -> Array:
        """The waves in one period of each of this rank's modes, shaped to broadcast."""
        modes = np.array(self.modes[along], int)
        return (modes // 2).reshape(len(modes), *[1] * (len(self.axes) - 1 - along))


class Polynomials:
    """Matrices on the coefficients of Dedalus's orthonormal Chebyshev polynomials."""

    def __init__(self, axis: Axis) -> None:
        self._axis = axis
        self._norms = np.sqrt(np.where(np.arange(axis.size), 2, 1) / math.pi)
        slopes = chebyshev.chebder(np.diag(self._norms), scl=2 / axis.length)
        self.derivative = np.vstack([slopes, np.zeros(axis.size)]) / self._norms[:, None]
        self.at_walls = self.at(np.array([axis.start, axis.stop]))
        self.lift = np.linalg.pinv(self.at_walls)
        """The least change of the coefficients that raises each wall's value by 1."""

    def at(self, points: Array) -> Array:
        scaled = 2 * (points - self._axis.start) / self._axis.length - 1
        return chebyshev.chebvander(scaled, self._axis.size - 1) * self._norms

    def zero_at_walls(self, coefficients: Array) -> Array:
        return coefficients - _times(_times(coefficients, self.at_walls), self.lift)


def _times(stack: Array, matrix: Array) -> Array:
    return apply_matrix(matrix, stack, stack.ndim - 1)


def stacked(fields: list[Any], dimension: int) -> Array:
    """A copy of the coefficients of each component of these Dedalus fields."""
    parts = [field["c"] for field in fields]
    return np.concatenate(
        [p.reshape(math.prod(p.shape[:-dimension]), *p.shape[-dimension:]) for p in parts]
    )
