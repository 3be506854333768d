"""Sums over whole arrays that NumPy would make in several passes, with temporaries."""

from collections.abc import Sequence

import numpy as np

from turbhpc.compiled.cache import cached
from turbhpc.compiled.memory import reusable

_kernel = cached(fastmath={"contract", "reassoc"})


def weighted_sum(weights: np.ndarray, arrays: Sequence[np.ndarray]) -> np.ndarray:
    total = reusable(*arrays[0].shape)
    total.fill(0)
    for weight, array in zip(weights, arrays, strict=True):
        _add_multiple(total.ravel(), weight, _flat(array, total.size))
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
def _add_multiple(total: np.ndarray, weight: float, values: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] += weight * values[i]


@_kernel
def _weighted_squares(
    weights: np.ndarray, now: np.ndarray, before: np.ndarray
) -> tuple[float, float]:
    energy, change = 0.0, 0.0
    for i in range(len(weights)):
        energy += weights[i] * now[i] ** 2
        change += weights[i] * (now[i] - before[i]) ** 2
    return energy, change
