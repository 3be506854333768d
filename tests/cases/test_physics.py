import numpy as np
import pytest

from turbhpc.cases.convection import build_solver, case_domain
from turbhpc.cases.monitor import Monitor
from turbhpc.cases.stepping import advance
from turbhpc.errors import TurbhpcError
from turbhpc.study.case import CaseSettings


def grids(case):
    return np.meshgrid(*(axis.points for axis in case_domain(case).axes), indexing="ij")


@pytest.mark.parametrize(
    ("grid", "prandtl"), [((8, 16), 1.0), ((8, 16), 7.0), ((8, 16), 0.3), ((8, 8, 12), 2.0)]
)
def test_a_mode_grows_as_linear_theory_says(grid, prandtl):
    case = CaseSettings(
        grid=grid, rayleigh=3e3, prandtl=prandtl, aspect=3, noise=0, dt=0.1, stop_time=2
    )
    k = 2 * np.pi / case.aspect
    plane_squared = (len(grid) - 1) * k**2
    squared = plane_squared + np.pi**2
    nu, kappa = np.sqrt(prandtl / 3e3), 1 / np.sqrt(prandtl * 3e3)
    # (rate + nu K^2) (rate + kappa K^2) = k^2 / K^2, between stress-free walls
    rate = np.roots([1, (nu + kappa) * squared, nu * kappa * squared**2 - plane_squared / squared])
    rate = rate.max()

    solver = build_solver(case)
    _, T, u = solver.state[:3]
    *plane, z = grids(case)
    phase, w = k * sum(plane), 1e-7
    T["g"] += w / (rate + kappa * squared) * np.cos(phase) * np.sin(np.pi * z)
    u["g"][-1] = w * np.cos(phase) * np.sin(np.pi * z)
    u["g"][:-1] = -w * np.pi * k / plane_squared * np.sin(phase) * np.cos(np.pi * z)
    before = Monitor(solver, case).read()
    after = advance(solver, case)

    assert solver.iteration == 20
    measured = np.log(after.kinetic_energy / before.kinetic_energy) / (2 * after.time)
    assert rate > 0.1
    assert measured == pytest.approx(rate, rel=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"grid": (16, 16)},
        {"grid": (16, 16), "walls": "no-slip", "thermal_walls": "fixed-flux"},
        {"grid": (8, 8, 16), "thermal_walls": "fixed-flux"},
        {"grid": (8, 8, 16), "walls": "no-slip", "wall_speed": 0.5},
    ],
)
def test_wall_conditions_hold(settings):
    case = CaseSettings(rayleigh=1e4, noise=1, stop_time=0.3, **settings)
    solver = build_solver(case)
    advance(solver, case)
    for field in solver.state:
        field.change_scales(1)
    T, u = (field["g"] for field in solver.state[1:3])
    height = case_domain(case).axes[-1]
    value, slope = (height.interpolation(np.array([0.0, 1.0]), order).T for order in (0, 1))

    assert [field.name for field in solver.state[:3]] == ["p", "T", "u"]
    assert all(field.name.startswith("tau_") for field in solver.state[3:])
    assert np.abs(u[-1]).max() > 1e-3
    errors = [u[-1] @ value]
    errors.append(T @ slope + 1 if case.thermal_walls == "fixed-flux" else T @ value - [1, 0])
    if case.walls == "stress-free":
        errors.append(u[:-1] @ slope)
    else:
        errors += [u[0] @ value - [-case.wall_speed, case.wall_speed], u[1:] @ value]
    assert max(np.abs(error).max() for error in errors) < 1e-11


def test_steady_rolls_carry_the_flux_that_crosses_the_wall():
    """Only the full nonlinear equations balance these budgets."""
    case = CaseSettings(
        grid=(16, 16), rayleigh=2e3, prandtl=2, aspect=2.8, noise=1, max_dt=0.25, stop_time=60
    )
    solver = build_solver(case)
    reading = advance(solver, case)
    T = solver.state[1]
    T.change_scales(1)
    wall_flux = -T["g"].mean(axis=0) @ case_domain(case).axes[-1].interpolation(np.zeros(1), 1).T
    assert reading.nusselt > 2.5
    assert reading.nusselt == pytest.approx(wall_flux[0], rel=1e-3)


def test_advection_carries_the_flow_with_a_uniform_stream():
    """Stress-free walls are Galilean invariant, which fixes both advection terms."""
    case = CaseSettings(grid=(16, 16), rayleigh=1e4, noise=0, dt=0.02, stop_time=0.5)
    x, z = grids(case)
    speed = case.aspect / 16 / case.stop_time  # one cell in the whole run
    ends = []
    for stream in (0, speed):
        solver = build_solver(case)
        _, T, u = solver.state[:3]
        T["g"] += 0.1 * np.sin(np.pi * x / 2) * np.sin(np.pi * z)
        u["g"][0] = stream
        advance(solver, case)
        ends.append(np.array([T["g", 1], u["g", 1][1]]))
    assert np.abs(ends[1] - ends[0]).max() > 1e-2
    np.testing.assert_allclose(ends[1], np.roll(ends[0], 1, axis=1), atol=1e-6)


def test_monitors_match_closed_forms_and_leave_the_state_alone():
    case = CaseSettings(grid=(16, 16), rayleigh=1e4, prandtl=4, noise=0)
    solver = build_solver(case)
    _, T, u = solver.state[:3]
    x, z = grids(case)
    cell = np.cos(np.pi * x / 2) * np.sin(np.pi * z)
    T["g"] = 0.5 * (1 - z) + 0.2 * cell
    u["g"] = np.array([0 * x + 0.3, 0.4 * cell])
    monitor = Monitor(solver, case)
    before = [(field.layout, field.scales, field.data.tobytes()) for field in solver.state]

    reading = monitor.read()

    mean_square = 0.3**2 + 0.4**2 / 4
    assert reading.kinetic_energy == pytest.approx(mean_square / 2)
    assert reading.reynolds == pytest.approx(np.sqrt(mean_square) * 50)
    assert reading.nusselt == pytest.approx(1 + 200 * (0.2 * 0.4 / 4) / 0.5)
    assert before == [(field.layout, field.scales, field.data.tobytes()) for field in solver.state]
    u["g"][1] = 0
    assert monitor.read().crossing_rate == pytest.approx(0.3 * 16 / 4)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_blow_up_names_the_setting_to_change():
    case = CaseSettings(grid=(16, 16), rayleigh=1e9, dt=2, stop_time=1000)
    with pytest.raises(TurbhpcError, match=r"blew up before t = \d+.*case\.dt"):
        advance(build_solver(case), case)
