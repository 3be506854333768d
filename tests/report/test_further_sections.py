"""Coupled runs and mean-field budgets, from what the real commands write."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import turbhpc
from turbhpc.cli.main import main


def plotted(path, panel, series):
    with open(path, newline="", encoding="utf-8") as file:
        rows = [r for r in csv.DictReader(file) if (r["panel"], r["series"]) == (panel, series)]
    return np.array([[row["x"], row["y"]] for row in rows], float).T


def test_coupled_runs_need_no_analysis_beside_them_and_may_fail(capsys):
    pytest.importorskip("dedalus")
    settings = {
        "case": "grid=16,12 rayleigh=2e4 aspect=2 spin_up=0 stop_time=6 max_dt=0.05",
        "les": "grid=8,8 warm_up=2 spin_up=0 duration=6",
    }
    words = [f"--set={table}.{each}" for table in settings for each in settings[table].split()]
    assert main(["les", *words, "--model", "none", "-o", "les"]) == 0
    assert 'id="les-profiles"' in Path("les/report.html").read_text()

    record = json.loads(Path("les/les.json").read_text())
    history = {name: [0.0, 1e30] for name in ("nusselt", "reynolds", "kinetic_energy")}
    record["models"] += [
        {"name": "<b>", "status": "failed", "error": "no fit", "notes": []},
        {"name": "wild", "status": "unstable", "time": 1, "notes": [],
         "history": history | {"time": [0, 1]}},
    ]  # fmt: skip
    Path("les/les.json").write_text(json.dumps(record))
    assert main(["report", "les", "--export", "csv"]) == 0
    assert "lacks" not in capsys.readouterr().err
    html = Path("les/report.html").read_text()
    assert "&lt;b&gt;: no fit." in html and "unstable, to t = 1" in html
    assert "³⁰" not in html
    z, mean = plotted("les/export/figure-les-profiles.csv", "Mean T", "none")
    assert list(z) == record["z"]
    assert list(mean) == record["models"][0]["statistics"]["means"]["scalar"]["value"]


def test_the_budget_of_a_decaying_vortex_is_drawn_and_its_fit_is_shown():
    x, t = np.arange(16) * np.pi / 8, np.linspace(0, 1, 12)
    decay, X, Z = np.exp(-0.2 * t)[:, None, None], x[:, None], x
    fields = {"a": decay * np.sin(X) * np.cos(Z), "b": -decay * np.cos(X) * np.sin(Z)}
    fields["p"] = decay**2 * (np.cos(2 * X) + np.cos(2 * Z)) / 4
    turbhpc.analyze(
        fields, axes="t,x,z", periodic="x,z", coords={"t": t, "x": x, "z": x}, only="meanfield",
        fields={"u": "a,b", "p": "p"}, output="run",
    )  # fmt: skip
    assert main(["closure", "meanfield", "run", "--stress", "R_ij"]) == 0
    assert "<code>R_ij</code>" in Path("run/report.html").read_text()
    assert main(["report", "run", "--export", "csv"]) == 0
    lines = {
        name: plotted("run/export/figure-budgets.csv", "Trace of the stress", name)[1]
        for name in ("sum", "change")
    }
    assert lines["change"] == pytest.approx(0.2 * np.mean(decay**2), rel=0.01)
    assert np.abs(lines["sum"]).max() < 1e-4
    table = turbhpc.open_run("run").to_pandas("meanfield").set_index("term")
    assert table.loc["viscosity", "coefficient"] == pytest.approx(0.1, rel=1e-4)
