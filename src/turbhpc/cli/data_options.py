"""The flags that describe files which do not describe themselves: a study's [data] table."""

import argparse
import shlex
from typing import Any

from turbhpc.errors import InputError

# flag: (the study's key, a sample value, help). A sample with "=" makes a table, flag by flag.
_FLAGS = {
    "axes": ("axes", "t,z,y,x", "the stored order, slowest first; c for components, run for runs"),
    "field": ("fields", "u=vx,vy,vz", "a field and its variable, or a vector and its components"),
    "coord": ("coords", "t=tt", "the variable that holds an axis's points, or the times"),
    "periodic": ("periodic", "x,y", "all the periodic axes, or none"),
    "extent": ("extent", "x=0:4", "the ends of an axis with no stored points, or of its period"),
    "points": ("points", "z=gauss", "how points fill an extent: uniform, centred, gauss, lobatto"),
    "ghosts": ("ghosts", "z=3", "ghost cells at each end of one axis; a bare number for all axes"),
    "momentum": ("momentum", "u=rho", "a field that is stored multiplied by a density"),
    "dt": ("dt", "STEP", "the time between frames, where none is stored"),
    "shape": ("shape", "NZ,NY,NX", "the shape of an array in raw binary, slowest first"),
    "dtype": ("dtype", "TYPE", "the numbers in raw binary: float32, float64, '>f4' ..."),
}


def add_data_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data that does not describe itself")
    for flag, (_, sample, purpose) in _FLAGS.items():
        action = "append" if "=" in sample else "store"
        group.add_argument(f"--{flag}", action=action, metavar=sample, help=purpose)
    group.add_argument(
        "--allow-zeros", action="store_true", help="regions of exact zeros are real, not unwritten"
    )


def data_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Options for `study_from`."""
    options: dict[str, Any] = {"data.allow_zeros": True} if arguments.allow_zeros else {}
    for flag, (key, _, _) in _FLAGS.items():
        value = getattr(arguments, flag)
        if value is not None:
            options[f"data.{key}"] = _table(flag, value) if isinstance(value, list) else value
    return options


def data_flags(arguments: argparse.Namespace) -> list[str]:
    """The same flags again, quoted for a shell."""
    flags = ["--allow-zeros"] * arguments.allow_zeros
    for flag in _FLAGS:
        value = getattr(arguments, flag) or []
        flags += [
            f"--{flag} {shlex.quote(v)}" for v in (value if isinstance(value, list) else [value])
        ]
    return flags


def _table(flag: str, texts: list[str]) -> dict[str, str] | str:
    if flag == "ghosts" and len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    table = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals and flag != "field":
            raise InputError(f"--{flag} takes a value such as {_FLAGS[flag][1]}, not '{text}'")
        if name in table:
            raise InputError(f"--{flag} names '{name}' twice")
        if "." in name:
            raise InputError(f"--{flag}: '{name}' cannot be a name; use letters, digits and _")
        table[name] = value if equals else name
    return table
