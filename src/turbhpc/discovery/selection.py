"""Which terms a relation holds, and whether it is a law. Columns here are just numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from turbhpc.discovery.fit import Fit
from turbhpc.discovery.system import System, group_rms, triangular_factor
from turbhpc.grid.lagrange import Array
from turbhpc.regression.subsets import Subset, best_subsets

# Above the noise floor, a term must divide the residual by this.
GAIN = 2.0
NUISANCE_GAIN = 1.2
# No single term explains a numerical error this well.
BEYOND_DOUBT = 100.0
# Every term must be this many standard errors from zero.
SIGNIFICANT = 5.0
# A law's residual is below this fraction of its largest term at every height and time, or is noise.
PRECISE = 1e-3
# Even then, the largest term must stand this far above the noise.
CLEAR_OF_NOISE = 3.0
LARGE_SHARE = 0.1
RESAMPLES = 12


@dataclass(frozen=True)
class Search:
    """Seeks the best relation for one target column among the `allowed` ones.

    `nuisances` are further columns that model numerical error, each with its largest coefficient.
    `trusted` columns are no part of any such error.
    """

    system: System
    allowed: Sequence[int]
    max_terms: int
    required: Sequence[int] = ()
    nuisances: Mapping[int, float] = field(default_factory=dict)
    trusted: Sequence[int] = ()
    gain: float = GAIN
    node_limit: int = 2000

    def best(self, target: int, weights: Array) -> Fit:
        """Select, reweight by the residual and select again, until the terms stay the same."""
        fit = Fit.reweighted(self.system, self._choose(target, weights), weights)
        for _ in range(3):
            terms = self._reselect(fit)
            if set(terms) == set(fit.terms):
                break
            fit = Fit.reweighted(self.system, terms, fit.weights)
        if fit.noise_limited:
            fit = self._grow(self.prune(fit))
        return self.prune(self._above_numerical_error(self.prune(fit)))

    def _reselect(self, fit: Fit) -> list[int]:
        """On clean data the nuisances come along free, unless they stand in for real terms."""
        target = fit.terms[0]
        nuisances = [] if fit.noise_limited else list(self.nuisances)
        while True:
            terms = replace(
                self,
                allowed=[*self.allowed, *nuisances],
                required=[*self.required, *nuisances],
                max_terms=self.max_terms + len(nuisances),
            )._choose(target, fit.weights)
            plausible = self._plausible(Fit(self.system, terms, fit.weights), nuisances)
            if plausible == nuisances:
                return terms
            nuisances = plausible

    def _plausible(self, fit: Fit, nuisances: Sequence[int]) -> list[int]:
        sizes = dict(zip(fit.terms, np.abs(fit.coefficients), strict=True))
        return [
            column for column in nuisances if sizes.get(column, np.inf) < self.nuisances[column]
        ]

    def _above_numerical_error(self, fit: Fit) -> Fit:
        """Drop the smallest terms while the stepper's error, measured without them, is as large.

        On a smooth flow that error is smooth too, and terms of the library can fit it closely.
        """
        for _ in list(fit.terms):
            numerical = self._plausible(fit, list(self.nuisances))
            kept = [*numerical, *self.required, *self.trusted, fit.terms[0]]
            places = [
                p for p, c in enumerate(fit.terms) if c not in kept and fit.gains[p] < BEYOND_DOUBT
            ]
            if not places:
                return fit
            place = min(places, key=lambda place: fit.shares[place])
            rest = [column for column in fit.terms if column != fit.terms[place]]
            trial = Fit(self.system, list(dict.fromkeys([*rest, *self.nuisances])), fit.weights)
            plausible = self._plausible(trial, list(self.nuisances))
            trial = Fit(self.system, list(dict.fromkeys([*rest, *plausible])), fit.weights)
            measured = np.isin(trial.terms, plausible)
            if trial.noise_limited:
                measured &= trial.significance > SIGNIFICANT
            error, kind = trial.contributions[:, measured].sum(axis=1), self.system.groups.kind
            term = group_rms(fit.contributions[:, place], kind)
            if np.any(term > 2 * group_rms(error, kind) + group_rms(fit.round_off, kind)):
                return fit
            fit = Fit.reweighted(self.system, trial.terms, fit.weights)
        return fit

    def subsets(self, factor: Array, columns: Sequence[int], target: int) -> list[Subset]:
        """The best subset of each size, from a factor of `columns`, in the system's numbering."""
        others = [index for index, column in enumerate(columns) if column != target]
        numbers = np.array(columns)[others]
        subsets = best_subsets(
            factor[:, others],
            factor[:, list(columns).index(target)],
            min(self.max_terms - 1, len(factor) // 2),
            required=[index for index, number in enumerate(numbers) if number in self.required],
            node_limit=self.node_limit,
            min_gain=1.0 if self.node_limit == 0 else 1.2,
        )
        return [replace(s, indices=tuple(numbers[list(s.indices)].tolist())) for s in subsets]

    def _choose(self, target: int, weights: Array) -> list[int]:
        columns = list(dict.fromkeys([target, *self.allowed]))
        subsets = self.subsets(self.system.factor(weights, columns), columns, target)
        fullest = Fit(self.system, [target, *subsets[-1].indices], weights)
        floor = float(np.linalg.norm(fullest.round_off))
        chosen = after_last_cliff(subsets, GAIN, floor)
        if (
            np.linalg.norm(fullest.residual)
            < 1.5 * np.linalg.norm(fullest.noise)
            < 3 * subsets[-1].residual
        ):
            chosen = after_last_cliff(subsets, noisy_gain(len(self.system)), floor)
        return [target, *chosen.indices]

    def prune(self, fit: Fit, reweight: bool = True) -> Fit:
        """Drop the weakest term until every one is significant and, on clean data, needed."""
        while len(fit.terms) > 1:
            strength = fit.significance / SIGNIFICANT
            if not fit.noise_limited:
                needed = np.where(
                    np.isin(fit.terms, list(self.nuisances)), NUISANCE_GAIN, self.gain
                )
                strength = np.minimum(strength, np.log(np.maximum(fit.gains, 1)) / np.log(needed))
            strength[np.isin(fit.terms, self.required)] = np.inf
            if strength.min() >= 1:
                break
            # Terms that cancel each other all look doubtful while a superfluous one is among them.
            weakest = np.argmin(np.where(strength < 1, fit.gains, np.inf))
            fit = fit.without(fit.terms[weakest])
            if reweight:
                fit = Fit(self.system, fit.terms, fit.better_weights())
        return fit

    def _grow(self, fit: Fit) -> Fit:
        """At the noise floor a small term hardly moves the residual, yet may be significant."""
        while fit.noise_limited and len(fit.terms) < self.max_terms:
            trials = [fit.adding(column) for column in fit.most_promising(self.allowed, 2)]
            trials = [trial for trial in trials if trial.significance[-1] >= SIGNIFICANT]
            if not trials:
                break
            fit = trials[0]
        return fit

    def frequencies(self, fit: Fit) -> Array:
        """How often each term is selected again, and clear of zero, from half of the strips."""
        columns = list(dict.fromkeys([*fit.terms, *self.allowed]))
        strips = self.system.groups.strips
        weighted = self.system.values[:, columns] * fit.weights[:, None]
        factors = [triangular_factor(weighted[strips == s]) for s in range(strips.max() + 1)]
        kept = [column for column in fit.terms if column in (*self.required, *self.nuisances)]
        quick = Search(self.system, columns, len(fit.terms), kept, node_limit=0)
        random = np.random.default_rng(0)
        counts = np.zeros(len(fit.terms))
        for _ in range(RESAMPLES):
            half = random.permutation(len(factors))[: max(1, len(factors) // 2)]
            factor = triangular_factor(np.vstack([factors[index] for index in half]))
            chosen = quick.subsets(factor, columns, fit.terms[0])[-1]
            found = {
                fit.terms[0]: 1.0,
                **dict(zip(chosen.indices, chosen.coefficients, strict=True)),
            }
            sizes = np.abs([found.get(column, 0.0) for column in fit.terms])
            counts += sizes > SIGNIFICANT * fit.stderr
        return counts / RESAMPLES


def noisy_gain(rows: int) -> float:
    """What a term must gain at the noise floor: ten standard errors, were the rows independent."""
    return min(GAIN, float(np.sqrt(1 + 100 / rows)))


def after_last_cliff(subsets: Sequence[Subset], gain: float, floor: float) -> Subset:
    """The last subset that is better by `gain` than the one before: the foot of the last cliff.

    Earlier steps may gain little, since terms that cancel each other explain nothing alone.
    """
    residuals = np.maximum([subset.residual for subset in subsets], floor)
    cliffs = np.flatnonzero(residuals[:-1] > gain * residuals[1:])
    return subsets[cliffs[-1] + 1 if len(cliffs) else 0]


def is_law(fit: Fit, tolerance: float = PRECISE) -> bool:
    return flaw(fit, tolerance) is None


def flaw(fit: Fit, tolerance: float = PRECISE) -> str | None:
    """Why the relation is no law. One holds everywhere, not only where the weights favour it."""
    if len(fit.terms) < 2:
        return "no term balances it"
    largest = fit.contributions[:, np.argmax(fit.shares)]
    groups = fit.system.groups
    signal = float(np.sqrt(np.mean(largest**2)))
    if np.sqrt(np.mean(fit.round_off**2)) > tolerance * signal:
        return "its terms are too close to round-off"
    families = [("", groups.kind), (" at some times", groups.epochs)]
    for where, labels in [*families, *((" at some heights", band) for band in groups.bands)]:
        above_noise = group_rms(fit.residual, labels) >= 2 * group_rms(fit.noise, labels)
        if (worst := np.max(fit.misfit(labels) * above_noise)) >= tolerance:
            return f"its residual is {worst:.1e}{where}, and a law's is under {tolerance:g}"
    if fit.misfit(groups.kind).max() >= tolerance:
        return None if _holds_above_noise(fit) else "its terms do not stand clear of the noise"
    if not _follows_changes(fit, 10 * tolerance):
        return "it fits the mean profiles, but not how the flow changes"
    return "it fits as well without one of its large terms" if _is_polynomial_fit(fit) else None


def _follows_changes(fit: Fit, tolerance: float) -> bool:
    """Strong mean profiles, such as a hydrostatic pressure, must not hide a misfit in the flow."""
    steady = fit.largest_change < 1e-7 * np.linalg.norm(fit.contributions, axis=0).max()
    floor = 2 * np.linalg.norm(fit.noise) + 10 * np.linalg.norm(fit.round_off)
    misfit = np.linalg.norm(fit.changes(fit.residual))
    return bool(steady or misfit < tolerance * fit.largest_change + floor)


def _is_polynomial_fit(fit: Fit) -> bool:
    """Enough smooth terms fit any smooth profile. Then a large one can be spared at all times."""
    weak = np.array(fit.terms)[(fit.shares > LARGE_SHARE) & (fit.gains < 1 / PRECISE)]
    epochs = fit.system.groups.epochs
    return any(fit.without(column).misfit(epochs).max() < PRECISE for column in weak)


def _holds_above_noise(fit: Fit) -> bool:
    """Where the signal is weak anything fits within the noise, so look where it is strong."""
    clear = fit.stands_clear(CLEAR_OF_NOISE)
    if np.count_nonzero(clear) < 2 or not clear[np.argmax(fit.shares)]:
        return False
    signal = np.abs(fit.contributions[:, clear]).max(axis=1)
    strong = signal >= np.quantile(signal, 0.9)
    residual, noise, size = (
        np.linalg.norm(rows[strong]) for rows in (fit.residual, fit.noise, signal)
    )
    return bool(residual < min(1.5 * noise, size / CLEAR_OF_NOISE))
