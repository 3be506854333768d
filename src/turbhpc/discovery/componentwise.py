"""The SINDy side: one equation for the rate of each component, from the componentwise library."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from turbhpc.discovery.candidates import Candidates, fields_of, is_divergence, time_order
from turbhpc.discovery.doubts import find_rival
from turbhpc.discovery.fit import Fit
from turbhpc.discovery.impositions import Impositions
from turbhpc.discovery.law import Law, tolerance_for, with_offsets
from turbhpc.discovery.library import Libraries, component_rates, scalar_slopes, tests_of
from turbhpc.discovery.relations import add_law, relation_entry
from turbhpc.discovery.rows import Rows
from turbhpc.discovery.scheme import without_scheme_terms
from turbhpc.discovery.selection import PRECISE, Search, flaw
from turbhpc.discovery.spider import NEAR_MISS
from turbhpc.discovery.survey import Survey, find_identities
from turbhpc.discovery.vanishing import lost_in_round_off
from turbhpc.errors import InputError
from turbhpc.regression import gurobi, subsets
from turbhpc.regression.joint import Equation, fit_jointly
from turbhpc.regression.pysindy_bridge import fit_optimizer
from turbhpc.study.discovery import DiscoverySettings
from turbhpc.terms import Monomial, Term, componentwise_library, parse_term, term_from_polynomial

# Room for the terms of a momentum component in 3D, which has more than any tensor relation.
FURTHER_TERMS = 3


def add_component_equations(
    rows: Rows, libraries: Libraries, settings: DiscoverySettings, summary: dict[str, Any]
) -> set[str]:
    """Add the equations to the summary, and return the fields that none was found for."""
    constraints = _divergence_constraints(rows, libraries)
    summary["relations"] += [
        relation_entry({t.name: 1.0}, misfit) for t, misfit in constraints.items()
    ]
    if not rows.spans_time:
        return set()
    impositions = Impositions.parse(settings, libraries.vocabulary)
    candidates = _candidates(rows, libraries, settings, impositions)
    laws = [
        _by_significance(candidates, rate, constraints, libraries, settings, impositions)
        for rate in component_rates(libraries.vocabulary)
    ]
    if impositions:
        laws = _add_imposed(laws, impositions, settings, summary)
    else:
        laws = [law for law in laws if law.fit.relative_residual < NEAR_MISS or not law.doubt]
        for law in laws:
            proven = _reselect(law, settings)
            add_law(law, summary).update({} if proven is None else {"proven": proven})
    found = {term for law in laws if not law.doubt for term in law.terms}
    pressures = found.intersection(scalar_slopes(libraries.vocabulary, 0)) if constraints else set()
    missing = set(component_rates(libraries.vocabulary)) - found
    names = [{name for term in terms for name in fields_of(term)} for terms in (missing, pressures)]
    return names[0] - names[1] - set(settings.known)


def _divergence_constraints(rows: Rows, libraries: Libraries) -> dict[Term, float]:
    vocabulary = libraries.vocabulary
    terms = [
        parse_term(f"div({name})", vocabulary) for name, rank in vocabulary.fields if rank == 1
    ]
    if not terms or not rows.holds(tests_of(terms[0].components, vocabulary)[0]):
        return {}
    found = Survey()
    rough = find_identities([Candidates(rows, terms, vocabulary)], found)
    found.identities |= {term: misfit for term, misfit in rough.items() if misfit < PRECISE}
    return {term: misfit for term, misfit in found.identities.items() if is_divergence(term)}


def _monomials(polynomials: Iterable[dict[Monomial, float]]) -> list[Monomial]:
    return [monomial for polynomial in polynomials for monomial in polynomial]


def _candidates(
    rows: Rows, libraries: Libraries, settings: DiscoverySettings, impositions: Impositions
) -> Candidates:
    vocabulary = libraries.vocabulary
    standard = componentwise_library(vocabulary)
    added = [*(parse_term(text, vocabulary) for text in settings.add), *libraries.required]
    further = [(), *_monomials(p for term in added for p in term.components)]
    forbidden = set(_monomials(p for term in libraries.forbidden for p in term.components))
    terms = [*standard, *(term_from_polynomial({m: 1.0}, vocabulary) for m in further)]
    terms = [t for t in dict.fromkeys(terms) if not forbidden.intersection(t.components[0])]
    # Coefficients that the user imposes are those of the user's variables, so no centring then.
    candidates = Candidates(rows, terms, vocabulary, component_rates(vocabulary), not impositions)
    if not set(terms) <= set(candidates.terms):
        raise InputError(
            "this run did not project the componentwise library; run the analysis again with "
            "discovery.componentwise = true"
        )
    candidates.allowed = [c for c in candidates.allowed if not lost_in_round_off(candidates, c)]
    return candidates


def _by_significance(
    shared: Candidates,
    rate: Term,
    constraints: Iterable[Term],
    libraries: Libraries,
    settings: DiscoverySettings,
    impositions: Impositions,
) -> Law:
    """The equation with as many terms as the data supports."""
    candidates = shared.fork()
    terms, target = candidates.terms, candidates.terms.index(rate)
    required = [terms.index(term) for term in _required(rate, libraries) if term in terms]
    # Of forms that differ by div(u) = 0, keep the one that differentiates the equation's component.
    own = _monomials(rate.components)[0][0].component
    keep = [*required, *(terms.index(term) for term in impositions.terms_in(rate) if term in terms)]
    for column in candidates.allowed:
        if any(
            f.component == own and any(f.space) for f in _monomials(terms[column].components)[0]
        ):
            keep.append(column)
    for constraint in constraints:
        candidates.drop_corollaries({constraint: 1.0}, keep)
    system = candidates.centred
    allowed = list(dict.fromkeys([*candidates.allowed, *required]))
    search = Search(
        system,
        allowed,
        settings.max_terms + FURTHER_TERMS,
        required,
        candidates.nuisances(target),
        candidates.diffusion(target),
    )
    # Without its offset, a pressure may leave too much residual for the equation to be seen at all.
    offsets = [
        c for c, term in enumerate(terms) if candidates.is_nuisance(c) and time_order(term) == 1
    ]
    first_look = replace(search, allowed=allowed + offsets)
    fit = first_look.best(target, system.first_weights(allowed))
    search, fit = with_offsets(search, fit, candidates)
    law = without_scheme_terms(Law(candidates, fit, search, in_play=list(search.allowed)))
    _judge(law)
    return law


def _required(rate: Term, libraries: Libraries) -> list[Term]:
    """The monomials that required terms put in this component's equation."""
    vocabulary = libraries.vocabulary
    component = _monomials(rate.components)[0][0].component
    place = (
        np.ravel_multi_index(component.indices, [vocabulary.dimension] * len(component.indices))
        if component.indices
        else 0
    )
    own_rank = {name for name, rank in vocabulary.fields if rank == len(component.indices)}
    return [
        term_from_polynomial({monomial: 1.0}, vocabulary)
        for term in libraries.required
        if term.rank == len(component.indices)
        and (component.field in fields_of(term) or not fields_of(term) & own_rank)
        for monomial in term.components[place]
    ]


def _judge(law: Law) -> None:
    law.doubt = flaw(law.fit, tolerance_for(law.fit, law.candidates)) or find_rival(law)


def _backend(settings: DiscoverySettings) -> Callable[..., list[subsets.Subset]]:
    return gurobi.best_subsets if settings.backend == "gurobi" else subsets.best_subsets


def _equation(law: Law, size: int | None) -> tuple[Equation, list[int], list[int]]:
    """The weighted rows with the numerical errors projected out, and the two sets of columns."""
    candidates, fit = law.candidates, law.fit
    numerical = [column for column in fit.terms if candidates.is_nuisance(column)]
    columns = [column for column in law.in_play if not candidates.is_nuisance(column)]
    rows = fit.system.values[:, [*columns, fit.terms[0]]] * fit.weights[:, None]
    basis = np.linalg.qr(fit.system.values[:, numerical] * fit.weights[:, None])[0]
    rows -= basis @ (basis.T @ rows)
    size = len(fit.terms) - len(numerical) - 1 if size is None else size
    # In a joint fit, a precise equation must not be bent to suit a rough one.
    weight = float(
        np.linalg.norm(rows[:, -1]) / np.linalg.norm(np.hypot(fit.residual, fit.round_off))
    )
    labels = [candidates.terms[column].name for column in columns]
    return (
        Equation(rows[:, :-1], -rows[:, -1], size, weight, law.terms[0].name, labels),
        columns,
        numerical,
    )


def _adopt(law: Law, columns: Sequence[int], numerical: Sequence[int]) -> None:
    terms = [law.fit.terms[0], *columns, *numerical]
    if set(terms) != set(law.fit.terms):
        law.fit = Fit(law.fit.system, terms, law.fit.weights)
        _judge(law)


def _reselect(law: Law, settings: DiscoverySettings) -> bool | None:
    """Let the chosen method pick the terms from the weighted rows, and say if it proved them."""
    equation, columns, numerical = _equation(law, None)
    if settings.method == "sindy":
        coefficients = fit_optimizer(
            equation.columns, equation.target, settings.optimizer, **settings.optimizer_options
        )
        _adopt(law, [columns[index] for index in np.flatnonzero(coefficients)], numerical)
        return None
    best = _backend(settings)(
        equation.columns,
        equation.target,
        equation.max_terms,
        required=[columns.index(column) for column in law.search.required],
        gap=settings.gap,
        ridge=settings.ridge,
        time_limit=settings.time_limit,
    )[-1]
    _adopt(law, [columns[index] for index in best.indices], numerical)
    return best.proven


def _add_imposed(
    laws: Sequence[Law],
    impositions: Impositions,
    settings: DiscoverySettings,
    summary: dict[str, Any],
) -> list[Law]:
    """Fit together the equations that exist or that the user has asked for."""
    laws = [
        law
        for law in laws
        if impositions.sparsity.get(
            law.terms[0], not law.doubt or bool(impositions.terms_in(law.terms[0]))
        )
    ]
    if not laws:
        return []
    rates = [law.terms[0] for law in laws]
    parts = [_equation(law, impositions.sparsity.get(law.terms[0])) for law in laws]
    equations = [
        replace(equation, max_terms=impositions.limit(law, equation.max_terms))
        for law, (equation, _, _) in zip(laws, parts, strict=True)
    ]
    required = [
        (number, columns.index(column))
        for number, (law, (_, columns, _)) in enumerate(zip(laws, parts, strict=True))
        for column in law.search.required
    ]
    fits = fit_jointly(
        equations,
        replace(impositions.constraints(rates, equations), required=required),
        max_total=settings.total_sparsity,
        gap=settings.gap,
        ridge=settings.ridge,
        time_limit=settings.time_limit,
        backend=_backend(settings),
    )
    for law, (equation, columns, numerical), fit in zip(laws, parts, fits, strict=True):
        _adopt(law, [columns[index] for index in fit.indices], numerical)
        law.search = replace(law.search, required=law.fit.terms[1:])
        misfit = fit.residual / np.linalg.norm(law.fit.contributions, axis=0).max()
        if misfit > max(PRECISE, 2 * law.fit.relative_residual):
            law.doubt = f"the imposed coefficients raise its residual to {misfit:.0e}"
        entry = add_law(law, summary)
        names = (equation.labels[index] for index in fit.indices)
        entry["terms"] |= dict(zip(names, fit.coefficients.tolist(), strict=True))
        entry |= {"proven": fit.proven, "residual": float(misfit)}
    return laws
