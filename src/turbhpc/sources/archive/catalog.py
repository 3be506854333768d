"""What a file holds, in its own terms. Each format's module fills in a Catalog and no more.

A format's module has one function, `open_catalog(path: Path, settings: DataSettings) -> Catalog`.
It opens the file read-only and reads no large array. `Archive` works out what the arrays mean.
"""

import atexit
import glob
import importlib
import mmap
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from turbhpc.errors import InputError
from turbhpc.grid.axes import Axis
from turbhpc.study.data import DataSettings

Slices = tuple[slice, ...]
"""One slice per dimension, each with an explicit start and stop inside the array, and no step."""

UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)
"""What libraries raise on a damaged file."""

_MAPPED_BYTES = 2**26
_MODULES = {
    ".bp": "adios_file",
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), "hdf5"),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), "netcdf"),
    ".mat": "matlab",
    **dict.fromkeys((".npy", ".npz", ".txt"), "numpy_files"),
    **dict.fromkeys((".bin", ".raw", ".dat"), "raw"),
}


@dataclass(frozen=True, eq=False)
class Variable:
    """One stored array. `shape` is in C order, slowest dimension first.

    `read` returns a hyperslab with every dimension kept; a view or a memory map is best. `check`
    raises InputError if any of a hyperslab was never written, without reading it. Their messages
    give the cause alone: the caller adds the file, the field and the time.

    `dims` is empty or names every dimension, with "" for an unknown one. A dimension of steps is
    "t". The variable that has a dimension's name holds its points.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Slices], np.ndarray]
    dims: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    check: Callable[[Slices], None] = lambda region: None
    fortran_order: bool = False
    """The first dimension is the fastest in the file after all."""

    @classmethod
    def holding(cls, values: Any, dims: tuple[str, ...] = ()) -> "Variable":
        """A variable over an array that is already in memory."""
        array = np.asarray(values)
        return cls(
            array.shape, array.dtype, array.__getitem__, dims, fortran_order=np.isfortran(array)
        )

    @classmethod
    def mapping(
        cls,
        path: Path,
        shape: tuple[int, ...],
        dtype: np.dtype,
        offset: int,
        strides: tuple[int, ...] | None = None,
    ) -> "Variable":
        """A variable over bytes of a file. Each read has its own map, whose pages go with it."""

        def read(region: Slices) -> np.ndarray:
            with open(path, "rb") as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            view = np.ndarray(shape, dtype, mapped, offset, strides)[region]
            low, high = np.lib.array_utils.byte_bounds(view)
            thin = high - low > max(_MAPPED_BYTES, 16 * view.nbytes)
            return (
                _copied_in_parts(view, mapped, 1 + (high - low) // _MAPPED_BYTES) if thin else view
            )

        return cls(shape, dtype, read, fortran_order=bool(strides and strides[0] < strides[-1]))

    def load(self) -> np.ndarray:
        region = tuple(slice(0, size) for size in self.shape)
        self.check(region)
        return np.asarray(self.read(region))


def _copied_in_parts(view: np.ndarray, mapped: mmap.mmap, count: int) -> np.ndarray:
    """A line through a cube touches every plane, and the system may map megabytes at each."""
    slowest = int(np.argmax(np.abs(view.strides) * (np.array(view.shape) > 1)))
    parts = []
    for part in np.array_split(view, count, slowest):
        parts.append(part.copy())
        mapped.madvise(mmap.MADV_DONTNEED)
    return np.concatenate(parts, slowest)


@dataclass(frozen=True, eq=False)
class Catalog:
    """One file, or one step of a stream. `source` names it in messages.

    Times come from a variable or an attribute called t or time, and the solver's step from one
    called timestep. An attribute `axes`, such as "z,y,x", gives the stored order of variables with
    no `dims`. `axes` holds, by dimension name, any axis that the format knows exactly.
    """

    source: str
    variables: Mapping[str, Variable]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    axes: Mapping[str, Axis] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What the user should know about how the file was read."""
    run: str | None = None
    """Shared by files known to come from one run. Otherwise the folder and the values decide."""
    stored_component_order: bool = False
    """Components follow the stored order of the axes, not x, y, z."""
    periodic: tuple[str, ...] | None = None
    """All the periodic axes, if the file states them. The settings overrule it."""
    initial_time: float | None = None
    """The time of a frame that was written before the solver's first step."""


class DamageError(InputError):
    """Stored values are missing or unusable. No description of the file will help."""


def unsettled(message: str, *flags: str) -> InputError:
    """An error that more flags would settle. `inspect` puts them in the command that it prints."""
    error = InputError(message)
    vars(error)["flags"] = flags
    return error


@lru_cache(maxsize=32)
def kept(load: Callable[..., Any], *arguments: Any) -> Any:
    """Open datasets and unpacked arrays, for the next read. `kept.cache_clear()` lets them go."""
    return load(*arguments)


# Once the interpreter takes its modules apart, ADIOS2 can no longer close a file.
atexit.register(kept.cache_clear)


def open_catalogs(paths: Iterable[str | os.PathLike[str]], settings: DataSettings) -> list[Catalog]:
    """The catalogs of the given files, and of the data files in the given folders."""
    kept.cache_clear()
    found = {file for path in paths for file in _files(Path(path), settings)}
    files = {_whole_set(file) for file in found}
    distinct = {file.resolve(): file for file in files}
    if not distinct:
        raise InputError("no file was given")
    return [_open(file, settings) for file in sorted(distinct.values(), key=natural_order)]


def natural_order(name: object) -> list[Any]:
    """A sort key that puts s2 before s10."""
    parts = re.split(r"(\d+)", str(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def rank_files(path: Path) -> list[Path]:
    """If this is one rank's file of a Dedalus set, NAME_s1_p0.h5, all those of that set."""
    match = re.fullmatch(r"(.*_s\d+_p)\d+\.h5", path.name)
    files = path.parent.glob(f"{glob.escape(match[1])}*.h5") if match else ()
    return sorted(files, key=natural_order)


def _whole_set(path: Path) -> Path:
    """The one file that stands for all the ranks' files."""
    if not re.search(r"_s\d+_p\d+\.h5$", path.name):
        return path
    joint = Path(os.path.normpath(path.parent / "..")) / f"{path.name.rpartition('_p')[0]}.h5"
    first = path.with_name(f"{path.name.rpartition('_p')[0]}_p0.h5")
    return next((file for file in (joint, first) if file.exists()), None) or rank_files(path)[0]


def _files(path: Path, settings: DataSettings) -> list[Path]:
    if not path.exists():
        raise InputError(f"'{path}' does not exist")
    if not path.is_dir() or path.suffix == ".bp":
        return [path]
    found = _search(path, settings)
    if not found:
        raw = [suffix for suffix, module in _MODULES.items() if module == "raw"]
        others = [suffix for suffix in _MODULES if suffix not in (*raw, ".txt")]
        raise InputError(
            f"the folder '{path}' holds no file ending in {', '.join(others)}; raw binary files "
            f"({', '.join(raw)}) count only with --shape, --dtype and --axes"
        )
    return found


def _search(folder: Path, settings: DataSettings) -> list[Path]:
    """The data files in a folder and below it. Text and raw files need a reason to count."""
    if (folder / "run.h5").exists() and (folder / "summary.json").exists():
        return []  # Our own output.
    found = []
    for entry in folder.iterdir():
        module = _MODULES.get(entry.suffix.lower())
        if entry.name.startswith("."):
            continue
        if entry.is_dir() and module != "adios_file":
            # Dedalus keeps the pieces of NAME.h5 in the folder NAME.
            if not entry.with_name(f"{entry.name}.h5").exists():
                found += _search(entry, settings)
        elif entry.suffix == ".txt":
            found += [entry] * (entry.stem in ("t", "x", "y", "z", *settings.coords.values()))
        elif module and (module != "raw" or settings.shape):
            found.append(entry)
    return found


def _open(path: Path, settings: DataSettings) -> Catalog:
    module = _MODULES.get(path.suffix.lower(), "raw" if settings.shape else None)
    if module is None:
        raise InputError(
            f"'{path}' does not end in {', '.join(_MODULES)}; "
            "if it is raw binary, give --shape, --dtype and --axes"
        )
    reader = importlib.import_module(f"turbhpc.sources.archive.{module}")
    try:
        return reader.open_catalog(path, settings)
    except UNREADABLE as error:
        raise InputError(f"cannot read '{path}', which may be truncated: {error}") from error
