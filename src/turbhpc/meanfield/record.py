"""Profiles summed over stretches of time, whose number is bounded."""

from collections.abc import Callable
from typing import Any, NamedTuple

import h5py
import numpy as np

from turbhpc.grid.lagrange import Array
from turbhpc.meanfield.planes import Profiles

MOST_STRETCHES = 16


class Recording:
    """Once there are too many stretches, neighbours are joined and later ones are twice as long."""

    def __init__(self) -> None:
        self.frames = 0
        self._length = 1
        self._sums: list[Array] = []
        self._times = (0.0, 0.0)

    def add(self, time: float, profiles: Profiles) -> None:
        if self.frames == self._length * MOST_STRETCHES:
            self._sums = [a + b for a, b in zip(self._sums[::2], self._sums[1::2], strict=True)]
            self._length *= 2
        earlier = self._sums.pop() if self.frames % self._length else 0
        self._sums.append(earlier + np.array(profiles))
        self._times = (self._times[0] if self.frames else time, time)
        self.frames += 1

    def save(self, group: h5py.Group) -> None:
        starts = self._length * np.arange(len(self._sums))
        group["frames"] = counts = np.diff([*starts, self.frames])
        group.attrs["times"] = self._times
        for at, name in enumerate(Profiles._fields):
            group[name] = [sums[at] / count for sums, count in zip(self._sums, counts, strict=True)]

    def state(self) -> Any:
        return self.frames, self._length, self._sums, self._times

    def restore(self, state: Any) -> None:
        self.frames, self._length, self._sums, self._times = state


class Record(NamedTuple):
    frames: Array
    """In each stretch."""
    means: Array
    """[stretch, profile, a, b, level]"""

    @classmethod
    def read(cls, group: h5py.Group) -> "Record":
        return cls(group["frames"][()], np.stack([group[name] for name in Profiles._fields], 1))

    def mean(self, stretches: Any = slice(None)) -> Profiles:
        return Profiles(*np.average(self.means[stretches], 0, self.frames[stretches]))

    def stderr(self, estimate: Callable[[Profiles], Array], groups: int = 8) -> Array | None:
        """A jackknife over runs of stretches. None if there is only one."""
        every = np.arange(len(self.frames))
        parts = np.array_split(every, min(groups, len(every)))
        if len(parts) < 2:
            return None
        estimates = [estimate(self.mean(np.delete(every, part))) for part in parts]
        return np.sqrt(len(parts) - 1) * np.std(estimates, axis=0)
