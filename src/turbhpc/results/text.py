"""A summary as plain text, for a terminal or a batch log."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from turbhpc.closures.text import number
from turbhpc.storage.folder import REPORT_FILE

Entry = Mapping[str, Any]

WIDTH = 100


def summary_text(summary: Entry, folder: Path) -> str:
    relations = summary["relations"]
    laws = [relation for relation in relations if relation["kind"] != "boundary"]
    sections = {
        "The analysis stopped early": _wrapped([summary["error"]] if "error" in summary else []),
        "Relations": [line for law in laws for line in _relation_lines(law)]
        or (["no relation found"] if "method" in summary else []),
        "Walls": [
            f"{wall}:  {',   '.join(map(equation_text, conditions))}"
            for wall, conditions in by_wall(relations).items()
        ],
        "Withheld, since they may not be laws": _wrapped(
            [
                f"{equation_text(entry)}  ({entry['reason']})"
                for entry in summary.get("withheld", [])
            ]
        ),
        "Numerical artefacts": [_artefact_line(artefact) for artefact in summary["artefacts"]],
        "Verdict on the simulation": _verdict_lines(summary["verdict"]),
        "Closure scores": _closure_table(summary["closures"]),
        "Notes": _wrapped(notes_of(summary)),
    }
    blocks = [
        "\n".join([title, *(f"  {line}" for line in lines)])
        for title, lines in sections.items()
        if lines
    ]
    report = folder / REPORT_FILE
    ending = cost_line(summary, folder) + f"\nFigures: {report}" * report.is_file()
    return "\n\n".join([*blocks, ending])


def equation_text(relation: Entry) -> str:
    """The terms with as many digits as their errors warrant."""
    parts = []
    for name, coefficient in relation["terms"].items():
        size = warranted(abs(coefficient), relation["stderr"][name])
        product = size if name == "1" else name if size == "1" else f"{size}*{name}"
        parts.append(f"{'-' if coefficient < 0 else '+'} {product}")
    left = " ".join(parts).removeprefix("+ ")
    return f"{left} = {'a gradient' if relation['up_to_gradient'] else '0'}"


def notes_of(summary: Entry) -> list[str]:
    skipped = (f"Skipped {name}: {why}" for name, why in summary["skipped"].items())
    return [*summary["notes"], *skipped]


def warranted(value: float, error: float) -> str:
    digits = 7 if not error or not value else 1 + math.ceil(math.log10(value / error))
    return f"{value:.{min(max(digits, 2), 7)}g}"


def qualifications(relation: Entry) -> list[str]:
    remarks = []
    if relation.get("noise_limited"):
        remarks.append("limited by noise")
    elif relation["residual"] > 1e-3:
        remarks.append("approximate")
    if relation.get("proven") is False:
        remarks.append("NOT PROVEN OPTIMAL: the search was cut short")
    return remarks


def _relation_lines(relation: Entry) -> list[str]:
    remarks = [f"residual {relation['residual']:.1e}", *qualifications(relation)]
    lines = [equation_text(relation), f"    {relation['kind']}, {', '.join(remarks)}"]
    lines += _table(
        [
            [f"    {name}", f"{value: .8g}", f"+- {relation['stderr'][name]:.1e}",
             f"selected {relation['frequency'][name]:.0%}"]
            for name, value in list(relation["terms"].items())[1:]
        ]
    )  # fmt: skip
    lines += [
        f"    not resolved: {name} may be present, with a coefficient up to {bound:.2g} in size"
        for name, bound in relation["unresolved"].items()
    ]
    return lines


def by_wall(relations: Sequence[Entry]) -> dict[str, list[Entry]]:
    walls: dict[str, list[Entry]] = {}
    for relation in relations:
        if relation["kind"] == "boundary":
            walls.setdefault(relation["wall"], []).append(relation)
    return walls


def _artefact_line(artefact: Entry) -> str:
    line = "{name}: {coefficient:.2g}*{term} beside {relation}".format_map(artefact)
    return line + offset_remark(artefact)


def offset_remark(artefact: Entry) -> str:
    steps = artefact.get("offset_in_steps")
    return "" if steps is None else f" (stored {steps:.2f} steps ahead)"


def _verdict_lines(verdict: Entry) -> list[str]:
    if not verdict:
        return []
    advice = [f"advice: {item}" for item in verdict["advice"]]
    return _wrapped([verdict["status"], *verdict["reasons"], *advice])


def model_name(entry: Entry) -> str:
    return f"{entry['model']} {entry['variant']}".strip()


def target_name(entry: Entry) -> str:
    return f"{entry['target']} {entry.get('field') or ''}".strip()


def filter_name(entry: Entry) -> str:
    return f"{entry['filter']} {entry['width']}"


def _closure_table(closures: Sequence[Entry]) -> list[str]:
    """Each model and target once, on the first filter that it was scored on."""
    rows: dict[tuple[str, str], list[str]] = {}
    others: dict[str, None] = {}
    for entry in closures:
        target, model, filtered = target_name(entry), model_name(entry), filter_name(entry)
        forms = {"mse": ".2e", "r2": " .3f", "correlation": " .3f"}
        scores = [number(entry["scores"].get(key), form) for key, form in forms.items()]
        if rows.setdefault((target, model), [target, filtered, model, *scores])[1] != filtered:
            others[filtered] = None
    if not rows:
        return []
    lines = _table([["target", "filter", "model", "MSE", " R^2", " correlation"], *rows.values()])
    return lines + [f"summary.json also has the scores for {', '.join(others)}."] * bool(others)


def frame_count(summary: Entry) -> str:
    return f"{summary['frames']} frame{'s' * (summary['frames'] != 1)}"


def cost_line(summary: Entry, folder: Path) -> str:
    cost = summary["cost"]
    line = f"{frame_count(summary)} analysed"
    if cost.get("analysis_seconds") is not None:
        line += f" in {cost['analysis_seconds']:.1f} s"
    if cost.get("solver_seconds"):
        line += f" ({cost['analysis_seconds'] / cost['solver_seconds']:.1%} of the solver's time)"
    return f"{line}; {cost['bytes_written'] / 1e6:.1f} MB written to {folder}"


def _wrapped(sentences: Sequence[str]) -> list[str]:
    options: dict[str, Any] = {
        "subsequent_indent": "  ",
        "break_long_words": False,
        "break_on_hyphens": False,
    }
    return [line for text in sentences for line in textwrap.wrap(text, WIDTH, **options)]


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
