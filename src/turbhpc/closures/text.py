"""What the closure commands print."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from turbhpc.closures.profiles import MEDIAN

Entry = Mapping[str, Any]

# score: (its heading, its format)
COLUMNS = {
    "mse": ("MSE", ".3e"),
    "rmsle": ("RMSLE", ".3f"),
    "r2": ("R^2", ".3f"),
    "correlation": ("correlation", ".3f"),
    "transfer_ratio": ("transfer", ".2f"),
    "backscatter": ("backscatter", ".0%"),
    "realisable": ("realisable", ".0%"),
}
_NOTATION = (
    "D_k is the cell's width along axis k times d/dx_k, and repeated indices are summed.\n"
    "Formulas with fine derivatives describe the filter, and `systematic` is how far the terms\n"
    "that they omit may have moved a coefficient. The others are fitted to differences between\n"
    "coarse cells, and are the ones to use in a solver."
)


def ranking(entries: Sequence[Entry]) -> str:
    """A table for each target, with the lowest MSE first."""

    def target(entry: Entry) -> tuple[str, ...]:
        return entry.get("field", ""), entry["target"], f"{entry['filter']} {entry['width']}"

    blocks = []
    for (field, name, filter), group in itertools.groupby(sorted(entries, key=target), target):
        ranked = sorted(group, key=lambda e: (e["scores"]["mse"] is None, e["scores"]["mse"] or 0))
        rows = [["model", *(heading for heading, _ in COLUMNS.values())]]
        rows += [
            [f"{entry['model']} {entry['variant']}"]
            + [number(entry["scores"].get(score), form) for score, (_, form) in COLUMNS.items()]
            for entry in ranked
        ]
        true = number(ranked[0]["scores"]["true_backscatter"], ".0%")
        title = f"{name} {field}".strip() + f", {filter}: {ranked[0]['samples']} held-out samples"
        blocks.append(f"{title}, true backscatter {true}\n{aligned(rows)}")
    return "\n\n".join(blocks)


def formulas(entries: Sequence[Entry]) -> str:
    """Each discovered closure, a term to a line."""
    blocks = []
    for entry in entries:
        formula, scores = entry["formula"], entry["scores"]
        target = f"{entry['target']} {entry.get('field', '')}".strip()
        law = formula["derivatives"] == "fine"
        rows = [["term", "coefficient", "1 over it", "stderr", *["systematic"] * law, "selected"]]
        rows += [
            [name, f"{value:.5g}", number(1 / value if value else None, ".4g"),
             *(f"{formula[key][name]:.1e}" for key in ["stderr", *["systematic"] * law]),
             f"{formula['frequency'][name]:.0%}"]
            for name, value in formula["terms"].items()
        ]  # fmt: skip
        lines = [
            f"{target}, {entry['filter']} {entry['width']}: {entry['file']}",
            aligned(rows),
            f"  Of {formula['library']} terms. Held out: R^2 {number(scores['r2'], '.5f')}, "
            f"transfer {number(scores['transfer_ratio'], '.2f')} of the true one.",
            *(f"  Note: {remark}." for remark in entry.get("remarks", ())),
        ]
        blocks.append("\n".join(lines))
    return "\n\n".join([*blocks, _NOTATION])


def distributions(comparison: Entry) -> str:
    def span(quantiles: Sequence[float]) -> str:
        return f"{quantiles[1]:10.3g} {quantiles[MEDIAN]:10.3g} {quantiles[-2]:10.3g}"

    rows = [["", "fine run: 1%, median, 99%", "this run: 1%, median, 99%", "distance", "outside"]]
    for prefix, part in (("", "inputs"), ("predicted ", "predictions")):
        rows += [
            [prefix + name, span(e["training"]), span(e["here"]), f"{e['distance']:.2f}",
             f"{e['outside']:.0%}"]
            for name, e in comparison[part].items()
        ]  # fmt: skip
    notes = [f"Note: {note}." for note in comparison["notes"]]
    return "\n".join([aligned(rows), *notes, *(f"Warning: {w}" for w in comparison["warnings"])])


def number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join(["", row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows
    )
