from dataclasses import replace

import numpy as np
import pytest
from blocks import ArrayBlock

from turbhpc.closures.classical import (
    C_C,
    C_S,
    TURBULENT_PRANDTL,
    DynamicSmagorinsky,
    Gradient,
    Smagorinsky,
    Vreman,
    baselines,
)
from turbhpc.closures.interface import Invariance
from turbhpc.closures.resolved import packed
from turbhpc.closures.scores import scores
from turbhpc.grid.axes import ChebyshevAxis, FourierAxis, TabulatedAxis
from turbhpc.grid.domain import Domain, Field
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.study import load_study
from turbhpc.subgrid.analysis import SubgridAnalysis
from turbhpc.subgrid.moments import stress_pairs
from turbhpc.subgrid.roles import Roles
from turbhpc.subgrid.samples import Samples


def sample(axes, values, kind="block", **options):
    """Samples of a velocity and a scalar T, given as one array of d + 1 components."""
    domain = Domain(tuple(axes), (Field("u", 1), Field("T")))
    study = load_study(options={"subgrid": {"filters": kind, "samples": 2000, **options}})
    block = ArrayBlock(domain, dict(zip(domain.components, values, strict=True)))
    shares = SubgridAnalysis(domain, study).reduce(Frame(Stamp(0, 0), block))
    [((filter, favre), [rows])] = shares.tables.items()
    return Samples(rows, filter, favre, Roles("u", None, ("T",)), domain)


def mesh(axes):
    return np.array(np.meshgrid(*(axis.points for axis in axes), indexing="ij"))


def unpacked(stress, dimension):
    tensor = np.empty((len(stress), dimension, dimension))
    for column, (i, j) in enumerate(stress_pairs(dimension)):
        tensor[:, i, j] = tensor[:, j, i] = stress[:, column]
    return tensor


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


@pytest.mark.parametrize("closure", baselines(), ids=lambda c: f"{c.name} {c.variant}")
def test_each_closure_has_the_invariances_that_it_declares(closure, flows):
    samples, identity = flows[Invariance.NONE]
    d, blind = len(identity), replace(samples, rows=samples.rows.copy())
    blind["stress"][:] = blind["flux:T"][:] = np.nan
    stress_model, flux_model = closure.fit(samples), closure.fit(samples, "T")
    stress, flux = unpacked(stress_model.predict(blind), d), flux_model.predict(blind, "T")
    assert abs(stress).max() > 0
    assert closure.invariances
    for invariance in closure.invariances:
        if invariance is Invariance.REALISABLE:
            assert np.linalg.eigvalsh(stress).min() > -1e-12 * stress.max()
            continue
        changed, matrix = flows[invariance]
        for actual, expected in [
            (unpacked(stress_model.predict(changed), d), matrix @ stress @ matrix.T),
            (flux_model.predict(changed, "T"), flux @ matrix.T * abs(matrix).max()),
        ]:
            assert abs(actual - expected).max() <= 1e-9 * abs(expected).max(), invariance


@pytest.mark.parametrize("kind", ["block", "box", "gaussian"])
@pytest.mark.parametrize("fine_derivatives", [False, True])
def test_gradient_model_is_exact_for_a_linear_flow(kind, fine_derivatives):
    axes = ChebyshevAxis("x", 20, 0, 3), TabulatedAxis.through("z", np.linspace(1, 2, 17) ** 2)
    slopes = np.random.default_rng(1).normal(size=(3, 2))
    samples = sample(axes, np.tensordot(slopes, mesh(axes), 1), kind)
    for field in (None, "T"):
        predicted = Gradient(fine_derivatives=fine_derivatives).predict(samples, field)
        np.testing.assert_allclose(predicted, samples.target(field), rtol=1e-9)


@pytest.mark.parametrize("kind", ["block", "box", "gaussian"])
def test_gradient_model_is_second_order_in_the_width(kind):
    errors = []
    for size in (64, 128):
        axes = FourierAxis("x", size, 0, 2 * np.pi), ChebyshevAxis("z", size, 0, 2)
        x, z = mesh(axes)
        samples = sample(axes, [np.sin(x + z), np.cos(x) * np.exp(z), np.sin(x) * z**2], kind)
        errors.append([
            np.linalg.norm(model.predict(samples, field) - samples.target(field))
            / np.linalg.norm(samples.target(field))
            for model in (Gradient(), Gradient(fine_derivatives=True))
            for field in (None, "T")
        ])  # fmt: skip
    assert np.log2(np.divide(*errors)) == pytest.approx(2, abs=0.15)
    assert max(errors[1]) < 0.02


def test_rescaling_recovers_a_factor(flows):
    samples = flows[Invariance.NONE][0]
    samples = replace(samples, rows=samples.rows.copy())
    samples["stress"][:] = 2.5 * Gradient().predict(samples)
    assert Gradient(needs_fit=True).fit(samples).factor == pytest.approx(2.5)
    assert Gradient().fit(samples).factor == 1


def linear_flow(gradient):
    """u = gradient x and T = z, in cells of 4 x 8 x 16."""
    axes = [TabulatedAxis.through("xyz"[i], 2.0**i * np.arange(13)) for i in range(3)]
    return sample(axes, np.tensordot([*gradient, [0, 0, 1]], mesh(axes), 1))


def test_smagorinsky_and_vreman_in_shear_and_in_compression():
    shear = linear_flow([[0, 3, 0], [0, 0, 0], [0, 0, 0]])  # |S| = 3, and the mean width is 8.
    normal, viscosity = 2 / 3 * 0.1 * 24**2, 0.2 * 64 * 3
    model = Smagorinsky("", 0.2, 0.1)
    assert model.predict(shear)[0] == pytest.approx([normal] * 3 + [-3 * viscosity, 0, 0])
    assert model.predict(shear, "T")[0] == pytest.approx([0, 0, -viscosity / TURBULENT_PRANDTL])
    assert Vreman().predict(shear)[0] == pytest.approx([2 / 3 * C_C * 24**2] * 3 + [0] * 3)
    compression = linear_flow(-np.eye(3))  # |S|^2 = 6, with no deviator.
    assert model.predict(compression)[0] == pytest.approx([2 / 3 * 0.1 * 64 * 6] * 3 + [0] * 3)
    viscosity = 2.5 * C_S * np.sqrt((32**2 + 64**2 + 128**2) / 3)
    assert Vreman().predict(compression, "T")[0, 2] == pytest.approx(-viscosity / TURBULENT_PRANDTL)


@pytest.mark.parametrize("sign", [1, -1])
def test_dynamic_coefficients_of_a_uniform_strain(sign):
    rates, widths = sign * np.array([1.0, 1, -2]), np.array([4.0, 8, 16])
    samples = linear_flow(np.diag(rates))
    # Germano's identity: resolved = (5 - 1) times the model at the grid's level.
    resolved = widths**2 / 3 * rates**2
    viscosity = max(0, resolved @ rates / (-2 * 4 * rates @ rates))
    assert (viscosity > 0) == (sign > 0)
    expected = packed(np.diag(-2 * viscosity * rates + resolved.sum() / 4 / 3))
    assert DynamicSmagorinsky().predict(samples)[0] == pytest.approx(expected)
    flux = min(0, widths[2] ** 2 / 3 * rates[2] / 4)
    assert DynamicSmagorinsky().predict(samples, "T")[0] == pytest.approx([0, 0, flux])


def test_scores_are_means_over_components():
    actual = np.array([[1.0, 0, 5], [2, 20, 5], [3, 10, 5]])
    predicted = np.array([[2.0, 20, 5], [3, 0, 5], [4, 10, 5]])
    result = scores(predicted, actual)
    assert result["mse"] == pytest.approx((3 + 800) / 9)
    assert result["r2"] == pytest.approx((-0.5 - 3) / 2)
    assert result["correlation"] == pytest.approx(0, abs=1e-15)
    assert set(scores(np.full((1, 3), np.inf), actual[:1]).values()) == {None}
