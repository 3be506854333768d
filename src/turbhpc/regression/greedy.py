"""SPIDER's search, as in the convection paper: minimise |Gc| with |c| = 1, and shed terms."""

from typing import NamedTuple

import numpy as np

from turbhpc.errors import InputError
from turbhpc.regression.problem import require_finite, triangle


class Step(NamedTuple):
    """The unit vector on these columns that they map nearest to zero; its largest entry is > 0."""

    indices: tuple[int, ...]
    coefficients: np.ndarray
    residual: float


def greedy_curve(columns: np.ndarray) -> list[Step]:
    """From all the columns down to one, each time without the one that is missed least.

    The result depends on the columns' scales, which are the caller's to choose.
    """
    if np.ndim(columns) != 2 or not np.size(columns):
        raise InputError(f"a fit needs columns shaped (rows, terms), not {np.shape(columns)}")
    require_finite(columns)
    factor = triangle(columns)
    indices = list(range(len(factor)))
    curve = []
    while True:
        _, values, vectors = np.linalg.svd(factor)
        null = vectors[-1] * np.sign(vectors[-1, np.abs(vectors[-1]).argmax()])
        curve.append(Step(tuple(indices), null, float(values[-1])))
        if len(indices) == 1:
            return curve
        least = _least_missed(values, vectors)
        del indices[least]
        factor = triangle(np.delete(factor, least, axis=1))


def _least_missed(values: np.ndarray, vectors: np.ndarray) -> int:
    """The column whose removal raises the smallest singular value least, from one SVD.

    Without column j its square rises by the root r of sum_k vectors[k, j]^2 / (gaps[k] - r) that
    lies between the last two gaps. The sum increases there, so one bisection serves every column.
    """
    weights = vectors.T**2
    candidates = np.arange(len(values))
    if values[-2] > values[-1]:
        ratios = values / values[-2]
        gaps = (ratios - ratios[-1]) * (ratios + ratios[-1])
        low, high = 1e-40 * gaps[-2], gaps[-2]
        while len(candidates) > 1 and high > low * (1 + 1e-12):
            middle = np.sqrt(low * high)
            below = weights[candidates] @ (1 / (gaps - middle)) >= 0
            if below.any():
                candidates, high = candidates[below], middle
            else:
                low = middle
    return int(candidates[weights[candidates, -1].argmin()])
