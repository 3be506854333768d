"""Copy sixteen lines of an array, along any of its axes, to the cells of an FFT and back."""

import math
from typing import NamedTuple

import numpy as np

from turbhpc.compiled.fft import CELL, put, take
from turbhpc.compiled.lanes import BYTES, LANES, address_of, gather, inlined, prefetch, scatter

AT_ONCE = 2 * LANES


class Lines(NamedTuple):
    """A C-ordered float64 array, seen as (outer, length, inner). The caller keeps it alive."""

    address: int
    outer: int
    length: int
    inner: int

    @classmethod
    def of(cls, array: np.ndarray, along: int) -> "Lines":
        shape = array.shape
        outer, inner = math.prod(shape[:along]), math.prod(shape[along + 1 :])
        return cls(array.ctypes.data, outer, shape[along], inner)


@inlined
def _aim(lines: Lines, first: int, offsets: np.ndarray) -> bool:
    """List where the lines start, repeating the last. True if they lie side by side."""
    for lane in range(AT_ONCE):
        outer, inner = divmod(min(first + lane, lines.outer * lines.inner - 1), lines.inner)
        offsets[lane] = 8 * (outer * lines.length * lines.inner + inner)
    return first % lines.inner + AT_ONCE <= lines.inner


@inlined
def _fetch_next(address: int) -> None:
    """The processor does not foresee a walk down the columns."""
    prefetch(address + CELL)
    prefetch(address + CELL + BYTES)


@inlined
def read_lines(
    lines: Lines, first: int, points: np.ndarray, offsets: np.ndarray, cells: int
) -> None:
    """Cell n gets the values at points[n]."""
    adjacent = _aim(lines, first, offsets)
    start, low, high = offsets[0], address_of(offsets), address_of(offsets, LANES)
    for n, point in enumerate(points):
        row = lines.address + 8 * point * lines.inner
        if adjacent:
            put(cells + n * CELL, take(row + start))
            _fetch_next(row + start)
        else:
            put(cells + n * CELL, (gather(row, low, np.float64), gather(row, high, np.float64)))


@inlined
def write_lines(
    cells: int, places: np.ndarray, offsets: np.ndarray, lines: Lines, first: int
) -> None:
    """Point n gets the values in the cell places[n]."""
    adjacent = _aim(lines, first, offsets)
    start, low, high = offsets[0], address_of(offsets), address_of(offsets, LANES)
    for n, place in enumerate(places):
        row, values = lines.address + 8 * n * lines.inner, take(cells + place * CELL)
        if adjacent:
            put(row + start, values)
            _fetch_next(row + start)
        else:
            scatter(row, low, values[0])
            scatter(row, high, values[1])
