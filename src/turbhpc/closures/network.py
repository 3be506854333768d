"""What the learned closures share: each is a few dense matrices, which NumPy alone can evaluate.

Convolutions and symmetries are matrices whose entries are tied together. A forward pass is written
once, with operations that mean the same for NumPy's arrays and, in training, for torch's tensors.
"""

import copy
import math
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from turbhpc.closures.interface import Closure
from turbhpc.errors import InputError
from turbhpc.grid.lagrange import Array
from turbhpc.study import Study
from turbhpc.subgrid.samples import Samples

Weights = Mapping[str, Any]

LEAK = 0.01
_ROWS_PER_READ = 8192


class Parameter(NamedTuple):
    """A dense array with entries free[picks] * factor + offset, or the free values themselves."""

    free: Array
    picks: Array | None = None
    factor: Array | None = None
    offset: Array | None = None


class Recipe(NamedTuple):
    batch: int
    rate: float
    epochs: int
    patience: float = math.inf
    """Epochs without a better validation loss before it stops."""
    solver: str = "adam"
    """Or adamw, or sgd with Nesterov's momentum."""
    schedule: str = "constant"
    """Or adaptive: divide the rate by 5 in place of stopping. Or annealed: up, then down to 0."""
    decay: float = 0.0
    clip: float | None = None
    """The largest norm of a gradient."""


class Checkpoint(NamedTuple):
    loss: float
    """On the validation samples."""
    weights: dict[str, Array]
    parameters: dict[str, Parameter]
    """From which a further descent can start."""
    losses: list[tuple[float, float]]
    """Each epoch's training and validation loss. The list grows until the descent ends."""


def activate(kind: str, values: Any) -> Any:
    """May overwrite `values`."""
    if not isinstance(values, np.ndarray):
        from turbhpc.closures.training import activate_tensor

        return activate_tensor(kind, values)
    if kind == "tanh":
        return np.tanh(values, out=values)
    return np.maximum(values, LEAK * values if kind == "leaky" else 0, out=values)


def dense(weights: Weights, layer: str, columns: Any) -> Any:
    """One affine layer. Each sample is a column."""
    result = weights[layer] @ columns
    result += weights[f"{layer}.bias"]
    return result


def tabulate(samples: Samples, columns: Callable[[Samples], Sequence[Array]]) -> list[Array]:
    """Arrays with a row for each sample, built without holding all the samples in memory."""
    tables: list[Array] = []
    first = 0
    for batch in samples.batches(_ROWS_PER_READ):
        parts = columns(batch)
        tables = tables or [np.empty((len(samples), *p.shape[1:]), p.dtype) for p in parts]
        for table, part in zip(tables, parts, strict=True):
            table[first : first + len(batch)] = part
        first += len(batch)
    return tables


class Network(Closure):
    """A closure with trained weights. Subclasses provide `improvements` and `predict_batch`."""

    needs_fit = True
    batch: int
    """Samples evaluated together: as many as keep the layers in the processor's cache."""
    facts: Mapping[str, Any] = MappingProxyType({})
    weights: Weights = MappingProxyType({})

    def fit(self, samples: Samples, field: str | None = None) -> Closure:
        return deque(self.improvements(samples, field, Study()), maxlen=1)[0]

    def predict(self, samples: Samples, field: str | None = None) -> Array:
        if not self.weights or field != self.facts["field"]:
            target = "the stress" if field is None else f"the flux of '{field}'"
            raise InputError(f"this {self.name} model has not been trained on {target}")
        return np.concatenate([self.predict_batch(part) for part in samples.batches(self.batch)])

    @abstractmethod
    def predict_batch(self, samples: Samples) -> Array: ...

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return dict(self.facts), dict(self.weights)

    def restore(self, facts: dict[str, Any], arrays: dict[str, Array]) -> Self:
        model = copy.copy(self)
        model.facts, model.weights = facts, arrays
        model.vertical, model.remarks = facts.get("vertical"), tuple(facts.get("remarks", ()))
        model.needs = self.needs._replace(
            stencil=facts["stencil"], density=facts["density"], fields=tuple(facts["fields"])
        )
        return model
