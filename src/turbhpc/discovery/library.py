"""The candidate terms of a study, and the integrals from which their rows are made."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from turbhpc.discovery.profiles import profile_axes
from turbhpc.discovery.rows import Combination
from turbhpc.errors import InputError, suggestion
from turbhpc.grid.domain import Component, Domain
from turbhpc.study.discovery import DiscoverySettings
from turbhpc.terms import (
    Integral,
    Polynomial,
    Term,
    Vocabulary,
    component_term,
    componentwise_library,
    express,
    generate_library,
    paper_library,
    parse_term,
    shift,
    weak_form,
)
from turbhpc.terms.polynomials import combine, derivative, raised

MOST_COMPONENTS = 5
# A stepper of order n errs by step^n times the field's rate of order n + 1. With those rates to
# absorb the error, a viscosity that is smaller still can be measured.
STEPPER_ORDERS = (1, 2, 3)
OFFSET_ORDERS = (1, 2)


@dataclass(frozen=True)
class Libraries:
    vocabulary: Vocabulary
    by_rank: dict[int, list[Term]]
    required: list[Term]
    forbidden: list[Term]


def build_libraries(domain: Domain, settings: DiscoverySettings) -> Libraries:
    vocabulary = Vocabulary(
        domain.axis_names,
        domain.fields,
        _directions(domain, settings.directions),
        profile_axes(domain, settings.profiles),
    )
    added, required, forbidden = (
        [_parse(text, vocabulary, key) for text in getattr(settings, key)]
        for key in ("add", "require", "forbid")
    )
    for term in set(required) & set(forbidden):
        raise InputError(f"discovery: the term {term.name} is both required and forbidden")
    ranks = settings.ranks or sorted({0, *(field.rank for field in domain.fields)})
    for term in [*added, *required]:
        if term.rank not in ranks:
            raise InputError(
                f"discovery: the term {term.name} has rank {term.rank}, but relations are sought "
                f"only at ranks {list(ranks)}; see discovery.ranks"
            )
    by_rank = {}
    for rank in ranks:
        chosen = [term for term in [*required, *added] if term.rank == rank]
        standard = [t for t in _standard(vocabulary, rank, settings) if t not in forbidden]
        by_rank[rank] = _extended(standard, chosen, keep_dependent=True)
    return Libraries(vocabulary, by_rank, required, forbidden)


def later_rate(term: Term, by: int, vocabulary: Vocabulary) -> Term:
    """A term differentiated in time, beyond the orders that libraries go to."""
    none = (0,) * vocabulary.dimension
    components = tuple(derivative(p, none, by, vocabulary) for p in term.components)
    return Term(f"{'dt(' * by}{term.name}{')' * by}", term.rank, components, term.complexity + by)


def _parse(text: str, vocabulary: Vocabulary, key: str) -> Term:
    try:
        return parse_term(text, vocabulary)
    except InputError as error:
        raise InputError(f"discovery.{key}: {error}") from None


def _directions(domain: Domain, names: Sequence[str] | None) -> tuple[int, ...]:
    if names is not None:
        for name in set(names) - set(domain.axis_names):
            hint = suggestion(name, domain.axis_names)
            raise InputError(f"discovery.directions: there is no axis '{name}'{hint}")
        return tuple(sorted(map(domain.axis_names.index, set(names))))
    walled = domain.walled
    return (walled[-1] if walled else domain.dimension - 1,)


def _standard(vocabulary: Vocabulary, rank: int, settings: DiscoverySettings) -> list[Term]:
    dimension = len(vocabulary.axes)
    if settings.library == "paper":
        # Centring a scalar turns T*ez into T*ez and ez.
        constants = [f"e{vocabulary.axes[i]}" for i in vocabulary.directions if rank == 1]
        return paper_library(vocabulary, rank) + [parse_term(c, vocabulary) for c in constants]
    complexity = settings.complexity or (4 if dimension == 1 else 3)
    library = generate_library(
        vocabulary, rank, complexity, galilean=settings.galilean, chiral=settings.chiral
    )
    if dimension == 1 or settings.galilean:
        return library
    return _extended(library, (t for t in _cheap_extras(vocabulary) if t.rank == rank))


def _cheap_extras(vocabulary: Vocabulary) -> list[Term]:
    """Linear terms cost next to nothing: rotation, and forcing or drift along any axis."""
    names = []
    for axis in vocabulary.axes:
        names.append(f"e{axis}")
        for name, rank in vocabulary.fields:
            names.append(f"d{axis}({name})")
            names += {0: [f"{name}*e{axis}"], 1: [f"e{axis}@{name}"]}.get(rank, [])
            if rank == 1 and len(vocabulary.axes) == 3:
                names += [f"cross(e{axis},{name})", f"curl({name})"]
            elif rank == 1:
                names += [f"skew({name})", f"div(skew({name}))"]
    return [parse_term(name, vocabulary) for name in dict.fromkeys(names)]


def _extended(
    library: list[Term], extra: Iterable[Term], keep_dependent: bool = False
) -> list[Term]:
    """A user's term stays even if others add up to it, since it may give a shorter relation."""
    library = list(library)
    for term in extra:
        if term not in library and (keep_dependent or express(term.components, library) is None):
            library.append(term)
    return library


def wants_componentwise(domain: Domain, settings: DiscoverySettings) -> bool:
    if settings.componentwise is not None:
        return settings.componentwise
    return settings.method != "spider" or len(domain.components) <= MOST_COMPONENTS


def component_rates(vocabulary: Vocabulary) -> list[Term]:
    components = (c for field in vocabulary.fields for c in field.components(vocabulary.dimension))
    return [component_term(component, vocabulary, time=1) for component in components]


def scalar_slopes(vocabulary: Vocabulary, rank: int) -> list[Term]:
    """The scalars' gradients, or for rank 0 their components. A pressure enters through these."""
    names = [scalar.field for scalar in scalar_components(vocabulary)]
    operators = {0: [f"d{axis}" for axis in vocabulary.axes], 1: ["grad"]}.get(rank, [])
    return [
        parse_term(f"{operator}({name})", vocabulary) for name in names for operator in operators
    ]


def numerical_errors(
    rates: Sequence[Term], slopes: Sequence[Term], vocabulary: Vocabulary
) -> dict[Term, list[Term]]:
    """The terms that a stepper adds to each rate, and that storing it late adds to each slope."""
    return {
        term: [later_rate(term, order, vocabulary) for order in orders]
        for terms, orders in ((rates, STEPPER_ORDERS), (slopes, OFFSET_ORDERS))
        for term in terms
    }


def tests_of(
    components: Sequence[Polynomial], vocabulary: Vocabulary, curl: bool = False
) -> list[Combination]:
    """A tensor as sums of integrals, one for each component or each component of its curl.

    Testing the curl of a vector is testing the vector with divergence-free functions.
    """
    plain = [
        combine((value, weak_form(monomial, vocabulary)) for monomial, value in polynomial.items())
        for polynomial in components
    ]
    if not curl:
        return plain

    def slope(component: int, along: int) -> Combination:
        varying = ((i, value) for i, value in plain[component].items() if i.product)
        return {i._replace(space=raised(i.space, along)): value for i, value in varying}

    pairs = itertools.combinations(range(len(plain)), 2)
    return [combine([(1.0, slope(j, i)), (-1.0, slope(i, j))]) for i, j in pairs]


def scalar_components(vocabulary: Vocabulary) -> list[Component]:
    return [Component(field.name) for field in vocabulary.fields if field.rank == 0]


def needed_integrals(libraries: Libraries, componentwise: bool) -> list[Integral]:
    """Enough for every term, for its curl, and for the same after centring the scalars."""
    vocabulary = libraries.vocabulary
    offsets = dict.fromkeys(scalar_components(vocabulary), 2**0.5)
    terms = [term for library in libraries.by_rank.values() for term in library]
    plain = [parse_term(field.name, vocabulary) for field in vocabulary.fields]
    rates = [later_rate(term, 1, vocabulary) for term in plain]
    errors = numerical_errors(rates, scalar_slopes(vocabulary, 0), vocabulary)
    terms += [*plain, *rates, *itertools.chain(*errors.values())]
    terms += componentwise_library(vocabulary) if componentwise else []
    needed: set[Integral] = set()
    for term in terms:
        for form in (term.components, [shift(p, offsets) for p in term.components]):
            for curl in {False, term.rank == 1}:
                needed.update(*tests_of(form, vocabulary, curl))
    return sorted(integral for integral in needed if integral.product)
