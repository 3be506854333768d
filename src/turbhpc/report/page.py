"""report.html: one file with no script, which asks for nothing from outside."""

import json
from contextlib import suppress
from pathlib import Path

from markupsafe import Markup

from turbhpc.errors import warn
from turbhpc.report.contents import CLOSURES, SCALES, SECTIONS, drawn, opened
from turbhpc.report.figures import Run
from turbhpc.report.svg import figure_html
from turbhpc.results import closure_overview, overview
from turbhpc.results.folder import REPORT_FILE, write_file, write_summary
from turbhpc.results.lock import written_by_another
from turbhpc.results.markup import Content, bullets, joined, sections, table, tag
from turbhpc.results.tables import summary_tables
from turbhpc.results.text import Entry, cost_line, score

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def publish(folder: Path, summary: Entry) -> None:
    """Write the summary, then the report. If that fails, no earlier report passes for it."""
    write_summary(folder, summary)
    if written_by_another(folder):
        return
    try:
        write_file(folder / REPORT_FILE, page(folder, summary))
    except Exception as error:
        with suppress(OSError):
            (folder / REPORT_FILE).unlink(missing_ok=True)
        warn(f"the results are saved, but not their report ({error}); try `turbhpc report`")


def page(folder: Path, summary: Entry) -> str:
    with opened(folder, summary) as run:
        parts = overview.overview(summary)
        for title in SECTIONS:
            parts[title] = _figures(run, title)
        parts[SCALES] = [parts[SCALES], _scales(summary)]
        parts[CLOSURES] = [closure_overview.closures(summary["closures"]), parts[CLOSURES]]
        parts["This run"] = _provenance(run)
    body, contents = sections(parts)
    name = folder.resolve().name
    style = (Path(__file__).parent / "page.css").read_text(encoding="utf-8")
    head = [
        Markup('<meta charset="utf-8">'),
        Markup('<meta http-equiv="Content-Security-Policy" content="{}">').format(_POLICY),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", f"{name} - turbhpc"),
        tag("style", Markup(style), overview.STYLE),
    ]
    header = tag("header", tag("h1", name), tag("p", _outline(run), class_="remark"), contents)
    content = tag("body", header, overview.status(summary), body, class_="turbhpc")
    return f"<!DOCTYPE html>\n{tag('html', tag('head', head), content, lang='en')}\n"


def _figures(run: Run, section: str) -> Content:
    figures: list[Markup] = []
    faults: list[str] = []
    drawn(run, section, lambda figure: figures.append(figure_html(figure)), faults)
    return joined([figures, (tag("p", fault, class_="callout fair") for fault in faults)])


def _outline(run: Run) -> str:
    domain = run.domain
    grid = " \N{MULTIPLICATION SIGN} ".join(map(str, domain.shape))
    fields, axes = ", ".join(field.name for field in domain.fields), ", ".join(domain.axis_names)
    frames = f"{run.summary['frames']} frame{'s' * (run.summary['frames'] != 1)}"
    return f"{frames} of {fields} on {grid} points along {axes}."


def _scales(summary: Entry) -> Content:
    by_field: dict[str, dict[str, str]] = {}
    for row in summary_tables(summary)["scales"]:
        cell = score(row["scale"], ".3g") + " (estimated)" * row.get("extrapolated", False)
        cell += f" ({row['points']:.1f} points)" if row.get("points") else ""
        by_field.setdefault(row["field"], {})[row["along"]] = cell
    rows = [[field, *cells.values()] for field, cells in by_field.items()]
    headings = ["Field", *(f"Scale in {along}" for along in next(iter(by_field.values()), ()))]
    return table(headings, rows, len(headings)) if rows else None


def _provenance(run: Run) -> Content:
    versions = json.loads(run.file["versions"][()])
    settings = json.dumps(run.study.model_dump(mode="json", exclude_defaults=True), indent=1)
    return [
        bullets(
            [
                cost_line(run.summary, Path(run.folder.resolve().name)),
                ", ".join(f"{name} {version}" for name, version in versions.items()),
            ]
        ),
        tag("details", tag("summary", "Settings other than the defaults"), tag("pre", settings)),
        tag("p", "To export figures, equations and tables: ",
            tag("code", "turbhpc report RUN --export pdf,png,tex,csv"), class_="remark"),
    ]  # fmt: skip
