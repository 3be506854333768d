"""The Boussinesq equations in a periodic layer heated from below, as a Dedalus solver.

dt(u) + u@grad(u) = -grad(p) + T*ez + sqrt(Pr/R)*lap(u)
dt(T) + u@grad(T) = lap(T)/sqrt(R*Pr)
           div(u) = 0
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from turbhpc.cases.mesh import choose_mesh
from turbhpc.cases.state import SavedState
from turbhpc.errors import InputError, suggestion
from turbhpc.grid.axes import DEALIAS, ChebyshevAxis, FourierAxis
from turbhpc.grid.domain import Domain, Field
from turbhpc.parallel import Ranks
from turbhpc.sources.dedalus import library
from turbhpc.study.case import CaseSettings

_FIELD_RANKS = {"p": 0, "T": 0, "u": 1}


def case_domain(case: CaseSettings, fields: Sequence[str] = ()) -> Domain:
    """The case's axes and the named fields, or all of them, without building a solver."""
    for name in fields:
        if name not in _FIELD_RANKS:
            raise InputError(f"fields: the case has no '{name}'{suggestion(name, _FIELD_RANKS)}")
    sizes = zip("xy", case.grid[:-1], strict=False)
    plane = [FourierAxis(name, size, 0, case.aspect) for name, size in sizes]
    return Domain(
        (*plane, ChebyshevAxis("z", case.grid[-1], 0, 1)),
        tuple(Field(name, _FIELD_RANKS[name]) for name in fields or _FIELD_RANKS),
    )


def build_solver(case: CaseSettings, comm: Any = None) -> Any:
    """A solver at time 0 whose state starts with p, T and u. `comm` None means the whole job."""
    ranks = Ranks.world() if comm is None else Ranks(comm)
    saved = ranks.on_leader(lambda: SavedState.to_start(case))
    problem = _problem(case, ranks)
    solver = problem.build_solver(case.timestepper)
    solver.stop_sim_time = case.stop_time
    if saved is None:
        _conduction_with_noise(solver.state[1], case)
    else:
        with ranks.together():
            saved.load_into(solver)
    return solver


def _problem(case: CaseSettings, ranks: Ranks) -> Any:
    d3 = library.load()
    names = case_domain(case).axis_names
    coords = d3.CartesianCoordinates(*names)
    dist = d3.Distributor(coords, ranks.comm, choose_mesh(case.grid, ranks.size), dtype=np.float64)
    plane = tuple(
        d3.RealFourier(coords[name], size, (0, case.aspect), dealias=DEALIAS)
        for name, size in zip(names[:-1], case.grid[:-1], strict=True)
    )
    height = d3.ChebyshevT(coords["z"], case.grid[-1], (0, 1), dealias=DEALIAS)
    layer = (*plane, height)
    *along_walls, ez = coords.unit_vector_fields(dist)

    p, T = (dist.Field(name=name, bases=layer) for name in ("p", "T"))
    u = dist.VectorField(coords, name="u", bases=layer)
    tau_p = dist.Field(name="tau_p")
    tau_T = [dist.Field(name=f"tau_T{n}", bases=plane) for n in (1, 2)]
    tau_u = [dist.VectorField(coords, name=f"tau_u{n}", bases=plane) for n in (1, 2)]
    problem = d3.IVP([p, T, u, tau_p, *tau_T, *tau_u])

    # Each derivative along z frees one coefficient for a wall condition, through a tau term.
    def top_mode(tau: Any) -> Any:
        return d3.Lift(tau, height.derivative_basis(1), -1)

    def gradient(field: Any, taus: list[Any]) -> Any:
        return d3.grad(field) + ez * top_mode(taus[0])

    def diffusion(field: Any, taus: list[Any], coefficient: float) -> Any:
        change = d3.TimeDerivative(field)
        return change - coefficient * d3.div(gradient(field, taus)) + top_mode(taus[1])

    equations = [
        (d3.trace(gradient(u, tau_u)) + tau_p, 0),
        (diffusion(T, tau_T, case.diffusivity), -(u @ d3.grad(T))),
        (diffusion(u, tau_u, case.viscosity) + d3.grad(p) - T * ez, -(u @ d3.grad(u))),
        (d3.Integrate(p), 0),
    ]
    for z in (0, 1):
        if case.thermal_walls == "fixed-flux":
            equations.append((d3.Differentiate(T, coords["z"])(z=z), -1))
        else:
            equations.append((T(z=z), 1 - z))
        equations.append(((ez @ u)(z=z), 0))
        for direction, speed in zip(along_walls, (case.wall_speed * (2 * z - 1), 0), strict=False):
            held = direction @ u
            if case.walls == "stress-free":
                held = d3.Differentiate(held, coords["z"])
            equations.append((held(z=z), speed))
    for equation in equations:
        problem.add_equation(equation)
    return problem


def _conduction_with_noise(T: Any, case: CaseSettings) -> None:
    z = T.dist.local_grid(T.domain.bases[-1])
    # Dedalus draws the same global array whatever the number of ranks.
    T.fill_random("g", seed=case.seed)
    T["g"] = (1 - z) * (1 + z * case.noise * T["g"])
