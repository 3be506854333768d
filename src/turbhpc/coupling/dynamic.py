"""Dynamic Smagorinsky in its usual form for a spectral solver.

Derivatives are exact and products are dealiased. The test filter halves the largest wavenumber
along each periodic axis. Lilly's least squares run over those axes, and are clipped at zero.
"""

import math

import numpy as np

from turbhpc.coupling.spectral import Spectral
from turbhpc.grid.axes import DEALIAS
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.moments import transport_pairs


class Dynamic:
    def __init__(self, grid: Spectral, scalars: int) -> None:
        self._grid, self._dimension = grid, len(grid.axes)
        self._count = self._dimension + scalars
        self._pairs = transport_pairs(self._dimension, scalars)
        periodic = [along for along, axis in enumerate(grid.axes) if axis.periodic]
        self._passed = math.prod(grid.harmonics(i) < grid.shape[i] / 4 for i in periodic)
        self._averaged = tuple(1 + along for along in periodic)
        # The squared ratio of the filters' widths, each the geometric mean over the axes.
        self._widening = 4 ** (len(periodic) / self._dimension)
        left, right = np.transpose(self._pairs)
        self._twice = np.where((left == right) | (right >= self._dimension), 1, 2)
        self._stress = right < self._dimension
        target = np.maximum(right - self._dimension + 1, 0)
        self._same_target = target[:, None] == target

    def __call__(self, state: Array) -> Array:
        grid, state = self._grid, state[: self._count]
        product, model = self._terms(state)
        test_product, test_model = self._terms(state * self._passed)
        resolved = self._test_filter(product) - test_product
        difference = self._widening * test_model - self._test_filter(model)
        above, below = self._sums(resolved * difference), self._sums(difference**2)
        factor = np.divide(above, below, out=np.zeros_like(above), where=below > 0).clip(min=0)
        if grid.walls:
            factor = factor[..., np.array(grid.cells(DEALIAS)[-1], int)]
        return grid.coefficients(factor * model, DEALIAS)

    def _terms(self, state: Array) -> tuple[Array, Array]:
        """On the grid: the products of the fields, and -2 |S| S or -|S| grad(s) for each."""
        grid, d = self._grid, self._dimension
        slopes = [grid.derivative(state, along) for along in range(d)]
        drivers = np.stack([slopes[a][b] + (slopes[b][a] if b < d else 0) for a, b in self._pairs])
        drivers[:d] -= drivers[:d].mean(axis=0)
        values, drivers = np.split(grid.values(np.vstack([state, drivers]), DEALIAS), [len(state)])
        rate = np.sqrt(np.einsum("p,p...->...", self._twice * self._stress / 2, drivers**2))
        return np.stack([values[a] * values[b] for a, b in self._pairs]), -rate * drivers

    def _test_filter(self, values: Array) -> Array:
        return self._grid.values(self._grid.coefficients(values, DEALIAS) * self._passed, DEALIAS)

    def _sums(self, values: Array) -> Array:
        """For each component, its target's sum over the periodic axes and all ranks."""
        grid, own = self._grid, values.sum(self._averaged, keepdims=True)
        sums = own
        if grid.walls:
            sums = np.zeros((*own.shape[:-1], grid.axes[-1].fine.size))
            sums[..., np.array(grid.cells(DEALIAS)[-1], int)] = own
        return np.tensordot(self._same_target * self._twice, grid.ranks.sum(sums), 1)
