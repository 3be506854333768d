"""Exact best-subset regression, with no licence needed."""

import math
import time
from collections.abc import Sequence

import numpy as np

from turbhpc.errors import InputError
from turbhpc.regression.branching import Tree
from turbhpc.regression.factors import DEPENDENT, order_by_elimination
from turbhpc.regression.problem import Problem, Subset
from turbhpc.regression.swaps import ROUNDING, improve

__all__ = ["Subset", "best_subsets"]

_NODES_A_TURN = 500


def best_subsets(
    columns: np.ndarray,
    target: np.ndarray,
    max_size: int,
    *,
    required: Sequence[int] = (),
    gap: float = 0.0,
    ridge: float = 0.0,
    node_limit: int | None = None,
    time_limit: float | None = None,
    ceiling: float = math.inf,
    min_gain: float = 1.0,
) -> list[Subset]:
    """The subset with the least residual for each size from len(required) to `max_size`.

    Sizes stop at the number of columns. `columns` may be rows or their R factor, in any units.

    A subset is `proven` if none of its size has a residual below (1 - gap) times the least of:
    its own residual, `ceiling`, and the residual of the subset before it divided by `min_gain`.
    So a proven subset that is under the ceiling and gains `min_gain` is the best of its size, and
    one that is not shows that no other is. Differences under 4e-15 of the target's norm are ties.

    `ridge` times the squared coefficients of the unit-norm columns is added to the squared
    residual in all of the above. The coefficients and residual returned are refitted without it.

    At `node_limit` (repeatable) or after `time_limit` seconds, the best so far is returned.
    With node_limit=0 that is the result of forward selection, backward elimination and exchanges.

    A column within 1e-12 of the span of a subset's others adds nothing. It is only used to fill
    a size that nothing else improves, with the coefficient 0.
    """
    search = Search(columns, target, max_size, required, gap, ridge, time_limit, ceiling, min_gain)
    nodes = math.inf if node_limit is None else node_limit
    trees = [Tree(search.factor, size) for size in search.open_sizes()] if nodes > 0 else []
    # Sizes take turns, so that a hard one does not use up the limits before an easy one is proven.
    while trees and nodes > 0 and search.seconds_left() > 0:
        tree = trees.pop(0)
        before = search.best[tree.size]
        turn = int(min(nodes, _NODES_A_TURN))
        nodes -= tree.explore(turn, search.bound(tree.size), search.best, search.members)
        if search.best[tree.size] < before:
            improve(search.factor, search.best, search.members)
        if tree.finished:
            search.settled.add(tree.size)
        else:
            trees.append(tree)
    return search.subsets()


def check_settings(
    gap: float, ridge: float, min_gain: float = 1.0, ceiling: float = math.inf
) -> None:
    for name, value, valid, rule in (
        ("gap", gap, 0 <= gap < 1, "at least 0 and below 1"),
        ("ridge", ridge, 0 <= ridge < math.inf, "at least 0 and finite"),
        ("min_gain", min_gain, min_gain >= 1, "at least 1"),
        ("ceiling", ceiling, ceiling >= 0, "at least 0"),
    ):
        if not valid:
            raise InputError(f"a subset search's {name} must be {rule}, not {value}")


class Search:
    """What exact back ends share: the reduced problem, the best subsets so far, and their bounds.

    Sizes here count free columns only, and residuals are fractions of the target's norm.
    """

    def __init__(
        self,
        columns: np.ndarray,
        target: np.ndarray,
        max_size: int,
        required: Sequence[int],
        gap: float,
        ridge: float,
        time_limit: float | None,
        ceiling: float,
        min_gain: float,
    ) -> None:
        self._deadline = time.monotonic() + (math.inf if time_limit is None else time_limit)
        check_settings(gap, ridge, min_gain, ceiling)
        if max_size < len(required):
            raise InputError(
                f"{len(required)} terms are required but at most {max_size} are allowed; "
                "raise the limit or require fewer"
            )
        self._problem = Problem(columns, target)
        self._required = list(required)
        self._gap, self._min_gain = gap, min_gain
        self._ceiling = ceiling / self._problem.target_norm
        self._free, self.factor = self._problem.free_part(self._required, ridge)
        self.settled = {0, 1}  # Exchanges try every single column.
        self._seed(min(max_size - len(required), len(self._free)))

    def _seed(self, largest: int) -> None:
        order = np.arange(len(self._free))
        order_by_elimination(self.factor, order, 0)
        self._free = self._free[order]
        self.best = np.sqrt(np.cumsum(self.factor[::-1, -1] ** 2))[::-1][: largest + 1].copy()
        independent = np.abs(self.factor.diagonal()[:largest]) > DEPENDENT
        self.best[1:][~np.logical_and.accumulate(independent)] = np.inf
        self.members = np.tile(np.arange(largest), (largest + 1, 1))
        improve(self.factor, self.best, self.members)

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def bound(self, size: int) -> float:
        """The residual that a subset of this size must beat to matter."""
        least = min(self.best[size], self.best[:size].min() / self._min_gain, self._ceiling)
        return max(float(least) * (1 - self._gap) - ROUNDING, 0.0)

    def open_sizes(self) -> list[int]:
        """The sizes that are not proven yet."""
        floor = abs(self.factor[-1, -1])
        sizes = range(len(self.best))
        return [size for size in sizes if size not in self.settled and self.bound(size) > floor]

    def subsets(self) -> list[Subset]:
        unproven = self.open_sizes()
        subsets: list[Subset] = []
        chosen: list[int] = []
        for size, residual in enumerate(self.best):
            if residual <= self.best[: size + 1].min():
                chosen = self.members[size, :size].tolist()
            else:
                chosen.append(min(set(range(size)).difference(chosen)))
            indices = self._required + self._free[chosen].tolist()
            subsets.append(self._problem.fit(indices, proven=size not in unproven))
        return subsets
