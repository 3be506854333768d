"""Score closures on samples that they were not fitted on."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from turbhpc.closures.interface import Closure
from turbhpc.closures.resolved import transfer_driver
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.moments import stress_pairs
from turbhpc.subgrid.samples import Samples

# Held-out samples that are scored. More would hardly change a score.
SCORED = 50_000
# Below this many the summary warns that the scores are rough.
FEW_SAMPLES = 200
# A component that varies by less than this share of the largest value holds only round-off.
_FLAT = 1e-13
# A stress counts as realisable if adding this share of its size to the diagonal makes it so.
_SLACK = 1e-5

Scores = dict[str, float | None]


class Division(NamedTuple):
    training: Samples
    test: Samples
    """In memory."""
    notes: list[str]


def divide(samples: Samples, held_out: float, random_seed: int | None = None) -> Division:
    """Hold out the latest snapshots or, given a seed, random samples."""
    notes = []
    usable = np.isfinite(samples["stress"]).all(axis=1)
    if not usable.all():
        notes.append(
            f"{np.count_nonzero(~usable)} of {len(samples)} samples of the {samples.filter.kind} "
            "filter were not scored: their interpolated density is not positive, or their stress "
            "is not finite."
        )
        samples = samples.select(usable)
    if random_seed is None and len(samples):
        training, test = samples.split(held_out)
    else:
        order = np.random.default_rng(random_seed).permutation(len(samples))
        held = order < held_out * len(samples)
        training, test = samples.select(~held), samples.select(held)
    if 0 < len(test) < FEW_SAMPLES:
        notes.append(
            f"Closure scores rest on fewer than {FEW_SAMPLES} samples and are rough; "
            "raise subgrid.samples or analyse more snapshots."
        )
    return Division(training, test.thinned(SCORED).loaded(), notes)


def finite(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def log_scale(target: Array, diagonal: int) -> float:
    """The unit of the signed log: the median size of the components after the diagonal ones."""
    for values in (target[:, diagonal:], target):
        if values.any():
            return float(np.median(np.abs(values[values != 0])))
    return 1.0


def signed_log(values: Array, unit: float) -> Array:
    return np.sign(values) * np.log1p(np.abs(values) / unit)


def component_scores(
    predicted: Array, actual: Array, floor: float, unit: float
) -> dict[str, Array]:
    """Scores of each component, in physical units.

    r2 and correlation are NaN for a component that varies by no more than `floor`.
    """
    with np.errstate(all="ignore"):
        mse = ((predicted - actual) ** 2).mean(axis=0)
        spread, model_spread = actual.std(axis=0), predicted.std(axis=0)
        varies = spread > max(floor, _FLAT * np.abs(actual).max())
        both = varies & (model_spread > _FLAT * np.abs(predicted).max())
        covariance = ((predicted - predicted.mean(0)) * (actual - actual.mean(0))).mean(axis=0)
        log_error = signed_log(predicted, unit) - signed_log(actual, unit)
        return {
            "mse": mse,
            "rmse": np.sqrt(mse),
            "rmsle": np.sqrt((log_error**2).mean(axis=0)),
            "r2": np.where(varies, 1 - mse / spread**2, np.nan),
            "correlation": np.where(both, covariance / spread / model_spread, np.nan),
        }


def scores(predicted: Array, actual: Array, floor: float = 0.0, unit: float = 1.0) -> Scores:
    """Means over the components of (samples, components). What is undefined is None."""
    each = component_scores(predicted, actual, floor, unit)
    for name in ("r2", "correlation"):
        each[name] = each[name][~np.isnan(each[name]) | ~np.isfinite(each["mse"])]
    result = {name: finite(values.mean()) if len(values) else None for name, values in each.items()}
    with np.errstate(all="ignore"):
        spread = ((predicted - actual) ** 2).mean(axis=1).std()
        return result | {"mse_stderr": finite(spread / np.sqrt(len(actual) - 1))}


class Examiner:
    """Scores predictions of one target on one set of samples."""

    def __init__(self, test: Samples, field: str | None) -> None:
        self.test, self.field, self.actual = test, field, test.target(field)
        self._dimension = test.domain.dimension
        self.floor = _round_off(test, field)
        self.unit = log_scale(self.actual, self._dimension * (field is None))

    def entry(self, closure: Closure, predicted: Array | None = None) -> dict[str, Any]:
        """An entry for the summary's `closures`."""
        test, field = self.test, self.field
        predicted = closure.predict(test, field) if predicted is None else predicted
        return {
            "model": closure.name,
            "variant": closure.variant,
            "target": "favre_" * test.favre + ("stress" if field is None else "flux"),
            **({} if field is None else {"field": field}),
            "filter": test.filter.kind,
            "width": test.filter.width,
            "samples": len(test),
            "scores": scores(predicted, self.actual, self.floor, self.unit)
            | self._transfer_scores(predicted)
            | (self._stress_scores(predicted) if field is None else {}),
            **closure.findings(),
        }

    @cached_property
    def _driver(self) -> Array:
        return transfer_driver(self.test, self.field)

    def _transfer_scores(self, predicted: Array) -> Scores:
        """What passes to small scales: -stress : dev(S) of the energy, -flux . grad(s) of s^2/2."""
        with np.errstate(all="ignore"):
            model, true = (-(each * self._driver).sum(axis=1) for each in (predicted, self.actual))
            floor = self.floor * np.abs(self._driver).max()
            correlation = component_scores(model[:, None], true[:, None], floor, 1)["correlation"]
            moves = true.std() > floor and np.isfinite(model).all()
            return {
                "transfer_ratio": finite(model.mean() / true.mean()) if moves else None,
                "transfer_correlation": finite(correlation[0]),
                "backscatter": float((model < -floor).mean()) if moves else None,
                "true_backscatter": float((true < -floor).mean()) if moves else None,
            }

    def _stress_scores(self, predicted: Array) -> Scores:
        # Only the deviator moves an incompressible flow.
        deviators = (_deviator(each, self._dimension) for each in (predicted, self.actual))
        deviatoric = scores(next(deviators), next(deviators), self.floor)
        result = {f"deviatoric_{name}": deviatoric[name] for name in ("r2", "correlation")}
        return result | {"realisable": float(realisable(predicted, self._dimension).mean())}


def realisable(stress: Array, dimension: int) -> Array:
    """Whether each stress is positive semidefinite, by the pivots of Gaussian elimination."""
    with np.errstate(all="ignore"):
        size = np.abs(stress).max(axis=1)
        matrix = dict(zip(stress_pairs(dimension), stress.T / size, strict=True))
        positive = np.ones(len(stress), bool)
        for k in range(dimension):
            pivot = matrix[k, k] + _SLACK
            positive &= pivot > 0
            for i, j in itertools.combinations_with_replacement(range(k + 1, dimension), 2):
                matrix[i, j] = matrix[i, j] - matrix[k, i] * matrix[k, j] / pivot
    return positive | (size == 0)


def fitted(closures: Sequence[Closure], division: Division, field: str | None) -> list[Closure]:
    """Those of the quick closures that can be scored, fitted to one target."""
    if not len(division.training):
        return [closure for closure in closures if not closure.needs_fit]
    training = division.training.thinned(SCORED).loaded()
    return [closure.fit(training, field) for closure in closures]


def score_closures(
    closures: Sequence[Closure], division: Division
) -> tuple[list[dict[str, Any]], list[str]]:
    """Entries for the summary's `closures`, and sentences for its `notes`."""
    training, test, notes = division
    if not len(test):
        return [], notes
    if not len(training):
        notes = [
            *notes,
            "With one snapshot none can be held out: closures are scored on all of it, "
            "and those that need fitting are left out.",
        ]
    entries: list[dict[str, Any]] = []
    for field in (None, *test.roles.scalars):
        entries += map(Examiner(test, field).entry, fitted(closures, division, field))
    return entries, notes


def _round_off(samples: Samples, field: str | None) -> float:
    """The size of the covariance that rounding alone gives, as in a uniform flow."""
    velocity = samples["velocity"]
    carried = velocity if field is None else samples[f"stencil:{field}"]
    fluctuation = np.sqrt(np.abs(samples["stress"]).max())
    variation = fluctuation if field is None else np.ptp(carried)
    return _FLAT * (np.abs(velocity).max() * variation + np.abs(carried).max() * fluctuation)


def _deviator(stress: Array, dimension: int) -> Array:
    result = stress.copy()
    result[:, :dimension] -= stress[:, :dimension].mean(axis=1, keepdims=True)
    return result
