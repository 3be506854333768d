"""What else vanishes once a relation does."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from turbhpc.terms.polynomials import Monomial, Polynomial, derivative, multiply
from turbhpc.terms.span import LibrarySpan, Weights, null_space
from turbhpc.terms.term import Entry, Term, entries
from turbhpc.terms.vocabulary import Vocabulary


class _Operation(NamedTuple):
    """Differentiate component `source`, multiply it, and put it in component `target`."""

    source: int
    orders: tuple[int, ...]
    """Along each axis, and last in time."""
    multiplier: Monomial
    target: int


def corollaries(
    relation: Mapping[Term, float], library: Sequence[Term], vocabulary: Vocabulary
) -> np.ndarray:
    """Rows that span the combinations of `library` which vanish because `relation` does.

    Multiplying, differentiating and contracting are sums of `_Operation`s. A sum counts if it takes
    each term of the relation, by itself, into the library, so the fitted coefficients decide
    nothing. The shape is (k, len(library)); rows may be linearly dependent.
    """
    terms = [term for term, coefficient in relation.items() if coefficient]
    if len({term.rank for term in terms}) > 1:
        raise ValueError("the terms of a relation must have one rank")
    span = LibrarySpan(library)
    derivatives: dict[tuple[int, tuple[int, ...]], list[Polynomial]] = {}
    inside: list[list[Weights]] = []
    outside: list[dict[tuple[int, Entry], float]] = []
    for source, orders, multiplier, target in _operations(terms, library, vocabulary):
        if (source, orders) not in derivatives:
            derivatives[source, orders] = [
                derivative(term.components[source], orders[:-1], orders[-1], vocabulary)
                for term in terms
            ]
        images = [multiply(p, {multiplier: 1.0}) for p in derivatives[source, orders]]
        parts = [span.reduce({(target, m): c for m, c in image.items()}) for image in images]
        inside.append([weights for weights, _ in parts])
        outside.append({(k, e): c for k, (_, rest) in enumerate(parts) for e, c in rest.items()})
    rows = []
    for combination in null_space(outside):
        row = np.zeros(len(library))
        for k, term in enumerate(terms):
            row += relation[term] * span.dense(
                (column, amount * weight)
                for number, amount in combination.items()
                for column, weight in inside[number][k].items()
            )
        if row.any():
            rows.append(row)
    return np.array(rows).reshape(len(rows), len(library))


def _operations(
    terms: Sequence[Term], library: Sequence[Term], vocabulary: Vocabulary
) -> list[_Operation]:
    """The operations that take some monomial of the relation to one of the library."""
    sources = {entry for term in terms for entry in entries(term.components)}
    # The constant divides everything, and says nothing that the other monomials do not.
    sources = {entry for entry in sources if entry[1]} or sources
    targets = {entry for term in library for entry in entries(term.components)}
    none = (0,) * (vocabulary.dimension + 1)
    operations = {
        _Operation(source, orders, multiplier, target)
        for (source, part), (target, whole) in itertools.product(sources, targets)
        if len(part) <= len(whole)
        for orders, multiplier in _quotients(whole, part, none)
    }
    return sorted(operations)


def _quotients(
    whole: Monomial, part: Monomial, orders: tuple[int, ...]
) -> Iterator[tuple[tuple[int, ...], Monomial]]:
    """Each derivative and multiplier with which `part` yields `whole` among its monomials."""
    if not part:
        yield orders, whole
        return
    component, space, time = part[0]
    for position, factor in enumerate(whole):
        if factor.component == component and factor not in whole[:position]:
            extra = [
                a - b for a, b in zip((*factor.space, factor.time), (*space, time), strict=True)
            ]
            if min(extra) >= 0:
                total = tuple(a + b for a, b in zip(orders, extra, strict=True))
                yield from _quotients(whole[:position] + whole[position + 1 :], part[1:], total)
