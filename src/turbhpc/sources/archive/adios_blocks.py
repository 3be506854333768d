"""What BP files and streams share: which cells were written, and what the attributes say."""

import bisect
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from turbhpc.errors import InputError
from turbhpc.grid.domain import Box
from turbhpc.sources.archive.arrays import axis_called
from turbhpc.sources.archive.catalog import Slices
from turbhpc.study.data import SPACE, TIME, DataSettings


class Coverage:
    """The cells that some block holds. ADIOS2 gives zeros for the others, without complaint."""

    def __init__(self, shape: Sequence[int], blocks: Sequence[Box]) -> None:
        # The blocks' faces cut the array into boxes, each of them written wholly or not at all.
        self._edges = [
            sorted({0, size}.union(*((box[axis].start, box[axis].stop) for box in blocks)))
            for axis, size in enumerate(shape)
        ]
        self._written = np.zeros([len(edges) - 1 for edges in self._edges], bool)
        for box in blocks:
            self._written[self._touched(box)] = True

    def _touched(self, region: Sequence[range | slice]) -> Slices:
        return tuple(
            slice(bisect.bisect_right(edges, part.start) - 1, bisect.bisect_left(edges, part.stop))
            for edges, part in zip(self._edges, region, strict=True)
        )

    def check(self, region: Slices) -> None:
        touched = self._touched(region)
        for hole in np.argwhere(~self._written[touched])[:1]:
            cells = ", ".join(
                f"{edges[part.start + at]}:{edges[part.start + at + 1]}"
                for edges, part, at in zip(self._edges, touched, hole, strict=True)
            )
            raise InputError(
                f"the cells [{cells}] (slowest axis first, from 0) were never written; "
                "a writing rank is missing, or its block is too small"
            )


def is_coordinate(name: str, shape: Sequence[int], settings: DataSettings) -> bool:
    stated = [variable for axis, variable in settings.coords.items() if axis != TIME]
    return len(shape) == 1 and (name in stated or axis_called(name) in SPACE)


def own_attributes(name: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """ADIOS2 calls the attributes of a variable VARIABLE/ATTRIBUTE."""
    prefix = f"{name}/"
    return {k.removeprefix(prefix): v for k, v in attributes.items() if k.startswith(prefix)}


def stated_periodic(attributes: Mapping[str, Any]) -> tuple[str, ...] | None:
    """The axes in an attribute such as periodic = "x,y" or "none". Other forms say nothing."""
    text = attributes.get("periodic")
    words = re.findall(r"\w+", text) if isinstance(text, str) else []
    if words == ["none"]:
        return ()
    return tuple(words) if words and set(words) <= set(SPACE) else None


def states_time_axis(shape: Sequence[int], settings: DataSettings) -> bool:
    """Whether --axes begins with a t that one step of this array lacks."""
    return settings.axes[:1] == (TIME,) and len(shape) == len(settings.axes) - 1 > 0
