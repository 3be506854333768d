"""A run's final state, for starting another: one file that does not depend on the ranks.

The file is one line of JSON, then the spectral coefficients of p, T or s, and the components of u,
as one C-ordered array of little-endian doubles. A coefficient means the same on every grid.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from turbhpc.errors import InputError
from turbhpc.parallel import Ranks
from turbhpc.pipeline.checkpoint import checksum_of, write_arrays
from turbhpc.sources.dedalus.restart import coefficient_spread
from turbhpc.study.case import CaseSettings

FORMAT = 1
STATE_FILE = "state.bin"

_DTYPE = np.dtype("<f8")
_LONGEST_HEADER = 1 << 16


def save_state(solver: Any, case: CaseSettings, folder: Path) -> None:
    """Each rank writes its own coefficients. The file appears only once it is complete."""
    ranks = Ranks(solver.dist.comm)
    facts = {"format": FORMAT, "time": solver.sim_time, "case": case.model_dump()}
    header = json.dumps(facts).encode() + b"\n"
    spreads = [coefficient_spread(field.domain, field["c"]) for field in solver.state[:3]]
    write_arrays(ranks, folder / STATE_FILE, header, spreads, checksum_of(ranks, spreads))


@dataclass(frozen=True)
class SavedState:
    path: Path
    offset: int
    grid: tuple[int, ...]
    aspect: float
    time: float

    @classmethod
    def to_start(cls, case: CaseSettings) -> "SavedState | None":
        """The state that `case.start_from` names, checked against the case."""
        if case.start_from is None:
            return None
        saved = cls.open(Path(case.start_from))
        if len(saved.grid) != len(case.grid):
            raise InputError(
                f"case.start_from: '{case.start_from}' is {len(saved.grid)}D, "
                f"so case.grid needs {len(saved.grid)} sizes"
            )
        if not math.isclose(saved.aspect, case.aspect):
            raise InputError(
                f"case.start_from: '{case.start_from}' has aspect {saved.aspect}, "
                f"not {case.aspect}; set case.aspect={saved.aspect}"
            )
        return saved

    @classmethod
    def open(cls, folder: Path) -> "SavedState":
        path = folder / STATE_FILE
        try:
            with path.open("rb") as file:
                header = file.readline(_LONGEST_HEADER)
            facts = json.loads(header)
            if facts["format"] > FORMAT:
                raise InputError(
                    f"'{path}' has format {facts['format']}; this turbhpc reads up to {FORMAT}"
                )
            case = facts["case"]
            saved = cls(path, len(header), tuple(case["grid"]), case["aspect"], facts["time"])
            expected = saved.offset + math.prod(_shape(saved.grid)) * _DTYPE.itemsize
        except OSError as error:
            raise InputError(
                f"case.start_from: cannot read '{path}' ({error.strerror}); "
                "name the folder of a run that had case.save_state = true"
            ) from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"case.start_from: '{path}' is not a state saved by turbhpc") from None
        size = path.stat().st_size
        if size != expected:
            raise InputError(f"case.start_from: '{path}' is damaged: {size} bytes, not {expected}")
        return saved

    def coefficients(self) -> np.ndarray:
        """Those of p, T or s, and each component of u. They are read as they are used."""
        return np.memmap(self.path, _DTYPE, "r", self.offset, _shape(self.grid))

    def load_into(self, solver: Any) -> None:
        """Each rank reads its own modes. Those that the saved grid lacks are zero."""
        for block, component in zip(_coefficients(solver), self.coefficients(), strict=True):
            shared = component[_own_modes(solver)]
            block[...] = 0
            block[tuple(map(slice, shared.shape))] = shared


def _shape(grid: tuple[int, ...]) -> tuple[int, ...]:
    return (2 + len(grid), *grid)


def _coefficients(solver: Any) -> Iterator[np.ndarray]:
    p, T, u = solver.state[:3]
    yield from (p["c"], T["c"], *u["c"])


def _own_modes(solver: Any) -> tuple[slice, ...]:
    return solver.dist.coeff_layout.slices(solver.state[0].domain, scales=1)
