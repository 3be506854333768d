"""The whole search: one-term laws, then relations best first, each pruning what it implies."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from turbhpc.discovery.candidates import Candidates, fields_of, is_linear, is_rate, time_order
from turbhpc.discovery.library import Libraries
from turbhpc.discovery.rows import Rows
from turbhpc.discovery.spider import Law, Spider
from turbhpc.discovery.vanishing import (
    EXACT,
    ROUGH,
    cancellation,
    cancels_to_noise,
    lost_in_round_off,
)
from turbhpc.terms import Term

MOST_ROUNDS = 12
# Relations this close in precision are equally good, and the shorter one goes first.
ALIKE = 100.0


@dataclass
class Survey:
    """`laws` are the multi-term relations, and `identities` the one-term ones with their misfit."""

    laws: list[Law] = field(default_factory=list)
    identities: dict[Term, float] = field(default_factory=dict)
    absent: list[Term] = field(default_factory=list)


def survey(rows: Rows, libraries: Libraries, max_terms: int) -> Survey:
    spaces = [Candidates(rows, terms, libraries.vocabulary) for terms in libraries.by_rank.values() if terms]
    spider = Spider(max_terms, libraries.required)
    result = Survey()
    rough = find_identities(spaces, result)
    swept: dict[int, tuple[list[int], list[Law]]] = {}
    for _ in range(MOST_ROUNDS):
        for index, space in enumerate(spaces):
            if index not in swept or swept[index][0] != space.allowed:
                swept[index] = (space.allowed, spider.sweep(space))
        chosen = _next_laws([law for _, laws in swept.values() for law in laws])
        if not chosen:
            break
        for law in chosen:
            law.rivals = _rivals(law)
            law.in_play = law.candidates.allowed
        for law in chosen:
            result.laws.append(law)
            law.retire(spaces)
    for term, misfit in rough.items():
        if not any(_relies_on(law, term) for law in result.laws):
            result.identities[term] = misfit
    return result


def find_identities(spaces: Sequence[Candidates], result: Survey) -> dict[Term, float]:
    """Record and prune the terms that vanish. Returns those that only nearly do."""
    rough: dict[Term, float] = {}
    for space in spaces:
        for column, term in enumerate(space.terms):
            if column not in space.allowed or not fields_of(term):
                continue
            if lost_in_round_off(space, column):
                result.absent.append(term)
            elif not space.has_parts(column):
                continue
            elif (misfit := cancellation(space, column)) < EXACT or (
                is_linear(term) and cancels_to_noise(space, column)
            ):
                result.identities[term] = misfit
            else:
                if misfit < ROUGH and is_linear(term) and not time_order(term):
                    if not any(space.implied_by({t: 1.0})[:, column].any() for t in rough):
                        rough[term] = misfit
                continue
            space.allowed = [other for other in space.allowed if other != column]
            if term in result.identities:
                for other in spaces:
                    other.drop_corollaries({term: 1.0})
    return rough


def _next_laws(laws: Sequence[Law]) -> list[Law]:
    """The most precise relation or, since they may share terms, all such evolution equations."""
    if not laws:
        return []
    best = min(law.fit.relative_residual for law in laws)
    good = [law for law in laws if law.fit.noise_limited or law.fit.relative_residual <= ALIKE * best]
    first = min(good, key=lambda law: (law.evolves, len(law.terms), law.fit.relative_residual))
    if not is_rate(first.terms[0]):
        return [first]
    alone = [law for law in good if is_rate(law.terms[0]) and law.is_explicit]
    return [first] if first not in alone else alone


def _rivals(law: Law) -> list[str]:
    """Other sets of terms that fit as well: then the data is too simple to single out a law."""
    fit, terms = law.first_fit, law.candidates.terms
    target = fit.terms[0]
    allowed = [*fit.terms, *(c for c in law.search.allowed if c not in fit.terms and not is_rate(terms[c]))]
    factor = fit.system.factor(fit.weights, allowed)
    enough = float(np.linalg.norm(np.hypot(fit.residual, fit.round_off)))
    enough *= 1.02 if fit.noise_limited else 2.0
    nuisances = [column for column in fit.terms if column in law.search.nuisances]
    quick = replace(law.search, node_limit=0, required=nuisances, max_terms=len(fit.terms) + 2)
    rivals = []
    for column, gain in zip(fit.terms[1:], fit.gains[1:], strict=True):
        if gain < 3 or column in law.search.nuisances:  # A small term has its own error bar; see `findings`.
            continue
        places = [place for place, other in enumerate(allowed) if other != column]
        subsets = quick.subsets(factor[:, places], [allowed[place] for place in places], target)
        for subset in [subset for subset in subsets if subset.residual < enough][:1]:
            others = ", ".join(terms[c].name for c in subset.indices if c not in fit.terms)
            rivals.append(f"{terms[column].name} can be replaced by {others}")
    return rivals


def _relies_on(law: Law, term: Term) -> bool:
    """Whether a more precise relation needs a term that would vanish if `term` did."""
    implied = law.candidates.implied_by({term: 1.0})
    single = implied[np.count_nonzero(implied, axis=1) == 1]
    return bool(single[:, law.fit.terms].any())
