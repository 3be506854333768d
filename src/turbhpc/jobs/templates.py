"""SLURM scripts: #SBATCH lines, quoted variables, then a body that holds no text of the user's."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from turbhpc.errors import InputError
from turbhpc.jobs.site import Site, limit_seconds

Value = str | int | Sequence[str]

MOST_REQUEUES = 50


class Template(NamedTuple):
    purpose: str
    bodies: tuple[str, ...]
    nodes: int
    time: str
    variables: dict[str, Value]


_REQUEUED = {"most_requeues": MOST_REQUEUES}
TEMPLATES = {
    "rb2d": Template(
        "A built-in simulation on one node, by default the convection paper's 2D one.",
        ("simulate",), 1, "24:00:00", {"study": "rb2d", "run": "rb2d-run", **_REQUEUED},
    ),
    "rb3d": Template(
        "A built-in simulation on ten nodes, by default the convection paper's 3D one.",
        ("simulate",), 10, "24:00:00", {"study": "rb3d", "run": "rb3d-run", **_REQUEUED},
    ),
    "sweep": Template(
        "An array of simulations, one for each Rayleigh number.",
        ("sweep", "simulate"), 1, "24:00:00",
        {"study": "rb2d", "run": "sweep", "rayleighs": ["1e6", "1e8", "1e10", "1e12"], **_REQUEUED},
    ),
    "posthoc": Template(
        "Analysis of archived data.",
        ("posthoc",), 1, "02:00:00", {"study": "demo", "run": "run", "paths": ["snapshots"]},
    ),
    "stream": Template(
        "A Fortran simulation, analysed through ADIOS2 while it runs.",
        ("stream",), 1, "24:00:00",
        {"study": "stellarbox", "run": "run", "writer": ["./example"], "readers_per_node": 4},
    ),
    "train": Template(
        "Training of closures on a GPU, from the samples of a finished run.",
        ("train",), 1, "02:00:00", {"run": "run"},
    ),
}  # fmt: skip


def render(name: str, site: Site, variables: Mapping[str, Value], options: Sequence[str]) -> str:
    """`variables` replace the template's own, and `options` are passed on to turbhpc."""
    template = TEMPLATES[name]
    values = {**template.variables, **variables, "python": site.python or "python"}
    if name != "train":
        values["launcher"] = split_command(site.launcher or "srun")
    lines = [
        "#!/bin/bash",
        f"# {template.purpose}",
        f"# From `turbhpc job {name}`. Arguments after the script's name go to turbhpc.",
        *(f"#SBATCH {option}" for option in _sbatch_options(name, site, values)),
        "",
        *site.setup,
        "set -e",
        "export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMEXPR_MAX_THREADS=1",
        "",
        *(f"{key}={_quoted(value)}" for key, value in values.items()),
        "options=(" + " ".join([*map(shlex.quote, options), '"$@"']) + ")",
        "",
        *((Path(__file__).parent / f"{body}.sh").read_text() for body in template.bodies),
    ]
    return "\n".join(lines)


def split_command(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"cannot read the command {command!r}: {error}") from None
    if not words:
        raise InputError("a command is empty")
    return words


def _quoted(value: Value) -> str:
    return shlex.quote(str(value)) if isinstance(value, str | int) else f"({shlex.join(value)})"


def _sbatch_options(name: str, site: Site, values: Mapping[str, Value]) -> Iterator[str]:
    template = TEMPLATES[name]
    limit, nodes = site.time or template.time, site.nodes or template.nodes
    partition = site.gpu_partition if name == "train" else site.partition
    yield f"--job-name=turbhpc-{name}"
    yield f"--output=%x-{'%A_%a' if name == 'sweep' else '%j'}.out"
    yield f"--time={limit}"
    if name == "train":
        yield from ("--ntasks=1", "--cpus-per-task=4", "--gres=gpu:1", "--mem=16G")
    else:
        yield from (f"--nodes={nodes}", f"--ntasks={nodes * site.ranks_per_node}")
    if name == "stream":
        yield "--mem-per-cpu=2G"  # Or the first step would take all of the job's memory.
    if isinstance(rayleighs := values.get("rayleighs"), list):
        yield f"--array=0-{len(rayleighs) - 1}"
    if "simulate" in template.bodies:
        # SLURM may send the signal a minute early.
        if limit_seconds(limit) <= site.margin + 60:
            raise InputError(
                f"the time limit {limit} leaves no time to simulate; "
                f"it must exceed the margin of {site.margin} s by over a minute"
            )
        yield from (f"--signal=B:USR1@{site.margin}", "--requeue", "--open-mode=append")
    if site.account:
        yield f"--account={site.account}"
    if partition:
        yield f"--partition={partition}"
    yield from site.sbatch
