"""Our default closure: a small network whose output is a square root of the covariance.

Differences from the central cell make it Galilean invariant. Dividing each field by the size of
its differences, and multiplying the result by those sizes, makes it independent of units. Tied
weights make every layer follow the symmetries, so the forward pass is a plain one.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from turbhpc.closures.interface import Closure, Invariance
from turbhpc.closures.network import Network, Parameter, Recipe, Weights, activate, dense, tabulate
from turbhpc.closures.resolved import stencil
from turbhpc.closures.scores import log_scale
from turbhpc.closures.symmetry import Action, Group, vertical_axis
from turbhpc.grid.lagrange import Array
from turbhpc.study import Study
from turbhpc.subgrid.moments import Pair, stress_pairs
from turbhpc.subgrid.samples import Samples

# Units in each of the two hidden layers, for 3^d cells and for wider stencils.
HIDDEN, WIDE_HIDDEN = 32, 64
ROOT_COLUMNS = 16
RATE = 5e-3
# Training sees about this many samples, in a number of epochs and of steps within these limits.
SAMPLES_SEEN, MOST_EPOCHS, FEWEST_STEPS = 20_000_000, 24, 1000
# Unless the samples renew them, weights fade in about this many epochs. That limits overfitting.
MEMORY_EPOCHS = 1.5
# The weight of the mean squared log error in the loss, beside the MSE over the target's power.
LOG_WEIGHT = 0.5
# Patterns with less power than this, of a total of 1 a cell, are not amplified further.
WHITENING_FLOOR = 0.03


def features(samples: Samples, facts: Mapping[str, Any]) -> tuple[Array, Array]:
    """The network's inputs, a row for each sample, and the size of the target."""
    from turbhpc.closures.differences import scaled_differences  # Summaries never need numba.

    count, dimension, size = len(samples), samples.domain.dimension, facts["stencil"]
    stencils = {
        name: stencil(samples, name, size).reshape(count, -1, size**dimension)
        for name in (None, *facts["fields"])
    }
    width = sum(values[0].size for values in stencils.values())
    inputs = np.empty((count, width + 2 * dimension * facts["geometry"]), "f4")
    first, sizes = 0, {}
    for name, values in stencils.items():
        sizes[name] = scaled_differences(np.ascontiguousarray(values), inputs, first)
        first += values[0].size
    if facts["geometry"]:
        inputs[:, width:] = cell_shape(samples).T
    return inputs, sizes[None] * sizes[facts["field"]]


def cell_shape(samples: Samples) -> Array:
    """Rows: the log of each width over their geometric mean, then each axis's stretching."""
    middle = samples.stencil // 2
    below, above = (samples["offsets"][..., middle + side].T.copy() for side in (-1, 1))
    logs = np.log(samples["width"].T.copy())
    return np.vstack([logs - logs.mean(axis=0), (above + below) / (above - below)])


def roots(weights: Weights, columns: Any) -> Any:
    """The entries of R, with a column for each sample."""
    hidden = activate("relu", dense(weights, "first", columns))
    hidden = activate("relu", dense(weights, "second", hidden))
    root = dense(weights, "root", hidden)
    root += weights["linear"] @ columns
    return root


def forward(weights: Weights, inputs: Any, pairs: Sequence[Pair]) -> Any:
    """The entries of R R^T that `pairs` names. R has a row for each velocity, then the scalar."""
    left, right = map(list, zip(*pairs, strict=True))
    root = roots(weights, inputs.T).reshape(max(right) + 1, -1, len(inputs))
    return (root[left] * root[right]).sum(1).T


def target_pairs(dimension: int, field: str | None) -> list[Pair]:
    return stress_pairs(dimension) if field is None else [(i, dimension) for i in range(dimension)]


class Invariant(Network):
    """Reads the whole stencil of every field in the samples, and the shape of the cells."""

    name = "invariant"
    invariances = ~Invariance.NONE
    batch = 2048

    def __init__(self, variant: str = "") -> None:
        """The variant "paper inputs" reads the velocities of 3^d cells and nothing else."""
        self.variant, self.has_flux = variant, not variant

    def predict_batch(self, samples: Samples) -> Array:
        inputs, size = features(samples, self.facts)
        pairs = target_pairs(samples.domain.dimension, self.facts["field"])
        return forward(self.weights, inputs, pairs) * size[:, None]

    def improvements(self, samples: Samples, field: str | None, study: Study) -> Iterator[Closure]:
        from turbhpc.closures.training import Trainer

        rich, domain = not self.variant, samples.domain
        facts: dict[str, Any] = {
            "field": field,
            "stencil": samples.stencil if rich else 3,
            "fields": [*samples.roles.scalars, *samples.roles.inputs] * rich,
            "geometry": rich,
            "density": False,
            "vertical": vertical_axis(domain, study.closure.vertical),
        }
        inputs, size, target = tabulate(samples, lambda s: [*features(s, facts), s.target(field)])
        group = Group(domain.dimension, facts["vertical"])
        action, whitening, columns = _input_layout(group, samples, facts, inputs)
        for part in np.array_split(inputs, math.ceil(len(inputs) / 4096)):
            part[:] = part @ whitening
        # Train on numbers near 1, whatever the units.
        unit = log_scale(target, domain.dimension * (field is None))
        gain = np.abs(target).sum() / (size.sum() or 1)
        tables = [inputs, (gain * size / unit)[:, None].astype("f4"), (target / unit).astype("f4")]
        del size, target
        rows = group.vector if field is None else group.vector.then(group.scalars())
        root = rows.times(group.units(ROOT_COLUMNS))
        hidden = group.units(HIDDEN if facts["stencil"] == 3 else WIDE_HIDDEN)
        start = tied_start(group, action, hidden, root, np.random.default_rng(study.seed))
        # Weights decay towards the gradient model, which is exact where the flow is smooth.
        prior = _gradient_model(group, samples, facts, columns, root.times(action))
        prior = prior.reshape(root.size, -1) @ np.linalg.inv(whitening) / math.sqrt(gain)
        start["linear"] = start["linear"]._replace(offset=prior.astype("f4"))
        power = float(np.square(tables[2], dtype=float).mean())
        loss = partial(_loss, target_pairs(domain.dimension, field), power)
        for checkpoint in Trainer(tables, study).descend(start, loss, _recipe(len(inputs))):
            facts["losses"] = checkpoint.losses
            yield self.restore(facts, _folded(checkpoint.weights, whitening, gain))


def _recipe(count: int) -> Recipe:
    batch = 256 if count < 250_000 else 1024
    steps = math.ceil(count / batch)
    epochs = max(min(MOST_EPOCHS, math.ceil(SAMPLES_SEEN / count)), math.ceil(FEWEST_STEPS / steps))
    decay = min(1.0, 1 / (RATE * steps * MEMORY_EPOCHS))
    return Recipe(batch, RATE, epochs, solver="adamw", schedule="annealed", decay=decay, clip=1.0)


def _loss(
    pairs: Sequence[Pair], power: float, weights: Weights, inputs: Any, size: Any, target: Any
) -> Any:
    predicted = forward(weights, inputs, pairs) * size
    logs = [values.sign() * values.abs().log1p() for values in (predicted, target)]
    return ((predicted - target) ** 2).mean() / power + LOG_WEIGHT * (
        (logs[0] - logs[1]) ** 2
    ).mean()


def _input_layout(
    group: Group, samples: Samples, facts: Mapping[str, Any], inputs: Array
) -> tuple[Action, Array, dict[str | None, int]]:
    """How the symmetries act on the inputs, a matrix that whitens them, and each field's start.

    Neighbouring cells are so alike that descent would otherwise barely see their small differences.
    """
    ranks, starts = dict(samples.domain.fields), {}
    action, whitening = group.scalars(0), np.eye(inputs.shape[1], dtype="f4")
    for name in (None, *facts["fields"]):
        starts[name] = action.size
        own = group.tensor(1 if name is None else ranks[name]).times(group.cells(facts["stencil"]))
        columns = slice(action.size, action.size + own.size)
        values = inputs[:: math.ceil(len(inputs) / 20_000), columns].astype(float)
        powers, modes = np.linalg.eigh(own.symmetrised(values.T @ values / len(values)))
        whitening[columns, columns] = modes / np.sqrt(powers + WHITENING_FLOOR) @ modes.T
        action = action.then(own)
    if facts["geometry"]:
        action = action.then(group.lengths).then(group.vector)
    return action, whitening, starts


def _gradient_model(
    group: Group,
    samples: Samples,
    facts: Mapping[str, Any],
    starts: Mapping[str | None, int],
    action: Action,
) -> Array:
    """The linear layer, flattened, whose columns of R are central differences along the axes."""
    dimension, size, field = samples.domain.dimension, facts["stencil"], facts["field"]
    cells, some = size**dimension, samples.thinned(100).loaded()
    moment = np.mean(some["variance"] / some["width"] ** 2)
    middles = [row * cells + cells // 2 for row in range(dimension)]
    middles += [] if field is None else [starts[field] + cells // 2]
    # One difference for each set of axes that the symmetries exchange. Its images give the rest.
    one = np.zeros((len(middles), group.units(ROOT_COLUMNS).size // group.order, group.order, 1))
    one = one.repeat(action.size // one.size, axis=-1)
    for channel, (axis, count) in enumerate(Counter(group.vector.place.min(axis=0)).items()):
        step, weight = size ** (dimension - 1 - axis), math.sqrt(moment * count / group.order) / 2
        for row, middle in enumerate(middles):
            one[row, channel, 0, [middle - step, middle + step]] = -weight, weight
    return action.summed(one.ravel())


def tied_start(
    group: Group, inputs: Action, hidden: Action, root: Action, rng: np.random.Generator
) -> dict[str, Parameter]:
    def tied(outputs: Action, sources: Action, spread: float) -> Parameter:
        index, sign = (part.reshape(outputs.size, -1) for part in outputs.times(sources).orbits())
        free = rng.normal(0, spread / math.sqrt(sources.size), index.max() + 1)
        return Parameter(free, index, sign.astype("f4"))

    start = {"linear": tied(root, inputs, 0.3 / math.sqrt(root.size))}
    for name, outputs, sources, spread in [
        ("first", hidden, inputs, 1),
        ("second", hidden, hidden, 1),
        ("root", root, hidden, 0.3 / math.sqrt(root.size)),
    ]:
        start[name] = tied(outputs, sources, spread)
        start[f"{name}.bias"] = tied(outputs, group.scalars(), 0)
    return start


def _folded(weights: dict[str, Array], whitening: Array, gain: float) -> dict[str, Array]:
    """Move the scalings that served training into the matrices."""
    weights = weights | {name: weights[name] @ whitening for name in ("first", "linear")}
    return weights | {
        name: weights[name] * math.sqrt(gain) for name in ("linear", "root", "root.bias")
    }
