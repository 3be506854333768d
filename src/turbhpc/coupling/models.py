"""Turn a closure's name or file into something that a solver can call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from turbhpc.closures.classical import DynamicSmagorinsky
from turbhpc.closures.files import SUFFIX, Model, load_model
from turbhpc.closures.interface import Closure
from turbhpc.closures.matching import check_grid, check_layout
from turbhpc.closures.registry import find_closure, key
from turbhpc.coupling.cells import Cells
from turbhpc.coupling.dynamic import Dynamic
from turbhpc.coupling.spectral import Spectral
from turbhpc.errors import InputError
from turbhpc.grid.domain import Domain, box_shape
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.filters import CUTOFF, Filter
from turbhpc.subgrid.moments import stress_pairs
from turbhpc.subgrid.roles import Roles

Term = str | Path | Closure
Transport = Callable[[Array], Array]
"""From a stack of a state's coefficients, to those of the stress and then each flux. Collective."""


@dataclass(frozen=True)
class Part:
    """One closure of a sum: a fit for the stress (None), and one for each flux that it has."""

    name: str
    closures: dict[str | None, Closure]
    filter: Filter = CUTOFF
    files: tuple[tuple[Path, Model], ...] = ()

    def transport(self, grid: Spectral, domain: Domain, roles: Roles) -> Transport:
        # Its coefficients are sums over all ranks, which samples of one rank cannot give.
        if isinstance(self.closures[None], DynamicSmagorinsky):
            return Dynamic(grid, len(roles.scalars))
        return _Local(self, grid, domain, roles)


class Choice(NamedTuple):
    parts: list[Part]
    roles: Roles
    """With the further fields that the closures read, and no others."""

    @property
    def name(self) -> str:
        return "+".join(part.name for part in self.parts)

    def flux_notes(self) -> list[str]:
        return [
            f"it has no model of the flux of '{name}', which is left at 0"
            for name in self.roles.scalars
            if not any(name in part.closures for part in self.parts)
        ]

    def filter_notes(self) -> list[str]:
        return [
            f"it was fitted to the {kind} filter, and the coarse grid stands for a cutoff"
            for kind in dict.fromkeys(part.filter.kind for part in self.parts)
            if kind != CUTOFF.kind
        ]


def terms_of(text: str) -> list[str]:
    """The closures that a text sums with +, unless the whole of it names a file."""
    return [text] if Path(text).is_file() else [term.strip() for term in text.split("+")]


def is_file(term: str) -> bool:
    return term.endswith(SUFFIX) or "/" in term or Path(term).is_file()


def choose(
    terms: Sequence[Term], domain: Domain, offered: Roles, plugins: Sequence[str], units: str
) -> Choice:
    """Load the closures of a sum, and check that the domain holds what they read."""
    parts = [_part(term, offered.scalars, plugins) for term in terms]
    needs = [closure.needs for part in parts for closure in part.closures.values()]
    read = dict.fromkeys(name for need in needs for name in need.fields)
    if missing := [name for name in read if name not in dict(domain.fields)]:
        raise InputError(f"the closure reads a field '{missing[0]}', which the simulation lacks")
    roles = offered._replace(
        inputs=tuple(name for name in read if name not in offered.scalars),
        density=offered.density if any(need.density for need in needs) else None,
    )
    for path, model in (file for part in parts for file in part.files):
        check_layout(model, str(path), domain, roles, model.card.stencil)
        check_grid(model, str(path), [axis.spacing for axis in domain.axes], units)
    return Choice(parts, roles)


def _part(term: Term, scalars: Sequence[str], plugins: Sequence[str]) -> Part:
    if isinstance(term, Closure):
        return _unfitted(term, scalars)
    if isinstance(term, Path) or is_file(term):
        return _from_files(Path(term), scalars, plugins)
    return _unfitted(find_closure(term, plugins), scalars)


def _unfitted(closure: Closure, scalars: Sequence[str]) -> Part:
    if closure.needs_fit:
        raise InputError(
            f"the closure '{key(closure)}' must be trained first; give a model file "
            "that `turbhpc les` or `turbhpc closure train` wrote"
        )
    return Part(key(closure), dict.fromkeys([None, *list(scalars) * closure.has_flux], closure))


def _from_files(path: Path, scalars: Sequence[str], plugins: Sequence[str]) -> Part:
    """The file holds the stress. Training leaves the files of the fluxes beside it."""
    stress = load_model(path, plugins)
    card = stress.card
    if card.field is not None:
        raise InputError(f"'{path}' models a flux; name the stress's file, which lies beside it")
    files = [(path, stress)]
    for name in scalars:
        beside = path.with_name(card.model_copy(update={"field": name}).file_name)
        if beside.exists():
            flux = load_model(beside, plugins)
            if flux.card.table != card.table:
                raise InputError(
                    f"'{beside}' and '{path}' were trained on different runs; "
                    "train both again, or remove the flux's file"
                )
            files.append((beside, flux))
    closures = {model.card.field: model.closure for _, model in files}
    return Part(str(path), closures, Filter(card.filter, card.width), tuple(files))


class _Local:
    """Each rank predicts for its own cells."""

    def __init__(self, part: Part, grid: Spectral, domain: Domain, roles: Roles) -> None:
        needs = [closure.needs for closure in part.closures.values()]
        stencil = max(3, *(need.stencil for need in needs))
        derivatives = max(need.derivatives for need in needs)
        self._cells = Cells(grid, domain, roles, part.filter, stencil, derivatives)
        self._grid, self._closures, d = grid, part.closures, domain.dimension
        stress = len(stress_pairs(d))
        self._rows: dict[str | None, slice] = {None: slice(stress)}
        for n, name in enumerate(roles.scalars):
            self._rows[name] = slice(stress + n * d, stress + n * d + d)
        self._values = np.zeros((stress + d * len(roles.scalars), *box_shape(grid.cells())))

    def __call__(self, state: Array) -> Array:
        samples = self._cells.samples(state)
        with self._grid.ranks.together():
            if samples is not None:
                for field, closure in self._closures.items():
                    rows = self._values[self._rows[field]]
                    rows[...] = closure.predict(samples, field).T.reshape(rows.shape)
        return self._grid.coefficients(self._values)
