from pathlib import Path

import pytest
from launch import mpirun

from turbhpc import open_run
from turbhpc.cases import run
from turbhpc.cases.state import STATE_FILE
from turbhpc.cli import main
from turbhpc.study import Study, load_study
from turbhpc.study.loading import built_in_names


def test_the_demo_is_the_default():
    assert load_study("demo") == Study()
    assert set(built_in_names()) >= {"couette", "demo", "rb2d", "rb3d"}


@pytest.mark.parametrize("name", built_in_names())
def test_init_writes_a_study_that_loads_the_same(name):
    changes = ['output=a "b" \\ é', "only=subgrid", "case.rayleigh=1234567", "case.dt=1e-7"]
    assert main(["init", "--study", name, *(f"--set={change}" for change in changes)]) == 0
    assert load_study("study.toml") == load_study(name, changes)


def test_init_describes_every_key_and_never_overwrites(capsys):
    assert main(["init", "mine.toml"]) == 0
    text = Path("mine.toml").read_text()
    assert load_study("mine.toml") == Study()
    assert "# The Rayleigh number.\nrayleigh = 1.0e+06\n" in text
    assert '"no-slip"' in text
    assert "# None" not in text
    assert all(f"\n[{name}]\n" in text for name in ("case", "data", "discovery", "subgrid"))

    assert main(["init", "mine.toml", "--study", "rb2d"]) == 2
    assert "exists already" in capsys.readouterr().err
    assert Path("mine.toml").read_text() == text


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("case.raleigh=1e5", "case.rayleigh"),
        ("case.rayleigh=-1", "case.rayleigh"),
        ("case.grid=64", "2 or 3 sizes"),
        ("case.grid=63,32", "even"),
        ("case.wall_speed=1", "no-slip"),
        ("case.stop_time=5", "case.spin_up"),
        ("start=1000", "start = 1000"),
        ("case.start_from=nowhere", "case.save_state"),
        ("fields=temperature", "'temperature'"),
    ],
)
def test_wrong_settings_fail_before_the_solver_is_built(setting, message, capsys, monkeypatch):
    monkeypatch.delattr(run, "build_solver")
    assert main(["insitu", "--set", setting]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_data_flags_need_a_stream(capsys):
    assert main(["insitu", "--periodic", "x"]) == 2
    assert "--stream" in capsys.readouterr().err


def small(*settings):
    settings = ("grid=32,24", "rayleigh=3e4", "noise=1", "spin_up=1", "stop_time=3", *settings)
    return ["--only=subgrid", "-o", "run", *(f"--set=case.{setting}" for setting in settings)]


def test_a_run_with_its_own_root_can_be_continued_on_one_rank():
    job = mpirun(2, "-m", "turbhpc.insitu", "--own-root", *small("save_state=true"))
    assert job.stderr.count("2D Rayleigh-Benard convection") == 1
    assert "INFO" not in job.stdout
    first = open_run("run").summary["monitors"]
    assert job.stdout == f"{open_run(Path('run').absolute())}\n"

    assert main(["insitu", "--overwrite", *small("start_from=run")]) == 0
    second = open_run("run").summary["monitors"]
    assert second["history"]["nusselt"][0] == pytest.approx(first["history"]["nusselt"][-1])
    assert second["mean"]["nusselt"] > first["mean"]["nusselt"] > 1
    assert not Path("run", STATE_FILE).exists()


def test_a_blow_up_ends_the_command_and_saves_no_state(capsys):
    unstable = small("rayleigh=1e9", "dt=2", "spin_up=500", "stop_time=1000", "save_state=true")
    assert main(["insitu", *unstable]) == 1
    assert "error: the simulation blew up" in capsys.readouterr().err
    assert open_run("run").summary["status"] == "stopped"
    assert not Path("run", STATE_FILE).exists()
