import numpy as np
import pytest
from les.grids import Flow

from turbhpc.coupling.spectral import Spectral, stacked
from turbhpc.les.averages import Average, errors
from turbhpc.les.statistics import Statistics
from turbhpc.study.case import CaseSettings


def test_the_statistics_of_a_few_waves():
    flow = Flow((8, 10, 8), walls=True)
    x, y, z = flow.points
    flow.set(z + np.cos(y), 0, z * np.sin(3 * x), z**2 + 2 * np.sin(2 * x + y))
    case = CaseSettings(aspect=2 * np.pi, walls="no-slip", wall_speed=1)
    statistics = Statistics(Spectral(flow.c), case)
    z, square = z.ravel(), 4 * np.pi**2 / 3  # The mean of z^2.
    expected = {
        "nusselt": 7,
        "kinetic_energy": (square + 1 / 2 + square / 2) / 2,
        "means/scalar": z**2,
        "means/streamwise_velocity": z,
        "variances/scalar": 2,
        "variances/horizontal_velocity": 1 / 2,
        "variances/vertical_velocity": z**2 / 2,
        "spectra/kinetic_energy": [1 / 4, 0, square / 4],
        "spectra/scalar": [0, 2, 0],
    }
    found = statistics.measure(stacked([flow.v, flow.c], 3), 7)
    assert found.keys() == expected.keys() and np.allclose(statistics.wavenumbers, [1, 2, 3])
    for name, value in expected.items():
        assert np.allclose(found[name], value), name


def average(times, values):
    names = {"nusselt": 1, "kinetic_energy": 1}
    names |= dict.fromkeys(["means/a", "variances/a", "spectra/a"], np.array([1.0, 3.0]))
    return Average(times, [{n: shape * v for n, shape in names.items()} for v in values], "")


def test_means_are_over_time_and_each_error_has_its_definition():
    times = np.linspace(0, 1, 200) ** 2
    reference, run = average(times, 2 * times), average(times, 1.1 + 0 * times)
    assert reference.mean["nusselt"] == pytest.approx(1)
    found = {name: error["value"] for name, error in errors(run, reference, np.ones(2)).items()}
    expected = [0.1, 0.1, 0.1 * 5**0.5, 0.1, np.log(1.1)]
    assert list(found.values()) == pytest.approx([*expected, np.mean(expected)])


def test_sampling_errors_hold_for_correlated_readings():
    rng, times = np.random.default_rng(0), np.arange(400.0)
    series = [np.convolve(rng.normal(size=409), np.full(10, 0.01), "valid") for _ in range(80)]
    averages = [average(times, 1 + values) for values in series]
    found = [each.describe()["nusselt"] for each in averages]
    scatter = np.std([estimate["value"] for estimate in found])
    assert np.mean([estimate["stderr"] for estimate in found]) == pytest.approx(scatter, rel=0.25)
    pairs = zip(averages[::2], averages[1::2], strict=True)
    noise = [errors(*pair, np.ones(2))["nusselt"]["noise"] for pair in pairs]
    assert np.mean(noise) == pytest.approx(2**0.5 * scatter, rel=0.25)
