"""Compute the samples that one piece of one frame owns."""

from typing import NamedTuple

import numpy as np

from turbhpc.errors import InputError, UnsupportedError
from turbhpc.grid.axes import Axis
from turbhpc.grid.domain import Box, Component, Domain, box_shape
from turbhpc.grid.frames import Stamp
from turbhpc.grid.lagrange import Array
from turbhpc.study.subgrid import SubgridSettings
from turbhpc.subgrid.derivatives import (
    derivative_column,
    derivative_orders,
    filtered_derivatives,
)
from turbhpc.subgrid.filters import Band, Cells, Filter
from turbhpc.subgrid.moments import moments, transport_pairs
from turbhpc.subgrid.region import Region, within
from turbhpc.subgrid.reservoir import shuffled
from turbhpc.subgrid.roles import Roles
from turbhpc.subgrid.samples import row_type


class Draw(NamedTuple):
    """The samples of one frame that a piece owns."""

    places: Array
    """Where each stands in the frame's order."""
    anchors: Array
    """(samples, axes): the anchor of each central cell."""


class Sampler:
    def __init__(self, domain: Domain, roles: Roles, settings: SubgridSettings) -> None:
        self._domain, self._axes = domain, domain.axes
        self._roles, self._settings = roles, settings
        self._transported = roles.transported(domain.dimension)
        inputs = [part for part in domain.components if part.field in roles.inputs]
        self._filtered = self._transported + inputs
        self._density = Component(roles.density) if roles.density else None
        self.components = self._filtered + ([self._density] if self._density else [])
        needed = settings.stencil * max(settings.widths)
        for axis in domain.axes:
            if axis.size < needed:
                raise UnsupportedError(
                    f"a stencil of {settings.stencil} cells of width {max(settings.widths)} needs "
                    f"{needed} points along {axis.name}, which has {axis.size}; "
                    "lower subgrid.widths or subgrid.stencil"
                )

    def _derivatives(self, filter: Filter) -> int:
        """Only the Gaussian's stress is a series in products of equal derivatives."""
        return self._settings.derivatives or 1 + (filter.kind == "gaussian")

    def row_type(self, filter: Filter, roles: Roles | None = None) -> np.dtype:
        stencil, derivatives = self._settings.stencil, self._derivatives(filter)
        return row_type(self._domain, roles or self._roles, stencil, derivatives)

    def _margin(self, width: int) -> int:
        return self._settings.stencil // 2 * width

    def _candidates(self, axis: Axis, width: int) -> range:
        """The anchors whose whole stencil lies on the grid."""
        if self._settings.shift and axis.periodic:
            return range(axis.size)
        step = 1 if self._settings.shift else self._settings.stride * width
        return range(self._margin(width), axis.size - self._margin(width) - width + 1, step)

    def draw(self, box: Box, width: int, count: int, *seeds: int) -> Draw:
        """Those of a frame's first `count` samples that are anchored in the box."""
        lattice = tuple(self._candidates(axis, width) for axis in self._axes)
        shape = box_shape(lattice)
        index = np.unravel_index(shuffled(int(np.prod(shape)), count, *seeds, width), shape)
        anchors = np.stack(
            [at.start + at.step * i for at, i in zip(lattice, index, strict=True)], 1
        )
        starts, stops = [owned.start for owned in box], [owned.stop for owned in box]
        places = np.flatnonzero(((anchors >= starts) & (anchors < stops)).all(axis=1))
        # Neighbours in turn share their cache lines.
        places = places[np.lexsort((anchors[places] // (4 * width)).T)]
        return Draw(places, anchors[places])

    def reach(self, box: Box, width: int) -> Box:
        """The anchors of every cell in the stencils that the box might own."""
        margin = self._margin(width)
        owned = [
            within(self._candidates(axis, width), indices)
            for axis, indices in zip(self._axes, box, strict=True)
        ]
        return tuple(range(at[0] - margin, at[-1] + margin + 1) if at else range(0) for at in owned)

    def cells(self, box: Box, filter: Filter) -> list[Cells]:
        reach = self.reach(box, filter.width)
        return [filter.cells(axis, at) for axis, at in zip(self._axes, reach, strict=True)]

    def rows(
        self, stamp: Stamp, box: Box, draw: Draw, filter: Filter, favre: bool, region: Region
    ) -> Array:
        rows = np.zeros(len(draw.places), self.row_type(filter))
        if not len(rows):
            return rows
        rows["number"], rows["time"] = stamp.number, stamp.time
        rows["draw"], rows["anchor"] = draw
        cells = self.cells(box, filter)
        reach = self.reach(box, filter.width)
        centres = draw.anchors - [at.start for at in reach]
        bands = [
            [filter.band(*along, order) for along in zip(self._axes, reach, strict=True)]
            for order in range(self._derivatives(filter) + 1)
        ]
        self._fill_geometry(rows, cells, centres, filter.width)
        with np.errstate(divide="ignore", invalid="ignore"):
            self._fill_values(
                rows, [*map(region.local, bands)], centres, filter.width, favre, region
            )
        if not favre:
            self._check_finite(rows, stamp)
        return rows

    def _fill_geometry(self, rows: Array, cells: list[Cells], centres: Array, width: int) -> None:
        neighbours = np.arange(-self._margin(width), self._margin(width) + 1, width)
        for axis, (along, centre) in enumerate(zip(cells, centres.T, strict=True)):
            position = along.centre[centre]
            rows["position"][:, axis] = position
            rows["offsets"][:, axis] = (
                along.centre[centre[:, None] + neighbours] - position[:, None]
            )
            rows["width"][:, axis] = along.width[centre]
            rows["variance"][:, axis] = along.variance[centre]

    def _fill_values(
        self,
        rows: Array,
        bands: list[list[Band]],
        centres: Array,
        width: int,
        favre: bool,
        region: Region,
    ) -> None:
        d, scalars = len(self._axes), self._roles.scalars
        density = region.arrays[self._density] if self._density else None
        weight = density if favre else None
        arrays = [region.arrays[part] for part in self._filtered]
        transported = arrays[: len(self._transported)]
        means, one = bands[0], (1,) * d

        corners, counts = centres - self._margin(width), (self._settings.stencil,) * d
        around = moments(arrays, weight, (), means, corners, counts, width)
        stencils = np.moveaxis(around.sums / around.mass, 0, 1)
        rows["velocity"] = stencils[:, :d]
        for name in scalars + self._roles.inputs:
            parts = [i for i, part in enumerate(self._filtered) if part.field == name]
            rows[f"stencil:{name}"] = stencils[:, parts].reshape(rows[f"stencil:{name}"].shape)

        centre = moments(transported, weight, transport_pairs(d, len(scalars)), means, centres, one)
        found = filtered_derivatives(transported, weight, bands, centres, centre)
        for order in range(1, len(bands)):
            values = np.stack([found[orders].T for orders in derivative_orders(d, order)], axis=-1)
            rows[derivative_column(order, None)] = values[:, :d]
            for n, name in enumerate(scalars):
                rows[derivative_column(order, name)] = values[:, d + n]
        second = centre.covariances.reshape(-1, len(rows)).T
        rows["stress"], fluxes = np.split(second, [rows["stress"].shape[1]], axis=1)
        for n, name in enumerate(scalars):
            rows[f"flux:{name}"] = fluxes[:, n * d : (n + 1) * d]
        if density is not None:
            rows["density"] = moments([density], None, (), means, centres, one).sums.ravel()
        if favre:  # Spectral upsampling can take a steep density below zero.
            rows["stress"][(around.mass <= 0).reshape(len(rows), -1).any(axis=1)] = np.nan

    def _check_finite(self, rows: Array, stamp: Stamp) -> None:
        columns = {self._roles.velocity: "velocity"}
        columns |= {name: f"stencil:{name}" for name in self._roles.scalars + self._roles.inputs}
        for name, column in columns.items():
            if not np.isfinite(rows[column]).all():
                raise InputError(f"the field '{name}' is not finite at t = {stamp.time:g}")
