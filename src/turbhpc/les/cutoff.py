"""The filter of a large-eddy simulation: truncation to its grid.

It makes the training samples, the first state and the statistics that coarse runs must match.
"""

import numpy as np

from turbhpc.coupling.spectral import Spectral
from turbhpc.errors import InputError
from turbhpc.grid.axes import DEALIAS, apply_matrix
from turbhpc.grid.lagrange import Array
from turbhpc.parallel import Exchange
from turbhpc.subgrid.moments import transport_pairs


class Cutoff:
    """From stacks of coefficients on the fine grid to those on the coarse one. Collective.

    Between walls it gives the nearest polynomial that keeps the values on both. Plain truncation
    would break the wall conditions, which every state of a coarse run obeys.
    """

    def __init__(self, fine: Spectral, coarse: Spectral) -> None:
        self.fine, self.coarse = fine, coarse
        if any(np.less(fine.shape, coarse.shape)):
            raise InputError(f"the coarse grid {coarse.shape} exceeds the fine one, {fine.shape}")
        kept = np.eye(coarse.shape[-1], fine.shape[-1])
        if fine.walls and coarse.walls:
            kept += coarse.walls.lift @ (fine.walls.at_walls - coarse.walls.at_walls @ kept)
        self._last_axis = kept
        ranks, last = fine.ranks, coarse.modes[-1]
        owned = ranks.allgather((*fine.modes[:-1], last))
        shape = (*fine.shape[:-1], len(last))
        self._exchange = Exchange(ranks, shape, owned, ranks.allgather(coarse.modes))

    def __call__(self, stack: Array) -> Array:
        shortened = apply_matrix(self._last_axis, stack, stack.ndim - 1)
        return np.stack([self._exchange(array) for array in shortened])

    def transport(self, state: Array) -> Array:
        """The exact stress and fluxes, from a fine stack of the velocity and then the scalars.

        Each is the filtered product less the product that a dealiased coarse solver forms.
        """
        return self(_products(self.fine, state)) - _products(self.coarse, self(state))


def _products(grid: Spectral, state: Array) -> Array:
    dimension, values = len(grid.axes), grid.values(state, DEALIAS)
    pairs = transport_pairs(dimension, len(state) - dimension)
    return grid.coefficients(np.stack([values[a] * values[b] for a, b in pairs]), DEALIAS)
