"""Run Python on several ranks, under a timeout so that a hang fails the test."""

import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent


def mpirun(ranks, *arguments, timeout=120, expect=0, cwd=None):
    """Run `python ARGUMENTS` and check its exit code. `ranks=None` uses no launcher."""
    launcher = [] if ranks is None else ["mpiexec", "-n", str(ranks)]
    command = [*launcher, sys.executable, *map(str, arguments)]
    # MPI start-up in this process must not leak its variables into the child job.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PMI")}
    environment["PYTHONPATH"] = str(TESTS)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment, cwd=cwd
    ) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            process.terminate()  # The launcher passes this on to its ranks.
            out, err = process.communicate()
            raise AssertionError(f"no exit after {timeout} s:\n{out}\n{err}") from None
    if expect is not None:
        assert process.returncode == expect, f"exit code {process.returncode}:\n{out}\n{err}"
    return subprocess.CompletedProcess(command, process.returncode, out, err)
