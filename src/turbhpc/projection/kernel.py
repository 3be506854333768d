"""The hot loop: form pointwise products and contract their first axis, a few rows at a time.

No product is ever held whole. Each lives for one tile of rows, in a buffer that fits the
first-level cache, and is added to every window that covers that tile.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from turbhpc.grid.lagrange import Array

TILE = 8

_compile = numba.njit(cache=True, fastmath={"contract", "reassoc"}, error_model="numpy")


@intrinsic
def _pointer(context: Any, address: Any) -> Any:
    """Addresses let one compiled kernel read any number of arrays without a copy."""
    kind = numba.types.CPointer(numba.float64)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(kind))

    return kind(address), generate


@_compile
def _form(tile: Array, rows: int, factors: Array, offset: int, stride: int) -> None:
    """Fill `tile` with the product of the arrays at the addresses `factors`, which end at a 0."""
    length = tile.shape[1]
    for row in range(rows):
        shift = offset + row * stride
        out = tile[row]
        a = _pointer(factors[0] + shift)
        b = _pointer(factors[1] + shift)
        if factors[1] == 0:
            for j in range(length):
                out[j] = a[j]
            continue
        for j in range(length):
            out[j] = a[j] * b[j]
        more = 2
        while factors[more] != 0:
            c = _pointer(factors[more] + shift)
            for j in range(length):
                out[j] *= c[j]
            more += 1
    tile[rows:] = 0.0


@_compile
def contract_first_axis(
    products: Array,
    slots: Array,
    orders: Array,
    weights: Array,
    covered: Array,
    shape: tuple[int, int],
    start: int,
    out: Array,
) -> None:
    """out[w, s, j] = sum over i of weights[w, orders[s], i] * product(s)[i, start + j].

    `products[p]` holds the addresses of C-contiguous float64 arrays of `shape`, then zeros.
    Product p fills slots[p]:slots[p + 1]. `weights` is padded to whole tiles, and
    `covered[tile, w]` is False where window w's weights vanish.
    """
    rows, columns = shape
    length = out.shape[2]
    tile = np.empty((TILE, length))
    t0, t1, t2, t3, t4, t5, t6, t7 = tile[0], tile[1], tile[2], tile[3], tile[4], tile[5], tile[6], tile[7]  # fmt: skip  # noqa: E501
    out[:] = 0.0
    for top in range(0, rows, TILE):
        windows = np.flatnonzero(covered[top // TILE])
        if len(windows) == 0:
            continue
        for p in range(len(products)):
            _form(
                tile, min(TILE, rows - top), products[p], 8 * (top * columns + start), 8 * columns
            )
            for window in windows:
                for slot in range(slots[p], slots[p + 1]):
                    w = weights[window, orders[slot], top : top + TILE]
                    w0, w1, w2, w3, w4, w5, w6, w7 = w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]
                    total = out[window, slot]
                    for j in range(length):
                        near = w0 * t0[j] + w1 * t1[j] + w2 * t2[j] + w3 * t3[j]
                        total[j] += near + w4 * t4[j] + w5 * t5[j] + w6 * t6[j] + w7 * t7[j]
