"""A regression's rows: columns, their noise, and the groups that rows fall into."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from turbhpc.discovery.rows import Combination, Rows
from turbhpc.grid.lagrange import Array

STRIPS = 8
BANDS = 6
EPOCHS = 6
# A smaller group could be fitted exactly, and would then get all the weight.
FEWEST_IN_GROUP = 24


@dataclass(frozen=True)
class Groups:
    """Labels from 0, one for each row.

    `strips` and `epochs` are nearly independent samples of the flow. `bands` are heights above a
    wall, `sizes` the widths on each axis and the duration, and `kind` the test function's form.
    """

    strips: Array
    epochs: Array
    bands: tuple[Array, ...]
    sizes: tuple[Array, ...]
    kind: Array

    @classmethod
    def of(cls, rows: Rows) -> "Groups":
        axes = rows.domain.axes
        centres = (rows.first + rows.width / 2) % [axis.size for axis in axes]
        along = next((index for index, axis in enumerate(axes) if axis.periodic), 0)
        walled = rows.domain.walled
        return cls(
            strips=_quantiles(centres[:, along], STRIPS),
            epochs=_labels(_quantiles(rows.start + rows.stop, EPOCHS)),
            bands=tuple(_labels(_quantiles(centres[:, index], BANDS)) for index in walled),
            sizes=tuple(_labels(size) for size in [*rows.width.T, rows.duration, rows.power]),
            kind=np.zeros(len(rows), int),
        )

    def take(self, index: Array, kind: Array) -> "Groups":
        bands, sizes = (tuple(labels[index] for labels in v) for v in (self.bands, self.sizes))
        return Groups(self.strips[index], self.epochs[index], bands, sizes, kind)


def _quantiles(values: Array, count: int) -> Array:
    edges = np.quantile(values, np.arange(1, count) / count)
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]


def _labels(values: Array) -> Array:
    _, labels, counts = np.unique(values, return_inverse=True, return_counts=True)
    merged = np.where(counts[labels] < FEWEST_IN_GROUP, counts.argmax(), labels)
    return np.unique(merged, return_inverse=True)[1]


def group_rms(values: Array, labels: Array) -> Array:
    """The root mean square of each group, for one column or for (row, column)."""
    members = labels == np.arange(labels.max() + 1)[:, None]
    return np.sqrt((members @ values**2).T / np.maximum(members.sum(axis=1), 1)).T


@dataclass(frozen=True)
class System:
    """Arrays (row, column). `window` gives each row's number in Rows.

    Rows with the same `place` have the same test function in space, at different times.
    """

    values: Array
    noise: Array
    round_off: Array
    groups: Groups
    window: Array
    place: Array

    @classmethod
    def build(
        cls, rows: Rows, tests: Sequence[Sequence[Combination]], kinds: Sequence[int], scale: Array
    ) -> "System":
        """Stack the rows of several test functions, each with one combination for every column."""
        stacked = zip(*(rows.columns(combinations) for combinations in tests), strict=True)
        values, noise, round_off = (
            np.asfortranarray(np.vstack([array * scale for array in arrays])) for arrays in stacked
        )
        window = np.tile(np.arange(len(rows)), len(tests))
        kind = np.repeat(kinds, len(rows))
        place = (rows.window * len(tests) + np.arange(len(tests))[:, None]).ravel()
        return cls(values, noise, round_off, Groups.of(rows).take(window, kind), window, place)

    def __len__(self) -> int:
        return len(self.values)

    def of_kind(self, kind: int) -> "System":
        return self.where(self.groups.kind == kind)

    def where(self, mask: Array) -> "System":
        values, noise, round_off = (np.asfortranarray(a[mask]) for a in self._arrays)
        kind = np.unique(self.groups.kind[mask], return_inverse=True)[1]
        return System(
            values,
            noise,
            round_off,
            self.groups.take(mask, kind),
            self.window[mask],
            self.place[mask],
        )

    def with_sum(self, columns: Sequence[int], coefficients: Array) -> "System":
        """The same with one more column: a fixed combination of others."""
        weights = (coefficients, coefficients, np.abs(coefficients))
        values, noise, round_off = (
            np.asfortranarray(np.column_stack([array, array[:, columns] @ weight]))
            for array, weight in zip(self._arrays, weights, strict=True)
        )
        return replace(self, values=values, noise=noise, round_off=round_off)

    @property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return self.values, self.noise, self.round_off

    def weights_for(self, errors: Array) -> Array:
        """1 / the expected error of each row, modelled as one factor for each of its groups."""
        groups = self.groups
        squares = (errors / max(np.abs(errors).max(), np.finfo(float).tiny)) ** 2 + 1e-60
        variance = np.ones(len(self))
        for _ in range(3):
            for family in (*groups.sizes, *groups.bands, groups.epochs):
                labels = 2 * family + groups.kind
                counts = np.maximum(np.bincount(labels), 1)
                variance *= (np.bincount(labels, squares / variance) / counts)[labels]
        return np.sqrt(variance.min() / variance)

    def first_weights(self, columns: Sequence[int]) -> Array:
        """Before any relation is known, give each size of window an equal say.

        In noise, weight as if every column took part, so that windows count where all are resolved.
        """
        values, noise = self.values[:, columns], self.noise[:, columns]
        weights = np.ones(len(self))
        for labels in (self.groups.kind, *self.groups.sizes):
            rms = group_rms(values * weights[:, None], labels)
            usable = (rms > 0).all(axis=0)
            if usable.any():
                weights /= np.median(rms[:, usable] / rms[:, usable].max(axis=0), axis=1)[labels]
        for _ in range(3 if noise.any() else 0):
            total, noisy = weights**2 @ values**2, weights**2 @ noise**2
            signal = np.maximum(total - noisy, 0.3 * noisy) + 1e-300
            weights = self.weights_for(np.sqrt(noise**2 @ (1 / signal)))
        return weights

    def factor(self, weights: Array, columns: Sequence[int]) -> Array:
        """The triangular factor of the weighted columns, which stands in for their rows."""
        return triangular_factor(self.values[:, columns] * weights[:, None])


def triangular_factor(matrix: Array) -> Array:
    return qr(matrix, mode="raw", overwrite_a=True, check_finite=False)[1]
