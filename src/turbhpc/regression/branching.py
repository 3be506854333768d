"""Branch and bound for the best subset of one size, on triangular factors.

A node has some columns chosen, and the triangle of its free columns and the target with the chosen
ones projected out. The triangle's last entry is the residual with every free column, which bounds
the node from below. Its first column is either chosen (the triangle less its first row) or
discarded (one sweep of rotations). Putting useful columns first makes the bound rise quickly.
"""

import numpy as np
from numba import uintp

from turbhpc.regression.factors import DEPENDENT, drop_first, kernel, order_by_elimination
from turbhpc.regression.swaps import offer


@kernel
def _fill_products(factor: np.ndarray, first: int, products: np.ndarray) -> None:
    """The inner products of the free columns, on and above the diagonal."""
    end = uintp(len(factor))
    for i in range(uintp(first), end):
        for j in range(i, end):
            products[i, j] = 0.0
        for row in range(uintp(first), i + uintp(1)):
            weight = factor[row, i]
            for j in range(i, end):
                products[i, j] += weight * factor[row, j]


@kernel
def _pair_residual(factor: np.ndarray, first: int, i: int, j: int) -> float:
    """The residual with free columns i < j, by modified Gram-Schmidt, which is stable for it."""
    target = len(factor) - 1
    ii = ij = it = 0.0
    for row in range(first, i + 1):
        ii += factor[row, i] ** 2
        ij += factor[row, i] * factor[row, j]
        it += factor[row, i] * factor[row, target]
    ij, it = ij / ii, it / ii
    jj = jt = square = 0.0
    for row in range(first, j + 1):
        second = factor[row, j] - ij * factor[row, i]
        jj += second**2
        jt += second * (factor[row, target] - it * factor[row, i])
    if min(ii, jj) <= DEPENDENT**2:
        return np.inf
    jt /= jj
    for row in range(first, target + 1):
        second = factor[row, j] - ij * factor[row, i]
        square += (factor[row, target] - it * factor[row, i] - jt * second) ** 2
    return np.sqrt(square)


@kernel
def _best_pair(
    factor: np.ndarray, first: int, products: np.ndarray, bound: float, work: np.ndarray
) -> tuple[float, int, int]:
    """The best two columns to choose along with column `first`, if their residual beats `bound`.

    Inner products only rule out pairs that miss the bound by more than their rounding error.
    The others are ranked on the factor.
    """
    start, end = uintp(first + 1), uintp(len(factor) - 1)
    scales, cosines, errors, excess = work[0], work[1], work[2], work[3]
    for j in range(start, end):
        scales[j] = cosines[j] = 0.0
    square = factor[end, end] ** 2
    for row in range(start, end):
        target = factor[row, end]
        square += target**2
        for j in range(row, end):
            scales[j] += factor[row, j] ** 2
            cosines[j] += factor[row, j] * target
    inverse_length = 1 / np.sqrt(square)
    for j in range(start, end):
        scales[j] = 1 / np.sqrt(scales[j]) if scales[j] > DEPENDENT**2 else 0.0
        cosines[j] *= scales[j] * inverse_length
        errors[j] = np.sqrt(2e-15 * len(factor) * products[j, j]) * scales[j]
    found = (np.inf, first, first)
    for i in range(start, end):
        if scales[i] == 0:
            continue
        needed = 1 - bound**2 / square
        a, scale, error, lead = cosines[i], scales[i], errors[i], factor[first, i]
        hopeful = 0
        for j in range(i + uintp(1), end):
            b = cosines[j]
            c = (products[i, j] - lead * factor[uintp(first), j]) * scale * scales[j]
            # The pair explains (a^2 + b^2 - 2abc) / (1 - c^2) of what is left of the target.
            margin = a * a + b * b - 2 * a * b * c - needed * (1 - c * c) + error * errors[j]
            excess[j] = margin
            hopeful += margin > 0
        if hopeful:
            for k in range(np.intp(i) + 1, len(factor) - 1):
                if excess[k] > 0:
                    residual = _pair_residual(factor, first + 1, np.intp(i), k)
                    if residual < bound:
                        bound, found = residual, (residual, int(np.intp(i)), k)
    return found


@kernel
def _explore(
    factors: np.ndarray,
    labels: np.ndarray,
    firsts: np.ndarray,
    chosen: np.ndarray,
    products: np.ndarray,
    depth: int,
    nodes: int,
    bound: float,
    best: np.ndarray,
    members: np.ndarray,
) -> tuple[int, int]:
    """Visit up to `nodes` nodes, stopping early at a better subset. Returns depth and nodes used.

    Level d of the stack has d columns chosen. The search is over when the depth is -1.
    """
    size, target = len(chosen), factors.shape[1] - 1
    work = np.zeros((4, target))
    used = 0
    while depth >= 0 and used < nodes:
        factor, first, room = factors[depth], firsts[depth], size - depth
        if factor[target, target] ** 2 >= bound**2 or target - first < room:
            depth -= 1
            continue
        used += 1
        if room > 4:
            order_by_elimination(factor, labels[depth], first)
        level, residual = depth, np.inf
        chosen[depth] = labels[depth, first]
        if abs(factor[first, first]) <= DEPENDENT:
            pass
        elif room == 3:
            residual, i, j = _best_pair(factor, first, products, bound, work)
            chosen[depth + 1], chosen[depth + 2] = labels[depth, i], labels[depth, j]
        else:
            depth += 1
            child = factors[depth]
            firsts[depth] = first + 1
            for row in range(uintp(first + 1), uintp(target + 1)):
                labels[depth, row] = labels[level, row]
                for k in range(row, uintp(target + 1)):
                    child[row, k] = factor[row, k]
            if room == 5:
                order_by_elimination(child, labels[depth], first + 1)
            if room == 4:
                _fill_products(child, first + 1, products)
        drop_first(factor, first)
        firsts[level] += 1
        if offer(best, members, chosen, size, residual):
            break
    return depth, used


class Tree:
    """The search for one size of at least 2, which can be paused and resumed."""

    def __init__(self, factor: np.ndarray, size: int) -> None:
        self.size = size
        self._depth = 0
        self._factors = np.zeros((max(size - 2, 1), *factor.shape))
        self._factors[0] = factor
        self._labels = np.tile(np.arange(len(factor)), (len(self._factors), 1))
        self._firsts = np.zeros(len(self._factors), np.intp)
        self._chosen = np.zeros(size, np.intp)
        self._products = factor.T @ factor

    @property
    def finished(self) -> bool:
        return self._depth < 0

    def explore(self, nodes: int, bound: float, best: np.ndarray, members: np.ndarray) -> int:
        """Look for a residual below `bound`, and return the number of nodes visited."""
        if self.size == 2:
            return self._scan_pairs(bound, best, members)
        stack = self._factors, self._labels, self._firsts, self._chosen, self._products
        self._depth, used = _explore(*stack, self._depth, nodes, bound, best, members)
        return used

    def _scan_pairs(self, bound: float, best: np.ndarray, members: np.ndarray) -> int:
        # A pair is a triple whose first column is empty.
        factor = np.pad(self._factors[0], (1, 0))
        work = np.zeros((4, len(factor)))
        residual, i, j = _best_pair(factor, 0, np.pad(self._products, (1, 0)), bound, work)
        offer(best, members, np.array([i - 1, j - 1]), 2, residual)
        self._depth = -1
        return 1
