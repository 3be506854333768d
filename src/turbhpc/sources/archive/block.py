"""A Block over any function that reads boxes: a whole frame, or a slab with a halo."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache

import numpy as np

from turbhpc.grid.axes import STENCIL, Axis, FourierAxis, TabulatedAxis, apply_matrix
from turbhpc.grid.domain import Box, Component, Domain, box_slices, whole
from turbhpc.grid.lagrange import Array

Reader = Callable[[Component, Box], np.ndarray]

_HALO = STENCIL // 2 + 1


def cut_along(domain: Domain, cut: Collection[int]) -> Domain:
    """The domain as blocks that are cut along these axes see it: with local interpolants there."""
    axes = (_tabulated(axis) if index in cut else axis for index, axis in enumerate(domain.axes))
    return dataclasses.replace(domain, axes=tuple(axes))


def _tabulated(axis: Axis) -> TabulatedAxis:
    table = tuple(axis.points.tolist())
    return TabulatedAxis(axis.name, axis.size, axis.start, axis.stop, table, axis.periodic)


class ReadBlock:
    """`box` of one frame, read on first use. `domain` comes from `cut_along` if the box is cut."""

    def __init__(self, domain: Domain, read: Reader, box: Box | None = None) -> None:
        self._axes, self._read = domain.axes, read
        self.box = whole(domain.shape) if box is None else box
        self.fine_box = tuple(
            cells if axis.fine is axis else range(axis.fine.size)
            for axis, cells in zip(self._axes, self.box, strict=True)
        )
        self._held = tuple(map(_with_halo, self._axes, self.box))
        self._stored: dict[Component, Array] = {}
        # An FFT costs more per point than a matrix product, so it goes before the array has grown.
        self._sequence = sorted(
            range(len(self.box)), key=lambda along: not isinstance(self._axes[along], FourierAxis)
        )

    def stored(self, component: Component) -> Array:
        """The values on the box and its halo. Later calls do not read again."""
        if component not in self._stored:
            values = self._read(component, self._held)
            self._stored[component] = np.ascontiguousarray(values, dtype=float)
        return self._stored[component]

    def evaluate(self, stored: Array, orders: Sequence[tuple[int, ...]]) -> list[Array]:
        # Derivatives that agree along the first axes share those transforms.
        partial: dict[tuple[int, ...], Array] = {(): stored}
        results = []
        for order in orders:
            done: tuple[int, ...] = ()
            for along in self._sequence:
                before, done = done, (*done, order[along])
                if done not in partial:
                    partial[done] = self._refine(partial[before], along, order[along])
            results.append(np.ascontiguousarray(partial[done]))
        return results

    def fetch(self, component: Component, box: Box, fine: bool = False) -> np.ndarray:
        if fine:
            values = self._fetch_fine(component, box)
        elif component in self._stored and all(map(_contains, self._held, box)):
            values = self._stored[component][box_slices(tuple(map(_within, self._held, box)))]
        else:
            values = self._read(component, box).view()
        values.flags.writeable = False
        return values

    def _fetch_fine(self, component: Component, box: Box) -> Array:
        pairs = list(zip(self._axes, box, strict=True))
        coarse = tuple(cells if axis.fine is axis else range(axis.size) for axis, cells in pairs)
        values = np.asarray(self.fetch(component, coarse), dtype=float)
        for along, (axis, cells) in enumerate(pairs):
            if axis.fine is not axis:
                values = axis.refine(values, along).take(cells, along, mode="wrap")
        return values

    def _refine(self, values: Array, along: int, order: int) -> Array:
        axis, cells, held = self._axes[along], self.box[along], self._held[along]
        if len(cells) == axis.size:
            return axis.refine(values, along, order)
        if order == 0 or not cells:
            return values.take(_within(held, cells), along)
        return apply_matrix(_slab_derivative(axis, cells, held, order), values, along)


def _with_halo(axis: Axis, cells: range) -> range:
    if not cells:
        return cells
    first, stop = cells.start - _HALO, cells.stop + _HALO
    if axis.periodic:
        return range(first, stop) if stop - first < axis.size else range(axis.size)
    # Next to a wall the stencil keeps its width and leans inwards.
    width = STENCIL + 1
    return range(max(0, min(first, axis.size - width)), min(axis.size, max(stop, width)))


def _contains(outer: range, inner: range) -> bool:
    return outer.start <= inner.start and inner.stop <= outer.stop


def _within(outer: range, inner: range) -> range:
    return range(inner.start - outer.start, inner.stop - outer.start)


@lru_cache(maxsize=256)
def _slab_derivative(axis: Axis, cells: range, held: range, order: int) -> Array:
    rows = axis.interpolation(axis.points[cells.start : cells.stop], order)
    return rows.take(held, axis=1, mode="wrap")
