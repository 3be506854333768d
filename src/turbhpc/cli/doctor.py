"""`turbhpc doctor`: check the MPI and its launcher, threads, FFTW and the optional parts."""

import argparse
import platform
import sys

from turbhpc.cli.main import GIVEN_ENVIRONMENT
from turbhpc.errors import InputError, TurbhpcError
from turbhpc.jobs.doctor import examine
from turbhpc.jobs.templates import split_command
from turbhpc.parallel import Ranks, mpi_library
from turbhpc.version import __version__


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--launcher", metavar="COMMAND", help="such as 'srun --mpi=pmi2' (default: mpiexec)"
    )


def run(arguments: argparse.Namespace, ranks: Ranks) -> None:
    if ranks.size == 1:
        _examine(arguments)
        return
    # A rank cannot start jobs of its own, and its launcher has already passed.
    if arguments.launcher:
        raise InputError("doctor starts the launcher itself, so run it without one")
    hosts = set(ranks.allgather(platform.node()))
    if ranks.leads:
        print(f"ok       launcher  one job of {ranks.size} ranks on {len(hosts)} hosts")
        print(f"ok       MPI       {mpi_library()}\nFor the other checks, run it with no launcher.")


def _examine(arguments: argparse.Namespace) -> None:
    print(f"turbhpc {__version__}, Python {platform.python_version()} at {sys.executable}")
    launcher = None if arguments.launcher is None else split_command(arguments.launcher)
    problems = []
    for grade, topic, text in examine(GIVEN_ENVIRONMENT, launcher):
        print(f"{grade:8} {topic:9} {text}", flush=True)
        problems += [topic] * (grade == "PROBLEM")
    if problems:
        raise TurbhpcError(f"found a problem with: {', '.join(problems)}")
