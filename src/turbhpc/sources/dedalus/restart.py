"""A Dedalus solver's whole state, in global indices, so that it resumes on any number of ranks."""

import itertools
from collections import deque
from typing import Any

import numpy as np

from turbhpc.parallel import Ranks
from turbhpc.pipeline.checkpoint import Spread

# What a multistep scheme remembers of earlier steps. Dedalus's own restart loses it.
_MEMORIES = ("MX", "LX", "F")


def coefficient_spread(domain: Any, data: np.ndarray) -> Spread:
    """For coefficients on a Dedalus domain, after any tensor axes."""
    layout = domain.dist.coeff_layout
    tensor = data.shape[: data.ndim - domain.dist.dim]
    corner = [0] * len(tensor) + [part.start for part in layout.slices(domain, scales=1)]
    return Spread.of_block(data, corner, (*tensor, *layout.global_shape(domain, scales=1)))


def describe_solver(solver: Any) -> dict[str, Any]:
    """What must be the same for a checkpoint to fit it."""
    layout = solver.dist.coeff_layout
    unknowns = {
        f"{place}:{field.name}": [
            *(system.dim for system in field.tensorsig),
            *map(int, layout.global_shape(field.domain, scales=1)),
        ]
        for place, field in enumerate(solver.state)
    }
    return {"timestepper": type(solver.timestepper).__name__, "unknowns": unknowns}


def solver_clock(solver: Any) -> dict[str, Any]:
    clock = {
        "time": solver.sim_time,
        "iteration": solver.iteration,
        "dt": getattr(solver, "dt", None),
    }
    if _is_multistep(solver):
        clock["multistep"] = solver.timestepper._iteration, list(solver.timestepper.dt)
    return clock


def set_solver_clock(solver: Any, clock: dict[str, Any]) -> None:
    solver.sim_time = solver.initial_sim_time = clock["time"]
    solver.iteration = solver.initial_iteration = clock["iteration"]
    solver.dt = clock["dt"]
    if _is_multistep(solver):
        solver.timestepper._iteration, steps = clock["multistep"]
        solver.timestepper.dt = deque(steps)


def solver_spreads(solver: Any, ranks: Ranks, to_fill: bool) -> list[Spread]:
    """Collective. Unless they are `to_fill`, the solver's own fields keep their layout."""
    spreads = []
    for field in solver.state:
        own = to_fill or field.layout is solver.dist.coeff_layout
        spreads.append(coefficient_spread(field.domain, (field if own else field.copy())["c"]))
    return spreads + (_memory_spreads(solver, ranks) if _is_multistep(solver) else [])


def _is_multistep(solver: Any) -> bool:
    return isinstance(getattr(solver.timestepper, "dt", None), deque)


def _memory_spreads(solver: Any, ranks: Ranks) -> list[Spread]:
    """Each group of modes has one column, whose order does not depend on the ranks."""
    columns = {
        tuple(-1 if index is None else int(index) for index in subsystem.group): (problem, column)
        for problem in solver.subproblems
        if problem.size
        for column, subsystem in enumerate(problem.subsystems)
    }
    own = [(group, int(problem.LHS.shape[1])) for group, (problem, _) in columns.items()]
    groups, sizes = zip(*sorted(itertools.chain(*ranks.allgather(own))), strict=True)
    starts = dict(zip(groups, itertools.accumulate(sizes, initial=0), strict=False))
    return [
        Spread(
            sum(sizes),
            [(starts[g], system.get_subdata(problem)[:, c]) for g, (problem, c) in columns.items()],
        )
        for name in _MEMORIES
        for system in getattr(solver.timestepper, name)
    ]
