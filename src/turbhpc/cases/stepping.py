"""Step a case to its end, with a time step that follows the Courant number."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from turbhpc.cases.monitor import Monitor, Reading
from turbhpc.study.case import CaseSettings

# The convection paper's settings for Dedalus's CFL rule.
CADENCE = 10
_THRESHOLD = 0.05
_MOST_GROWTH, _MOST_SHRINKAGE = 1.5, 0.5


def advance(solver: Any, case: CaseSettings) -> Reading:
    """Step to `case.stop_time` and return the last reading. Collective."""
    for reading in readings(solver, case):
        last = reading
    return last


def readings(solver: Any, case: CaseSettings, dt: float | None = None) -> Iterator[Reading]:
    """Step to `case.stop_time`, with a reading at the start, every 10 steps and at the end.

    `dt` is the last step of a run that is resumed, which then takes the steps that it would have.
    """
    monitor = Monitor(solver, case)
    # The monitor reports a blow-up once, in place of NumPy's warnings from every rank.
    quietly = np.errstate(over="ignore", invalid="ignore")
    read, step = quietly(monitor.read), quietly(solver.step)
    while solver.sim_time < end_of(case):
        if solver.iteration >= solver.stop_iteration:
            return
        if dt is None or solver.iteration % CADENCE == 0:
            yield (reading := read())
            dt = next_dt(case, dt, reading.crossing_rate)
        step(dt)
    yield read()


def end_of(case: CaseSettings) -> float:
    """Rounding in the sum of the steps must not add one."""
    return case.stop_time * (1 - 1e-9)


def next_dt(case: CaseSettings, dt: float | None, crossing_rate: float) -> float:
    """Each change costs a new factorisation, worth 5 to 13 steps, so keep `dt` where it will do."""
    if case.dt is not None:
        return case.dt
    # Moving walls count even while the fluid beside them is at rest.
    crossing_rate = max(crossing_rate, abs(case.wall_speed) * case.grid[0] / case.aspect)
    limit = case.courant / crossing_rate if crossing_rate else float("inf")
    wanted = min(case.max_dt, limit / (1 + case.dt_slack / 2))
    if dt is None:
        return wanted
    if limit >= dt * (1 - _THRESHOLD) and wanted <= dt * (1 + _THRESHOLD + case.dt_slack):
        return dt
    return min(max(wanted, _MOST_SHRINKAGE * dt), _MOST_GROWTH * dt)
