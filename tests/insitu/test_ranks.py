"""A real Dedalus script under mpiexec."""

import json
from pathlib import Path

import pytest
from launch import mpirun
from runs import differences

JOB = Path(__file__).with_name("job.py")


def assert_same_reduction(folder, reference):
    errors = differences(folder, reference)
    assert any(name.startswith("subgrid") for name, _ in errors)
    assert max(errors.values()) <= 1e-12, errors


@pytest.fixture(scope="module")
def serial_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial") / "run"
    mpirun(1, JOB, "untouched", folder)
    return folder


@pytest.mark.parametrize(
    ("ranks", "scenario"),
    [(2, "untouched"), (3, "plain"), (4, "plain"), (7, "plain"), (3, "own-root")],
)
def test_rows_and_stresses_do_not_depend_on_the_ranks(serial_run, ranks, scenario):
    mpirun(ranks, JOB, scenario, "run")
    assert_same_reduction("run", serial_run)


def test_pencils_and_slabs_in_3d_agree_with_one_rank():
    for ranks in (1, 4, 7):
        mpirun(ranks, JOB, "3d", f"run{ranks}")
    assert_same_reduction("run4", "run1")
    assert_same_reduction("run7", "run1")


@pytest.mark.parametrize(
    ("scenario", "cause", "step"),
    [("rank-fails", "injected", 40), ("blows-up", "is not finite at t = 0.", 60)],
)
def test_a_failed_analysis_spares_the_solver_and_keeps_what_it_has(scenario, cause, step):
    job = mpirun(2, JOB, scenario, "run", expect=None)
    assert job.returncode != 0
    assert f"the solver reached step {step}" in job.stdout
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["status"] == "stopped"
    assert cause in summary["error"]
    assert summary["windows"] > 0


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [("script-fails", "the script's own fault"), ("rank-fails-in-a-transform", "injected")],
)
def test_an_exception_on_one_rank_ends_the_job(scenario, cause):
    job = mpirun(2, JOB, scenario, "run", expect=None, timeout=60)
    assert job.returncode != 0
    assert cause in job.stderr
