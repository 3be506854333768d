"""Checks on what training was asked for. In situ they run before the solver starts."""

import importlib.util
from collections.abc import Sequence
from typing import get_args

from turbhpc.closures.interface import Closure
from turbhpc.closures.network import Network
from turbhpc.closures.registry import find_closure
from turbhpc.closures.symmetry import vertical_axis
from turbhpc.errors import InputError, require
from turbhpc.grid.domain import Domain
from turbhpc.study import Study
from turbhpc.study.subgrid import FilterKind
from turbhpc.subgrid.filters import Filter
from turbhpc.subgrid.samples import table_name


def check_training(names: Sequence[str], domain: Domain, study: Study) -> list[Closure]:
    closures = [find_closure(name, study.closure.plugins) for name in dict.fromkeys(names)]
    vertical_axis(domain, study.closure.vertical)
    networks = any(isinstance(closure, Network) for closure in closures)
    for module in ("safetensors", "sklearn", *["torch"] * networks):
        if importlib.util.find_spec(module) is None:  # Worker ranks must not load them.
            require(module, "learn")
    return closures


def matching_tables(study: Study, tables: Sequence[str]) -> list[str]:
    """Every table that closure.filter, closure.width and closure.favre leave."""
    wanted = study.closure
    names = [
        table_name(Filter(kind, width), wanted.favre)
        for width in ([wanted.width] if wanted.width else study.subgrid.widths)
        for kind in ([wanted.filter] if wanted.filter else get_args(FilterKind))
    ]
    return [name for name in dict.fromkeys(names) if name in tables] or [
        chosen_table(study, tables)
    ]


def chosen_table(study: Study, tables: Sequence[str], what: str = "samples") -> str:
    wanted, sampled = study.closure, study.subgrid
    kind = wanted.filter or (sampled.filters[0] if sampled.filters else "block")
    name = table_name(Filter(kind, wanted.width or sampled.widths[0]), wanted.favre)
    if name not in tables:
        raise InputError(
            f"the run has no {what} of {name}, only of {', '.join(tables)}; "
            "choose with closure.filter, closure.width and closure.favre"
        )
    return name
