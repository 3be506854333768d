"""Coupled runs, from les.json: coarse simulations with closures, beside the filtered fine run."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from turbhpc.report.figures import Figure, Panel, Scale, Series, Style
from turbhpc.report.flow import MONITORS
from turbhpc.results import typeset
from turbhpc.results.les_record import read_les
from turbhpc.results.markup import Content, bullets, table, tag
from turbhpc.results.tables import Row
from turbhpc.results.text import Entry

REFERENCE = "filtered fine run"
_ERRORS = {
    "nusselt": "Nusselt",
    "kinetic_energy": "Energy",
    "means": "Means",
    "variances": "Variances",
    "spectra": "Spectra",
    "overall": "Overall",
}


def _stable(record: Entry) -> list[Entry]:
    return [model for model in record["models"] if model["status"] == "stable"]


def coupled_runs(folder: Path) -> Iterator[Figure]:
    if not (record := read_les(folder)):
        return
    order = [model["name"] for model in record["models"]]
    bands = " The band is the fine run's standard error."
    heights, waves = Scale("z"), Scale("horizontal wavenumber", "log")
    panels = [
        *_panels(record, "means", "Mean", heights, record["z"]),
        *_panels(record, "variances", "Variance of", heights, record["z"]),
    ]
    yield Figure(
        "les-profiles", "Profiles", f"Means over time and planes.{bands}", panels, 2, order
    )
    panels = list(_panels(record, "spectra", "Spectrum of", waves, record["wavenumbers"]))
    yield Figure("les-spectra", "Spectra", f"Means over time.{bands}", panels, 2, order)
    caption = "The black line is the fine run's mean. A run that blew up leaves the frame."
    yield Figure("les-histories", "Histories", caption, list(_histories(record)), 3, order)


def _panels(record: Entry, group: str, title: str, across: Scale, at: Entry) -> Iterator[Panel]:
    def line(label: str, entry: Entry, name: str, style: Style) -> Series:
        value, error = (np.array(entry["statistics"][group][name][k]) for k in ("value", "stderr"))
        band = (value - error, value + error) if style == "truth" else None
        return Series(label, at, value, style, band)

    for name in record["reference"]["statistics"][group]:
        series = [line(REFERENCE, record["reference"], name, "truth")]
        series += [line(model["name"], model, name, "line") for model in _stable(record)]
        quantity = record["scalar"] if name == "scalar" else name.replace("_", " ")
        yield Panel(f"{title} {quantity}", across, Scale("", across.kind), series, aspect=1.8)


def _histories(record: Entry) -> Iterator[Panel]:
    ran = [model for model in record["models"] if model.get("history", {}).get("time")]
    for name, title in MONITORS.items() if ran else ():
        series = [Series(m["name"], m["history"]["time"], m["history"][name]) for m in ran]
        sound = [value for model in _stable(record) for value in model["history"][name]]
        if mean := record["reference"]["statistics"].get(name):
            times = [time for each in series for time in each.x]
            series.append(Series(REFERENCE, [min(times), max(times)], [mean["value"]] * 2, "truth"))
            sound.append(mean["value"])
        limits = (min(0, *sound), 1.1 * max(sound)) if _stable(record) else None
        yield Panel(title, Scale("time"), Scale("", limits=limits), series)


def coupled_tables(folder: Path) -> Content:
    if not (record := read_les(folder)):
        return None

    def means(entry: Entry) -> list[Content]:
        found = (entry["statistics"][name] for name in ("nusselt", "kinetic_energy"))
        return [typeset.with_error(each["value"], each["stderr"]).html for each in found]

    reference, models = record["reference"], record["models"]
    span = f"t = {reference['start']:.4g} to {reference['stop']:.4g}"
    rows: list[list[Content]] = [[REFERENCE, span, *means(reference), ""]]
    for model in models:
        reach = f"{model['status']}, to t = {model['time']:.4g}" if "time" in model else "failed"
        stable = model["status"] == "stable"
        rest = [*means(model), f"{model['cost']['added']:.0%}"] if stable else [""] * 3
        rows.append([model["name"], reach, *rest])
    errors = [
        [
            model["name"],
            *(_in_percent(model["errors"][key], "value", "stderr") for key in _ERRORS),
            _in_percent(model["errors"]["overall"], "noise"),
        ]
        for model in sorted(_stable(record), key=lambda model: model["errors"]["overall"]["value"])
    ]
    grids = ("x".join(map(str, record[key]["grid"])) for key in ("les", "case"))
    notes = ["The comparison is not complete."] * (record["status"] != "complete") + record["notes"]
    for model in models:
        remarks = filter(None, [model.get("error"), *model["notes"]])
        notes += [f"{model['name']}: {remark}." for remark in remarks]
    return [
        tag("p", "Each closure ran on {} points, against a fine run on {}.".format(*grids)),
        table(["Model", "Status", "Nusselt", "Kinetic energy", "Added to a step"], rows, labels=2),
        tag(
            "p", "Errors against the filtered fine run, in %. Sampling alone would give the noise."
        ),
        table(["Model", *_ERRORS.values(), "Noise"], errors),
        tag("div", bullets(notes), class_="callout fair") if notes else None,
    ]


def _in_percent(estimate: Entry, *keys: str) -> str:
    return " ± ".join(f"{100 * estimate[key]:.1f}" for key in keys)


def coupled_rows(folder: Path) -> Iterator[Row]:
    for model in (read_les(folder) or {}).get("models", ()):
        row = {key: model.get(key) for key in ("name", "status", "time", "steps")}
        estimates = {name: model.get("statistics", {}).get(name) for name in MONITORS}
        estimates |= {f"error_{name}": each for name, each in model.get("errors", {}).items()}
        for name, estimate in estimates.items():
            row |= {f"{name}_{key}": value for key, value in (estimate or {}).items()}
        yield row | model.get("cost", {})
