"""What an analysis provides, and the list of them."""

import importlib
from typing import Any, Protocol

import h5py

from turbhpc.errors import InputError, UnsupportedError
from turbhpc.grid.domain import Domain
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.study import Study

# name: (the word that selects it in `only`, its module, its class)
_REGISTRY = {
    "scales": ("discovery", "turbhpc.diagnostics.scales", "ScalesAnalysis"),
    "discovery": ("discovery", "turbhpc.discovery.analysis", "WindowAnalysis"),
    "walls": ("discovery", "turbhpc.discovery.walls", "WallAnalysis"),
    "subgrid": ("subgrid", "turbhpc.closures.analysis", "SubgridAnalysis"),
    "meanfield": ("meanfield", "turbhpc.meanfield.analysis", "MeanFieldAnalysis"),
    "diagnostics": ("diagnostics", "turbhpc.diagnostics.analysis", "DiagnosticsAnalysis"),
}


class Analysis(Protocol):
    """One reduction of the frames. Every rank builds one, cheaply, from the domain and the study.

    The constructor raises UnsupportedError if the data lacks what it needs. Only the root keeps
    state between frames, so the state does not depend on the ranks. One that saves more than a
    few kilobytes also sets `most_bytes`, which a dry run adds to its forecast.
    """

    dense: bool
    """True: it needs series of closely spaced frames. False: an occasional frame will do."""
    every: int | None
    """Solver steps or archived frames between its frames, or None to let the source choose."""

    def __init__(self, domain: Domain, study: Study) -> None: ...

    def reduce(self, frame: Frame) -> Any:
        """On any rank: one piece's share, small and picklable.

        Read from the frame first and compute afterwards, so that a failure on one rank does not
        leave the others inside a collective read.
        """

    def merge(self, first: Any, second: Any) -> Any:
        """Combine the shares of two pieces of one instant, in any order."""

    def collect(self, stamp: Stamp, reduced: Any) -> None:
        """On the root: take one whole instant. Instants come in order."""

    def save(self, group: h5py.Group) -> None:
        """On the root: write everything collected so far."""

    def state(self) -> Any:
        """On the root: all that `collect` has changed, as plain data and arrays, to checkpoint."""

    def restore(self, state: Any) -> None:
        """On the root: take up what `state` gave. Named tuples come back as plain ones."""

    @staticmethod
    def summarise(group: h5py.Group, domain: Domain, study: Study, summary: dict[str, Any]) -> None:
        """Add the findings to the summary, from the saved group alone.

        Analyses run in the order of the registry and may read what earlier ones added. Raises
        UnsupportedError, saying what is needed, if too little was collected.
        """


def analysis_class(name: str) -> type[Analysis]:
    _, module, attribute = _REGISTRY[name]
    return getattr(importlib.import_module(module), attribute)


def selected_names(study: Study) -> list[str]:
    words = set(study.only) or {word for word, *_ in _REGISTRY.values()} - {"meanfield"}
    words |= {"meanfield"} if study.meanfield.gather else set()
    return [name for name, (word, *_) in _REGISTRY.items() if word in words]


def build_analyses(domain: Domain, study: Study) -> tuple[dict[str, Analysis], dict[str, str]]:
    """The analyses that the data supports, and for each of the others the reason why not."""
    analyses, skipped = {}, {}
    for name in selected_names(study):
        try:
            analyses[name] = analysis_class(name)(domain, study)
        except UnsupportedError as error:
            if name in study.only:
                raise
            skipped[name] = str(error)
    if "discovery" not in analyses:
        analyses.pop("scales", None)  # They serve only to choose among the windows.
    if not analyses:
        raise InputError("no analysis applies: " + "; ".join(skipped.values()))
    return analyses, skipped
