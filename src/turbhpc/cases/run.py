"""Run a built-in case with the analysis attached."""

import logging

import turbhpc
from turbhpc.cases.convection import background_fields, build_solver, case_domain, case_fluid
from turbhpc.cases.mesh import busy_ranks, choose_mesh
from turbhpc.cases.monitor import History, Reading
from turbhpc.cases.state import STATE_FILE, SavedState, save_state
from turbhpc.cases.stepping import readings
from turbhpc.errors import InputError
from turbhpc.parallel import Ranks
from turbhpc.pipeline.analyses import build_analyses
from turbhpc.progress import Progress
from turbhpc.results.folder import claim_folder
from turbhpc.results.result import Result
from turbhpc.sources.dedalus import library
from turbhpc.study import Study
from turbhpc.study.case import CaseSettings


def run_case(study: Study, ranks: Ranks) -> Result:
    """Simulate `study.case` and analyse it after its spin-up. Collective."""
    case = study.case
    start = case.spin_up if study.start is None else study.start
    ranks.on_leader(lambda: _check(study, start))
    library.load()
    logging.getLogger().setLevel(logging.WARNING)
    folder = ranks.on_leader(lambda: claim_folder(study.output, study.overwrite))
    study = study.model_copy(update={"output": str(folder)})

    progress = Progress(ranks, case.stop_time)
    progress.say(f"{_title(case, ranks)}\nAnalysis from t = {start:g} to {case.stop_time:g}.")
    solver = build_solver(case, ranks.comm)
    history = History(start)
    known = background_fields(solver, case)
    with turbhpc.attach(solver, study, known=known, start=start) as analysis:
        for reading in readings(solver, case):
            history.add(reading)
            analysis.record("monitors", history.description)
            stage = "spin-up" if reading.time < start else "analysis"
            progress.update(reading.time, f"{stage:8}  {_status(reading, solver.iteration)}")
        # Before the fit, so that the state is kept even if the analysis fails.
        if case.save_state:
            save_state(solver, case, folder)
        progress.say(f"Simulated {solver.iteration} steps. Fitting ...")
        result = analysis.finish()
    if not case.save_state:  # One left by the run that was overwritten would pass for this run's.
        ranks.on_leader(lambda: (folder / STATE_FILE).unlink(missing_ok=True))
    return result


def _check(study: Study, start: float) -> None:
    """Find wrong settings now: building a large solver takes minutes."""
    if start >= study.case.stop_time:
        key = "case.spin_up" if study.start is None else "start"
        raise InputError(
            f"nothing to analyse: {key} = {start:g} must be less than "
            f"case.stop_time = {study.case.stop_time:g}"
        )
    SavedState.to_start(study.case)
    build_analyses(case_domain(study.case, study.fields), study)


def _title(case: CaseSettings, ranks: Ranks) -> str:
    flow = case_fluid(case).title
    mesh = choose_mesh(case.grid, ranks.size)
    title = (
        f"{len(case.grid)}D {flow}, R = {case.rayleigh:g}, Pr = {case.prandtl:g}, "
        f"grid {'x'.join(map(str, case.grid))}, ranks {'x'.join(map(str, mesh))}."
    )
    solving = busy_ranks(case.grid, mesh)[0]
    if solving < ranks.size:
        title += f" Only {solving} of the ranks hold modes on this grid."
    return title


def _status(reading: Reading, steps: int) -> str:
    return (
        f"t = {reading.time:<7.2f} step {steps:<6} Nu = {reading.nusselt:<7.4g} "
        f"Re = {reading.reynolds:<7.4g} KE = {reading.kinetic_energy:<9.3g}"
    )
