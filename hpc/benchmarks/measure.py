"""Clocks and jobs. Times are CPU seconds unless they say otherwise."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

# A process inherits its parent's peak memory, so each job gets a small parent of its own.
_PARENT = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
if status:
    sys.exit(os.waitstatus_to_exitcode(status))
print("", sum(usage[:2]), time.perf_counter() - started, usage.ru_maxrss, file=sys.stderr)
"""


class Usage(NamedTuple):
    """Of a whole job: its processes' CPU time together, and the largest one's peak memory."""

    cpu: float
    wall: float
    megabytes: float
    output: str


class JobError(Exception):
    """Its message is the last line that the job wrote."""


def seconds(work: Callable[..., object], *arguments: object, repeats: int = 1) -> float:
    """The least of several calls."""

    def once() -> float:
        started = time.process_time()
        work(*arguments)
        return time.process_time() - started

    return min(once() for _ in range(repeats))


def python(*arguments: object, ranks: int = 1, repeats: int = 1) -> Usage:
    """Run the interpreter in a job of its own. Of several, the one with the least CPU time."""
    launcher = ["mpiexec", "-n", str(ranks)] * (ranks > 1)
    return min(_job([*launcher, sys.executable, *map(str, arguments)]) for _ in range(repeats))


def _job(command: list[str]) -> Usage:
    job = subprocess.run(
        [sys.executable, "-S", "-c", _PARENT, *command], capture_output=True, text=True
    )
    if job.returncode:
        raise JobError((job.stderr.splitlines() or [f"exit code {job.returncode}"])[-1])
    cpu, wall, kibibytes = map(float, job.stderr.split()[-3:])
    return Usage(cpu, wall, kibibytes * 1.024e-3, job.stdout)


def row(*cells: object) -> None:
    """One line of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))
