"""Mean-field work from a run's folder alone."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from turbhpc.errors import InputError
from turbhpc.grid.lagrange import Array
from turbhpc.meanfield.budgets import budget, moment_names, part
from turbhpc.meanfield.findings import findings
from turbhpc.meanfield.fitting import check_terms
from turbhpc.meanfield.layout import Layout, choose_layout
from turbhpc.meanfield.record import Record
from turbhpc.report.page import publish
from turbhpc.storage.folder import open_run_file, read_summary
from turbhpc.study import Study, load_study
from turbhpc.study.meanfield import GATHERING_KEYS


def fit_terms(
    folder: Path, assignments: Sequence[str] = (), options: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Fit again with the study as amended. Replaces and returns the summary's `meanfield`."""
    with _opened(folder, assignments, options) as (group, layout, study):
        check_terms(layout, study.meanfield)
        found = findings(group, layout, study, strict=True)
    summary = read_summary(folder)
    earlier = summary.get("meanfield", {}).get("notes", [])
    summary["notes"] = [note for note in summary["notes"] if note not in earlier] + found["notes"]
    publish(folder, summary | {"meanfield": found})
    return found


def read_budgets(folder: Path | str) -> tuple[Array, dict[str, dict[str, Array]]]:
    """The levels, and for each moment its time mean, as `moment`, and its budget's terms."""
    with _opened(Path(folder)) as (group, layout, _):
        constants = read_summary(Path(folder)).get("meanfield", {}).get("constants", {})
        try:
            profiles = Record.read(group).mean()
            terms = {"moment": profiles.moment} | budget(profiles, constants, layout)
        except KeyError as error:
            raise InputError(
                f"the budgets of '{folder}' did not give a {error.args[0]}; set it with "
                f"`turbhpc closure meanfield RUN --set meanfield.{error.args[0]}=VALUE`"
            ) from None
    return layout.levels.points, {
        moment: {name: part(values, moment, layout) for name, values in terms.items()}
        for moment in moment_names(layout)
    }


@contextmanager
def _opened(
    folder: Path, assignments: Sequence[str] = (), options: Mapping[str, Any] | None = None
) -> Iterator[tuple[h5py.Group, Layout, Study]]:
    with open_run_file(folder) as (file, domain, saved, _):
        if not len(file.get("meanfield/frames", ())):
            raise InputError(
                f"the run '{folder}' holds no plane averages; "
                "analyse it with --set meanfield.gather=true"
            )
        before = load_study(None, (), saved)
        study = load_study(before, assignments, options)
        fixed: Any = dict.fromkeys(Study.model_fields, True) | {"meanfield": set(GATHERING_KEYS)}
        if before.model_dump(include=fixed) != study.model_dump(include=fixed):
            raise InputError(
                "only the terms, constants and margin of [meanfield] can change here; "
                "for any other setting, run the analysis again"
            )
        yield file["meanfield"], choose_layout(domain, study), study
