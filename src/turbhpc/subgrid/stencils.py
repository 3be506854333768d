"""Samples from a coarse simulation, whose grid cells are the coarse cells. They hold no targets."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from turbhpc.errors import InputError
from turbhpc.grid.axes import Axis
from turbhpc.grid.domain import Box, Component, Domain, box_shape
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.filters import Filter, position
from turbhpc.subgrid.roles import Roles
from turbhpc.subgrid.samples import Samples, row_type


def inner_cells(domain: Domain, stencil: int) -> Box:
    """The cells whose whole stencil lies on the grid."""
    for axis in domain.axes:
        if axis.size < stencil:
            raise InputError(f"the model needs {stencil} points along {axis.name}, not {axis.size}")
    margins = [0 if axis.periodic else stencil // 2 for axis in domain.axes]
    return tuple(range(m, size - m) for m, size in zip(margins, domain.shape, strict=True))


def coarse_samples(
    read: Callable[[Component, Box], Array],
    box: Box,
    domain: Domain,
    roles: Roles,
    stencil: int,
    filter: Filter,
) -> Samples:
    """A sample for each cell of the box, in C order. `filter` is what the cells stand for."""
    full = row_type(domain, roles, stencil)
    names = {roles.velocity: "velocity"} | {n: f"stencil:{n}" for n in roles.scalars + roles.inputs}
    columns = ["anchor", "position", "width", "variance", "offsets", *names.values()]
    columns += ["density"] * bool(roles.density)
    rows = np.empty(box_shape(box), [(name, full[name]) for name in columns])
    for along, (axis, cells) in enumerate(zip(domain.axes, box, strict=True)):
        for name, values in cell_geometry(axis, cells, stencil, filter).items():
            column = np.moveaxis(rows[name], (len(box), along), (0, len(box)))[along]
            column[...] = values
    padded = tuple(range(cells.start - stencil // 2, cells.stop + stencil // 2) for cells in box)
    for part in (part for part in domain.components if part.field in names):
        windows = sliding_window_view(read(part, padded), (stencil,) * len(box))
        rows[names[part.field]][(slice(None),) * len(box) + part.indices] = windows
    if roles.density:
        rows["density"] = read(Component(roles.density), box)
    return Samples(rows.ravel(), filter, False, roles, domain)


def second_moment(filter: Filter) -> float:
    """That of a coarse cell, over its squared width."""
    return (1 - (filter.kind == "block") / filter.width**2) / 12


def cell_geometry(axis: Axis, cells: range, stencil: int, filter: Filter) -> dict[str, Array]:
    index = np.arange(cells.start, cells.stop)
    centre, width = axis.points[index], axis.spacing[index]
    around = position(axis, index[:, None] + np.arange(stencil) - stencil // 2)
    return {
        "anchor": index * filter.width,
        "position": centre,
        "width": width,
        "variance": second_moment(filter) * width**2,
        "offsets": around - centre[:, None],
    }
