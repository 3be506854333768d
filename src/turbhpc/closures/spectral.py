"""The invariant network's variant for a spectral large-eddy simulation.

A spectral solver resolves waves that differences between cells barely see, and energy piles up
in them unless the closure drains it. So this variant also reads exact derivatives. The stress of
a cutoff filter is not positive semidefinite, so its output is a difference of two squares.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from turbhpc.closures.interface import Closure, Invariance, Needs
from turbhpc.closures.invariant import cell_shape, roots, target_pairs, tied_start
from turbhpc.closures.network import Network, Recipe, Weights, tabulate
from turbhpc.closures.symmetry import Action, Group, vertical_axis
from turbhpc.errors import InputError
from turbhpc.grid.lagrange import Array
from turbhpc.study import Study
from turbhpc.subgrid.derivatives import derivative_column
from turbhpc.subgrid.moments import Pair
from turbhpc.subgrid.samples import Samples

HIDDEN, ROOT_COLUMNS = 32, 8
SAMPLES_SEEN, MOST_EPOCHS = 2_000_000, 100
RECIPE = Recipe(1024, 1e-2, MOST_EPOCHS, solver="adamw", schedule="annealed", decay=0.05, clip=1.0)


def features(samples: Samples, facts: Mapping[str, Any]) -> tuple[Array, Array]:
    """The inputs, a column for each sample, and the size of the target.

    For each field and axis, in cell widths: the exact derivative, what the central difference
    misses of it, and the second difference. Then the cell's shape.
    """
    from turbhpc.closures.differences import scaled_slopes  # Summaries never need numba.

    count, d, size = len(samples), samples.domain.dimension, samples.stencil
    inputs = np.empty((3 * d * (d + len(facts["fields"])) + 2 * d, count), "f4")
    widths, first, sizes = _rows(samples["width"], d), 0, {}
    for name in (None, *facts["fields"]):
        values = _rows(samples["velocity" if name is None else f"stencil:{name}"], -1, size**d)
        exact = _rows(samples[derivative_column(1, name)], -1, d)
        last = first + 3 * d * len(values)
        sizes[name], first = scaled_slopes(values, size, exact, widths, inputs[first:last]), last
    inputs[first:] = cell_shape(samples)
    return inputs, sizes[None] * sizes[facts["field"]]


def _rows(column: Array, *shape: int) -> Array:
    """With the samples along the last axis, as a coupled run already holds them."""
    return np.ascontiguousarray(np.moveaxis(column, 0, -1)).reshape(*shape, len(column))


def forward(weights: Weights, inputs: Any, pairs: Sequence[Pair]) -> list[Any]:
    """The entries of P P^T - Q Q^T that `pairs` names. Rows as in the invariant model's root."""
    root = roots(weights, inputs).reshape(max(map(max, pairs)) + 1, 2, -1, inputs.shape[1])
    squares = [(root[left] * root[right]).sum(1) for left, right in pairs]
    return [square[0] - square[1] for square in squares]


class SpectralInvariant(Network):
    name, variant = "invariant", "spectral"
    invariances = ~Invariance.REALISABLE
    needs = Needs(derivatives=1)
    batch = 4096

    def predict_batch(self, samples: Samples) -> Array:
        if not samples.derivatives:
            raise InputError(
                "invariant-spectral reads exact derivatives, which only a simulation supplies; "
                "run it with `turbhpc les` or turbhpc.couple"
            )
        inputs, size = features(samples, self.facts)
        pairs = target_pairs(samples.domain.dimension, self.facts["field"])
        return (np.stack(forward(self.weights, inputs, pairs)) * (size * self.facts["gain"])).T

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
            return [inputs.T, size, batch.target(field)]

        inputs, size, target = tabulate(samples, columns)
        # Train on numbers near 1, whatever the units.
        unit = np.sqrt(np.square(target).mean()) or 1.0
        facts["gain"] = float(np.abs(target).mean() / (size.mean() or 1))
        tables = [inputs, (size * facts["gain"] / unit).astype("f4"), (target / unit).astype("f4")]
        group, rng = Group(d, facts["vertical"]), np.random.default_rng(study.seed)
        rows = group.vector if field is None else group.vector.then(group.scalars())
        root = rows.times(group.scalars(2)).times(group.units(ROOT_COLUMNS))
        action = _input_action(group, len(facts["fields"]))
        start = tied_start(group, action, group.units(HIDDEN), root, rng)
        recipe = RECIPE._replace(epochs=min(MOST_EPOCHS, math.ceil(SAMPLES_SEEN / len(inputs))))
        loss = partial(_loss, target_pairs(d, field))
        for checkpoint in Trainer(tables, study).descend(start, loss, recipe):
            yield self.restore(facts, checkpoint.weights)


def _input_action(group: Group, scalars: int) -> Action:
    action = group.scalars(0)
    for rank in (1, *[0] * scalars):
        for along in (group.vector, group.vector, group.lengths):
            action = action.then(group.tensor(rank).times(along))
    return action.then(group.lengths).then(group.vector)


def _loss(pairs: Sequence[Pair], weights: Weights, inputs: Any, size: Any, target: Any) -> Any:
    predicted = zip(forward(weights, inputs.T, pairs), target.T, strict=True)
    return sum(((values * size - true) ** 2).mean() for values, true in predicted) / len(pairs)
