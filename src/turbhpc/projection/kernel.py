"""The hot loop: form pointwise products and contract all three axes, a tile at a time.

No product is ever held whole. A tile of 8 by 16 points lives in registers while it is added to
every window that covers it along the first axis. Once a window has been passed, its 16 columns are
contracted along the last axis, and once a line of columns is done, along the middle one.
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
    kernel,
    prefetch,
    splat,
    spread,
    store,
)
from turbhpc.grid.lagrange import Array

ROWS, COLUMNS = 8, 2 * LANES
_ROW_BYTES = 8 * COLUMNS
_TILE_BYTES = ROWS * _ROW_BYTES


class Recipe(NamedTuple):
    """What to compute. A slot is a product with an order of derivative along the first axis."""

    products: Array
    """For each, the numbers of its arrays and then -1."""
    slot_bounds: Array
    """Product p has the slots slot_bounds[p]:slot_bounds[p + 1]."""
    slot_orders: Array
    part_bounds: Array
    """A part is a slot contracted with one group of LANES weights along the last axis."""
    part_slots: Array
    picks: Array
    """For each result, its part and its order along the middle axis."""


class Weights(NamedTuple):
    """The windows on one box, with zeros up to whole tiles. An entry is a window on a tile."""

    entry_bounds: Array
    entries: Array
    """For each: its window, its place in `Scratch.columns`, and whether it is left after this."""
    first: Array
    """(entry, order, row)"""
    middle: Array
    """(window, line, order, window along this axis)"""
    last: Array
    """(window, strip, group, column, lane)"""


class Scratch(NamedTuple):
    offsets: Array
    tiles: Array
    """(array, row, column)"""
    columns: Array
    """(open window, slot, column): zeros before and after."""
    parts: Array
    """(window, part, lane): zeros before and after."""


@inlined
def _eight(address: int, step: int) -> Any:
    return (
        doubles(address),
        doubles(address + step),
        doubles(address + 2 * step),
        doubles(address + 3 * step),
        doubles(address + 4 * step),
        doubles(address + 5 * step),
        doubles(address + 6 * step),
        doubles(address + 7 * step),
    )


@inlined
def _times(a: Any, address: int) -> Any:
    b = _eight(address, _ROW_BYTES)
    return (
        a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3],
        a[4] * b[4], a[5] * b[5], a[6] * b[6], a[7] * b[7],
    )  # fmt: skip


@inlined
def _add_weighted(total: Any, a: Any, weights: int) -> Any:
    """Add eight values, each times one of the eight numbers at the address `weights`."""
    total = total + a[0] * spread(weights) + a[1] * spread(weights + 8)
    total = total + a[2] * spread(weights + 16) + a[3] * spread(weights + 24)
    total = total + a[4] * spread(weights + 32) + a[5] * spread(weights + 40)
    return total + a[6] * spread(weights + 48) + a[7] * spread(weights + 56)


@inlined
def _read_tile(corner: int, stride: int, rows: int, width: int, offsets: Array, tile: int) -> None:
    """Beyond the box, the last row and column are repeated."""
    for half in range(2 if width > LANES else 1):
        for row in range(ROWS):
            source = corner + min(row, rows - 1) * stride
            if width >= (half + 1) * LANES:
                values = doubles(source + half * BYTES)
            else:
                values = gather(source, address_of(offsets, half * LANES), np.float64)
            store(tile + row * _ROW_BYTES + half * BYTES, values)


@inlined
def _add_product(
    p: int, low: int, high: int, wide: bool, recipe: Recipe, w: Weights, work: Scratch
) -> None:
    """Unless the tile is `wide`, its right half is empty."""
    tile = address_of(work.tiles) + recipe.products[p, 0] * _TILE_BYTES
    left, right, factor = _eight(tile, _ROW_BYTES), _eight(tile + BYTES, _ROW_BYTES), 1
    while recipe.products[p, factor] >= 0:
        tile = address_of(work.tiles) + recipe.products[p, factor] * _TILE_BYTES
        left, right, factor = _times(left, tile), _times(right, tile + BYTES), factor + 1
    for slot in range(recipe.slot_bounds[p], recipe.slot_bounds[p + 1]):
        order = recipe.slot_orders[slot]
        for entry in range(low, high):
            weights = address_of(w.first, entry, order * ROWS)
            total = address_of(work.columns, w.entries[np.uint64(entry), 1], slot * COLUMNS)
            new_left = _add_weighted(doubles(total), left, weights)
            if wide:
                store(total + BYTES, _add_weighted(doubles(total + BYTES), right, weights))
            store(total, new_left)


@inlined
def _leave(entry: int, strip: int, recipe: Recipe, w: Weights, work: Scratch) -> None:
    """Contract a window's columns along the last axis, and free their place."""
    window, columns = w.entries[entry, 0], address_of(work.columns, w.entries[entry, 1])
    for group in range(len(recipe.part_bounds) - 1):
        weights = address_of(w.last[window, strip], group)
        near, far = _eight(weights, BYTES), _eight(weights + LANES * BYTES, BYTES)
        for part in range(recipe.part_bounds[group], recipe.part_bounds[group + 1]):
            values = columns + recipe.part_slots[np.uint64(part)] * _ROW_BYTES
            total = address_of(work.parts, window, part * LANES)
            rest = _add_weighted(splat(0.0), far, values + BYTES)
            store(total, _add_weighted(doubles(total), near, values) + rest)
    for address in range(columns, columns + len(recipe.slot_orders) * _ROW_BYTES, BYTES):
        store(address, splat(0.0))


@inlined
def _end_line(line: int, recipe: Recipe, w: Weights, work: Scratch, out: Array) -> None:
    for window in range(len(out)):
        parts, total = address_of(work.parts, window), address_of(out, window)
        for pick in range(len(recipe.picks)):
            values = doubles(parts + recipe.picks[pick, 0] * BYTES)
            for weight in w.middle[window, line, recipe.picks[pick, 1]]:
                store(total, doubles(total) + splat(weight) * values)
                total += BYTES
        for part in range(len(recipe.part_slots)):
            store(parts + part * BYTES, splat(0.0))


@kernel
def project(
    arrays: Array,
    shape: tuple[int, int, int],
    recipe: Recipe,
    w: Weights,
    work: Scratch,
    out: Array,
) -> None:
    """Add to out[window, pick, middle window, lane], from the addresses of C-ordered float64s."""
    rows, lines, columns = shape
    stride, products = 8 * lines * columns, len(recipe.products)
    for line, strip in np.ndindex(lines, w.last.shape[1]):
        width = columns - strip * COLUMNS
        for column in range(COLUMNS):
            work.offsets[column] = 8 * min(column, width - 1)
        for top in range(0, rows, ROWS):
            low, high = w.entry_bounds[top // ROWS], w.entry_bounds[top // ROWS + 1]
            if low == high:
                continue
            corner = top * stride + 8 * (line * columns + strip * COLUMNS)
            for a in range(len(arrays)):
                tile = address_of(work.tiles, a)
                _read_tile(arrays[a] + corner, stride, rows - top, width, work.offsets, tile)
            for p in range(products):
                if p < len(arrays):  # The processor does not foresee a walk down the columns.
                    for row in range(ROWS, 2 * ROWS):
                        prefetch(arrays[p] + corner + row * stride)
                        prefetch(arrays[p] + corner + row * stride + BYTES)
                if width > LANES:  # With a constant, the other case is compiled away.
                    _add_product(p, low, high, True, recipe, w, work)
                else:
                    _add_product(p, low, high, False, recipe, w, work)
            for entry in range(low, high):
                if w.entries[entry, 2]:
                    _leave(entry, strip, recipe, w, work)
        if width <= COLUMNS:
            _end_line(line, recipe, w, work, out)
