"""Run a built-in case with the analysis attached."""

import logging
from contextlib import closing
from pathlib import Path

from turbhpc.cases.background import with_background
from turbhpc.cases.convection import background_fields, build_solver, case_domain, case_fluid
from turbhpc.cases.mesh import busy_ranks, choose_mesh
from turbhpc.cases.monitor import History, status
from turbhpc.cases.state import STATE_FILE, SavedState, save_state
from turbhpc.cases.stepping import readings
from turbhpc.coupling.models import choose, terms_of
from turbhpc.errors import InputError
from turbhpc.parallel import Ranks
from turbhpc.pipeline.checkpoint import Checkpoint
from turbhpc.pipeline.interrupts import Watch
from turbhpc.progress import Progress
from turbhpc.results.result import Result
from turbhpc.runs.analyses import build_analyses
from turbhpc.sources.dedalus import library
from turbhpc.sources.dedalus.attachment import Attachment
from turbhpc.storage.folder import claim_folder
from turbhpc.study import Study, load_study
from turbhpc.study.case import CaseSettings
from turbhpc.study.subgrid import SubgridSettings
from turbhpc.subgrid.roles import choose_roles


def run_case(study: Study, ranks: Ranks) -> Result:
    """Simulate `study.case` and analyse it after its spin-up. Collective."""
    # From now on, since building a large solver takes minutes.
    with closing(Watch(study.checkpoint)) as watch:
        study = ranks.on_leader(lambda: completed(study))
        checkpoint = Checkpoint.to_resume(study, ranks)
        ranks.on_leader(lambda: check_case(study, checkpoint))
        library.load()
        logging.getLogger().setLevel(logging.WARNING)
        output = study.output or ("run" if study.resume else None)
        folder = ranks.on_leader(lambda: claim_folder(output, study.overwrite or bool(checkpoint)))
        study = study.model_copy(update={"output": str(folder)})
        result = _simulate(study, ranks, watch, checkpoint is not None)
    # One left by the run that was overwritten would pass for this run's.
    if not study.case.save_state:
        ranks.on_leader(lambda: (folder / STATE_FILE).unlink(missing_ok=True))
    return result


def _simulate(study: Study, ranks: Ranks, watch: Watch, resuming: bool) -> Result:
    case, start = study.case, study.start or 0.0
    progress = Progress(ranks, case.stop_time)
    progress.say(f"{_title(case, ranks.size)}\nAnalysis from t = {start:g} to {case.stop_time:g}.")
    initial = case.model_copy(update={"start_from": None}) if resuming else case
    solver = build_solver(initial, ranks.comm, settings=study.closure)
    history = History(start)
    with Attachment(solver, study, background_fields(solver, case), {}, watch) as analysis:
        if analysis.resumed:
            history.restore(analysis.carried["monitors"])
            progress.say(f"Resumed at t = {solver.sim_time:g}, step {solver.iteration}.")
            progress.begin_at(solver.sim_time)
        analysis.record("monitors", history.description)
        for reading in readings(solver, case, solver.dt if analysis.resumed else None):
            history.add(reading)
            analysis.carried["monitors"] = history.state()
            stage = "spin-up" if reading.time < start else "analysis"
            progress.update(reading.time, f"{stage:8}  {status(reading, solver.iteration)}")
            if analysis.stopped:  # The simulation serves only the analysis.
                break
        # Before the fit, so that the state is kept even if the analysis fails.
        if case.save_state:
            save_state(solver, case, Path(str(study.output)))
        progress.say(f"Simulated {solver.iteration} steps. Fitting ...")
        return analysis.finish()


def completed(study: Study) -> Study:
    """The study with what its case implies."""
    start = study.case.spin_up if study.start is None else study.start
    return with_background(load_study(study, (), {"start": start}))


def check_case(study: Study, checkpoint: Checkpoint | None = None) -> None:
    """Find wrong settings before the solver is built."""
    start, case = study.start or 0.0, study.case
    if start >= case.stop_time:
        key = "case.spin_up" if start == case.spin_up else "start"
        raise InputError(
            f"nothing to analyse: {key} = {start:g} must be less than "
            f"case.stop_time = {case.stop_time:g}"
        )
    if checkpoint is None:
        SavedState.to_start(case)
    elif case.stop_time < checkpoint.notes["clock"]["time"] - checkpoint.notes["clock"]["dt"]:
        raise InputError(
            f"cannot resume with case.stop_time = {case.stop_time:g}: "
            f"the run is already at t = {checkpoint.notes['clock']['time']:g}"
        )
    if case.closure:
        domain, settings = case_domain(case), study.closure
        roles = choose_roles(domain, SubgridSettings())
        choose(terms_of(case.closure), domain, roles, settings.plugins, settings.units)
    build_analyses(case_domain(case, study.fields), study)


def _title(case: CaseSettings, ranks: int) -> str:
    flow = case_fluid(case).title
    mesh = choose_mesh(case.grid, ranks)
    text = (
        f"{len(case.grid)}D {flow}, R = {case.rayleigh:g}, Pr = {case.prandtl:g}, "
        f"grid {'x'.join(map(str, case.grid))}, ranks {'x'.join(map(str, mesh))}."
    )
    if case.closure:
        text += f" Closure: {case.closure}."
    solving = busy_ranks(case.grid, mesh)[0]
    if solving < ranks:
        text += f" Only {solving} of the ranks hold modes on this grid."
    return text
