"""The README's first command, as a new user types it."""

import re
import subprocess
from pathlib import Path

from laws import assert_laws, walls_of

import turbhpc

RUN = Path(__file__).parents[1] / "hpc" / "run"


def test_the_demo_finds_convections_laws_and_scores_closures_without_a_snapshot():
    job = subprocess.run([RUN, "demo"], capture_output=True, text=True, check=True)
    result = turbhpc.open_run("run")
    assert_laws(
        result,
        [
            {"div(u)": 1},
            {"dt(T)": 1, "u@grad(T)": 1, "lap(T)": -1e-3},
            {"dt(u)": 1, "u@grad(u)": 1, "grad(p)": 1, "T*ez": -1, "lap(u)": -1e-3},
        ],
    )
    assert walls_of(result)["z=0"] == [{"T": 1, "1": -1}, {"dz(ex@u)": 1}, {"ez@u": 1}]
    assert job.stdout.count("div(u) = 0") == job.stdout.count("Closure scores") == 1
    assert "s left" in job.stderr
    scores = {
        entry["model"]: entry["scores"]["r2"]
        for entry in result.closures
        if (entry["target"], entry["filter"], entry["variant"]) == ("stress", "block", "")
    }
    assert scores["gradient"] > 0.5 > scores["smagorinsky"]
    files = sorted(path.name for path in Path().rglob("*"))
    assert files == ["report.html", "run", "run.h5", "summary.json"]
    figures = re.findall(r'<figure id="([^"]+)"', Path("run/report.html").read_text())
    assert figures == [
        *("flow", "histories", "residual-curves", "window-sweep", "residual-profile"),
        *("spectra", "correlations", "distributions", "predicted-true", "log-errors"),
    ]


def test_the_wrapper_keeps_the_working_directory_and_the_exit_code():
    script = "import os, sys; print(os.getcwd()); sys.exit(7)"
    job = subprocess.run([RUN, "python", "-c", script], capture_output=True, text=True, check=False)
    assert (job.returncode, job.stdout.strip()) == (7, str(Path.cwd()))
