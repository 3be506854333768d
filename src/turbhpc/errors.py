"""The errors that reach users as one line, without a traceback."""

import contextlib
import difflib
import importlib
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType


class TurbhpcError(Exception):
    """A failure whose message is written for the user."""

    exit_code = 1


class InputError(TurbhpcError):
    """Bad input or settings. The message names the cause and what to change."""

    exit_code = 2


class UnsupportedError(InputError):
    """The data lacks what one analysis needs. The other analyses still run."""


class BlowUpError(TurbhpcError):
    """A simulation that has become unstable."""

    def __init__(self, message: str, time: float = 0.0) -> None:
        super().__init__(message)
        self.time = time


def stopped_by(failure: Exception, folder: Path) -> TurbhpcError:
    """The error to raise once a failed analysis has saved what it had."""
    kind = InputError if isinstance(failure, InputError) else TurbhpcError
    return kind(f"{failure}; what was reduced is kept in '{folder}'")


def warn(message: str) -> None:
    """For a failure that the job survives. The log's disk may be the one that is full."""
    with contextlib.suppress(OSError):
        print(f"turbhpc: warning: {message}", file=sys.stderr, flush=True)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one."""
    nearest = difflib.get_close_matches(word, list(choices), n=1, cutoff=0)
    return f"; the nearest valid name is '{nearest[0]}'" if nearest else ""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"{error.name} is not installed; run: {install_command(extra)}") from error


def install_command(extra: str) -> str:
    """pip takes the extra from the turbhpc that is installed, however that was done."""
    compiler = "CC=mpicc " if extra == "dedalus" else ""  # It builds against the system's MPI.
    return f"{compiler}{shlex.quote(sys.executable)} -m pip install 'turbhpc[{extra}]'"
