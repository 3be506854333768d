"""What a job script needs to know about a cluster."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import PositiveInt, StringConstraints, ValidationError

from turbhpc.errors import InputError, suggestion
from turbhpc.study.loading import read_toml
from turbhpc.study.section import Section, Several

# These go into #SBATCH lines, which are not read by a shell and cannot be quoted as for one.
Name = Annotated[str, StringConstraints(pattern=r"^[\w.,:@+-]+$")]
Option = Annotated[str, StringConstraints(pattern=r"^--[^\r\n]+$")]
Limit = Annotated[str, StringConstraints(pattern=r"^(\d+-)?\d+:\d\d:\d\d$")]


class Site(Section):
    """Each key is also a flag of `turbhpc job`."""

    account: Name | None = None
    """The account to charge."""
    partition: Name | None = None
    """The partition for simulations and analysis."""
    gpu_partition: Name | None = None
    """The partition for training."""
    nodes: PositiveInt | None = None
    """Nodes. Unset: the template's."""
    ranks_per_node: PositiveInt = 40
    """Ranks on each node."""
    time: Limit | None = None
    """The time limit, as HH:MM:SS or D-HH:MM:SS. Unset: the template's."""
    margin: PositiveInt = 300
    """Seconds before the limit at which a simulation writes its checkpoint."""
    launcher: str | None = None
    """Such as mpiexec. Unset: srun, with the --mpi that the installed MPI needs."""
    python: str | None = None
    """The interpreter that has turbhpc. Unset: this one."""
    setup: Several[str] = ()
    """Shell lines to run first, such as "module load openmpi". They are copied as they are."""
    sbatch: Several[Option] = ()
    """Further options for sbatch, such as --qos=long."""


def load_site(file: str | None, flags: Mapping[str, Any]) -> Site:
    values = {} if file is None else read_toml(Path(file))
    for key in values.keys() - Site.model_fields.keys():
        raise InputError(f"unknown key '{key}' in '{file}'{suggestion(key, Site.model_fields)}")
    try:
        return Site.model_validate(values | dict(flags))
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        purpose = Site.model_fields[key].description
        raise InputError(f"bad {key} {problem['input']!r}: {problem['msg']}. {purpose}") from None


def limit_seconds(limit: str) -> int:
    days, _, clock = limit.rpartition("-")
    hours, minutes, seconds = map(int, clock.split(":"))
    return ((int(days or 0) * 24 + hours) * 60 + minutes) * 60 + seconds
