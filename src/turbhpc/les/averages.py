"""Time means with their sampling errors, and the distance between two runs' means.

Readings close in time are correlated, so every standard error is a jackknife over long blocks.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from turbhpc.errors import InputError
from turbhpc.grid.lagrange import Array
from turbhpc.les.statistics import Measures

BLOCKS = 8
GROUPS = ("nusselt", "kinetic_energy", "means", "variances", "spectra")
# Steady rolls leave some shells with round-off alone. Below this share of the fullest, all agree.
_EMPTY_SHELL = 1e-8
# A closure may bring the flow to rest.
_TINY = 1e-100

Estimate = dict[str, Any]
"""`value` and `stderr`."""


class Average:
    def __init__(self, times: Sequence[float], measures: Sequence[Measures], setting: str) -> None:
        """`setting` is the one that would give more readings."""
        if len(times) < BLOCKS:
            raise InputError(f"{len(times)} readings are too few for a mean; raise {setting}")
        self.start, self.stop = times[0], times[-1]
        # Each reading stands for the time that is nearer to it than to the next.
        ends = np.concatenate([times[:1], np.convolve(times, [0.5, 0.5], "valid"), times[-1:]])
        edges = np.linspace(self.start, self.stop, BLOCKS + 1)
        shares = np.diff(ends.clip(edges[:-1, None], edges[1:, None])) / np.diff(edges)[:, None]
        blocks = {name: shares @ np.array([m[name] for m in measures]) for name in measures[0]}
        self.mean = {name: values.mean(axis=0) for name, values in blocks.items()}
        self.partial = [
            {name: np.delete(values, block, axis=0).mean(axis=0) for name, values in blocks.items()}
            for block in range(BLOCKS)
        ]
        """The means without each block."""

    def describe(self) -> dict[str, Any]:
        """An estimate for each number, and for each group a table of them."""
        described: dict[str, Any] = {}
        for name, value in self.mean.items():
            group, _, quantity = name.partition("/")
            stderr = _jackknife([partial[name] for partial in self.partial])
            estimate = {"value": value.tolist(), "stderr": stderr.tolist()}
            described[group] = (
                described.get(group, {}) | {quantity: estimate} if quantity else estimate
            )
        return described


def errors(run: Average, reference: Average, thicknesses: Array) -> dict[str, Estimate]:
    """For each group and for their mean, `overall`. `noise` is what sampling alone would give."""

    def each(pairs: Sequence[tuple[Measures, Measures]]) -> Array:
        return np.array([_distances(*pair, thicknesses) for pair in pairs])

    (value,) = each([(run.mean, reference.mean)])
    stderr = np.hypot(
        _jackknife(_with_mean(each([(partial, reference.mean) for partial in run.partial]))),
        _jackknife(_with_mean(each([(run.mean, partial) for partial in reference.partial]))),
    )
    scatter = [
        each([(partial, side.mean) for partial in side.partial]) for side in (run, reference)
    ]
    noise = np.sqrt((BLOCKS - 1) * sum((part**2).mean(axis=0) for part in scatter))
    columns = {"value": _with_mean(value), "stderr": stderr, "noise": _with_mean(noise)}
    return {
        group: {key: float(column[at]) for key, column in columns.items()}
        for at, group in enumerate((*GROUPS, "overall"))
    }


def _with_mean(groups: Array) -> Array:
    return np.concatenate([groups, groups.mean(axis=-1, keepdims=True)], axis=-1)


def _jackknife(partials: Any) -> Array:
    return np.sqrt(BLOCKS - 1) * np.std(partials, axis=0)


def _distances(run: Measures, reference: Measures, thicknesses: Array) -> list[float]:
    found: dict[str, list[float]] = {group: [] for group in GROUPS}
    for name, true in reference.items():
        group = name.partition("/")[0]
        found[group].append(_distance(group, run[name], true, thicknesses))
    return [float(np.mean(values)) for values in found.values()]


def _distance(group: str, value: Array, true: Array, thicknesses: Array) -> float:
    if group == "spectra":
        floor = _EMPTY_SHELL * true.max() + _TINY
        return float(np.sqrt(np.mean(np.log((value + floor) / (true + floor)) ** 2)))
    if not np.ndim(true):
        return float(abs(value - true) / (abs(true) + _TINY))
    # A constant in a mean profile depends on the origin of the scalar's scale.
    size = true - np.average(true, weights=thicknesses) if group == "means" else true
    return float(np.sqrt(thicknesses @ (value - true) ** 2 / (thicknesses @ size**2 + _TINY)))
