"""`turbhpc les` on a small 2D case."""

import contextlib
import io
from pathlib import Path

import numpy as np
import pytest
from launch import TESTS, mpirun
from les.grids import Flow, on_grid

from turbhpc import couple, open_run
from turbhpc.cases.convection import build_solver
from turbhpc.cases.stepping import advance
from turbhpc.cli import main
from turbhpc.errors import BlowUpError
from turbhpc.les import fine
from turbhpc.parallel import Ranks
from turbhpc.results.les_record import read_les
from turbhpc.study import load_study
from turbhpc.study.case import CaseSettings

STUDY = """
[case]
grid = [16, 12]
rayleigh = 1e5
aspect = 2
walls = "no-slip"
timestepper = "SBDF2"
dt = 0.04
spin_up = 10
stop_time = 14
noise = 1
[les]
grid = [8, 10]
warm_up = 0
spin_up = 0
duration = 3
cache = "{cache}"
[closure]
epochs = 3
threads = 1
plugins = ["les.unstable"]
"""
STRESS = "les-models/invariant-spectral_cutoff-1.safetensors"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The study's file, the run's folder and what was printed."""
    folder = tmp_path_factory.mktemp("les")
    study, printed = folder / "study.toml", io.StringIO()
    study.write_text(STUDY.format(cache=folder / "cache"))
    models = ["--model=smagorinsky-backwards", "--model=invariant-spectral"]
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        assert main(["les", str(study), *models, "-o", str(folder / "run")]) == 0
    return str(study), folder / "run", printed.getvalue()


def test_every_model_is_listed_and_one_that_blows_up_does_not_stop_the_rest(first):
    _, folder, printed = first
    record = read_les(folder)
    none, _, backwards, learned = models = record["models"]
    assert (record["format"], record["status"]) == (1, "complete")
    assert [(model["name"], model["status"]) for model in models] == [
        ("none", "stable"),
        ("smagorinsky-dynamic", "stable"),
        ("smagorinsky-backwards", "unstable"),
        ("invariant-spectral", "stable"),
    ]
    assert 0 < backwards["time"] < 3 and "errors" not in backwards
    assert f"smagorinsky-backwards blew up before t = {backwards['time']:.6g}" in printed
    assert "unstable at t" in printed and "trained on the fine run that it is judged" in printed
    for entry in (record["reference"], learned):
        found = entry["statistics"]
        assert found["nusselt"]["value"] > 1 and found["nusselt"]["stderr"] > 0
        assert len(found["variances"]["scalar"]["stderr"]) == len(record["z"]) == 10
        assert len(found["spectra"]["scalar"]["value"]) == len(record["wavenumbers"]) == 3
    assert learned["errors"]["overall"]["value"] != none["errors"]["overall"]["value"]


def test_three_ranks_give_the_same_from_the_cached_run(first):
    study, folder, _ = first
    done = mpirun(3, "-m", "mpi4py", TESTS / "les/job.py", "les", study, "--model", folder / STRESS)
    assert "Fine run" not in done.stderr
    one, three = read_les(folder), read_les(Path("les"))
    del one["models"][2]
    entries = ([record["reference"], *record["models"]] for record in (one, three))
    for ours, theirs in zip(*entries, strict=True):
        ours, theirs = ours["statistics"], theirs["statistics"]
        assert ours["nusselt"]["value"] == pytest.approx(theirs["nusselt"]["value"], rel=1e-6)
        for group in ("means", "variances", "spectra"):
            for name, estimate in ours[group].items():
                assert np.allclose(estimate["value"], theirs[group][name]["value"], 1e-5, 0)


def test_the_cache_is_extended_and_tells_flows_apart(first):
    study = load_study(first[0])
    before = fine.fine_snapshots(study.case, study.les, Ranks())
    longer = study.case.model_copy(update={"stop_time": 15})
    after = fine.fine_snapshots(longer, study.les, Ranks())
    assert after[: len(before)] == before and 15 - 1e-6 < after[-1].time < 15.1
    assert fine.fine_snapshots(study.case, study.les, Ranks()) == before
    other = study.case.model_copy(update={"prandtl": 2})
    assert fine.cache_folder(other, study.les) != fine.cache_folder(study.case, study.les)


def test_a_built_in_study_takes_a_closure(first):
    study, folder, _ = first
    short = [
        "insitu",
        study,
        "--only=diagnostics",
        "--set=case.spin_up=0",
        "--set=case.stop_time=1",
    ]
    assert main([*short, "-o", "plain"]) == 0
    assert main([*short, f"--set=case.closure={folder / STRESS}+vreman", "-o", "closed"]) == 0
    plain, closed = (open_run(name).summary["monitors"]["mean"] for name in ("plain", "closed"))
    assert closed["kinetic_energy"] < 0.99 * plain["kinetic_energy"]


def test_a_model_serves_a_problem_whose_fields_have_other_names(first):
    flow = Flow((8, 8), walls=True).randomise()
    subgrid = couple(flow.problem, first[1] / STRESS, aliases={"c": "T"})
    before = on_grid(subgrid.tendency(flow.c))
    flow.c["c"] *= 3
    assert abs(before).max() > 0
    assert np.allclose(on_grid(subgrid.tendency(flow.c)), 3 * before, atol=1e-4 * abs(before).max())


def test_a_closure_that_runs_away_under_the_courant_rule_is_stopped():
    case = CaseSettings(grid=(8, 8), closure="vreman")
    solver = build_solver(case)
    solver.state[2]["g"][0] = 200
    with pytest.raises(BlowUpError, match="'vreman' blew up before t = 0"):
        advance(solver, case)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--model=vremen", "nearest valid name is 'vreman'"),
        ("--model={run}/les-models/invariant-spectral_cutoff-1_flux-T.safetensors", "a flux"),
        (f"--model={{run}}/{STRESS} --set=case.grid=16,16,16 --set=les.grid=8,8,8", "for 2D data"),
        (f"--model={{run}}/{STRESS} --set=case.kind=stratified", "reads a field 'T'"),
        ("--set=les.grid=32,8", "none may be larger"),
        ("--set=les.grid=8,8,8", "a size for each"),
        ("--set=case.stop_time=11", "must span 8 snapshots"),
        ("--set=case.closure=vreman", "takes no case.closure"),
        ("-o {run}", "--overwrite"),
    ],
)
def test_bad_input_is_refused_before_any_simulation(first, words, message, capsys):
    study, folder, _ = first
    assert main(["les", study, "--set=les.cache=new", *words.format(run=folder).split()]) == 2
    assert message in capsys.readouterr().err
    assert not any(Path().iterdir())
