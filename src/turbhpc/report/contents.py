"""Which figures a report holds, and in which order."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from turbhpc.errors import warn
from turbhpc.report import equations, flow, stresses, training
from turbhpc.report.figures import Figure, Run
from turbhpc.results.folder import open_run_file
from turbhpc.results.text import Entry
from turbhpc.study import load_study

FLOW, EVIDENCE, SCALES, CLOSURES = "The flow", "Evidence", "Scales", "Closures"

SECTIONS: dict[str, list[Callable[[Run], Iterator[Figure]]]] = {
    FLOW: [flow.pictures, flow.histories],
    EVIDENCE: [equations.residual_curves, equations.window_sweeps, equations.residual_profiles],
    SCALES: [flow.spectra, flow.correlations],
    CLOSURES: [
        stresses.stress_figures,
        training.clusters,
        training.learning_curves,
        training.formula_lengths,
        training.live_scores,
    ],
}


@contextmanager
def opened(folder: Path, summary: Entry) -> Iterator[Run]:
    with open_run_file(folder) as (file, domain, study, _), np.errstate(all="ignore"):
        yield Run(folder, summary, file, domain, load_study(None, (), study))


def drawn(run: Run, section: str, draw: Callable[[Figure], object], faults: list[str]) -> None:
    """Give each of a section's figures to `draw`. One that fails does not cost the others."""
    for describe in SECTIONS[section]:
        try:
            for figure in describe(run):
                if figure.panels:
                    draw(figure)
        except Exception as error:
            name = describe.__name__.replace("_", " ")
            faults.append(f"the report lacks its {name}: {type(error).__name__}: {error}")
            warn(faults[-1])
