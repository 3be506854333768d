"""The exact choice of unknowns for several equations, built on searches for a single one.

Each link is first switched on or off. Equations that share an unknown are then stacked into one
problem, the others stand alone, and dynamic programming shares the total among these blocks. A
stack is only held to the sum of its equations' limits, so its fit is a lower bound: where one
equation gets too many terms, we branch on which of them to give up.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from turbhpc.regression.problem import Subset
from turbhpc.regression.subsets import best_subsets
from turbhpc.regression.swaps import ROUNDING


@dataclass(frozen=True, eq=False)
class Stack:
    """Each equation's [columns, target] over all unknowns, and the terms that each puts in it."""

    matrices: list[np.ndarray]
    counts: np.ndarray
    """Shaped (equations, unknowns)."""

    def system(
        self, equations: Iterable[int], unknowns: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = np.vstack([self.matrices[e][:, [*unknowns, -1]] for e in equations])
        return rows[:, :-1], rows[:, -1]


class _Node(NamedTuple):
    required: frozenset[int]
    excluded: frozenset[int]


class _Choice(NamedTuple):
    residual: float
    unknowns: tuple[int, ...]
    """Within an equation, the largest term comes first."""


class Allocation:
    """A depth-first search under a limit for each equation and one on the total."""

    def __init__(
        self,
        stack: Stack,
        limits: np.ndarray,
        total: int,
        gap: float,
        time_limit: float | None,
        backend: Callable[..., list[Subset]],
    ) -> None:
        self._stack, self._limits, self._total = stack, limits, total
        self._gap, self._backend = gap, backend
        self._deadline = time.monotonic() + (math.inf if time_limit is None else time_limit)
        self._links = np.flatnonzero(stack.counts.sum(axis=0) > 1).tolist()
        self._tie = ROUNDING * math.hypot(*(np.linalg.norm(m[:, -1]) for m in stack.matrices))
        self._curves: dict[tuple, list[_Choice]] = {}
        self._best = _Choice(math.inf, ())
        self.proven = True

    def solve(self, required: Sequence[int]) -> list[int]:
        """The best unknowns, which include the required ones. These must fit the limits."""
        root = _Node(frozenset(required), frozenset())
        # A quick first answer gives the exact searches a ceiling, which spares them small sizes.
        self._best = next(self._improvements(root, partial(best_subsets, node_limit=0)))
        self._curves.clear()
        self.proven = True
        for choice in self._improvements(root, self._backend):
            self._best = choice
        return sorted(self._best.unknowns)

    def _improvements(self, root: _Node, search: Callable[..., list[Subset]]) -> Iterator[_Choice]:
        counts, nodes = self._stack.counts, [root]
        while nodes:
            if self._best.residual < math.inf and time.monotonic() >= self._deadline:
                self.proven = False
                return
            required, excluded = node = nodes.pop()
            used = counts[:, list(required)].sum(axis=1)
            if (used > self._limits).any() or used.sum() > self._total:
                continue
            if link := [i for i in self._links if i not in required | excluded][:1]:
                nodes += [_Node(required, excluded.union(link))]
                nodes += [_Node(required.union(link), excluded)]
                continue
            choice = self._relaxed(node, self._limits - used, self._total - used.sum(), search)
            if choice.residual >= self._best.residual * (1 - self._gap) - self._tie:
                continue
            excess = counts[:, list(choice.unknowns)].sum(axis=1) - self._limits
            if excess.max() <= 0:
                yield choice
                continue
            e = excess.argmax()
            rivals = [i for i in choice.unknowns if counts[e, i] and i not in required]
            for kept in range(self._limits[e] - used[e] + 1):
                nodes.append(_Node(required.union(rivals[:kept]), excluded | {rivals[kept]}))

    def _relaxed(
        self, node: _Node, room: np.ndarray, total: int, search: Callable[..., list[Subset]]
    ) -> _Choice:
        """The best choice if stacked equations could pool their room for more terms."""
        present = self._stack.counts > 0
        shared = [i for i in node.required if present[:, i].sum() > 1]
        coupled = present[:, shared].any(axis=1)
        blocks = [[e] for e in np.flatnonzero(~coupled).tolist()]
        blocks += [np.flatnonzero(coupled).tolist()] if shared else []
        by_size = {0: _Choice(0.0, ())}
        for block in blocks:
            members = np.flatnonzero(present[block].any(axis=0)).tolist()
            required = [i for i in members if i in node.required]
            closed = node.required | node.excluded
            free = [i for i in members if i not in closed and room[present[:, i]].all()]
            curve = self._curve(block, required, free, min(room[block].sum(), total), search)
            by_size = _combine(by_size, curve, total)
        least = min(choice.residual for choice in by_size.values())
        return next(c for _, c in sorted(by_size.items()) if c.residual <= least + self._tie)

    def _curve(
        self,
        block: list[int],
        required: list[int],
        free: list[int],
        room: int,
        search: Callable[..., list[Subset]],
    ) -> list[_Choice]:
        """A block's best choice for each number of free unknowns, from 0 to `room`."""
        key = (tuple(block), tuple(required), tuple(free), room)
        if key not in self._curves:
            unknowns = np.array(required + free, int)
            columns, target = self._stack.system(block, required + free)
            subsets = search(
                columns,
                target,
                len(required) + room,
                required=range(len(required)),
                gap=self._gap,
                time_limit=max(self._deadline - time.monotonic(), 0.0),
                ceiling=self._best.residual,
            )
            self.proven &= all(subset.proven for subset in subsets)
            self._curves[key] = []
            for subset in subsets:
                indices = np.array(subset.indices, int)
                sizes = np.linalg.norm(columns[:, indices] * subset.coefficients, axis=0)
                ranked = unknowns[indices[np.argsort(-sizes)]]
                self._curves[key].append(_Choice(subset.residual, tuple(ranked.tolist())))
        return self._curves[key]


def _combine(by_size: dict[int, _Choice], curve: list[_Choice], total: int) -> dict[int, _Choice]:
    """The best choice of each size, once a further independent block is included."""
    combined: dict[int, _Choice] = {}
    for before, old in by_size.items():
        for size, new in enumerate(curve[: total - before + 1], before):
            choice = _Choice(math.hypot(old.residual, new.residual), old.unknowns + new.unknowns)
            combined[size] = min(choice, combined.get(size, choice))
    return combined
