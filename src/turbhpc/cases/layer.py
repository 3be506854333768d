"""What the built-in cases share: the periodic layer, its unknowns and its wall conditions."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from turbhpc.cases.mesh import choose_mesh
from turbhpc.grid.axes import DEALIAS
from turbhpc.parallel import Ranks
from turbhpc.sources.dedalus import library
from turbhpc.study.case import CaseSettings

Equation = tuple[Any, Any]
"""The two sides of an equation: Dedalus steps the left implicitly and the right explicitly."""

SUBGRID = "subgrid"
"""The name of a large-eddy simulation's `SubgridTerms` in its problem's namespace."""


class Fluid(Protocol):
    """What sets one kind of case apart."""

    title: str
    scalar: str
    """The name of the field that makes the fluid buoyant."""
    background: tuple[str, ...]
    """The names of the steady fields that the analysis is also given."""
    profiles: dict[str, str]
    """The functions of z in the equations, as formulas for `discovery.profiles`."""

    def conduction(self, z: Any) -> Any:
        """The scalar in a fluid at rest: 1 at the bottom and 0 at the top."""

    def conduction_slope(self, z: float) -> float: ...

    def equations(self, layer: "Layer") -> list[Equation]:
        """Those of mass, heat and momentum."""

    def subgrid_terms(self, layer: "Layer", subgrid: Any) -> tuple[Any, Any]:
        """What a closure adds to the right sides of the equations of heat and momentum."""

    def heat_fluxes(self, scalar: Any, u: Any, subgrid_flux: Any = None) -> tuple[Any, Any]:
        """Vector operators: the mean flux, and what conduction alone would carry."""

    def background_values(self, z: Any) -> tuple[Any, ...]: ...


class Layer:
    def __init__(self, case: CaseSettings, scalar: str, ranks: Ranks) -> None:
        self.d3 = d3 = library.load()
        self._case = case
        names = (*"xy"[: len(case.grid) - 1], "z")
        self.coords = coords = d3.CartesianCoordinates(*names)
        mesh = choose_mesh(case.grid, ranks.size)
        self.dist = dist = d3.Distributor(coords, ranks.comm, mesh, dtype=np.float64)
        plane = tuple(
            d3.RealFourier(coords[name], size, (0, case.aspect), dealias=DEALIAS)
            for name, size in zip(names[:-1], case.grid[:-1], strict=True)
        )
        self.height = d3.ChebyshevT(coords["z"], case.grid[-1], (0, 1), dealias=DEALIAS)
        bases = (*plane, self.height)
        *self._along_walls, self.ez = coords.unit_vector_fields(dist)

        self.p, self.scalar = (dist.Field(name=name, bases=bases) for name in ("p", scalar))
        self.u = dist.VectorField(coords, name="u", bases=bases)
        self.tau_p = dist.Field(name="tau_p")
        self._taus = {
            scalar: [dist.Field(name=f"tau_{scalar}{n}", bases=plane) for n in (1, 2)],
            "u": [dist.VectorField(coords, name=f"tau_u{n}", bases=plane) for n in (1, 2)],
        }

    # Each derivative along z frees one coefficient for a wall condition, through a tau term.
    def gradient(self, field: Any) -> Any:
        """The gradient of the scalar or the velocity, with its first tau term."""
        return self.d3.grad(field) + self.ez * self._top_mode(self._taus[field.name][0])

    def tau(self, field: Any) -> Any:
        """The second tau term, for the field's own equation."""
        return self._top_mode(self._taus[field.name][1])

    def _top_mode(self, tau: Any) -> Any:
        return self.d3.Lift(tau, self.height.derivative_basis(1), -1)

    def problem(self, fluid: Fluid, couple: Callable[[Any], Any] | None = None) -> Any:
        """`couple` gives the subgrid terms of a problem that has no equations yet."""
        taus = [tau for pair in self._taus.values() for tau in pair]
        problem = self.d3.IVP([self.p, self.scalar, self.u, self.tau_p, *taus])
        mass, *transport = fluid.equations(self)
        if couple is not None:
            subgrid = problem.namespace[SUBGRID] = couple(problem)
            terms = zip(transport, fluid.subgrid_terms(self, subgrid), strict=True)
            transport = [(left, right + term) for (left, right), term in terms]
        gauge = (self.d3.Integrate(self.p), 0)
        walls = [condition for z in (0, 1) for condition in self._wall_conditions(fluid, z)]
        for equation in [mass, *transport, gauge, *walls]:
            problem.add_equation(equation)
        return problem

    def _wall_conditions(self, fluid: Fluid, z: int) -> list[Equation]:
        case = self._case

        def dz(field: Any) -> Any:
            return self.d3.Differentiate(field, self.coords["z"])

        if case.thermal_walls == "fixed-flux":
            conditions = [(dz(self.scalar)(z=z), fluid.conduction_slope(z))]
        else:
            conditions = [(self.scalar(z=z), 1 - z)]
        conditions.append(((self.ez @ self.u)(z=z), 0))
        speeds = (case.wall_speed * (2 * z - 1), 0)
        for direction, speed in zip(self._along_walls, speeds, strict=False):
            along = direction @ self.u
            held = dz(along) if case.walls == "stress-free" else along
            conditions.append((held(z=z), speed))
        return conditions
