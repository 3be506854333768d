"""From run.h5 to the summary and the report. Finished runs and refits both come here."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from turbhpc.errors import InputError, UnsupportedError
from turbhpc.grid.domain import Domain
from turbhpc.report.page import publish
from turbhpc.results.result import Result
from turbhpc.runs.analyses import analysis_class, selected_names
from turbhpc.storage.folder import (
    FORMAT,
    RUN_FILE,
    SUMMARY_FILE,
    open_run_file,
    read_summary,
)
from turbhpc.study import Study, load_study
from turbhpc.study.discovery import SAMPLING_KEYS


def summarise_run(
    folder: Path,
    assignments: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    write: bool = True,
) -> Result:
    """Work out every finding from the saved data, with the run's study as amended."""
    started = time.perf_counter()
    with open_run_file(folder) as (file, domain, saved_study, facts), threadpool_limits(1):
        opened = os.fstat(file.id.get_vfd_handle())
        study = load_study(None, (), saved_study)
        study = load_study(study, assignments, options)
        summary: dict[str, Any] = {
            "format": FORMAT,
            **facts,
            "domain": _outline(domain, study),
            "relations": [],
            "artefacts": [],
            "verdict": {},
            "closures": [],
            "notes": _partial_notes(facts),
        }
        # A run that was cut short may have too little to fit. That must not hide why it ended.
        cut_short = facts["status"] != "complete" and not (assignments or options)
        lenient = Exception if cut_short else UnsupportedError
        for name in selected_names(study):
            if name in file:
                try:
                    analysis_class(name).summarise(file[name], domain, study, summary)
                except lenient as error:
                    summary["skipped"][name] = str(error)
    summary["cost"] |= {
        "fit_seconds": time.perf_counter() - started,
        "bytes_written": opened.st_size,
    }
    # A job may have saved again during the fit.
    if write and os.path.samestat(opened, (folder / RUN_FILE).stat()):
        publish(folder, summary)
    return Result(folder, summary)


def open_run(folder: str | os.PathLike[str]) -> Result:
    """The result of a run. One that is still going, or was killed, is fitted from its last save."""
    folder = Path(folder)
    if (folder / SUMMARY_FILE).exists():
        return Result(folder, read_summary(folder))
    return summarise_run(folder, write=False)


def _outline(domain: Domain, study: Study) -> dict[str, Any]:
    """Enough to read the terms."""
    return {
        "grid": dict(zip(domain.axis_names, domain.shape, strict=True)),
        "fields": dict(domain.fields),
        "known": list(study.discovery.known),
        "profiles": list(study.discovery.profiles),
    }


def _partial_notes(facts: dict[str, Any]) -> list[str]:
    reasons = {
        "unfinished": "its job is still going, or was killed",
        "interrupted": f"it was stopped by {facts.get('interruption')}",
    }
    if facts["status"] not in reasons:
        return []
    latest = facts.get("latest_time")
    reach = "No frame has been analysed yet" if latest is None else f"Results end at t = {latest:g}"
    return [f"The run is not complete: {reasons[facts['status']]}. {reach}."]


def refit(
    folder: Path, assignments: Sequence[str] = (), options: Mapping[str, Any] | None = None
) -> Result:
    """As `summarise_run`, but refuse settings that only a new pass over the frames could honour."""
    with open_run_file(folder) as (file, _, saved_study, _):
        if "discovery" not in file:
            raise InputError(f"the run '{folder}' holds no rows for discovery")
    before = load_study(None, (), saved_study)
    after = load_study(before, assignments, options)
    changed = [key for key in Study.model_fields if getattr(before, key) != getattr(after, key)]
    changed += [
        f"discovery.{key}"
        for key in SAMPLING_KEYS
        if getattr(before.discovery, key) != getattr(after.discovery, key)
    ]
    for key in set(changed) - {"discovery"}:
        raise InputError(f"{key} cannot change in a refit; run the analysis again")
    return summarise_run(folder, assignments, options)
