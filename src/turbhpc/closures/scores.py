"""Score closures on snapshots that they were not fitted on."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from turbhpc.closures.interface import Closure
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.samples import Samples

# Below this many held-out samples the summary warns that the scores are rough.
FEW_SAMPLES = 200
# A component that varies by less than this share of the largest value holds only round-off.
_FLAT = 1e-13


def scores(predicted: Array, actual: Array, floor: float = 0.0) -> dict[str, float | None]:
    """Means over the components of (samples, components), in physical units.

    r2 and correlation leave out components that vary by no more than `floor`.
    What is undefined is None.
    """
    with np.errstate(all="ignore"):
        squared = (predicted - actual) ** 2
        spread, model_spread = actual.std(axis=0), predicted.std(axis=0)
        varies = spread > max(floor, _FLAT * np.abs(actual).max())
        both = varies & (model_spread > _FLAT * np.abs(predicted).max())
        covariance = ((predicted - predicted.mean(0)) * (actual - actual.mean(0))).mean(axis=0)
        values = {
            "mse": squared.mean(),
            "mse_stderr": squared.mean(axis=1).std() / np.sqrt(len(actual) - 1),
            "r2": _mean((1 - squared.mean(axis=0) / spread**2)[varies]),
            "correlation": _mean((covariance / spread / model_spread)[both]),
        }
    return {name: float(value) if math.isfinite(value) else None for name, value in values.items()}


def _mean(values: Array) -> float:
    return values.mean() if len(values) else math.nan


def score_closures(
    closures: Sequence[Closure], samples: Samples, held_out: float
) -> tuple[list[dict[str, Any]], list[str]]:
    """Entries for the summary's `closures`, and sentences for its `notes`."""
    notes = []
    usable = np.isfinite(samples["stress"]).all(axis=1)
    if not usable.all():
        notes.append(
            f"{np.count_nonzero(~usable)} of {len(samples)} samples of the {samples.filter.kind} "
            "filter were not scored: their interpolated density is not positive, or their stress "
            "is not finite."
        )
        samples = samples.select(usable)
    if not len(samples):
        return [], notes
    training, test = samples.split(held_out)
    if not len(training):
        closures = [closure for closure in closures if not closure.needs_fit]
        notes.append(
            "With one snapshot none can be held out: closures are scored on all of it, "
            "and those that need fitting are left out."
        )
    if len(test) < FEW_SAMPLES:
        notes.append(
            f"Closure scores rest on fewer than {FEW_SAMPLES} samples and are rough; "
            "raise subgrid.samples or analyse more snapshots."
        )
    fields = (None, *samples.roles.scalars)
    return [_entry(c.fit(training, f), test, f) for f in fields for c in closures], notes


def _entry(closure: Closure, test: Samples, field: str | None) -> dict[str, Any]:
    predicted, actual = closure.predict(test, field), test.target(field)
    floor = _round_off(test, field)
    result = scores(predicted, actual, floor)
    if field is None:  # Only the deviator moves an incompressible flow.
        dimension = test.domain.dimension
        deviatoric = scores(_deviator(predicted, dimension), _deviator(actual, dimension), floor)
        result |= {f"deviatoric_{name}": deviatoric[name] for name in ("r2", "correlation")}
    return {
        "model": closure.name,
        "variant": closure.variant,
        "target": "favre_" * test.favre + ("stress" if field is None else "flux"),
        **({} if field is None else {"field": field}),
        "filter": test.filter.kind,
        "width": test.filter.width,
        "samples": len(test),
        "scores": result,
    }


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
