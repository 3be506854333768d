"""A closure's stress and fluxes as Dedalus operators, for the right sides of equations."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from turbhpc.closures.interface import Closure
from turbhpc.coupling.models import Term, Transport, choose, terms_of
from turbhpc.coupling.spectral import Spectral, stacked
from turbhpc.errors import BlowUpError, InputError, warn
from turbhpc.grid.domain import Domain, Field
from turbhpc.grid.lagrange import Array
from turbhpc.sources.dedalus import library
from turbhpc.study import load_study
from turbhpc.subgrid.moments import transport_pairs
from turbhpc.subgrid.roles import choose_roles


def couple(
    problem: Any,
    closure: Term | Sequence[Term] | Transport,
    *,
    velocity: str | None = None,
    scalars: Sequence[str] | None = None,
    density: str | None = None,
    known: Sequence[Any] = (),
    aliases: Mapping[str, str] | None = None,
    plugins: Sequence[str] = (),
    units: str = "",
    trace: bool = False,
) -> "SubgridTerms":
    """The subgrid terms of a Dedalus IVP, to be written into its equations. Collective.

    `closure` is a name, a model file or a `Closure`; a list, or text with +, sums several. Fields
    are found among the problem's variables and `known` as `attach` finds them, after `aliases`
    has given them the names that a model was trained with. With `trace` the stress keeps its
    isotropic part, which otherwise is left to the pressure.
    """
    if not hasattr(problem, "time") or not hasattr(problem, "variables"):
        raise InputError("couple() takes a Dedalus IVP, before its equations are added")
    if not closure:
        raise InputError("couple() needs a closure, such as 'smagorinsky-dynamic' or a model file")
    candidates = [*problem.variables, *known]
    bases = max((field.domain.bases for field in candidates), key=len)
    filling = [field for field in candidates if field.domain.bases == bases]
    fields = {(aliases or {}).get(field.name, field.name): field for field in filling}
    if len(fields) < len(filling) or not all(fields):
        raise InputError("each field needs a name of its own; give it with dist.Field(name=...)")
    grid = Spectral(next(iter(fields.values())))
    domain = Domain(grid.axes, tuple(Field(n, len(f.tensorsig)) for n, f in fields.items()))
    wanted = {"velocity": velocity, "scalars": scalars, "density": density}
    roles = choose_roles(domain, load_study(options={"subgrid": wanted}).subgrid)
    if callable(closure):
        name, transports = getattr(closure, "__name__", "given"), [closure]
        roles = roles._replace(density=None)
    else:
        terms = [closure] if isinstance(closure, Path | Closure) else closure
        with grid.ranks.together():
            terms = terms_of(terms) if isinstance(terms, str) else terms
            choice = choose(terms, domain, roles, plugins, units)
        name, roles = choice.name, choice.roles
        for note in choice.flux_notes() * grid.ranks.leads:
            warn(f"{name}: {note}")
        transports = [part.transport(grid, domain, roles) for part in choice.parts]
    read = [roles.velocity, *roles.scalars, *roles.inputs, *filter(None, [roles.density])]
    state = [fields[field] for field in read]
    return SubgridTerms(name, problem, state, len(roles.scalars), transports, grid, trace)


class _Start(NamedTuple):
    step: int
    time: float
    stack: Array


class SubgridTerms:
    """Its operators share one evaluation of the closure at each stage of a time step.

    Walls are taken to be impermeable: no heat or shear stress passes them through the closure.
    """

    def __init__(
        self,
        name: str,
        problem: Any,
        state: Sequence[Any],
        scalars: int,
        transports: Sequence[Transport],
        grid: Spectral,
        trace: bool,
    ) -> None:
        self.name, self._time, self._fields = name, problem.time, list(state)
        self._transports, self._grid, self._trace = transports, grid, trace
        d = self._dimension = len(grid.axes)
        pairs = transport_pairs(d, scalars)
        # [along, carried]: the place in a transport's stack of one array's flux along one axis.
        self._place = np.zeros((d, d + scalars), int)
        for place, (a, b) in enumerate(pairs):
            self._place[a, b] = place
            if b < d:
                self._place[b, a] = place
        self._through_walls = np.delete(self._place[-1], d - 1)
        self._carried = {id(state[0]): slice(d)} | {id(state[1 + n]): d + n for n in range(scalars)}
        self._state: Array | None = None
        self._solver: Any = None
        self._starts: list[_Start] = []

    def flux(self, field: Any) -> Any:
        """The stress if `field` is the velocity, or else that scalar's flux."""
        carried, vector = self._components(field), self._fields[0].tensorsig
        return self._operator(field, vector, "flux", lambda: self._fluxes[:, carried])

    def tendency(self, field: Any) -> Any:
        """`-div(flux(field))`, at a lower cost."""
        carried = self._components(field)
        return self._operator(field, (), "tendency", lambda: self._tendencies[carried])

    def once_a_step(self, solver: Any) -> None:
        """Evaluate the closure only as a step starts, and extrapolate it to the later stages.

        That is of second order in time, and divides a Runge-Kutta scheme's cost of the closure.
        """
        self._solver = solver

    def blow_up(self) -> BlowUpError:
        """The error for a run that has become unstable. Collective."""
        time = float(self._time.allreduce_data_max(layout="g"))
        return BlowUpError(
            f"the simulation with the closure '{self.name}' blew up before t = {time:.6g}; "
            "use a closure that dissipates more, a finer grid or a smaller time step",
            time,
        )

    def _components(self, field: Any) -> Any:
        if id(field) not in self._carried:
            names = ", ".join(f.name for f in self._fields if id(f) in self._carried)
            raise InputError(f"the closure transports {names}, and not '{field}'; see scalars=")
        return self._carried[id(field)]

    def _operator(self, field: Any, indices: tuple, name: str, result: Callable[[], Array]) -> Any:
        def evaluate(*fields: Any) -> Array:
            self._update(stacked(list(fields), self._dimension))
            return result()

        evaluate.__name__ = f"subgrid_{name}"
        signature = indices + field.tensorsig
        return library.load().GeneralFunction(
            field.dist, field.domain, signature, field.dtype, "c", evaluate, self._fields
        )

    def _update(self, state: Array) -> None:
        grid, solver = self._grid, self._solver
        changed = self._state is None or not np.array_equal(state, self._state)
        changed, broken = grid.ranks.max(np.array([changed, not np.isfinite(state).all()]))
        if broken:
            raise self.blow_up()
        if not changed:
            return
        with np.errstate(over="ignore", invalid="ignore"):  # The next stage reports it, once.
            stack = self._evaluate(state) if solver is None else self._by_step(state, solver)
            self._fluxes = stack[self._place]
            slopes = map(grid.derivative, self._fluxes, range(self._dimension))
            self._tendencies = -sum(slopes, np.zeros(()))
        self._state = state

    def _evaluate(self, state: Array) -> Array:
        stack = sum((transport(state) for transport in self._transports), np.zeros(()))
        if not self._trace:
            stack[: self._dimension] -= stack[: self._dimension].mean(axis=0)
        if walls := self._grid.walls:
            stack[self._through_walls] = walls.zero_at_walls(stack[self._through_walls])
        return stack

    def _by_step(self, state: Array, solver: Any) -> Array:
        starts, step, time = self._starts, solver.iteration, solver.sim_time
        if not starts or starts[-1].step != step or starts[-1].time == time:
            starts[:] = [start for start in starts if start.step == step - 1 and start.time < time]
            starts.append(_Start(step, time, self._evaluate(state)))
        before, last = starts[0], starts[-1]
        if before is last:
            return last.stack
        onward = (time - last.time) / (last.time - before.time)
        return last.stack + onward * (last.stack - before.stack)
