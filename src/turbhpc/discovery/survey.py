"""The whole search: one-term laws, then relations best first, each pruning what it implies."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from turbhpc.discovery.candidates import (
    Candidates,
    fields_of,
    is_divergence,
    is_linear,
    is_rate,
    time_order,
)
from turbhpc.discovery.doubts import doubt_consequences, find_rival, is_padded, shape_only
from turbhpc.discovery.law import Law
from turbhpc.discovery.library import Libraries
from turbhpc.discovery.rows import Rows
from turbhpc.discovery.selection import flaw
from turbhpc.discovery.spider import Spider
from turbhpc.discovery.vanishing import (
    EXACT,
    ROUGH,
    cancellation,
    cancels_to_noise,
    lost_in_round_off,
)
from turbhpc.terms import Term, parse_term

MOST_ROUNDS = 12
# Relations this close in precision are equally good, and the shorter one goes first.
ALIKE = 100.0


@dataclass
class Survey:
    """`laws` are the multi-term relations, and `identities` the one-term ones with their misfit.

    A determined system has one law for each field, so each law claims one from `unexplained`.
    A relation among fields that are all claimed is a trait of this solution, and is left out.
    """

    unexplained: set[str] = field(default_factory=set)
    ranks: dict[str, int] = field(default_factory=dict)
    laws: list[Law] = field(default_factory=list)
    identities: dict[Term, float] = field(default_factory=dict)
    absent: list[Term] = field(default_factory=list)

    def claim(self, terms: Sequence[Term], evolving: Collection[str] = ()) -> bool:
        if not time_order(terms[0]) and any(map(is_divergence, terms)):
            return True  # It determines a pressure, whether or not the data holds one.
        names = {
            name for term in terms[: 1 if is_rate(terms[0]) else None] for name in fields_of(term)
        }
        names -= set() if time_order(terms[0]) else set(evolving)
        choices = sorted(
            names & self.unexplained, key=lambda name: (self.ranks[name] != terms[0].rank, name)
        )
        self.unexplained -= set(choices[:1])
        return bool(choices)

    def claim_pressures(self) -> None:
        constraints = [
            *self.identities,
            *(t for law in self.laws if not law.evolves for t in law.terms),
        ]
        constrained = {
            name for term in filter(is_divergence, constraints) for name in fields_of(term)
        }
        for law in self.laws:
            if law.fields & constrained:
                names = {term.name for term in law.terms}
                self.unexplained -= {name for name in self.unexplained if f"grad({name})" in names}


def survey(rows: Rows, libraries: Libraries, max_terms: int, known: Collection[str]) -> Survey:
    spaces = [
        Candidates(rows, terms, libraries.vocabulary)
        for terms in libraries.by_rank.values()
        if terms
    ]
    spider = Spider(max_terms, libraries.required)
    result = Survey(
        {field.name for field in rows.domain.fields} - set(known), dict(rows.domain.fields)
    )
    constant = _drop_constant_fields(rows, spaces)
    rough = find_identities(spaces, result)
    result.absent += constant
    result.unexplained -= {term.name for term in result.absent}
    steady = {name for term in result.absent if is_rate(term) for name in fields_of(term)}
    if result.unexplained - steady:
        # Beside fields that evolve, one that does not is a given, such as a terrain.
        result.unexplained -= steady
    result.absent = [term for term in result.absent if not fields_of(term) & set(known)]
    swept: dict[int, tuple[list[int], list[Law]]] = {}
    for _ in range(MOST_ROUNDS):
        for index, space in enumerate(spaces):
            if result.unexplained and (index not in swept or swept[index][0] != space.allowed):
                swept[index] = (space.allowed, spider.sweep(space))
        found = [law for _, laws in swept.values() for law in laws]
        evolving = {
            name
            for law in [*found, *result.laws]
            if law.evolves
            for name in fields_of(law.terms[0])
        }
        # A constraint on fields that all have equations only shows how simple this flow is.
        found = [
            law
            for law in found
            if law.evolves or law.fields - evolving or any(map(is_divergence, law.terms))
        ]
        if not found or not result.unexplained:
            break
        for law in _next_laws(found):
            if not is_padded(law) and result.claim(law.terms, evolving):
                law.doubt = find_rival(law) or shape_only(law, result.absent)
                result.laws.append(law)
            law.retire(spaces)
        result.claim_pressures()
    result.identities |= {
        term: misfit
        for term, misfit in rough.items()
        if not any(_relies_on(law, term) for law in result.laws)
    }
    result.claim_pressures()
    result.identities = {
        term: misfit
        for term, misfit in result.identities.items()
        if fields_of(term) - set(known) and result.claim([term])
    }
    for rate, law in spider.near_misses.items():
        if time_order(rate) == 1 and fields_of(rate) <= result.unexplained:
            law.doubt = flaw(law.fit) or "in this noise, so unusual a form may fit by chance"
            result.laws.append(law)
    doubt_consequences(result.laws)
    return result


def _drop_constant_fields(rows: Rows, spaces: Sequence[Candidates]) -> list[Term]:
    """A constant factor only rescales a term. Returns the fields that are constant, as terms."""
    constant = {name for name, _ in rows.domain.fields}
    for component in rows.domain.components:
        values, _, round_off = rows.plain(component)
        if np.ptp(values) > 1000 * round_off.max():
            constant.discard(component.field)
    for space in spaces:
        space.allowed = [c for c in space.allowed if not fields_of(space.terms[c]) & constant]
    return [parse_term(name, spaces[0].vocabulary) for name in sorted(constant)]


def find_identities(spaces: Sequence[Candidates], result: Survey) -> dict[Term, float]:
    """Record and prune the terms that vanish. Returns those that only nearly do."""
    rough: dict[Term, float] = {}
    for space in spaces:
        for column, term in enumerate(space.terms):
            if column not in space.allowed or not fields_of(term):
                continue
            if lost_in_round_off(space, column):
                result.absent.append(term)
            elif not space.has_parts(column) or space.is_centred(column):
                continue
            elif (misfit := cancellation(space, column)) < EXACT or (
                is_linear(term) and cancels_to_noise(space, column)
            ):
                result.identities[term] = misfit
            else:
                implied = (space.implied_by({other: 1.0})[:, column].any() for other in rough)
                if misfit < ROUGH and is_linear(term) and not time_order(term) and not any(implied):
                    rough[term] = misfit
                continue
            space.allowed = [other for other in space.allowed if other != column]
            if term in result.identities:
                for other in spaces:
                    other.drop_corollaries({term: 1.0})
    return rough


def _next_laws(laws: Sequence[Law]) -> list[Law]:
    """The evolution equations that are unique already, or else the most precise relation.

    Equations go together since they may share terms. One with a rival waits for the constraints,
    whose corollaries may be all that the rival is.
    """
    if unique := [law for law in laws if law.is_explicit and not find_rival(law)]:
        return unique
    # Any other equation for these fields is at best a derivative of theirs.
    explained = {name for law in laws if law.is_explicit for name in fields_of(law.terms[0])}
    laws = [
        law
        for law in laws
        if law.is_explicit or not (law.evolves and fields_of(law.terms[0]) <= explained)
    ]
    best = min(law.fit.relative_residual for law in laws)
    good = [
        law for law in laws if law.fit.noise_limited or law.fit.relative_residual <= ALIKE * best
    ]
    explicit = [law for law in good if is_rate(law.terms[0])]
    if noisy := [law.fit.relative_residual for law in explicit if law.fit.noise_limited]:
        # In noise, other relations pass easily. One must fit far better to go first.
        good = [
            law for law in good if law in explicit or law.fit.relative_residual < min(noisy) / 3
        ]
    first = min(
        good,
        key=lambda law: (
            law.evolves,
            law not in explicit,
            len(law.terms),
            law.fit.relative_residual,
        ),
    )
    return [first]


def _relies_on(law: Law, term: Term) -> bool:
    """Whether a more precise relation needs a term that would vanish if `term` did."""
    implied = law.candidates.implied_by({term: 1.0})
    single = implied[np.count_nonzero(implied, axis=1) == 1]
    return bool(single[:, law.fit.terms].any())
