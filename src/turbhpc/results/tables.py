"""A summary as flat tables, for CSV files and pandas."""

from collections.abc import Iterator
from typing import Any

from turbhpc.results.text import Entry

Row = dict[str, Any]


def summary_tables(summary: Entry) -> dict[str, list[Row]]:
    """Rows of numbers, strings and None. A row may lack some of its table's columns."""
    history = monitor_history(summary)
    return {
        "terms": list(_terms(summary["relations"])),
        "withheld": list(_terms(summary.get("withheld", []))),
        "artefacts": [_flat(entry) for entry in summary["artefacts"]],
        "closures": [_flat(entry) | entry["scores"] for entry in summary["closures"]],
        "formulas": list(_formulas(summary["closures"])),
        "meanfield": list(_mean_field(summary.get("meanfield", {}))),
        "tails": summary["verdict"].get("measures", {}).get("tails", []),
        "scales": list(scale_rows(summary.get("scales", {}))),
        "monitors": [
            dict(zip(history, values, strict=True))
            for values in zip(*history.values(), strict=True)
        ],
    }


def monitor_history(summary: Entry) -> dict[str, list[float]]:
    """That of a built-in case. A user's script may record anything under the same key."""
    monitors = summary.get("monitors")
    history = monitors.get("history") if isinstance(monitors, dict) else None
    return history if isinstance(history, dict) and "time" in history else {}


def _flat(entry: Entry) -> Row:
    return {key: value for key, value in entry.items() if not isinstance(value, dict | list)}


def _terms(relations: list[Entry]) -> Iterator[Row]:
    """A term that is not resolved has a bound and no coefficient."""
    for number, relation in enumerate(relations):
        for name in dict.fromkeys([*relation["terms"], *relation["unresolved"]]):
            yield {
                "relation": number,
                "kind": relation["kind"],
                "wall": relation.get("wall"),
                "term": name,
                "coefficient": relation["terms"].get(name),
                "stderr": relation["stderr"].get(name),
                "frequency": relation["frequency"].get(name),
                "bound": relation["unresolved"].get(name),
            } | _flat(relation)


def _formulas(closures: list[Entry]) -> Iterator[Row]:
    for entry in (entry for entry in closures if "formula" in entry):
        formula = entry["formula"]
        for name, value in formula["terms"].items():
            errors = {key: formula[key][name] for key in ("stderr", "systematic", "frequency")}
            yield _flat(entry) | {"term": name, "coefficient": value} | errors


def _mean_field(found: Entry) -> Iterator[Row]:
    constants = {"terms": found.get("constants", {}), "stderr": found.get("stderr")}
    for moment, fit in ({"constants": constants} | found.get("closures", {})).items():
        for name, value in fit["terms"].items():
            row = {"of": moment, "term": name, "coefficient": value, "stderr": fit["stderr"][name]}
            yield row | {key: fit.get(key) for key in ("residual", "held_out_residual")}


def scale_rows(scales: Entry) -> Iterator[Row]:
    for field, each in scales.get("by_field", {}).items():
        for axis, length in each["length"].items():
            yield {"field": field, "along": axis, "scale": length, "points": each["points"][axis]}
        extrapolated = each["time_extrapolated"]
        yield {"field": field, "along": "time", "scale": each["time"], "extrapolated": extrapolated}
