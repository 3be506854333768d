"""Compiled orthogonal updates of a factor of [columns, target], whose last column is the target.

Columns and target have unit norm at the start, so every tolerance here is absolute. Inner loops
count with unsigned integers, since numba's test for negative indices would stop them vectorising.
"""

import numpy as np
from numba import uintp

from turbhpc.compiled.cache import cached

DEPENDENT = 1e-12
"""A column this close to the span of those already chosen adds nothing but rounding error."""

kernel = cached(fastmath={"reassoc", "contract"})


@kernel
def givens(keep: float, clear: float) -> tuple[float, float]:
    """The cosine and sine of the rotation that takes (keep, clear) to (length, 0)."""
    length = np.sqrt(keep * keep + clear * clear)
    if length < 1e-150:
        return 1.0, 0.0
    return keep / length, clear / length


@kernel
def rotate(matrix: np.ndarray, a: int, b: int, cos: float, sin: float, start: int) -> None:
    """Rotate rows a and b, from column `start` on."""
    for j in range(uintp(start), uintp(matrix.shape[1])):
        x, y = matrix[uintp(a), j], matrix[uintp(b), j]
        matrix[uintp(a), j] = cos * x + sin * y
        matrix[uintp(b), j] = cos * y - sin * x


@kernel
def drop_first(factor: np.ndarray, first: int) -> None:
    """Turn the triangle at [first:, first:] into that of its later columns, one row further on."""
    for row in range(first + 1, len(factor)):
        cos, sin = givens(factor[row, row], factor[first, row])
        rotate(factor, row, first, cos, sin, row)


@kernel
def _move_back(
    factor: np.ndarray, dual: np.ndarray, labels: np.ndarray, first: int, column: int, last: int
) -> None:
    """Move a column to position `last` and restore the triangle, rotating `dual` alike."""
    for row in range(uintp(first), uintp(last + 1)):
        moved = factor[row, column]
        for j in range(uintp(column), uintp(last)):
            factor[row, j] = factor[row, j + uintp(1)]
        factor[row, last] = moved
    for row in range(column, last):
        labels[row], labels[row + 1] = labels[row + 1], labels[row]
        cos, sin = givens(factor[row, row], factor[row + 1, row])
        rotate(factor, row, row + 1, cos, sin, row)
        rotate(dual, row - first, row + 1 - first, cos, sin, np.intp(0))
        factor[row + 1, row] = 0.0


@kernel
def _inverse_transpose(factor: np.ndarray, first: int, count: int) -> np.ndarray:
    dual = np.zeros((count, count))
    for row in range(count):
        dual[row, row] = 1.0
        for k in range(row):
            weight = factor[first + k, first + row]
            for j in range(uintp(k + 1)):
                dual[row, j] -= weight * dual[k, j]
        for j in range(uintp(row + 1)):
            dual[row, j] /= factor[first + row, first + row]
    return dual


@kernel
def order_by_elimination(factor: np.ndarray, labels: np.ndarray, first: int) -> None:
    """Backward elimination on the triangle at [first:, first:], leaving the most useful first.

    Removing column j raises the squared residual by (coefficient j / |row j of the inverse|)^2.
    The coefficients are solved afresh at each step, as the updated inverse is too rough for them.
    """
    target = len(factor) - 1
    column, end = first, target
    while column < end:
        if abs(factor[column, column]) > 10 * DEPENDENT:
            column += 1
        else:
            end -= 1
            _move_back(factor, np.zeros((target, 0)), labels, first, column, end)
    dual = _inverse_transpose(factor, first, end - first)
    slots = np.zeros(target, np.intp)
    for column in range(first, end):
        slots[labels[column]] = column - first
    coefficients = np.zeros(target)
    norms = np.zeros(end - first)
    for last in range(end - 1, first, -1):
        for j in range(len(norms)):
            norms[j] = 0.0
        for row in range(last + 1 - first):
            for j in range(len(norms)):
                norms[j] += dual[row, j] ** 2
        least, least_cost = last, np.inf
        for row in range(last, first - 1, -1):
            rest = factor[row, target]
            for k in range(uintp(row + 1), uintp(last + 1)):
                rest -= factor[row, k] * coefficients[k]
            coefficients[row] = rest / factor[row, row]
            cost = coefficients[row] ** 2 / norms[slots[labels[row]]]
            if cost < least_cost:
                least, least_cost = row, cost
        _move_back(factor, dual, labels, first, least, last)


@kernel
def tail_norm(matrix: np.ndarray, start: int, column: int) -> float:
    """The norm of a column from row `start` down."""
    total = 0.0
    for row in range(start, len(matrix)):
        total += matrix[row, column] ** 2
    return np.sqrt(total)


@kernel
def reflect(matrix: np.ndarray, start: int, column: int) -> bool:
    """Clear a column below row `start` by a Householder reflection, unless it is dependent."""
    length = tail_norm(matrix, start, column)
    if length <= DEPENDENT:
        return False
    rows, width = matrix.shape
    diagonal = -length if matrix[start, column] > 0 else length
    matrix[start, column] -= diagonal
    scale = 1 / (diagonal * matrix[start, column])
    products = np.zeros(width)
    for row in range(start, rows):
        weight = matrix[row, column] * scale
        if weight != 0:
            for j in range(width):
                products[j] += weight * matrix[row, j]
    for row in range(start, rows):
        weight = matrix[row, column]
        if weight != 0:
            for j in range(width):
                matrix[row, j] += weight * products[j]
            matrix[row, column] = 0.0
    matrix[start, column] = diagonal
    return True


@kernel
def solve_in_order(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Least squares, in place. A column that depends on earlier ones gets the coefficient 0."""
    target = matrix.shape[1] - 1
    pivots = np.zeros(target, np.intp)
    rank = np.intp(0)
    for column in range(target):
        if reflect(matrix, rank, column):
            pivots[rank] = column
            rank += 1
    coefficients = np.zeros(target)
    for row in range(rank - 1, -1, -1):
        rest = matrix[row, target]
        for j in range(pivots[row] + 1, target):
            rest -= matrix[row, j] * coefficients[j]
        coefficients[pivots[row]] = rest / matrix[row, pivots[row]]
    return coefficients, tail_norm(matrix, rank, target)
