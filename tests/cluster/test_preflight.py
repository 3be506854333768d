"""Dry runs, the doctor, and launchers that do not match the MPI."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from launch import mpirun

import turbhpc
from turbhpc import launcher
from turbhpc.cli import main
from turbhpc.errors import require
from turbhpc.jobs import doctor


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        ("rb2d", ["144 of 400 hold no modes, and 16 no grid points", "1024x1 points", "256 ranks"]),
        ("rb3d", ["16x25", "48 of 400 hold no modes, and 16 no grid points", "128x8x8 points"]),
    ],
)
def test_a_dry_run_plans_the_papers_grids(study, expected, capsys):
    assert main(["insitu", study, "--dry-run", "--ranks=400", "--only=subgrid"]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in expected)
    assert not list(Path().iterdir())


def test_a_dry_run_bounds_the_output(capsys):
    noise = np.random.default_rng(0).normal(size=(2, 12, 64, 64))
    np.savez("data.npz", vx=noise[0], vy=noise[1])
    words = ["posthoc", "data.npz", "--axes=t,x,y", "--field=u=vx,vy", "--periodic=x,y", "--dt=1"]
    words += ["--extent=x=0:1", "--extent=y=0:1", "--only=subgrid"]
    assert main([*words, "--dry-run", "--ranks=20"]) == 0
    printed = capsys.readouterr().out
    assert "8 of 20" in printed
    bound = 1e6 * int(re.search(r"output +at most (\d+) MB", printed)[1])
    assert main(words) == 0
    assert bound / 2 < turbhpc.open_run("run").summary["cost"]["bytes_written"] < bound


def test_separate_one_rank_jobs_are_refused_before_they_write(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    job = mpirun(None, "-m", "turbhpc.insitu", "-o", "run", expect=2)
    assert "started 4 processes, but each sees only itself" in job.stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("variables", "needs_mpi"),
    [
        ({"SLURM_NTASKS": "40"}, False),  # A batch script's own commands.
        ({"SLURM_STEP_NUM_TASKS": "40"}, True),
        ({"SLURM_STEP_NUM_TASKS": "40", "SLURM_PTY_PORT": "1"}, False),
        ({"SLURM_STEP_NUM_TASKS": "40", "TURBHPC_SEPARATE_JOBS": "1"}, False),
        ({"SLURM_STEP_NUM_TASKS": "2", "PMI_SIZE": "1"}, False),
        ({"SLURM_STEP_NUM_TASKS": "1", "OMPI_COMM_WORLD_SIZE": "40"}, True),
    ],
)
def test_the_innermost_launcher_counts(variables, needs_mpi, monkeypatch):
    monkeypatch.setattr(os, "environ", variables)
    assert launcher.needs_mpi() == needs_mpi


def test_the_doctor_tries_the_launcher_and_names_each_fault():
    # A launcher that ignores MPI, and a Dedalus that fails as it does beside MKL.
    Path("twice").write_text('#!/bin/sh\nshift 2\n"$@"\n"$@"\n')
    Path("twice").chmod(0o755)
    Path("dedalus.py").write_text('raise RuntimeError("FFTW could not create plans.")')
    environment = {"PATH": os.environ["PATH"], "OMP_NUM_THREADS": "8"}
    findings = doctor.examine(environment, ["./twice"])
    problems = {topic: text for grade, topic, text in findings if grade == "PROBLEM"}
    assert problems.keys() == {"threads", "launcher", "FFTW"}
    assert "starts separate one-rank jobs" in problems["launcher"]
    assert "OpenBLAS" in problems["FFTW"]


def test_the_doctor_passes_this_environment():
    printed = mpirun(None, "-m", "turbhpc", "doctor").stdout
    assert "starts one job of 2 ranks" in printed
    assert "transforms a field on 2 ranks" in printed


def test_a_missing_extra_is_one_line_with_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gurobipy", None)
    with pytest.raises(turbhpc.InputError, match=r"^[^\n]* -m pip install 'turbhpc\[gurobi\]'$"):
        require("gurobipy", "gurobi")
