"""Discovered formulas and mean-field budgets of resolved convection, in 2D and 3D.

    hpc/run python hpc/closures/formulas.py DIRECTORY [2d] [3d] [cost]

Runs that are finished in DIRECTORY are reused. `cost` times the mean-field analysis.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import turbhpc
from turbhpc.cases.convection import build_solver
from turbhpc.cases.run import run_case
from turbhpc.cases.state import STATE_FILE, save_state
from turbhpc.cases.stepping import advance
from turbhpc.closures.text import formulas
from turbhpc.meanfield.text import meanfield_text
from turbhpc.parallel import Ranks
from turbhpc.runs.closures import discover
from turbhpc.runs.meanfield import fit_terms
from turbhpc.sources.dedalus.schedule import STEPS_PER_FRAME
from turbhpc.storage.folder import SUMMARY_FILE
from turbhpc.study import load_study

QUICK = {"timestepper": "RK222", "dt_slack": 0.6}
# Each flow: its settings, the grid on which it develops, and the grid on which it is analysed.
FLOWS = {
    "2d": ({"rayleigh": 1e6, "aspect": 4}, (96, 32), (192, 64)),
    "3d": (QUICK | {"rayleigh": 1e5, "aspect": 2, "walls": "no-slip"}, (24, 24, 16), (40, 40, 28)),
}
ANALYSIS = {
    "only": ["subgrid", "meanfield"],
    "subgrid": {"filters": "gaussian", "widths": [2, 4], "every": 25, "samples": 8000},
}


def simulate(name: str, directory: Path) -> Path:
    (settings, coarse, fine), folder = FLOWS[name], directory / name
    start = directory / f"{name}-start"
    if not (start / STATE_FILE).exists():
        early = QUICK | settings | {"grid": coarse, "stop_time": 25, "max_dt": 0.1}
        case = load_study(options={"case": early}).case
        solver = build_solver(case)
        advance(solver, case)
        start.mkdir(parents=True, exist_ok=True)
        save_state(solver, case, start)
    if not (folder / SUMMARY_FILE).exists():
        later = {"grid": fine, "start_from": str(start), "spin_up": 1, "stop_time": 7}
        options = {"case": settings | later, "output": folder, "overwrite": True}
        run_case(load_study(options=ANALYSIS | options), Ranks.world())
    return folder


def cost() -> None:
    def seconds(solver, steps: int) -> float:
        started = time.process_time()
        for _ in range(steps):
            solver.step(1e-3)
        return (time.process_time() - started) / steps

    for grid in [(128, 48), (32, 32, 24)]:
        solver = build_solver(load_study(options={"case.grid": grid}).case)
        seconds(solver, 12)
        plain, options = seconds(solver, 20), {"only": "meanfield", "discovery.every": 1}
        with tempfile.TemporaryDirectory() as run, turbhpc.attach(solver, output=run, **options):
            seconds(solver, 10)
            share = seconds(solver, 20) / plain - 1
        print(f"{grid}: a frame costs {share:.2f} steps, {share / STEPS_PER_FRAME:.1%} of a run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("parts", nargs="*", choices=[*FLOWS, "cost"], help="default: all")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    for part in arguments.parts or [*FLOWS, "cost"]:
        if part == "cost":
            cost()
            continue
        folder = simulate(part, arguments.directory)
        print(formulas([*discover(folder), *discover(folder, ["closure.width=4"], transfer=True)]))
        print(meanfield_text(fit_terms(folder)), flush=True)


if __name__ == "__main__":
    main()
