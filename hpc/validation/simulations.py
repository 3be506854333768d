"""The simulations behind the validation tables. Each is spun up on coarse grids and then cached."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import turbhpc
from turbhpc.cases.convection import build_solver, case_domain
from turbhpc.cases.state import STATE_FILE, save_state
from turbhpc.cases.stepping import advance
from turbhpc.study.case import CaseSettings

logging.disable(logging.INFO)

FINE = (256, 96)


@dataclass(frozen=True)
class Simulation:
    """`ladder` holds (grid, R, duration) stages after `parent`. The last is also analysed."""

    parent: str | None
    ladder: list
    analysed_time: float
    settings: dict

    def case(self, stage=-1, **changes):
        grid, rayleigh, duration = self.ladder[stage]
        values = {"grid": grid, "rayleigh": rayleigh, "stop_time": duration, "spin_up": 0}
        return CaseSettings(**values | self.settings | changes)


def couette(speed):
    ladder = [((64, 32), 1e6, 6), ((128, 48), 1e7, 6), ((160, 64), 1e8, 3), (FINE, 1e8, 1)]
    return Simulation("2d-coarse", ladder, 3, {"walls": "no-slip", "wall_speed": speed})


SIMULATIONS = {
    "2d-coarse": Simulation(None, [((96, 32), 1e6, 25), ((128, 48), 1e6, 8)], 6, {}),
    "2d-1e6": Simulation("2d-coarse", [(FINE, 1e6, 0.5)], 3, {}),
    "2d-1e8": Simulation(
        "2d-coarse", [((128, 48), 1e7, 8), ((192, 64), 1e8, 6), (FINE, 1e8, 2)], 2.2, {}
    ),
    "2d-1e10": Simulation("2d-1e8", [(FINE, 1e10, 3)], 2, {}),
    "2d-1e12": Simulation("2d-1e10", [(FINE, 1e12, 2)], 2, {}),
    "2d-1e12-courant-0.2": Simulation("2d-1e12", [(FINE, 1e12, 0.02)], 0.8, {"courant": 0.2}),
    "couette-0.5": couette(0.5),
    "couette-1": couette(1.0),
    "3d-1e4": Simulation(None, [((16, 16, 12), 1e4, 30), ((24, 24, 24), 1e4, 3)], 6, {"aspect": 3}),
    "3d-1e5": Simulation(None, [((16, 16, 12), 1e5, 25), ((32, 32, 24), 1e5, 3)], 3, {"aspect": 2}),
    "3d-1e6": Simulation(
        None,
        [((16, 16, 16), 3e5, 22), ((24, 24, 20), 1e6, 4), ((48, 48, 32), 1e6, 0.5)],
        1.2,
        {"aspect": 1},
    ),
    "3d-1e7": Simulation(
        "3d-1e6", [((32, 32, 24), 1e7, 2), ((48, 48, 32), 1e7, 0.5)], 1, {"aspect": 1}
    ),
    "2d-1e12-paper-grid": Simulation("2d-1e12", [((1024, 384), 1e12, 0.2)], 0.1, {}),
}


def developed_state(name, work: Path):
    """The folder of the simulation's state after its spin-up."""
    simulation, folder = SIMULATIONS[name], work / "states" / name
    if (folder / STATE_FILE).exists():
        return str(folder)
    start = simulation.parent and developed_state(simulation.parent, work)
    unfinished = folder.with_name(f"{name}.part")
    unfinished.mkdir(parents=True, exist_ok=True)
    for stage in range(len(simulation.ladder)):
        case = simulation.case(stage, start_from=start)
        solver = build_solver(case)
        advance(solver, case)
        save_state(solver, case, unfinished)
        start = str(unfinished)
    return str(shutil.move(unfinished, folder))


def analysed_run(name, work: Path):
    """The folder of an in-situ run with default settings."""
    simulation, folder = SIMULATIONS[name], work / "runs" / name
    if not (folder / "summary.json").exists():
        start = developed_state(name, work)
        case = simulation.case(start_from=start, stop_time=simulation.analysed_time)
        solver = build_solver(case)
        with turbhpc.attach(solver, output=folder, overwrite=True):
            advance(solver, case)
    return folder


def frames(name, count, interval, steps_between, work: Path):
    """Evenly spaced frames of a 2D simulation, as arrays (time, x, z) with their coordinates."""
    path = work / f"{name}-{count}-frames.npz"
    if not path.exists():
        case = SIMULATIONS[name].case(start_from=developed_state(name, work))
        solver, stored = build_solver(case), []
        for _ in range(count):
            for _ in range(steps_between):
                solver.step(interval / steps_between)
            grids = [field.copy()["g", 1].reshape(-1, *case.grid) for field in solver.state[:3]]
            stored.append(np.concatenate(grids))
        arrays = dict(zip(("p", "T", "ux", "uz"), np.swapaxes(stored, 0, 1), strict=True))
        points = {axis.name: axis.points for axis in case_domain(case, ()).axes}
        np.savez(path, **arrays, **points, t=interval * np.arange(count))
    return dict(np.load(path))
