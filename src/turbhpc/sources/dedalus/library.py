"""The one place that imports Dedalus. Importing it starts MPI and sets up the root logger."""

from types import ModuleType

from turbhpc.errors import require


def load() -> ModuleType:
    """`dedalus.public`."""
    return require("dedalus.public", "dedalus")
