"""Local polynomial interpolation on uneven points, in space or in time."""

import math

import numpy as np

Array = np.ndarray


def lagrange_weights(nodes: Array, targets: Array | float, order: int = 0) -> Array:
    """Weights on nodes (..., n) that give their interpolant's derivative at targets (...)."""
    count = nodes.shape[-1]
    offsets = nodes - np.asarray(targets)[..., None]
    if order >= count or count == 1:
        return np.full(offsets.shape, float(order == 0))
    scale = np.abs(offsets).max(axis=-1, keepdims=True)
    offsets = offsets / scale
    # Taylor coefficients about the target of every basis polynomial, built factor by factor.
    taylor = np.zeros((order + 1, *offsets.shape))
    taylor[0] = 1.0
    for root in range(count):
        others = np.arange(count) != root
        at_root = offsets[..., root, None]
        factor = -at_root * taylor
        factor[1:] += taylor[:-1]
        taylor = np.where(others, factor / np.where(others, offsets - at_root, 1.0), taylor)
    return math.factorial(order) * taylor[order] / scale**order
