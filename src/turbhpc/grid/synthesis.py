"""Fourier and Chebyshev series summed on a grid, with derivatives, along any axis of an array.

Libraries transform one line at a time, and spend most of that time collecting its strided values.
Here sixteen lines go through each step together: eight as the real parts of a complex FFT and eight
as its imaginary parts. That is four to six times faster on the arrays of a frame.

Coefficients are as in Dedalus. A Fourier series interleaves those of cos and of minus sin.
Chebyshev polynomials are orthonormal, and at Gauss points are cosines of evenly spaced angles.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from turbhpc.compiled.fft import CELL, Plan, plan_for, put, take, times, transform
from turbhpc.compiled.lanes import (
    BYTES,
    LANES,
    address_of,
    doubles,
    gather,
    inlined,
    kernel,
    prefetch,
    scatter,
    splat,
    store,
)
from turbhpc.compiled.memory import reusable
from turbhpc.grid.lagrange import Array


class _Series(NamedTuple):
    factors: Array
    """(mode, real and imaginary): half of what turns a coefficient into a complex amplitude."""
    interleaved: bool
    recurrences: int
    """How often to differentiate Chebyshev coefficients first."""
    places: Array
    """For each point, its cell in the FFT's result."""
    plan: Plan


def synthesise(
    coefficients: Array, along: int, periodic: bool, length: float, size: int, order: int = 0
) -> Array:
    """The series' derivative at `size` points of an axis of this length."""
    coefficients = np.require(coefficients, np.float64, ["C", "WRITEABLE"])
    count, after = coefficients.shape[along], coefficients.shape[along + 1 :]
    out = reusable(*coefficients.shape[:along], size, *after)
    series = _series(periodic, length, count, size, order)
    if out.size:
        inner = math.prod(after)
        work = reusable(size + series.plan.spare_cells + count, 2, LANES)
        offsets = np.empty(2 * LANES, np.int64)
        lines = coefficients.reshape(-1, count, inner)
        _sum_series(lines, series, offsets, work, out.reshape(-1, size, inner))
    return out


@lru_cache(maxsize=64)
def _series(periodic: bool, length: float, count: int, size: int, order: int) -> _Series:
    modes = np.arange(count // 2 if periodic else count)
    if not 0 < len(modes) <= size:
        raise ValueError(f"{count} coefficients cannot be summed at {size} points")
    plan, points = plan_for(size), np.arange(size)
    if periodic:
        factors = (2j * np.pi / length * modes) ** order
    else:
        # Every second point going up, and then the rest coming down, are evenly spaced in angle.
        points = np.where(points % 2, size - 1 - points // 2, points // 2)
        factors = (-1) ** modes * np.exp(0.5j * np.pi * modes / size) * (2 / length) ** order
        factors *= np.sqrt(np.where(modes, 2, 1) / np.pi)
    pairs = np.stack([factors.real, factors.imag], axis=1) / 2
    return _Series(pairs, periodic, 0 if periodic else order, plan.places[points], plan)


@inlined
def _aim(array: Array, first: int, offsets: Array) -> bool:
    """List where sixteen lines start, repeating the last. True if they lie side by side."""
    outer, _, inner = array.shape
    for lane in range(2 * LANES):
        line = min(first + lane, outer * inner - 1)
        offsets[lane] = 8 * (line // inner * array.shape[1] * inner + line % inner)
    return first % inner + 2 * LANES <= inner


@inlined
def _read_lines(lines: Array, first: int, offsets: Array, cells: int) -> None:
    adjacent, stride = _aim(lines, first, offsets), 8 * lines.shape[2]
    low, high = address_of(offsets), address_of(offsets, LANES)
    for n in range(lines.shape[1]):
        row = address_of(lines) + n * stride
        if adjacent:
            put(cells + n * CELL, take(row + offsets[0]))
            prefetch(row + offsets[0] + CELL)
            prefetch(row + offsets[0] + CELL + BYTES)
        else:
            put(cells + n * CELL, (gather(row, low, np.float64), gather(row, high, np.float64)))


@inlined
def _write_lines(cells: int, places: Array, first: int, offsets: Array, out: Array) -> None:
    adjacent, stride = _aim(out, first, offsets), 8 * out.shape[2]
    for point in range(len(places)):
        row, values = address_of(out) + point * stride, take(cells + places[point] * CELL)
        if adjacent:
            put(row + offsets[0], values)
            prefetch(row + offsets[0] + CELL)
            prefetch(row + offsets[0] + CELL + BYTES)
        else:
            scatter(row, address_of(offsets), values[0])
            scatter(row, address_of(offsets, LANES), values[1])


@inlined
def _differentiate(start: int, count: int) -> None:
    """Orthonormal Chebyshev coefficients, in place. T_0 is scaled by sqrt(2) against the others."""
    above, here = splat(0.0), splat(0.0)
    for n in range(count - 1, -1, -1):
        below = above + splat(2.0 * n) * doubles(start + n * CELL)
        store(start + n * CELL, here)
        above, here = here, below
    store(start, doubles(start) * splat(math.sqrt(0.5)))


@inlined
def _fill_spectrum(source: int, series: _Series, cells: int, size: int) -> None:
    """Of a + ib, from the coefficients of the real series a and b."""
    zero, modes = splat(0.0), len(series.factors)
    for cell in range(modes, size):
        put(cells + cell * CELL, (zero, zero))
    for mode in range(modes):
        if series.interleaved:
            real, imaginary = take(source + 2 * mode * CELL), take(source + (2 * mode + 1) * CELL)
        else:
            real, imaginary = take(source + mode * CELL), (zero, zero)
        factor = address_of(series.factors, mode)
        a, b = times((real[0], imaginary[0]), factor), times((real[1], imaginary[1]), factor)
        here, mirror = cells + mode * CELL, cells + (size - mode if mode else 0) * CELL
        earlier = take(here) if 2 * mode > size else (zero, zero)
        put(here, (earlier[0] + a[0] - b[1], earlier[1] + a[1] + b[0]))
        earlier = take(mirror) if mode == 0 or 2 * mode >= size else (zero, zero)
        put(mirror, (earlier[0] + a[0] + b[1], earlier[1] + b[0] - a[1]))


@kernel
def _sum_series(lines: Array, series: _Series, offsets: Array, work: Array, out: Array) -> None:
    size, cells = out.shape[1], address_of(work)
    source = address_of(work, len(work) - lines.shape[1])
    for first in range(0, lines.shape[0] * lines.shape[2], 2 * LANES):
        _read_lines(lines, first, offsets, source)
        for _ in range(series.recurrences):
            _differentiate(source, lines.shape[1])
            _differentiate(source + BYTES, lines.shape[1])
        _fill_spectrum(source, series, cells, size)
        transform(cells, series.plan)
        _write_lines(cells, series.places, first, offsets, out)
