"""One relation fitted to weighted rows, with its errors."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import qr, solve_triangular

from turbhpc.discovery.rows import ROUND_OFF
from turbhpc.discovery.system import System, group_rms
from turbhpc.grid.lagrange import Array

# A direction in which noise is more than this share of the rows' variance is all but undetermined.
MOST_NOISE = 0.9


class Fit:
    """The relation `columns @ coefficients = 0` over `terms`, whose first has the coefficient 1.

    Noise in the regressors biases least squares towards zero. Where the residual is noise, the
    noise rows' own normal equations are subtracted, which removes that bias.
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
        self._noise_basis = np.zeros_like(self._basis)
        self._solve()
        self.noise_limited = self._residual_is_noise()
        if self.noise_limited:
            self._noise_basis = self._noise_columns[:, 1:] @ self._inverse
            self._solve()

    @classmethod
    def reweighted(cls, system: System, terms: Sequence[int], weights: Array) -> "Fit":
        """Weight each group of rows by how well the relation fits there, and fit again."""
        fit = cls(system, terms, weights)
        for _ in range(2):
            fit = cls(system, terms, fit.better_weights())
        return fit

    def _solve(self) -> None:
        self._information = _signal_share(self._noise_basis.T @ self._noise_basis)
        pull = self._basis.T @ self.columns[:, 0] - self._noise_basis.T @ self._noise_columns[:, 0]
        self.coefficients = np.r_[1.0, -self._inverse @ np.linalg.solve(self._information, pull)]
        self.residual = self.columns @ self.coefficients
        self.noise = self._noise_columns @ self.coefficients

    def _residual_is_noise(self) -> bool:
        """True noise matches at every size. On clean data the noise rows show only aliasing."""
        groups = self.system.groups
        for labels in (groups.kind, *groups.sizes):
            residual, noise = group_rms(self.residual, labels), group_rms(self.noise, labels)
            if np.any(residual > 1.8 * noise) or np.any(residual <= 0.5 * noise):
                return False
        return True

    @cached_property
    def round_off(self) -> Array:
        return self.weights * (self.system.round_off[:, self.terms] @ abs(self.coefficients))

    def better_weights(self) -> Array:
        errors = np.hypot(self.residual, self.round_off)
        if self.noise_limited:
            return self.system.weights_for(np.hypot(errors, self.noise) / self.weights)
        # A stepper's error sits in the few windows where the flow is fastest. These are the
        # weights of a Student t with 4 degrees of freedom.
        weights = self.system.weights_for(errors / self.weights)
        errors *= weights / self.weights
        return weights / np.hypot(1, errors / max(3 * np.median(errors), 1e-300))

    @cached_property
    def stderr(self) -> Array:
        """The largest of several jackknives, whose parts are wide enough to allow for overlap.

        Where the error is systematic, the fit must also agree between heights and window sizes.
        """
        groups = self.system.groups
        trials = [(self.residual, groups.strips)]
        if self.noise_limited:
            trials += [(self.noise, groups.strips)]
        else:
            families = (groups.epochs, *groups.bands, *groups.sizes)
            trials += [(self.residual, labels) for labels in families if labels.max() > 0]
        errors = [self._jackknife(*trial) for trial in trials]
        return np.r_[0.0, np.max([self._independent_error(), *errors], axis=0)]

    def _independent_error(self) -> Array:
        """The least that the error can be: what it would be if no windows overlapped."""
        influence = self._basis @ np.linalg.solve(self._information, self._inverse.T)
        return np.sqrt((self.residual**2 + self.round_off**2) @ influence**2)

    def _jackknife(self, errors: Array, labels: Array) -> Array:
        """The scatter of the coefficients as each group in turn is held out."""
        shifts = []
        for label in range(labels.max() + 1):
            held = labels == label
            basis, noise_basis = self._basis[held], self._noise_basis[held]
            rest = self._information - basis.T @ basis + noise_basis.T @ noise_basis
            pull = basis.T @ errors[held]
            if errors is self.residual:
                pull -= noise_basis.T @ self.noise[held]
            # One group may carry nearly all the signal; that alone does not make a term doubtful.
            shifts.append(
                self._inverse @ np.linalg.solve(_signal_share(np.eye(len(rest)) - rest), pull)
            )
        return np.std(shifts, axis=0) * np.sqrt(len(shifts) - 1)

    @property
    def significance(self) -> Array:
        """Each coefficient over its standard error."""
        return np.r_[np.inf, np.abs(self.coefficients[1:]) / np.maximum(self.stderr[1:], 1e-300)]

    @cached_property
    def gains(self) -> Array:
        """By what factor the residual grows without each term, in the kind of row that it affects."""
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


def _signal_share(noise_share: Array) -> Array:
    """The identity less `noise_share`, kept positive."""
    shares, directions = np.linalg.eigh(noise_share)
    return directions * (1 - np.minimum(shares, MOST_NOISE)) @ directions.T
