"""Good subsets of every size, quickly: stepwise selection with exchanges.

The working matrix is rotated so that the `size` active columns form a triangle in its top rows.
The rows below hold what the active columns leave unexplained. `best[s]` and `members[s, :s]`
are the smallest residual of size s so far and its columns.
"""

import numpy as np

from turbhpc.regression.factors import DEPENDENT, givens, kernel, reflect, rotate, tail_norm

ROUNDING = 4e-15
"""Residuals closer than this, as a fraction of the target, are ties."""


@kernel
def offer(
    best: np.ndarray, members: np.ndarray, chosen: np.ndarray, size: int, residual: float
) -> bool:
    """Keep chosen[:size] if it is the best of its size so far."""
    if residual >= best[size] - ROUNDING:
        return False
    best[size] = residual
    for i in range(size):
        members[size, i] = chosen[i]
    return True


@kernel
def _remove(matrix: np.ndarray, active: np.ndarray, size: int, position: int) -> None:
    for row in range(position, size - 1):
        column = active[row] = active[row + 1]
        cos, sin = givens(matrix[row, column], matrix[row + 1, column])
        rotate(matrix, row, row + 1, cos, sin, np.intp(0))
        matrix[row + 1, column] = 0.0


@kernel
def _unexplained(matrix: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Below the active rows: each column's squared norm, and its product with the target."""
    width = matrix.shape[1]
    squares, products = np.zeros(width), np.zeros(width)
    for row in range(size, len(matrix)):
        target = matrix[row, width - 1]
        for j in range(width):
            squares[j] += matrix[row, j] ** 2
            products[j] += matrix[row, j] * target
    return squares, products


@kernel
def _released(matrix: np.ndarray, active: np.ndarray, size: int, position: int) -> np.ndarray:
    """Every column's part along the direction that only this active column spans."""
    direction, parts = np.zeros(size), np.zeros(matrix.shape[1])
    square = 0.0
    for row in range(position, size):
        rest = 1.0 if row == position else 0.0
        for k in range(position, row):
            rest -= direction[k] * matrix[k, active[row]]
        direction[row] = rest / matrix[row, active[row]]
        square += direction[row] ** 2
    for row in range(position, size):
        weight = direction[row] / np.sqrt(square)
        for j in range(len(parts)):
            parts[j] += weight * matrix[row, j]
    return parts


@kernel
def _add_best(matrix: np.ndarray, active: np.ndarray, size: int) -> bool:
    squares, products = _unexplained(matrix, size)
    choice, gain = -1, -1.0
    for j in range(len(squares) - 1):
        if squares[j] > DEPENDENT**2 and products[j] ** 2 > gain * squares[j]:
            choice, gain = j, products[j] ** 2 / squares[j]
    active[size] = choice
    return choice >= 0 and reflect(matrix, size, choice)


@kernel
def _remove_least(matrix: np.ndarray, active: np.ndarray, size: int) -> None:
    least, least_cost = size - 1, np.inf
    for position in range(size):
        cost = abs(_released(matrix, active, size, position)[-1])
        if cost < least_cost:
            least, least_cost = position, cost
    _remove(matrix, active, size, least)


@kernel
def _exchange(matrix: np.ndarray, active: np.ndarray, size: int) -> float:
    """Make the best exchange of one column for another until none helps; return the residual."""
    for _ in range(4 * size + 8):
        squares, products = _unexplained(matrix, size)
        goal = max(np.sqrt(squares[-1]) * (1 - 1e-13) - ROUNDING, 0.0) ** 2
        leaving, entering = -1, -1
        for position in range(size):
            parts = _released(matrix, active, size, position)
            for j in range(len(parts) - 1):
                square = squares[j] + parts[j] ** 2
                if squares[j] <= DEPENDENT**2 or square <= 4 * DEPENDENT**2:
                    continue
                # Written so that nothing larger than the present residual cancels.
                lost = (squares[j] * parts[-1] - parts[j] * products[j]) ** 2 / square
                change = lost - products[j] ** 2
                if change < (goal - squares[-1]) * squares[j]:
                    leaving, entering, goal = position, j, squares[-1] + change / squares[j]
        if leaving < 0:
            break
        _remove(matrix, active, size, leaving)
        active[size - 1] = entering
        reflect(matrix, size - 1, entering)
    return tail_norm(matrix, size, matrix.shape[1] - 1)


@kernel
def _adopt(matrix: np.ndarray, active: np.ndarray, wanted: np.ndarray, size: int) -> bool:
    """Make `wanted` the active columns, keeping the rotations of those that already are."""
    kept = size
    for position in range(size - 1, -1, -1):
        stays = False
        for i in range(size):
            stays |= wanted[i] == active[position]
        if not stays:
            _remove(matrix, active, kept, position)
            kept -= 1
    for i in range(size):
        if kept < size and reflect(matrix, kept, wanted[i]):
            active[kept] = wanted[i]
            kept += 1
    return kept == size


@kernel
def improve(factor: np.ndarray, best: np.ndarray, members: np.ndarray) -> None:
    """Walk up and down the sizes, from the best subsets so far, until a walk finds nothing new."""
    matrix = factor.copy()
    largest = len(best) - 1
    active = np.zeros(largest + 1, np.intp)
    size, rising, improved = np.intp(0), True, True
    while True:
        if rising and size < largest and _add_best(matrix, active, size):
            size += 1
        elif not rising and size > 1:
            _remove_least(matrix, active, size)
            size -= 1
        elif improved:
            rising, improved = not rising, False
            continue
        else:
            return
        residual = _exchange(matrix, active, size)
        if residual > best[size] + ROUNDING:
            if not _adopt(matrix, active, members[size], size):
                return
            residual = _exchange(matrix, active, size)
        improved |= offer(best, members, active, size, residual)
