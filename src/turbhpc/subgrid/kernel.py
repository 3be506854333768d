"""The compiled loop behind `moments`. Only that module calls it, having checked the bounds.

Arrays arrive as addresses and strides, so that one compiled version reads any number of them in
place, in either precision and any memory order. Axis 2 is the one that is closest in memory.

A row of cells along axis 2 is first summed over axes 0 and 1, several columns at a time, and the
columns are then combined into cells. Each column is measured from one of its own values, so a
mean flow costs no digits.
"""

from typing import Any, NamedTuple

import numpy as np

from turbhpc.compiled.lanes import (
    LANES,
    address_of,
    gather,
    inlined,
    kernel,
    load,
    prefetch,
    splat,
    store,
)
from turbhpc.compiled.memory import aligned
from turbhpc.grid.lagrange import Array

_u: Any = np.uint64  # Unsigned indices skip the test for negative ones.
# The processor cannot follow so many lines at once, so we fetch the next row's ourselves.
_LINES_AHEAD = 4

# The columns of `layout`, which has a row for each field and then one for the density, if any.
ADDRESS, ITEMSIZE, STRIDES = 0, 1, 2


class Scratch(NamedTuple):
    line_weights: Array
    line_addresses: Array
    offsets: Array
    scales: Array
    """For each line, its weight times the density."""
    values: Array
    bases: Array
    columns: Array
    """The mass, sums and products of each column, measured from its bases."""
    shifts: Array
    means: Array

    @classmethod
    def sized(cls, fields: int, pairs: int, lines: int, span: int) -> "Scratch":
        return cls(
            np.empty(lines),
            np.empty((fields + 1, lines), np.int64),
            np.empty(LANES, np.int64),
            aligned(lines, LANES),
            aligned(fields, lines, LANES),
            np.empty((fields, span + LANES)),
            np.empty((1 + fields + pairs, span + LANES)),
            np.empty((fields, span)),
            np.empty(fields),
        )


@inlined
def _list_lines(
    layout: Array, shape: Array, firsts: Any, weights: Any, row0: int, row1: int, work: Scratch
) -> tuple[int, int]:
    """List the lines along axis 2 that have a weight. Return their count and the heaviest."""
    count = heaviest = 0
    i, first_j = firsts[0][row0] % shape[0], firsts[1][row1] % shape[1]
    for weight0 in weights[0][row0]:
        j = first_j
        for weight1 in weights[1][row1]:
            work.line_weights[count] = weight = weight0 * weight1
            for f in range(len(layout)):
                offset = i * layout[f, STRIDES] + j * layout[f, STRIDES + 1]
                work.line_addresses[f, _u(count)] = layout[f, ADDRESS] + offset
            if weight > work.line_weights[_u(heaviest)]:
                heaviest = count
            count += weight != 0
            j = j + 1 if j + 1 < shape[1] else 0
        i = i + 1 if i + 1 < shape[0] else 0
    return count, heaviest


@inlined
def _aim(layout: Array, f: int, start: int, size: int, offsets: Array) -> int:
    """The offset of column `start` if the next ones follow it in memory. Else -1, and list them."""
    stride = layout[f, STRIDES + 2]
    if stride == layout[f, ITEMSIZE] and start + LANES <= size:
        return start * stride
    for lane in range(LANES):
        offsets[lane] = start * stride
        start = start + 1 if start + 1 < size else 0
    return -1


@inlined
def _read(line: int, offset: int, offsets: Array, single: bool) -> Any:
    if offset >= 0:
        return load(line + offset, np.float32) if single else load(line + offset, np.float64)
    listed = address_of(offsets, 0)
    return gather(line, listed, np.float32) if single else gather(line, listed, np.float64)


@inlined
def _sum_columns(
    layout: Array,
    pairs: Array,
    lines: tuple[int, int],
    start: int,
    size: int,
    at: int,
    work: Scratch,
) -> None:
    """Sum the columns from `start` of the arrays over the lines, into `at` of the scratch."""
    fields, (count, heaviest) = len(work.bases), lines
    weighted, total = len(layout) > fields, splat(0.0)
    offset = _aim(layout, len(layout) - 1, start, size, work.offsets)
    single = layout[-1, ITEMSIZE] == 4
    for line in range(count):
        scale = splat(work.line_weights[line])
        if weighted:
            scale = scale * _read(work.line_addresses[-1, line], offset, work.offsets, single)
        store(address_of(work.scales, line), scale)
        total += scale
    store(address_of(work.columns, 0, at), total)
    for f in range(fields):
        offset, single = _aim(layout, f, start, size, work.offsets), layout[f, ITEMSIZE] == 4
        addresses, values, total = work.line_addresses[f], work.values[f], splat(0.0)
        ahead = _LINES_AHEAD * layout[f, STRIDES + 1]
        base = _read(addresses[heaviest], offset, work.offsets, single)
        for line in range(count):
            value = _read(addresses[line], offset, work.offsets, single) - base
            total += load(address_of(work.scales, line), np.float64) * value
            if len(pairs):
                prefetch(addresses[line] + offset + ahead)
                store(address_of(values, line), value)
        store(address_of(work.bases, f, at), base)
        store(address_of(work.columns, 1 + f, at), total)
    for p in range(len(pairs)):
        left, right, total = work.values[pairs[p, 0]], work.values[pairs[p, 1]], splat(0.0)
        for line in range(count):
            scaled = load(address_of(work.scales, line), np.float64) * load(
                address_of(left, line), np.float64
            )
            total += scaled * load(address_of(right, line), np.float64)
        store(address_of(work.columns, 1 + fields + p, at), total)


@inlined
def _combine(weights: Array, reach: int, at: int, pairs: Array, work: Scratch, out: Array) -> None:
    """One cell from the columns that start at `at`, each moved to the base of the middle one."""
    fields, columns, shifts = len(work.bases), work.columns, work.shifts
    mass = 0.0
    for k in range(reach):
        mass += weights[k] * columns[0, _u(at + k)]
    out[0], inverse = mass, 1 / mass
    for f in range(fields):
        middle, total = work.bases[f, _u(at + reach // 2)], 0.0
        for k in range(reach):
            c = _u(at + k)
            shifts[f, k] = shift = work.bases[f, c] - middle
            total += weights[k] * (columns[1 + f, c] + columns[0, c] * shift)
        out[1 + f], work.means[f] = total + middle * mass, total * inverse
    for p in range(len(pairs)):
        f, g, total = _u(pairs[p, 0]), _u(pairs[p, 1]), 0.0
        sums_f, sums_g, products = columns[1:][f], columns[1:][g], columns[1 + fields + p]
        for k in range(reach):
            c = _u(at + k)
            moved = shifts[f, k] * (sums_g[c] + columns[0, c] * shifts[g, k])
            total += weights[k] * (products[c] + moved + shifts[g, k] * sums_f[c])
        out[1 + fields + p] = total * inverse - work.means[f] * work.means[g]


@inlined
def _reduce_row(
    layout: Array,
    size: int,
    pairs: Array,
    lines: tuple[int, int],
    reach: int,
    firsts: Array,
    weights: Array,
    work: Scratch,
    out: Array,
) -> None:
    low = high = firsts[0]
    for first in firsts:
        low, high = min(low, first), max(high, first)
    for at in range(0, high - low + reach, LANES):
        _sum_columns(layout, pairs, lines, (low + at) % size, size, at, work)
    for c in range(len(firsts)):
        _combine(weights[c], reach, firsts[c] - low, pairs, work, out[:, c])


@kernel
def accumulate(
    layout: Array,
    shape: Array,
    pairs: Array,
    firsts: tuple[Array, Array, Array],
    weights: tuple[Array, Array, Array],
    corners: Array,
    step: int,
    work: Scratch,
    out: Array,
) -> None:
    """Fill out[quantity, patch, a, b, c] with the mass, the fields' sums and the covariances."""
    for patch, a, b in np.ndindex(out.shape[1:4]):
        row0, row1, row2 = (
            corners[patch, 0] + a * step,
            corners[patch, 1] + b * step,
            corners[patch, 2],
        )
        lines = _list_lines(layout, shape, firsts, weights, row0, row1, work)
        rows, cells = slice(row2, row2 + out.shape[4] * step, step), out[:, patch, a, b]
        starts, along = firsts[2][rows], weights[2][rows]
        # The same call twice: with the default block's sizes as constants, the loops unroll.
        if lines[0] == 16 and weights[2].shape[1] == 4:
            _reduce_row(layout, shape[2], pairs, (16, lines[1]), 4, starts, along, work, cells)
        else:
            reach = weights[2].shape[1]
            _reduce_row(layout, shape[2], pairs, lines, reach, starts, along, work, cells)
