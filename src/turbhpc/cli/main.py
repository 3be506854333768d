"""Parse the command line, run one command, and print an error once rather than once per rank."""

import argparse
import atexit
import gc
import importlib
import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from turbhpc import launcher
from turbhpc.errors import InputError, TurbhpcError
from turbhpc.version import __version__

COMMANDS = {
    "insitu": "analyse a built-in simulation or an ADIOS2 stream while it runs",
    "posthoc": "analyse archived data",
    "inspect": "describe an archive and the command that would analyse it",
    "discover": "fit the equations again from a saved run",
    "closure": "train, discover, compare, apply or export closures",
    "les": "run closures in coarse simulations, and judge them against a fine one",
    "report": "write a run's report.html again, and export its figures, equations and tables",
    "job": "fill in a SLURM script for a study and a site",
    "doctor": "check the MPI, its launcher, threads, FFTW and the optional parts",
    "init": "write a commented study file",
}

# In one launch with a simulation, both programs split COMM_WORLD. The other's colour must differ.
_COLOUR = 29557

# Before we or MPI add to it.
GIVEN_ENVIRONMENT = dict(os.environ)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def build_parser(words: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(prog="turbhpc", description="Equations and closures from simulations.")
    parser.add_argument("--version", action="version", version=f"turbhpc {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        if name in words[:1]:
            module = importlib.import_module(f"turbhpc.cli.{name}")
            module.add_arguments(command)
            command.add_argument("--traceback", action="store_true", help="show where it failed")
            command.set_defaults(run=module.run)
    return parser


def main(words: Sequence[str] | None = None) -> int:
    """A TurbhpcError must be raised on every rank. Any other exception aborts the job."""
    words = sys.argv[1:] if words is None else words
    # Ranks fill the cores already. This must be set before NumPy loads.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Full collections only walk the libraries' modules: a quarter of a short command's time.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    from turbhpc.parallel import Ranks

    ranks = None
    try:
        ranks = Ranks.world().split(_COLOUR)
        arguments = build_parser(words).parse_args(words)
        arguments.run(arguments, ranks)
    except TurbhpcError as error:
        if ranks.leads if ranks else launcher.speaks_first():
            _report(error, str(error), words)
        return error.exit_code
    except (Exception, KeyboardInterrupt) as error:
        _report(error, f"{type(error).__name__}: {error} (--traceback shows where)", words)
        (ranks or Ranks()).abort(1)
    return 0


def _report(error: BaseException, message: str, words: Sequence[str]) -> None:
    if "--traceback" in words:
        traceback.print_exception(error)
    print(f"turbhpc: error: {message}", file=sys.stderr, flush=True)
