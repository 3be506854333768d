"""Smooth, precise data, on which much more than the true law fits well."""

import numpy as np
import pytest
from laws import assert_laws

import turbhpc

SIZE, LENGTH = 128, 40.0
X = np.arange(SIZE) * LENGTH / SIZE
DIFFUSION = -0.5 * (2 * np.pi * np.fft.rfftfreq(SIZE, LENGTH / SIZE)) ** 2
FISHER = {"dt(u)": 1, "dx(dx(u))": -0.5, "u": -1, "u**2": 1}


def diffuse(u, factor):
    return np.fft.irfft(factor * np.fft.rfft(u), SIZE)


def strang_step(u, step, growth):
    u = diffuse(u, np.exp(DIFFUSION * step / 2))
    return diffuse(u + step * growth(u + step / 2 * growth(u)), np.exp(DIFFUSION * step / 2))


def euler_step(u, step, growth):
    return diffuse(u + step * growth(u), 1 / (1 - step * DIFFUSION))


def fronts(advance=strang_step, steps=40, growth=lambda u: u - u * u):
    """Two fronts that spread from a bump, with `steps` steps between frames."""
    u, frames = 0.8 * np.exp(-((X - 20) ** 2) / 4), []
    for _ in range(100):
        frames.append(u)
        for _ in range(steps):
            u = advance(u, 0.08 / steps, growth)
    return {"u": np.array(frames), "x": X, "t": 0.08 * np.arange(100)}


def analyse(data, axes="t,x"):
    settings = {"max_rows": 1500, "componentwise": False}
    return turbhpc.analyze(data, axes=axes, periodic=axes[2:], only="discovery", discovery=settings)


@pytest.mark.parametrize(
    ("advance", "steps"), [(strang_step, 2), (strang_step, 8), (euler_step, 8), (euler_step, 40)]
)
def test_the_steppers_own_terms_are_not_reported_as_physics(advance, steps):
    result = analyse(fronts(advance, steps))
    assert_laws(result, [FISHER], rel=1e-2)
    (law,) = result.relations
    assert all(abs(law.terms[name] - FISHER[name]) <= 3 * law.stderr[name] for name in FISHER)


def test_a_weak_true_term_is_found_or_bounded():
    for size in (3e-3, 0.1):
        (law,) = analyse(fronts(growth=lambda u, size=size: u - u * u - size * u**3)).relations
        if size < 0.1 and "u**3" not in law.terms:
            assert law.unresolved["u**3"] >= size
        else:
            assert law.terms["u**3"] == pytest.approx(size, rel=0.02)


def test_a_large_mean_does_not_turn_the_rate_into_a_time_offset():
    data = fronts()
    result = analyse(data | {"u": 290 + 20 * data["u"]})
    assert_laws(result, [{"dt(u)": 1, "dx(dx(u))": -0.5, "u**2": 0.05, "u": -30, "1": 4495}])


@pytest.mark.parametrize("other", [1.2 + 0 * X, np.sin(2 * np.pi * X / LENGTH)])
def test_a_constant_or_static_field_adds_no_relation(other):
    data = fronts()
    result = analyse(data | {"g": other + 0 * data["u"]})
    assert_laws(result, [FISHER])
    assert result.summary["withheld"] == []
    assert "No equation was found" not in str(result)


def test_two_equations_are_not_traded_for_their_more_precise_sum():
    """Gray-Scott, whose sum is linear."""
    x = np.arange(48) / 128
    k = 2 * np.pi * np.fft.fftfreq(48, x[1])
    laplacian = -(k[:, None] ** 2 + k[:25] ** 2)
    turn = 2 * np.pi * x / 0.375
    seed = np.exp(np.cos(turn[:, None] + np.sin(turn)) + np.sin(2 * turn + 1) - 2)

    def rates(state):
        (a, b), (lap_a, lap_b) = state, np.fft.irfft2(laplacian * np.fft.rfft2(state))
        return np.array(
            [2e-5 * lap_a - a * b * b + 0.04 * (1 - a), 1e-5 * lap_b + a * b * b - 0.1 * b]
        )

    state, frames = np.array([1 - 0.6 * seed, 0.4 * seed]), []
    for step in range(560):
        frames += [state] * (step % 8 == 0)
        state = state + rates(state + rates(state + rates(state) / 12) / 8) / 4
    a, b = np.swapaxes(frames, 0, 1)
    result = analyse({"A": a, "B": b, "x": x, "y": x, "t": 2.0 * np.arange(70)}, "t,x,y")
    first = {"dt(A)": 1, "A*B**2": 1, "A": 0.04, "lap(A)": -2e-5, "1": -0.04}
    assert_laws(result, [first, {"dt(B)": 1, "A*B**2": -1, "B": 0.1, "lap(B)": -1e-5}])
