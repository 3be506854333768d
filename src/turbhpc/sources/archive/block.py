"""A Block over any function that reads boxes: a whole frame, or a slab with a halo."""

import dataclasses
from collections.abc import Callable, Collection, Sequence

import numpy as np

from turbhpc.grid.axes import STENCIL, Axis, TabulatedAxis
from turbhpc.grid.domain import Box, Component, Domain, box_slices, whole
from turbhpc.grid.frames import derivatives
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
        self._values: dict[Component, Array] = {}
        self._stored: dict[Component, Array] = {}
        # Local derivatives drop the halo, and spectral ones enlarge the array.
        spectral = [axis.fine is not axis for axis in self._axes]
        self._sequence = sorted(range(len(spectral)), key=lambda along: (spectral[along], -along))

    def hold(self, component: Component) -> None:
        """Read the box and its halo now, from a source that is about to move on."""
        self._values[component] = self._held_values(component)

    def stored(self, component: Component) -> Array:
        """The coefficients of the box and its halo. Later calls do not read again."""
        if component not in self._stored:
            array = self._held_values(component)
            for along in self._sequence:
                array = self._axes[along].coefficients(array, along)
            self._stored[component] = array
        return self._stored[component]

    def evaluate(self, stored: Array, orders: Sequence[tuple[int, ...]]) -> list[Array]:
        return [
            *map(np.ascontiguousarray, derivatives(stored, orders, self._sequence, self._refine))
        ]

    def _held_values(self, component: Component) -> Array:
        if component in self._values:
            return self._values[component]
        return np.ascontiguousarray(self._read(component, self._held), dtype=float)

    def fetch(self, component: Component, box: Box, fine: bool = False) -> np.ndarray:
        if fine:
            values = self._fetch_fine(component, box)
        elif component in self._values and all(map(_contains, self._held, box)):
            values = self._values[component][box_slices(tuple(map(_within, self._held, box)))]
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
        if len(cells) == axis.size or not isinstance(axis, TabulatedAxis):
            return axis.synthesise(values, along, order)
        if order == 0 or not cells:
            return values.take(_within(held, cells), along)
        return axis.derivative(values, along, order, cells, held)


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
