"""Run the coarse cases against the filtered fine run, and write les.json."""

import logging
import math
from pathlib import Path
from typing import Any

from turbhpc.cases.convection import case_domain, case_fluid
from turbhpc.closures.planning import check_training
from turbhpc.coupling.models import choose, terms_of
from turbhpc.errors import InputError, TurbhpcError
from turbhpc.les.averages import BLOCKS
from turbhpc.les.coarse import CoarseRuns
from turbhpc.les.fine import cache_folder, fine_snapshots
from turbhpc.les.folders import locked_folder
from turbhpc.les.learning import Teacher, needs_training
from turbhpc.les.reference import Reference
from turbhpc.parallel import Ranks
from turbhpc.progress import Progress
from turbhpc.results.les_record import BASELINES, FORMAT, LES_FILE, MODELS, NO_MODEL, write_les
from turbhpc.sources.dedalus import library
from turbhpc.study import Study
from turbhpc.study.case import FEWEST_POINTS, CaseSettings
from turbhpc.study.subgrid import SubgridSettings
from turbhpc.subgrid.roles import choose_roles

# In free-fall times. Shorter blocks are correlated, since the largest eddy turns more slowly.
_SHORTEST_BLOCK = 5.0
_AT_REST = 1e-12


def compare(study: Study, ranks: Ranks) -> tuple[Path, dict[str, Any]]:
    """The file and its content. It is written again after each run. Collective."""
    coarse, folder = coarse_case(study), Path(study.output or "les")
    names = list(dict.fromkeys([*BASELINES, *study.les.models]))
    notes = ranks.on_leader(lambda: _check(study, coarse, names, folder))
    library.load()
    logging.getLogger().setLevel(logging.WARNING)
    say = Progress(ranks, 1).say
    with locked_folder(folder, ranks):
        snapshots = fine_snapshots(study.case, study.les, ranks)
        say(f"Filtering {len(snapshots)} snapshots to {'x'.join(map(str, coarse.grid))} ...")
        reference = Reference(study.case, coarse, snapshots, ranks)
        record = _heading(study, coarse, reference)
        teacher = Teacher(reference, study, folder / MODELS)
        runs = CoarseRuns(coarse, reference, study.closure)
        for name in names:
            say(f"Coarse run: {name}")
            try:
                closure = None if name == NO_MODEL else [*map(teacher.ready, terms_of(name))]
                entry = runs.run(closure)
            except TurbhpcError as error:
                entry = {"status": "failed", "error": str(error)}
                say(f"  {name} failed: {error}.")
            if entry["status"] == "unstable":
                say(f"  {name} blew up before t = {entry['time']:.6g}; the comparison goes on.")
            record["models"].append({"name": name, **entry, "notes": notes.get(name, [])})
            record["status"] = "complete" if name == names[-1] else "unfinished"
            ranks.on_leader(lambda: write_les(folder, record))
    return folder / LES_FILE, record


def coarse_case(study: Study) -> CaseSettings:
    case, les = study.case, study.les
    grid = les.grid or tuple(max(FEWEST_POINTS, size // 6 * 2) for size in case.grid)
    if len(grid) != len(case.grid) or any(map(int.__gt__, grid, case.grid)):
        raise InputError(
            f"les.grid = {list(grid)} needs a size for each of case.grid = {list(case.grid)}, "
            "and none may be larger"
        )
    times = {"spin_up": les.spin_up, "stop_time": les.spin_up + les.duration}
    return case.model_copy(update={"grid": grid, "start_from": None, **times})


def _check(
    study: Study, coarse: CaseSettings, names: list[str], output: Path
) -> dict[str, list[str]]:
    """Find wrong settings before the fine run starts. Returns notes on each model."""
    case, domain = study.case, case_domain(coarse)
    if (output / LES_FILE).exists() and not study.overwrite:
        raise InputError(
            f"'{output / LES_FILE}' exists; choose another folder with -o, or use --overwrite"
        )
    if case.closure:
        raise InputError("the fine run takes no case.closure; name closures with --model")
    if case.stop_time - case.spin_up < BLOCKS * study.les.interval:
        raise InputError(
            f"case.spin_up to case.stop_time must span {BLOCKS} snapshots or more, "
            f"which are les.interval = {study.les.interval:g} apart"
        )
    roles, notes = choose_roles(domain, SubgridSettings()), {}
    fine_run = cache_folder(case, study.les).name
    for name in (name for name in names if name != NO_MODEL):
        trained = [term for term in terms_of(name) if needs_training(term, study)]
        given = [term for term in terms_of(name) if term not in trained]
        closures = check_training(trained, domain, study) if trained else []
        choice = choose(given, domain, roles, study.closure.plugins, study.closure.units)
        notes[name] = choice.filter_notes()
        if not (study.closure.fluxes and any(closure.has_flux for closure in closures)):
            notes[name] += choice.flux_notes()
        cards = [model.card for part in choice.parts for _, model in part.files]
        if trained or any(card.table == fine_run for card in cards):
            notes[name].append("it was trained on the fine run that it is judged against")
    return notes


def _heading(study: Study, coarse: CaseSettings, reference: Reference) -> dict[str, Any]:
    case, average, notes = study.case, reference.average, []
    if average.mean["kinetic_energy"] < _AT_REST:
        raise InputError("the fine run is at rest; raise case.rayleigh, or les.warm_up")
    if min(average.stop - average.start, study.les.duration) < BLOCKS * _SHORTEST_BLOCK:
        notes.append(
            f"Means over less than {BLOCKS * _SHORTEST_BLOCK:g} free-fall times have sampling "
            "errors that are too small; raise case.stop_time or les.duration."
        )
    if (resolution := _resolution(case, average.mean["nusselt"])) < 1:
        notes.append(
            f"The fine run is not resolved: k_max eta is {resolution:.2f}; use a finer case.grid."
        )
    return {
        "format": FORMAT,
        "status": "unfinished",
        "case": case.model_dump(mode="json"),
        "les": study.les.model_dump(mode="json") | {"grid": list(coarse.grid)},
        "scalar": case_fluid(case).scalar,
        "z": reference.statistics.heights.tolist(),
        "wavenumbers": reference.statistics.wavenumbers.tolist(),
        "reference": {
            "start": average.start,
            "stop": average.stop,
            "snapshots": len(reference.snapshots),
            "statistics": average.describe(),
        },
        "models": [],
        "notes": notes,
    }


def _resolution(case: CaseSettings, nusselt: float) -> float:
    """The largest horizontal wavenumber times Kolmogorov's length, or Batchelor's if less."""
    if case.kind != "boussinesq" or nusselt <= 1:
        return math.inf
    dissipation = case.diffusivity * (nusselt - 1)  # The work of buoyancy.
    length = (case.viscosity**3 / dissipation) ** 0.25 / max(1, case.prandtl) ** 0.5
    return math.pi * min(case.grid[:-1]) / case.aspect * length
