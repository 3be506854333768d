"""A least-squares problem in the form that every search works on: unit norms, and a QR factor."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from turbhpc.errors import InputError
from turbhpc.regression.factors import reflect, solve_in_order


@dataclass(frozen=True, eq=False)
class Subset:
    """A fit: columns[:, indices] @ coefficients approximates the target."""

    indices: tuple[int, ...]
    """In ascending order."""
    coefficients: np.ndarray
    residual: float
    """The 2-norm of the misfit, in the target's units."""
    proven: bool


def require_finite(matrix: np.ndarray) -> None:
    if not np.isfinite(matrix).all():
        raise InputError("the rows to fit hold NaN or infinity; check the data that they came from")


def triangle(matrix: np.ndarray) -> np.ndarray:
    """The square R of a QR factorisation, padded with zeros where rows are too few."""
    factor = np.zeros((matrix.shape[1], matrix.shape[1]))
    factor[: len(matrix)] = np.linalg.qr(matrix, mode="r")
    return factor


class Problem:
    """Columns and a target, each scaled to unit norm (or left at zero), so units cannot matter."""

    def __init__(self, columns: np.ndarray, target: np.ndarray) -> None:
        if np.ndim(columns) != 2 or np.shape(target) != np.shape(columns)[:1] or not len(target):
            raise InputError(
                "a fit needs columns shaped (rows, terms), a target shaped (rows,) and at least "
                f"one row, not {np.shape(columns)} and {np.shape(target)}"
            )
        rows = np.column_stack([columns, target]).astype(float, copy=False)
        # Dividing by the peak first keeps the squares within range.
        peaks = np.abs(rows).max(axis=0)
        require_finite(peaks)
        peaks[peaks == 0] = 1
        rows /= peaks
        norms = np.maximum(np.sqrt(np.einsum("ij,ij->j", rows, rows)), 1)
        rows /= norms
        self.rows = rows
        self.scales = peaks * norms
        self.factor = triangle(rows)
        self.width = rows.shape[1] - 1
        self.target_norm = float(self.scales[-1])

    def fit(self, indices: Iterable[int], proven: bool = False) -> Subset:
        """Plain least squares. A column that depends on earlier ones gets the coefficient 0."""
        order = np.array([*indices, self.width])
        scaled, residual = solve_in_order(self.factor.take(order, axis=1))
        coefficients = scaled * self.target_norm / self.scales[order[:-1]]
        ascending = order[:-1].argsort()
        return Subset(
            tuple(order[ascending].tolist()),
            coefficients[ascending],
            residual * self.target_norm,
            proven,
        )

    def free_part(self, required: Sequence[int], ridge: float) -> tuple[np.ndarray, np.ndarray]:
        """The other columns' indices, and their factor with the required ones projected out."""
        if len(set(required)) < len(required) or not all(0 <= i < self.width for i in required):
            raise InputError(
                f"required columns must be distinct and from 0 to {self.width - 1}, "
                f"not {list(required)}"
            )
        kept = np.ones(self.width + 1, bool)
        kept[list(required)] = False
        matrix = self.factor.copy()
        if ridge:
            matrix = np.vstack([matrix, np.sqrt(ridge) * np.eye(self.width, self.width + 1)])
        rank = 0
        for column in required:
            rank += reflect(matrix, rank, int(column))
        if required or ridge:
            matrix = triangle(matrix[rank:, kept])
        return np.flatnonzero(kept[:-1]), matrix
