"""One relation fitted to weighted rows, with its errors."""

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import qr, solve_triangular

from turbhpc.discovery.rows import ROUND_OFF
from turbhpc.discovery.system import System, group_rms
from turbhpc.grid.lagrange import Array

# A direction that loses more of its information than this is all but undetermined.
MOST_LOST = 0.9


class Fit:
    """The relation `columns @ coefficients = 0` over `terms`, whose first has the coefficient 1.

    Noise in the regressors biases least squares towards zero. Subtracting the noise rows' own
    normal equations removes that bias.
    """

    def __init__(self, system: System, terms: Sequence[int], weights: Array) -> None:
        self.system, self.terms, self.weights = system, list(terms), weights
        self.columns = system.values[:, self.terms] * weights[:, None]
        self._noise_columns = system.noise[:, self.terms] * weights[:, None]
        self._basis, triangle = qr(self.columns[:, 1:], mode="economic", check_finite=False)
        tiny = ROUND_OFF * np.linalg.norm(triangle, axis=0) + np.finfo(float).tiny ** 0.25
        np.fill_diagonal(
            triangle, np.where(abs(triangle.diagonal()) < tiny, tiny, triangle.diagonal())
        )
        self._inverse = solve_triangular(triangle, np.eye(len(triangle)), check_finite=False)
        self._noise_basis = self._noise_columns[:, 1:] @ self._inverse
        self._solve()
        self.noise_limited = self._residual_is_noise()

    @classmethod
    def reweighted(cls, system: System, terms: Sequence[int], weights: Array) -> "Fit":
        """Weight each group of rows by how well the relation fits there, and fit again."""
        fit = cls(system, terms, weights)
        for _ in range(2):
            fit = cls(system, terms, fit.better_weights())
        return fit

    def _solve(self) -> None:
        self._information = _remaining(self._noise_basis.T @ self._noise_basis)
        pull = self._basis.T @ self.columns[:, 0] - self._noise_basis.T @ self._noise_columns[:, 0]
        self.coefficients = np.r_[1.0, -self._inverse @ np.linalg.solve(self._information, pull)]
        self.residual = self.columns @ self.coefficients
        self.noise = self._noise_columns @ self.coefficients

    def _residual_is_noise(self) -> bool:
        groups = self.system.groups
        for labels in (groups.kind, *groups.sizes):
            residual, noise = group_rms(self.residual, labels), group_rms(self.noise, labels)
            if np.any(residual >= 1.8 * noise):
                return False
        return True

    @cached_property
    def round_off(self) -> Array:
        return self.weights * (self.system.round_off[:, self.terms] @ abs(self.coefficients))

    def better_weights(self) -> Array:
        errors = np.sqrt(self.residual**2 + self.round_off**2 + self.noise**2)
        weights = self.system.weights_for(errors / self.weights)
        if self.noise.any():
            return weights
        # A stepper's error sits in the few windows where the flow is fastest. These are the
        # weights of a Student t with 4 degrees of freedom.
        errors *= weights / self.weights
        return weights / np.hypot(
            1, errors / max(3 * np.median(errors[errors > 0] if errors.any() else 0), 1e-300)
        )

    @cached_property
    def stderr(self) -> Array:
        """The largest of several estimates, from groups of rows wide enough to allow for overlap.

        Noise shows in the residual and in the noise rows alike. A systematic error shows when the
        fit changes as strips, times, heights or window sizes are held out.
        """
        groups = self.system.groups
        influence = self._basis @ np.linalg.solve(self._information, self._inverse.T)
        errors = [np.sqrt((self.residual**2 + self.round_off**2) @ influence**2)]
        if self.noise_limited:
            for rows, labels in itertools.product(
                (self.residual, self.noise), (groups.strips, groups.epochs)
            ):
                members = labels == np.arange(labels.max() + 1)[:, None]
                errors.append(np.linalg.norm(members @ (influence * rows[:, None]), axis=0))
        else:
            families = (groups.strips, groups.epochs, *groups.bands, *groups.sizes)
            errors += [self._jackknife(labels) for labels in families if labels.max() > 0]
        return np.r_[0.0, np.max(errors, axis=0)]

    def _jackknife(self, labels: Array) -> Array:
        """The scatter of the coefficients as each group in turn is held out."""
        shifts = []
        for label in range(labels.max() + 1):
            held = labels == label
            basis = self._basis[held]
            pull = np.linalg.solve(_remaining(basis.T @ basis), basis.T @ self.residual[held])
            shifts.append(self._inverse @ pull)
        return np.std(shifts, axis=0) * np.sqrt(len(shifts) - 1)

    def changes(self, rows: Array) -> Array:
        """Weighted rows, less their mean over time at each place."""
        _, place = np.unique(self.system.place, return_inverse=True)
        mean = np.bincount(place, rows * self.weights) / np.bincount(place, self.weights**2)
        return rows - self.weights * mean[place]

    @cached_property
    def largest_change(self) -> float:
        """How much the term that changes most does so."""
        return max(float(np.linalg.norm(self.changes(rows))) for rows in self.contributions.T)

    def stands_clear(self, factor: float) -> Array:
        """For each term, whether its strongest rows exceed those of its own noise by `factor`.

        The mean is taken out, since the square of a noisy derivative has one by itself.
        """
        flat = self.weights / np.linalg.norm(self.weights)
        varying = self.columns - np.outer(flat, flat @ self.columns)
        strongest = [
            np.sort(array**2, axis=0)[-len(flat) // 10 :].sum(axis=0)
            for array in (varying, self._noise_columns)
        ]
        return strongest[0] > factor**2 * strongest[1]

    @property
    def significance(self) -> Array:
        """Each coefficient over its standard error."""
        return np.r_[np.inf, np.abs(self.coefficients[1:]) / np.maximum(self.stderr[1:], 1e-300)]

    @cached_property
    def gains(self) -> Array:
        """How much the residual grows without each term, in the kind of row that it affects."""
        unit = self._inverse / np.linalg.norm(self._inverse, axis=1, keepdims=True)
        own_part = self._basis @ unit.T / np.linalg.norm(self._inverse, axis=1)
        without = self.residual[:, None] - own_part * self.coefficients[1:]
        kind = self.system.groups.kind
        floor = group_rms(np.hypot(self.residual, self.round_off), kind)[:, None] + 1e-300
        return np.r_[np.inf, (group_rms(without, kind) / floor).max(axis=0)]

    @cached_property
    def contributions(self) -> Array:
        """Each term's weighted rows, times its coefficient."""
        return self.columns * self.coefficients

    @cached_property
    def shares(self) -> Array:
        """The size of each term against the largest, in the kind of row where it counts most."""
        sizes = group_rms(self.contributions, self.system.groups.kind)
        return (sizes / np.maximum(sizes.max(axis=1, keepdims=True), 1e-300)).max(axis=0)

    def misfit(self, labels: Array) -> Array:
        """In each group, the residual over the largest term."""
        largest = group_rms(self.contributions, labels).max(axis=1)
        return group_rms(self.residual, labels) / np.maximum(largest, 1e-300)

    @cached_property
    def relative_residual(self) -> float:
        """The residual over the largest term, in the most precise kind of row."""
        return float(self.misfit(self.system.groups.kind).min())

    def most_promising(self, columns: Sequence[int], count: int) -> list[int]:
        """Of other columns, those that would lower the residual most, noise apart."""
        others = [column for column in columns if column not in self.terms]
        values = self.system.values[:, others] * self.weights[:, None]
        shadow = self._basis.T @ values
        values -= self._basis @ shadow
        pull = self.residual @ values
        if self.noise_limited:
            noise = self.system.noise[:, others] * self.weights[:, None]
            pull -= self.noise @ (noise - self._noise_basis @ shadow)
        scores = np.abs(pull) / np.maximum(np.linalg.norm(values, axis=0), 1e-300)
        return [others[index] for index in np.argsort(-scores)[:count]]

    def adding(self, column: int) -> "Fit":
        return Fit(self.system, [*self.terms, column], self.weights)

    def without(self, column: int) -> "Fit":
        return Fit(self.system, [term for term in self.terms if term != column], self.weights)


def _remaining(share: Array) -> Array:
    """The identity less a share of the information, which is noise or is held out."""
    shares, directions = np.linalg.eigh(share)
    return directions * (1 - np.minimum(shares, MOST_LOST)) @ directions.T
