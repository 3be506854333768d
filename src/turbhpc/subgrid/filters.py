"""Separable filters in physical space, as compact weights along each axis.

A coarse cell is named by its anchor: along each axis it covers the `width` grid cells that start
there. So on a stretched axis its width is local.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

import numpy as np

from turbhpc.errors import InputError, suggestion
from turbhpc.grid.axes import STENCIL, Axis
from turbhpc.grid.lagrange import Array, lagrange_weights
from turbhpc.study.subgrid import FilterKind

# Standard deviations at which the Gaussian is cut. That loses 1.5e-5 of its variance.
GAUSSIAN_REACH = 5.0

CellKind = FilterKind | Literal["cutoff"]


class Band(NamedTuple):
    """A banded matrix: row r holds `weights[r]` from column `first[r]` on."""

    first: Array
    weights: Array

    @property
    def columns(self) -> Array:
        return self.first[:, None] + np.arange(self.weights.shape[1])


class Cells(NamedTuple):
    """Coarse cells along one axis. On a periodic axis, columns may lie beyond the ends."""

    mean: Band
    """Gives the filtered value."""
    slope: Band
    """Gives the filtered derivative."""
    centre: Array
    """The centroid of the weights."""
    width: Array
    variance: Array
    """The second moment of the weights, which is the gradient model's coefficient."""


@dataclass(frozen=True)
class Filter:
    """A filter of `width` grid cells along every axis.

    block: the plain mean of those grid points, as in the solar paper.
    box: the integral mean over those cells.
    gaussian: exp(-k^2 width^2 / 24) about their middle, cut at walls and normalised again.
    cutoff: a coarse simulation's own cells. It has no weights here; see `turbhpc.les.cutoff`.
    """

    kind: CellKind = "block"
    width: int = 4

    def __post_init__(self) -> None:
        if (self.kind, self.width) == ("cutoff", 1):
            return
        if self.kind not in get_args(FilterKind):
            raise InputError(
                f"no filter '{self.kind}'{suggestion(self.kind, get_args(FilterKind))}"
            )
        if self.width < 2:
            raise InputError(f"a filter's width must be 2 grid points or more, not {self.width}")

    @property
    def fine(self) -> bool:
        """Whether the weights act on the fine grid, where products are not aliased."""
        return self.kind != "block"

    def source(self, axis: Axis) -> Axis:
        """The axis on whose points the weights act."""
        return axis.fine if self.fine else axis

    def cells(self, axis: Axis, anchors: range) -> Cells:
        """The cells at these anchors. They must lie between the walls, if the axis has any."""
        if axis.size < self.width:
            raise InputError(
                f"a filter of width {self.width} does not fit the {axis.size} points of {axis.name}"
            )
        turns, rows = _wrapped(anchors, axis)
        _, _, centre, width, variance = _all_cells(self, axis)
        mean, slope = (self.band(axis, anchors, order) for order in (0, 1))
        return Cells(mean, slope, centre[rows] + turns * axis.length, width[rows], variance[rows])

    def band(self, axis: Axis, anchors: range, order: int) -> Band:
        """Gives a filtered derivative. All orders above 0 have the same columns, on any anchors."""
        turns, rows = _wrapped(anchors, axis)
        first, weights = _whole_band(self, axis, order)
        return Band(first[rows] + turns * self.source(axis).size, weights[rows])


CUTOFF = Filter("cutoff", 1)


def _wrapped(anchors: range, axis: Axis) -> tuple[Array, Array]:
    return np.divmod(np.arange(anchors.start, anchors.stop, anchors.step), axis.size)


@lru_cache(maxsize=128)
def _whole_band(filter: Filter, axis: Axis, order: int) -> Band:
    mean, slope, *_ = _all_cells(filter, axis)
    return (mean, slope)[order] if order < 2 else differentiated(filter.source(axis), mean, order)


@lru_cache(maxsize=64)
def _all_cells(filter: Filter, axis: Axis) -> Cells:
    if filter == CUTOFF:
        raise InputError("the cutoff filter acts on coefficients, in `turbhpc les` only")
    source, width = filter.source(axis), filter.width
    count = axis.size if axis.periodic else axis.size - width + 1
    edges = _edges(axis, count + width)
    if filter.kind == "block":
        mean = Band(np.arange(count), np.ones((count, width)))
    elif filter.kind == "box":
        mean = _box(source, edges, width)
    else:
        mean = _gaussian(source, edges[:-width], edges[width:])
    mean = Band(mean.first, mean.weights / mean.weights.sum(axis=1, keepdims=True))
    positions = position(source, mean.columns)
    centre = (mean.weights * positions).sum(axis=1)
    variance = (mean.weights * (positions - centre[:, None]) ** 2).sum(axis=1)
    slope = differentiated(source, mean)
    return Cells(mean, slope, centre, edges[width:] - edges[:-width], variance)


def position(axis: Axis, index: Array) -> Array:
    turns, within = np.divmod(index, axis.size)
    return axis.points[within] + turns * axis.length


def _index_above(axis: Axis, targets: Array) -> Array:
    turns = np.floor((targets - axis.start) / axis.length).astype(int) * axis.periodic
    return np.searchsorted(axis.points, targets - turns * axis.length) + turns * axis.size


def _edges(axis: Axis, count: int) -> Array:
    """The faces of the grid's cells: half way between points, and on the walls."""
    index = np.arange(count)
    edges = (position(axis, index - 1) + position(axis, index)) / 2
    if not axis.periodic:
        edges[[0, -1]] = axis.start, axis.stop
    return edges


def _run(axis: Axis, first: Array, count: int) -> Array:
    """`count` consecutive indices from each first one, moved inside the walls."""
    if not axis.periodic:
        count = min(count, axis.size)
        first = first.clip(0, axis.size - count)
    return first[..., None] + np.arange(count)


def _banded(axis: Axis, rows: Array, columns: Array, values: Array) -> Band:
    """Sum scattered entries into a band."""
    rows, columns, values = (part.ravel() for part in np.broadcast_arrays(rows, columns, values))
    first = np.full(rows.max() + 1, columns.max())
    np.minimum.at(first, rows, columns)
    run = _run(axis, first, (columns - first[rows]).max() + 1)
    weights = np.zeros(run.shape)
    np.add.at(weights, (rows, columns - run[rows, 0]), values)
    return Band(run[:, 0], weights)


def _box(source: Axis, edges: Array, width: int) -> Band:
    """Integrate a local interpolant exactly, in pieces that end at its points and at the faces."""
    points = position(source, np.arange(*_index_above(source, edges[[0, -1]])))
    ends = np.union1d(edges, points)
    middle, half = (ends[1:] + ends[:-1]) / 2, (ends[1:] - ends[:-1]) / 2
    columns = _run(source, _index_above(source, middle) - STENCIL // 2, STENCIL)
    nodes, quadrature = np.polynomial.legendre.leggauss(STENCIL // 2)
    basis = lagrange_weights(position(source, columns), middle + nodes[:, None] * half)
    integrals = np.einsum("q,p,qpc->pc", quadrature, half, basis)
    grid_cell = np.searchsorted(edges, ends[:-1], side="right") - 1
    anchors = grid_cell[:, None] - np.arange(width)
    piece, offset = np.nonzero((anchors >= 0) & (anchors < len(edges) - width))
    return _banded(source, anchors[piece, offset, None], columns[piece], integrals[piece])


def _gaussian(source: Axis, lower: Array, upper: Array) -> Band:
    """The trapezoid rule: its weights are positive, and on a Gaussian it converges spectrally."""
    middle, deviation = (lower + upper) / 2, (upper - lower) / np.sqrt(12)
    first = _index_above(source, middle - GAUSSIAN_REACH * deviation)
    last = _index_above(source, middle + GAUSSIAN_REACH * deviation)
    columns = _run(source, first, (last - first).max())
    distance = (position(source, columns) - middle[:, None]) / deviation[:, None]
    weights = np.exp(-(distance**2) / 2) * source.spacing[columns % source.size]
    return Band(columns[:, 0], np.where(np.abs(distance) <= GAUSSIAN_REACH, weights, 0))


def differentiated(source: Axis, mean: Band, order: int = 1) -> Band:
    """The filter applied to centred differences of high order."""
    points = np.arange(mean.columns.min(), mean.columns.max() + 1)
    columns = _run(source, points - STENCIL // 2, STENCIL + 1)
    derivative = lagrange_weights(position(source, columns), position(source, points), order)
    at = mean.columns - points[0]
    rows = np.arange(len(at))[:, None, None]
    return _banded(source, rows, columns[at], mean.weights[..., None] * derivative[at])
