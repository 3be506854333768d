"""Coarse runs, each from the filtered fine run's first state."""

import time
from functools import cached_property
from typing import Any

import numpy as np

from turbhpc.cases.convection import build_solver
from turbhpc.cases.layer import SUBGRID
from turbhpc.cases.monitor import History, status
from turbhpc.cases.stepping import readings
from turbhpc.coupling.spectral import stacked
from turbhpc.errors import BlowUpError
from turbhpc.grid.lagrange import Array
from turbhpc.les.averages import Average, errors
from turbhpc.les.reference import Reference
from turbhpc.progress import Progress
from turbhpc.study.case import CaseSettings
from turbhpc.study.closure import ClosureSettings

_HISTORY = 200
_TIMED_STEPS = 40


class CoarseRuns:
    def __init__(self, case: CaseSettings, reference: Reference, settings: ClosureSettings) -> None:
        self._case, self._reference, self._settings = case, reference, settings
        self._ranks = reference.cutoff.coarse.ranks

    def run(self, closure: Any) -> dict[str, Any]:
        """A model's entry in les.json, without its name. None is no model. Collective."""
        history = History(self._case.spin_up, _HISTORY)
        solver = build_solver(self._case, self._ranks.comm, closure, self._settings)
        reference = self._reference
        set_state(solver, reference.cutoff(reference.fine_state(reference.snapshots[0])))
        try:
            average = self._average(solver, history)
            entry = {
                "status": "stable",
                "time": average.stop,
                "steps": solver.iteration,
                "statistics": average.describe(),
                "errors": errors(average, reference.average, reference.statistics.thicknesses),
                "cost": self._cost(solver),
            }
        except BlowUpError as error:
            entry = {"status": "unstable", "time": error.time, "steps": solver.iteration}
        return entry | {"history": history.description["history"]}

    def _average(self, solver: Any, history: History) -> Average:
        case, times, measures = self._case, [], []
        progress = Progress(self._ranks, case.stop_time)
        for reading in readings(solver, case):
            history.add(reading)
            progress.update(reading.time, status(reading, solver.iteration))
            if reading.time >= case.spin_up:
                times.append(reading.time)
                state = state_of(solver)
                measures.append(self._reference.statistics.measure(state, reading.nusselt))
        return Average(times, measures, "les.duration")

    @cached_property
    def _plain(self) -> Any:
        return build_solver(self._case, self._ranks.comm)

    def _cost(self, solver: Any) -> dict[str, float]:
        """Steps with and without the closure take turns, so other jobs slow both alike."""
        solvers, dt = [solver], solver.dt / 4
        if SUBGRID in solver.problem.namespace:
            set_state(self._plain, state_of(solver))
            solvers.append(self._plain)
        seconds = np.zeros((_TIMED_STEPS, len(solvers)))
        for step, which in np.ndindex(seconds.shape):
            started = time.process_time()
            solvers[which].step(dt)
            seconds[step, which] = time.process_time() - started
        seconds = self._ranks.max(seconds)
        added = np.median(seconds[:, 0] / seconds[:, -1]) - 1
        return {"step_seconds": float(np.median(seconds[:, 0])), "added": float(added)}


def state_of(solver: Any) -> Array:
    """The coefficients of a built-in case's velocity and scalar."""
    _, scalar, u = solver.state[:3]
    return stacked([u, scalar], solver.dist.dim)


def set_state(solver: Any, state: Array) -> None:
    _, scalar, u = solver.state[:3]
    u["c"], scalar["c"] = state[:-1], state[-1]
