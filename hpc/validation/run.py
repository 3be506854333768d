"""Rerun the validation of discovery and print the tables of docs/validation.md.

usage: hpc/run python hpc/validation/run.py FOLDER [PART]...

The parts are cases, seeds, noise and search; the default is all of them, about an hour on one core.
Simulations are cached in FOLDER, so an interrupted run goes on where it stopped.
"""

import sys
import time
from pathlib import Path

import numpy as np
from simulations import SIMULATIONS, analysed_run, frames
from trials import FIELDS, analyse, has_exactly, laws, noise_trials, true_laws, window_seeds

from turbhpc.discovery import componentwise
from turbhpc.regression.subsets import best_subsets
from turbhpc.runs.summarise import refit


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def true_walls(case):
    walls = {}
    for wall, temperature, sign in (("z=0", {"T": 1, "1": -1}, 1), ("z=1", {"T": 1}, -1)):
        along = [f"e{axis}@u" for axis in "xy"[: len(case.grid) - 1]]
        sliding = [{name if case.walls == "no-slip" else f"dz({name})": 1} for name in along]
        if case.wall_speed:
            sliding[0]["1"] = sign * case.wall_speed
        walls[wall] = [temperature, *sliding, {"ez@u": 1}]
    return walls


def walls_are_right(result, case):
    found = [
        (r.wall, {n: round(c, 6) for n, c in r.terms.items()}) for r in result.relations if r.wall
    ]
    truth = [(wall, terms) for wall, conditions in true_walls(case).items() for terms in conditions]
    return len(found) == len(truth) and all(condition in found for condition in truth)


def cases(work):
    header("Run", "Grid", "Aspect", "Exact terms", "Walls", "Error in κ", "Error in ν",  # noqa: RUF001
           "Others", "Verdict", "miosr")  # fmt: skip
    for name, simulation in SIMULATIONS.items():
        case, folder = simulation.case(), analysed_run(name, work)
        by_component = refit(folder, options={"discovery.method": "miosr"})
        result, truth = refit(folder), true_laws(case.viscosity)
        errors = {
            term: abs(laws(result)[first].terms.get(term, 0) / value - 1)
            if first in laws(result)
            else 1
            for law in truth
            for first in list(law)[:1]
            for term, value in law.items()
        }
        diffusive = [errors.pop(term) for term in ("lap(T)", "lap(u)")]
        exact = has_exactly(by_component, true_laws(case.viscosity, len(case.grid), True))
        row(
            name, "x".join(map(str, case.grid)), f"{case.aspect:g}",
            "yes" if has_exactly(result, truth) else "NO",
            "yes" if walls_are_right(result, case) else "NO",
            *(f"{error:.0e}" for error in (*diffusive, max(errors.values()))),
            result.verdict["status"], "yes" if exact else "no",
        )  # fmt: skip


def turbulent_frames(work, count=260):
    arrays = frames("2d-1e8", 260, 0.01, 3, work)
    return {
        name: values[:count] if name in (*FIELDS, "t") else values
        for name, values in arrays.items()
    }


def seeds(work):
    header("Run", "Right of 100, spider", "Right of 100, miosr", "Missed seeds")
    laminar = frames("2d-coarse", 80, 0.03, 3, work)
    for name, arrays, nu in (
        ("R = 1e6", laminar, 1e-3),
        ("R = 1e8", turbulent_frames(work, 80), 1e-4),
    ):
        misses = window_seeds(arrays, nu, 100, work / "trial")
        row(name, *(100 - len(missed) for missed in misses.values()), misses)


def noise(work):
    arrays = turbulent_frames(work)
    header("Noise", "Seeds", "False terms", "Both within 5%", "Worst error in κ, ν",  # noqa: RUF001
           "Lost", "Lost but bounded", "Within 2 sigma")  # fmt: skip
    for level, count in ((0.01, 20), (0.1, 20)):
        trials = noise_trials(arrays, 1e-4, level, count, work / "trial")
        errors = [list(trial["error"].values()) for trial in trials]
        worst = [max(t["error"].get(first, 0) for t in trials) for first in ("dt(T)", "dt(u)")]
        sigmas = np.concatenate([trial["sigmas"] for trial in trials])
        row(
            f"{level:.0%}", count, sum(len(trial["false"]) for trial in trials),
            sum(len(pair) == 2 and max(pair) < 0.05 for pair in errors),
            ", ".join(f"{error:.1%}" for error in worst), sum(2 - len(pair) for pair in errors),
            sum(bound >= 1 for trial in trials for bound in trial["bound"].values()),
            f"{np.sum(sigmas < 2)} of {len(sigmas)}",
        )  # fmt: skip
    found = [len(analyse(arrays, work / "trial", seed, 1e6).relations) for seed in range(5)]
    print(f"\nRelations in pure noise, on 5 seeds: {found}")


def search(work):
    """The exact search on the real rows of R = 1e8, beside pysindy's MIOSR on the same rows."""
    from pysindy import MIOSR

    from turbhpc.discovery.library import build_libraries, component_rates, tests_of
    from turbhpc.discovery.rows import Rows
    from turbhpc.storage.folder import open_run_file
    from turbhpc.study import Study

    with open_run_file(analysed_run("2d-1e8", work)) as (file, domain, _, _):
        rows = Rows(file["discovery"], domain)
    vocabulary = build_libraries(domain, Study().discovery).vocabulary
    terms = [*componentwise.componentwise_library(vocabulary), *component_rates(vocabulary)]
    table = rows.columns([tests_of(term.components, vocabulary)[0] for term in terms]).values
    table /= np.linalg.norm(table, axis=0)
    targets = dict(zip((term.name for term in terms[104:]), table[:, 104:].T, strict=True))

    def seconds(work):
        work()
        started = time.process_time()
        return work(), time.process_time() - started

    header("Target", "Ours, 6 of 104", "Proven", "Ours, 6 of 100", "MIOSR", "MIOSR, no ridge")
    for name in ("dt(ez@u)", "dt(p)"):
        target = targets[name]
        found, full = seconds(lambda y=target: best_subsets(table[:, :104], y, 6)[-1])
        cells = [f"{seconds(lambda y=target: best_subsets(table[:, :100], y, 6))[1]:.3f} s"]
        for options in ({}, {"alpha": 0}):
            optimizer = MIOSR(target_sparsity=6, **options)
            started = time.process_time()
            optimizer.fit(table[:, :100], target[:, None])
            proven = "" if optimizer.model.Status == 2 else ", not proven"
            cells.append(f"{time.process_time() - started:.3f} s{proven}")
        row(name, f"{full:.3f} s", "yes" if found.proven else "no", *cells)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cases, seeds, noise, search)}
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(parts):
        sys.exit(__doc__)
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]).absolute())
