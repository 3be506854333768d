"""Whole fields of filtered values, stresses and fluxes on the coarse grid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from turbhpc.errors import InputError
from turbhpc.grid.axes import Axis, FourierAxis
from turbhpc.grid.domain import Component
from turbhpc.grid.frames import Block
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.filters import Band, Filter
from turbhpc.subgrid.moments import moments, stress_pairs, transport_pairs
from turbhpc.subgrid.region import check_density, fetch_region, within
from turbhpc.subgrid.roles import Roles


class CoarseFields(NamedTuple):
    """Arrays shaped (components..., cells...). With a density, all the others are Favre means."""

    anchors: tuple[range, ...]
    """Along each axis, the first grid point of each cell."""
    velocity: Array
    stress: Array
    """<u_i u_j> - <u_i><u_j>, in the order xx, yy, zz, xy, xz, yz (2D: xx, yy, xy)."""
    scalars: Array
    flux: Array
    """flux[n, i] = <u_i s_n> - <u_i><s_n>."""
    density: Array | None


def coarse_fields(block: Block, axes: Sequence[Axis], filter: Filter, roles: Roles) -> CoarseFields:
    """The coarse cells anchored in one piece, weighted by `roles.density` if it is set. Collective.

    Cells start at index 0. Points left over at the end of an axis start no cell.
    """
    anchors = tuple(
        within(_lattice(axis, filter), owned) for axis, owned in zip(axes, block.box, strict=True)
    )
    bands = [filter.cells(axis, at).mean for axis, at in zip(axes, anchors, strict=True)]
    transported = roles.transported(len(axes))
    weight = [Component(roles.density)] if roles.density else []
    region = fetch_region(block, axes, transported + weight, [bands], filter.fine)
    density = region.arrays[weight[0]] if weight else None
    if density is not None:
        check_density(density, weight[0].field, " on the fine grid" * filter.fine)
    arrays = [region.arrays[part] for part in transported]
    return _reduce(anchors, arrays, density, region.local(bands))


def block_stress(
    velocity: Array | Sequence[Array],
    width: int = 4,
    scalars: Array | Sequence[Array] = (),
    density: Array | None = None,
) -> CoarseFields:
    """Block means, stresses and fluxes of 2D or 3D arrays, with one velocity component per axis."""
    arrays = [np.asarray(array) for array in (*velocity, *scalars)]
    shapes = {np.shape(array) for array in (*arrays, density) if array is not None}
    if len(velocity) not in (2, 3) or [len(shape) for shape in shapes] != [len(velocity)]:
        raise InputError(
            "block_stress needs 2D or 3D arrays of one shape and a velocity component for each "
            f"axis, not {len(velocity)} components and shapes {sorted(shapes)}"
        )
    if density is not None:
        density = np.asarray(density)
        check_density(density, "density")
    filter = Filter("block", width)
    axes = [FourierAxis(f"axis {i}", size, 0, size) for i, size in enumerate(arrays[0].shape)]
    anchors = tuple(_lattice(axis, filter) for axis in axes)
    bands = [filter.cells(axis, at).mean for axis, at in zip(axes, anchors, strict=True)]
    return _reduce(anchors, arrays, density, bands)


def _lattice(axis: Axis, filter: Filter) -> range:
    return range(0, axis.size - filter.width + 1, filter.width)


def _reduce(
    anchors: tuple[range, ...], arrays: list[Array], density: Array | None, bands: list[Band]
) -> CoarseFields:
    dimension, counts = len(anchors), [len(at) for at in anchors]
    scalars, stresses = len(arrays) - dimension, len(stress_pairs(dimension))
    pairs = transport_pairs(dimension, scalars)
    mass, sums, second = moments(
        arrays, density, pairs, bands, np.zeros((1, dimension), int), counts
    )
    sums /= mass
    return CoarseFields(
        anchors,
        sums[:dimension, 0],
        second[:stresses, 0],
        sums[dimension:, 0],
        second[stresses:, 0].reshape(scalars, dimension, *counts),
        None if density is None else mass[0],
    )
