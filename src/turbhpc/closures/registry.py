"""Closures by the name that `--model` takes."""

import importlib
from collections.abc import Sequence

from turbhpc.closures.classical import baselines
from turbhpc.closures.formulas.discovered import discovered_closures
from turbhpc.closures.interface import Closure
from turbhpc.closures.invariant import Invariant
from turbhpc.closures.solar import solar_networks
from turbhpc.closures.spectral import SpectralInvariant
from turbhpc.errors import InputError, suggestion

DEFAULT = "invariant"


def key(closure: Closure) -> str:
    return "-".join([closure.name, *closure.variant.split()])


def known_closures(plugins: Sequence[str] = ()) -> dict[str, Closure]:
    # A coarse run has no fine derivatives, so that baseline cannot be saved and applied.
    classical = [closure for closure in baselines() if closure.variant != "fine derivatives"]
    ours = [Invariant(), Invariant("paper inputs"), SpectralInvariant()]
    closures = [*ours, *solar_networks(), *classical]
    known = {key(closure): closure for closure in [*closures, *discovered_closures()]}
    for module in plugins:
        for closure in _plugged_in(module):
            if known.setdefault(key(closure), closure) is not closure:
                raise InputError(f"closure.plugins: '{module}' reuses the name '{key(closure)}'")
    return known


def find_closure(name: str, plugins: Sequence[str] = ()) -> Closure:
    known = known_closures(plugins)
    if name not in known:
        raise InputError(
            f"no closure '{name}'{suggestion(name, known)}; one of your own needs closure.plugins"
        )
    return known[name]


def _plugged_in(module: str) -> Sequence[Closure]:
    try:
        closures = getattr(importlib.import_module(module), "CLOSURES", None)
    except (ImportError, TypeError, ValueError) as error:
        raise InputError(
            f"closure.plugins: cannot import '{module}' ({error}); give a module on PYTHONPATH"
        ) from error
    if not isinstance(closures, list | tuple) or not all(isinstance(c, Closure) for c in closures):
        raise InputError(f"closure.plugins: '{module}' needs CLOSURES, a list of Closure objects")
    return closures
