"""`turbhpc job`: fill in a SLURM script for a study and a site."""

import argparse
import shlex
import sys
from pathlib import Path
from typing import get_origin

from turbhpc.cli.data_options import add_data_options, data_flags, data_options
from turbhpc.cli.options import add_set_option
from turbhpc.errors import InputError
from turbhpc.jobs.doctor import srun_command
from turbhpc.jobs.site import Site, load_site
from turbhpc.jobs.templates import TEMPLATES, Value, render, split_command
from turbhpc.parallel import Ranks
from turbhpc.study import load_study
from turbhpc.study.loading import built_in_names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "template", choices=TEMPLATES, metavar="TEMPLATE", help=", ".join(TEMPLATES)
    )
    parser.add_argument("paths", nargs="*", metavar="PATH", help="posthoc: the data")
    parser.add_argument("--study", metavar="STUDY", help="default: the template's")
    add_set_option(parser)
    parser.add_argument("-o", "--output", dest="folder", metavar="RUN", help="the run's folder")
    parser.add_argument("--write", metavar="FILE", help="default: print the script")
    parser.add_argument("--rayleigh", metavar="1e6,1e8", help="sweep: the Rayleigh numbers")
    parser.add_argument("--writer", metavar="COMMAND", help="stream: the simulation")
    parser.add_argument("--readers", type=int, metavar="N", help="stream: turbhpc's ranks a node")
    site = parser.add_argument_group("the site")
    site.add_argument("--site", metavar="FILE", help="a TOML file with any of these as keys")
    for key, field in Site.model_fields.items():
        action = "append" if get_origin(field.annotation) is tuple else "store"
        site.add_argument(f"--{key.replace('_', '-')}", action=action, help=field.description)
    add_data_options(parser)


def run(arguments: argparse.Namespace, ranks: Ranks) -> None:
    ranks.on_leader(lambda: _write(arguments))


def _write(arguments: argparse.Namespace) -> None:
    variables = _variables(arguments)
    _check_study(arguments, {**TEMPLATES[arguments.template].variables, **variables})
    options = [f"--set={assignment}" for assignment in arguments.set]
    options += ["=".join(shlex.split(flag)) for flag in data_flags(arguments)]
    script = render(arguments.template, _site(arguments), variables, options)
    if arguments.write is None:
        print(script, end="")
        return
    try:
        with open(arguments.write, "x", encoding="utf-8", errors="surrogateescape") as file:
            file.write(script)
    except OSError as error:
        raise InputError(f"cannot write '{arguments.write}': {error.strerror}") from None
    print(f"Wrote {arguments.write}. Submit it with: sbatch {shlex.quote(arguments.write)}")


def _site(arguments: argparse.Namespace) -> Site:
    flags = {key: getattr(arguments, key) for key in Site.model_fields}
    site = load_site(arguments.site, {k: value for k, value in flags.items() if value is not None})
    if site.python is not None:  # Its MPI may not be ours.
        return site
    launcher = site.launcher or srun_command()
    return site.model_copy(update={"python": sys.executable, "launcher": launcher})


def _variables(arguments: argparse.Namespace) -> dict[str, Value]:
    """Paths become absolute, so that the script can be submitted from anywhere."""
    study = arguments.study
    given = {
        "--study": ("study", study if study in built_in_names() else _absolute(study)),
        "-o": ("run", _absolute(arguments.folder)),
        "PATH": ("paths", [_absolute(path) for path in arguments.paths] or None),
        "--rayleigh": ("rayleighs", arguments.rayleigh and arguments.rayleigh.split(",")),
        "--writer": ("writer", arguments.writer and split_command(arguments.writer)),
        "--readers": ("readers_per_node", arguments.readers),
    }
    variables = {}
    for flag, (name, value) in given.items():
        if value is not None:
            if name not in TEMPLATES[arguments.template].variables:
                raise InputError(f"{flag} does not apply to the template {arguments.template}")
            variables[name] = value
    if arguments.readers is not None and arguments.readers < 1:
        raise InputError("--readers must be 1 or more")
    return variables


def _absolute(path: str | None) -> str | None:
    return None if path is None else str(Path(path).absolute())


def _check_study(arguments: argparse.Namespace, variables: dict[str, Value]) -> None:
    """A mistake should not have to wait in the queue to be found."""
    description = data_options(arguments)
    if description and arguments.template not in ("posthoc", "stream"):
        raise InputError("the flags that describe data apply only to posthoc and stream")
    source = str(variables["study"]) if "study" in variables else None
    study = load_study(source, arguments.set, description)
    rayleighs = variables.get("rayleighs")
    for rayleigh in rayleighs if isinstance(rayleighs, list) else []:
        load_study(study, [f"case.rayleigh={rayleigh}"])
    if arguments.template == "stream" and study.stream.name is None:
        raise InputError("the study names no stream; add --set stream.name=NAME")
    if "simulate" in TEMPLATES[arguments.template].bodies:
        from turbhpc.cases.run import check_case, completed

        if study.stream.name is not None:
            raise InputError("the study reads a stream; use the template stream")
        # The run to start from may itself still be in the queue.
        check_case(completed(load_study(study, (), {"case.start_from": None})))
