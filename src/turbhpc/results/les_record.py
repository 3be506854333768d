"""les.json, and the tables that are printed from it. docs/les.md describes the file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turbhpc.closures.text import aligned
from turbhpc.errors import InputError
from turbhpc.storage.folder import check_format, write_file

FORMAT = 1
LES_FILE = "les.json"
MODELS = "les-models"
NO_MODEL = "none"
BASELINES = (NO_MODEL, "smagorinsky-dynamic")

_HEADINGS = {
    "nusselt": "Nusselt",
    "kinetic_energy": "kinetic energy",
    "means": "mean profiles",
    "variances": "variance profiles",
    "spectra": "spectra",
    "overall": "overall",
}


def write_les(folder: Path, record: Mapping[str, Any]) -> None:
    write_file(folder / LES_FILE, json.dumps(record, allow_nan=False) + "\n")


def read_les(folder: Path) -> dict[str, Any] | None:
    """What `turbhpc les` wrote to the folder, or None if it has not run there."""
    path = folder / LES_FILE
    if not path.is_file():
        return None
    try:
        record = dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read '{path}' ({error}); `turbhpc les` writes it") from None
    check_format(path, record.get("format"), FORMAT)
    return record


def tables(record: Mapping[str, Any]) -> str:
    reference, models = record["reference"], record["models"]
    stable = [model for model in models if model["status"] == "stable"]
    span = f"t = {reference['start']:.4g} to {reference['stop']:.4g}"
    means = [["model", "status", "Nusselt", "kinetic energy", "added to a step"]]
    means.append(["filtered fine run", span, *_means(reference), ""])
    for model in models:
        if model["status"] == "stable":
            rest = [f"stable to t = {model['time']:.4g}", *_means(model)]
            rest.append(f"{model['cost']['added']:.0%}")
        else:
            when = f" at t = {model['time']:.4g}" if "time" in model else ""
            rest = [model["status"] + when, "", "", ""]
        means.append([model["name"], *rest])
    errors = [["model", *_HEADINGS.values(), "noise"]]
    for model in sorted(stable, key=lambda model: model["errors"]["overall"]["value"]):
        found = model["errors"]
        cells = [_estimate(found[group], 100, 1) for group in _HEADINGS]
        errors.append([model["name"], *cells, f"{100 * found['overall']['noise']:.1f}"])
    notes = [f"{model['name']}: {model['error']}." for model in models if "error" in model]
    notes += [f"{model['name']}: {note}." for model in models for note in model["notes"]]
    return "\n".join(
        [
            f"Time means, with their standard errors\n{aligned(means)}\n",
            "Errors against the filtered fine run, in %. Sampling alone would give the noise",
            aligned(errors),
            *(f"Note: {note}" for note in [*record["notes"], *notes]),
        ]
    )


def _means(entry: Mapping[str, Any]) -> list[str]:
    found = entry["statistics"]
    return [_estimate(found["nusselt"], 1, 2), _estimate(found["kinetic_energy"], 1, 5)]


def _estimate(estimate: Mapping[str, float], factor: float, decimals: int) -> str:
    return " +- ".join(f"{factor * estimate[key]:.{decimals}f}" for key in ("value", "stderr"))
