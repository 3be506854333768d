"""Figures that show how well the equations hold."""

import itertools
from collections.abc import Iterator
from typing import Any

from turbhpc.report.figures import Figure, Panel, Run, Scale, Series
from turbhpc.results.typeset import Symbols, term

# A term is named on the curve if it lowers the residual by this factor.
NAMED_GAIN = 1.3
_RESIDUAL = Scale("residual", "log", least_decades=1)


def _laws(run: Run, key: str) -> dict[str, Any]:
    """What the relations hold under this key, each labelled by its first term."""
    symbols, found = Symbols.of(run.summary), {}
    for number, relation in enumerate(run.summary["relations"], 1):
        if relation.get(key):
            label = f"{term(next(iter(relation['terms'])), symbols).text} + …"
            found[f"{label} ({number})" if label in found else label] = relation[key]
    return found


def residual_curves(run: Run) -> Iterator[Figure]:
    symbols, panels = Symbols.of(run.summary), []
    for label, curve in _laws(run, "curve").items():
        notes, nothing = [], {"terms": [], "residual": float("inf")}
        steps: list[Any] = [nothing, *curve]
        for before, step in itertools.pairwise(steps):
            added = [name for name in step["terms"] if name not in before["terms"]]
            gains = before["residual"] > NAMED_GAIN * step["residual"]
            notes.append(term(added[0], symbols).text if gains and len(added) == 1 else "")
        sizes, residuals = ([step[key] for step in curve] for key in ("size", "residual"))
        series = Series("", sizes, residuals, "marks", notes=notes)
        ticks = {size: str(size) for size in sizes}
        scales = Scale("number of terms", ticks=ticks), _RESIDUAL._replace(margin=0.12)
        panels.append(Panel(label, *scales, [series], aspect=2))
    caption = (
        "Terms are dropped from the library one at a time, and a law shows as a steep fall before "
        "a level stretch. This is a check, not the fit above: its fields are centred, so a "
        "constant may count as a term, and its windows are weighted more simply."
    )
    yield Figure("residual-curves", "Residual against number of terms", caption, panels, 2)


def window_sweeps(run: Run) -> Iterator[Figure]:
    laws, panels = _laws(run, "window_sweep"), []
    units = {"duration": "frames", "power": "power of the weight"}
    for name in dict.fromkeys(name for sweep in laws.values() for name in sweep):
        series = [
            Series(label, sweep[name]["value"], sweep[name]["residual"], "marks")
            for label, sweep in laws.items()
            if len(sweep.get(name, {}).get("value", ())) > 1
        ]
        ticks = {value: f"{value:g}" for each in series for value in each.x}
        scale = Scale(units.get(name, "grid points"), "log", ticks=ticks)
        panels += [Panel(name[0].upper() + name[1:], scale, _RESIDUAL, series)] * bool(series)
    caption = "Each relation's residual over its largest term, on the windows of one size."
    yield Figure("window-sweep", "Window sweep", caption, panels)


def residual_profiles(run: Run) -> Iterator[Figure]:
    laws, panels = _laws(run, "residual_profile"), []
    for axis in run.domain.axis_names:
        series = [
            Series(label, profile[axis]["position"], profile[axis]["residual"], "marks")
            for label, profile in laws.items()
            if axis in profile
        ]
        panels += [Panel(f"Along {axis}", Scale(axis), _RESIDUAL, series)] * bool(series)
    caption = "A peak shows where the data obeys a relation least, often a thin layer by a wall."
    yield Figure("residual-profile", "Residual between the walls", caption, panels)
