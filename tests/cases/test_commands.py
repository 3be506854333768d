from pathlib import Path

import pytest

from turbhpc.cases import run
from turbhpc.cli import main
from turbhpc.study import Study, load_study
from turbhpc.study.loading import built_in_names


def test_the_demo_is_the_default():
    assert load_study("demo") == Study()
    assert built_in_names() == ["couette", "demo", "rb2d", "rb3d"]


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
