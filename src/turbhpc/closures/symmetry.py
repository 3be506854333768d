"""The reflections and exchanges of axes that a grid and gravity leave, and tied weights."""

import itertools
from typing import NamedTuple

import numpy as np

from turbhpc.errors import InputError, suggestion
from turbhpc.grid.domain import Domain
from turbhpc.grid.lagrange import Array


def vertical_axis(domain: Domain, name: str | None) -> int | None:
    """The axis that `closure.vertical` stands for."""
    if name is None:
        walled = domain.walled
        return walled[0] if len(walled) == 1 else domain.dimension - 1
    if name and name not in domain.axis_names:
        raise InputError(f"closure.vertical: no axis '{name}'{suggestion(name, domain.axis_names)}")
    return domain.axis_names.index(name) if name else None


class Action(NamedTuple):
    """Symmetry g sends entry i of a list of numbers to place[g, i], times sign[g, i]."""

    place: Array
    sign: Array

    @property
    def size(self) -> int:
        return self.place.shape[1]

    def times(self, inner: "Action") -> "Action":
        """The action on a flattened table whose rows follow this one and columns `inner`."""
        place = self.place[:, :, None] * inner.size + inner.place[:, None]
        sign = self.sign[:, :, None] * inner.sign[:, None]
        return Action(place.reshape(len(place), -1), sign.reshape(len(place), -1))

    def then(self, other: "Action") -> "Action":
        """The action on two lists, one after the other."""
        place = np.hstack([self.place, other.place + self.size])
        return Action(place, np.hstack([self.sign, other.sign]))

    def orbits(self) -> tuple[Array, Array]:
        """An unchanging list is free[index] * sign. No entry may go to its own negative."""
        lowest, entries = self.place.argmin(axis=0), np.arange(self.size)
        index = np.unique(self.place[lowest, entries], return_inverse=True)[1]
        return index, self.sign[lowest, entries]

    def summed(self, values: Array) -> Array:
        """The sum of a list's images, which no symmetry changes."""
        return np.bincount(self.place.ravel(), (self.sign * values).ravel())

    def symmetrised(self, matrix: Array) -> Array:
        """The mean of a covariance over the symmetries."""
        parts = zip(self.place, self.sign, strict=True)
        return np.mean([matrix[np.ix_(at, at)] * np.outer(sign, sign) for at, sign in parts], 0)


class Group:
    """8 symmetries in 3D and 2 in 2D, or without gravity 48 and 8."""

    def __init__(self, dimension: int, vertical: int | None) -> None:
        members = [
            (order, signs)
            for order in itertools.permutations(range(dimension))
            for signs in itertools.product((1, -1), repeat=dimension)
            if vertical is None or (order[vertical], signs[vertical]) == (vertical, 1)
        ]
        self.order = len(members)
        self.vector = Action(*map(np.array, zip(*members, strict=True)))
        self.lengths = Action(self.vector.place, np.abs(self.vector.sign))
        """The action on one unsigned number for each axis."""
        self._matrices = np.eye(dimension, dtype=int)[self.vector.place].swapaxes(1, 2)
        self._matrices *= self.vector.sign[:, None]

    def scalars(self, count: int = 1) -> Action:
        return self._unsigned(np.tile(np.arange(count), (self.order, 1)))

    def tensor(self, rank: int) -> Action:
        return self.scalars() if rank == 0 else self.vector.times(self.tensor(rank - 1))

    def cells(self, stencil: int) -> Action:
        shape = (stencil,) * self.vector.size
        moved = self._matrices @ (np.indices(shape).reshape(len(shape), -1) - stencil // 2)
        cells = tuple(moved.swapaxes(0, 1) + stencil // 2)
        return self._unsigned(np.asarray(np.ravel_multi_index(cells, shape)))

    def units(self, count: int) -> Action:
        """At least `count` hidden units, which are only shuffled, so any activation will do."""
        products = self._matrices[:, None] @ self._matrices
        table = (products[:, :, None] == self._matrices).all(axis=(3, 4)).argmax(axis=2)
        return self.scalars(-(-count // self.order)).times(self._unsigned(table))

    @staticmethod
    def _unsigned(place: Array) -> Action:
        return Action(place, np.ones_like(place))
