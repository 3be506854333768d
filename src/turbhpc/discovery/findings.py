"""What discovery adds to the summary, and what it withholds."""

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np

from turbhpc.discovery.candidates import is_linear
from turbhpc.discovery.library import Libraries, build_libraries, tests_of
from turbhpc.discovery.relations import add_law, relation_entry
from turbhpc.discovery.residuals import greedy_curve_of
from turbhpc.discovery.rows import Rows
from turbhpc.discovery.survey import Survey, survey
from turbhpc.discovery.timeline import FEWEST_FRAMES
from turbhpc.errors import InputError
from turbhpc.grid.domain import Factor
from turbhpc.study import Study
from turbhpc.study.discovery import DiscoverySettings
from turbhpc.terms import Term, component_term, parse_term

ROWS_PER_TERM = 4
# A flow whose fields change by less than this over all the windows is steady.
STEADY = 1e-6


def add_findings(rows: Rows, study: Study, summary: dict[str, Any]) -> None:
    settings = study.discovery
    libraries = build_libraries(rows.domain, settings)
    _check_support(rows, libraries, settings)
    summary |= {"method": settings.method, "withheld": [], "windows": len(rows)}
    if settings.method != "spider":
        from turbhpc.discovery.componentwise import add_component_equations

        unexplained = add_component_equations(rows, libraries, settings, summary)
    else:
        found = survey(rows, libraries, settings.max_terms, settings.known)
        _add_relations(found, summary)
        unexplained = found.unexplained
    summary["notes"] += _outlook(rows, libraries, unexplained)


def _check_support(rows: Rows, libraries: Libraries, settings: DiscoverySettings) -> None:
    if len(rows) < ROWS_PER_TERM * settings.max_terms:
        raise InputError(
            f"{len(rows)} windows cannot support {settings.max_terms} terms; lower "
            "discovery.max_terms, or raise discovery.windows and discovery.max_rows"
        )
    added = [parse_term(text, libraries.vocabulary) for text in settings.add]
    for term in [*added, *libraries.required]:
        if not all(map(rows.holds, tests_of(term.components, libraries.vocabulary))):
            raise InputError(
                f"the term {term.name} was not projected in this run, or needs more frames; "
                "run the analysis again with it in discovery.add"
            )


def _add_relations(found: Survey, summary: dict[str, Any]) -> None:
    summary["relations"] += [
        relation_entry({term.name: 1.0}, misfit) for term, misfit in found.identities.items()
    ]
    for law in sorted(found.laws, key=lambda law: (law.evolves, law.terms[0].rank)):
        add_law(law, summary)["curve"] = greedy_curve_of(law)
    if names := _first_zero_terms(found.absent):
        summary["notes"].append(f"These are zero or constant, so no law can show them: {names}.")


def _first_zero_terms(absent: list[Term]) -> str:
    """The terms that vanish, less those that only do so because an earlier one does."""
    first: dict[Term, set[Factor]] = {}
    for term in sorted(absent, key=lambda term: term.complexity):
        factors = {f for polynomial in term.components for monomial in polynomial for f in monomial}
        if is_linear(term) and not any(
            a.component == b.component
            and a.time <= b.time
            and all(map(int.__le__, a.space, b.space))
            for earlier in first.values()
            for a, b in itertools.product(earlier, factors)
        ):
            first[term] = factors
    return ", ".join(term.name for term in first)


def _outlook(rows: Rows, libraries: Libraries, unexplained: Collection[str]) -> list[str]:
    """Why an equation may be missing."""
    if not rows.spans_time:
        return [
            f"No series has the {FEWEST_FRAMES} frames that a window in time needs, so only "
            "relations without time derivatives were sought."
        ]
    if _is_steady(rows, libraries):
        return ["The flow is steady, so time derivatives cannot be identified."]
    if not unexplained:
        return []
    return [
        f"No equation was found for {', '.join(sorted(unexplained))}. A term may be missing from "
        "the library (discovery.add, discovery.complexity), a field may be missing from the data, "
        "the frames may be too far apart, or the data may hold noise that is not white."
    ]


def _is_steady(rows: Rows, libraries: Libraries) -> bool:
    vocabulary, span = libraries.vocabulary, rows.stop.max() - rows.start.min()
    spread = {field.name: 0.0 for field in rows.domain.fields}
    for part in rows.domain.components:
        spread[part.field] = max(spread[part.field], float(rows.plain(part).values.std()))
    for part in rows.domain.components:
        rate = component_term(part, vocabulary, time=1)
        values, noise, round_off = map(
            np.linalg.norm, rows.columns(tests_of(rate.components, vocabulary))
        )
        negligible = STEADY * spread[part.field] / span * np.sqrt(len(rows))
        if values > max(negligible, 1.5 * noise, 1000 * round_off):
            return False
    return True
