"""Eight complex FFTs at once, in place, by decimation in frequency. The exponent is positive.

A cell is eight real parts and then eight imaginary parts. The result is left in scrambled order,
since whoever copies it out can unscramble it at no cost.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from turbhpc.compiled.lanes import BYTES, address_of, doubles, inlined, splat, spread, store

CELL = 2 * BYTES

Complex = tuple[Any, Any]


class Plan(NamedTuple):
    radices: np.ndarray
    roots: np.ndarray
    """(power, real and imaginary) of the root of unity."""
    places: np.ndarray
    """The cell in which each value of the result is left."""
    spare_cells: int
    """Needed after the data."""


@lru_cache(maxsize=32)
def plan_for(size: int) -> Plan:
    """The cost is `size` times the sum of its prime factors."""
    radices, rest = [], size
    for radix in (4, *range(2, size + 1)):
        while rest % radix == 0:
            radices.append(radix)
            rest //= radix
    places, digits, span = np.zeros(size, np.int64), np.arange(size), size
    for radix in radices:
        span //= radix
        places += digits % radix * span
        digits //= radix
    angles = 2 * np.longdouble("3.14159265358979323846264") * np.arange(size) / size
    roots = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float64)
    return Plan(np.array(radices, np.int64), roots, places, max(radices, default=0))


@inlined
def take(cell: int) -> Complex:
    return doubles(cell), doubles(cell + BYTES)


@inlined
def put(cell: int, value: Complex) -> None:
    store(cell, value[0])
    store(cell + BYTES, value[1])


@inlined
def times(value: Complex, factor: int) -> Complex:
    """`factor` is the address of one complex number."""
    real, imaginary = spread(factor), spread(factor + 8)
    return value[0] * real - value[1] * imaginary, value[0] * imaginary + value[1] * real


@inlined
def _sum_and_difference(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inlined
def _plus_and_minus_i(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a[0] - b[1], a[1] + b[0]), (a[0] + b[1], a[1] - b[0])


# A butterfly mixes cells `gap` bytes apart. Its n-th result turns by the root at roots + n * turn.
@inlined
def _two(cell: int, gap: int, roots: int, turn: int) -> None:
    total, difference = _sum_and_difference(take(cell), take(cell + gap))
    put(cell, total)
    put(cell + gap, times(difference, roots + turn))


@inlined
def _three(cell: int, gap: int, roots: int, turn: int) -> None:
    first, half, sine = take(cell), splat(0.5), splat(math.sqrt(0.75))
    total, difference = _sum_and_difference(take(cell + gap), take(cell + 2 * gap))
    middle = first[0] - half * total[0], first[1] - half * total[1]
    second, third = _plus_and_minus_i(middle, (sine * difference[0], sine * difference[1]))
    put(cell, (first[0] + total[0], first[1] + total[1]))
    put(cell + gap, times(second, roots + turn))
    put(cell + 2 * gap, times(third, roots + 2 * turn))


@inlined
def _four(cell: int, gap: int, roots: int, turn: int) -> None:
    even_sum, even_difference = _sum_and_difference(take(cell), take(cell + 2 * gap))
    odd_sum, odd_difference = _sum_and_difference(take(cell + gap), take(cell + 3 * gap))
    first, third = _sum_and_difference(even_sum, odd_sum)
    second, fourth = _plus_and_minus_i(even_difference, odd_difference)
    put(cell, first)
    put(cell + gap, times(second, roots + turn))
    put(cell + 2 * gap, times(third, roots + 2 * turn))
    put(cell + 3 * gap, times(fourth, roots + 3 * turn))


@inlined
def _odd(cell: int, gap: int, roots: int, turn: int, radix: int, size: int, spare: int) -> None:
    """Results k and radix - k share the sums and differences of opposite inputs."""
    first = total = take(cell)
    for n in range(1, radix // 2 + 1):
        both, apart = _sum_and_difference(take(cell + n * gap), take(cell + (radix - n) * gap))
        put(spare + 2 * n * CELL, both)
        put(spare + (2 * n - 1) * CELL, apart)
        total = total[0] + both[0], total[1] + both[1]
    put(cell, total)
    step = 16 * (size // radix)
    for k in range(1, radix // 2 + 1):
        even, odd, power = first, (splat(0.0), splat(0.0)), 0
        for n in range(1, radix // 2 + 1):
            power = power + k if power + k < radix else power + k - radix
            cosine, sine = spread(roots + power * step), spread(roots + power * step + 8)
            both, apart = take(spare + 2 * n * CELL), take(spare + (2 * n - 1) * CELL)
            even = even[0] + cosine * both[0], even[1] + cosine * both[1]
            odd = odd[0] + sine * apart[0], odd[1] + sine * apart[1]
        rising, falling = _plus_and_minus_i(even, odd)
        put(cell + k * gap, times(rising, roots + k * turn))
        put(cell + (radix - k) * gap, times(falling, roots + (radix - k) * turn))


@inlined
def transform(cells: int, plan: Plan) -> None:
    size, roots = len(plan.roots), address_of(plan.roots)
    span = size
    for radix in plan.radices:
        count, step = span // radix, 16 * (size // span)
        gap = count * CELL
        for block in range(cells, cells + size * CELL, span * CELL):
            for j in range(count):
                cell, turn = block + j * CELL, j * step
                if radix == 4:
                    _four(cell, gap, roots, turn)
                elif radix == 2:
                    _two(cell, gap, roots, turn)
                elif radix == 3:
                    _three(cell, gap, roots, turn)
                else:
                    _odd(cell, gap, roots, turn, radix, size, cells + size * CELL)
        span = count
