"""Make the data on which closures are trained and compared.

    hpc/run python hpc/closures/simulate.py DIRECTORY [rb3d] [stratified] [stratified-coarse]

rb3d and stratified are runs with subgrid samples. Each climbs a ladder of grids, whose states go
to DIRECTORY/states. stratified-coarse is an independent run on a quarter of the grid, as Dedalus
snapshots of u, s and rho. Whatever is finished in DIRECTORY is reused: delete it to make it again.
"""

import argparse
import logging
import time
from pathlib import Path
from typing import Any, NamedTuple

from turbhpc.cases.convection import background_fields, build_solver
from turbhpc.cases.monitor import History
from turbhpc.cases.run import run_case
from turbhpc.cases.state import STATE_FILE, save_state
from turbhpc.cases.stepping import advance, readings
from turbhpc.parallel import Ranks
from turbhpc.storage.folder import SUMMARY_FILE
from turbhpc.study import Study, load_study

Settings = dict[str, Any]

# A new time step costs a factorisation, so the step changes only when it must.
STEPPING = {"timestepper": "RK222", "courant": 0.55, "dt_slack": 0.6}
# The middle 3x3x3 cells of the stencil are the solar paper's inputs.
SAMPLING = {"filters": "block", "widths": 4, "stencil": 5, "samples": 200_000}


class Flow(NamedTuple):
    """`ladder` and `sampled` override the [case] of the built-in study of the flow's name."""

    shared: Settings
    ladder: list[Settings]
    sampled: Settings
    steps_per_snapshot: int


FLOWS = {
    "rb3d": Flow(
        shared={"aspect": 1, "rayleigh": 1e7, "max_dt": 0.05, "noise": 0.1},
        ladder=[
            {"grid": (16, 16, 16), "rayleigh": 3e5, "stop_time": 25},
            {"grid": (32, 32, 32), "stop_time": 12},
        ],
        sampled={"grid": (48, 48, 48), "spin_up": 2, "stop_time": 11},
        steps_per_snapshot=50,
    ),
    "stratified": Flow(
        shared={"max_dt": 0.1},
        ladder=[
            {"grid": (16, 16, 20), "rayleigh": 3e5, "prandtl": 0.2, "stop_time": 35},
            {"grid": (24, 24, 32), "stop_time": 15},
        ],
        sampled={"spin_up": 2.5, "stop_time": 14},
        steps_per_snapshot=40,
    ),
}
COARSE = "stratified-coarse"
COARSE_CASE = {"grid": (12, 12, 12), "rayleigh": 1e5, "seed": 1, "spin_up": 40, "stop_time": 90}
COARSE_INTERVAL = 2.0


def study_of(name: str, case: Settings, **options: Any) -> Study:
    return load_study(name, (), {"case": STEPPING | FLOWS[name].shared | case, **options})


def climb(name: str, directory: Path, ranks: Ranks) -> str | None:
    """Develop the flow, and return the folder of its last state."""
    start = None
    for number, rung in enumerate(FLOWS[name].ladder, 1):
        folder = directory / "states" / f"{name}-{number}"
        if not ranks.on_leader((folder / STATE_FILE).exists):
            folder.mkdir(parents=True, exist_ok=True)
            case = study_of(name, rung | {"start_from": start}).case
            solver = build_solver(case, ranks.comm)
            last = advance(solver, case)
            save_state(solver, case, folder)
            say(ranks, f"{folder}: {last}")
        start = str(folder)
    return start


def sample(name: str, directory: Path, ranks: Ranks) -> None:
    flow, folder = FLOWS[name], directory / name
    if ranks.on_leader((folder / SUMMARY_FILE).exists):
        return
    case = flow.sampled | {"start_from": climb(name, directory, ranks), "save_state": True}
    subgrid = SAMPLING | {"every": flow.steps_per_snapshot, "per_snapshot": 10_000}
    study = study_of(name, case, only="subgrid", subgrid=subgrid, output=folder, overwrite=True)
    say(ranks, str(run_case(study, ranks)))


def write_coarse(directory: Path, ranks: Ranks) -> None:
    folder, unfinished = directory / COARSE, directory / "states" / COARSE
    if ranks.on_leader(folder.exists):
        return
    unfinished.parent.mkdir(parents=True, exist_ok=True)
    case = study_of("stratified", COARSE_CASE).case
    solver = build_solver(case, ranks.comm)
    advance(solver, case.model_copy(update={"stop_time": case.spin_up}))
    snapshots = solver.evaluator.add_file_handler(unfinished, sim_dt=COARSE_INTERVAL)
    for field in [*solver.state[1:3], *background_fields(solver, case)]:
        snapshots.add_task(field, name=field.name)
    history = History(case.spin_up)
    for reading in readings(solver, case):
        history.add(reading)
    ranks.on_leader(lambda: unfinished.rename(folder))
    say(ranks, f"{folder}: {history.description['mean']}")


def say(ranks: Ranks, text: str) -> None:
    if ranks.leads:
        print(text, flush=True)


def main() -> None:
    names = [*FLOWS, COARSE]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("names", nargs="*", choices=names, help="what to make; default: all")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    ranks = Ranks.world()
    for name in arguments.names or names:
        started = time.process_time()
        if name == COARSE:
            write_coarse(arguments.directory, ranks)
        else:
            sample(name, arguments.directory, ranks)
        say(ranks, f"{name} is ready, after {time.process_time() - started:.0f} s of CPU time.")


if __name__ == "__main__":
    main()
