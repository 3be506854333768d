"""Frames: one piece of the grid at one time, with its derivatives."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from turbhpc.grid.domain import Box, Component, Factor
from turbhpc.grid.lagrange import Array, lagrange_weights

# Frames in the stencil of a time derivative that cannot be moved onto the test function.
RING = 5


class Stamp(NamedTuple):
    """Where a frame stands in the run. All the pieces of one instant share it.

    `number` rises through the run: the solver's iteration, or the position in an archive.
    Frames of one `series` follow each other without a gap, so a window may span them.
    `step` is the solver's time step, where it is known. A `live` frame holds up a solver.
    """

    number: int
    time: float
    series: int = 0
    step: float | None = None
    live: bool = False


class Block(Protocol):
    """One piece of the grid at one time, as a source holds it.

    The `box` of all the pieces tile the grid, and their `fine_box` tile the fine grid. Either may
    be empty. In a live solver `evaluate` and `fetch` are collective: every rank, empty or not,
    makes the same sequence of calls, each with its own box.
    """

    @property
    def box(self) -> Box: ...

    @property
    def fine_box(self) -> Box: ...

    def stored(self, component: Component) -> Array:
        """The component in whatever linear representation the source keeps."""

    def evaluate(self, stored: Array, orders: Sequence[tuple[int, ...]]) -> list[Array]:
        """Spatial derivatives of a stored array on `fine_box`: C-contiguous, in float64."""

    def fetch(self, component: Component, box: Box, fine: bool = False) -> np.ndarray:
        """Values on any box of the grid or of the fine grid: read-only, in float32 or float64."""


@dataclass
class Frame:
    """A block with its stamp and, for time derivatives, the same piece at nearby times."""

    stamp: Stamp
    block: Block
    ring: Sequence[tuple[float, Block]] = ()
    _evaluated: dict[Factor, Array] = field(default_factory=dict, repr=False)

    def fine(self, factors: Sequence[Factor]) -> list[Array]:
        """The factors on the block's `fine_box`. Analyses share the arrays and must not write."""
        missing: dict[tuple[Component, int], list[Factor]] = {}
        for factor in dict.fromkeys(factors):
            if factor not in self._evaluated:
                missing.setdefault((factor.component, factor.time), []).append(factor)
        for (component, order), group in missing.items():
            stored = self._rate(component, order) if order else self.block.stored(component)
            arrays = self.block.evaluate(stored, [factor.space for factor in group])
            self._evaluated.update(zip(group, arrays, strict=True))
        return [self._evaluated[factor] for factor in factors]

    def _rate(self, component: Component, order: int) -> Array:
        from turbhpc.compiled.sums import weighted_sum  # Summaries never need numba.

        times, blocks = zip(*self.ring or [(self.stamp.time, self.block)], strict=True)
        weights = _stencil(tuple(time - self.stamp.time for time in times), order)
        return weighted_sum(weights, [block.stored(component) for block in blocks])


@lru_cache(maxsize=64)
def _stencil(offsets: tuple[float, ...], order: int) -> Array:
    return lagrange_weights(np.array(offsets), 0.0, order)


def derivatives(
    stored: Array,
    orders: Sequence[tuple[int, ...]],
    sequence: Iterable[int],
    step: Callable[[Array, int, int], Array],
) -> list[Array]:
    """Take `step(array, axis, order)` along each axis of the sequence in turn.

    Derivatives share their steps for as long as they agree. Every rank takes them in one order.
    """
    arrays = dict.fromkeys(orders, stored)
    for along in sequence:
        sources, results = list(arrays.values()), {}
        for order, source in zip(arrays, sources, strict=True):
            if (key := (id(source), order[along])) not in results:
                results[key] = step(source, along, order[along])
            arrays[order] = results[key]
    return [arrays[order] for order in orders]


def ring_positions(position: int, count: int) -> range:
    """The ring of a frame in a series of `count`: centred, and one-sided at the two ends."""
    first = max(0, min(position - RING // 2, count - RING))
    return range(first, min(count, first + RING))


class FrameRing:
    """Turns the blocks of a live series into frames, a few blocks late."""

    def __init__(self) -> None:
        self._recent: list[tuple[Stamp, Block]] = []
        self._waiting = 0

    def push(self, stamp: Stamp, block: Block) -> Iterable[Frame]:
        """Take the next block of the series and return the frames that it completes."""
        self._recent = [*self._recent[1 - RING :], (stamp, block)]
        self._waiting += 1
        return self._release(keep=RING // 2) if len(self._recent) == RING else []

    def drain(self) -> Iterable[Frame]:
        """End the series and return its last frames."""
        frames = self._release(keep=0)
        self._recent = []
        return frames

    def state(self) -> tuple[list[tuple[Stamp, Block]], int]:
        return self._recent, self._waiting

    def restore(self, recent: Sequence[tuple[Stamp, Block]], waiting: int) -> None:
        self._recent, self._waiting = list(recent), waiting

    def _release(self, keep: int) -> Iterable[Frame]:
        ring = [(stamp.time, block) for stamp, block in self._recent]
        ready = self._recent[len(ring) - self._waiting : len(ring) - keep]
        self._waiting = keep
        # One at a time, since each will hold its derivatives on the fine grid.
        return (Frame(stamp, block, ring) for stamp, block in ready)
