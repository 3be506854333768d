"""Sums over whole arrays that NumPy would make in several passes, with temporaries."""

from collections.abc import Sequence

import numpy as np

from turbhpc.compiled.cache import cached
from turbhpc.compiled.lanes import pointer
from turbhpc.compiled.memory import reusable

_PIECE = 512
_kernel = cached(fastmath={"contract", "reassoc"})


def weighted_sum(weights: np.ndarray, arrays: Sequence[np.ndarray]) -> np.ndarray:
    total = reusable(*arrays[0].shape)
    flat = [np.ascontiguousarray(array, np.float64).reshape(total.size) for array in arrays]
    addresses = np.array([array.ctypes.data for array in flat]).reshape(weights.shape)
    _weighted_sum(weights, addresses, total.ravel())
    return total


def weighted_squares(
    weights: np.ndarray, now: np.ndarray, before: np.ndarray
) -> tuple[float, float]:
    """Of `now`, and of its difference from `before`."""
    return _weighted_squares(*(_flat(array, weights.size) for array in (weights, now, before)))


def _flat(array: np.ndarray, size: int) -> np.ndarray:
    """Always read-only, so that one compiled version serves."""
    flat = np.ascontiguousarray(array, np.float64).reshape(size)
    flat.flags.writeable = False
    return flat


@_kernel
def _weighted_sum(weights: np.ndarray, addresses: np.ndarray, total: np.ndarray) -> None:
    for first in range(0, len(total), _PIECE):
        piece = total[first : first + _PIECE]
        piece[:] = 0
        for k, weight in enumerate(weights):
            values = pointer(addresses[k] + 8 * first)
            for i in range(len(piece)):
                piece[i] += weight * values[i]


@_kernel
def add_rows(totals: np.ndarray, weights: np.ndarray, table: np.ndarray, rows: np.ndarray) -> None:
    """totals[k, r] += weights[k] * table[rows[r]]. The caller checks the shapes."""
    for r, row in enumerate(rows):
        for k in range(len(weights)):
            total, factors, values = totals[k, r], weights[k], table[row]
            for i in range(len(total)):
                total[i] += factors[i] * values[i]


@_kernel
def _weighted_squares(
    weights: np.ndarray, now: np.ndarray, before: np.ndarray
) -> tuple[float, float]:
    energy, change = 0.0, 0.0
    for i in range(len(weights)):
        energy += weights[i] * now[i] ** 2
        change += weights[i] * (now[i] - before[i]) ** 2
    return energy, change
