import numpy as np
import pytest
from blocks import tilings
from diagnostics.signals import T, box, datasets, layer, mesh, run, waves

from turbhpc.diagnostics.history import History
from turbhpc.diagnostics.scales import ScalesAnalysis
from turbhpc.grid.axes import ChebyshevAxis, FourierAxis, TabulatedAxis
from turbhpc.grid.domain import Domain, Field


def scales(domain, arrays, times=None):
    return run(ScalesAnalysis, domain, [{T: array} for array in arrays], times)[0]["scales"]


def bursts(count, gap, pause):
    return (np.arange(37) * gap + pause * np.arange(count)[:, None]).ravel()


def drifting(times, width=0.15, noise=0.0):
    """A line with the correlation exp(-r^2 / 2 width^2), carried along at unit speed."""
    modes = np.fft.rfft(waves(256, lambda k: np.exp(-((k * width) ** 2) / 2)))
    lines = np.fft.irfft(modes * np.exp(-1j * np.outer(times, np.arange(129))))
    return lines + noise * lines.std() * np.random.default_rng(0).normal(size=lines.shape)


def drifting_half_lag(width=0.15):
    lags, k = np.linspace(0, 1, 2000), np.arange(1, 128)
    correlation = np.cos(np.outer(lags, k)) @ np.exp(-((k * width) ** 2) / 2)
    return lags[np.argmax(correlation < correlation[0] / 2)]


@pytest.mark.parametrize("shape", [(64,), (64, 49), (48, 32, 40)])
def test_a_wave_decorrelates_in_a_sixth_of_its_length(shape):
    domain = box(*shape)
    found = scales(domain, [300 + np.cos(sum(mesh(domain)))])
    for axis in domain.axes:
        assert found["length"][axis.name] == pytest.approx(2 * np.pi / 6, rel=0.01)
        assert found["points"][axis.name] == pytest.approx(axis.size / 6, rel=0.01)
    assert found["time"] is None


@pytest.mark.parametrize(
    "axis",
    [
        ChebyshevAxis("z", 128, 0, 1),
        ChebyshevAxis("z", 129, 0, 1, lobatto=True),
        TabulatedAxis.through("z", np.linspace(0, 1, 128) ** 1.3),
    ],
)
def test_lengths_between_walls_are_physical_and_ignore_the_mean_profile(axis):
    domain = Domain((FourierAxis("x", 32, 0, 2 * np.pi), axis), (Field("T"),))
    x, z = mesh(domain)
    found = scales(domain, [50 * z**2 + np.cos(x + 8 * np.pi * z)])
    assert found["length"]["z"] == pytest.approx(1 / 24, rel=0.04)


@pytest.mark.parametrize("noise", [0, 0.1, 1.2])
def test_noise_does_not_shorten_the_scales(noise):
    times = np.arange(250) * 0.025
    found = scales(box(256), drifting(times, noise=noise), times)
    assert found["length"]["x"] == pytest.approx(drifting_half_lag(), rel=0.06)
    assert found["time"] == pytest.approx(drifting_half_lag(), rel=0.06)
    assert not found["time_extrapolated"]


@pytest.mark.parametrize("seed", range(8))
def test_noise_between_quiet_walls_does_not_shorten_the_length(seed):
    x, z = mesh(layer())
    field = np.sin(np.pi * z) ** 2 * np.cos(np.pi * x + 4 * np.pi * z)
    noise = 0.4 * np.random.default_rng(seed).normal(size=field.shape)
    clean, noisy = (scales(layer(), [field + extra])["length"]["z"] for extra in (0, noise))
    assert noisy == pytest.approx(clean, rel=0.4)


@pytest.mark.parametrize("times", [bursts(1, 0.001, 0), bursts(6, 0.001, 1.05)])
def test_bursts_that_never_decorrelate_are_extrapolated_and_marked(times):
    found = scales(box(256), drifting(times), times)
    assert found["time"] == pytest.approx(drifting_half_lag(), rel=0.12)
    assert found["time_extrapolated"]


def test_pairs_across_uneven_bursts_measure_the_time():
    times = np.sort(bursts(40, 0.001, 0.07) + np.random.default_rng(0).uniform(0, 5e-4, 37 * 40))
    found = scales(box(256), drifting(times), times)
    assert found["time"] == pytest.approx(drifting_half_lag(), rel=0.12)
    assert not found["time_extrapolated"]


def test_pooled_runs_whose_times_restart():
    times = np.tile(np.arange(200) * 0.03, 2)
    found = scales(box(256), drifting(times), times)
    assert found["time"] == pytest.approx(drifting_half_lag(), rel=0.06)


@pytest.mark.parametrize("level, noise", [(0, 0), (300, 0), (0, 1)])
def test_constants_and_pure_noise_have_no_scale(level, noise):
    found = scales(
        layer(32, 24), level + noise * np.random.default_rng(0).normal(size=(20, 32, 24))
    )
    assert found["length"] == found["points"] == {"x": None, "z": None}
    assert found["time"] is None


def test_a_steady_flow_has_lengths_but_no_time():
    found = scales(box(64), [np.sin(mesh(box(64))[0])] * 20)
    assert found["length"]["x"] > 0
    assert found["time"] is None


@pytest.mark.parametrize("domain", [box(24), layer(16, 12), box(12, 3, 8)])
def test_scales_do_not_depend_on_the_tiling(domain):
    frames = [{T: np.cos(sum(mesh(domain)) * np.pi / 2 - 0.2 * n)} for n in range(5)]
    whole, *cut = (run(ScalesAnalysis, domain, frames, pieces=p)[1] for p in tilings(domain))
    assert any(curve.size for curve in datasets(whole).values())
    for group in cut:
        np.testing.assert_equal(datasets(group), datasets(whole))


def test_history_is_bounded_and_keeps_both_ends():
    history = History(16, latest=4)
    for number in range(1000):
        history.add(number, number)
    kept = history.items()
    assert len(kept) <= 20
    assert (kept[0], kept[-4:]) == (0, [996, 997, 998, 999])
    assert history.later_half() == [number for number in kept if number >= 500]
