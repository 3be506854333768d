"""Libraries of every term that the symmetries allow."""

import itertools
from collections.abc import Iterator, Sequence

from turbhpc.errors import InputError, suggestion
from turbhpc.grid.domain import Component, Factor
from turbhpc.terms.diagrams import Diagram, Shape, complexity_of, contractions, monomial_diagram
from turbhpc.terms.naming import named_terms
from turbhpc.terms.polynomials import Polynomial, collect, order_of, raised, replaced
from turbhpc.terms.span import Span, null_space
from turbhpc.terms.term import Entry, Term, entries
from turbhpc.terms.vocabulary import MAX_SPACE_ORDER, MAX_TIME_ORDER, Vocabulary

MAX_TERMS = 2500
_MAX_COUNTED = 2 * MAX_TERMS


def generate_library(
    vocabulary: Vocabulary,
    rank: int,
    complexity: int = 3,
    *,
    linear_order: int = 4,
    time_order: int = 2,
    galilean: str | None = None,
    chiral: bool = False,
) -> list[Term]:
    """All terms of `rank` up to `complexity`: linearly independent, and simplest first.

    Isotropic terms that are linear in one field, with up to `linear_order` derivatives in space
    and none in time, are added whatever their complexity. `chiral` adds cross, curl and skew.
    `galilean` names the velocity and keeps the terms that can take part in an invariant relation.
    In 1D every term is a scalar, so the libraries of higher rank are empty.
    """
    _check_range("rank", rank, 0, 2)
    _check_range("linear_order", linear_order, 0, MAX_SPACE_ORDER)
    _check_range("time_order", time_order, 0, MAX_TIME_ORDER)
    if complexity < 1:
        raise InputError(f"a library's complexity must be at least 1, not {complexity}")
    if not vocabulary.fields:
        raise InputError("a library needs at least one field")
    if galilean is not None:
        _check_velocity(galilean, vocabulary)
    if vocabulary.dimension == 1 and rank > 0:
        return []
    candidates = _candidates(vocabulary, rank, complexity, linear_order, time_order, chiral)
    # Counting diagrams is cheap. Spelling and expanding them is what takes time.
    diagrams = list(itertools.islice(candidates, _MAX_COUNTED))
    if len(diagrams) > MAX_TERMS:
        bound = "at least " if len(diagrams) == _MAX_COUNTED else ""
        raise InputError(
            f"the library of rank {rank} and complexity {complexity} has {bound}{len(diagrams):,} "
            f"candidate terms, and the limit is {MAX_TERMS:,}; lower the complexity, or use "
            "fewer fields, directions or profiles"
        )
    library = independent(list(named_terms(diagrams, vocabulary)))
    return library if galilean is None else _galilean(library, galilean, vocabulary)


def independent(terms: Sequence[Term]) -> list[Term]:
    """Drop each term that earlier ones span."""
    span: Span[Entry] = Span()
    return [term for term in terms if span.add(entries(term.components)) is None]


def _check_range(name: str, value: int, lowest: int, highest: int) -> None:
    if not lowest <= value <= highest:
        raise InputError(f"a library's {name} must be from {lowest} to {highest}, not {value}")


def _check_velocity(name: str, vocabulary: Vocabulary) -> None:
    ranks = dict(vocabulary.fields)
    if name not in ranks:
        raise InputError(f"the Galilean velocity '{name}' is not a field{suggestion(name, ranks)}")
    if ranks[name] != 1 and vocabulary.dimension > 1:
        raise InputError(f"the Galilean velocity '{name}' has rank {ranks[name]}; name a vector")


def _candidates(
    vocabulary: Vocabulary,
    rank: int,
    complexity: int,
    linear_order: int,
    time_order: int,
    chiral: bool,
) -> Iterator[Diagram]:
    """Diagrams by rising complexity, lazily, so that an absurd request costs nothing."""
    shapes = [
        Shape(symbol, space, time)
        for symbol in vocabulary.ranks
        for space in range(MAX_SPACE_ORDER + 1)
        for time in range(1 if symbol in vocabulary.profile_axes else time_order + 1)
    ]
    directions = _directions(vocabulary, chiral)
    for total in range(complexity + 1):
        for count in range(total + 1 if directions else 1):
            for product in _products(shapes, total - count):
                for units in itertools.combinations_with_replacement(directions, count):
                    yield from _diagrams(product, units, rank, chiral, vocabulary)
    for field, order in itertools.product(vocabulary.fields, range(complexity, linear_order + 1)):
        yield from _diagrams((Shape(field.name, order, 0),), (), rank, chiral, vocabulary)


def _directions(vocabulary: Vocabulary, chiral: bool) -> list[int]:
    directions = sorted(set(vocabulary.directions))
    if vocabulary.dimension == 1:
        return []
    if chiral and len(directions) == vocabulary.dimension - 1:
        # The last unit vector is the skew or cross product of the others.
        return list(range(vocabulary.dimension))
    return directions


def _products(shapes: Sequence[Shape], total: int) -> Iterator[tuple[Shape, ...]]:
    """Each multiset of `shapes` whose complexity is `total`."""
    if total == 0:
        yield ()
        return
    fitting = [shape for shape in shapes if shape.space + shape.time < total]
    for number, shape in enumerate(fitting):
        for rest in _products(fitting[number:], total - complexity_of([shape])):
            yield shape, *rest


def _diagrams(
    shapes: Sequence[Shape], units: Sequence[int], rank: int, chiral: bool, vocabulary: Vocabulary
) -> Iterator[Diagram]:
    if vocabulary.dimension == 1:
        factors = (
            Factor(Component(symbol, (0,) * vocabulary.ranks[symbol]), (space,), time)
            for symbol, space, time in shapes
        )
        yield monomial_diagram(tuple(factors), vocabulary)
        return
    yield from contractions(shapes, units, rank, False, vocabulary)
    if chiral:
        yield from contractions(shapes, units, rank, True, vocabulary)


def _galilean(library: list[Term], velocity: str, vocabulary: Vocabulary) -> list[Term]:
    """The terms of those combinations that no boost changes.

    A steady profile singles out the frame along its axis, so there is no boost along that one.
    """
    axes = [a for a in range(vocabulary.dimension) if a not in vocabulary.profile_axes.values()]
    rank = vocabulary.ranks[velocity]
    changes = (
        entries(
            [
                _boosted(polynomial, Component(velocity, (axis,) * rank), axis)
                for axis in axes
                for polynomial in term.components
            ]
        )
        for term in library
    )
    kept = {number for weights in null_space(changes) for number in weights}
    return [library[number] for number in sorted(kept)]


def _boosted(polynomial: Polynomial, velocity: Component, axis: int) -> Polynomial:
    """The derivative in V under u -> u + V and dt -> dt - V d_axis."""
    parts = []
    for monomial, coefficient in polynomial.items():
        for position, factor in enumerate(monomial):
            if factor.time:
                moved = Factor(factor.component, raised(factor.space, axis), factor.time - 1)
                parts.append((replaced(monomial, position, moved), -factor.time * coefficient))
            elif factor.component == velocity and not order_of(factor):
                parts.append((replaced(monomial, position), coefficient))
    return collect(parts)
