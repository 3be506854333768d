"""A user's script that can be stopped and resumed: python script.py OUTPUT JSON."""

import json
import os
import signal
import sys

import flows
from mpi4py import MPI

import turbhpc
from turbhpc.discovery.walls import WallAnalysis

output, job = sys.argv[1], json.loads(sys.argv[2])
if job.get("root_fails"):
    WallAnalysis.collect = lambda *_: 1 / 0
comm = turbhpc.split() if job.get("own_root") else MPI.COMM_WORLD
if job.get("rank_fails") == comm.rank:
    read = WallAnalysis.reduce
    WallAnalysis.reduce = lambda *arguments: read(*arguments) and 1 / 0
flow = flows.layer((8, 10, 10), stepper="SBDF3", comm=comm, mesh=job.get("mesh"))
solver = flow.solver
solver.stop_iteration = 30
options = {"resume": "auto", "subgrid": {"widths": 2, "every": 7, "samples": 50}}
with turbhpc.attach(solver, output=output, discovery={"complexity": 2}, **options) as analysis:
    while solver.proceed:
        if solver.iteration == job.get("signal_at") and comm.rank == comm.size - 1:
            os.kill(os.getpid(), signal.SIGUSR1)
        solver.step(flow.dt)
    if comm.rank == 0:
        print("step", solver.iteration, "stopped" * analysis.stopped, flush=True)
