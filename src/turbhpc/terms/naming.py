"""Terms from text or from components. The components decide the name."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

from turbhpc.errors import InputError
from turbhpc.grid.domain import Component, Factor
from turbhpc.terms.diagrams import Diagram, contractions, monomial_diagram, shapes_of
from turbhpc.terms.expressions import read
from turbhpc.terms.polynomials import Monomial, Polynomial, derivative, ratio
from turbhpc.terms.spelling import spell
from turbhpc.terms.term import Term, entries
from turbhpc.terms.vocabulary import Vocabulary

# The search for a canonical name grows factorially. Beyond these it keeps the user's spelling.
_MAX_SEARCH = 300
_MAX_INDICES = 10

_RANK_NAMES = ("a scalar", "a vector", "a matrix")


@functools.lru_cache(maxsize=1 << 12)
def parse_term(text: str, vocabulary: Vocabulary, rank: int | None = None) -> Term:
    """Read a term in Dedalus's notation, of the given rank if there is one.

    A single product gets its canonical name, and anything else a normalised spelling.
    In 1D every term is a scalar.
    """
    try:
        expression = read(text, vocabulary)
        found, components = expression.tensor
        is_collapsed = vocabulary.dimension == 1 and found > 0
        found = 0 if is_collapsed else found
        _check(found, components, rank)
    except InputError as error:
        shown = text if len(text) <= 80 else f"{text[:77]}..."
        raise InputError(f"cannot use the term '{shown}': {error}") from None
    if is_collapsed:
        return term_from_polynomial(components[0], vocabulary)
    single = _single_product(components, found, vocabulary)
    return single or Term(expression.spelling, found, components, expression.complexity)


def _check(rank: int, components: Sequence[Polynomial], expected: int | None) -> None:
    if not any(components):
        raise InputError("it is identically zero")
    if rank > 2:
        raise InputError(f"it has rank {rank}; terms have rank 0, 1 or 2")
    if expected is not None and rank != expected:
        raise InputError(
            f"it is {_RANK_NAMES[rank]} (rank {rank}), where rank {expected} is needed"
        )


def component_term(
    component: Component,
    vocabulary: Vocabulary,
    space: tuple[int, ...] | None = None,
    time: int = 0,
) -> Term:
    """One component, differentiated `space[i]` times along axis i and `time` times in time."""
    plain = Factor(component, (0,) * vocabulary.dimension)
    polynomial = derivative({(plain,): 1.0}, space or plain.space, time, vocabulary)
    return term_from_polynomial(polynomial, vocabulary)


def term_from_polynomial(polynomial: Polynomial, vocabulary: Vocabulary) -> Term:
    """Name a scalar: as one product if it is one, and otherwise as a sum of monomials."""
    if not polynomial:
        raise InputError("a term cannot be identically zero")
    single = _single_product((polynomial,), 0, vocabulary)
    if single:
        return single
    parts = [term_from_polynomial({m: polynomial[m]}, vocabulary) for m in sorted(polynomial)]
    name = "+".join(part.name for part in parts).replace("+-", "-")
    return Term(name, 0, (polynomial,), max(part.complexity for part in parts))


def named_terms(diagrams: Iterable[Diagram], vocabulary: Vocabulary) -> Iterator[Term]:
    """Terms in canonical order: simplest first, and the more conventional first among equals.

    Components are read from the name, so the two cannot disagree.
    """
    ranked = []
    for diagram in diagrams:
        if piece := spell(diagram, vocabulary):
            key = diagram.complexity, bool(diagram.epsilon), _units_in(diagram), len(diagram.atoms)
            ranked.append((key, piece))
    complexities: dict[str, int] = {}
    for key, piece in sorted(ranked):
        complexities.setdefault(piece.text, key[0])
    for name, complexity in complexities.items():
        rank, components = read(name, vocabulary).tensor
        if any(components):
            yield Term(name, rank, components, complexity)


def _units_in(diagram: Diagram) -> int:
    return sum(index < 0 for atom in diagram.atoms for index in atom.own + atom.space)


def _single_product(
    components: Sequence[Polynomial], rank: int, vocabulary: Vocabulary
) -> Term | None:
    """The term with these components, if they are a multiple of one product."""
    target = entries(components)
    if len({shapes_of(monomial, vocabulary) for _, monomial in target}) > 1:
        return None
    searched = itertools.islice(_diagrams_like(components, rank, vocabulary), _MAX_SEARCH)
    (_, first), *others = target
    last = [monomial_diagram(first, vocabulary)] if rank == 0 and not others else []
    # A sum over an index leaves several monomials, unless a profile makes the others vanish.
    has_profile = any(f.component.field in vocabulary.profile_axes for f in first)
    is_plain = last and (vocabulary.dimension == 1 or not has_profile)
    diagrams = last if is_plain else itertools.chain(searched, last)
    for _, equally_complex in itertools.groupby(diagrams, lambda diagram: diagram.complexity):
        for term in named_terms(equally_complex, vocabulary):
            if scale := ratio(target, entries(term.components)):
                return Term(_scaled(scale, term.name), rank, tuple(components), term.complexity)
    return None


def _diagrams_like(
    components: Sequence[Polynomial], rank: int, vocabulary: Vocabulary
) -> Iterator[Diagram]:
    """Diagrams with the factors of `components`, by rising number of unit vectors.

    Summed indices come in pairs and epsilon has each axis once. So how often an axis occurs
    in the monomials fixes the parity of the number of its unit vectors, and bounds it.
    """
    axes = range(vocabulary.dimension)
    free = itertools.product(axes, repeat=rank)
    monomials = [(i, m) for i, p in zip(free, components, strict=True) for m in p]
    fewest = [min(i.count(axis) + _occurrences(axis, m) for i, m in monomials) for axis in axes]
    shapes = shapes_of(monomials[0][1], vocabulary)
    if sum(vocabulary.ranks[shape.symbol] + shape.space for shape in shapes) > _MAX_INDICES:
        return
    choices = sorted(
        (sum(counts), chiral, counts)
        for chiral in (False, True)
        for counts in itertools.product(*(range(n + chiral, -1, -2) for n in fewest))
    )
    for _, chiral, counts in choices:
        units = [axis for axis in axes for _ in range(counts[axis])]
        yield from contractions(shapes, units, rank, chiral, vocabulary)


def _occurrences(axis: int, monomial: Monomial) -> int:
    return sum(f.space[axis] + f.component.indices.count(axis) for f in monomial)


def _scaled(scale: float, name: str) -> str:
    number = repr(scale).removesuffix(".0")
    if name == "1":
        return number
    if scale == 1:
        return name
    operand = f"({name})" if "+" in name else name
    return f"-{operand}" if scale == -1 else f"{number}*{operand}"
