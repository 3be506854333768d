"""Tell discovery about a case's steady background."""

from collections.abc import Collection

from turbhpc.cases.convection import case_domain, case_fluid
from turbhpc.discovery.library import build_libraries
from turbhpc.study import Study, load_study
from turbhpc.terms import Term


def with_background(study: Study) -> Study:
    """Add the case's profiles, and forbid the terms that are all but functions of z as well."""
    fluid = case_fluid(study.case)
    if not fluid.background:
        return study
    study = load_study(study, (), {"discovery.profiles": fluid.profiles})
    libraries = build_libraries(case_domain(study.case, study.fields), study.discovery)
    unwanted = [
        term.name
        for terms in libraries.by_rank.values()
        for term in terms
        if _mimics_profile(term, fluid.background) and term not in libraries.required
    ]
    forbid = list(dict.fromkeys([*study.discovery.forbid, *unwanted]))
    return load_study(study, (), {"discovery.forbid": forbid})


def _mimics_profile(term: Term, background: Collection[str]) -> bool:
    """The background fields are there for subgrid, and repeat the profiles.

    p is nearly hydrostatic, so its powers fit any profile. Only its gradient has a meaning.
    """
    factors = (f for polynomial in term.components for monomial in polynomial for f in monomial)
    return any(
        f.component.field in background or (f.component.field == "p" and not any(f.space))
        for f in factors
    )
