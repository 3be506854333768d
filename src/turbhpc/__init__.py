"""In-situ discovery of governing equations and subgrid closures from turbulence simulations."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turbhpc.errors import InputError, TurbhpcError
    from turbhpc.les.terms import couple
    from turbhpc.pipeline.root_rank import split
    from turbhpc.pipeline.summarise import open_run
    from turbhpc.results.result import Result
    from turbhpc.sources.analyze import analyze
    from turbhpc.sources.dedalus.attachment import attach

__version__ = "0.1.0.dev0"
__all__ = [
    "InputError",
    "Result",
    "TurbhpcError",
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
    "couple": "les.terms",
    "open_run": "pipeline.summarise",
    "split": "pipeline.root_rank",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'turbhpc' has no attribute '{name}'")
    return getattr(importlib.import_module(f"turbhpc.{_HOMES[name]}"), name)
