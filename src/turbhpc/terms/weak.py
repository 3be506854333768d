"""Integration by parts, as a normal form.

Monomials with the same components and the same total derivatives are related by total
derivatives of monomials of lower order. Eliminating the costliest monomials with those relations
leaves a fixed set of cheap ones, whichever monomial one starts from. So the terms of a library
share their products.
"""

import functools
import math
from typing import NamedTuple

from turbhpc.grid.domain import Factor
from turbhpc.terms.polynomials import Monomial, collect, differentiate, order_of, raised
from turbhpc.terms.span import Span
from turbhpc.terms.vocabulary import Vocabulary

_MAX_RELATIVES = 2000
"""A monomial with more ways to share out its derivatives than this is left as it is."""


class Integral(NamedTuple):
    """`product`, differentiated as a whole `space[i]` times along axis i, `time` times in time."""

    product: Monomial
    space: tuple[int, ...]
    time: int


def weak_form(monomial: Monomial, vocabulary: Vocabulary) -> dict[Integral, float]:
    """Write a monomial as derivatives of products, exactly and for any fields.

    The derivatives left inside products are of the lowest order possible, and fall on profiles
    or else on the later fields of the vocabulary.
    """
    return dict(_weak_form(monomial, vocabulary))


@functools.lru_cache(maxsize=1 << 16)
def _weak_form(monomial: Monomial, vocabulary: Vocabulary) -> dict[Integral, float]:
    none = (0,) * vocabulary.dimension
    orders = tuple(map(sum, zip(*((*f.space, f.time) for f in monomial), strict=True)))
    relatives = math.prod(math.comb(order + len(monomial) - 1, order) for order in orders)
    if not any(orders) or relatives > _MAX_RELATIVES:
        return {Integral(monomial, none, 0): 1.0}
    plain = tuple(Factor(factor.component, none) for factor in monomial)
    span, sources = _total_derivatives(plain, orders, vocabulary)
    weights, rest = span.reduce({monomial: 1.0})
    parts = [(Integral(product, none, 0), value) for product, value in rest.items()]
    for number, weight in weights.items():
        axis, lower = sources[number]
        for (product, space, time), value in _weak_form(lower, vocabulary).items():
            outside = raised((*space, time), axis)
            parts.append((Integral(product, outside[:-1], outside[-1]), weight * value))
    return collect(parts)


@functools.lru_cache(maxsize=1 << 12)
def _total_derivatives(
    plain: Monomial, orders: tuple[int, ...], vocabulary: Vocabulary
) -> tuple[Span[Monomial], list[tuple[int, Monomial]]]:
    """The span of the total derivatives with these orders (time last), and what each is of."""
    span: Span[Monomial] = Span(lambda monomial: _cost(monomial, vocabulary))
    sources = []
    for axis in (axis for axis, order in enumerate(orders) if order):
        lower = {plain: 1.0}
        for other, order in enumerate(raised(orders, axis, -1)):
            for _ in range(order):
                lower = differentiate(lower, _axis_or_time(other, vocabulary), vocabulary)
        for monomial in sorted(lower):
            span.add(differentiate({monomial: 1.0}, _axis_or_time(axis, vocabulary), vocabulary))
            sources.append((axis, monomial))
    return span, sources


def _axis_or_time(axis: int, vocabulary: Vocabulary) -> int | str:
    return "t" if axis == vocabulary.dimension else axis


def _cost(monomial: Monomial, vocabulary: Vocabulary) -> tuple[object, ...]:
    """High orders cost most, then derivatives of early fields. A profile's cost nothing."""
    factors = sorted(
        (f for f in monomial if f.component.field not in vocabulary.profile_axes),
        key=lambda f: (vocabulary.positions[f.component.field], f.component.indices),
    )
    orders = [order_of(factor) for factor in factors]
    return sorted(orders, reverse=True), orders, [factor.time for factor in factors], monomial
