"""The fine run that coarse runs are judged against, kept as snapshots in a cache.

A run's folder is named after every setting that shapes the flow. It holds a numbered folder with
a saved state for each snapshot, so a run that was stopped, or that must go further, goes on.
"""

import hashlib
import json
from functools import partial
from pathlib import Path

from turbhpc.cases.convection import build_solver
from turbhpc.cases.monitor import status
from turbhpc.cases.state import STATE_FILE, SavedState, save_state
from turbhpc.cases.stepping import advance, end_of, readings
from turbhpc.les.folders import locked_folder
from turbhpc.parallel import Ranks
from turbhpc.progress import Progress
from turbhpc.study.case import FEWEST_POINTS, CaseSettings
from turbhpc.study.les import LesSettings

# A fluid at rest sets no Courant limit.
_LONGEST_FIRST_STEP = 0.05


def fine_snapshots(case: CaseSettings, les: LesSettings, ranks: Ranks) -> list[SavedState]:
    """The snapshots from `case.spin_up` to `case.stop_time`, simulated if need be. Collective."""
    folder = ranks.on_leader(lambda: cache_folder(case, les))
    saved = ranks.on_leader(lambda: _snapshots(folder))
    if not saved or saved[-1].time < end_of(case):
        with locked_folder(folder, ranks):
            _simulate(case, les, folder, ranks)
        saved = ranks.on_leader(lambda: _snapshots(folder))
    last = next(n for n, state in enumerate(saved) if state.time >= end_of(case))
    return [state for state in saved[: last + 1] if state.time >= case.spin_up]


def cache_folder(case: CaseSettings, les: LesSettings) -> Path:
    incidental = {"spin_up", "stop_time", "save_state", "start_from", "closure", "closure_every"}
    shaping = case.model_dump(exclude=incidental)
    shaping |= {"interval": les.interval, "start": les.warm_up}
    if (start := SavedState.to_start(case)) is not None:
        with start.path.open("rb") as file:
            shaping["start"] = hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256(json.dumps(shaping, sort_keys=True).encode()).hexdigest()[:12]
    return Path(les.cache) / f"{'x'.join(map(str, case.grid))}-R{case.rayleigh:g}-{digest}"


def _snapshots(folder: Path) -> list[SavedState]:
    saved: list[SavedState] = []
    while (_place(folder, len(saved)) / STATE_FILE).exists():
        saved.append(SavedState.open(_place(folder, len(saved))))
    return saved


def _place(folder: Path, number: int) -> Path:
    return folder / f"{number:05}"


def _simulate(case: CaseSettings, les: LesSettings, folder: Path, ranks: Ranks) -> None:
    progress = Progress(ranks, case.stop_time)
    saved = ranks.on_leader(lambda: _snapshots(folder))
    progress.say(f"Fine run to t = {case.stop_time:g}, kept in '{folder}'.")
    start = str(saved[-1].path.parent) if saved else case.start_from
    if start is None and les.warm_up:
        start = str(_warm_up(case, les.warm_up, folder / "warm-up", ranks))
    solver = build_solver(case.model_copy(update={"start_from": start}), ranks.comm)
    count, due = len(saved), 0.0
    if saved:
        solver.sim_time = saved[-1].time
        progress.begin_at(solver.sim_time)
        due = (solver.sim_time // les.interval + 1) * les.interval
    for reading in readings(solver, case):
        if reading.time >= min(due, end_of(case)):
            place = _place(folder, count)
            ranks.on_leader(partial(place.mkdir, exist_ok=True))
            save_state(solver, case, place)
            count, due = count + 1, (reading.time // les.interval + 1) * les.interval
        progress.update(reading.time, status(reading, solver.iteration))


def _warm_up(case: CaseSettings, duration: float, folder: Path, ranks: Ranks) -> Path:
    """Let convection develop on half the grid, at a Rayleigh number that it resolves as well."""
    if not ranks.on_leader((folder / STATE_FILE).exists):
        changes = {
            "grid": tuple(max(FEWEST_POINTS, size // 4 * 2) for size in case.grid),
            "rayleigh": case.rayleigh / 8,
            "stop_time": duration,
            "max_dt": min(case.max_dt, _LONGEST_FIRST_STEP),
        }
        rough = case.model_copy(update=changes)
        solver = build_solver(rough, ranks.comm)
        advance(solver, rough)
        ranks.on_leader(lambda: folder.mkdir(exist_ok=True))
        save_state(solver, rough, folder)
    return folder
