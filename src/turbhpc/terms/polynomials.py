"""Polynomials in the components of fields and their derivatives."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

from turbhpc.grid.domain import Component, Factor
from turbhpc.terms.vocabulary import Vocabulary

Monomial = tuple[Factor, ...]
"""A sorted product of factors; () is the constant."""

Polynomial = dict[Monomial, float]

Key = TypeVar("Key", bound=Hashable)

ROUND_OFF = 1e-12
"""A sum this much smaller than its largest part has cancelled."""


def collect(parts: Iterable[tuple[Key, float]]) -> dict[Key, float]:
    """Add the values of equal keys, and drop those that cancel."""
    sums: dict[Key, float] = {}
    for key, value in parts:
        total = sums.get(key, 0.0) + value
        sums[key] = 0.0 if abs(total) < ROUND_OFF * abs(value) else total
    return {key: value for key, value in sums.items() if value}


def combine(parts: Iterable[tuple[float, Mapping[Key, float]]]) -> dict[Key, float]:
    """The sum of weight times sparse vector."""
    return collect((key, weight * value) for weight, part in parts for key, value in part.items())


def multiply(a: Polynomial, b: Polynomial) -> Polynomial:
    return collect((tuple(sorted(m + n)), x * y) for m, x in a.items() for n, y in b.items())


def raised(orders: tuple[int, ...], axis: int, by: int = 1) -> tuple[int, ...]:
    return (*orders[:axis], orders[axis] + by, *orders[axis + 1 :])


def replaced(monomial: Monomial, position: int, *factors: Factor) -> Monomial:
    return tuple(sorted(monomial[:position] + factors + monomial[position + 1 :]))


def differentiate(polynomial: Polynomial, axis: int | str, vocabulary: Vocabulary) -> Polynomial:
    """The derivative along an axis, given by number or name, or in time for "t"."""
    number = None if axis == "t" else vocabulary.axes.index(axis) if isinstance(axis, str) else axis
    parts = []
    for monomial, coefficient in polynomial.items():
        for position, (component, space, time) in enumerate(monomial):
            if vocabulary.profile_axes.get(component.field, number) != number:
                continue
            if number is None:
                factor = Factor(component, space, time + 1)
            else:
                factor = Factor(component, raised(space, number), time)
            parts.append((replaced(monomial, position, factor), coefficient))
    return collect(parts)


def derivative(
    polynomial: Polynomial, space: tuple[int, ...], time: int, vocabulary: Vocabulary
) -> Polynomial:
    """Differentiate `space[i]` times along axis i and `time` times in time."""
    axes: list[int | str] = [axis for axis, order in enumerate(space) for _ in range(order)]
    for axis in axes + ["t"] * time:
        polynomial = differentiate(polynomial, axis, vocabulary)
    return polynomial


def order_of(factor: Factor) -> int:
    return sum(factor.space) + factor.time


def shift(polynomial: Polynomial, offsets: Mapping[Component, float]) -> Polynomial:
    """Substitute f + offset for each component f in `offsets`."""
    parts = []
    for monomial, coefficient in polynomial.items():
        product: Polynomial = {(): 1.0}
        for factor in monomial:
            offset = 0.0 if order_of(factor) else offsets.get(factor.component, 0.0)
            product = multiply(product, {(factor,): 1.0, (): offset})
        parts.append((coefficient, product))
    return combine(parts)


def ratio(a: Mapping[Key, float], b: Mapping[Key, float]) -> float | None:
    """The number r with a = r b, if there is one."""
    if not a or a.keys() != b.keys():
        return None
    first, *others = (a[key] / b[key] for key in a)
    return first if all(math.isclose(first, other, rel_tol=ROUND_OFF) for other in others) else None
