"""Check closures on this job's ranks against one rank alone, then run a turbhpc command."""

import sys

import numpy as np
from les.grids import Flow, on_grid
from mpi4py import MPI

import turbhpc
from turbhpc.cli import main

# On 3 ranks, one has no modes and one no cells, and a wall's parabola spans two.
for walls in (True, False):
    for closure in ("vreman", "smagorinsky-dynamic"):
        results = []
        for comm, mesh in ((MPI.COMM_SELF, None), (MPI.COMM_WORLD, (1, MPI.COMM_WORLD.size))):
            flow = Flow((8, 8, 4), walls, comm, mesh).randomise()
            subgrid = turbhpc.couple(flow.problem, closure)
            results.append(
                np.vstack([on_grid(subgrid.tendency(f)).reshape(-1, 4) for f in (flow.v, flow.c)])
            )
        assert abs(results[0]).max() > 0 and np.allclose(*results, rtol=0, atol=1e-12), closure
sys.exit(main(sys.argv[1:]))
