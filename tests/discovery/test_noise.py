"""Noise, and data that obeys no law in the library: the result is right, bounded or absent."""

import numpy as np
import pytest
from laws import assert_laws, laws_of
from scipy.ndimage import gaussian_filter

import turbhpc

KDV = {"dt(u)": 1, "u*dx(u)": 6, "dx(dx(dx(u)))": 1}


def two_solitons():
    """Hirota's solution of KdV: twice the second derivative of the logarithm of a sum of waves."""
    x, t = np.linspace(-30, 30, 384, endpoint=False), np.linspace(0, 16, 161)[:, None]
    a, b = 1.3, 0.7
    first, second = np.exp(a * (x + 16) - a**3 * t), np.exp(b * (x + 5) - b**3 * t)
    both = ((a - b) / (a + b)) ** 2 * first * second
    f, fx, fxx = (a**n * first + b**n * second + (a + b) ** n * both + (n == 0) for n in range(3))
    return {"u": 2 * (fxx / f - (fx / f) ** 2), "x": x, "t": t.ravel()}


def burgers(nu=0.1, size=128):
    """The Cole-Hopf solution from three waves."""
    x, t = 2 * np.pi * np.arange(size) / size, np.linspace(0, 4, 100)
    k = np.arange(1, 4)[:, None, None]
    modes = np.array([0.4, 0.3, 0.2])[:, None, None] * np.exp(-nu * k**2 * t[:, None])
    phase = k * x + k**2
    u = 2 * nu * (k * modes * np.sin(phase)).sum(0) / (1 + (modes * np.cos(phase)).sum(0))
    return {"u": u, "x": x, "t": t}, {"dt(u)": 1, "u*dx(u)": 1, "dx(dx(u))": -nu}


def analyse(data, noise=0.0, seed=0, **options):
    scatter = np.random.default_rng(seed).normal(0, noise * data["u"].std(), data["u"].shape)
    return turbhpc.analyze(
        data | {"u": data["u"] + scatter}, axes="t,x", only="discovery", **options
    )


@pytest.mark.parametrize("seed", range(2))
def test_kdv_survives_heavy_noise(seed):
    result = analyse(two_solitons(), 0.2, seed)
    assert_laws(result, [KDV], rel=0.02)
    (law,) = result.relations
    assert 0 < law.unresolved["dx(dx(u))"] < 0.05
    assert all(abs(law.terms[name] - KDV[name]) <= 3 * law.stderr[name] for name in KDV)


@pytest.mark.parametrize("noise", [0.5, 1.5, 5])
@pytest.mark.parametrize("system", ["kdv", "burgers"])
def test_overwhelming_noise_gives_no_false_term(system, noise):
    data, truth = (two_solitons(), KDV) if system == "kdv" else burgers()
    for law in analyse(data, noise).relations:
        assert set(law.terms) <= set(truth), law
        assert set(truth) - set(law.terms) <= set(law.unresolved), law


@pytest.mark.parametrize("noise", [0, 0.01, 0.1])
@pytest.mark.parametrize("missing", ["u*dx(u)", "dx(dx(dx(u)))"])
def test_a_library_that_lacks_a_true_term_gives_no_relation(missing, noise):
    # The equation's own slope is a true relation, so that goes too.
    settings = {"forbid": [missing, "dt(dx(u))"] if noise == 0 else missing}
    result = analyse(two_solitons(), noise, discovery=settings)
    assert result.relations == []


@pytest.mark.parametrize("smoothing", [0, 2, 6])
@pytest.mark.parametrize("shape", [(100, 128), (40, 32, 32)])
def test_random_fields_obey_no_relation(shape, smoothing):
    rng = np.random.default_rng(smoothing)
    names = ["a"] if len(shape) == 2 else ["p", "ux", "uy"]
    data = {name: gaussian_filter(rng.normal(size=shape), smoothing, mode="wrap") for name in names}
    data |= {axis: np.arange(size, dtype=float) for axis, size in zip("txy", shape, strict=False)}
    result = turbhpc.analyze(data, axes=",".join("txy"[: len(shape)]), only="discovery")
    assert result.relations == []
    assert "no relation found" in str(result)


def test_a_barely_resolved_front_does_not_gain_its_own_time_derivative():
    data, truth = burgers(size=48)
    for law in laws_of(analyse(data, periodic="x")):
        assert law.terms == pytest.approx(truth, rel=1e-2)


def test_two_sigma_intervals_cover_the_truth():
    data, truth = burgers()
    sigmas = []
    for seed in range(12):
        settings = {"max_rows": 1500, "componentwise": False}
        (law,) = analyse(data, 0.05, seed, periodic="x", discovery=settings).relations
        sigmas += [(law.terms[name] - truth[name]) / law.stderr[name] for name in list(truth)[1:]]
    assert np.mean(np.abs(sigmas) < 2) >= 0.9
    assert np.std(sigmas) > 0.4  # Nor are the errors inflated to be safe.
