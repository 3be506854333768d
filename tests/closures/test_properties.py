"""One test of what each closure declares, classical or learned."""

from collections import deque
from dataclasses import replace

import numpy as np
import pytest
from closures.flows import sample, unpacked

from turbhpc.closures.classical import baselines
from turbhpc.closures.interface import Invariance
from turbhpc.closures.invariant import Invariant
from turbhpc.closures.network import Network
from turbhpc.closures.registry import key, known_closures
from turbhpc.closures.solar import Mlp, mlp_grid
from turbhpc.grid.axes import TabulatedAxis
from turbhpc.study import load_study

CLOSURES = {key(closure): closure for closure in baselines()} | known_closures()
CLOSURES |= {"mlp": Mlp(mlp_grid()[::90]), "no gravity": Invariant()}
# These differ from the other formulas only in their coefficients.
del CLOSURES["discovered-transfer"], CLOSURES["discovered-fine-derivatives-transfer"]


@pytest.fixture(scope="module", params=[2, 3])
def flows(request):
    """Samples of a rough flow on a stretched grid, and of that flow after each transformation."""
    d, rng = request.param, np.random.default_rng(0)
    points = [np.cumsum(rng.uniform(1, 2 + i, 10 + i)) for i in range(d)]
    values = rng.normal(size=(d + 1, *map(len, points))).cumsum(1).cumsum(2)

    def every_sample(points, values):
        axes = [TabulatedAxis.through("xyz"[i], table) for i, table in enumerate(points)]
        return sample(axes, values, widths=2, stencil=5)

    def ordered(samples, positions):
        return samples.select(np.lexsort(positions(samples["position"]).round(6).T))

    mirror, swap = np.diag([-1.0, 1, 1][:d]), np.eye(d)[[1, 0, 2][:d]]
    signs = np.reshape([-1] + [1] * d, (-1, *[1] * d))
    changes = {  # the grid, the values, and the matrices that act on positions and on velocities
        Invariance.NONE: (points, values, np.eye(d), np.eye(d)),
        Invariance.GALILEAN: (points, values + 300, np.eye(d), np.eye(d)),
        Invariance.UNITS: ([p * 1e3 for p in points], values * 7, 1e3 * np.eye(d), 7 * np.eye(d)),
        Invariance.REFLECTION: (
            [-points[0][::-1], *points[1:]],
            signs * values[:, ::-1],
            mirror,
            mirror,
        ),
        Invariance.PERMUTATION: (
            [points[1], points[0], *points[2:]],
            values[[1, 0, *range(2, d + 1)]].swapaxes(1, 2),
            swap,
            swap,
        ),
    }
    return {
        kind: (ordered(every_sample(*flow), lambda x, m=moves: x @ np.linalg.inv(m)), acts)
        for kind, (*flow, moves, acts) in changes.items()
    }


@pytest.mark.parametrize("name", CLOSURES)
def test_each_closure_has_the_properties_that_it_declares(name, flows):
    closure, (samples, identity) = CLOSURES[name], flows[Invariance.NONE]
    vertical = {"vertical": ""} if name == "no gravity" else {}
    study = load_study(options={"closure": {"epochs": 2, "threads": 1, **vertical}})
    d, blind = len(identity), replace(samples, rows=samples.rows.copy())
    hidden = ["stress", "flux:T", "time", "position"]
    exact = closure.needs.derivatives or "fine derivatives" in closure.variant
    for column in hidden + ["gradient", "gradient:T"] * (not exact):
        blind[column][:] = np.nan
    tolerance = 1e-5 if isinstance(closure, Network) else 1e-9  # Networks are in float32.
    for field in [None, *["T"] * closure.has_flux]:
        [model] = deque(closure.improvements(samples, field, study), maxlen=1)
        predicted = model.predict(blind, field)
        assert field or abs(predicted).max() > 0  # A flux's coefficient may be clipped to 0.
        assert (closure.restore(*model.state()).predict(samples, field) == predicted).all()
        if field is None and Invariance.REALISABLE in closure.invariances:
            assert np.linalg.eigvalsh(unpacked(predicted, d)).min() > -1e-12 * predicted.max()
        for invariance in closure.invariances & ~Invariance.REALISABLE:
            changed, matrix = flows[invariance]
            if model.vertical is not None and matrix[model.vertical, model.vertical] <= 0:
                assert (name[:9], d, invariance) == ("invariant", 2, Invariance.PERMUTATION)
                continue
            actual = model.predict(changed, field)
            if field is None:
                actual, expected = unpacked(actual, d), matrix @ unpacked(predicted, d) @ matrix.T
            else:
                expected = predicted @ matrix.T * abs(matrix).max()
            assert abs(actual - expected).max() <= tolerance * abs(expected).max(), invariance
