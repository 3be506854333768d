"""Which figures a report holds, and in which order."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from turbhpc.errors import warn
from turbhpc.report import budgets, coupled, equations, flow, stresses, training
from turbhpc.report.figures import Figure, Run
from turbhpc.results.text import Entry
from turbhpc.storage.folder import open_run_file
from turbhpc.study import load_study

SCALES, CLOSURES, MEAN_FIELD, COUPLED = "Scales", "Closures", "Mean field", "Coupled runs"

_OF_A_RUN: dict[str, list[Callable[[Run], Iterator[Figure]]]] = {
    "The flow": [flow.pictures, flow.histories],
    "Evidence": [equations.residual_curves, equations.window_sweeps, equations.residual_profiles],
    SCALES: [flow.spectra, flow.correlations],
    CLOSURES: [
        stresses.stress_figures,
        training.clusters,
        training.learning_curves,
        training.formula_lengths,
        training.live_scores,
    ],
    MEAN_FIELD: [budgets.budget_profiles],
}


@contextmanager
def opened(folder: Path, summary: Entry | None) -> Iterator[Run | None]:
    """A folder with no summary may still hold coupled runs."""
    with np.errstate(all="ignore"):
        if summary is None:
            yield None
            return
        with open_run_file(folder) as (file, domain, study, _):
            yield Run(folder, summary, file, domain, load_study(None, (), study))


def sources(folder: Path, run: Run | None) -> dict[str, list["partial[Iterator[Figure]]"]]:
    """For each section, the calls that describe its figures."""
    calls = {t: [partial(each, run) for each in _OF_A_RUN[t]] for t in _OF_A_RUN} if run else {}
    return calls | {COUPLED: [partial(coupled.coupled_runs, folder)]}


def figures_from(source: "partial[Iterator[Figure]]") -> Iterator[Figure]:
    return (figure for figure in source() if figure.panels)


@contextmanager
def forgiving(source: partial, faults: list[str]) -> Iterator[None]:
    """A part that fails does not cost the others."""
    try:
        yield
    except Exception as error:
        name = source.func.__name__.replace("_", " ")
        faults.append(f"the report lacks its {name}: {type(error).__name__}: {error}")
        warn(faults[-1])
