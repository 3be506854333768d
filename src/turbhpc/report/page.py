"""report.html: one file with no script, which asks for nothing from outside."""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path

from markupsafe import Markup

from turbhpc.closures.text import number
from turbhpc.errors import warn
from turbhpc.report.contents import (
    CLOSURES,
    COUPLED,
    MEAN_FIELD,
    SCALES,
    figures_from,
    forgiving,
    opened,
    sources,
)
from turbhpc.report.coupled import coupled_tables
from turbhpc.report.figures import Run
from turbhpc.report.svg import figure_html
from turbhpc.results import overview
from turbhpc.results.closure_overview import closures
from turbhpc.results.markup import Content, bullets, sections, table, tag
from turbhpc.results.meanfield_overview import mean_field
from turbhpc.results.tables import scale_rows
from turbhpc.results.text import Entry, cost_line, frame_count
from turbhpc.storage.folder import (
    REPORT_FILE,
    SUMMARY_FILE,
    read_summary,
    write_file,
    write_summary,
)
from turbhpc.storage.lock import written_by_another

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def publish(folder: Path, summary: Entry) -> None:
    write_summary(folder, summary)
    refresh_report(folder, summary)


def refresh_report(folder: Path, summary: Entry | None = None) -> None:
    """A failure costs only the report. The earlier one goes, or it would pass for the new."""
    if written_by_another(folder):
        return
    try:
        if summary is None and (folder / SUMMARY_FILE).exists():
            summary = read_summary(folder)
        write_file(folder / REPORT_FILE, page(folder, summary))
    except Exception as error:
        with suppress(OSError):
            (folder / REPORT_FILE).unlink(missing_ok=True)
        warn(f"the results are saved, but not their report ({error}); try `turbhpc report`")


def page(folder: Path, summary: Entry | None) -> str:
    with opened(folder, summary) as run:
        body, links = sections(_parts(folder, run))
    name = folder.resolve().name
    style = (Path(__file__).parent / "page.css").read_text(encoding="utf-8")
    head = [
        Markup('<meta charset="utf-8">'),
        Markup('<meta http-equiv="Content-Security-Policy" content="{}">').format(_POLICY),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", f"{name} - turbhpc"),
        tag("style", Markup(style), overview.STYLE),
    ]
    header = tag("header", tag("h1", name), _outline(run) if run else None, links)
    content = tag(
        "body", header, overview.status(summary) if summary else None, body, class_="turbhpc"
    )
    return f"<!DOCTYPE html>\n{tag('html', tag('head', head), content, lang='en')}\n"


def _parts(folder: Path, run: Run | None) -> dict[str, Content]:
    """Each section's tables, then its figures."""
    parts = overview.overview(run.summary) if run else {}
    tables: dict[str, partial[Content]] = {COUPLED: partial(coupled_tables, folder)}
    if run:
        tables[SCALES] = partial(_scale_table, run.summary)
        tables[CLOSURES] = partial(closures, run.summary["closures"])
        tables[MEAN_FIELD] = partial(mean_field, run.summary.get("meanfield"))
    for title, calls in sources(folder, run).items():
        blocks: list[Content] = []
        faults: list[str] = []
        if title in tables:
            with forgiving(tables[title], faults):
                blocks.append(tables[title]())
        for call in calls:
            with forgiving(call, faults):
                blocks += map(figure_html, figures_from(call))
        parts[title] = [blocks, [tag("p", fault, class_="callout fair") for fault in faults]]
    return parts | {"This run": _provenance(run) if run else None}


def _outline(run: Run) -> Markup:
    domain = run.domain
    grid = " \N{MULTIPLICATION SIGN} ".join(map(str, domain.shape))
    fields, axes = ", ".join(field.name for field in domain.fields), ", ".join(domain.axis_names)
    frames = frame_count(run.summary)
    return tag("p", f"{frames} of {fields} on {grid} points along {axes}.", class_="remark")


def _scale_table(summary: Entry) -> Content:
    by_field: dict[str, dict[str, str]] = {}
    for row in scale_rows(summary.get("scales", {})):
        cell = number(row["scale"], ".3g") + " (estimated)" * row.get("extrapolated", False)
        cell += f" ({row['points']:.1f} points)" if row.get("points") else ""
        by_field.setdefault(row["field"], {})[row["along"]] = cell
    rows = [[field, *cells.values()] for field, cells in by_field.items()]
    headings = [
        "Field",
        *(f"Correlation scale in {along}" for along in next(iter(by_field.values()), ())),
    ]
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
