"""The table of docs/closures.md, and the cost of training on the solar paper's count of samples.

    hpc/run python hpc/closures/compare.py DIRECTORY [--samples N] [--model NAME]... [--seeds N]
    hpc/run python hpc/closures/compare.py DIRECTORY --many

DIRECTORY comes from simulate.py. Each result is kept in DIRECTORY/scores as soon as it is known,
and reused: delete it to measure it again. Times are CPU time on one core.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

from turbhpc.closures.registry import find_closure
from turbhpc.closures.scores import Examiner, divide
from turbhpc.storage.folder import RUN_FILE, new_run_file, open_run_file
from turbhpc.study import load_study
from turbhpc.subgrid.samples import open_samples, write_samples

STUDIES = ("stratified", "rb3d")
REFERENCE = "cnn1.1"
WIDE = "invariant-5x5x5"
CLASSICAL = ["smagorinsky-C=0.1", "smagorinsky-dynamic", "gradient", "gradient-rescaled"]
SOLAR = [REFERENCE, "cnn1.1-no-log", "cnn1.1-cluster-loss", "cnn1.2", "cnn1.3", "cnn2.1", "cnn2.2"]
MODELS = [*CLASSICAL, "mlp", *SOLAR, "invariant-paper-inputs", "invariant", WIDE]
MANY = 1_800_000


def measure(name, training, test, seed):
    """Scores, times, and the held-out MSE along the way. Nothing is chosen by that MSE."""
    study = load_study(options={"seed": seed, "closure.threads": 1})
    closure, curve, seconds = find_closure(name.replace(WIDE, "invariant")), [], 0.0
    started = time.process_time()
    for model in closure.improvements(training, None, study):
        seconds += time.process_time() - started
        if name.startswith("invariant") and len(curve) < 10:
            curve.append((seconds, float(((model.predict(test) - test["stress"]) ** 2).mean())))
        started = time.process_time()
    seconds += time.process_time() - started
    passes = []
    for _ in range(3):
        started = time.process_time()
        predicted = model.predict(test)
        passes.append(time.process_time() - started)
    scores = Examiner(test, None).entry(model, predicted)["scores"]
    curve.append((seconds, scores["mse"]))
    return scores | {"seconds": seconds, "speed": len(test) / min(passes), "curve": curve}


def results_of(directory, study, names, seeds, count):
    """{model: its results for each seed}"""
    folder, results, loaded = directory / "scores", {}, {}
    folder.mkdir(exist_ok=True)
    with open_run_file(directory / study) as (file, domain, _, _):
        training, test, _ = divide(open_samples(file["subgrid/block-4"], domain), 0.25)
        for seed, name in itertools.product(range(seeds), names):
            # Without a density, family 2 is family 1.
            if (name.startswith("cnn2") and not test.roles.density) or (seed and name in CLASSICAL):
                continue
            path = folder / f"{study}_{count}_{name}_{seed}.json"
            if not path.exists():
                size = 5 if name == WIDE else 3
                if size not in loaded:
                    loaded[size] = training.thinned(count).narrowed(size), test.narrowed(size)
                    warm_up(loaded[size][0])
                path.write_text(json.dumps(measure(name, *loaded[size], seed)))
                print(path.name, file=sys.stderr, flush=True)
            results.setdefault(name, []).append(json.loads(path.read_text()))
    print(f"{study}: {min(count, len(training))} training, {len(test)} held out", file=sys.stderr)
    return results


def warm_up(samples):
    """Loading torch and numba is nobody's training time."""
    study = load_study(options={"closure.epochs": 1, "closure.threads": 1})
    for name in ("invariant", "cnn1.1-cluster-loss"):
        list(find_closure(name).improvements(samples.thinned(200), None, study))


def table_row(study, name, runs, reference):
    def mean(key, of=runs):
        return np.mean([run[key] for run in of])

    ratios = [run["mse"] / mean("mse", reference) for run in runs]
    reached = [
        min((seconds for seconds, mse in run["curve"] if mse <= other["mse"]), default=None)
        for run, other in zip(runs, reference, strict=False)
    ]
    ours = name.startswith("invariant") and None not in reached
    cells = [
        study,
        f"`{name}`",
        f"{mean('mse'):.2e}",
        f"{np.mean(ratios):.2f}" + f" ({min(ratios):.2f}-{max(ratios):.2f})" * (len(runs) > 1),
        f"{mean('rmsle'):.3f}",
        f"{mean('r2'):.2f}",
        f"{mean('realisable'):.0%}",
        "" if name in CLASSICAL else f"{mean('seconds'):.1f}",
        f"{np.mean(reached):.2f}" if ours else "",
        f"{mean('speed') / 1e6:.2f}",
    ]
    return "| " + " | ".join(cells) + " |"


def table(directory, studies, names, seeds, count):
    headings = ["Study", "Model", "MSE", "Over cnn1.1's (range)", "RMSLE", "R^2", "Realisable"]
    headings += ["Training, s", "To cnn1.1's MSE, s", "Million cells/s"]
    lines = ["| " + " | ".join(headings) + " |", "|---" * len(headings) + "|"]
    for study in studies:
        results = results_of(directory, study, dict.fromkeys([*names, REFERENCE]), seeds, count)
        lines += [
            table_row(study, name, runs, results[REFERENCE]) for name, runs in results.items()
        ]
    print("\n".join(lines))


def many(directory):
    """The whole command on the rb3d samples, repeated to that count. Only its cost counts."""
    with open_run_file(directory / "rb3d") as (file, domain, _, facts):
        samples = open_samples(file["subgrid/block-4"], domain).thinned(MANY // 25).narrowed(3)
    with tempfile.TemporaryDirectory(dir=directory) as name:
        study = load_study(options={"subgrid.held_out": 1 / 26})  # One snapshot more, held out.
        with new_run_file(Path(name), domain, study, facts):
            pass  # It builds the file in memory, which the command would be charged for.
        with h5py.File(Path(name, RUN_FILE), "r+") as file:
            group, rows = file.create_group("subgrid"), samples.rows
            group.attrs.update(cap=MANY, notes=["Repeated samples."])
            write_samples(group, samples.filter, False, samples.roles, rows.dtype, [rows] * 26)
            for number in range(26):
                rows["number"] = number
                group["block-4"][number * len(rows) : (number + 1) * len(rows)] = rows
        command = [sys.executable, "-c", "import sys, turbhpc.cli as c; sys.exit(c.main())"]
        command += ["closure", "train", name, "--set", "closure.fluxes=false"]
        started = time.perf_counter()
        job = subprocess.Popen([*command, "--set", "closure.threads=1"], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(job.pid, 0)
    print(
        f"exit {os.waitstatus_to_exitcode(status)}: {time.perf_counter() - started:.0f} s, CPU "
        f"{usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--study", action="append", choices=STUDIES)
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--samples", type=int, default=40_000, help="the most to train on")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--many", action="store_true")
    given = parser.parse_args()
    if given.many:
        many(given.directory)
    else:
        names = given.model or MODELS
        table(given.directory, given.study or STUDIES, names, given.seeds, given.samples)
