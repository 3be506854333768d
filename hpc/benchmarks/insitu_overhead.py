"""What the in-situ analysis adds to a Dedalus run on one rank, in CPU time.

usage: hpc/run python hpc/benchmarks/insitu_overhead.py GRID STEPS [KEY=VALUE]...

A 2D run starts from developed convection, since the default cadence follows the flow.
"""

import logging
import sys
import tempfile
import time
from pathlib import Path

import h5py
from inputs import developed_flow

import turbhpc
from turbhpc.cases.convection import build_solver
from turbhpc.study import load_study

logging.disable(logging.INFO)


def measure(grid, steps, assignments, folder):
    start = (
        {"case.start_from": developed_flow(), "case.rayleigh": 1e8} if grid.count(",") == 1 else {}
    )
    study = load_study(None, [f"case.grid={grid}", *assignments], {"output": folder, **start})
    solver = build_solver(study.case)
    dt = 1 / study.case.grid[0]
    solver.step(dt)  # The first step also factorises the matrices.
    plain_step, solving = solver.step, []

    def timed_step(dt):
        started = time.process_time()
        plain_step(dt)
        solving.append(time.process_time() - started)

    solver.step = timed_step
    marks = [time.process_time()]
    analysis = turbhpc.attach(solver, study)
    marks.append(time.process_time())
    for _ in range(steps):
        solver.step(dt)
    marks.append(time.process_time())
    result = analysis.finish()
    marks.append(time.process_time())
    return result, sum(solving), marks


def stored_bytes(folder, group):
    with h5py.File(Path(folder) / "run.h5") as file:
        return sum(dataset.nbytes for dataset in file[group].values())


def main(grid, steps, *assignments):
    with tempfile.TemporaryDirectory() as scratch:
        # Compiling and loading the kernels happens once a job, whatever its length.
        measure("64,32", 30, [], f"{scratch}/warm-up")
        result, solving, marks = measure(grid, int(steps), assignments, f"{scratch}/run")
        stored = stored_bytes(result.folder, "discovery")
    stepping = marks[2] - marks[1] - solving
    once = marks[1] - marks[0] + marks[3] - marks[2]
    print(f"{grid}, {steps} steps", *assignments)
    print(f"solver:            {solving:.1f} s, {solving / int(steps):.3f} s a step")
    print(f"while stepping:    {stepping:.2f} s, {stepping / solving:.1%}")
    print(f"attach and finish: {once:.2f} s; in all {(stepping + once) / solving:.1%}")
    print(f"discovery stores:  {stored / 1e6:.1f} MB in {result.summary['windows']} windows")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
