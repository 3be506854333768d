"""The weak-form integrals in run.h5, and the columns of any term that they add up to."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import h5py
import numpy as np

from turbhpc.errors import UnsupportedError
from turbhpc.grid.domain import Component, Domain, Factor
from turbhpc.grid.lagrange import Array
from turbhpc.terms import Integral

Combination = dict[Integral, float]

ROUND_OFF = 1e-15
# The smoothing of a test function on a spectral axis is like a window of this width.
NARROWEST = 17
# In correlation scales. The test function is above half its peak over 0.3 of the window's width.
WIDEST = 32

_PER_ROW = ("window", "start", "stop", "duration", "step")
_PER_WINDOW = ("first", "width", "power")


class Columns(NamedTuple):
    """Arrays (row, column): the integrals, a sample of their noise, and their round-off."""

    values: Array
    noise: Array
    round_off: Array


def save_rows(
    group: h5py.Group,
    integrals: Sequence[Integral],
    rows: dict[str, Array],
    windows: dict[str, Array],
) -> None:
    if not rows:
        return
    group["integrals"] = json.dumps(integrals, separators=(",", ":"))
    group["values"] = rows["values"]
    # Noise needs few digits, but its range in physical units may exceed that of float32.
    scale = np.maximum(np.abs(rows["noise"]).max(axis=0), np.finfo(float).tiny)
    group["noise"], group["noise_scale"] = (rows["noise"] / scale).astype(np.float32), scale
    for key in _PER_ROW:
        group[key] = rows[key]
    for key in _PER_WINDOW:
        group[key] = windows[key]


class Rows:
    """One row for each window in space and time. `first` and `width` are (row, axis)."""

    def __init__(
        self, group: h5py.Group, domain: Domain, scales: dict[str, Any] | None = None
    ) -> None:
        """`scales` are the flow's correlation scales. Windows far wider than those are left out."""
        if "values" not in group:
            raise UnsupportedError("no frame was analysed, so there is no window")
        self.domain = domain
        self.integrals = {
            _integral(*entry): index
            for index, entry in enumerate(json.loads(group["integrals"][()]))
        }
        keep = _within_scales(group, domain, scales)
        ones = np.ones((np.count_nonzero(keep), 1))
        self._values = np.hstack([group["values"][()][keep], ones])
        self._noise = np.hstack([group["noise"][()][keep] * group["noise_scale"][()], 0 * ones])
        per_row = (group[key][()][keep] for key in _PER_ROW)
        self.window, self.start, self.stop, self.duration, self.step = per_row
        self.first, self.width, self.power = (group[key][()][self.window] for key in _PER_WINDOW)
        if not any(map(self._is_noisy, domain.components)):
            self._noise[:] = 0

    def _is_noisy(self, component: Component) -> bool:
        """Whether the noise rows show noise. In clean data they show the flow's fastest part."""
        values, noise, _ = (array[:, 0] for array in self.plain(component))
        # White noise averages to a Gaussian that shrinks as the root of the window's volume.
        sizes = [*np.hypot(self.width, NARROWEST).T, self.duration]
        levelled = noise**2 * np.prod(sizes, axis=0)
        if not noise.any() or np.mean((levelled / levelled.mean()) ** 2) > 5:
            return False
        # The flow's fastest part leaks in at the edge of the band, which a rate magnifies.
        none = (0,) * self.domain.dimension
        rate = {Integral((Factor(component, none),), none, 1): 1.0}
        magnified = self.columns([rate]).noise[:, 0] * (self.stop - self.start) / 2
        if np.linalg.norm(magnified / np.sqrt(self.power + 1)) > 1.4 * np.linalg.norm(noise):
            return False
        for size in sizes:
            _, labels, counts = np.unique(size, return_inverse=True, return_counts=True)
            levels = (np.bincount(labels, levelled) / counts)[counts >= counts.max() / 8]
            if levels.max() > 2.5 * levels.min():
                return False
        # If frames are too far apart to resemble each other, all of the flow passes for noise.
        _, same, counts = np.unique(self.window, return_inverse=True, return_counts=True)
        change = values - (np.bincount(same, values) / counts)[same]
        repeats = len(self) - len(counts)
        return not repeats or np.mean(noise**2) < 0.3 * np.sum(change**2) / repeats

    def __len__(self) -> int:
        return len(self._values)

    @property
    def spans_time(self) -> bool:
        """False if the rows are instants, from which no time derivative follows."""
        return bool(self.duration.any())

    @cached_property
    def longest_step(self) -> float:
        """The solver's step or, where that is unknown, the time between frames."""
        between_frames = (self.stop - self.start) / np.maximum(self.duration, 1)
        return float(np.where(np.isnan(self.step), between_frames, self.step).max())

    def holds(self, combination: Combination) -> bool:
        stored = all(i in self.integrals for i, value in combination.items() if i.product and value)
        timed = any(i.time or any(f.time for f in i.product) for i in combination)
        return stored and (self.spans_time or not timed)

    def columns(self, combinations: Sequence[Combination]) -> Columns:
        used, matrix = self._recipe(combinations)
        return Columns(
            self._values[:, used] @ matrix,
            self._noise[:, used] @ matrix,
            ROUND_OFF * self._scales[:, used] @ abs(matrix),
        )

    def parts(self, combinations: Sequence[Combination]) -> Array:
        """What the columns would be if none of their integrals cancelled."""
        used, matrix = self._recipe(combinations)
        return abs(self._values[:, used]) @ abs(matrix)

    def plain(self, component: Component) -> Columns:
        """The mean of a component over each window."""
        none = (0,) * self.domain.dimension
        return self.columns([{Integral((Factor(component, none),), none, 0): 1.0}])

    def _recipe(self, combinations: Sequence[Combination]) -> tuple[Array, Array]:
        """The integrals in use, of which the last may be the constant 1, and their amounts."""
        matrix = np.zeros((self._values.shape[1], len(combinations)))
        for column, combination in enumerate(combinations):
            for integral, value in combination.items():
                if integral.product and value:
                    matrix[self.integrals[integral], column] += value
                elif not integral.time and not any(integral.space):
                    matrix[-1, column] += value
        used = np.flatnonzero(matrix.any(axis=1))
        return used, matrix[used]

    @cached_property
    def _scales(self) -> Array:
        """Each integral's size if its fields varied across the window. Round-off follows it."""
        sizes: dict[str, float] = {}
        none = (0,) * self.domain.dimension
        for integral, index in self.integrals.items():
            if len(integral.product) == 1 and (integral.space, integral.time) == (none, 0):
                name = integral.product[0].component.field
                sizes[name] = max(sizes.get(name, 0.0), np.abs(self._values[:, index]).max())
        lengths = [self._lengths(along) for along in range(self.domain.dimension)]
        lengths.append(np.where(self.duration > 0, self.stop - self.start, 1.0))
        orders = np.zeros((self._values.shape[1], len(lengths)))
        amplitudes = np.ones(len(orders))
        for (product, space, time), index in self.integrals.items():
            orders[index] = np.sum([(*space, time), *((*f.space, f.time) for f in product)], axis=0)
            amplitudes[index] = np.prod([sizes.get(f.component.field, 1.0) for f in product])
        return np.exp(np.log(8 / np.array(lengths).T) @ orders.T) * amplitudes

    def _lengths(self, along: int) -> Array:
        axis = self.domain.axes[along]
        edges = np.cumsum(np.r_[0, np.tile(axis.spacing, 2)])
        return edges[self.first[:, along] + self.width[:, along]] - edges[self.first[:, along]]


def _within_scales(group: h5py.Group, domain: Domain, scales: dict[str, Any] | None) -> Array:
    """A window many correlation lengths or times wide averages the signal away.

    The narrowest rung of each ladder always stays, and so does every window if few would be left.
    """
    keep = np.ones(len(group["window"]), bool)
    if not scales:
        return keep
    widths = group["width"][()][group["window"][()]]
    for name, width in zip(domain.axis_names, widths.T, strict=True):
        keep &= (width <= WIDEST * (scales["points"][name] or np.inf)) | (width == width.min())
    lengths, duration = group["stop"][()] - group["start"][()], group["duration"][()]
    keep &= (lengths <= WIDEST * (scales["time"] or np.inf)) | (duration == duration.min())
    return keep | (keep.mean() < 0.25)


def _integral(product: list, space: list[int], time: int) -> Integral:
    factors = (Factor(Component(name, tuple(i)), tuple(s), t) for (name, i), s, t in product)
    return Integral(tuple(factors), tuple(space), time)
