"""A check of the coupling: coarse runs that are fed the exact subgrid terms of a fine one."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from turbhpc.cases.convection import build_solver
from turbhpc.coupling.spectral import Spectral
from turbhpc.errors import InputError
from turbhpc.grid.lagrange import Array
from turbhpc.les.coarse import set_state, state_of
from turbhpc.les.cutoff import Cutoff
from turbhpc.study.case import CaseSettings


class Drift(NamedTuple):
    """The rms distance of a coarse velocity from the filtered fine one, over the latter's rms."""

    oracle: float
    no_model: float


def drifts(fine: Any, case: CaseSettings, grids: Sequence[Sequence[int]]) -> Iterator[list[Drift]]:
    """Step a new solver of the case beside coarse ones, and yield each grid's drift. Collective."""
    # Such a scheme needs the subgrid terms only of states that the fine run passes through.
    if case.dt is None or case.timestepper.startswith("RK"):
        raise InputError("an oracle needs a fixed case.dt and a multistep scheme such as SBDF2")
    pairs = [_Pair(fine, case.model_copy(update={"grid": tuple(grid)})) for grid in grids]
    while True:
        for solver in (*(solver for pair in pairs for solver in pair.solvers), fine):
            solver.step(case.dt)
        yield [pair.drift() for pair in pairs]


class _Pair:
    def __init__(self, fine: Any, coarse: CaseSettings) -> None:
        def oracle(state: Array) -> Array:
            return self._cutoff.transport(state_of(fine))

        self._fine = fine
        self.solvers = [build_solver(coarse, fine.dist.comm, closure) for closure in (oracle, None)]
        self._cutoff = Cutoff(Spectral(fine.state[0]), Spectral(self.solvers[0].state[0]))
        for solver in self.solvers:
            set_state(solver, self._cutoff(state_of(fine)))

    def drift(self) -> Drift:
        grid, true = self._cutoff.coarse, self._cutoff(state_of(self._fine))[:-1]
        stacks = [true, *(state_of(solver)[:-1] - true for solver in self.solvers)]
        squares = grid.ranks.sum(np.array([(grid.values(stack) ** 2).sum() for stack in stacks]))
        return Drift(*np.sqrt(squares[1:] / squares[0]).tolist())
