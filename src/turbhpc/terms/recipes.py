"""The fixed libraries of the convection paper, for any fields."""

import itertools
import string

from turbhpc.errors import InputError
from turbhpc.grid.domain import Factor
from turbhpc.terms.generation import MAX_TERMS, independent
from turbhpc.terms.naming import parse_term, term_from_polynomial
from turbhpc.terms.polynomials import Monomial
from turbhpc.terms.term import Term
from turbhpc.terms.vocabulary import Vocabulary

_PATTERNS = (
    """1 {s} div({v}) dt({s}) {s}**2 {s}**3 {v}@{w} {v}@grad({s}) lap({s}) {s}*dt({r})
    dt(dt({s})) {s}*div({v}) {s}*({v}@{v}) {v}@dt({w})""",
    """{v} dt({v}) grad({s}) {s}*{v} {v}@grad({w}) lap({v}) dt(dt({v})) ({v}@{v})*{w} {s}**2*{v}
    dt(grad({s})) {s}*grad({r}) {v}*div({w}) grad({v})@{w} grad(div({v})) {s}*dt({v})
    {v}*dt({s}) {s}*{e}""",
)


def paper_library(vocabulary: Vocabulary, rank: int) -> list[Term]:
    """Equations 11 and 12 of the convection paper, simplest term first.

    Two scalars, one vector and one direction give its 26 scalar and 27 vector terms. In general
    s and r run over the scalar fields, v and w over the vector fields, e over the directions:

    - rank 0: 1, s, s**2, s**3, dt(s), dt(dt(s)), lap(s), s*dt(r), div(v), s*div(v), v@w,
      s*(v@v), v@dt(w), v@grad(s);
    - rank 1: v, dt(v), dt(dt(v)), lap(v), grad(div(v)), v@grad(w), grad(v)@w, v*div(w), (v@v)*w,
      grad(s), dt(grad(s)), s*grad(r), s*v, s**2*v, s*dt(v), v*dt(s), s*e.

    Profiles and fields of rank 2 are not used. In 1D both lists make up the scalar library.
    """
    if rank not in (0, 1):
        raise InputError(
            f"the paper's libraries have rank 0 or 1, not {rank}; generate one instead"
        )
    patterns = _PATTERNS[rank].split()
    if vocabulary.dimension == 1:
        patterns = [] if rank else " ".join(_PATTERNS).split()
    scalars, vectors = ([f.name for f in vocabulary.fields if f.rank == r] for r in (0, 1))
    units = [vocabulary.units[axis] for axis in vocabulary.directions]
    choices = {"s": scalars, "r": scalars, "v": vectors, "w": vectors, "e": units}
    texts = []
    for pattern in patterns:
        letters = list(dict.fromkeys(p[1] for p in string.Formatter().parse(pattern) if p[1]))
        for names in itertools.product(*(choices[letter] for letter in letters)):
            texts.append(pattern.format(**dict(zip(letters, names, strict=True))))
    _check_size("paper's", len(texts))
    terms = [parse_term(text, vocabulary) for text in texts]
    return independent(sorted(terms, key=lambda term: term.complexity))


def componentwise_library(vocabulary: Vocabulary) -> list[Term]:
    """The scalar library of section 4.1.2 of the convection paper.

    It holds every component, their first and second derivatives in space, and each component
    times each of those derivatives: 104 terms for p, T and u in 2D, and 275 in 3D.
    """
    axes = range(vocabulary.dimension)
    components = [c for field in vocabulary.fields for c in field.components(len(axes))]
    plain, first, second = (
        [
            Factor(component, tuple(map(along.count, axes)))
            for component in components
            for along in itertools.combinations_with_replacement(axes, order)
        ]
        for order in range(3)
    )
    _check_size("componentwise", len(plain) + (1 + len(plain)) * len(first + second))
    monomials: list[Monomial] = [(factor,) for factor in plain + first + second]
    monomials += [tuple(sorted((a, b))) for b in first + second for a in plain]
    return [term_from_polynomial({monomial: 1.0}, vocabulary) for monomial in monomials]


def _check_size(kind: str, size: int) -> None:
    if size > MAX_TERMS:
        raise InputError(
            f"the {kind} library has {size:,} terms, and the limit is {MAX_TERMS:,}; "
            "use fewer fields"
        )
