"""Score saved models on each snapshot's samples as the root receives them."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from turbhpc.closures.files import Model, load_model
from turbhpc.closures.matching import check_grid, check_layout
from turbhpc.closures.profiles import compare, monitored_inputs, range_warnings
from turbhpc.closures.scores import Examiner, divide, scores
from turbhpc.errors import InputError
from turbhpc.grid.domain import Domain
from turbhpc.grid.frames import Stamp
from turbhpc.study import Study
from turbhpc.subgrid.filters import Filter
from turbhpc.subgrid.roles import Roles
from turbhpc.subgrid.samples import Samples, open_samples, table_name

# Of one snapshot. This keeps the root ahead of the solver, however many samples are drawn.
MOST_SAMPLES = 4096
_TRACKED = ("mse", "rmsle", "r2", "correlation")
_POINTS_IN_SUMMARY = 16


class Scorekeeper:
    """Every rank builds one, so that a mismatch stops the run at once. It needs no torch."""

    def __init__(self, domain: Domain, roles: Roles, tables: list[str], study: Study) -> None:
        self._domain, self._held_out = domain, study.subgrid.held_out
        self._models = {
            name: load_model(name, study.closure.plugins) for name in study.closure.score
        }
        self.history: dict[str, list[dict[str, Any]]] = {name: [] for name in self._models}
        for name, model in self._models.items():
            check_layout(model, name, domain, roles, study.subgrid.stencil)
            if model.card.table_name not in tables:
                raise InputError(
                    f"the model '{name}' is for samples of {model.card.table_name}, and this run "
                    f"takes {', '.join(tables)}; change subgrid.filters, widths or density"
                )
            filter = Filter(model.card.filter, model.card.width)
            widths = [filter.cells(a, range(a.size - filter.width + 1)).width for a in domain.axes]
            check_grid(model, name, widths, study.closure.units)

    def observe(self, stamp: Stamp, samples: Samples) -> None:
        for name, (closure, card) in self._models.items():
            if card.table_name != table_name(samples.filter, samples.favre):
                continue
            some = samples.select(
                np.flatnonzero(np.isfinite(samples["stress"][:, 0]))[:MOST_SAMPLES]
            )
            if len(some) and _readable(self._models[name], some):
                examiner = Examiner(some, card.field)
                predicted = closure.predict(some, card.field)
                result = scores(predicted, examiner.actual, examiner.floor, examiner.unit)
                self.history[name].append({"time": stamp.time} | {k: result[k] for k in _TRACKED})

    def save(self, group: h5py.Group) -> None:
        """Once the samples are written: scores on those that the other closures are scored on."""
        entries, notes = [], []
        for name, model in self._models.items():
            closure, card = model
            test = None
            if card.table_name in group:
                samples = open_samples(group[card.table_name], self._domain)
                test = divide(samples, self._held_out).test
            if not test or not _readable(model, test):
                notes.append(f"The model '{name}' was not scored: the run has no samples for it.")
                continue
            entry = Examiner(test, card.field).entry(closure)
            entry["variant"] = ", ".join(filter(None, [closure.variant, f"from {Path(name).stem}"]))
            entries.append(entry | {"source": name, "history": self.history[name]})
            notes += range_warnings(closure, compare(card.input_profile, monitored_inputs(test)))
        if self._models:
            group.attrs["scored"] = json.dumps({"closures": entries, "notes": notes})


def _readable(model: Model, samples: Samples) -> bool:
    """A density that was guessed may have been dropped since the start."""
    return bool(samples.roles.density) or not model.card.density


def list_scored(group: h5py.Group, summary: dict[str, Any]) -> None:
    if "scored" not in group.attrs:
        return
    scored = json.loads(group.attrs["scored"])
    for entry in scored["closures"]:
        history = entry["history"]
        kept = np.unique(np.linspace(0, len(history) - 1, _POINTS_IN_SUMMARY).round().astype(int))
        summary["closures"].append(entry | {"history": [history[at] for at in kept]})
    summary["notes"] += scored["notes"]
