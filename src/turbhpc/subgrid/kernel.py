"""The compiled loop behind `moments`. Only that module calls it, having checked the bounds.

Arrays arrive as addresses and strides, so that one compiled version reads any number of them in
place, in either precision and any memory order. Axis 2 is the one that is closest in memory.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from turbhpc.grid.lagrange import Array

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
_inlined = numba.njit(inline="always", **_OPTIONS)
_u = np.uint64  # Unsigned indices skip the test for negative ones, which would prevent SIMD.


@intrinsic
def _pointer(_: Any, address: Any, kind: Any) -> Any:
    pointer = numba.types.CPointer(kind.dtype)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(address, kind), generate


@_inlined
def _subtract(source: Any, step: int, count: int, base: Any, out: Any) -> None:
    if step == 1:
        for k in range(count):
            out[k] = source[k] - base[k]
    else:
        for k in range(count):
            out[k] = source[k * step] - base[k]


@_inlined
def _row(table: Array, index: int) -> Any:
    """A bare pointer to a row. Unlike a view, it costs no reference counting."""
    return _pointer(table.ctypes.data + _u(index * table.strides[0]), np.float64)


@_inlined
def _read(
    layout: Array, f: int, i: int, j: int, start: int, span: int, size: int, base: Any, out: Any
) -> None:
    """One line of array f minus `base`, from index `start`, wrapping around `size`."""
    line = layout[f, 0] + i * layout[f, 2] + j * layout[f, 3]
    stride, done = layout[f, 4], 0
    while done < span:
        count = min(span - done, size - start)
        address = line + start * stride
        minus, into = _pointer(base + 8 * done, np.float64), _pointer(out + 8 * done, np.float64)
        if layout[f, 1] == 4:
            _subtract(_pointer(address, np.float32), stride >> 2, count, minus, into)
        else:
            _subtract(_pointer(address, np.float64), stride >> 3, count, minus, into)
        done, start = done + count, 0


@_inlined
def _address(table: Array, index: int) -> int:
    return np.int64(table.ctypes.data) + index * table.strides[0]


@numba.njit(cache=True, **_OPTIONS)
def accumulate(
    layout: Array,
    shape: Array,
    weighted: bool,
    pairs: Array,
    firsts: tuple[Array, Array, Array],
    weights: tuple[Array, Array, Array],
    corners: Array,
    step: int,
    out: Array,
) -> None:
    """Fill out[quantity, patch, a, b, c] with the mass, the fields' sums and the covariances.

    A row of cells is first summed across axes 0 and 1, in long loops along axis 2. Each column is
    measured from one of its own values, so a mean flow costs no digits.
    """
    fields, products = len(layout) - weighted, len(pairs)
    reach = weights[2].shape[1]
    longest = firsts[2].max() - firsts[2].min() + reach
    zero = np.zeros((1, longest))
    base, line = np.empty((fields, longest)), np.empty((fields + 1, longest))
    weighed = np.empty((fields + 1, longest))
    sums = np.empty((1 + fields + products, longest))
    shift, mean = np.empty((fields, reach)), np.empty(fields)
    for patch, a, b in np.ndindex(out.shape[1:4]):
        row0, row1 = corners[patch, 0] + a * step, corners[patch, 1] + b * step
        low = high = firsts[2][corners[patch, 2]]
        for c in range(out.shape[4]):
            first = firsts[2][corners[patch, 2] + c * step]
            low, high = min(low, first), max(high, first)
        start, span = low % shape[2], high - low + reach

        i = (firsts[0][row0] + weights[0].shape[1] // 2) % shape[0]
        j = (firsts[1][row1] + weights[1].shape[1] // 2) % shape[1]
        for f in range(fields):
            _read(layout, f, i, j, start, span, shape[2], _address(zero, 0), _address(base, f))
        for q in range(len(sums)):
            total = _row(sums, q)
            for k in range(span):
                total[k] = 0.0
        mass, scale = _row(sums, 0), _row(weighed, fields)
        for m in range(weights[0].shape[1]):
            i = (firsts[0][row0] + m) % shape[0]
            j = firsts[1][row1] % shape[1] - 1
            for n in range(weights[1].shape[1]):
                j = j + 1 if j + 1 < shape[1] else 0
                weight = weights[0][row0, m] * weights[1][row1, n]
                if weight == 0:
                    continue
                if weighted:
                    _read(
                        layout,
                        fields,
                        i,
                        j,
                        start,
                        span,
                        shape[2],
                        _address(zero, 0),
                        _address(weighed, fields),
                    )
                for k in range(span):
                    scale[k] = weight * scale[k] if weighted else weight
                    mass[k] += scale[k]
                for f in range(fields):
                    _read(
                        layout, f, i, j, start, span, shape[2], _address(base, f), _address(line, f)
                    )
                    value, scaled, total = _row(line, f), _row(weighed, f), _row(sums, 1 + f)
                    for k in range(span):
                        scaled[k] = scale[k] * value[k]
                        total[k] += scaled[k]
                for p in range(products):
                    scaled, value = _row(weighed, pairs[p, 0]), _row(line, pairs[p, 1])
                    total = _row(sums, 1 + fields + p)
                    for k in range(span):
                        total[k] += scaled[k] * value[k]

        for c in range(out.shape[4]):
            row2 = corners[patch, 2] + c * step
            along, at = _row(weights[2], row2), firsts[2][row2] - low
            cell_mass = 0.0
            for k in range(reach):
                cell_mass += along[k] * mass[at + k]
            out[0, patch, a, b, c] = cell_mass
            for f in range(fields):
                column, total, moved = _row(base, f), _row(sums, 1 + f), _row(shift, f)
                middle, result = column[at + reach // 2], 0.0
                for k in range(reach):
                    moved[k] = column[at + k] - middle
                    result += along[k] * (total[at + k] + mass[at + k] * moved[k])
                out[1 + f, patch, a, b, c] = result + middle * cell_mass
                mean[f] = result / cell_mass
            for p in range(products):
                f, g = pairs[p, 0], pairs[p, 1]
                total, sum_f, sum_g = (
                    _row(sums, 1 + fields + p),
                    _row(sums, 1 + f),
                    _row(sums, 1 + g),
                )
                shift_f, shift_g, result = _row(shift, f), _row(shift, g), 0.0
                for k in range(reach):
                    moved_g = sum_g[at + k] + mass[at + k] * shift_g[k]
                    result += along[k] * (
                        total[at + k] + shift_f[k] * moved_g + shift_g[k] * sum_f[at + k]
                    )
                out[1 + fields + p, patch, a, b, c] = result / cell_mass - mean[f] * mean[g]
