"""Weighted sums and covariances over coarse cells: the one reduction behind fields and samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.filters import Band

Pair = tuple[int, int]


class Moments(NamedTuple):
    """With <> for the filter and rho for the density, or 1. The last axes are (patch, cells...)."""

    mass: Array
    """<rho>"""
    sums: Array
    """<rho a> for each array."""
    covariances: Array
    """<rho a b> / <rho> - <rho a> <rho b> / <rho>^2 for each pair."""


def stress_pairs(dimension: int) -> list[Pair]:
    """The order of a stress's components: xx, yy, zz, xy, xz, yz."""
    diagonal = [(i, i) for i in range(dimension)]
    return diagonal + [(i, j) for i in range(dimension) for j in range(i + 1, dimension)]


def transport_pairs(dimension: int, scalars: int) -> list[Pair]:
    """The stress and then each flux, where the scalars follow the velocity's components."""
    fluxes = [(i, dimension + n) for n in range(scalars) for i in range(dimension)]
    return stress_pairs(dimension) + fluxes


def moments(
    arrays: Sequence[Array],
    density: Array | None,
    pairs: Sequence[Pair],
    bands: Sequence[Band],
    corners: Array,
    counts: Sequence[int],
    step: int = 1,
) -> Moments:
    """Reduce 2D or 3D arrays over patches of `counts` cells each.

    Along each axis, a patch's cells are rows corner, corner + step ... of that axis's band.
    Columns wrap around the arrays, which are read in place.
    """
    sources = [_readable(array) for array in (*arrays, density) if array is not None]
    out = np.empty((1 + len(arrays) + len(pairs), len(corners), *counts))
    if out.size:
        _check(sources, len(arrays), pairs, bands, corners, np.subtract(counts, 1) * step)
        out = _run(sources, len(arrays), pairs, bands, corners, step, out.shape)
    return Moments(out[0], out[1 : 1 + len(arrays)], out[1 + len(arrays) :])


def _readable(array: Array) -> Array:
    native = array.dtype in (np.float32, np.float64)
    if native and not any(stride % array.itemsize for stride in array.strides):
        return array
    return array.astype(np.float64, casting="same_kind")


def _check(
    sources: list[Array],
    fields: int,
    pairs: Sequence[Pair],
    bands: Sequence[Band],
    corners: Array,
    reach: Array,
) -> None:
    """The kernel reads raw memory and checks nothing."""
    shapes = {source.shape for source in sources}
    if len(shapes) > 1 or not sources[0].size or sources[0].ndim != len(bands):
        raise ValueError(f"{len(bands)} bands cannot act on arrays of shapes {shapes}")
    if corners.min() < 0 or (corners + reach >= [len(band.first) for band in bands]).any():
        raise ValueError("a patch lies outside the bands")
    if any(not 0 <= index < fields for pair in pairs for index in pair):
        raise ValueError("a pair names a missing array")


def _run(
    sources: list[Array],
    fields: int,
    pairs: Sequence[Pair],
    bands: Sequence[Band],
    corners: Array,
    step: int,
    shape: tuple[int, ...],
) -> Array:
    from turbhpc.subgrid.kernel import Scratch, accumulate  # Summaries never need numba.

    order = sorted(range(len(bands)), key=lambda axis: -abs(sources[0].strides[axis]))
    flat = (None,) * (3 - len(bands))  # A plane is a cube that is one point thick.
    views = [source.transpose(order)[flat] for source in sources]
    bands = [Band(np.zeros(1, int), np.ones((1, 1)))] * len(flat) + [bands[axis] for axis in order]
    ordered = np.zeros((len(corners), 3), np.int64)
    ordered[:, len(flat) :] = corners[:, order]
    out = np.empty((*shape[:2], *(shape[2 + axis] for axis in order)))
    lines = bands[0].weights.shape[1] * bands[1].weights.shape[1]
    span = int(np.ptp(bands[2].first)) + bands[2].weights.shape[1]
    accumulate(
        np.array([(view.ctypes.data, view.itemsize, *view.strides) for view in views], np.int64),
        np.array(views[0].shape),
        np.array(pairs, np.int64).reshape(-1, 2),
        tuple(np.ascontiguousarray(band.first, np.int64) for band in bands),
        tuple(np.ascontiguousarray(band.weights, np.float64) for band in bands),
        ordered,
        step,
        Scratch.sized(fields, len(pairs), lines, span),
        out.reshape(*shape[:2], *[1] * len(flat), *out.shape[2:]),
    )
    return out.transpose(0, 1, *(2 + np.argsort(order)))
