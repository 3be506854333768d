import numpy as np
import pytest
from closures.flows import mesh, sample

from turbhpc.closures.classical import (
    C_C,
    C_S,
    TURBULENT_PRANDTL,
    DynamicSmagorinsky,
    Gradient,
    Smagorinsky,
    Vreman,
    _layer_fit,
)
from turbhpc.closures.resolved import packed
from turbhpc.closures.scores import scores
from turbhpc.grid.axes import ChebyshevAxis, FourierAxis, TabulatedAxis
from turbhpc.grid.domain import Domain, Field, box_shape
from turbhpc.study.subgrid import SubgridSettings
from turbhpc.subgrid.filters import Filter
from turbhpc.subgrid.roles import choose_roles
from turbhpc.subgrid.stencils import coarse_samples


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


def test_rescaling_recovers_a_factor():
    samples = linear_flow(np.arange(9.0).reshape(3, 3))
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


def test_the_dynamic_model_has_as_many_layers_on_a_coarse_run_whatever_its_filter():
    domain = Domain((FourierAxis("x", 8, 0, 1), ChebyshevAxis("z", 48, 0, 1)), (Field("u", 1),))
    for filter in (Filter("block", 2), Filter("block", 4)):
        samples = coarse_samples(
            lambda _, box: np.ones(box_shape(box)),
            (range(8), range(1, 47)),
            domain,
            choose_roles(domain, SubgridSettings()),
            3,
            filter,
        )
        heights = samples["position"][:, 1]
        assert len(np.unique(_layer_fit(samples, heights, np.ones(len(samples))))) == 8
