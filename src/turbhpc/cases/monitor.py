"""Global measures of the flow, taken from copies so that the solution is untouched."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from turbhpc.cases.convection import case_fluid
from turbhpc.cases.layer import SUBGRID
from turbhpc.errors import BlowUpError
from turbhpc.parallel import Ranks
from turbhpc.sources.dedalus import library
from turbhpc.study.case import CaseSettings

# In free-fall units, buoyancy and the walls drive speeds near 1 + wall_speed at most.
_BLOW_UP_FACTOR = 1e3
# Ever shorter steps would follow a closure that drives the flow so fast, almost for ever.
_RUNAWAY_FACTOR = 30
_MONITORED = ("nusselt", "reynolds", "kinetic_energy")


class Reading(NamedTuple):
    time: float
    nusselt: float
    reynolds: float
    kinetic_energy: float
    crossing_rate: float
    """The most grid cells that the flow crosses in unit time."""


def status(reading: Reading, steps: int) -> str:
    return (
        f"t = {reading.time:<7.2f} step {steps:<6} Nu = {reading.nusselt:<7.4g} "
        f"Re = {reading.reynolds:<7.4g} KE = {reading.kinetic_energy:<9.3g}"
    )


def evaluate_means(means: Sequence[Any], ranks: Ranks) -> list[float]:
    """Dedalus leaves a mean on one rank only. Of a vector we take the last component, along z."""
    return ranks.sum(np.array([mean.evaluate()["g"].ravel()[-1:].sum() for mean in means])).tolist()


class Monitor:
    def __init__(self, solver: Any, case: CaseSettings) -> None:
        self._solver, self._case = solver, case
        self._ranks = Ranks(solver.dist.comm)
        _, scalar, u = solver.state[:3]
        self._scalar, self._u = scalar.copy(), u.copy()
        d3 = library.load()
        self._crossings = d3.AdvectiveCFL(self._u, u.tensorsig[0])
        self._subgrid = subgrid = solver.problem.namespace.get(SUBGRID)
        fluxes = case_fluid(case).heat_fluxes(
            self._scalar, self._u, subgrid and subgrid.flux(scalar)
        )
        self._means = [d3.Average(self._u @ self._u), *fluxes]

    def read(self) -> Reading:
        """Collective. Raises if the simulation has blown up."""
        case, solver = self._case, self._solver
        for copy, field in zip((self._scalar, self._u), solver.state[1:3], strict=True):
            copy.preset_scales(field.scales)
            copy[field.layout] = field.data
        speed_squared, flux, conducted = evaluate_means(self._means, self._ranks)
        fastest = _BLOW_UP_FACTOR * (1 + abs(case.wall_speed))
        if not (speed_squared < fastest**2 and math.isfinite(flux)):
            if self._subgrid:
                raise self._subgrid.blow_up()
            raise BlowUpError(
                f"the simulation blew up before t = {solver.sim_time:.6g}; use a finer case.grid, "
                f"or a smaller {'case.dt' if case.dt else 'case.courant or case.max_dt'}",
                solver.sim_time,
            )
        crossing_rate = self._ranks.max(np.abs(self._crossings.evaluate()["g"]).max(initial=0))
        usual = (1 + abs(case.wall_speed)) * max(case.grid) / min(1, case.aspect)
        if self._subgrid and crossing_rate > _RUNAWAY_FACTOR * usual:
            raise self._subgrid.blow_up()
        return Reading(
            time=float(solver.sim_time),
            nusselt=flux / conducted,
            reynolds=math.sqrt(speed_squared) / case.viscosity,
            kinetic_energy=speed_squared / 2,
            crossing_rate=float(crossing_rate),
        )


class History:
    """A bounded record of the readings, and their means over time from `start` on.

    `description` is plain data, kept up to date in place.
    """

    def __init__(self, start: float, limit: int = 500) -> None:
        self._start, self._limit = start, limit
        self._stride, self._seen = 1, 0
        self._previous: Reading | None = None
        self._duration = 0.0
        self._series: dict[str, list[float]] = {name: [] for name in ("time", *_MONITORED)}
        self._means: dict[str, float] = {}
        self.description = {"history": self._series, "mean": self._means}

    def state(self) -> tuple[Any, ...]:
        return self._stride, self._seen, self._previous, self._duration, self._series, self._means

    def restore(self, state: tuple[Any, ...]) -> None:
        self._stride, self._seen, previous, self._duration, series, means = state
        self._previous = Reading(*previous)
        self._series.update(series)
        self._means.update(means)

    def add(self, reading: Reading) -> None:
        if self._previous is not None and reading.time == self._previous.time:
            return  # A run that is extended starts with its last reading again.
        if self._seen % self._stride == 0:
            self._keep(reading)
        self._seen += 1
        if self._previous is not None and self._previous.time >= self._start:
            self._average(self._previous, reading)
        self._previous = reading

    def _keep(self, reading: Reading) -> None:
        """When there are too many, every other one goes, so the rest still span the run."""
        for name, values in self._series.items():
            values.append(getattr(reading, name))
        if len(self._series["time"]) > self._limit:
            self._stride *= 2
            for values in self._series.values():
                del values[1::2]

    def _average(self, before: Reading, after: Reading) -> None:
        interval = after.time - before.time
        self._duration += interval
        for name in _MONITORED:
            middle = (getattr(before, name) + getattr(after, name)) / 2
            mean = self._means.get(name, 0.0)
            self._means[name] = mean + (middle - mean) * interval / self._duration
