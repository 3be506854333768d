"""Project products of a block's arrays onto separable windows. The blocks' results add."""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from turbhpc.compiled.lanes import LANES
from turbhpc.compiled.memory import aligned, reusable
from turbhpc.grid.domain import Box, box_shape
from turbhpc.grid.lagrange import Array
from turbhpc.projection.kernel import COLUMNS, ROWS, Recipe, Scratch, Weights, project

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Lattice:
    """Windows that share work: every first-axis window has its own small lattice across it.

    `weights[axis]` has shape (first-axis windows, windows on this axis, orders, points), with one
    window on the first axis itself. A window is one choice per axis, numbered in C order.
    """

    weights: tuple[Array, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.weights[0]), *(weights.shape[1] for weights in self.weights[1:]))

    def sums(self, orders: Sequence[int]) -> Array:
        """What every window makes of the constant 1."""
        total = np.ones((len(self.weights[0]), 1))
        for weights, order in zip(self.weights, orders, strict=True):
            total = (total[:, :, None] * weights[:, None, :, order].sum(-1)).reshape(len(total), -1)
        return total.ravel()


class Projector(Generic[Key]):
    """A plan for fixed integrals: each is (the keys of a product's arrays, an order per axis)."""

    def __init__(
        self, lattice: Lattice, integrals: Sequence[tuple[tuple[Key, ...], tuple[int, ...]]]
    ) -> None:
        self.keys = list(dict.fromkeys(key for product, _ in integrals for key in product))
        self._weights = _in_three_axes(lattice.weights, np.ones((lattice.shape[0], 1, 1, 1)))
        number = {key: index for index, key in enumerate(self.keys)}
        self._recipe, self._places = _plan(
            [(tuple(map(number.__getitem__, p)), *_in_three_axes(o, 0)) for p, o in integrals],
            *(weights.shape[1] for weights in self._weights[1:]),
        )
        self._local: dict[Box, Weights] = {}

    def __call__(self, arrays: Sequence[Array], box: Box) -> Array:
        """The integrals (integral, window) over one box, from its arrays in the order of `keys`."""
        recipe, (windows, across) = self._recipe, self._weights[1].shape[:2]
        out = reusable(windows, len(recipe.picks), across, LANES)
        out.fill(0)
        if all(box):
            # The kernel reads raw memory, so nothing else may reach it.
            if len(arrays) != len(self.keys):
                raise ValueError(f"{len(arrays)} arrays were given for {len(self.keys)} keys")
            arrays = [_readable(array, box_shape(box)) for array in arrays]
            addresses = np.array([array.ctypes.data for array in arrays], np.int64)
            box = tuple(_in_three_axes(box, range(1)))
            weights = self._weights_on(box)
            work = Scratch(
                np.empty(COLUMNS, np.int64),
                reusable(len(arrays), ROWS, COLUMNS),
                reusable(
                    weights.entries[:, 1].max(initial=0) + 1, len(recipe.slot_orders), COLUMNS
                ),
                reusable(windows, len(recipe.part_slots), LANES),
            )
            work.columns.fill(0)
            work.parts.fill(0)
            project(addresses, box_shape(box), recipe, weights, work, out)
        return out.reshape(windows, -1).take(self._places, 1).reshape(-1, self._places.shape[-1]).T

    def _weights_on(self, box: Box) -> Weights:
        if box not in self._local:
            pairs = zip(self._weights, box, strict=True)
            first, middle, last = (weights[..., r.start : r.stop] for weights, r in pairs)
            self._local[box] = Weights(
                *_tiled(first[:, 0, : self._recipe.slot_orders.max() + 1]),
                np.ascontiguousarray(middle.transpose(0, 3, 2, 1), np.float64),
                _in_strips(last, len(self._recipe.part_bounds) - 1),
            )
        return self._local[box]


def _in_three_axes(per_axis: Sequence, filler: object) -> list:
    """A 2D grid is handled as (x, 1, z) and a 1D one as (x, 1, 1)."""
    return [per_axis[0], *[filler] * (3 - len(per_axis)), *per_axis[1:]]


def _readable(array: Array, shape: tuple[int, ...]) -> Array:
    whole = array if array.shape == shape else np.broadcast_to(array, shape)
    return np.ascontiguousarray(whole, np.float64)


def _plan(
    integrals: Sequence[tuple], middle_windows: int, last_windows: int
) -> tuple[Recipe, Array]:
    """From each integral's product and three orders: the recipe, and where its results land.

    Along the last axis, the weights of every order and window are laid across groups of lanes.
    """
    slots = _numbered((product, order) for product, order, _, _ in integrals)
    products = _numbered(product for product, _ in slots)
    needs = [
        [
            (*divmod(last * last_windows + window, LANES), slots[product, first], middle)
            for product, first, middle, last in integrals
        ]
        for window in range(last_windows)
    ]
    parts = _numbered((group, slot) for row in needs for group, _, slot, _ in row)
    picks = _numbered((parts[group, slot], order) for row in needs for group, _, slot, order in row)
    places = [
        [
            picks[parts[group, slot], order] * middle_windows * LANES + lane
            for group, lane, slot, order in row
        ]
        for row in needs
    ]
    degree = max(map(len, products))
    recipe = Recipe(
        np.array([[*product, *[-1] * (degree + 1 - len(product))] for product in products]),
        _bounds([products[product] for product, _ in slots]),
        np.array([order for _, order in slots]),
        _bounds([group for group, _ in parts]),
        np.array([slot for _, slot in parts]),
        np.array(list(picks)),
    )
    return recipe, LANES * np.arange(middle_windows)[:, None, None] + places


def _numbered(values: Iterable[tuple]) -> dict[tuple, int]:
    return {value: index for index, value in enumerate(sorted(set(values)))}


def _bounds(ascending: Sequence[int] | Array, count: int = 0) -> Array:
    return np.r_[0, np.bincount(ascending, minlength=count).cumsum()]


def _tiled(weights: Array) -> tuple[Array, Array, Array]:
    """From (window, order, row): the entries of each tile, and their weights."""
    padded = np.pad(weights, [(0, 0), (0, 0), (0, -weights.shape[-1] % ROWS)])
    tiles = padded.reshape(*weights.shape[:2], -1, ROWS)
    covered = tiles.any(axis=(1, 3)).T
    tile, window = np.nonzero(covered)
    leaves = tile == len(covered) - 1 - covered[::-1].argmax(axis=0)[window]
    places = np.empty_like(window)
    # A window takes the place of one that has been left, so that those in use stay in the cache.
    held: dict[int, int] = {}
    free: list[int] = []
    bounds = _bounds(tile, tiles.shape[2])
    for low, high in itertools.pairwise(bounds.tolist()):
        for entry, number in enumerate(window[low:high].tolist(), low):
            if number not in held:
                held[number] = free.pop() if free else len(held)
            places[entry] = held[number]
        free += map(held.pop, window[low:high][leaves[low:high]].tolist())
    entries = np.stack([window, places, leaves], axis=1)
    return bounds, entries, np.ascontiguousarray(tiles[window, :, tile], np.float64)


def _in_strips(weights: Array, groups: int) -> Array:
    """From (window, window along this axis, order, column), as `Weights.last`."""
    windows, columns = len(weights), weights.shape[-1]
    flat = weights.swapaxes(1, 2).reshape(windows, -1, columns)[:, : groups * LANES]
    padded = np.pad(flat, [(0, 0), (0, groups * LANES - flat.shape[1]), (0, -columns % COLUMNS)])
    strips = padded.reshape(windows, groups, LANES, -1, COLUMNS).transpose(0, 3, 1, 4, 2)
    result = aligned(*strips.shape)
    result[...] = strips
    return result
