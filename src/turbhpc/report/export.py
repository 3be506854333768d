"""A run's figures as PDF or PNG, its equations as LaTeX and its tables as CSV."""

import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from turbhpc.report.contents import figures_from, forgiving, opened, sources
from turbhpc.report.coupled import coupled_rows
from turbhpc.report.figures import Figure
from turbhpc.report.latex import equations_latex
from turbhpc.report.plotting import figure_file
from turbhpc.results.tables import Row, summary_tables
from turbhpc.results.text import Entry

KINDS = ("pdf", "png", "tex", "csv")


def exports(
    folder: Path, summary: Entry | None, kinds: set[str]
) -> Iterator[tuple[str, str | bytes]]:
    """The name and content of each file."""
    figures: list[Figure] = []
    with opened(folder, summary) as run:
        for call in itertools.chain(*sources(folder, run).values()) if kinds != {"tex"} else ():
            with forgiving(call, []):
                figures += figures_from(call)
    if "tex" in kinds and summary and (latex := equations_latex(summary)):
        yield "equations.tex", latex
    if "csv" in kinds:
        tables = (summary_tables(summary) if summary else {}) | {"les": list(coupled_rows(folder))}
        tables |= {f"figure-{figure.name}": list(_points(figure)) for figure in figures}
        yield from ((f"{name}.csv", csv_file(rows)) for name, rows in tables.items() if rows)
    for kind in (kind for kind in ("pdf", "png") if kind in kinds):
        yield from ((f"{figure.name}.{kind}", figure_file(figure, kind)) for figure in figures)


def csv_file(rows: Sequence[Row]) -> str:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    content = io.StringIO()
    lines: list[list[Any]] = [columns, *([row.get(key) for key in columns] for row in rows)]
    csv.writer(content).writerows(map(_inert, line) for line in lines)
    return content.getvalue()


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that begins like a formula. An apostrophe marks it as text."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell


def _points(figure: Figure) -> Iterator[Row]:
    for panel in figure.panels:
        names = {"panel": panel.title, "x_label": panel.x.label, "y_label": panel.y.label}
        for series in (series for series in panel.series if series.style != "guide"):
            columns = np.array([series.x, series.y, *(series.band or ())], float)
            for point in columns.T.tolist():
                values = dict(zip(("x", "y", "low", "high"), point, strict=False))
                yield names | {"series": series.label} | values
