"""Correlation lengths and times: where the fluctuation's autocorrelation first falls to 0.5."""

from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np

from turbhpc.diagnostics.correlation import autocorrelation, half_lag, sampled_half_lag
from turbhpc.diagnostics.history import History
from turbhpc.diagnostics.lines import (
    Lines,
    field_slices,
    fine_index,
    on_own_grid,
    plain_factors,
    spread,
)
from turbhpc.diagnostics.picture import Picture, write_picture
from turbhpc.grid.axes import Axis
from turbhpc.grid.domain import Domain
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.grid.lagrange import Array
from turbhpc.study import Study

LINES = 8
PROBES = 256
FRAMES_IN_SPACE, FRAMES_IN_TIME = 16, 128
FEWEST_SAMPLES = 4
# A fluctuation below this fraction of the values is round-off.
ROUND_OFF = 1e-11
# In a record that is shorter, in correlation times, the mean in time takes the fluctuation with
# it. The mean along each line then stands in.
SHORTEST_RECORD = 8


class ScalesAnalysis:
    """Picks a few fixed lines out of the frames that discovery has already evaluated."""

    dense = True

    def __init__(self, domain: Domain, study: Study) -> None:
        self.every = study.discovery.every
        self._domain, self._factors = domain, plain_factors(domain)
        fractions = spread(LINES, domain.dimension, [study.seed])
        through = np.stack([*map(fine_index, domain.axes, fractions)])
        self._lines = [Lines(domain, along, through) for along in range(domain.dimension)]
        # Time is probed along a periodic axis if there is one, since the mean there is a profile.
        self._probed = int(np.argmax([axis.periodic for axis in domain.axes]))
        count = PROBES // self._lines[0].through.shape[1]
        self._probes = fine_index(domain.axes[self._probed], (np.arange(count) + 0.5) / count)
        self._snapshots: History[list[Array]] = History(FRAMES_IN_SPACE)
        self._series: History[tuple[float, Array]] = History(FRAMES_IN_TIME, FRAMES_IN_TIME)
        self._time = -np.inf

    def reduce(self, frame: Frame) -> list[Array]:
        arrays = frame.fine(self._factors)
        return [lines.gather(arrays, frame.block.fine_box) for lines in self._lines]

    def merge(self, first: list[Array], second: list[Array]) -> list[Array]:
        return [a + b for a, b in zip(first, second, strict=True)]

    def collect(self, stamp: Stamp, reduced: list[Array]) -> None:
        if stamp.time <= self._time:  # Another run of a pooled archive.
            self._series = History(FRAMES_IN_TIME, FRAMES_IN_TIME)
        self._time = stamp.time
        self._snapshots.add(stamp.number, reduced)
        self._series.add(stamp.number, (stamp.time, reduced[self._probed][..., self._probes]))

    def save(self, group: h5py.Group) -> None:
        snapshots, series = self._snapshots.later_half(), self._series.items()
        if not snapshots:
            return
        times = np.array([time for time, _ in series])
        probes = np.stack([values for _, values in series], axis=-1)
        has_profile = self._domain.axes[self._probed].periodic
        for name, part in field_slices(self._domain).items():
            field = group.create_group(name)
            for along, axis in enumerate(self._domain.axes):
                lines = np.concatenate([snapshot[along][part] for snapshot in snapshots], axis=1)
                field[f"space/{axis.name}"] = _along_axis(axis, lines, has_profile)
            field["time"], field.attrs["short_record"] = _in_time(times, probes[part])
            if self._domain.dimension == 1 and len(times) > 1:
                write_picture(field, self._in_space_and_time(name, times, probes[part][0, 0]))

    def _in_space_and_time(self, name: str, times: Array, probes: Array) -> Picture:
        """In 1D the probes span the domain, and their record shows the flow better than a line."""
        (axis,), (index, first) = self._domain.axes, np.unique(self._probes, return_index=True)
        points = {axis.name: axis.fine.points[index], "time": times}
        return Picture(times[-1], [name], points, {}, probes[None, first])

    def state(self) -> Any:
        return self._snapshots.state(), self._series.state(), self._time

    def restore(self, state: Any) -> None:
        snapshots, series, self._time = state
        self._snapshots.restore(snapshots)
        self._series.restore(series)

    @staticmethod
    def summarise(group: h5py.Group, domain: Domain, study: Study, summary: dict[str, Any]) -> None:
        by_field = {name: _scales_of(field, domain) for name, field in group.items()}
        fields = by_field.values()
        summary["scales"] = {
            key: {name: _median(field[key][name] for field in fields) for name in domain.axis_names}
            for key in ("length", "points")
        } | {
            "time": _median(field["time"] for field in fields),
            "time_extrapolated": any(field["time_extrapolated"] for field in fields),
            "by_field": by_field,
        }


def _varies(fluctuation: Array, values: Array) -> bool:
    enough = values.shape[-1] >= FEWEST_SAMPLES
    return enough and np.abs(fluctuation).max() > ROUND_OFF * np.abs(values).max()


def _along_axis(axis: Axis, lines: Array, has_profile: bool) -> Array:
    """The autocorrelation from fine values (component, line, point)."""
    if axis.size < FEWEST_SAMPLES:
        return np.zeros((2, 0))
    values = on_own_grid(axis, lines)
    fluctuation = values - np.average(values, axis=-1, weights=axis.spacing, keepdims=True)
    if has_profile and not axis.periodic:
        fluctuation -= fluctuation.mean(axis=1, keepdims=True)
    if not _varies(fluctuation, values):
        return np.zeros((2, 0))
    period = axis.length if axis.periodic else None
    return autocorrelation(axis.points, fluctuation.reshape(-1, axis.size), axis.spacing, period)


def _in_time(times: Array, probes: Array) -> tuple[Array, bool]:
    """The autocorrelation from (component, line, probe, time), and whether the record is short."""

    def about(mean: Array) -> Array:
        if not _varies(probes - mean, probes):
            return np.zeros((2, 0))
        return autocorrelation(times, (probes - mean).reshape(-1, len(times)), np.ones(len(times)))

    curve = about(probes.mean(axis=-1, keepdims=True))
    lag, _ = sampled_half_lag(curve)
    if not curve.size or (lag and np.ptp(times) >= SHORTEST_RECORD * lag):
        return curve, False
    return about(probes.mean(axis=(2, 3), keepdims=True)), True


def _scales_of(field: h5py.Group, domain: Domain) -> dict[str, Any]:
    lengths = {name: half_lag(field["space"][name][()]) for name in domain.axis_names}
    time, extrapolated = sampled_half_lag(field["time"][()])
    return {
        "length": lengths,
        "points": {
            axis.name: length and length * axis.size / axis.length
            for axis, length in zip(domain.axes, lengths.values(), strict=True)
        },
        "time": time,
        "time_extrapolated": time is not None and bool(extrapolated or field.attrs["short_record"]),
    }


def _median(scales: Iterable[float | None]) -> float | None:
    measured = [scale for scale in scales if scale is not None]
    return float(np.median(measured)) if measured else None
