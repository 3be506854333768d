"""Checks on the installation. Each library is tried in a process of its own, since it may crash."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from turbhpc.errors import install_command

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# extra: (its modules, what it is for)
OPTIONAL = {
    "mpich": (("mpi4py",), "several ranks"),
    "dedalus": (("dedalus",), "built-in simulations and attach"),
    "adios2": (("adios2",), "streams and BP files"),
    "netcdf": (("netCDF4", "xarray"), "NetCDF files"),
    "learn": (("torch", "sklearn", "safetensors"), "learned closures"),
    "figures": (("matplotlib",), "figures as PDF or PNG"),
    "notebook": (("pandas", "xarray"), "to_pandas and to_xarray"),
    "sindy": (("pysindy",), "--method sindy"),
    "gurobi": (("gurobipy",), "miosr with Gurobi"),
}
_TIMEOUT_SECONDS = 120
_MARK = "turbhpc-probe "

_VENDOR = """
import mpi4py; mpi4py.rc.initialize = False
from mpi4py import MPI
name, version = MPI.get_vendor()
answer = name + " " + ".".join(map(str, version))
"""
_WORLD = "from mpi4py import MPI; answer = MPI.COMM_WORLD.allreduce(1)"
_BLAS = """
import numpy, scipy.linalg, threadpoolctl
answer = " ".join(sorted({pool["internal_api"] for pool in threadpoolctl.threadpool_info()}))
"""
_TRANSFORM = """
import numpy as np, dedalus, dedalus.public as d3
coords = d3.CartesianCoordinates("x", "z")
dist = d3.Distributor(coords, dtype=np.float64)
bases = d3.RealFourier(coords["x"], 8, (0, 1)), d3.ChebyshevT(coords["z"], 8, (0, 1))
field = dist.Field(bases=bases)
field["g"] = 1
field.change_layout("c")
assert np.allclose(field["g"], 1), "a transform gave wrong values"
answer = dedalus.__version__
"""


class Finding(NamedTuple):
    grade: str
    """ok, note or PROBLEM."""
    topic: str
    text: str


class Outcome(NamedTuple):
    answers: list[str]
    """One from each process."""
    failure: str | None


def probe(code: str, environment: Mapping[str, str], launcher: Sequence[str] = ()) -> Outcome:
    """Run Python `code` that sets `answer`."""
    report = f"\nimport os; os.write(1, ({_MARK!r} + str(answer) + chr(10)).encode())"
    command = [*launcher, sys.executable, "-c", code + report]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        process = subprocess.Popen(command, env=environment, text=True, errors="replace", **pipes)  # type: ignore[call-overload]
    except OSError as error:
        return Outcome([], f"{command[0]}: {error.strerror}")
    try:
        lines = process.communicate(timeout=_TIMEOUT_SECONDS)[0].splitlines()
    except subprocess.TimeoutExpired:
        process.terminate()  # A launcher passes this on to its ranks.
        return Outcome([], f"no answer in {_TIMEOUT_SECONDS} s")
    answers = [line.partition(_MARK)[2] for line in lines if _MARK in line]
    if answers and not process.returncode:
        return Outcome(answers, None)
    errors = [line for line in lines if "Error" in line][-1:]
    said = errors or [line for line in lines if line.strip("-= ")][:2]
    return Outcome(answers, " ".join(said).strip() or f"exit code {process.returncode}")


def srun_command() -> str:
    """srun with the process manager that the installed MPI speaks."""
    vendor = "".join(probe(_VENDOR, os.environ).answers)
    if not vendor:
        return "srun"
    return "srun --mpi=pmix" if vendor.startswith("Open MPI") else "srun --mpi=pmi2"


def examine(environment: Mapping[str, str], launcher: Sequence[str] | None) -> Iterator[Finding]:
    """`launcher` is tried on 2 ranks. None: the mpiexec on the path."""
    yield _threads(environment)
    environment = {**environment, "OMP_NUM_THREADS": "1"}
    working: list[str] = []
    if _installed("mpi4py"):
        vendor = probe(_VENDOR, environment)
        if vendor.failure:
            fix = f"load the cluster's MPI module, or run: {install_command('mpich')}"
            yield Finding("PROBLEM", "MPI", f"{vendor.failure}; {fix}")
        else:
            yield Finding("ok", "MPI", vendor.answers[0])
            finding, working = _launcher(environment, launcher)
            yield finding
    if _installed("dedalus"):
        yield _transforms(environment, working)
    for extra, (modules, purpose) in OPTIONAL.items():
        if missing := [module for module in modules if not _installed(module)]:
            text = f"no {', '.join(missing)}; for {purpose} run: {install_command(extra)}"
            yield Finding("note", "optional", text)
        else:
            yield Finding("ok", "optional", f"{', '.join(modules)}: {purpose}")


def _installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _threads(environment: Mapping[str, str]) -> Finding:
    many = [f"{k}={environment[k]}" for k in THREAD_VARIABLES if environment.get(k, "1") != "1"]
    if many:
        text = f"{', '.join(many)}: ranks that fill the cores would fight over them; export 1"
        return Finding("PROBLEM", "threads", text)
    if "OMP_NUM_THREADS" not in environment:
        text = "turbhpc's commands use one; for your own scripts, export OMP_NUM_THREADS=1"
        return Finding("note", "threads", text)
    return Finding("ok", "threads", "one for each rank")


def _launcher(
    environment: Mapping[str, str], launcher: Sequence[str] | None
) -> tuple[Finding, list[str]]:
    """The finding, and the command for 2 ranks if it works."""
    beside = Path(sys.executable).with_name("mpiexec")
    found = shutil.which("mpiexec", path=environment.get("PATH"))
    if launcher is None and found is None and not beside.exists():
        text = "no mpiexec; inside a job, try: turbhpc doctor --launcher srun"
        return Finding("note", "launcher", text), []
    command = [*(launcher or [found or str(beside)]), "-n", "2"]
    sizes, failure = probe(_WORLD, environment, command)
    if not failure and sizes == ["2", "2"]:
        return Finding(
            "ok", "launcher", f"{shlex.join(command)} starts one job of 2 ranks"
        ), command
    fault = f"fails: {failure}" if failure else "starts separate one-rank jobs"
    own = beside if beside.exists() and command[0] != str(beside) else "the MPI's own mpiexec"
    text = f"{shlex.join(command)} {fault}; use {own}, or {srun_command()}"
    return Finding("PROBLEM", "launcher", text), []


def _transforms(environment: Mapping[str, str], launcher: Sequence[str]) -> Finding:
    """On 2 ranks this also shows whether Dedalus was built against the MPI that mpi4py loads."""
    versions, failure = probe(_TRANSFORM, environment, launcher)
    if not failure:
        where = "2 ranks" if launcher else "one rank"
        return Finding("ok", "FFTW", f"Dedalus {versions[0]} transforms a field on {where}")
    if "mkl" in "".join(probe(_BLAS, environment).answers) or "create plans" in failure:
        fix = (
            "MKL hides FFTW's routines behind its own. Use OpenBLAS, as with: "
            "conda install 'libblas=*=*openblas' 'pytorch=*=cpu_generic*'"
        )
    else:
        fix = "build Dedalus against the MPI that mpi4py loads, and its FFTW"
    return Finding("PROBLEM", "FFTW", f"Dedalus fails ({failure}); {fix}")
