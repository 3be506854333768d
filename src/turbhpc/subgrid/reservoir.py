"""A bounded, seeded sample of a run that does not depend on how its frames were split.

Each frame puts its candidates in a pseudo-random order, and the run keeps an equal number from
the front of each. So after n frames only the first cap / n candidates are worth computing.
"""

import bisect
import math

import numpy as np

from turbhpc.grid.lagrange import Array

_FEISTEL_ROUNDS = 6


def shuffled(total: int, count: int, *seeds: int) -> Array:
    """The first `count` entries of a seeded permutation of range(total), in O(count) work."""
    side = math.isqrt(max(total - 1, 0)) + 1
    keys = _keys(seeds, _FEISTEL_ROUNDS)
    values = np.arange(min(count, total), dtype=np.uint64)
    pending = np.arange(len(values))
    while len(pending):  # Permute a square. What lands beyond `total` goes round again.
        left, right = np.divmod(values[pending], side)
        for key in keys:
            left, right = right, (left + _scramble(right + key)) % side
        values[pending] = left * side + right
        pending = pending[values[pending] >= total]
    return values.astype(np.int64)


def _keys(seeds: tuple[int, ...], count: int) -> Array:
    return np.random.SeedSequence([seed % 2**64 for seed in seeds]).generate_state(count, np.uint64)


def _scramble(values: Array) -> Array:
    """The high half of a multiply-and-shift hash."""
    values = values * 0x9E3779B97F4A7C15
    return ((values ^ (values >> 32)) * 0xBF58476D1CE4E5B9) >> 32


def quota(cap: int, frames: int) -> int:
    """The most that one frame can keep in a run of at least this many frames."""
    return -(-cap // frames)


class Reservoir:
    """At most `cap` rows, shared equally among the frames. A lottery gives out the remainder."""

    def __init__(self, cap: int, seed: int) -> None:
        self._cap, self._seed = cap, seed
        self._frames = 0
        self._held: list[tuple[int, int, Array]] = []

    def add(self, number: int, rows: Array) -> None:
        """Take one frame's rows, in the order of their draw."""
        self._frames += 1
        ticket = int(_keys((self._seed, number), 1)[0])
        bisect.insort(self._held, (ticket, number, rows), key=lambda entry: entry[:2])
        each, remainder = divmod(self._cap, self._frames)
        del self._held[self._cap :]
        for place, (ticket, number, rows) in enumerate(self._held):
            if len(rows) > (share := each + (place < remainder)):
                self._held[place] = ticket, number, rows[:share].copy()

    def state(self) -> tuple[int, list[tuple[int, int, Array]]]:
        return self._frames, self._held

    def restore(self, state: tuple[int, list[tuple[int, int, Array]]]) -> None:
        self._frames, self._held = state

    def next_quota(self) -> int:
        return quota(self._cap, self._frames + 1)

    def tables(self) -> list[Array]:
        """The rows kept from each frame, in the order of the run."""
        return [rows for *_, rows in sorted(self._held, key=lambda entry: entry[1])]
