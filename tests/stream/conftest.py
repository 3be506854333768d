"""SST listens on every interface, so these jobs run in a network namespace that has only lo."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Brings lo up (SIOCSIFFLAGS), then keeps the namespace alive until its input ends.
HOLDER = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
print("up", flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="session")
def loopback():
    """The start of a command that runs in the namespace. Empty where there can be none."""
    command = ["sh", "-c", 'exec unshare -rn "$0" -c "$1"', sys.executable, HOLDER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        isolated = holder.stdout.readline()
        yield ["nsenter", f"-t{holder.pid}", "-U", "-n", "--preserve-credentials"] * bool(isolated)


class Job:
    def __init__(self, command, log):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PMI")}
        self.log = log
        with open(log, "w") as file:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=environment,
            )

    def finish(self, expect=0):
        """Wait for the job, check its exit code, and return all that it printed."""
        code = self.process.wait(timeout=240)
        assert code == expect, f"exit code {code}:\n{self.log.read_text()}"
        return self.log.read_text()

    def end(self):
        self.process.terminate()  # A launcher passes this on to its ranks.
        try:
            self.process.wait(timeout=0.5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


@pytest.fixture
def start(loopback, tmp_path):
    """Start a command in the background. It is ended with the test."""
    jobs = []

    def start(*command, ranks=None):
        launcher = [] if ranks is None else ["mpiexec", "-n", ranks]
        jobs.append(Job([*loopback, *launcher, *command], tmp_path / f"job-{len(jobs)}.log"))
        return jobs[-1]

    yield start
    for job in jobs:
        job.end()


@pytest.fixture(scope="session")
def compile_fortran(tmp_path_factory):
    def compile_fortran(source):
        folder = tmp_path_factory.mktemp("fortran")
        strict = ["-std=f2008", "-Wall", "-fcheck=bounds"]
        command = [ROOT / "hpc/fortran/build", ROOT / source, folder / "program", *strict]
        subprocess.run(
            command, cwd=folder, check=True, env={**os.environ, "ADIOS2_ROOT": sys.prefix}
        )
        return folder / "program"

    return compile_fortran


@pytest.fixture(scope="session")
def example(compile_fortran):
    return compile_fortran("hpc/fortran/example.f90")
