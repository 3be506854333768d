"""What discovery adds to the summary, and what it withholds."""

from typing import Any

import numpy as np

from turbhpc.discovery.candidates import fields_of, is_rate, time_order
from turbhpc.discovery.library import Libraries, build_libraries, tests_of
from turbhpc.discovery.relations import describe, relation_entry
from turbhpc.discovery.rows import Rows
from turbhpc.discovery.spider import Law
from turbhpc.discovery.survey import Survey, survey
from turbhpc.discovery.timeline import FEWEST_FRAMES
from turbhpc.errors import InputError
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

        add_component_equations(rows, libraries, settings, summary)
    else:
        _add_relations(survey(rows, libraries, settings.max_terms), rows, summary)
    summary["notes"] += _notes(rows, libraries, summary)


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


def _add_relations(found: Survey, rows: Rows, summary: dict[str, Any]) -> None:
    """A determined system has one law for each field. Any further relation is this solution's own."""
    free = {field.name for field in rows.domain.fields} - _pressures(found)
    evolving = {name for law in found.laws if law.evolves for name in fields_of(law.terms[0])}

    def claim(terms: list[Term]) -> bool:
        if any(_is_divergence(term) for term in terms) and not time_order(terms[0]):
            return True
        names = fields_of(terms[0]) if is_rate(terms[0]) else set().union(*map(fields_of, terms))
        choices = sorted(names & free, key=lambda name: (name in evolving, name))
        free.difference_update(choices[:1])
        return bool(choices)

    entries = []
    for law in found.laws:
        entry, artefacts = describe(law)
        if law.rivals:
            _withhold(entry, "the data is too simple to single it out: " + law.rivals[0], summary)
        elif not claim(law.terms):
            _withhold(entry, "its fields obey other laws, so it is a trait of this flow", summary)
        else:
            entries.append((law.terms[0].rank, entry))
            summary["artefacts"] += artefacts
    for term, misfit in found.identities.items():
        entry = relation_entry({term.name: 1.0}, misfit)
        if claim([term]):
            entries.append((-1, entry))
        else:
            _withhold(entry, "its fields obey other laws, so it is a trait of this flow", summary)
    entries.sort(key=lambda pair: (pair[1]["kind"] == "equation", pair[0]))
    summary["relations"] += [entry for _, entry in entries]
    if absent := [term.name for term in found.absent if term.complexity <= 3 and _is_simple(term)]:
        summary["notes"].append(
            f"These terms are zero in this data, so no law can show them: {', '.join(absent)}."
        )


def _withhold(entry: dict[str, Any], reason: str, summary: dict[str, Any]) -> None:
    summary["withheld"].append({**entry, "reason": reason})


def _is_divergence(term: Term) -> bool:
    return term.name.startswith("div(") and term.complexity == 2 and len(term.components[0]) > 1 and "skew" not in term.name


def _is_simple(term: Term) -> bool:
    factors = {f for polynomial in term.components for monomial in polynomial for f in monomial}
    return len(fields_of(term)) == 1 and all(
        sum(f.space) + f.time <= 1 for f in factors
    ) and "*" not in term.name and term.name.count("@") <= term.name.startswith("e")


def _pressures(found: Survey) -> set[str]:
    """Scalars that a divergence constraint determines, through their gradient in an equation."""
    constraints = [*found.identities, *(t for law in found.laws if not law.evolves for t in law.terms)]
    constrained = {name for term in constraints if _is_divergence(term) for name in fields_of(term)}
    return {
        name
        for law in found.laws
        if law.evolves and fields_of(law.terms[0]) & constrained
        for term in law.terms
        for name in fields_of(term)
        if term.name == f"grad({name})" and not _evolves_better(found, name, law)
    }


def _evolves_better(found: Survey, name: str, momentum: Law) -> bool:
    limit = 10 * momentum.fit.relative_residual
    return any(
        is_rate(law.terms[0]) and fields_of(law.terms[0]) == {name} and law.fit.relative_residual < limit
        for law in found.laws
    )


def _notes(rows: Rows, libraries: Libraries, summary: dict[str, Any]) -> list[str]:
    if not rows.spans_time:
        return [
            f"No series has the {FEWEST_FRAMES} frames that a window in time needs, so only "
            "relations without time derivatives were sought."
        ]
    if _is_steady(rows, libraries):
        return ["The flow is steady, so time derivatives cannot be identified."]
    named = {
        name
        for relation in summary["relations"]
        for text in relation["terms"]
        if relation["kind"] == "equation" or len(relation["terms"]) > 1
        for name in fields_of(parse_term(text, libraries.vocabulary))
        if relation["kind"] != "equation" or text == next(iter(relation["terms"])) or text == f"grad({name})" or summary["method"] != "spider"
    }
    if missing := [field.name for field in rows.domain.fields if field.name not in named]:
        return [
            f"No equation was found for {', '.join(missing)}. A term may be missing from the "
            "library (discovery.add, discovery.complexity), a field may be missing from the data, "
            "or the frames may be too far apart."
        ]
    return []


def _is_steady(rows: Rows, libraries: Libraries) -> bool:
    vocabulary, span = libraries.vocabulary, rows.stop.max() - rows.start.min()
    spread = {field.name: 0.0 for field in rows.domain.fields}
    for part in rows.domain.components:
        spread[part.field] = max(spread[part.field], float(rows.plain(part).values.std()))
    for part in rows.domain.components:
        rate = component_term(part, vocabulary, time=1)
        values, noise, round_off = map(np.linalg.norm, rows.columns(tests_of(rate.components, vocabulary)))
        negligible = STEADY * spread[part.field] / span * np.sqrt(len(rows))
        if values > max(negligible, 1.5 * noise, 1000 * round_off):
            return False
    return True
