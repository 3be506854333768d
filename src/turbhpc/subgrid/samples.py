"""Samples: what a closure may know about a coarse cell, and the stress that it should predict."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np

from turbhpc.grid.domain import Domain
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.derivatives import derivative_column, derivative_orders
from turbhpc.subgrid.filters import Filter
from turbhpc.subgrid.moments import stress_pairs
from turbhpc.subgrid.roles import Roles

_ROWS_PER_TRANSFER = 16384


def row_type(domain: Domain, roles: Roles, stencil: int, derivatives: int = 1) -> np.dtype:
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
    for order in range(2, derivatives + 1):
        count = len(derivative_orders(d, order))
        shapes[derivative_column(order, None)] = (d, count)
        shapes |= {derivative_column(order, name): (count,) for name in roles.scalars}
    return np.dtype(columns + [(name, "f8", shape) for name, shape in shapes.items()])


@dataclass(frozen=True)
class StoredRows:
    """Rows that stay in their open file until they are needed. `index` ascends."""

    dataset: h5py.Dataset
    index: Array

    @property
    def dtype(self) -> np.dtype:
        return self.dataset.dtype

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, key: Any) -> Any:
        return self.read(key) if isinstance(key, str) else replace(self, index=self.index[key])

    def read(self, column: str | None = None) -> Array:
        values = np.empty(len(self), self.dtype if column is None else self.dtype[column])
        first = 0
        while first < len(self):
            start = self.index[first]
            last = np.searchsorted(self.index, start + _ROWS_PER_TRANSFER)
            rows = self.dataset[start : self.index[last - 1] + 1]
            wanted = self.index[first:last] - start
            values[first:last] = (rows if column is None else rows[column]).take(wanted, axis=0)
            first = int(last)
        return values


@dataclass(frozen=True)
class Samples:
    """The samples of one filter. `samples["stress"]` is a column, with samples along axis 0."""

    rows: Any
    """A structured array, or StoredRows."""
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

    @property
    def stencil(self) -> int:
        return self.rows.dtype["offsets"].shape[-1]

    @property
    def derivatives(self) -> int:
        """The highest order of the filtered derivatives that they hold. 0 in a coarse run."""
        names = self.rows.dtype.names
        return next(n for n in itertools.count() if derivative_column(n + 1, None) not in names)

    def thinned(self, limit: int | None) -> "Samples":
        """At most `limit` samples, evenly spread."""
        if limit is None or len(self) <= limit:
            return self
        return self.select(np.arange(limit) * len(self) // limit)

    def narrowed(self, stencil: int) -> "Samples":
        """A copy in memory, as a smaller `subgrid.stencil` would have described the same cells."""
        rows = np.empty(len(self), row_type(self.domain, self.roles, stencil, self.derivatives))
        first, margin = 0, (self.stencil - stencil) // 2
        inner = slice(margin, margin + stencil)
        for batch in self.batches(_ROWS_PER_TRANSFER):
            for name in rows.dtype.names or ():
                cut = self.domain.dimension if name.startswith(("velocity", "stencil:")) else 0
                where: Any = (..., *[inner] * (cut + (name == "offsets")))
                rows[name][first : first + len(batch)] = batch[name][where]
            first += len(batch)
        return replace(self, rows=rows)

    def loaded(self) -> "Samples":
        return replace(self, rows=self.rows.read()) if isinstance(self.rows, StoredRows) else self

    def batches(self, size: int) -> Iterator["Samples"]:
        """Consecutive parts, each in memory."""
        for first in range(0, len(self), size):
            yield self.select(slice(first, first + size)).loaded()

    def target(self, field: str | None = None) -> Array:
        """The stress, or the flux of a scalar: (samples, components)."""
        return self["stress" if field is None else f"flux:{field}"]

    def split(self, held_out: float) -> tuple["Samples", "Samples"]:
        """Earlier snapshots to fit on and later ones to score on. One alone goes to the latter."""
        each = self["number"]
        numbers = np.unique(each)
        training = min(len(numbers) - 1, max(1, round(len(numbers) * (1 - held_out))))
        first_held = np.searchsorted(each, numbers[training])
        return self.select(slice(first_held)), self.select(slice(first_held, None))


def table_name(filter: Filter, favre: bool) -> str:
    return f"{filter.kind}-{filter.width}" + "-favre" * favre


def write_samples(
    group: h5py.Group,
    filter: Filter,
    favre: bool,
    roles: Roles,
    kind: np.dtype,
    tables: Sequence[Array],
) -> None:
    """Write tables one after another, without holding a second copy of them all."""
    dataset = group.create_dataset(table_name(filter, favre), (sum(map(len, tables)),), kind)
    dataset.attrs.update(
        filter=filter.kind, width=filter.width, favre=favre, roles=json.dumps(roles._asdict())
    )
    together = max(1, _ROWS_PER_TRANSFER // max(map(len, tables), default=1))
    written = 0
    for first in range(0, len(tables), together):
        rows = np.concatenate(tables[first : first + together], dtype=kind)
        dataset[written : written + len(rows)] = rows
        written += len(rows)


def open_samples(dataset: h5py.Dataset, domain: Domain) -> Samples:
    """One table of a run's `subgrid` group, in order of time, left in its file."""
    velocity, density, scalars, inputs = json.loads(dataset.attrs["roles"]).values()
    return Samples(
        StoredRows(dataset, np.arange(len(dataset))),
        Filter(dataset.attrs["filter"], int(dataset.attrs["width"])),
        bool(dataset.attrs["favre"]),
        Roles(velocity, density, tuple(scalars), tuple(inputs)),
        domain,
    )


def read_samples(dataset: h5py.Dataset, domain: Domain, limit: int | None = None) -> Samples:
    """That table in memory, thinned evenly to at most `limit`."""
    return open_samples(dataset, domain).thinned(limit).loaded()
