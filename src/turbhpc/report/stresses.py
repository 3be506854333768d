"""The solar paper's figures: how closures' predictions compare with the true stresses."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from turbhpc.report.figures import Figure, Panel, Run, Scale, Series, Style
from turbhpc.report.trials import Trial, trials
from turbhpc.results.closure_overview import shown_table

MOST_DOTS = 800
_SHARE = "share of samples"


def stress_figures(run: Run) -> Iterator[Figure]:
    table = shown_table(run.summary["closures"])
    tried = [trial for trial in trials(run, table) if trial.actual.any()] if table else []
    if not tried:
        return
    order = list(dict.fromkeys(label for trial in tried for label in trial.predicted))
    source = f" From {len(tried[0].actual)} of the scored samples of {table}."
    for draw in (_distributions, _scatter, _log_errors, _by_density):
        figure = draw(tried)
        yield figure._replace(caption=figure.caption + source, order=order)


def _histogram(label: str, edges: Sequence[float], counts: Any, style: Style = "line") -> Series:
    shares = np.array(counts) / max(sum(counts), 1)
    return Series(label, np.add(edges[:-1], edges[1:]) / 2, shares, style)


def _component(trial: Trial, key: str) -> dict[str, Any]:
    return {label: d["components"][trial.component][key] for label, d in trial.details.items()}


def _distributions(tried: Sequence[Trial]) -> Figure:
    panels = []
    for trial in tried:
        each = _component(trial, "distribution")
        first = next(iter(each.values()))
        series = [_histogram("true", first["edges"], first["true"], "truth")]
        series += [_histogram(label, d["edges"], d["predicted"]) for label, d in each.items()]
        panels.append(
            Panel(trial.title, Scale("value", "signed", trial.unit), Scale(_SHARE), series)
        )
    caption = "The axis is logarithmic away from zero. The end bins take what lies beyond them."
    return Figure("distributions", "Distributions", caption, panels)


def _scatter(tried: Sequence[Trial]) -> Figure:
    panels = []
    for label in tried[0].predicted:
        for trial in tried:
            some = slice(None, None, math.ceil(len(trial.actual) / MOST_DOTS))
            ends = [trial.actual.min(), trial.actual.max()]
            series = []
            if label in trial.predicted:
                series.append(
                    Series(label, trial.actual[some], trial.predicted[label][some], "cloud")
                )
                series.append(Series("", ends, ends, "guide"))
            scales = (Scale(name, "signed", trial.unit) for name in ("true", "predicted"))
            title = f"{label}: {trial.title}"
            panels.append(Panel(title, next(scales), next(scales), series))
    caption = f"At most {MOST_DOTS} dots each. A perfect closure would lie on the dashed line."
    return Figure("predicted-true", "Predicted against true", caption, panels, max(len(tried), 2))


def _log_errors(tried: Sequence[Trial]) -> Figure:
    scales, panels = (Scale("log₁₀ |predicted| \N{MINUS SIGN} log₁₀ |true|"), Scale(_SHARE)), []
    for trial in tried:
        each = _component(trial, "log_error")
        series = [_histogram(label, d["edges"], d["counts"]) for label, d in each.items()]
        zero = Series("", [0, 0], [0, max(line.y.max() for line in series)], "guide")
        panels.append(Panel(trial.title, *scales, [*series, zero]))
    caption = "By how many orders of magnitude each prediction is off. Signs play no part."
    return Figure("log-errors", "Log errors", caption, panels)


def _by_density(tried: Sequence[Trial]) -> Figure:
    def boxes(trial: Trial, label: str, bins: Any, key: str, style: Style) -> Series:
        _, low, median, high, _ = np.array([b[key][trial.component] for b in bins], float).T
        band = (low, high) if style == "truth" else None
        return Series(label, [b["density"]["mean"] for b in bins], median, style, band)

    density, true, errors = Scale("density", "log"), [], []
    for trial in tried:
        bins = {label: details["density_bins"] for label, details in trial.details.items()}
        if first := next(iter(bins.values())):
            series = [boxes(trial, "true", first, "true", "truth")]
            true.append(Panel(trial.title, density, Scale("true value"), series))
            series = [boxes(trial, name, b, "absolute_error", "marks") for name, b in bins.items()]
            errors.append(Panel(trial.title, density, Scale("absolute error", "log"), series))
    caption = "Medians in bins of equal count. The band spans the true values' quartiles."
    return Figure("by-density", "Errors by density", caption, true + errors, max(len(tried), 2))
