"""Check closures and training samples against one rank alone, then run `turbhpc les STUDY ...`."""

import sys

import numpy as np
from les.grids import Flow, on_grid
from mpi4py import MPI

import turbhpc
from turbhpc.cli import main
from turbhpc.les.compare import coarse_case
from turbhpc.les.fine import fine_snapshots
from turbhpc.les.reference import Reference
from turbhpc.parallel import Ranks
from turbhpc.study import load_study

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

study, tables = load_study(sys.argv[2]), []
for ranks in (Ranks(MPI.COMM_SELF), Ranks(MPI.COMM_WORLD)):
    snapshots = fine_snapshots(study.case, study.les, ranks)[:2]
    tables.append(Reference(study.case, coarse_case(study), snapshots, ranks).samples(80, 3, 1, 0))
if MPI.COMM_WORLD.rank == 0:
    assert 60 < len(tables[0]) < 100
    for column in tables[0].rows.dtype.names:
        assert np.allclose(tables[0][column], tables[1][column], rtol=0, atol=1e-12), column

sys.exit(main(sys.argv[1:]))
