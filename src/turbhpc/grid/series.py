"""Fourier and Chebyshev series along any axis of an array: coefficients, values and derivatives.

Libraries transform a line at a time, and spend most of that time collecting its strided values.
Here sixteen lines go through each step together: eight as the real parts of a complex FFT and eight
as its imaginary parts.

Coefficients are as in Dedalus. A Fourier series interleaves those of cos and of minus sin.
Chebyshev polynomials are orthonormal, and at their points are cosines of evenly spaced angles.
"""

import math
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from turbhpc.compiled.fft import CELL, Plan, plan_for, put, take, times, transform
from turbhpc.compiled.lanes import BYTES, address_of, doubles, inlined, kernel, splat, store
from turbhpc.compiled.lines import AT_ONCE, Lines, read_lines, write_lines
from turbhpc.compiled.memory import reusable
from turbhpc.grid.lagrange import Array

Points = Literal["periodic", "gauss", "lobatto"]


class _Recipe(NamedTuple):
    reads: Array
    writes: Array
    factors: Array
    """(mode, real and imaginary): between coefficients and half their complex amplitudes."""
    interleaved: bool
    recurrences: int
    """How often to differentiate Chebyshev coefficients."""


def analyse(values: Array, along: int, points: Points) -> Array:
    """The coefficients of the series through the values. Fourier's include the Nyquist mode."""
    return _run(_analyse, values, along, *_analysis(points, values.shape[along]))


def synthesise(
    coefficients: Array, along: int, periodic: bool, length: float, size: int, order: int = 0
) -> Array:
    """The series' derivative at `size` periodic or Gauss points of an axis of this length."""
    recipe = _synthesis(periodic, length, coefficients.shape[along], size, order)
    return _run(_synthesise, coefficients, along, *recipe)


def _run(compiled: Any, array: Array, along: int, recipe: _Recipe, plan: Plan) -> Array:
    array = np.ascontiguousarray(array, np.float64)
    out = reusable(*array.shape[:along], len(recipe.writes), *array.shape[along + 1 :])
    if out.size:
        work = reusable(2 * len(plan.roots) + plan.spare_cells + 2, AT_ONCE)
        offsets = np.empty(AT_ONCE, np.int64)
        compiled(Lines.of(array, along), recipe, plan, offsets, work, Lines.of(out, along))
    return out


def _evenly_in_angle(size: int) -> Array:
    """The order in which Gauss points go round a circle: every second one up, the rest down."""
    return np.r_[0:size:2, size - 1 - size % 2 : 0 : -2]


def _chebyshev_factors(count: int, shift: float) -> Array:
    """Points ascend, so the angle runs backwards. `shift` is the first point's."""
    modes = np.arange(count)
    return (-1) ** modes * np.exp(1j * shift * modes) * np.sqrt(np.where(modes, 2, 1) / np.pi)


def _halves(factors: Array) -> Array:
    return np.stack([factors.real, factors.imag], axis=1) / 2


@lru_cache(maxsize=16)
def _analysis(points: Points, size: int) -> tuple[_Recipe, Plan]:
    if points == "periodic":
        reads, factors = np.arange(size), np.ones(size // 2 + 1, complex)
    elif points == "gauss":
        reads, factors = _evenly_in_angle(size), _chebyshev_factors(size, np.pi / (2 * size))
    else:
        reads, factors = np.r_[0:size, size - 2 : 0 : -1], _chebyshev_factors(size, 0)
    # A mode stands for its mirror image too, unless it is its own.
    modes = np.arange(len(factors))
    alone = modes == 0 if points == "gauss" else 2 * modes % len(reads) == 0
    inverse = np.where(alone, 1, 2) / (len(reads) * factors)
    writes = np.arange(len(factors) * (1 + (points == "periodic")))
    return _Recipe(reads, writes, _halves(inverse), points == "periodic", 0), plan_for(len(reads))


@lru_cache(maxsize=64)
def _synthesis(
    periodic: bool, length: float, count: int, size: int, order: int
) -> tuple[_Recipe, Plan]:
    if not periodic < count <= size + 2 * periodic:
        raise ValueError(f"{count} coefficients cannot be summed at {size} points")
    plan, reads = plan_for(size), np.arange(count)
    if periodic:
        slopes = (2j * np.pi / length * np.arange(count // 2)) ** order
        return _Recipe(reads, plan.places, _halves(slopes), True, 0), plan
    factors = _chebyshev_factors(count, np.pi / (2 * size)) * (2 / length) ** order
    writes = plan.places[np.argsort(_evenly_in_angle(size))]
    return _Recipe(reads, writes, _halves(factors), False, order), plan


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
def _join(series: int, recipe: _Recipe, cells: int, size: int) -> None:
    """The spectrum of a + ib, from the coefficients of the real series a and b."""
    zero, modes = splat(0.0), len(recipe.factors)
    for cell in range(modes, size):
        put(cells + cell * CELL, (zero, zero))
    for mode in range(modes):
        if recipe.interleaved:
            real, imaginary = take(series + 2 * mode * CELL), take(series + (2 * mode + 1) * CELL)
        else:
            real, imaginary = take(series + mode * CELL), (zero, zero)
        factor = address_of(recipe.factors, mode)
        a, b = times((real[0], imaginary[0]), factor), times((real[1], imaginary[1]), factor)
        here, mirror = cells + mode * CELL, cells + (size - mode if mode else 0) * CELL
        earlier = take(here) if 2 * mode > size else (zero, zero)
        put(here, (earlier[0] + a[0] - b[1], earlier[1] + a[1] + b[0]))
        earlier = take(mirror) if mode == 0 or 2 * mode >= size else (zero, zero)
        put(mirror, (earlier[0] + a[0] + b[1], earlier[1] + b[0] - a[1]))


@inlined
def _separate(cells: int, places: Array, recipe: _Recipe, series: int) -> None:
    """The inverse of `_join`. The FFT's exponent is positive, so a mode lies at its mirror."""
    for mode in range(len(recipe.factors)):
        here, mirror = take(cells + places[-mode] * CELL), take(cells + places[mode] * CELL)
        factor = address_of(recipe.factors, mode)
        a = times((here[0] + mirror[0], here[1] - mirror[1]), factor)
        b = times((here[1] + mirror[1], mirror[0] - here[0]), factor)
        if recipe.interleaved:
            put(series + 2 * mode * CELL, (a[0], b[0]))
            put(series + (2 * mode + 1) * CELL, (a[1], b[1]))
        else:
            put(series + mode * CELL, (a[0], b[0]))


@kernel
def _synthesise(
    lines: Lines, recipe: _Recipe, plan: Plan, offsets: Array, work: Array, out: Lines
) -> None:
    cells, series = address_of(work), address_of(work, len(plan.roots) + plan.spare_cells)
    for first in range(0, lines.outer * lines.inner, AT_ONCE):
        read_lines(lines, first, recipe.reads, offsets, series)
        for _ in range(recipe.recurrences):
            _differentiate(series, lines.length)
            _differentiate(series + BYTES, lines.length)
        _join(series, recipe, cells, out.length)
        transform(cells, plan)
        write_lines(cells, recipe.writes, offsets, out, first)


@kernel
def _analyse(
    lines: Lines, recipe: _Recipe, plan: Plan, offsets: Array, work: Array, out: Lines
) -> None:
    cells, series = address_of(work), address_of(work, len(plan.roots) + plan.spare_cells)
    for first in range(0, lines.outer * lines.inner, AT_ONCE):
        read_lines(lines, first, recipe.reads, offsets, cells)
        transform(cells, plan)
        _separate(cells, plan.places, recipe, series)
        write_lines(series, recipe.writes, offsets, out, first)
