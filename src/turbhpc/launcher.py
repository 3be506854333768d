"""What the launcher says about this process. A wrong one starts N separate one-rank jobs."""

import os
import time

from turbhpc.errors import InputError

# (size, rank), the innermost launcher first: mpiexec inside a SLURM job itself goes through srun.
_VARIABLES = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
SEPARATE_JOBS = "TURBHPC_SEPARATE_JOBS"
_WAIT_SECONDS = 3.0


def launched() -> tuple[int, int] | None:
    """How many processes the launcher started and which one this is, if it says."""
    for size, rank in _VARIABLES:
        # A shell from `srun --pty` has the step's variables, but what is typed there runs once.
        if size in os.environ and not (size.startswith("SLURM") and "SLURM_PTY_PORT" in os.environ):
            return int(os.environ[size]), int(os.environ.get(rank, 0))
    return None


def needs_mpi() -> bool:
    if os.environ.get(SEPARATE_JOBS):
        return False
    place = launched()
    return place[0] > 1 if place else "PMIX_RANK" in os.environ


def check_world(size: int, library: str) -> None:
    place = launched()
    if size == 1 and place and needs_mpi():
        raise InputError(
            f"the launcher started {place[0]} processes, but each sees only itself: it does not "
            f"match the MPI library, {library}. Use that library's own mpiexec, or srun with "
            f"--mpi=pmi2 for MPICH and --mpi=pmix for Open MPI. If separate jobs are what you "
            f"want, set {SEPARATE_JOBS}=1"
        )


def speaks_first() -> bool:
    """Whether to report an error without MPI. The others linger, or the launcher would end it."""
    place = launched()
    if place is None or place[1] == 0:
        return True
    time.sleep(_WAIT_SECONDS)
    return False
