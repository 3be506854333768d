"""Small terms that a time stepper adds to an equation, and that only look like physics.

Its error is made of products of the equation's own terms. On a smooth flow the library fits that
closely: splitting the logistic term u - u**2 from diffusion brings in u**3 and u**4.
"""

from dataclasses import replace

import numpy as np

from turbhpc.discovery.candidates import fields_of, is_linear, time_order
from turbhpc.discovery.fit import Fit
from turbhpc.discovery.law import Law
from turbhpc.discovery.selection import is_law
from turbhpc.terms import Term

# A larger term is never put down to the scheme.
MINOR_SHARE = 1e-2
# A minor term that divides the residual by less than this needs no further cause for doubt.
FAINT = 10.0


def without_scheme_terms(law: Law) -> Law:
    """The law less its smallest terms, if a stepper of second order could account for them."""
    fit, search = law.fit, law.search
    if fit.noise_limited or not law.evolves:
        return law
    numerical = law.candidates.artefacts(fit.terms, fit.coefficients)
    # What centring adds to a major term may be small by chance.
    major = law.candidates.in_raw_variables(
        np.compress(fit.shares >= MINOR_SHARE, fit.terms).tolist()
    )
    kept = {fit.terms[0], *major, *search.required, *search.trusted, *numerical}
    minor = [fit.terms[place] for place in np.argsort(fit.shares) if fit.terms[place] not in kept]
    for count in range(len(minor), 0, -1):
        core = [column for column in fit.terms if column not in minor[:count]]
        physical = [column for column in core if column not in numerical]
        largest = minor[count - 1]
        if fit.gains[fit.terms.index(largest)] > FAINT and not _could_follow(
            largest, physical, law
        ):
            continue
        shorter = Fit.reweighted(fit.system, core, fit.weights)
        if is_law(shorter) and np.linalg.norm(shorter.residual) < _allowance(shorter, law):
            shorter = replace(search, required=physical).prune(shorter)
            return replace(law, fit=shorter, with_scheme_terms=fit)
    return law


def _could_follow(column: int, core: list[int], law: Law) -> bool:
    """A linear equation has a linear error, and an error brings in no further field."""
    term, others = law.candidates.terms[column], [law.candidates.terms[c] for c in core]
    fields = set().union(*map(fields_of, others))
    return _is_product(term) and any(map(_is_product, others)) and fields_of(term) <= fields


def _is_product(term: Term) -> bool:
    return bool(fields_of(term)) and not is_linear(term)


def _allowance(fit: Fit, law: Law) -> float:
    """The size of the error of a second-order stepper that takes the longest steps it might."""
    terms = law.candidates.terms
    sizes = [
        limit * np.linalg.norm(fit.weights * fit.system.values[:, column])
        for column, limit in law.search.nuisances.items()
        if time_order(terms[column]) == time_order(law.terms[0]) + 2
    ]
    return float(max(sizes, default=0.0))
