"""Feed coarse runs the exact subgrid terms of the `rb3d-les` study's fine run.

    hpc/run python hpc/les/oracle.py [--set KEY=VALUE]...

The first coarse grid keeps every vertical mode. What the second adds to the drift comes from the
vertical cutoff, which does not commute with vertical derivatives.
"""

import argparse
import itertools
import logging

from turbhpc.cases.convection import build_solver
from turbhpc.cli.options import add_set_option
from turbhpc.les.compare import coarse_case
from turbhpc.les.fine import fine_snapshots
from turbhpc.les.oracle import drifts
from turbhpc.parallel import Ranks
from turbhpc.study import load_study

DT, STEPS, EVERY = 0.005, 200, 50


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_set_option(parser)
    study, ranks = load_study("rb3d-les", parser.parse_args().set), Ranks.world()
    logging.disable(logging.INFO)
    start = fine_snapshots(study.case, study.les, ranks)[0].path.parent
    changes = {"timestepper": "SBDF2", "dt": DT, "start_from": str(start)}
    case, coarse = study.case.model_copy(update=changes), coarse_case(study).grid
    grids = [(*coarse[:-1], case.grid[-1]), coarse]
    fine = build_solver(case, ranks.comm)
    for found in itertools.islice(drifts(fine, case, grids), EVERY - 1, STEPS, EVERY):
        for grid, drift in zip(grids, found, strict=True):
            if ranks.leads:
                print(f"t = {fine.sim_time:.2f}, {grid}: {drift}", flush=True)


if __name__ == "__main__":
    main()
