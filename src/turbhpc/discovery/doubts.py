"""Why a relation that fits well may still be no law of the flow."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from turbhpc.discovery.candidates import fields_of, is_divergence, is_rate
from turbhpc.discovery.fit import Fit
from turbhpc.discovery.law import Law
from turbhpc.terms import Term


def find_rival(law: Law) -> str | None:
    """Another set of terms that fits as well, if any: then the data cannot single out a law."""
    fit, terms = law.first_fit, law.candidates.terms
    target = fit.terms[0]
    # The law plus a multiple of one of its own corollaries is no rival.
    rest = law.candidates.fork()
    rest.allowed = [c for c in law.search.allowed if c not in fit.terms and not is_rate(terms[c])]
    if not law.up_to_gradient:
        rest.drop_corollaries(law.physics, keep=law.fit.terms)
    allowed = [*fit.terms, *rest.allowed]
    factor = fit.system.factor(fit.weights, allowed)
    enough = float(np.linalg.norm(np.hypot(fit.residual, fit.round_off)))
    enough *= 1.02 if fit.noise_limited else 2.0
    nuisances = list(law.candidates.artefacts(fit.terms, fit.coefficients))
    quick = replace(law.search, node_limit=0, required=nuisances, max_terms=len(fit.terms) + 2)
    for column, gain in zip(fit.terms[1:], fit.gains[1:], strict=True):
        if gain < 3 or column in nuisances:  # A small term has its own error bar; see `relations`.
            continue
        places = [place for place, other in enumerate(allowed) if other != column]
        subsets = quick.subsets(factor[:, places], [allowed[place] for place in places], target)
        for subset in [subset for subset in subsets if subset.residual < enough][:1]:
            extra = [other for other in subset.indices if other not in fit.terms]
            both = Fit(fit.system, [*fit.terms, *extra], fit.weights)
            if fit.noise_limited and both.significance[fit.terms.index(column)] > 3:
                continue  # The others only fit the noise.
            others = ", ".join(terms[other].name for other in extra)
            return f"the flow is too simple: {others} would do in place of {terms[column].name}"
    return None


def doubt_consequences(laws: Sequence[Law]) -> None:
    """The divergence of an equation that is in doubt is in doubt too, though it has no rival."""
    doubted = [law for law in laws if law.evolves and law.doubt]
    for law in laws:
        if law.evolves or any(map(is_divergence, law.terms)):
            continue
        for other in doubted:
            if law.fields <= other.fields:
                law.doubt = (
                    law.doubt or f"it may only follow from the fit for {other.terms[0].name}"
                )


def is_padded(law: Law) -> bool:
    """Whether it is only a shorter relation times a factor."""
    monomials = [monomial for term in law.terms for part in term.components for monomial in part]
    return bool(set.intersection(*map(set, monomials)))


def shape_only(law: Law, absent: Sequence[Term]) -> str | None:
    """A few waves, or a soliton, obey an equation in space alone that is not their law."""
    steady = any(is_rate(term) and fields_of(term) == law.fields for term in absent)
    if law.evolves or steady or len(law.fields) > 1 or any(map(is_divergence, law.terms)):
        return None
    return "it may describe only the shape of this solution"
