import numpy as np
import pytest
from numpy.polynomial import Chebyshev
from scipy.integrate import quad
from scipy.special import eval_chebyu, eval_gegenbauer

from turbhpc.grid.axes import ChebyshevAxis, FourierAxis, TabulatedAxis
from turbhpc.projection.weights import window_weights


def weights_for(axis, windows, max_order=5, power=8):
    first, width = np.array(windows).T
    return window_weights(axis, first, width, np.full(len(first), power), max_order)


def assert_integrates_by_parts(weights, derivative, tolerance):
    """Moving n derivatives onto the test function must change nothing."""
    for order in range(weights.shape[1]):
        scale = np.abs(weights[:, order]) @ np.abs(derivative(0))
        difference = weights[:, order] @ derivative(0) - weights[:, 0] @ derivative(order)
        round_off = 1e-14 * np.abs(derivative(order)).max()
        assert np.all(np.abs(difference) < tolerance * scale + round_off), order


@pytest.mark.parametrize("size", [16, 63, 256])
def test_fourier_weights_are_exact_for_every_kept_mode(size):
    axis = FourierAxis("x", size, -1.0, 2.0)
    weights = weights_for(axis, [(0, 8), (size - 3, 16), (5, size)])
    np.testing.assert_allclose(weights[:, 0].sum(-1), 1, rtol=1e-13)
    x = axis.fine.points
    for k in axis.wavenumbers[1:]:
        assert_integrates_by_parts(
            weights, lambda n, k=k: k**n * np.sin(k * x + 1 + n * np.pi / 2), 1e-11
        )


def test_fourier_windows_wrap_and_ignore_modes_that_dealiasing_drops():
    axis = FourierAxis("x", 128, 0.0, 2 * np.pi)
    wrapped, inside = weights_for(axis, [(120, 16), (56, 16)])
    np.testing.assert_allclose(
        wrapped, np.roll(inside, 96, axis=-1), atol=1e-12 * abs(inside).max()
    )
    assert np.count_nonzero(inside[0]) < 70
    for k in (64, 80, 127):
        assert abs(inside[0] @ np.cos(k * axis.fine.points)) < 1e-14


@pytest.mark.parametrize("size", [16, 48, 384])
@pytest.mark.parametrize("lobatto", [False, True])
def test_chebyshev_weights_are_exact_for_polynomials_even_at_the_walls(size, lobatto):
    axis = ChebyshevAxis("z", size, 0.0, 3.0, lobatto)
    weights = weights_for(axis, [(0, 8), (size - 13, 12), (3, size - 5)])
    series = Chebyshev(np.random.default_rng(0).normal(size=size), domain=(0, 3))
    assert_integrates_by_parts(weights, lambda n: series.deriv(n)(axis.fine.points), 1e-10)


def test_chebyshev_weights_are_blind_to_tau_terms():
    axis = ChebyshevAxis("z", 32, -1.0, 1.0)
    weights, s = weights_for(axis, [(0, 8), (10, 16)])[:, 0], axis.fine.points
    for tau in (eval_chebyu(31, s), eval_gegenbauer(30, 2, s), Chebyshev.basis(30)(s)):
        assert np.all(abs(weights @ tau) < 1e-13 * abs(tau).max())


@pytest.mark.parametrize("period", [None, 1.0])
@pytest.mark.parametrize("order", [0, 1, 4])
def test_uneven_points_converge_at_eighth_order(period, order):
    def error(size):
        uniform = np.arange(size) / size
        axis = TabulatedAxis.through("t", uniform + 0.08 * np.sin(2 * np.pi * uniform), period)
        first = size // 4 if period is None else 3 * size // 4
        lower, upper = axis.position(np.array([first, first + size // 2]))
        k = 6 * np.pi

        def bump(t):
            return ((t - lower) * (upper - t) * 10) ** 8

        exact = quad(
            lambda t: bump(t) * k**order * np.sin(k * t + 1 + order * np.pi / 2), lower, upper
        )
        weights = weights_for(axis, [(first, size // 2)])[0, order]
        return abs(weights @ np.sin(k * axis.points + 1) - exact[0] / quad(bump, lower, upper)[0])

    assert np.log2(error(64) / error(128)) == pytest.approx(8, abs=0.3)
    assert error(128) < 1e-8 * (6 * np.pi) ** order
