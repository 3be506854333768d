"""The solar paper's networks, reconstructed from its text. docs/closures.md lists our guesses."""

import itertools
import math
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from turbhpc.closures.clusters import cluster_labels, paper_inputs
from turbhpc.closures.interface import Closure, DivergenceError
from turbhpc.closures.network import (
    Checkpoint,
    Network,
    Parameter,
    Recipe,
    Weights,
    activate,
    dense,
    tabulate,
)
from turbhpc.closures.scores import log_scale, signed_log
from turbhpc.errors import InputError
from turbhpc.grid.lagrange import Array
from turbhpc.study import Study
from turbhpc.subgrid.samples import Samples

if TYPE_CHECKING:
    from turbhpc.closures.training import Trainer

FILTERS = (32, 64)
DENSE_LAYERS = (128, 64)
# Diagonal stresses below this quantile of the positive ones, and so any zeros, are raised to it.
_FLOOR_QUANTILE = 1e-4


class Scalers(NamedTuple):
    """The paper's transforms, fitted on training samples alone."""

    input_mean: Array
    input_spread: Array
    log: Array
    """The floor under the diagonal and the unit of the signed log. Empty for plain targets."""
    mean: Array
    spread: Array
    limits: Array
    """The range of the scaled targets. Beyond it the exponential would give absurd stresses."""

    @classmethod
    def fitted(cls, inputs: Array, stress: Array, logarithmic: bool) -> "Scalers":
        diagonal = stress[:, : _dimension(stress)]
        log = np.empty(0)
        if logarithmic:
            floor = np.quantile(diagonal[diagonal > 0], _FLOOR_QUANTILE)
            log = np.array([floor, log_scale(stress, _dimension(stress))])
        values = _transform(stress, log)
        mean, spread = _standard(values)
        limits = (np.array([values.min(axis=0), values.max(axis=0)]) - mean) / spread
        return cls(*_standard(inputs), log, mean, spread, limits)

    def inputs(self, values: Array) -> Array:
        return ((values - self.input_mean) / self.input_spread).astype("f4")

    def targets(self, stress: Array) -> Array:
        return ((_transform(stress, self.log) - self.mean) / self.spread).astype("f4")

    def stress(self, outputs: Array) -> Array:
        values = outputs.clip(*self.limits) * self.spread + self.mean
        if not self.log.size:
            return values
        diagonal, rest = np.hsplit(values, [_dimension(values)])
        return np.hstack([np.exp(diagonal), np.sign(rest) * np.expm1(np.abs(rest)) * self.log[1]])


def _dimension(stress: Array) -> int:
    return {3: 2, 6: 3}[stress.shape[1]]


def _transform(stress: Array, log: Array) -> Array:
    if not log.size:
        return stress
    diagonal, rest = np.hsplit(stress, [_dimension(stress)])
    return np.hstack([np.log(np.maximum(diagonal, log[0])), signed_log(rest, log[1])])


def _standard(values: Array) -> tuple[Array, Array]:
    spread = values.std(axis=0)
    return values.mean(axis=0), np.where(spread > 0, spread, 1)


def _layer(name: str, outputs: int, inputs: int, rng: np.random.Generator) -> dict[str, Parameter]:
    bound = math.sqrt(6 / (inputs + outputs))  # Glorot's, as in Keras and scikit-learn.
    matrix = rng.uniform(-bound, bound, (outputs, inputs))
    return {name: Parameter(matrix), f"{name}.bias": Parameter(np.zeros((outputs, 1)))}


def _stack(sizes: Sequence[int], rng: np.random.Generator) -> dict[str, Parameter]:
    layers: dict[str, Parameter] = {}
    for number, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        layers |= _layer(f"dense{number}", outputs, inputs, rng)
    return layers


def convolution(
    channels: int, kernel: int, dimension: int, rng: np.random.Generator
) -> dict[str, Parameter]:
    """A zero-padded convolution over 3^d cells, as a matrix. On so few cells that is the faster."""
    cells = np.indices((3,) * dimension).reshape(dimension, -1)
    taps = cells[:, None] - cells[:, :, None] + kernel // 2
    inside = ((taps >= 0) & (taps < kernel)).all(axis=0)
    tap = np.ravel_multi_index(tuple(taps), (kernel,) * dimension, mode="clip")
    size, count = kernel**dimension, cells.shape[1]
    first = size * np.arange(FILTERS[0] * channels).reshape(-1, 1, channels, 1)
    index = (first + np.asarray(tap)[:, None]).reshape(-1, channels * count)
    factor = np.tile(inside, (FILTERS[0], channels)).astype("f4")
    bound = math.sqrt(6 / (size * (channels + FILTERS[0])))
    return {
        "convolution": Parameter(rng.uniform(-bound, bound, first.size * size), index, factor),
        "convolution.bias": Parameter(
            np.zeros(FILTERS[0]), np.arange(FILTERS[0]).repeat(count)[:, None]
        ),
    }


def forward(weights: Weights, inputs: Any, activation: str) -> Any:
    """Scaled targets from scaled inputs: the velocities of 3^d cells, then any density."""
    values = inputs.T
    if "convolution" in weights:
        width = weights["convolution"].shape[1]
        if "density" in weights or width == len(values):
            field = values[:width]
        else:  # The density is spread over the cells, as one more channel.
            field = values[np.minimum(np.arange(width), len(values) - 1)]
        values = activate(activation, dense(weights, "convolution", field))
        # Unpadded, the second convolution leaves one cell, so it is a dense layer.
        values = activate(activation, dense(weights, "convolution2", values))
    values = dense(weights, "dense0", values)
    if "density" in weights:
        values += weights["density"] * inputs.T[-1]
    for number in itertools.count(1):
        if f"dense{number}" not in weights:
            break
        values = dense(weights, f"dense{number}", activate(activation, values))
    return values.T


def _loss(activation: str, weights: Weights, inputs: Any, targets: Any, share: Any = 1) -> Any:
    return (share * (forward(weights, inputs, activation) - targets) ** 2).mean()


class SolarNetwork(Network):
    """Z-scored velocities and density in, scaled stresses out. It guarantees no invariance."""

    has_flux = False
    batch = 256
    logarithmic = True

    def improvements(self, samples: Samples, field: str | None, study: Study) -> Iterator[Closure]:
        if field is not None:
            raise InputError(f"{self.name} models the stress only")
        stress = samples["stress"]
        zeros = np.count_nonzero(stress[:, : _dimension(stress)] <= 0) * self.logarithmic
        scalers = Scalers.fitted(
            paper_inputs(samples.thinned(100_000).loaded()), stress, self.logarithmic
        )
        [inputs] = tabulate(samples, lambda part: [scalers.inputs(paper_inputs(part))])
        remark = f"{zeros} diagonal stresses were not positive; the log took a small floor instead"
        facts: dict[str, Any] = {
            "field": None,
            "stencil": 3,
            "density": bool(samples.roles.density),
            "fields": [],
        }
        facts["remarks"] = [remark] * bool(zeros)
        for checkpoint, design in self.checkpoints(inputs, stress, scalers, study):
            facts["losses"] = checkpoint.losses
            yield self.restore(facts | design, checkpoint.weights | scalers._asdict())

    @abstractmethod
    def checkpoints(
        self, inputs: Array, stress: Array, scalers: Scalers, study: Study
    ) -> Iterator[tuple[Checkpoint, dict[str, Any]]]:
        """Each with the facts about its design, which include the activation."""

    def predict_batch(self, samples: Samples) -> Array:
        scalers = Scalers(*(self.weights[name] for name in Scalers._fields))
        inputs = scalers.inputs(paper_inputs(samples, self.needs.density))
        return scalers.stress(forward(self.weights, inputs, self.facts["activation"]))


class Cnn(SolarNetwork):
    """Family 1 appends the density after the convolutions; family 2 makes it a channel."""

    def __init__(self, name: str, activation: str, kernel: int = 3, variant: str = "") -> None:
        self.name, self.variant, self.logarithmic = name, variant, variant != "no log"
        self._activation, self._kernel = activation, kernel

    def checkpoints(
        self, inputs: Array, stress: Array, scalers: Scalers, study: Study
    ) -> Iterator[tuple[Checkpoint, dict[str, Any]]]:
        from turbhpc.closures.training import Trainer

        tables, design = [inputs, scalers.targets(stress)], {"activation": self._activation}
        loss, recipe = partial(_loss, self._activation), Recipe(128, 1e-3, epochs=300, patience=10)
        start = self._start(inputs.shape[1], stress, np.random.default_rng(study.seed))
        for best in Trainer(tables, study).descend(start, loss, recipe):
            yield best, design
        if self.variant == "cluster loss":
            tables.append(self._cluster_shares(best.weights, inputs, stress, scalers, study.seed))
            for better in Trainer(tables, study).descend(best.parameters, loss, recipe):
                yield better, design

    def _start(self, inputs: int, stress: Array, rng: np.random.Generator) -> dict[str, Parameter]:
        dimension = _dimension(stress)
        density, as_channel = inputs > dimension * 3**dimension, self.name.startswith("cnn2")
        start = convolution(dimension + (density and as_channel), self._kernel, dimension, rng)
        start |= _layer("convolution2", FILTERS[1], FILTERS[0] * 3**dimension, rng)
        start |= _stack([FILTERS[1], *DENSE_LAYERS, stress.shape[1]], rng)
        if density and not as_channel:
            start["density"] = _layer("density", DENSE_LAYERS[0], 1, rng)["density"]
        return start

    def _cluster_shares(
        self, weights: Weights, inputs: Array, stress: Array, scalers: Scalers, seed: int
    ) -> Array:
        """Each sample's weight in the loss: its cluster's MSE so far, over the mean."""
        parts = np.array_split(inputs, math.ceil(len(inputs) / self.batch))
        outputs = np.concatenate([forward(weights, part, self._activation) for part in parts])
        errors = ((scalers.stress(outputs) - stress) ** 2).mean(axis=1)
        labels = cluster_labels(inputs, seed)
        share = np.bincount(labels, errors)[labels] / np.bincount(labels)[labels]
        return (share / (share.mean() or 1)).astype("f4")[:, None]


def mlp_grid() -> list[dict[str, Any]]:
    """The paper's grid. As in scikit-learn, only SGD has an adaptive rate."""
    axes: dict[str, Sequence[Any]] = {
        "layers": [(50, 25), (60, 50), (64, 32, 16), (82, 50, 25, 6), (100, 100)],
        "activation": ["relu", "tanh"],
        "solver": ["sgd", "adam"],
        "alpha": [1e-4, 1e-3, 1e-2],
        "schedule": ["constant", "adaptive"],
        "rate": [1e-3, 1e-2, 1e-1],
    }
    grid = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    return [point for point in grid if (point["solver"], point["schedule"]) != ("adam", "adaptive")]


class Mlp(SolarNetwork):
    """The grid is narrowed in rounds on a subsample, and the finalists train on every sample."""

    name = "mlp"
    SUBSAMPLE = 4000
    ROUNDS = ((4, 12), (60, 3))
    """The epochs of each round, and the settings that survive it."""

    def __init__(self, grid: Sequence[dict[str, Any]] | None = None) -> None:
        self._grid = grid or mlp_grid()

    def checkpoints(
        self, inputs: Array, stress: Array, scalers: Scalers, study: Study
    ) -> Iterator[tuple[Checkpoint, dict[str, Any]]]:
        from turbhpc.closures.training import Trainer

        tables, grid = [inputs, scalers.targets(stress)], self._grid
        descend = partial(self._descend, (inputs.shape[1], stress.shape[1]), study.seed)
        step = math.ceil(len(inputs) / self.SUBSAMPLE)
        small = Trainer([table[::step].copy() for table in tables], study)
        for epochs, survivors in self.ROUNDS:
            last = (deque(descend(small, point, epochs), maxlen=1) for point in grid)
            losses = [ends[0].loss if ends else math.inf for ends in last]
            grid = [grid[place] for place in np.argsort(losses)[:survivors]]
        best, trainer = math.inf, Trainer(tables, study)
        for point in grid:
            for checkpoint in descend(trainer, point, 1000):
                if checkpoint.loss < best:
                    best = checkpoint.loss
                    yield checkpoint, point
        if best == math.inf:
            raise DivergenceError(
                "the loss diverged for every setting; lower closure.learning_rate"
            )

    @staticmethod
    def _descend(
        ends: tuple[int, int], seed: int, trainer: "Trainer", point: Mapping[str, Any], epochs: int
    ) -> Iterator[Checkpoint]:
        # scikit-learn's batch and patience. It divides its penalty by the batch.
        recipe = Recipe(
            200, point["rate"], epochs, 10, point["solver"], point["schedule"], point["alpha"] / 200
        )
        start = _stack([ends[0], *point["layers"], ends[1]], np.random.default_rng(seed))
        with suppress(DivergenceError):  # The grid's highest rate often does.
            yield from trainer.descend(start, partial(_loss, point["activation"]), recipe)


def solar_networks() -> list[Closure]:
    return [
        Mlp(),
        Cnn("cnn1.1", "leaky"),
        Cnn("cnn1.1", "leaky", variant="no log"),
        Cnn("cnn1.1", "leaky", variant="cluster loss"),
        Cnn("cnn1.2", "tanh", kernel=5),
        Cnn("cnn1.3", "relu", kernel=5),
        Cnn("cnn2.1", "leaky"),
        Cnn("cnn2.2", "tanh", kernel=5),
    ]
