"""Read a Dedalus solver's state as blocks, without touching it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from turbhpc.errors import InputError, suggestion
from turbhpc.grid.axes import Axis, ChebyshevAxis, FourierAxis
from turbhpc.grid.domain import Box, Component, Domain, Field
from turbhpc.grid.lagrange import Array
from turbhpc.parallel import Exchange, Ranks
from turbhpc.sources.dedalus.transforms import Transforms


class SolverState:
    """The fields of a solver that fill its grid. Tau fields and other boundary data do not."""

    def __init__(
        self, solver: Any, known: Sequence[Any], names: Sequence[str], ranks: Ranks
    ) -> None:
        self.ranks = ranks
        dist = solver.dist
        check_geometry(dist)
        candidates = [*solver.problem.variables, *known]
        bases = max((field.domain.bases for field in candidates), key=len)
        if not bases:
            raise InputError("the problem has no spatial axis, so there is nothing to analyse")
        bases = sorted(bases, key=dist.get_basis_axis)
        axes = tuple(basis_axis(basis) for basis in bases)
        self._directions = [dist.get_basis_axis(basis) for basis in bases]
        filling = [field for field in candidates if len(field.domain.bases) == len(bases)]
        self._parts: dict[Component, tuple[Any, tuple[int, ...]]] = {}
        fields = [
            described
            for name, field in _chosen(filling, names).items()
            for described in self._register(name, field, bases)
        ]
        self.domain = Domain(axes, tuple(fields))
        self.solver_domain = next(iter(self._parts.values()))[0].domain
        self.transforms = Transforms(dist, bases, axes)
        self.known = [
            _identifier(field) for field in known if len(field.domain.bases) == len(bases)
        ]
        self.profiles = {
            _identifier(field): _profile(field)
            for field in known
            if len(field.domain.bases) < len(bases)
        }
        self._owners = {fine: ranks.allgather(self.transforms.box(fine)) for fine in (False, True)}
        self._exchanges: dict[tuple[bool, tuple[Box, ...]], Exchange] = {}

    def _register(self, name: str, field: Any, bases: Sequence[Any]) -> list[Field]:
        """Components along a coordinate with no basis, and all those in 1D, become scalars."""
        if set(field.domain.bases) != set(bases) or np.dtype(field.dtype) != np.float64:
            raise InputError(
                f"the field '{name}' is not float64 on the same bases as the others; "
                "leave it out with fields=[...]"
            )
        coordinates = field.dist.coords
        rank = len(field.tensorsig)
        fields = [Field(name, rank)] if rank == 0 or len(bases) > 1 else []
        for index in np.ndindex(*(system.dim for system in field.tensorsig)):
            along = [
                coordinates.index(system.coords[i])
                for system, i in zip(field.tensorsig, index, strict=True)
            ]
            if fields and fields[0].name == name and set(along) <= set(self._directions):
                component = Component(name, tuple(map(self._directions.index, along)))
            else:
                component = Component(f"{name}_{''.join(coordinates[i].name for i in along)}")
                fields.append(Field(component.field))
            self._parts[component] = (field, index)
        if set(Field(name, rank).components(len(bases))) - set(self._parts) and len(bases) > 1:
            raise InputError(f"'{name}' lacks a component along an axis; leave it out with fields=")
        return fields

    def capture(self) -> "StateBlock":
        """Copy the coefficients. Changing the layout of the solver's own fields would alter it."""
        copies: dict[int, Array] = {}
        for field, _ in self._parts.values():
            if id(field) not in copies:
                in_coefficients = field.layout is field.dist.coeff_layout
                copies[id(field)] = field.data.copy() if in_coefficients else field.copy()["c"]
        return StateBlock(self, {c: copies[id(f)][index] for c, (f, index) in self._parts.items()})

    def exchange(self, box: Box, fine: bool) -> Exchange:
        wanted = tuple(self.ranks.allgather(box))
        if (fine, wanted) not in self._exchanges:
            if len(self._exchanges) > 32:
                self._exchanges.clear()
            shape = self.domain.fine_shape if fine else self.domain.shape
            self._exchanges[fine, wanted] = Exchange(self.ranks, shape, self._owners[fine], wanted)
        return self._exchanges[fine, wanted]


@dataclass
class StateBlock:
    """This rank's coefficients at one time."""

    state: SolverState
    coefficients: dict[Component, Array]

    @property
    def box(self) -> Box:
        return self.state.transforms.box(fine=False)

    @property
    def fine_box(self) -> Box:
        return self.state.transforms.box(fine=True)

    def stored(self, component: Component) -> Array:
        return self.coefficients[component]

    def evaluate(self, stored: Array, orders: Sequence[tuple[int, ...]]) -> list[Array]:
        return self.state.transforms.to_grid(stored, orders, fine=True)

    def fetch(self, component: Component, box: Box, fine: bool = False) -> Array:
        (values,) = self.state.transforms.to_grid(self.stored(component), [(0,) * len(box)], fine)
        return self.state.exchange(box, fine)(values)


def check_geometry(dist: Any) -> None:
    for system in dist.coordsystems:
        for part in getattr(system, "coordsystems", [system]):
            if type(part).__name__ not in ("Coordinate", "CartesianCoordinates"):
                raise InputError(
                    f"{type(part).__name__} is not supported; only Cartesian grids are"
                )


def basis_axis(basis: Any) -> Axis:
    kind = type(basis).__name__
    start, stop = map(float, basis.bounds)
    if kind == "RealFourier":
        return FourierAxis(basis.coord.name, basis.size, start, stop)
    if kind == "Jacobi":
        if basis.a == basis.b == basis.a0 == basis.b0 == -0.5:
            return ChebyshevAxis(basis.coord.name, basis.size, start, stop)
        kind = "Legendre" if basis.a == basis.b == 0 else f"Jacobi (a={basis.a}, b={basis.b})"
    raise InputError(
        f"the {kind} basis along {basis.coord.name} is not supported; "
        "only RealFourier and ChebyshevT are"
    )


def _identifier(field: Any) -> str:
    if not field.name:
        raise InputError("a field has no name; give it one with dist.Field(name=...)")
    return field.name if field.name.isidentifier() else re.sub(r"\W|^(?=\d)", "_", field.name)


def _chosen(fields: Sequence[Any], names: Sequence[str]) -> dict[str, Any]:
    by_name = {_identifier(field): field for field in fields}
    if len(by_name) < len(fields):
        raise InputError(f"two fields share a name among {[field.name for field in fields]}")
    for name in names:
        if name not in by_name:
            raise InputError(f"fields: the solver has no '{name}'{suggestion(name, by_name)}")
    return {name: field for name, field in by_name.items() if not names or name in names}


def _profile(field: Any) -> dict[str, Any]:
    if len(field.domain.bases) != 1 or field.tensorsig:
        raise InputError(f"known: '{field.name}' must fill the grid or be a scalar along one axis")
    copy = field.copy()
    copy.change_scales(1)
    values = copy.allgather_data("g").ravel().tolist()
    return {"axis": field.domain.bases[0].coord.name, "values": values}
