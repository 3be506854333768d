"""A few closures, tried again on a bounded number of held-out samples so as to draw them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from turbhpc.closures.classical import Gradient, Smagorinsky
from turbhpc.closures.details import Details
from turbhpc.closures.files import load_model
from turbhpc.closures.interface import Closure
from turbhpc.closures.profiles import component_names
from turbhpc.closures.scores import Examiner, divide
from turbhpc.errors import InputError
from turbhpc.grid.lagrange import Array
from turbhpc.report.figures import Run
from turbhpc.results.closure_overview import table_of
from turbhpc.results.text import Entry, model_name
from turbhpc.subgrid.samples import Samples, open_samples

# Before the training share is set aside.
MOST_SAMPLES = 8000
MOST_TRAINED = 4


class Trial(NamedTuple):
    """One component of one target. Predictions and details are by the closure's label."""

    title: str
    component: str
    unit: float
    actual: Array
    predicted: dict[str, Array]
    details: dict[str, dict[str, Any]]


def trials(run: Run, table: str) -> Iterator[Trial]:
    """As in the solar paper, a normal and a shear stress. Then a flux along the last axis."""
    samples = open_samples(run.file["subgrid"][table], run.domain).thinned(MOST_SAMPLES).loaded()
    test, axes = divide(samples, run.study.subgrid.held_out).test, run.domain.axis_names
    wanted: dict[str | None, list[str]] = {None: [axes[-1] * 2, axes[0] + axes[-1]]}
    wanted |= {name: [axes[-1]] for name in test.roles.scalars[:1]}
    for field, components in wanted.items() if len(test) > 1 else ():
        examiner = Examiner(test, field)
        predicted = dict(_predictions(run, table, test, field))
        judge = Details(examiner, clustered=False)
        details = {label: judge.of(values) for label, values in predicted.items()}
        for component in components:
            column = component_names(test, field).index(component)
            title = f"stress {component}" if field is None else f"flux of {field} along {component}"
            columns = {label: values[:, column] for label, values in predicted.items()}
            actual = examiner.actual[:, column]
            yield Trial(title, component, examiner.unit, actual, columns, details)


def _predictions(
    run: Run, table: str, test: Samples, field: str | None
) -> Iterator[tuple[str, Array]]:
    closures: dict[str, Closure] = {each.name: each for each in (Gradient(), Smagorinsky())}
    for entry in best_trained(run.summary["closures"], table, field):
        # A plugin's model needs the user's code, which drawing a report must not run.
        with suppress(InputError):
            closure, card = load_model(run.folder / entry["file"])
            if card.split == "time":  # One from a random split has seen these snapshots.
                closures[model_name(entry)] = closure
    return ((label, closure.predict(test, field)) for label, closure in closures.items())


def best_trained(closures: list[Entry], table: str, field: str | None) -> list[Entry]:
    """Of those that a coarse simulation could use."""
    entries = [
        entry
        for entry in closures
        if "file" in entry and (table_of(entry), entry.get("field")) == (table, field)
        if entry["scores"]["mse"] is not None and "fine derivatives" not in entry["variant"]
    ]
    return sorted(entries, key=lambda entry: entry["scores"]["mse"])[:MOST_TRAINED]
