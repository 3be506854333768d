"""The one place that imports ADIOS2, and an open file or stream in plain Python terms."""

import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from turbhpc.errors import InputError, require
from turbhpc.grid.domain import Box
from turbhpc.parallel import Ranks

_NUMBERS = {
    "float": "float32",
    "double": "float64",
    "float complex": "complex64",
    "double complex": "complex128",
    **{f"{sign}int{n}_t": f"{sign}int{n}" for sign in ("", "u") for n in (8, 16, 32, 64)},
}


@cache
def load() -> ModuleType:
    """`adios2.bindings`. Its package would import torch and CuPy, at 200 MB a rank."""
    hidden = [name for name in ("torch", "cupy") if name not in sys.modules]
    modules: dict[str, Any] = sys.modules
    modules.update(dict.fromkeys(hidden))
    try:
        return require("adios2.bindings", "adios2")
    finally:
        for name in hidden:
            del modules[name]


def cause(error: Exception) -> str:
    """An ADIOS2 exception without its colours, date and call path."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error)).strip().splitlines() or [""]
    return text[0].rpartition("> : ")[2]


class Layout(NamedTuple):
    """A global array or a single value. `shape` is in C order, whichever language wrote it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    steps: int


class Session:
    """A file or a stream, open for reading. ADIOS2's failures are RuntimeErrors.

    A `position` counts the steps that hold a variable. It is None in a step that has been begun.
    """

    def __init__(
        self,
        name: str,
        engine: str,
        parameters: Mapping[str, str],
        random_access: bool = False,
        ranks: Ranks | None = None,
    ) -> None:
        library = load()
        self._engine: Any = None
        self._unfilled: list[np.ndarray] = []
        comm = [ranks.comm] if ranks and ranks.size > 1 else []
        if comm and not library.is_built_with_mpi:
            raise InputError(
                "this ADIOS2 was built without MPI, as PyPI's is, so only one rank can read a "
                "stream; run on one rank, or use the environment of hpc/run"
            )
        self._adios = library.ADIOS(*comm)
        self._io = self._adios.DeclareIO("turbhpc")
        self._io.SetEngine(engine)
        self._io.SetParameters(dict(parameters))
        if engine == "File":
            # At the end of a truncated file the default library waits for more, even for ever.
            self._io.AddTransport("File", {"Library": "stdio"})
        mode = library.Mode.ReadRandomAccess if random_access else library.Mode.Read
        self._engine = self._io.Open(name, mode)

    def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            with suppress(RuntimeError):  # All that was read stands, even if the writer has gone.
                engine.Close()

    def begin_step(self, seconds: float) -> str:
        """OK, NotReady, EndOfStream or OtherError."""
        return self._engine.BeginStep(load().StepMode.Read, seconds).name

    def end_step(self) -> None:
        self._engine.EndStep()

    @property
    def current_step(self) -> int:
        return self._engine.CurrentStep()

    @property
    def steps(self) -> int:
        return self._engine.Steps()

    def layouts(self) -> dict[str, Layout]:
        """The numeric variables, except arrays that have no place in a global one."""
        found = {}
        for name, facts in self._io.AvailableVariables().items():
            shape = _integers(facts["Shape"])
            if facts["Type"] in _NUMBERS and (shape or facts["SingleValue"] == "true"):
                dtype = np.dtype(_NUMBERS[facts["Type"]])
                found[name] = Layout(shape, dtype, int(facts["AvailableStepsCount"]))
        return found

    def attributes(self) -> dict[str, Any]:
        """Numbers as arrays. A list of texts is joined by commas."""
        found = {}
        for name, facts in self._io.AvailableAttributes().items():
            attribute = self._io.InquireAttribute(name)
            is_text = facts["Type"] == "string"
            found[name] = ",".join(attribute.DataString()) if is_text else attribute.Data()
        return found

    def shape(self, name: str, position: int) -> tuple[int, ...]:
        variable = self._io.InquireVariable(name)
        variable.SetStepSelection([position, 1])
        return tuple(variable.Shape())

    def blocks(self, name: str, step: int, position: int | None = None) -> list[Box]:
        """The boxes that were written."""
        # BP5 counts the steps that hold the variable here, and the older formats count them all.
        at = position if position is not None and self._engine.Type() == "BP5Reader" else step
        return [
            tuple(
                range(start, start + count)
                for start, count in zip(_integers(b["Start"]), _integers(b["Count"]), strict=True)
            )
            for b in self._engine.BlocksInfo(name, at)
        ]

    def get(self, name: str, region: tuple[slice, ...], position: int | None = None) -> np.ndarray:
        variable = self._io.InquireVariable(name)
        counts = [part.stop - part.start for part in region]
        if region:
            variable.SetSelection([[part.start for part in region], counts])
        if position is not None:
            variable.SetStepSelection([position, 1])
        values = np.zeros(counts, _NUMBERS[variable.Type()])
        if values.size:
            self._unfilled.append(values)  # After a failure, ADIOS2 tries again when it closes.
            self._engine.Get(variable, values.reshape(-1), load().Mode.Sync)
            self._unfilled.pop()
        return values


def _integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))
