"""A law as it stands in the summary: in the user's variables, with errors, bounds and artefacts."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from turbhpc.discovery.candidates import CURL, fields_of, time_order
from turbhpc.discovery.fit import Fit
from turbhpc.discovery.law import Law, leading_term
from turbhpc.discovery.residuals import residual_maps
from turbhpc.discovery.selection import LARGE_SHARE, is_law
from turbhpc.terms import Term

# A bound is this many standard errors beyond the estimate.
BOUND = 4.0
# A term that is left out is worth a bound if it is this significant and this large a share.
SUSPECT, SUSPECT_SHARE = 3.5, 1e-3
# Putting the means back leaves small remainders of terms that cancel. A real one gains far more.
LOWER_TERM_GAIN = 20.0
CONSTRAINT_GAIN = 30.0

_STEPPER_ERRORS = ("time-stepper dissipation", "time-stepper dispersion")


def relation_entry(
    terms: dict[str, float], residual: float, kind: str = "constraint", **details: Any
) -> dict[str, Any]:
    """The keys that every relation has."""
    return {
        "kind": kind,
        "terms": terms,
        "stderr": dict.fromkeys(terms, 0.0),
        "frequency": dict.fromkeys(terms, 1.0),
        "unresolved": {},
        "up_to_gradient": False,
        "residual": residual,
        **details,
    }


def add_law(law: Law, summary: dict[str, Any]) -> dict[str, Any]:
    """Enter the law and its artefacts, or withhold it if it is in doubt. Returns its entry."""
    candidates, terms = law.candidates, law.candidates.terms
    centred, unresolved = _without_doubtful(law)
    if unresolved and not is_law(centred):
        alike = " and ".join(terms[column].name for column in unresolved)
        law.doubt = law.doubt or f"in this noise {alike} cannot be told apart"
    unresolved |= _bounds(law, centred)
    offsets = candidates.time_offsets(centred.terms, centred.coefficients)
    numerical = candidates.artefacts(centred.terms, centred.coefficients)
    fit = _in_raw_variables(law, centred, numerical)
    artefacts = [
        _artefact(fit, place, terms, offsets.get(column), candidates.rows.step)
        for place, column in enumerate(fit.terms)
        if column in numerical
    ]
    others = sorted(range(1, len(fit.terms)), key=lambda place: _reading_order(fit, place, terms))
    names = {terms[fit.terms[p]].name: p for p in [0, *others] if fit.terms[p] not in numerical}
    frequency = _frequencies(law, centred)
    # A systematic error that is shaped like a term leaves no residual. Allow for one that is a
    # third of the error that does show.
    hidden = 0 if centred.noise_limited else np.abs(fit.coefficients) / np.maximum(3 * fit.gains, 1)
    stderr = np.maximum(fit.stderr, hidden)
    stderr[1:] = np.maximum(stderr, _scheme_errors(law, fit, numerical))[1:]
    entry = relation_entry(
        {name: float(fit.coefficients[place]) for name, place in names.items()},
        float(np.median(law.first_fit.misfit(law.first_fit.system.groups.epochs))),
        "equation" if time_order(terms[fit.terms[0]]) else "constraint",
        stderr={name: float(stderr[place]) for name, place in names.items()},
        frequency={name: frequency.get(fit.terms[place], 1.0) for name, place in names.items()},
        unresolved={terms[column].name: bound for column, bound in unresolved.items()},
        up_to_gradient=law.up_to_gradient,
        shares={name: float(fit.shares[place]) for name, place in names.items()},
        noise_limited=centred.noise_limited,
        **residual_maps(law),
    )
    law.doubt = law.doubt or _doubt(entry)
    if law.doubt:
        entry["reason"] = law.doubt
        summary["withheld"].append(entry)
    else:
        summary["relations"].append(entry)
        summary["artefacts"] += artefacts
    return entry


def _scheme_errors(law: Law, fit: Fit, numerical: Collection[int]) -> np.ndarray:
    """How far the coefficients may have moved to make up for the time stepper's own terms."""
    terms = law.candidates.terms
    errors = np.zeros(len(fit.terms))
    if longer := law.with_scheme_terms:
        columns = law.candidates.in_raw_variables(longer.terms)
        other = Fit(fit.system, list(dict.fromkeys([*fit.terms, *columns])), fit.weights)
        errors += np.abs(other.coefficients[: len(errors)] - fit.coefficients)
    # Where the flow grows or decays steadily, part of the stepper's error just rescales the rate.
    own = fields_of(law.terms[0])
    for column, share in zip(law.fit.terms, law.fit.shares, strict=True):
        if law.evolves and column in numerical and own <= fields_of(terms[column]):
            errors += np.abs(fit.coefficients) * share / law.fit.shares[0]
    return errors


def _doubt(entry: dict[str, Any]) -> str | None:
    for name, frequency in entry["frequency"].items():
        if frequency < 0.5 and entry["shares"][name] > LARGE_SHARE:
            return f"{name} is selected from only {frequency:.0%} of the halves of the data"
    # A constraint has no error from the time stepper, so a long one that is not exact is a fit.
    limit = CONSTRAINT_GAIN ** (1.0 - len(entry["terms"]))
    if entry["kind"] == "constraint" and not entry["noise_limited"] and entry["residual"] > limit:
        return "a constraint with so many terms should hold more exactly"
    return None


def _reading_order(fit: Fit, place: int, terms: Sequence[Term]) -> tuple[int, int]:
    """Products first, then terms by rising order of derivative, as equations are written."""
    monomial = max(terms[fit.terms[place]].components, key=len)
    factors = next(iter(monomial), ())
    order = sum(sum(factor.space) for factor in factors)
    return -len(factors), {0: 2, 1: 1}.get(order, order + 1)


def _bound(fit: Fit, place: int) -> float:
    return float(abs(fit.coefficients[place]) + BOUND * fit.stderr[place])


def _without_doubtful(law: Law) -> tuple[Fit, dict[int, float]]:
    """In noise, a small term may owe its place to a look-alike. Then neither is established."""
    fit = law.fit
    bounds: dict[int, float] = {}
    if not fit.noise_limited:
        return fit, bounds
    for column in [c for c, gain in zip(fit.terms, fit.gains, strict=True) if gain < 3]:
        if column in law.search.required:
            continue
        rest = fit.without(column)
        others = [other for other in law.in_play if other != column]
        for rival in rest.most_promising(others, 2):
            if fit.adding(rival).significance[fit.terms.index(column)] < 2:
                bounds[column] = _bound(fit, fit.terms.index(column))
                bounds[rival] = _bound(rest.adding(rival), -1)
                fit = rest
                break
    return fit, bounds


def _bounds(law: Law, fit: Fit) -> dict[int, float]:
    """Missing diffusion always gets a bound: without one, Euler would pass for the truth."""
    bounds = {}
    for column in fit.most_promising(law.search.allowed, 2):
        trial = fit.adding(column)
        if trial.significance[-1] > SUSPECT and trial.shares[-1] > SUSPECT_SHARE:
            bounds[column] = _bound(trial, -1)
    if longer := law.with_scheme_terms:
        numerical = law.candidates.artefacts(longer.terms, longer.coefficients)
        for column in set(longer.terms) - set(fit.terms) - numerical:
            bounds[column] = _bound(longer, longer.terms.index(column))
    visible = law.search.allowed if law.up_to_gradient else law.in_play
    for column in law.candidates.diffusion(fit.terms[0]):
        if column in visible and column not in fit.terms:
            bounds[column] = _bound(fit.adding(column), -1)
    # Nor may a flow that is too weak to show its advection pass for a linear one.
    advection = [column for column in law.candidates.advection(fit.terms[0]) if column in visible]
    for column in () if set(advection) & set(fit.terms) else advection:
        if (bound := _bound(fit.adding(column), -1)) > 0.5:
            bounds[column] = bound
    return bounds


def _in_raw_variables(law: Law, centred: Fit, numerical: Collection[int]) -> Fit:
    candidates = law.candidates
    system, columns = candidates.raw, candidates.in_raw_variables(centred.terms)
    if law.up_to_gradient:
        system, columns = system.of_kind(CURL), candidates.gradients(columns)[0]
    elif len(system) != len(centred.system):
        system = system.of_kind(0)
    # Only terms that centring may have added, or made necessary, are judged again.
    lower = {c for column in centred.terms for c in candidates.in_raw_variables([column])[1:]}
    settled = [c for c in columns if c not in lower or c in law.search.required]
    if not law.evolves:  # The leading term may be one of those that cancel.
        columns = [*settled, *(column for column in columns if column not in settled)]
    search = replace(law.search, system=system, required=settled, gain=LOWER_TERM_GAIN)
    fit = search.prune(Fit(system, columns, centred.weights), reweight=False)
    leader = leading_term(fit, candidates, numerical)
    return Fit(system, [leader, *(c for c in fit.terms if c != leader)], fit.weights)


def _frequencies(law: Law, centred: Fit) -> dict[int, float]:
    return {
        column: float(frequency)
        for search, fit in law.stages or [(law.search, centred)]
        for column, frequency in zip(fit.terms, search.frequencies(fit), strict=True)
    }


def _artefact(
    fit: Fit, place: int, terms: Sequence[Term], offset: float | None, steps: np.ndarray
) -> dict[str, Any]:
    term = terms[fit.terms[place]]
    shifted = not term.name.endswith(f"{terms[fit.terms[0]].name}{')' * (time_order(term) - 1)}")
    entry = {
        "name": "time offset" if shifted else _STEPPER_ERRORS[time_order(term) % 2],
        "term": term.name,
        "relation": terms[fit.terms[0]].name,
        "coefficient": float(fit.coefficients[place]),
        "stderr": float(fit.stderr[place]),
        "share": float(fit.shares[place]),
    }
    if shifted and offset is not None and time_order(term) == 1:
        in_steps = None if np.isnan(steps).any() else offset / float(steps.mean())
        entry |= {"offset": offset, "offset_in_steps": in_steps}
    return entry
