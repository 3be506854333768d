"""Project products of a block's arrays onto separable windows. The blocks' results add."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from turbhpc.grid.domain import Box
from turbhpc.grid.lagrange import Array
from turbhpc.projection.kernel import TILE, contract_first_axis

Key = TypeVar("Key", bound=Hashable)

# Points across the first axis that are handled at once: short enough to stay in the cache.
CHUNK = 192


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
        self._windows = int(np.prod(lattice.shape))
        self._count = len(integrals)
        self._dimension = len(lattice.weights)
        weights = self._in_three_axes(lattice.weights, np.ones((len(lattice.weights[0]), 1, 1, 1)))
        if self._dimension == 1:
            weights = [weights[0][:1], weights[1][:1], weights[2].swapaxes(0, 1)]
        number = {key: index for index, key in enumerate(self.keys)}
        # Linear terms are few but go to high orders, so they get a pass of their own.
        self._passes = []
        for linear in (True, False):
            members = {
                row: (tuple(number[key] for key in product), self._in_three_axes(orders, 0))
                for row, (product, orders) in enumerate(integrals)
                if (len(product) == 1) == linear
            }
            if members:
                self._passes.append(_Pass(weights, members))

    def _in_three_axes(self, per_axis: Sequence, filler: object) -> list:
        """A 2D grid is handled as (x, 1, z) and a 1D one as (1, 1, x)."""
        if self._dimension == 1:
            return [filler, filler, per_axis[0]]
        return [per_axis[0], filler, per_axis[1]] if self._dimension == 2 else list(per_axis)

    def __call__(self, arrays: Sequence[Array], box: Box) -> Array:
        """The integrals (integral, window) over one box, from its arrays in the order of `keys`."""
        result = np.zeros((self._count, self._windows))
        shape = tuple(map(len, box))
        if 0 in shape:
            return result
        # The kernel reads raw memory, so nothing else may reach it.
        arrays = [np.ascontiguousarray(np.broadcast_to(a, shape), np.float64) for a in arrays]
        addresses = np.array([array.ctypes.data for array in arrays] + [0])
        for one_pass in self._passes:
            result[one_pass.rows] = one_pass.run(addresses, self._in_three_axes(box, range(1)))
        return result


class _Pass:
    def __init__(
        self, weights: Sequence[Array], members: dict[int, tuple[tuple[int, ...], list[int]]]
    ) -> None:
        self.rows = list(members)
        slots = sorted({(product, orders[0]) for product, orders in members.values()})
        products, counts = _runs([product for product, _ in slots])
        degree = max(map(len, products))
        self._products = np.array([[*p, *[-1] * (degree + 1 - len(p))] for p in products])
        self._slot_bounds = np.cumsum([0, *counts])
        self._slot_orders = np.array([order for _, order in slots])
        slot_number = {slot: index for index, slot in enumerate(slots)}
        picks = [(slot_number[p, orders[0]], *orders[1:]) for p, orders in members.values()]
        self._picks = np.array(picks).T
        self._weights = [weights[0][:, 0]] + [
            weights[axis][:, :, : self._picks[axis].max() + 1] for axis in (1, 2)
        ]
        self._local: dict[tuple[range, ...], tuple[Array, ...]] = {}

    def _weights_on(self, box: tuple[range, ...]) -> tuple[Array, ...]:
        if box not in self._local:
            x, y, z = (w[..., r.start : r.stop] for w, r in zip(self._weights, box, strict=True))
            x = np.pad(x, [(0, 0), (0, 0), (0, -x.shape[-1] % TILE)])
            covered = x.reshape(*x.shape[:2], -1, TILE).any(axis=(1, 3)).T.copy()
            y, z = (w.reshape(len(w), -1, w.shape[-1]) for w in (y, z))
            self._local[box] = (x, covered, y[:, None].copy(), z.swapaxes(1, 2).copy())
        return self._local[box]

    def run(self, addresses: Array, box: Sequence[range]) -> Array:
        x, covered, y, z = self._weights_on(tuple(box))
        nx, ny, nz = map(len, box)
        windows, slots = len(x), len(self._slot_orders)
        products = addresses[self._products]
        lines = max(1, CHUNK // nz)
        piece = -(-nz // -(-nz // CHUNK))
        buffer = np.empty(windows * slots * min(lines, ny) * piece)
        across = np.zeros((windows, slots, ny, z.shape[2]))
        for line in range(0, ny, lines):
            for start in range(0, nz, piece):
                shape = (min(lines, ny - line), min(piece, nz - start))
                out = buffer[: windows * slots * shape[0] * shape[1]].reshape(windows, slots, -1)
                contract_first_axis(
                    products, self._slot_bounds, self._slot_orders, x, covered,
                    (nx, ny * nz), line * nz + start, out,
                )  # fmt: skip
                part = out.reshape(windows, -1, shape[1]) @ z[:, start : start + shape[1]]
                across[:, :, line : line + shape[0]] += part.reshape(windows, slots, shape[0], -1)
        total = y @ across if ny > 1 else y * across
        total = total.reshape(
            windows, slots, *self._weights[1].shape[1:3], -1, self._weights[2].shape[2]
        )
        slot, y_order, z_order = self._picks
        return total[:, slot, :, y_order, :, z_order].reshape(len(self.rows), -1)


def _runs(values: list[Key]) -> tuple[list[Key], list[int]]:
    distinct = list(dict.fromkeys(values))
    return distinct, [values.count(value) for value in distinct]
