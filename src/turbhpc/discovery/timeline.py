"""On the root: integrate each frame's projections over windows in time, and keep a fair sample."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from turbhpc.grid.axes import TabulatedAxis
from turbhpc.grid.frames import Stamp
from turbhpc.grid.lagrange import Array
from turbhpc.projection.weights import span_weights

DURATIONS = (16, 32, 64)
# A series with fewer frames gives instants, which can show constraints but no time derivative.
FEWEST_FRAMES = 9
# Frames left out at each end of a series, where stencils are one-sided.
MARGIN = 2
# Frames beyond a window that its weights reach, on every second frame as well.
REACH = 8
BATCH = 24

Table = dict[str, Array]


def burst_length(durations: Sequence[int]) -> int:
    """Frames in a live series. On a solver's clean data, several short ones beat one long one."""
    return max(durations or DURATIONS[:2]) + 2 * MARGIN + 1


class Timeline:
    """Memory is bounded: a few recent frames, and at most `max_rows` closed windows."""

    def __init__(
        self, time_orders: Array, powers: Array, durations: Sequence[int], max_rows: int, seed: int
    ) -> None:
        self._orders, self._powers = time_orders, powers
        self._shape = len(powers), len(time_orders)
        self._durations = sorted(set(durations))
        self._max_rows, self._seed = max_rows, seed
        self._stamps: list[Stamp] = []
        self._frames: list[Array] = []
        self._dropped = 0
        self._next = dict.fromkeys(self._durations, MARGIN)
        self._kept: dict[int, Table] = {}

    def add(self, stamp: Stamp, projections: Array) -> None:
        """Take the projections (window, integral) of the next frame."""
        if self._stamps and stamp.series != self._stamps[-1].series:
            self._keep(self._kept, self._close(self._next, ended=True))
            self._stamps, self._frames, self._dropped = [], [], 0
            self._next = dict.fromkeys(self._durations, MARGIN)
        self._stamps.append(stamp)
        self._frames.append(np.require(projections, float, ["C", "W"]).reshape(self._shape))
        if (self._dropped + len(self._frames)) % BATCH == 0:
            self._keep(self._kept, self._close(self._next, ended=False))
            spent = max(0, min(self._next.values()) - REACH - self._dropped)
            del self._stamps[:spent], self._frames[:spent]
            self._dropped += spent

    def state(self) -> tuple[Any, ...]:
        return self._stamps, self._frames, self._dropped, self._next, self._kept

    def restore(self, state: tuple[Any, ...]) -> None:
        stamps, self._frames, self._dropped, self._next, self._kept = state
        self._stamps = [Stamp(*stamp) for stamp in stamps]

    def rows(self) -> Table:
        """The sample as if the run ended now. Empty before the first frame."""
        kept = dict(self._kept)
        self._keep(kept, self._close(dict(self._next), ended=True))
        if len(kept) > 1:
            kept.pop(0, None)
        if not kept:
            return {}
        quota = self._max_rows // len(kept)
        tables = [_lowest(table, quota) for _, table in sorted(kept.items())]
        return {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}

    def _keep(self, kept: dict[int, Table], spans: Sequence[tuple[int, int]]) -> None:
        """Add to each duration's sample the windows whose random priority is low enough."""
        by_duration: dict[int, list[tuple[int, int]]] = {}
        for first, duration in spans:
            kind = duration if duration in self._durations or duration == 0 else 1
            by_duration.setdefault(kind, []).append((first - self._dropped, duration))
        for kind, members in by_duration.items():
            quota = self._max_rows // len({*kept, *by_duration, 0} - {0} or {0})
            earlier = [kept[kind]] if kind in kept else []
            priority = np.array([self._priority(*member) for member in members])
            pool = np.sort(np.concatenate([priority.ravel(), *(t["priority"] for t in earlier)]))
            chosen = priority <= pool[:quota][-1]
            tables = earlier + [
                self._integrate(*member, np.flatnonzero(mask)) | {"priority": values[mask]}
                for member, mask, values in zip(members, chosen, priority, strict=True)
                if mask.any()
            ]
            merged = {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}
            kept[kind] = _lowest(merged, quota)

    def _priority(self, first: int, duration: int) -> Array:
        entropy = [self._seed, 1, self._stamps[0].series, self._dropped + first, duration]
        return np.random.default_rng(entropy).random(len(self._powers))

    def _close(self, upcoming: dict[int, int], ended: bool) -> list[tuple[int, int]]:
        """The (first frame, duration) of the windows that the frames in hand complete."""
        count = self._dropped + len(self._frames)
        spans = []
        for duration in self._durations:
            while upcoming[duration] + duration + (MARGIN if ended else REACH) < count:
                spans.append((upcoming[duration], duration))
                upcoming[duration] += duration // 4
        if ended and all(first == MARGIN for first in upcoming.values()):
            if count >= FEWEST_FRAMES:
                return [(0, count - 1)]
            return [(frame, 0) for frame in range(count)]
        return spans

    def _integrate(self, first: int, duration: int, windows: Array) -> Table:
        from turbhpc.compiled.sums import add_rows  # Summaries never need numba.

        reach = REACH if duration else 0
        near = slice(max(0, first - reach), first + duration + reach + 1)
        times = np.array([stamp.time for stamp in self._stamps[near]])
        start, stop = self._stamps[first].time, self._stamps[first + duration].time
        steps = np.array([stamp.step or np.nan for stamp in self._stamps[near]])
        rows, step = np.zeros((2, len(windows), len(self._orders))), np.zeros(len(windows))
        for power in np.unique(self._powers[windows]):
            members = self._powers[windows] == power
            weights = _time_weights(times, start, stop, power, self._orders.max())
            by_frame = np.ascontiguousarray(weights[:, self._orders].transpose(2, 0, 1))
            chosen, sums = windows[members], np.zeros_like(rows[:, members], order="C")
            for frame, own in zip(self._frames[near], by_frame, strict=True):
                add_rows(sums, own, frame, chosen)
            rows[:, members] = sums
            step[members] = weights[0, 0] @ steps
        facts = {"start": start, "stop": stop, "duration": duration}
        return {
            "values": rows[0],
            "noise": rows[1],
            "window": windows,
            "step": step,
            **{key: np.full(len(windows), value) for key, value in facts.items()},
        }


def _time_weights(times: Array, start: float, stop: float, power: int, max_order: int) -> Array:
    """Weights (2, order, frame): for the integrals, and for their noise.

    Even and odd frames see the same signal but independent noise, so the difference of their
    integrals is a sample of the noise alone.
    """
    if start == stop:
        weights = np.zeros((2, max_order + 1, len(times)))
        weights[0, 0] = 1
        return weights
    even, gap = np.linspace(times[0], times[-1], len(times), retstep=True)
    # Times that are even but for their last digits all share the weights of whole numbers.
    if np.abs(times - even).max() > 4 * np.spacing(np.abs(times).max()):
        gap, ticks = 1.0, times
    else:
        ticks = np.arange(len(times), dtype=float)
    ends = ticks[np.searchsorted(times, [start, stop])]
    weights = _weights_at(tuple(ticks), *ends, power, max_order)
    return weights / gap ** np.arange(max_order + 1)[:, None]


@lru_cache(maxsize=32)
def _weights_at(
    times: tuple[float, ...], start: float, stop: float, power: int, max_order: int
) -> Array:
    weights = np.zeros((2, max_order + 1, len(times)))

    def on(frames: slice) -> Array:
        axis = TabulatedAxis.through("t", np.array(times[frames]))
        ends = np.array([start]), np.array([stop])
        return span_weights(axis, *ends, np.array([max(power, max_order)]), max_order)[0]

    weights[0] = on(slice(None))
    weights[1, :, 0::2] = on(slice(0, None, 2))
    weights[1, :, 1::2] = -on(slice(1, None, 2))
    norms = np.linalg.norm(weights, axis=-1, keepdims=True)
    weights[1] *= norms[0] / norms[1]
    return weights


def _lowest(table: Table, count: int) -> Table:
    order = np.argsort(table["priority"])[:count]
    return {key: values[order] for key, values in table.items()}
