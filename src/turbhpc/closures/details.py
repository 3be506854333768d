"""The solar paper's long evaluations: by component, as distributions, by density and by cluster."""

from typing import Any

import numpy as np

from turbhpc.closures.clusters import cluster_labels, paper_inputs
from turbhpc.closures.profiles import component_names
from turbhpc.closures.resolved import stencil
from turbhpc.closures.scores import Examiner, component_scores, finite, scores, signed_log
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.samples import Samples

BINS = 40
DENSITY_BINS = 8
LOG_ERROR_EDGES = np.linspace(-4, 4, BINS + 1)
BOX_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


class Details:
    """The bins and clusters depend on the samples alone, so closures can be set side by side."""

    def __init__(self, examiner: Examiner, clustered: bool = True) -> None:
        self._examiner, self._actual, test = examiner, examiner.actual, examiner.test
        self._names = component_names(test, examiner.field)
        self._clusters = _clusters(test) if clustered else np.zeros(0, int)
        unit = examiner.unit
        logs = signed_log(self._actual, unit)
        edges = np.linspace(logs.min(axis=0) - 0.1, logs.max(axis=0) + 0.1, BINS + 1).T
        self._edges = np.sign(edges) * np.expm1(np.abs(edges)) * unit

    def of(self, predicted: Array) -> dict[str, Any]:
        """Plain data. docs/closures.md describes it."""
        examiner = self._examiner
        each = component_scores(predicted, self._actual, examiner.floor, examiner.unit)
        components = {
            name: {score: finite(values[column]) for score, values in each.items()}
            | self._distributions(predicted[:, column], column)
            for column, name in enumerate(self._names)
        }
        return {
            "log_unit": examiner.unit,
            "components": components,
            "density_bins": self._density_bins(predicted),
            "clusters": [
                self._part(predicted, self._clusters == label)
                for label in np.unique(self._clusters)
            ],
        }

    def _distributions(self, predicted: Array, column: int) -> dict[str, Any]:
        actual, edges = self._actual[:, column], self._edges[column]
        both = (predicted != 0) & (actual != 0)
        errors = np.log10(np.abs(predicted[both])) - np.log10(np.abs(actual[both]))
        return {
            "distribution": {
                "edges": edges.tolist(),
                "true": _counts(actual, edges),
                "predicted": _counts(predicted, edges),
            },
            "log_error": {
                "edges": LOG_ERROR_EDGES.round(6).tolist(),
                "counts": _counts(errors, LOG_ERROR_EDGES),
                "zeros": int(np.count_nonzero(~both)),
            },
        }

    def _density_bins(self, predicted: Array) -> list[dict[str, Any]]:
        test = self._examiner.test
        if not test.roles.density:
            return []
        density = test["density"]
        edges = np.quantile(density, np.linspace(0, 1, DENSITY_BINS + 1))
        labels = np.searchsorted(edges[1:-1], density)
        errors = np.abs(predicted - self._actual)
        return [
            self._part(predicted, labels == label)
            | {
                "range": edges[label : label + 2].tolist(),
                "true": self._boxes(self._actual[labels == label]),
                "absolute_error": self._boxes(errors[labels == label]),
            }
            for label in np.unique(labels)
        ]

    def _boxes(self, values: Array) -> dict[str, list[float | None]]:
        boxes = np.quantile(values, BOX_LEVELS, axis=0, method="nearest").T
        return {name: list(map(finite, box)) for name, box in zip(self._names, boxes, strict=True)}

    def _part(self, predicted: Array, chosen: Array) -> dict[str, Any]:
        examiner = self._examiner
        result = scores(predicted[chosen], self._actual[chosen], examiner.floor, examiner.unit)
        state = _state(examiner.test)
        return {
            "samples": int(chosen.sum()),
            **{name: result[name] for name in ("mse", "rmsle", "r2")},
            **{
                name: {"mean": finite(values[chosen].mean()), "std": finite(values[chosen].std())}
                for name, values in state.items()
            },
        }


def _clusters(samples: Samples) -> Array:
    inputs = paper_inputs(samples)
    spread = inputs.std(axis=0)
    return cluster_labels((inputs - inputs.mean(0)) / np.where(spread, spread, 1), 0)


def _state(samples: Samples) -> dict[str, Array]:
    speed = np.linalg.norm(stencil(samples, None, 1).reshape(len(samples), -1), axis=1)
    return {"speed": speed} | ({"density": samples["density"]} if samples.roles.density else {})


def _counts(values: Array, edges: Array) -> list[int]:
    """The end bins take what lies beyond them."""
    return np.bincount(np.searchsorted(edges[1:-1], values), minlength=len(edges) - 1).tolist()
