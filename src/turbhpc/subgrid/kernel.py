"""The compiled loop behind `moments`. Only that module calls it, having checked the bounds.

Arrays arrive as addresses and strides, so that one compiled version reads any number of them in
place, in either precision and any memory order. Axis 2 is the one that is closest in memory.

A row of cells along axis 2 is first summed over axes 0 and 1, several columns at a time, and the
columns are then combined into cells, several at a time.
"""

from typing import Any

import numpy as np

from turbhpc.compiled.lanes import (
    BYTES,
    LANES,
    address_of,
    doubles,
    gather,
    inlined,
    kernel,
    scatter,
    splat,
    store,
)
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.column_sums import Scratch, list_lines, sum_columns


@inlined
def _add_column(weight: Any, pairs: Array, work: Scratch) -> None:
    """Add one column to each cell, moved to the base of the cell's middle one."""
    fields, own, totals = len(work.values), address_of(work.cells), address_of(work.cells, 1)
    shifts, mass = own + (1 + fields + len(pairs)) * BYTES, doubles(own)
    store(totals, doubles(totals) + weight * mass)
    for at in range(0, fields * BYTES, BYTES):
        shift = doubles(shifts + at) - doubles(shifts + at + totals - own)
        store(shifts + at, shift)
        moved = doubles(own + BYTES + at) + mass * shift
        store(totals + BYTES + at, doubles(totals + BYTES + at) + weight * moved)
    for p in range(len(pairs)):
        f, g, at = pairs[p, 0] * BYTES, pairs[p, 1] * BYTES, (1 + fields + p) * BYTES
        shift_f, shift_g = doubles(shifts + f), doubles(shifts + g)
        moved = doubles(own + at) + shift_f * (doubles(own + BYTES + g) + mass * shift_g)
        moved += shift_g * doubles(own + BYTES + f)
        store(totals + at, doubles(totals + at) + weight * moved)


@inlined
def _combine(
    firsts: Array, low: int, weights: Array, pairs: Array, work: Scratch, out: Array
) -> None:
    """Up to LANES cells, from their columns. The first of the scratch is column `low`."""
    fields, rows, reach = len(work.values), len(work.columns), weights.shape[1]
    bases, totals = 1 + fields + len(pairs), address_of(work.cells, 1)
    for lane in range(LANES):
        cell = min(lane, len(firsts) - 1)
        work.offsets[0, lane] = 8 * (firsts[cell] - low)
        work.offsets[1, lane] = cell * weights.strides[0]
        work.offsets[2, lane] = cell * out.strides[1]
    starts = address_of(work.offsets)
    for row in range(rows):
        middle = address_of(work.columns, row, reach // 2)
        store(
            totals + row * BYTES, splat(0.0) if row < bases else gather(middle, starts, np.float64)
        )
    for k in range(reach):
        for row in range(rows):
            column = gather(address_of(work.columns, row, k), starts, np.float64)
            store(address_of(work.cells, 0, row * LANES), column)
        weight = gather(address_of(weights, 0, k), address_of(work.offsets, 1), np.float64)
        _add_column(weight, pairs, work)
    mass, places = doubles(totals), address_of(work.offsets, 2)
    inverse = splat(1.0) / mass
    scatter(address_of(out), places, mass)
    for f in range(fields):
        total, middle = doubles(totals + (1 + f) * BYTES), doubles(totals + (bases + f) * BYTES)
        scatter(address_of(out, 1 + f), places, total + middle * mass)
    for p in range(len(pairs)):
        mean_f = doubles(totals + (1 + pairs[p, 0]) * BYTES) * inverse
        mean_g = doubles(totals + (1 + pairs[p, 1]) * BYTES) * inverse
        product = doubles(totals + (1 + fields + p) * BYTES) * inverse
        scatter(address_of(out, 1 + fields + p), places, product - mean_f * mean_g)


@inlined
def _reduce_row(
    layout: Array,
    size: int,
    pairs: Array,
    lines: tuple[int, int],
    firsts: Array,
    weights: Array,
    work: Scratch,
    out: Array,
) -> None:
    low = high = firsts[0]
    for first in firsts:
        low, high = min(low, first), max(high, first)
    start = low % size
    steps = -(-(high - low + weights.shape[1]) // LANES)
    for step in range(steps):
        line, ahead = divmod(step * lines[0], steps)
        sum_columns(
            layout, pairs, lines, start, size, step * LANES, (line, ahead + low // LANES), work
        )
        start = start + LANES if start + LANES < size else (start + LANES) % size
    for c in range(0, len(firsts), LANES):
        _combine(firsts[c:], low, weights[c:], pairs, work, out[:, c:])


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
        lines = list_lines(layout, shape, firsts, weights, row0, row1, work)
        rows, cells = slice(row2, row2 + out.shape[4] * step, step), out[:, patch, a, b]
        starts, along = firsts[2][rows], weights[2][rows]
        _reduce_row(layout, shape[2], pairs, lines, starts, along, work, cells)
