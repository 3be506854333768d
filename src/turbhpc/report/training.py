"""Figures from what training and comparing closures have saved."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from turbhpc.closures.files import read_card
from turbhpc.closures.trained import current_comparison
from turbhpc.errors import InputError
from turbhpc.report.figures import Figure, Panel, Run, Scale, Series
from turbhpc.report.trials import best_trained
from turbhpc.results.text import Entry, filter_name, model_name, target_name


def _title(entry: Entry) -> str:
    return f"{model_name(entry)}: {target_name(entry)}"


def _counted(label: str, count: int) -> Scale:
    """So that a short axis gets no tick between whole numbers."""
    return Scale(label, ticks={n: str(n) for n in range(1, count + 1)} if count < 8 else None)


def clusters(run: Run) -> Iterator[Figure]:
    content = current_comparison(run.folder, run.file, run.domain, run.study.subgrid.held_out)
    if not content:
        return
    table, entries = content["table"], content["closures"]
    plain = [e for e in entries if not (e["variant"] or "field" in e or "file" in e)]
    shown = [e for e in plain if e["model"] in ("gradient", "smagorinsky")]
    parts = {
        model_name(entry): sorted(entry["details"]["clusters"], key=lambda c: c["speed"]["mean"])
        for entry in shown + best_trained(entries, table, None)
    }
    first = next(iter(parts.values()))
    numbers, across = np.arange(len(first)) + 1, _counted("cluster", len(first))
    panels = []
    for key, name in (("mse", "MSE"), ("rmsle", "RMSLE")):
        series = [
            Series(label, numbers, [c[key] for c in p], "marks") for label, p in parts.items()
        ]
        panels.append(Panel(f"{name} of the stress", across, Scale(name, "log"), series))
    second = "density" if "density" in first[0] else "samples"
    heights = [c[second]["mean"] if second == "density" else c[second] for c in first]
    speeds = [cluster["speed"]["mean"] for cluster in first]
    centres = Series("", speeds, heights, "dots", notes=[*map(str, numbers)])
    panels.append(
        Panel(
            "The clusters", Scale("mean speed", margin=0.12), Scale(second, margin=0.12), [centres]
        )
    )
    caption = f"K-means clusters of the inputs, numbered by speed, on held-out samples of {table}."
    yield Figure("by-cluster", "Errors by cluster", caption, panels)


def learning_curves(run: Run) -> Iterator[Figure]:
    panels = []
    for entry in run.summary["closures"]:
        losses = None
        with suppress(InputError):  # The file has gone, or safetensors is not installed here.
            if "file" in entry and "formula" not in entry:
                losses = read_card(run.folder / entry["file"]).facts.get("losses")
        if losses:
            epochs, (training, validation) = np.arange(len(losses)) + 1, np.array(losses, float).T
            series = [
                Series("training", epochs, training),
                Series("validation", epochs, validation),
            ]
            scales = _counted("epoch", len(losses)), Scale("loss", "log")
            panels.append(Panel(_title(entry), *scales, series))
    caption = (
        "The weights of the epoch with the lowest validation loss are kept. Each model has its own "
        "loss, so heights cannot be compared between panels."
    )
    yield Figure("learning-curves", "Learning curves", caption, panels)


def formula_lengths(run: Run) -> Iterator[Figure]:
    by_target: dict[str, list[Series]] = {}
    for entry in (entry for entry in run.summary["closures"] if "formula" in entry):
        fits = entry["formula"]["by_length"]
        points = [len(fit["terms"]) for fit in fits], [fit["residual"] for fit in fits]
        title = f"{target_name(entry)}, {filter_name(entry)}"
        by_target.setdefault(title, []).append(Series(model_name(entry), *points, "marks"))
    panels = []
    for title, series in by_target.items():
        across = _counted("number of terms", max(max(each.x, default=1) for each in series))
        panels.append(Panel(title, across, Scale("residual", "log"), series))
    caption = (
        "The best formula of each length. Each kind of fit weights the samples in its own way."
    )
    yield Figure("formula-lengths", "Formulas: residual against length", caption, panels)


def live_scores(run: Run) -> Iterator[Figure]:
    scored = {_title(e): e["history"] for e in run.summary["closures"] if e.get("history")}
    panels = []
    for key, name in (("r2", "R²"), ("correlation", "Correlation"), ("rmsle", "RMSLE")):
        series = [
            Series(title, [at["time"] for at in history], [at[key] for at in history], "marks")
            for title, history in scored.items()
        ]
        panels += [Panel(name, Scale("time"), Scale(""), series)] * bool(series)
    caption = "Models from other runs, scored on each snapshot as it arrived."
    yield Figure("live-scores", "Scores during the run", caption, panels)
