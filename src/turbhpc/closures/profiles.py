"""Distributions of a model's inputs, which show when it is used outside its training data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from turbhpc.closures.interface import Closure, Invariance
from turbhpc.closures.resolved import mean_width, neighbours, stencil
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.moments import stress_pairs
from turbhpc.subgrid.samples import Samples

LEVELS = np.array([0.001, *np.linspace(0.01, 0.99, 99), 0.999]).round(3)
MEDIAN = len(LEVELS) // 2
# Of the training data itself, 0.2% lies outside the first and last level.
OUTSIDE_SHARE = 0.05
_ROUND_OFF = 1e-6
# Layers of cells share one density or shape, so a slight shift must not put a whole layer outside.
_MARGIN = 0.02
_FREE_OF_UNITS = ("roughness", "cell shape")

Profile = dict[str, list[float]]
"""The quantiles of each quantity at LEVELS."""


def component_names(samples: Samples, field: str | None) -> list[str]:
    names = samples.domain.axis_names
    if field is not None:
        return list(names)
    return [names[i] + names[j] for i, j in stress_pairs(len(names))]


def monitored_inputs(samples: Samples) -> dict[str, Array]:
    """The solar paper's four, and what a model that is free of units sees instead."""
    centre = stencil(samples, None, 1).reshape(len(samples), -1)
    inputs = {f"velocity {axis + 1}": values for axis, values in enumerate(centre.T)}
    if samples.roles.density:
        inputs["density"] = samples["density"]
    around = neighbours(samples, None).reshape(*centre.shape, -1)
    whole, even = (np.linalg.norm(a, axis=(1, 2)) for a in (around, around + around[..., ::-1]))
    # The share of the velocity's differences that is not linear: 0 if smooth, 0.87 for noise.
    inputs["roughness"] = even / np.where(whole > 0, 2 * whole, 1)
    shapes = samples["width"] / mean_width(samples)[:, None]
    return inputs | {f"cell shape {axis + 1}": values for axis, values in enumerate(shapes.T)}


def profile(quantities: Mapping[str, Array]) -> Profile:
    return {name: np.quantile(values, LEVELS).tolist() for name, values in quantities.items()}


def compare(reference: Profile, quantities: Mapping[str, Array]) -> dict[str, dict[str, Any]]:
    """For each quantity: both sets of quantiles, the share outside, and Kolmogorov's distance."""
    result = {}
    for name in (name for name in reference if name in quantities):
        values, known = np.sort(quantities[name]), np.array(reference[name])
        slack = _ROUND_OFF * np.abs(known).max()
        below = np.searchsorted(values, known - slack, "left") / len(values)
        up_to = np.searchsorted(values, known + slack, "right") / len(values)
        margin = slack + _MARGIN * (1 if name.startswith("cell shape") else np.ptp(known))
        outside = (values < known[0] - margin) | (values > known[-1] + margin)
        result[name] = {
            "training": reference[name],
            "here": np.quantile(values, LEVELS).tolist(),
            "outside": float(outside.mean()),
            "distance": float(np.maximum(below - LEVELS, LEVELS - up_to).max(initial=0)),
        }
    return result


def range_warnings(closure: Closure, comparison: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """A sentence, if inputs that matter to this closure often lie outside its training data."""
    free = Invariance.UNITS | Invariance.GALILEAN in closure.invariances
    strays = [
        f"{name} in {entry['outside']:.0%} of the cells"
        for name, entry in comparison.items()
        if entry["outside"] > OUTSIDE_SHARE and (not free or name.startswith(_FREE_OF_UNITS))
    ]
    sentence = f"{closure.name} is used outside its training data and may be unreliable: "
    return [sentence + ", ".join(strays) + "."] * bool(strays)
