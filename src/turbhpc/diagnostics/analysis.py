"""The verdict as an analysis: gather lines and gradient sums, average their spectra, then judge."""

import functools
import math
from collections import defaultdict
from typing import Any, NamedTuple

import h5py
import numpy as np

from turbhpc.diagnostics.history import History
from turbhpc.diagnostics.lines import Lines, field_slices, on_own_grid, plain_factors, spread
from turbhpc.diagnostics.picture import MOST_FIELDS, MOST_POINTS, Patch, Plane
from turbhpc.diagnostics.spectra import energy_spectrum, grid_scale_flatness, regions, tau_energies
from turbhpc.diagnostics.verdict import judge
from turbhpc.grid.axes import ChebyshevAxis
from turbhpc.grid.domain import Box, Component, Domain, Factor
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.grid.lagrange import Array
from turbhpc.study import Study

LINES = 32
MOST_FRAMES = 64
# A spectrum of fewer points has no tail to speak of.
FEWEST_POINTS = 8


class Share(NamedTuple):
    """One piece's part of one instant."""

    lines: list[Array]
    """For each axis, (components and then each vector's divergence, line, fine point)."""
    squares: Array
    """For each vector, the volume means of its divergence squared and of its gradient squared."""
    crossings: Array
    """For each vector, the most cells per unit time that it would carry anything across."""
    patches: list[Patch]


class DiagnosticsAnalysis:
    dense = False
    most_bytes = 4 * MOST_FIELDS * MOST_POINTS

    def __init__(self, domain: Domain, study: Study) -> None:
        self.every = study.diagnostics.every
        self._domain, self._seed = domain, study.seed
        self._vectors = [field.name for field in domain.fields if field.rank == 1]
        self._axes = [a for a, axis in enumerate(domain.axes) if axis.size >= FEWEST_POINTS]
        self._history: History[dict[str, Any]] = History(MOST_FRAMES)
        self._plane = Plane(domain, {*study.discovery.known, *study.discovery.profiles})
        self._picture: tuple[float, Array] | None = None

    def reduce(self, frame: Frame) -> Share:
        domain, box = self._domain, frame.block.fine_box
        plain = frame.fine(plain_factors(domain))
        gradients = [frame.fine(_gradient(name, domain.dimension)) for name in self._vectors]
        divergences = [
            functools.reduce(np.add, parts[:: domain.dimension + 1]) for parts in gradients
        ]
        squares = [
            [_mean_square(domain, box, [divergence]), _mean_square(domain, box, gradient)]
            for divergence, gradient in zip(divergences, gradients, strict=True)
        ]
        parts = field_slices(domain)
        timed = self._vectors if frame.stamp.step else []
        return Share(
            [lines.gather([*plain, *divergences], box) for lines in self._lines(frame.stamp)],
            np.array(squares),
            np.array([_crossing_rate(domain, box, plain[parts[name]]) for name in timed]),
            self._plane.gather(plain, box),
        )

    def merge(self, first: Share, second: Share) -> Share:
        return Share(
            [a + b for a, b in zip(first.lines, second.lines, strict=True)],
            first.squares + second.squares,
            np.maximum(first.crossings, second.crossings),
            first.patches + second.patches,
        )

    def collect(self, stamp: Stamp, reduced: Share) -> None:
        measured: dict[str, Any] = {"number": stamp.number}
        for along, lines, fine in zip(self._axes, self._lines(stamp), reduced.lines, strict=True):
            measured |= self._measure_lines(along, lines.through, fine)
        for name, squares in zip(self._vectors, reduced.squares, strict=True):
            measured[f"divergence/{name}"] = squares
        for name, rate in zip(self._vectors, reduced.crossings, strict=False):
            measured[f"courant/{name}"] = rate * stamp.step
        self._history.add(stamp.number, measured)
        self._picture = stamp.time, self._plane.assemble(reduced.patches)

    def save(self, group: h5py.Group) -> None:
        frames = self._history.later_half()
        group.attrs["frames"] = len(frames)
        by_path = defaultdict(list)
        for measured in frames:
            for path, value in measured.items():
                by_path[path].append(value)
        for path, values in by_path.items():
            group[path] = np.mean(values, axis=0)
        if self._picture:
            self._plane.save(group, *self._picture)

    def state(self) -> Any:
        return self._history.state(), self._picture

    def restore(self, state: Any) -> None:
        history, self._picture = state
        self._history.restore(history)

    @staticmethod
    def summarise(group: h5py.Group, domain: Domain, study: Study, summary: dict[str, Any]) -> None:
        summary["verdict"] = judge(group, domain, study, summary)

    def _lines(self, stamp: Stamp) -> list[Lines]:
        """New lines for each frame, so that a plume that stays put is not always missed."""
        domain = self._domain
        fractions = spread(LINES, domain.dimension, [self._seed, stamp.number])
        through = (fractions * np.array(domain.fine_shape)[:, None]).astype(int)
        return [Lines(domain, along, through) for along in self._axes]

    def _measure_lines(self, along: int, through: Array, fine: Array) -> dict[str, Any]:
        axis, count = self._domain.axes[along], len(self._domain.components)
        values = on_own_grid(axis, fine)
        energy = energy_spectrum(axis, values[:count])
        places = regions(self._domain, along, through)
        across = math.prod(self._domain.shape) // axis.size
        measured: dict[str, Any] = {
            f"lines/{axis.name}/{region}": min(lines.sum(), lines.mean() * across)
            for region, lines in places.items()
        }
        for name, part in field_slices(self._domain).items():
            by_line = energy[part].sum(axis=0)
            for region, lines in places.items():
                path = f"{name}/{axis.name}/{region}"
                measured[f"spectra/{path}"] = by_line[lines].mean(axis=0)
                measured[f"flatness/{path}"] = grid_scale_flatness(axis, values[part, lines])
        if isinstance(axis, ChebyshevAxis):
            for name, divergence in zip(self._vectors, values[count:], strict=True):
                measured[f"tau/{name}/{axis.name}"] = tau_energies(axis, divergence)
        return measured


def _gradient(name: str, dimension: int) -> list[Factor]:
    slopes = [tuple(row) for row in np.eye(dimension, dtype=int).tolist()]
    return [Factor(Component(name, (i,)), slope) for i in range(dimension) for slope in slopes]


def _mean_square(domain: Domain, box: Box, arrays: list[Array]) -> float:
    """This piece's part of the volume mean of the sum of squares."""
    shares = [
        axis.fine.spacing[cells.start : cells.stop] / axis.length
        for axis, cells in zip(domain.axes, box, strict=True)
    ]
    total = sum(np.square(array) @ shares[-1] for array in arrays)
    for share in reversed(shares[:-1]):
        total = total @ share
    return float(total)


def _crossing_rate(domain: Domain, box: Box, velocity: list[Array]) -> float:
    """The largest sum of |u| / spacing, with the spacing of the solver's grid, not the fine one."""
    rate = np.zeros(velocity[0].shape)
    for along, (axis, cells) in enumerate(zip(domain.axes, box, strict=True)):
        spacing = axis.fine.spacing[cells.start : cells.stop] * axis.fine.size / axis.size
        rate += np.abs(velocity[along]) / spacing.reshape(-1, *[1] * (len(box) - 1 - along))
    return float(rate.max(initial=0.0))
