"""Train closures on the fine run, through the filter that the coarse runs stand for."""

import time
from collections import deque
from functools import cached_property
from pathlib import Path
from typing import Any

from turbhpc.closures.files import Model, save_model
from turbhpc.closures.interface import Closure
from turbhpc.closures.matching import describe
from turbhpc.closures.registry import find_closure
from turbhpc.closures.scores import SCORED
from turbhpc.coupling.models import is_file
from turbhpc.les.reference import Reference
from turbhpc.study import Study
from turbhpc.subgrid.samples import Samples


def needs_training(term: str, study: Study) -> bool:
    return not is_file(term) and find_closure(term, study.closure.plugins).needs_fit


class Teacher:
    def __init__(self, reference: Reference, study: Study, folder: Path) -> None:
        self._reference, self._study, self._folder = reference, study, folder
        self._files: dict[str, str] = {}

    def ready(self, term: str) -> str:
        """The term itself, or the file of its stress once it has been trained. Collective."""
        if not needs_training(term, self._study):
            return term
        if term not in self._files:
            closure, samples = find_closure(term, self._study.closure.plugins), self._samples
            ranks = self._reference.cutoff.coarse.ranks
            self._files[term] = ranks.on_leader(lambda: str(self._train(closure, samples)))
        return self._files[term]

    @cached_property
    def _samples(self) -> Any:
        """On the leader alone."""
        study, sampling = self._study, self._study.subgrid
        return self._reference.samples(
            study.les.samples, sampling.stencil, sampling.derivatives or 1, study.seed
        )

    def _train(self, closure: Closure, samples: Samples) -> Path:
        study, paths = self._study, []
        fine_run = self._reference.snapshots[0].path.parents[1].name
        for field in [None, *samples.roles.scalars * (closure.has_flux and study.closure.fluxes)]:
            started = time.perf_counter()
            [fit] = deque(closure.improvements(samples, field, study), maxlen=1)
            card = describe(fit, samples.thinned(SCORED), field, study, fine_run, len(samples))
            done = {"finished": True, "seconds": round(time.perf_counter() - started, 2)}
            paths.append(save_model(self._folder, Model(fit, card.model_copy(update=done))))
        return paths[0]
