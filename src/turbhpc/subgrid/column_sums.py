"""The first half of `kernel`: sums over axes 0 and 1, for several columns along axis 2 at a time.

Each column is measured from one of its own values, so a mean flow costs no digits.
"""

from typing import Any, NamedTuple

import numpy as np

from turbhpc.compiled.lanes import (
    BYTES,
    LANES,
    address_of,
    doubles,
    gather,
    inlined,
    load,
    prefetch,
    splat,
    store,
)
from turbhpc.compiled.memory import aligned
from turbhpc.grid.lagrange import Array

_u: Any = np.uint64  # Unsigned indices skip the test for negative ones.
# The processor cannot follow so many lines at once, so we fetch the next row's, in order.
_LINES_AHEAD = 4

# The columns of `layout`, which has a row for each field and then one for the density, if any.
ADDRESS, ITEMSIZE, STRIDES = 0, 1, 2

Aim = tuple[int, int, bool]


class Scratch(NamedTuple):
    line_weights: Array
    line_addresses: Array
    offsets: Array
    """For each of three fields and the density, where the lanes lie in a line."""
    scales: Array
    """For each line, its weight times the density."""
    values: Array
    products: Array
    """Among three fields."""
    columns: Array
    """The mass, sums, products and bases of each column. The others are measured from the bases."""
    cells: Array
    """The same for LANES cells: for one column of each, and for the whole of each."""

    @classmethod
    def sized(cls, fields: int, pairs: int, lines: int, span: int) -> "Scratch":
        return cls(
            np.empty(lines),
            np.empty((fields + 1, lines), np.int64),
            np.empty((4, LANES), np.int64),
            aligned(lines, LANES),
            aligned(fields, lines, LANES),
            aligned(3, 3, LANES),
            aligned(1 + 2 * fields + pairs, (span // LANES + 1) * LANES),
            aligned(2, 1 + 2 * fields + pairs, LANES),
        )


@inlined
def list_lines(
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
def _aim(layout: Array, f: int, start: int, size: int, offsets: Array) -> Aim:
    """The offset of column `start` if the next ones follow it in memory. Else -1, and list them."""
    stride, single = layout[_u(f), STRIDES + 2], layout[_u(f), ITEMSIZE] == 4
    if stride == layout[_u(f), ITEMSIZE] and start + LANES <= size:
        return start * stride, address_of(offsets), single
    for lane in range(LANES):
        offsets[lane] = start * stride
        start = start + 1 if start + 1 < size else 0
    return -1, address_of(offsets), single


@inlined
def _read(line: int, aim: Aim) -> Any:
    offset, listed, single = aim
    if offset >= 0:
        return load(line + offset, np.float32) if single else load(line + offset, np.float64)
    return gather(line, listed, np.float32) if single else gather(line, listed, np.float64)


@inlined
def _sum_three(
    fields: tuple[int, int, int],
    aims: tuple[Aim, Aim, Aim],
    lines: tuple[int, int],
    ahead: tuple[int, int, int],
    keep: bool,
    work: Scratch,
) -> tuple[Any, Any]:
    """The bases and sums of three fields. Their products stay in registers, and so cost little."""
    (f, g, h), (count, heaviest), starts = fields, lines, work.line_addresses
    base_f = _read(starts[_u(f), _u(heaviest)], aims[0])
    base_g = _read(starts[_u(g), _u(heaviest)], aims[1])
    base_h = _read(starts[_u(h), _u(heaviest)], aims[2])
    due, offset, pace = _u(ahead[0]), ahead[1], ahead[2]
    next_f, next_g, next_h = (
        starts[_u(f), due] + offset,
        starts[_u(g), due] + offset,
        starts[_u(h), due] + offset,
    )
    sum_f = sum_g = sum_h = ff = fg = fh = gg = gh = hh = splat(0.0)
    for line in range(count):
        from_f, from_g, from_h = starts[_u(f), line], starts[_u(g), line], starts[_u(h), line]
        a = _read(from_f, aims[0]) - base_f
        b = _read(from_g, aims[1]) - base_g
        c = _read(from_h, aims[2]) - base_h
        prefetch(next_f + line * pace)
        prefetch(next_g + line * pace)
        prefetch(next_h + line * pace)
        if keep:
            store(address_of(work.values, f, line * LANES), a)
            store(address_of(work.values, g, line * LANES), b)
            store(address_of(work.values, h, line * LANES), c)
        scale = doubles(address_of(work.scales, line))
        sa, sb, sc = scale * a, scale * b, scale * c
        sum_f, sum_g, sum_h = sum_f + sa, sum_g + sb, sum_h + sc
        ff, fg, fh, gg, gh, hh = (
            ff + sa * a,
            fg + sa * b,
            fh + sa * c,
            gg + sb * b,
            gh + sb * c,
            hh + sc * c,
        )
    if f == 0:
        for at, product in enumerate((ff, fg, fh, fg, gg, gh, fh, gh, hh)):
            store(address_of(work.products) + at * BYTES, product)
    return (base_f, base_g, base_h), (sum_f, sum_g, sum_h)


@inlined
def sum_columns(
    layout: Array,
    pairs: Array,
    lines: tuple[int, int],
    start: int,
    size: int,
    at: int,
    due: tuple[int, int],
    work: Scratch,
) -> None:
    """Sum the columns from `start` of the arrays over the lines, into `at` of the scratch.

    `due` is the line, and the place in it in LANES, from which to fetch the next row's values.
    """
    fields, count, total = len(work.values), lines[0], splat(0.0)
    if len(layout) > fields or at == 0:
        aim = _aim(layout, len(layout) - 1, start, size, work.offsets[3])
        for line in range(count):
            scale = splat(work.line_weights[line])
            if len(layout) > fields:
                scale = scale * _read(work.line_addresses[-1, line], aim)
            store(address_of(work.scales, line), scale)
            total += scale
    else:  # Without a density, every column has the same scales.
        total = doubles(address_of(work.columns))
    store(address_of(work.columns, 0, at), total)
    for f in range(0, fields, 3):
        three = f, min(f + 1, fields - 1), min(f + 2, fields - 1)
        aims = (
            _aim(layout, three[0], start, size, work.offsets[0]),
            _aim(layout, three[1], start, size, work.offsets[1]),
            _aim(layout, three[2], start, size, work.offsets[2]),
        )
        pace = LANES * layout[f, STRIDES + 2] if len(pairs) else 0
        ahead = due[0], _LINES_AHEAD * layout[f, STRIDES + 1] + due[1] * pace, pace
        a, b, c = aims
        # The same call twice: with constants for the usual case, its tests are compiled away.
        if min(a[0], b[0], c[0]) >= 0 and a[2] and b[2] and c[2] and fields == 3:
            aims = (a[0], 0, True), (b[0], 0, True), (c[0], 0, True)
            bases, sums = _sum_three(three, aims, lines, ahead, False, work)
        else:
            bases, sums = _sum_three(three, aims, lines, ahead, fields > 3, work)
        for n in range(3):
            store(address_of(work.columns, 1 + three[n], at), sums[n])
            store(address_of(work.columns, 1 + fields + len(pairs) + three[n], at), bases[n])
    for p in range(len(pairs)):
        f, g = pairs[p, 0], pairs[p, 1]
        if max(f, g) < 3:
            total = doubles(address_of(work.products, f, g * LANES))
        else:
            left, right, total = address_of(work.values, f), address_of(work.values, g), splat(0.0)
            for line in range(count):
                scaled = doubles(address_of(work.scales, line)) * doubles(left + line * BYTES)
                total += scaled * doubles(right + line * BYTES)
        store(address_of(work.columns, 1 + fields + p, at), total)
