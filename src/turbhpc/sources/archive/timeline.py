"""Put stored arrays in order of time: one file or many, restarts, gaps and pooled runs."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from turbhpc.errors import InputError
from turbhpc.grid.lagrange import Array
from turbhpc.sources.archive.arrays import Coordinates, GridArray
from turbhpc.sources.archive.catalog import DamageError, natural_order, unsettled
from turbhpc.sources.archive.grids import load_points, without_rounding
from turbhpc.study.data import RUN, TIME, DataSettings

_NEIGHBOURS = 16


@dataclass
class Snapshot:
    """One instant: by key, the array that holds it and its position along t and run."""

    time: float
    step: float | None
    slots: dict[str, tuple[GridArray, dict[str, int]]]
    series: int = 0

    @property
    def array(self) -> GridArray:
        return next(iter(self.slots.values()))[0]


Agree = Callable[[Snapshot, Snapshot], bool]
Segment = list[Snapshot]
"""Snapshots that are stored together, in their stored order."""


def timeline(
    arrays: Sequence[GridArray],
    coordinates: Coordinates,
    settings: DataSettings,
    agree: Agree,
    notes: list[str],
) -> list[Snapshot]:
    """Every instant, series by series. `agree` tells whether two snapshots hold the same values."""
    holders: dict[tuple[object, ...], list[GridArray]] = {}
    for array in sorted(arrays, key=_place):
        holders.setdefault((array.catalog, *_place(array)[1]), []).append(array)
    # Files that hold the same variables follow each other. Those that hold others run alongside.
    streams: dict[frozenset[str], list[list[GridArray]]] = {}
    for holder in holders.values():
        streams.setdefault(frozenset(array.key for array in holder), []).append(holder)
    for first, second in itertools.permutations(streams, 2):
        if first & second and first - second:
            lacking = _segments(streams[second][:1], coordinates, settings, lone=True)[0][0]
            raise _lacks(lacking, min(first - second))
    lines = [
        _join(_segments(stream, coordinates, settings, len(stream) == 1), agree, notes)
        for stream in streams.values()
    ]
    snapshots = lines[0]
    for line in lines[1:]:
        _merge(snapshots, line)
    _mark_gaps(snapshots, notes)
    return snapshots


def _place(array: GridArray) -> tuple[list[object], list[object]]:
    frame = "" if array.name == array.key else "".join(re.findall(r"[\d.]*\d", array.name)[:1])
    number = frame if array.number is None else str(array.number)
    return natural_order(array.catalog.source), natural_order(number)


def _lacks(snapshot: Snapshot, key: str) -> InputError:
    return InputError(
        f"'{snapshot.array.catalog.source}' has data at t = {snapshot.time:g} but no file has "
        f"'{key}' then; leave out that file, or that field by naming the others with --field"
    )


def _segments(
    stream: list[list[GridArray]], coordinates: Coordinates, settings: DataSettings, lone: bool
) -> list[Segment]:
    firsts = [max(holder, key=lambda array: array.size(TIME)) for holder in stream]
    segments = []
    for holder, first, times in zip(
        stream, firsts, _times(firsts, coordinates, settings, lone), strict=True
    ):
        for array in holder:
            if array.size(TIME) < len(times):
                raise DamageError(
                    f"{array} ends before t = {times[array.size(TIME)]:g}: it has "
                    f"{array.size(TIME)} of {len(times)} frames, so its writer did not finish"
                )
        steps = _steps(first, len(times))
        for run in range(first.size(RUN)):
            segments.append(
                [
                    Snapshot(float(time), step, {a.key: (a, {TIME: at, RUN: run}) for a in holder})
                    for at, (time, step) in enumerate(zip(times, steps, strict=True))
                ]
            )
    if not any(segments):
        raise InputError(f"{firsts[0]} holds no frame")
    return [segment for segment in segments if segment]


def _steps(array: GridArray, count: int) -> list[float | None]:
    variable = array.catalog.variables.get("timestep")
    steps = np.ravel(variable.load() if variable else array.catalog.attributes.get("timestep", []))
    # An integer of that name counts the steps.
    if len(steps) != count or steps.dtype.kind != "f":
        return [None] * count
    return [float(step) if 0 < step < np.inf else None for step in steps]


def _times(
    arrays: list[GridArray], coordinates: Coordinates, settings: DataSettings, lone: bool
) -> list[Array]:
    """The times of each of a stream's arrays."""
    counts = [array.size(TIME) for array in arrays]
    if settings.dt:
        return [settings.dt * frames for frames in _frame_numbers(arrays)]
    found = [coordinates.find(TIME, a.catalog, a.name, a.dimension(TIME)) for a in arrays]
    times = []
    for position, (array, variable) in enumerate(zip(arrays, found, strict=True)):
        if variable is not None:
            values = load_points(variable, f"the times of {array}")
        elif lone and counts[position] == 1:
            values = np.zeros(1)
        else:
            raise unsettled(
                f"{array} has no times; give the time between frames with --dt, "
                "or the variable that holds them with --coord t=NAME",
                "--dt=STEP",
            )
        if len(arrays) > 1 and len(values) == sum(counts) and len(set(map(id, found))) == 1:
            values = values[sum(counts[:position]) :][: counts[position]]  # One list for all.
        if len(values) < counts[position] or (TIME not in array.roles and len(values) > 1):
            raise InputError(
                f"{array} has {counts[position]} frames but there are {len(values)} times; "
                "check --axes, or give --coord t=NAME or --dt"
            )
        times.append(without_rounding(values))
    return times


def _frame_numbers(arrays: list[GridArray]) -> list[Array]:
    """Count frames. Numbers in names show where a file is missing; each folder starts at 0."""
    if all(array.size(TIME) == 1 for array in arrays) and len(_folders(arrays)) == len(arrays):
        groups = [arrays]
    else:
        groups = list(_folders(arrays).values())
    frames: dict[GridArray, Array] = {}
    for group in groups:
        counts = [array.size(TIME) for array in group]
        starts = np.cumsum([0, *counts[:-1]])
        labels = _labels(group)
        if max(counts) == 1 and len(group) > 1 and labels is not None:
            steps = np.diff(labels)
            if (steps % steps.min()).any():
                raise InputError(
                    f"the numbers in names such as {group[0]} are unevenly spaced, so --dt cannot "
                    "give their times; list the times in a file t.txt and name that too"
                )
            starts = (labels - labels[0]) // steps.min()
        frames |= {
            a: start + np.arange(a.size(TIME)) for a, start in zip(group, starts, strict=True)
        }
    return [frames[array] for array in arrays]


def _folders(arrays: list[GridArray]) -> dict[Path, list[GridArray]]:
    folders: dict[Path, list[GridArray]] = {}
    for array in arrays:
        folders.setdefault(Path(array.catalog.source).parent, []).append(array)
    return folders


def _labels(arrays: list[GridArray]) -> np.ndarray | None:
    """The one number that rises from each name to the next, if there is just one."""
    names = [re.findall(r"\d+", f"{array.catalog.source} {array.name}") for array in arrays]
    if len({len(numbers) for numbers in names}) > 1:
        return None
    varying = {column for column in zip(*names, strict=True) if len(set(column)) > 1}
    labels = np.array([int(word) for word in varying.pop()]) if len(varying) == 1 else None
    return labels if labels is not None and (np.diff(labels) > 0).all() else None


def _join(segments: list[Segment], agree: Agree, notes: list[str]) -> list[Snapshot]:
    """Chain segments into runs. Where time goes back, it is a restart or another run."""
    folders: dict[object, list[Segment]] = {}
    for segment in segments:
        catalog = segment[0].array.catalog
        folders.setdefault(catalog.run or Path(catalog.source).parent, []).append(segment)
    if all(len(group) == len(group[0]) == 1 for group in folders.values()):
        folders = {"one folder per time": segments}
    runs: list[Segment] = []
    for group in folders.values():
        by_time = sorted(group, key=lambda segment: segment[0].time)
        if all(a[-1].time < b[0].time for a, b in itertools.pairwise(by_time)):
            group = by_time
        first, *others = _rising([snapshot for segment in group for snapshot in segment])
        runs.append(first)
        for stretch in others:
            _continue(runs, stretch, agree, notes)
    runs = [run for run in runs if run]
    if len(runs) > 1:
        notes.append(f"{len(runs)} runs are pooled; no window spans two of them")
    for series, run in enumerate(runs):
        for snapshot in run:
            snapshot.series = series
    return [snapshot for run in runs for snapshot in run]


def _rising(snapshots: Segment) -> list[Segment]:
    """Split wherever time fails to advance. Times stored in descending order are turned round."""
    if len(snapshots) > 2 and all(a.time > b.time for a, b in itertools.pairwise(snapshots)):
        return [snapshots[::-1]]
    stretches = [snapshots[:1]]
    for before, snapshot in itertools.pairwise(snapshots):
        if snapshot.time <= before.time or _same_time(before, snapshot):
            stretches.append([])
        stretches[-1].append(snapshot)
    return stretches


def _same_time(first: Snapshot, second: Snapshot, tolerance: float = 1e-12) -> bool:
    return abs(first.time - second.time) <= tolerance * max(abs(first.time), abs(second.time))


def _continue(runs: list[Segment], stretch: Segment, agree: Agree, notes: list[str]) -> None:
    """Add a stretch that starts no later than the last run ends."""
    run, start = runs[-1], stretch[0]
    earlier = [old for old in run if old.time < start.time and not _same_time(old, start)]
    overlap = run[len(earlier) :]
    times = np.array([new.time for new in stretch])
    nearest = ((old, stretch[np.abs(times - old.time).argmin()]) for old in overlap)
    twins = [pair for pair in nearest if _same_time(*pair)]
    repeats = bool(twins) and agree(*twins[0]) and agree(*twins[-1])
    if not repeats and len(stretch) == 1 and start.array is run[-1].array and not earlier[-1:]:
        raise InputError(
            f"{start.array} holds different frames at t = {start.time:g}, or its times were "
            "never written; give the right ones with --coord t=NAME or --dt"
        )
    same_run = bool(earlier) and start.array.catalog.run is not None
    if repeats or same_run:
        notes.append(
            f"'{start.array.catalog.source}' restarts at t = {start.time:g}; "
            f"it replaces {len(overlap)} earlier frames"
        )
        runs[-1] = earlier
    if repeats:
        runs[-1] += stretch
    else:
        runs.append(stretch)


def _merge(snapshots: list[Snapshot], others: list[Snapshot]) -> None:
    """Add the arrays of another stream, whose times must be the same."""
    for ours, theirs in itertools.zip_longest(snapshots, others):
        if ours is None or theirs is None or not _same_time(ours, theirs, 2e-7):
            if theirs is None or (ours is not None and ours.time < theirs.time):
                raise _lacks(ours, others[0].array.key)
            raise _lacks(theirs, snapshots[0].array.key)
        ours.slots |= theirs.slots
        ours.series += theirs.series


def _mark_gaps(snapshots: list[Snapshot], notes: list[str]) -> None:
    """Number the series from 0, starting a new one after each gap."""
    runs = [list(run) for _, run in itertools.groupby(snapshots, lambda each: each.series)]
    series, gaps = -1, []
    for run in runs:
        series += 1
        steps = np.diff([snapshot.time for snapshot in run])
        for position, snapshot in enumerate(run):
            if position and is_gap(steps, position - 1):
                series += 1
                gaps.append(f"{run[position - 1].time:g} to {snapshot.time:g}")
            snapshot.series = series
    if gaps:
        listed = ", ".join(gaps[:3]) + (f" and {len(gaps) - 3} more" if len(gaps) > 3 else "")
        notes.append(f"no window spans the gaps in time: {listed}")


def is_gap(steps: Array, at: int) -> bool:
    """A step well beyond all those around it, or far beyond most of them."""
    before, after = steps[max(0, at - _NEIGHBOURS) : at], steps[at + 1 : at + 1 + _NEIGHBOURS]
    around = sorted([*before, *after])
    return bool(around) and steps[at] > min(1.5 * around[-1], 2.5 * around[len(around) * 3 // 4])
