"""Global measures of the flow, taken from copies so that the solution is untouched."""

import math
from typing import Any, NamedTuple

import numpy as np

from turbhpc.errors import TurbhpcError
from turbhpc.parallel import Ranks
from turbhpc.sources.dedalus import library
from turbhpc.study.case import CaseSettings

# In free-fall units, buoyancy and the walls drive speeds near 1 + wall_speed at most.
_BLOW_UP_FACTOR = 1e3


class Reading(NamedTuple):
    time: float
    nusselt: float
    reynolds: float
    kinetic_energy: float
    crossing_rate: float
    """The most grid cells that the flow crosses in unit time."""


class Monitor:
    def __init__(self, solver: Any, case: CaseSettings) -> None:
        self._solver, self._case = solver, case
        self._ranks = Ranks(solver.dist.comm)
        _, T, u = solver.state[:3]
        self._T, self._u = T.copy(), u.copy()
        d3 = library.load()
        self._crossings = d3.AdvectiveCFL(self._u, u.tensorsig[0])
        self._means = [
            d3.Average(self._u @ self._u),
            d3.Average(self._T * self._u),
            d3.Average(d3.grad(self._T)),
        ]

    def read(self) -> Reading:
        """Collective. Raises if the simulation has blown up."""
        case, solver = self._case, self._solver
        for copy, field in zip((self._T, self._u), solver.state[1:3], strict=True):
            copy.preset_scales(field.scales)
            copy[field.layout] = field.data
        # Dedalus leaves a mean on one rank only, and the last component is the one along z.
        means = [mean.evaluate()["g"].ravel()[-1:].sum() for mean in self._means]
        speed_squared, convected, slope = self._ranks.sum(np.array(means)).tolist()
        fastest = _BLOW_UP_FACTOR * (1 + abs(case.wall_speed))
        if not (speed_squared < fastest**2 and math.isfinite(convected)):
            raise TurbhpcError(
                f"the simulation blew up before t = {solver.sim_time:.6g}; use a finer case.grid, "
                f"or a smaller {'case.dt' if case.dt else 'case.courant or case.max_dt'}"
            )
        crossing_rate = self._ranks.max(np.abs(self._crossings.evaluate()["g"]).max(initial=0))
        return Reading(
            time=solver.sim_time,
            nusselt=1 - convected / (case.diffusivity * slope),
            reynolds=math.sqrt(speed_squared) / case.viscosity,
            kinetic_energy=speed_squared / 2,
            crossing_rate=float(crossing_rate),
        )


class History:
    """Readings spread evenly over the whole run: every other one goes when there are too many."""

    def __init__(self, limit: int = 500) -> None:
        self._limit, self._stride, self._seen = limit, 1, 0
        self._readings: list[Reading] = []

    def add(self, reading: Reading) -> None:
        if self._seen % self._stride == 0:
            self._readings.append(reading)
        self._seen += 1
        if len(self._readings) > self._limit:
            del self._readings[1::2]
            self._stride *= 2

    def describe(self) -> dict[str, list[float]]:
        names = ("time", "nusselt", "reynolds", "kinetic_energy")
        return {name: [getattr(reading, name) for reading in self._readings] for name in names}
