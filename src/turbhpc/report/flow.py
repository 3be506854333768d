"""Figures of the flow itself: pictures, histories, spectra and correlations."""

from collections.abc import Iterator

import numpy as np

from turbhpc.diagnostics.correlation import HALF
from turbhpc.diagnostics.picture import MOST_FIELDS, Picture, aspect, read_picture
from turbhpc.diagnostics.spectra import BULK
from turbhpc.diagnostics.tails import modes_in_use
from turbhpc.diagnostics.verdict import read_spectra
from turbhpc.report.figures import Figure, Image, Panel, Run, Scale, Series
from turbhpc.results.tables import monitor_history

MOST_SPECTRA = 6
MONITORS = {
    "nusselt": "Nusselt number",
    "reynolds": "Reynolds number",
    "kinetic_energy": "Kinetic energy",
}


def pictures(run: Run) -> Iterator[Figure]:
    records = [p for group in run.file.get("scales", {}).values() if (p := read_picture(group))]
    if records:
        panels = [panel for record in records[:MOST_FIELDS] for panel in _panels(run, record, 1.6)]
        caption = f"Interpolated between {len(records[0].points['time'])} frames."
        yield Figure("space-time", "In space and time", caption, panels, 2)
    picture = read_picture(run.file["diagnostics"]) if "diagnostics" in run.file else None
    if picture:
        spans = [np.ptp(points) for points in picture.points.values()]
        shape = aspect(*spans) if len(spans) == 2 else 1.45
        cuts = "".join(f", on the plane {axis} = {at:.4g}" for axis, at in picture.cut.items())
        caption = f"At t = {picture.time:.6g}{cuts}."
        if len(spans) == 2 and shape != spans[0] / spans[1]:
            caption += " The axes are not to scale."
        columns = 1 if shape > 2.5 else 2 if shape > 1.5 else 3
        yield Figure("flow", "Last snapshot", caption, _panels(run, picture, shape), columns)


def _panels(run: Run, picture: Picture, shape: float) -> list[Panel]:
    ranks, (across, *up) = dict(run.domain.fields), picture.points
    panels = []
    for name, values in zip(picture.fields, picture.values, strict=True):
        title, points = f"|{name}|" if ranks[name] else name, picture.points
        if up:
            image = Image(points[across], points[up[0]], values)
            panels.append(Panel(title, Scale(across), Scale(up[0]), (), image, shape))
        else:
            line = Series("", points[across], values)
            panels.append(Panel(title, Scale(across), Scale(""), [line]))
    return panels


def histories(run: Run) -> Iterator[Figure]:
    history, panels = monitor_history(run.summary), []
    for name in (name for name in MONITORS if history.get(name)):
        times, mean = history["time"], run.summary["monitors"].get("mean", {}).get(name)
        series, title = [Series("", times, history[name])], MONITORS[name]
        if mean is not None:
            series.append(Series("", [run.study.start or 0, times[-1]], [mean, mean], "guide"))
            title += f": mean {mean:.4g}"
        panels.append(Panel(title, Scale("time"), Scale(""), series))
    caption = "The dashed line is the mean over the analysed time, which it spans."
    yield Figure("histories", "Histories", caption, panels)


def spectra(run: Run) -> Iterator[Figure]:
    group = run.file.get("diagnostics", {})
    fields = list(group.get("spectra", {}))
    tails = run.summary["verdict"].get("measures", {}).get("tails", [])
    # The fields that the verdict rests on come first.
    worst = sorted(tails, key=lambda tail: -tail["share"])
    fields = list(dict.fromkeys([*(tail["field"] for tail in worst), *fields]))[:MOST_SPECTRA]
    by_field, panels = {field: read_spectra(group, field) for field in fields}, []
    for axis in run.domain.axis_names:
        for field, every in by_field.items():
            lines = [line for line in every if line.axis == axis and line.energy[1:].any()]
            if not lines:
                continue
            series = [
                Series(_region(line.region), np.arange(1, len(line.energy)), line.energy[1:])
                for line in lines
            ]
            energy = np.concatenate([each.y for each in series])
            third = 2 * modes_in_use(lines[0].energy) / 3
            reach = energy[energy > 0].min(), energy.max()
            series.append(Series("", [third, third], reach, "guide"))
            scales = Scale("mode", "log"), Scale("mean square", "log")
            panels.append(Panel(f"{field} along {axis}", *scales, series))
    caption = (
        "Each mode's part of the mean square, over the later half of the run. The verdict weighs "
        "the dissipation to the right of the dashed line. A resolved spectrum falls steeply there."
    )
    yield Figure("spectra", "Spectra", caption, panels)


def _region(name: str) -> str:
    return name if name == BULK else f"near {name}"


def correlations(run: Run) -> Iterator[Figure]:
    paths = {f"Along {axis}": f"space/{axis}" for axis in run.domain.axis_names}
    panels = []
    for title, path in (paths | {"In time": "time"}).items():
        curves = {name: field[path][()] for name, field in run.file.get("scales", {}).items()}
        series = [Series(name, *curve) for name, curve in curves.items() if curve.size > 2]
        if series:
            half = Series("", [0, max(each.x[-1] for each in series)], [HALF, HALF], "guide")
            panels.append(Panel(title, Scale("lag"), Scale("autocorrelation"), [*series, half]))
    caption = "A field's correlation scale is the lag at which its curve first falls to one half."
    yield Figure("correlations", "Correlation scales", caption, panels)
