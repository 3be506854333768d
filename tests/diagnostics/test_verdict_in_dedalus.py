import pytest

import turbhpc
from turbhpc.cases.convection import build_solver
from turbhpc.study.case import CaseSettings

pytest.importorskip("dedalus")


def convect(grid, rayleigh, dt, stop_time):
    solver = build_solver(CaseSettings(grid=grid, rayleigh=rayleigh, aspect=2.0))
    with turbhpc.attach(solver, only="diagnostics", diagnostics={"every": 20}) as analysis:
        while solver.sim_time < stop_time:
            solver.step(dt)
    return analysis.finish().verdict


def test_gentle_convection_from_noise_is_resolved():
    verdict = convect((32, 24), 1e4, dt=0.05, stop_time=16)
    assert (verdict["status"], verdict["advice"]) == ("resolved", [])
    assert verdict["measures"]["courant"] > 0.1


def test_strong_convection_on_a_tiny_grid_is_not():
    verdict = convect((16, 12), 1e6, dt=0.04, stop_time=16)
    assert verdict["under_resolved"]
    assert {"refine x", "refine z"} <= set(verdict["advice"])
    assert verdict["measures"]["divergence"]["u"]["tau_share"] == pytest.approx(1)


def test_the_initial_noise_is_not_held_against_the_grid():
    verdict = convect((16, 12), 1e6, dt=0.04, stop_time=0.5)
    assert (verdict["status"], verdict["advice"]) == ("not judged", ["run for longer"])


def test_a_long_step_on_a_good_grid_needs_only_a_shorter_one():
    verdict = convect((48, 24), 1e4, dt=0.15, stop_time=24)
    assert verdict["advice"] == ["halve dt"]
