"""Convection in a periodic layer heated from below, as a Dedalus solver."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from turbhpc.cases.boussinesq import Boussinesq
from turbhpc.cases.layer import SUBGRID, Fluid, Layer
from turbhpc.cases.state import SavedState
from turbhpc.cases.stratified import Anelastic
from turbhpc.errors import InputError, suggestion
from turbhpc.grid.axes import ChebyshevAxis, FourierAxis
from turbhpc.grid.domain import Domain, Field
from turbhpc.parallel import Ranks
from turbhpc.study.case import CaseSettings
from turbhpc.study.closure import ClosureSettings


def case_fluid(case: CaseSettings) -> Fluid:
    return Anelastic(case) if case.kind == "stratified" else Boussinesq(case)


def case_domain(case: CaseSettings, fields: Sequence[str] = ()) -> Domain:
    """The case's axes and the named fields, or all of them, without building a solver."""
    fluid = case_fluid(case)
    field_ranks = {"p": 0, fluid.scalar: 0, "u": 1} | dict.fromkeys(fluid.background, 0)
    for name in fields:
        if name not in field_ranks:
            raise InputError(f"fields: the case has no '{name}'{suggestion(name, field_ranks)}")
    sizes = zip("xy", case.grid[:-1], strict=False)
    plane = [FourierAxis(name, size, 0, case.aspect) for name, size in sizes]
    return Domain(
        (*plane, ChebyshevAxis("z", case.grid[-1], 0, 1)),
        tuple(Field(name, field_ranks[name]) for name in fields or field_ranks),
    )


def build_solver(
    case: CaseSettings,
    comm: Any = None,
    closure: Any = None,
    settings: ClosureSettings | None = None,
) -> Any:
    """A solver at time 0 whose state starts with p, T or s, and u. `comm` None: the whole job.

    `closure` is anything that `turbhpc.couple` takes, and stands in for `case.closure`.
    """
    ranks = Ranks.world() if comm is None else Ranks(comm)
    saved = ranks.on_leader(lambda: SavedState.to_start(case))
    problem = _problem(case, ranks, closure or case.closure, settings or ClosureSettings())
    solver = problem.build_solver(case.timestepper)
    solver.stop_sim_time = case.stop_time
    if case.closure_every == "step" and SUBGRID in problem.namespace:
        problem.namespace[SUBGRID].once_a_step(solver)
    if saved is None:
        _conduction_with_noise(solver.state[1], case)
    else:
        with ranks.together():
            saved.load_into(solver)
    return solver


def background_fields(solver: Any, case: CaseSettings) -> list[Any]:
    """The case's steady fields, such as the density, on the whole grid: `known` for `attach`."""
    return _background(solver.state[0], case_fluid(case))


def _background(like: Any, fluid: Fluid) -> list[Any]:
    dist, bases = like.dist, like.domain.bases
    fields = [dist.Field(name=name, bases=bases) for name in fluid.background]
    profiles = fluid.background_values(dist.local_grid(bases[-1]))
    for field, values in zip(fields, profiles, strict=True):
        field["g"] = values
        field.change_layout("c")  # Or every sample would transform it again.
    return fields


def _problem(case: CaseSettings, ranks: Ranks, closure: Any, settings: ClosureSettings) -> Any:
    fluid = case_fluid(case)
    layer = Layer(case, fluid.scalar, ranks)
    if closure is None:
        return layer.problem(fluid)
    from turbhpc.coupling.terms import couple

    known = _background(layer.p, fluid)
    # Where the density varies, the pressure cannot take up the stress's trace.
    options: dict[str, Any] = {
        "plugins": settings.plugins,
        "units": settings.units,
        "trace": bool(known),
    }
    return layer.problem(fluid, partial(couple, closure=closure, known=known, **options))


def _conduction_with_noise(scalar: Any, case: CaseSettings) -> None:
    z = scalar.dist.local_grid(scalar.domain.bases[-1])
    # Dedalus draws the same global array whatever the number of ranks.
    scalar.fill_random("g", seed=case.seed)
    scalar["g"] = case_fluid(case).conduction(z) * (1 + z * case.noise * scalar["g"])
