"""From the saved measures and the relations found to a status, its reasons and advice."""

import math
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import h5py
import numpy as np

from turbhpc.diagnostics.spectra import BULK
from turbhpc.diagnostics.tails import Spectrum, Tail, measure_tails
from turbhpc.errors import InputError
from turbhpc.grid.domain import Domain
from turbhpc.study import Study
from turbhpc.subgrid.roles import choose_roles

Entry = Mapping[str, Any]

# Each pair is where a measure becomes marginal, and where under-resolved.
# Kolmogorov turbulence has these shares of its dissipation in the tail at k_max eta = 1.5 and 1.
TAIL_LIMITS = (0.01, 0.05)
ERROR_LIMITS = (0.01, 0.1)
COURANT_LIMITS = (1.0, math.inf)
# A velocity that crosses less of a cell in a step is round-off about rest.
AT_REST = 1e-10
# Cells that a live flow must have crossed before its small scales are its own.
LEAST_TRAVEL = 4


class Grade(IntEnum):
    RESOLVED = 0
    NOT_JUDGED = 1
    MARGINAL = 2
    UNDER_RESOLVED = 3


_STATUS = ("resolved", "not judged", "marginal", "under-resolved")


class Finding(NamedTuple):
    grade: Grade
    reason: str
    advice: str | None = None


def judge(group: h5py.Group, domain: Domain, study: Study, summary: Entry) -> dict[str, Any]:
    """The entry `verdict` of the summary."""
    relations = [entry for entry in summary["relations"] if entry["kind"] != "boundary"]
    courant = {name: float(value[()]) for name, value in group.get("courant", {}).items()}
    divergences = {name: _divergence(group, name) for name in group.get("divergence", {})}
    moving = [name for name in group.get("spectra", {}) if courant.get(name, 1.0) > AT_REST]
    # A solver's own state holds no measurement noise, however white its tail.
    stored = summary.get("cost", {}).get("solver_seconds") is None
    tails: list[Tail] = []
    for name in moving:
        may_be_noisy = stored and _may_be_noisy(divergences.get(name))
        tails += measure_tails(name, read_spectra(group, name), may_be_noisy)
    constraints = [list(entry["terms"]) for entry in relations]
    measures: dict[str, Any] = {
        "frames": int(group.attrs["frames"]),
        "tails": [tail._asdict() for tail in tails],
        "divergence": {
            name: divergence
            for name, divergence in divergences.items()
            if name in moving
            and ([f"div({name})"] in constraints or divergence["tau_share"] > 0.99)
        },
        "courant": courant.get(_velocity(domain, study)),
        "stepper": list(_stepper_errors(relations, summary["artefacts"])),
        "residual": max(_residual_peaks(relations), key=lambda p: p["residual"], default=None),
    }
    findings = [*_in_space(tails, domain), *_in_divergence(measures["divergence"])]
    if not stored and any(finding.advice for finding in findings):
        findings = _too_early(group, measures["courant"]) or findings
    findings += _in_time(measures["courant"], measures["stepper"])
    findings.sort(key=lambda finding: -finding.grade)
    grade = findings[0].grade
    return {
        "status": _STATUS[grade],
        "under_resolved": grade == Grade.UNDER_RESOLVED,
        "reasons": [finding.reason for finding in findings] + _on_residual(measures["residual"]),
        "advice": list(dict.fromkeys(finding.advice for finding in findings if finding.advice)),
        "measures": measures,
    }


def _grade(value: float, limits: tuple[float, float]) -> Grade:
    if value > limits[1]:
        return Grade.UNDER_RESOLVED
    return Grade.MARGINAL if value > limits[0] else Grade.RESOLVED


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%" if share >= 1e-4 else "under 0.01%"


def _velocity(domain: Domain, study: Study) -> str:
    try:
        return choose_roles(domain, study.subgrid).velocity
    except InputError:
        return ""


def read_spectra(group: h5py.Group, field: str) -> list[Spectrum]:
    return [
        Spectrum(
            axis,
            region,
            energy[()],
            group["flatness"][field][axis][region][()],
            group["lines"][axis][region][()] * group.attrs["frames"],
        )
        for axis, by_region in group["spectra"][field].items()
        for region, energy in by_region.items()
    ]


def _divergence(group: h5py.Group, name: str) -> dict[str, Any]:
    """Its root mean square over the gradient's, and its share in the last Chebyshev modes."""
    divergence, gradient = group["divergence"][name][()]
    energies = group.get(f"tau/{name}", {})
    shares = {axis: float(pair[0] / (pair[1] or 1.0)) for axis, pair in energies.items()}
    axis = max(shares, key=shares.__getitem__, default=None)
    ratio = math.sqrt(divergence / (gradient or 1.0))
    return {"ratio": ratio, "tau_axis": axis, "tau_share": shares[axis] if axis else 0.0}


def _may_be_noisy(divergence: Entry | None) -> bool:
    """Noise that mattered would give a vector a divergence of its own, beyond the tau terms."""
    return not divergence or divergence["ratio"] ** 2 * (1 - divergence["tau_share"]) > 1e-4


def _in_space(tails: list[Tail], domain: Domain) -> list[Finding]:
    if not tails:
        return [Finding(Grade.NOT_JUDGED, "No field varies along an axis long enough to judge.")]
    findings = []
    measured = sorted((tail for tail in tails if not tail.noise), key=lambda tail: -tail.share)
    for axis in domain.axis_names:
        worst = next((tail for tail in measured if tail.axis == axis), None)
        if worst and (grade := _grade(worst.share, TAIL_LIMITS)):
            upturn = ", and it rises towards the last mode" if worst.upturn else ""
            limit = _percent(TAIL_LIMITS[0])
            reason = f"{_tail_text(worst, tails)}{upturn}; a resolved run has under {limit}."
            findings.append(Finding(grade, reason, f"refine {axis}"))
    # In a field that is under-resolved along one axis, a white tail along another may be no noise.
    poor = {tail.field for tail in measured if tail.share > TAIL_LIMITS[1]}
    noisy = [tail for tail in tails if tail.noise and tail.field not in poor]
    hidden = dict.fromkeys(tail.field for tail in noisy if tail.share > 2 * TAIL_LIMITS[0])
    if hidden:
        reason = f"White noise hides the smallest scales of {', '.join(hidden)}."
        findings.append(Finding(Grade.NOT_JUDGED, reason))
    if not findings:
        worst = max(tails, key=lambda tail: tail.share)
        remark = " (noise or round-off)" if worst.noise else ""
        reason = f"{_tail_text(worst, tails)}{remark}, and no tail holds more."
        findings.append(Finding(Grade.RESOLVED, reason))
    return findings


def _too_early(group: h5py.Group, courant: float | None) -> list[Finding]:
    if courant is None or courant * group["number"][()] >= LEAST_TRAVEL:
        return []
    reason = "The flow has hardly moved, so its small scales are those of the initial state."
    return [Finding(Grade.NOT_JUDGED, reason, "run for longer")]


def _tail_text(tail: Tail, tails: list[Tail]) -> str:
    where = " in the bulk" if tail.region == BULK else f" near {tail.region}"
    if all(other.region == BULK for other in tails if other.axis == tail.axis):
        where = ""
    return (
        f"Along {tail.axis}{where}, the top third of the modes holds {_percent(tail.share)} of "
        f"the dissipation of {tail.field}"
    )


def _in_divergence(divergences: Mapping[str, Entry]) -> Iterator[Finding]:
    for name, divergence in divergences.items():
        grade, axis = _grade(divergence["ratio"], ERROR_LIMITS), divergence["tau_axis"]
        size = f"Point by point, div({name}) is {_percent(divergence['ratio'])} of |grad({name})|"
        if grade and divergence["tau_share"] > 0.9:
            yield Finding(grade, f"{size}, from the tau terms along {axis}.", f"refine {axis}")
        elif grade:
            yield Finding(Grade.RESOLVED, f"{size}: noise, or derivatives unlike the solver's.")


def _stepper_errors(relations: list[Entry], artefacts: list[Entry]) -> Iterator[dict[str, Any]]:
    """Dissipation is set against the equation's own diffusion, the rest against its top term."""
    equations = {next(iter(entry["terms"])): entry for entry in relations}
    for artefact in artefacts:
        if not artefact["name"].startswith("time-stepper"):
            continue
        rate = artefact["relation"]
        shares = equations.get(rate, {}).get("shares", {})
        field = rate.removeprefix("dt(").removesuffix(")")
        forms = (f"lap({field})", *(f"d{axis}(d{axis}({field}))" for axis in "xyz"))
        diffusion = max(shares.get(form, 0.0) for form in forms)
        dissipates = diffusion > 0 and artefact["name"].endswith("dissipation")
        yield {
            "name": artefact["name"],
            "relation": rate,
            "against": "diffusion" if dissipates else "largest term",
            "ratio": artefact["share"] / (diffusion if dissipates else 1.0),
        }


def _in_time(courant: float | None, errors: list[Entry]) -> Iterator[Finding]:
    if courant and (grade := _grade(courant, COURANT_LIMITS)):
        reason = f"The Courant number is {courant:.2f}: the flow crosses over a cell in a step."
        yield Finding(grade, reason, "halve dt")
    worst = max(errors, key=lambda error: error["ratio"], default=None)
    if worst and (grade := _grade(worst["ratio"], ERROR_LIMITS)):
        reason = (
            f"In the equation for {worst['relation']}, {worst['name']} is "
            f"{_percent(worst['ratio'])} of the {worst['against']}."
        )
        yield Finding(grade, reason, "halve dt")


def _residual_peaks(relations: list[Entry]) -> Iterator[dict[str, Any]]:
    for entry in relations:
        for axis, profile in entry.get("residual_profile", {}).items():
            peak = int(np.argmax(profile["residual"]))
            yield {
                "relation": next(iter(entry["terms"])),
                "axis": axis,
                "position": profile["position"][peak],
                "residual": profile["residual"][peak],
                "median": float(np.median(profile["residual"])),
            }


def _on_residual(peak: Entry | None) -> list[str]:
    if not peak or peak["residual"] <= 2 * peak["median"]:
        return []
    return [
        f"The residual beside {peak['relation']} peaks at {peak['residual']:.1e} near "
        f"{peak['axis']} = {peak['position']:.2g}; its median is {peak['median']:.1e}."
    ]
