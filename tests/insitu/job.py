"""A user's script for the multi-rank tests: python job.py SCENARIO OUTPUT."""

import hashlib
import sys

from dedalus.tools.config import config

# Only with these plans is Dedalus reproducible from one run to the next.
config["transforms-fftw"]["PLANNING_RIGOR"] = "estimate"
config["parallelism-fftw"]["PLANNING_RIGOR"] = "estimate"

import flows  # noqa: E402
import numpy as np  # noqa: E402
from mpi4py import MPI  # noqa: E402

import turbhpc  # noqa: E402
from turbhpc.discovery.analysis import WindowAnalysis  # noqa: E402
from turbhpc.sources.dedalus import attachment  # noqa: E402

scenario, output = sys.argv[1:]
comm = turbhpc.split() if scenario == "own-root" else MPI.COMM_WORLD


def checksum(flow):
    digest = hashlib.sha256(b"".join(field["c"].tobytes() for field in flow.solver.state))
    return comm.allgather(digest.hexdigest())


def fail_on_the_last_rank(original, before_reading):
    calls = []

    def reduce(self, frame):
        calls.append(frame)
        failing = len(calls) == 15 and comm.rank == comm.size - 1
        share = None if failing and before_reading else original(self, frame)
        if failing:
            raise RuntimeError("injected")
        return share

    return reduce


# On 7 ranks, the blocks of these grids are uneven, one cell thick or empty.
if scenario == "3d":
    flow = flows.layer((8, 10, 16), comm=comm, mesh=(2, 2) if comm.size == 4 else None)
else:
    flow = flows.layer((24, 19), comm=comm)
if scenario in ("rank-fails", "rank-fails-in-a-transform"):
    attachment.PATIENCE_SECONDS = 20 if scenario == "rank-fails" else 1
    WindowAnalysis.reduce = fail_on_the_last_rank(WindowAnalysis.reduce, scenario != "rank-fails")

analysis = turbhpc.attach(
    flow.solver, output=output, only=["discovery", "subgrid"], subgrid={"widths": 2}
)
flow.run(40)
if scenario == "script-fails" and comm.rank == 1:
    raise RuntimeError("the script's own fault")
if scenario == "blows-up":
    flow.solver.state[1]["c"][...] = np.nan
    flow.run(20)
if comm.rank == 0:
    print("the solver reached step", flow.solver.iteration, flush=True)
result = analysis.finish()
assert all(summary == result.summary for summary in comm.allgather(result.summary))

if scenario == "untouched":
    twin = flows.layer((24, 19), comm=comm)
    twin.run(40)
    assert checksum(twin) == checksum(flow)
