"""Samples: what a closure may know about a coarse cell, and the stress that it should predict."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np

from turbhpc.grid.domain import Domain
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.filters import Filter
from turbhpc.subgrid.moments import stress_pairs
from turbhpc.subgrid.roles import Roles

_ROWS_PER_WRITE = 16384


def row_type(domain: Domain, roles: Roles, stencil: int) -> np.dtype:
    """The columns of a sample. docs/subgrid.md describes them."""
    d = domain.dimension
    cells = (stencil,) * d
    columns: list[Any] = [("number", "i8"), ("time", "f8"), ("draw", "i4"), ("anchor", "i4", (d,))]
    shapes = dict.fromkeys(("position", "width", "variance"), (d,)) | {
        "offsets": (d, stencil),
        "velocity": (d, *cells),
        "gradient": (d, d),
        "stress": (len(stress_pairs(d)),),
    }
    if roles.density:
        shapes["density"] = ()
    for field in domain.fields:
        if field.name in roles.scalars + roles.inputs:
            shapes[f"stencil:{field.name}"] = (d,) * field.rank + cells
        if field.name in roles.scalars:
            shapes[f"gradient:{field.name}"] = shapes[f"flux:{field.name}"] = (d,)
    return np.dtype(columns + [(name, "f8", shape) for name, shape in shapes.items()])


@dataclass(frozen=True)
class Samples:
    """The samples of one filter. `samples["stress"]` is a column, with samples along axis 0."""

    rows: Array
    filter: Filter
    favre: bool
    roles: Roles
    domain: Domain

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> Array:
        return self.rows[column]

    def select(self, index: Array | slice) -> "Samples":
        return replace(self, rows=self.rows[index])

    def target(self, field: str | None = None) -> Array:
        """The stress, or the flux of a scalar: (samples, components)."""
        return self["stress" if field is None else f"flux:{field}"]

    def split(self, held_out: float) -> tuple["Samples", "Samples"]:
        """Earlier snapshots to fit on and later ones to score on. One alone goes to the latter."""
        numbers = np.unique(self["number"])
        training = min(len(numbers) - 1, max(1, round(len(numbers) * (1 - held_out))))
        first_held = np.searchsorted(self["number"], numbers[training])
        return self.select(slice(first_held)), self.select(slice(first_held, None))


def write_samples(
    group: h5py.Group,
    filter: Filter,
    favre: bool,
    roles: Roles,
    kind: np.dtype,
    tables: Sequence[Array],
) -> None:
    """Write tables one after another, without holding a second copy of them all."""
    name = f"{filter.kind}-{filter.width}" + "-favre" * favre
    dataset = group.create_dataset(name, (sum(map(len, tables)),), kind)
    dataset.attrs.update(
        filter=filter.kind, width=filter.width, favre=favre, roles=json.dumps(roles._asdict())
    )
    together = max(1, _ROWS_PER_WRITE // max(map(len, tables), default=1))
    written = 0
    for first in range(0, len(tables), together):
        rows = np.concatenate(tables[first : first + together], dtype=kind)
        dataset[written : written + len(rows)] = rows
        written += len(rows)


def read_samples(dataset: h5py.Dataset, domain: Domain, limit: int | None = None) -> Samples:
    """One set of a run's `subgrid` group, in order of time, thinned evenly to at most `limit`."""
    step = max(1, math.ceil(len(dataset) / limit)) if limit else 1
    velocity, density, scalars, inputs = json.loads(dataset.attrs["roles"]).values()
    return Samples(
        dataset[::step],
        Filter(dataset.attrs["filter"], int(dataset.attrs["width"])),
        bool(dataset.attrs["favre"]),
        Roles(velocity, density, tuple(scalars), tuple(inputs)),
        domain,
    )
