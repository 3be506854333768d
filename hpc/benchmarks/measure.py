"""Clocks and jobs. Times are CPU seconds unless they say otherwise."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import NamedTuple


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
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        job = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(job.pid, 0)
        wall, job.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if job.returncode:
            raise JobError((errors.read().splitlines() or [f"exit code {job.returncode}"])[-1])
        return Usage(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 976.6, output.read())


def row(*cells: object) -> None:
    """One line of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))
