"""ADIOS2 BP files. Their steps become a leading dimension t."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from turbhpc.errors import InputError
from turbhpc.sources.adios_library import Layout, Session, cause
from turbhpc.sources.archive.adios_blocks import (
    Coverage,
    is_coordinate,
    own_attributes,
    stated_periodic,
    states_time_axis,
)
from turbhpc.sources.archive.adios_index import check_metadata
from turbhpc.sources.archive.catalog import Catalog, Slices, Variable, kept
from turbhpc.study.data import TIME, DataSettings

# The file is taken as it stands, and ranks fill the cores already.
_PARAMETERS = {"OpenTimeoutSecs": "0", "Threads": "1"}


def open_catalog(path: Path, settings: DataSettings) -> Catalog:
    if path.is_dir():
        check_metadata(path)
    with _reading(path) as session:
        layouts, attributes = session.layouts(), session.attributes()
        steps = _steps_by_variable(path, layouts, session.steps)
    if not layouts:
        raise InputError(f"'{path}' holds no finished step with a global array")
    largest = max(math.prod(layout.shape) for layout in layouts.values())
    fields = [name for name, layout in layouts.items() if math.prod(layout.shape) == largest]
    frames = sorted({step for name in fields for step in steps[name]})
    variables = {}
    for name, layout in layouts.items():
        stored = _Stored(path, name, layout.shape, steps[name])
        own = own_attributes(name, attributes)
        if is_coordinate(name, layout.shape, settings):
            series = _Series(stored, list(steps[name]))
            variables[name] = Variable(
                layout.shape, layout.dtype, series.read_steady, (), own, series.check_steady
            )
        elif _has_time_axis(layout, name in fields, len(frames), settings):
            series = _Series(stored, frames)
            shape, dims = (len(frames), *layout.shape), (TIME, *[""] * len(layout.shape))
            variables[name] = Variable(shape, layout.dtype, series.read, dims, own, series.check)
        else:
            series = _Series(stored, frames if frames[0] in steps[name] else list(steps[name]))
            variables[name] = Variable(
                layout.shape, layout.dtype, series.read_first, (), own, series.check_first
            )
    return Catalog(str(path), variables, attributes, periodic=stated_periodic(attributes))


def _has_time_axis(layout: Layout, is_field: bool, frames: int, settings: DataSettings) -> bool:
    if frames == 1:
        return states_time_axis(layout.shape, settings)
    # Something that is written once among many steps is a constant.
    return layout.steps > 1 or (is_field and frames == 2)


class _UnreadableError(InputError, OSError):
    """Whether it comes of opening or of reading, the caller adds the file's name."""


class _File(Session):
    def __init__(self, path: Path, random_access: bool = True) -> None:
        super().__init__(str(path), "File", _PARAMETERS, random_access)

    def __del__(self) -> None:
        self.close()


@contextmanager
def _reading(path: Path) -> Iterator[Session]:
    try:
        yield kept(_File, path)
    except RuntimeError as error:
        kept.cache_clear()  # The engine would repeat the failed read with every later one.
        raise _UnreadableError(f"a part is missing or cut short ({cause(error)})") from error


def _steps_by_variable(
    path: Path, layouts: dict[str, Layout], count: int
) -> dict[str, dict[int, int]]:
    """For each variable, the steps that hold it, and the position of each among those."""
    if all(layout.steps == count for layout in layouts.values()):
        return dict.fromkeys(layouts, {step: step for step in range(count)})  # noqa: RUF024
    # Random access closes up the steps that a variable misses, which would shift it in time.
    steps: dict[str, dict[int, int]] = {name: {} for name in layouts}
    with closing(_File(path, random_access=False)) as session:
        for step in range(count):
            if (status := session.begin_step(0)) != "OK":
                raise RuntimeError(f"step {step} of {count} gives {status}")
            for name in session.layouts().keys() & steps.keys():
                steps[name][step] = len(steps[name])
            session.end_step()
    return steps


@dataclass(frozen=True, eq=False)
class _Stored:
    path: Path
    name: str
    shape: tuple[int, ...]
    positions: dict[int, int]

    def read(self, step: int, region: Slices) -> np.ndarray:
        with _reading(self.path) as session:
            return session.get(self.name, region, self.positions[step])

    def check(self, step: int, region: Slices) -> None:
        if step not in self.positions:
            raise InputError(f"it was never written in step {step}")
        if self.shape:
            _coverage(self, step).check(region)


@lru_cache(maxsize=256)
def _coverage(stored: _Stored, step: int) -> Coverage:
    position = stored.positions[step]
    with _reading(stored.path) as session:
        if (shape := session.shape(stored.name, position)) != stored.shape:
            raise InputError(f"its shape changes from {stored.shape} to {shape} in step {step}")
        return Coverage(shape, session.blocks(stored.name, step, position))


@dataclass(frozen=True)
class _Series:
    """A variable over some steps: along t, as one that must not change, or in the first alone."""

    stored: _Stored
    steps: Sequence[int]

    def read(self, region: Slices) -> np.ndarray:
        parts = [self.stored.read(step, region[1:]) for step in self.steps[region[0]]]
        return parts[0][None] if len(parts) == 1 else np.stack(parts)

    def check(self, region: Slices) -> None:
        for step in self.steps[region[0]]:
            self.stored.check(step, region[1:])

    def read_steady(self, region: Slices) -> np.ndarray:
        values = self.read((slice(None), *region))
        if (values != values[0]).any():
            raise InputError("they change from step to step, and the grid must stay fixed")
        return values[0]

    def check_steady(self, region: Slices) -> None:
        self.check((slice(None), *region))

    def read_first(self, region: Slices) -> np.ndarray:
        return self.stored.read(self.steps[0], region)

    def check_first(self, region: Slices) -> None:
        self.stored.check(self.steps[0], region)
