"""The invariant network's variant for a spectral large-eddy simulation.

A spectral solver resolves waves that differences between cells barely see, and energy piles up
in them unless the closure drains it. So this variant also reads exact derivatives. The stress of
a cutoff filter is not positive semidefinite, so its output is a product of two different roots.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from turbhpc.closures.interface import Closure, Invariance, Needs
from turbhpc.closures.invariant import cell_shape, target_pairs, tied_start
from turbhpc.closures.network import Network, Recipe, Weights, activate, dense, tabulate
from turbhpc.closures.symmetry import Action, Group, vertical_axis
from turbhpc.grid.lagrange import Array
from turbhpc.study import Study
from turbhpc.subgrid.derivatives import derivative_column
from turbhpc.subgrid.samples import Samples

HIDDEN, ROOT_COLUMNS = 32, 8
SAMPLES_SEEN = 2_000_000


def features(samples: Samples, facts: Mapping[str, Any]) -> tuple[Array, Array]:
    """The inputs, a column for each sample, and the size of the target.

    For each field and axis: the exact derivative, what the central difference misses of it, and
    the second difference, all in cell widths.
    """
    count, d = len(samples), samples.domain.dimension
    middle, widths = samples["offsets"].shape[-1] // 2, samples["width"].T
    blocks, sizes = [], {}
    for name in (None, *facts["fields"]):
        values = np.moveaxis(samples["velocity" if name is None else f"stencil:{name}"], 0, -1)
        values = values.reshape(-1, *values.shape[-1 - d :])
        exact = np.moveaxis(samples[derivative_column(1, name)], 0, -1).reshape(-1, d, count)
        block: Array = np.empty((3, *exact.shape), "f4")
        centre = values[:, *[middle] * d]
        np.multiply(exact, widths, out=block[0], casting="same_kind")
        for axis in range(d):
            below, above = (
                values[:, *(middle + side * (other == axis) for other in range(d))] - centre
                for side in (-1, 1)
            )
            block[1, :, axis], block[2, :, axis] = (above - below) / 2, above + below
        block[1] -= block[0]
        block = block.reshape(-1, count)
        sizes[name] = size = np.sqrt(np.einsum("fn,fn->n", block, block) / len(block))
        block *= np.divide(1, size, out=np.zeros_like(size), where=size > 0)
        blocks.append(block)
    inputs = np.concatenate([*blocks, cell_shape(samples)], dtype="f4", casting="same_kind")
    return inputs, sizes[None] * sizes[facts["field"]]


def forward(weights: Weights, inputs: Any, pairs: Sequence[tuple[int, int]]) -> Any:
    """The entries of P P^T - Q Q^T that `pairs` names, a row for each."""
    hidden = activate("relu", dense(weights, "first", inputs))
    hidden = activate("relu", dense(weights, "second", hidden))
    root = dense(weights, "root", hidden)
    root += weights["linear"] @ inputs
    left, right = map(list, zip(*pairs, strict=True))
    root = root.reshape(max(right) + 1, 2, -1, inputs.shape[1])
    squares = (root[left] * root[right]).sum(2)
    return squares[:, 0] - squares[:, 1]


class SpectralInvariant(Network):
    name, variant = "invariant", "spectral"
    invariances = ~Invariance.REALISABLE
    needs = Needs(derivatives=1)
    batch = 4096

    def predict_batch(self, samples: Samples) -> Array:
        inputs, size = features(samples, self.facts)
        pairs = target_pairs(samples.domain.dimension, self.facts["field"])
        return (forward(self.weights, inputs, pairs) * (size * self.facts["gain"])).T

    def improvements(self, samples: Samples, field: str | None, study: Study) -> Iterator[Closure]:
        from turbhpc.closures.training import Trainer

        d = samples.domain.dimension
        facts: dict[str, Any] = {
            "field": field,
            "stencil": 3,
            "fields": list(samples.roles.scalars),
            "density": False,
            "vertical": vertical_axis(samples.domain, study.closure.vertical),
        }

        def columns(batch: Samples) -> list[Array]:
            inputs, size = features(batch, facts)
            return [inputs.T, size[:, None], batch.target(field).astype("f4")]

        inputs, size, target = tabulate(samples, columns)
        unit = float(np.sqrt(np.square(target, dtype=float).mean()))
        facts["gain"] = float(np.abs(target).mean() / size.mean())
        tables = [inputs, size * (facts["gain"] / unit), target / unit]
        group = Group(d, facts["vertical"])
        rows = group.vector if field is None else group.vector.then(group.scalars())
        root = rows.times(group.scalars(2)).times(group.units(ROOT_COLUMNS))
        rng = np.random.default_rng(study.seed)
        start = tied_start(
            group, _action(group, len(facts["fields"])), group.units(HIDDEN), root, rng
        )
        loss = partial(_loss, target_pairs(d, field))
        epochs = math.ceil(SAMPLES_SEEN / len(inputs))
        recipe = Recipe(
            1024, 1e-2, epochs, solver="adamw", schedule="annealed", decay=0.05, clip=1.0
        )
        for checkpoint in Trainer(tables, study).descend(start, loss, recipe):
            yield self.restore(facts, checkpoint.weights)


def _action(group: Group, scalars: int) -> Action:
    action = group.scalars(0)
    for rank in (1, *[0] * scalars):
        for along in (group.vector, group.vector, group.lengths):
            action = action.then(group.tensor(rank).times(along))
    return action.then(group.lengths).then(group.vector)


def _loss(pairs: Any, weights: Weights, inputs: Any, size: Any, target: Any) -> Any:
    return ((forward(weights, inputs.T, pairs).T * size - target) ** 2).mean()
