"""In-situ discovery of governing equations and subgrid closures from turbulence simulations."""

import importlib
from typing import TYPE_CHECKING, Any

from turbhpc.version import __version__

if TYPE_CHECKING:
    from turbhpc.coupling.terms import couple
    from turbhpc.errors import InputError, TurbhpcError
    from turbhpc.pipeline.root_rank import split
    from turbhpc.results.result import Result
    from turbhpc.runs.summarise import open_run
    from turbhpc.sources.analyze import analyze
    from turbhpc.sources.dedalus.attachment import attach

__all__ = [
    "InputError",
    "Result",
    "TurbhpcError",
    "__version__",
    "analyze",
    "attach",
    "couple",
    "open_run",
    "split",
]

# Loaded on first use, so that `turbhpc --help` does not wait for numba or HDF5.
_HOMES = {
    "InputError": "errors",
    "Result": "results.result",
    "TurbhpcError": "errors",
    "analyze": "sources.analyze",
    "attach": "sources.dedalus.attachment",
    "couple": "coupling.terms",
    "open_run": "runs.summarise",
    "split": "pipeline.root_rank",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'turbhpc' has no attribute '{name}'")
    return getattr(importlib.import_module(f"turbhpc.{_HOMES[name]}"), name)
