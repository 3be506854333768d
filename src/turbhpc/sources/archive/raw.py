"""Raw binary of a stated shape: a bare stream, or Fortran's records with their length markers."""

import math
from pathlib import Path

import numpy as np

from turbhpc.errors import InputError
from turbhpc.sources.archive.catalog import Catalog, Variable, unsettled
from turbhpc.study.data import SPACE, DataSettings

_MARKER_BYTES = 4
# A misreading is called one if another reading is this many times smoother.
_SMOOTHER = 3.0


def open_catalog(path: Path, settings: DataSettings) -> Catalog:
    if not (settings.shape and settings.dtype and settings.axes):
        raise unsettled(
            f"'{path}' is taken to be raw binary, which needs --shape, --dtype and --axes. "
            "Fortran's u(nx,ny,nz) is --shape nz,ny,nx --axes z,y,x",
            *("--shape=SIZES", "--dtype=TYPE", "--axes=ORDER"),
        )
    try:
        dtype = np.dtype(settings.dtype)
    except TypeError:
        dtype = np.dtype(object)
    if dtype.kind not in "fciu":
        raise InputError(f"--dtype {settings.dtype} is not a number type such as float32 or '>f8'")
    # An axis that --shape leaves out is the slowest, and as long as the file allows.
    variable = _layout(path, settings.shape, dtype, len(settings.axes) > len(settings.shape))
    _check_reading(path, variable, settings)
    return Catalog(str(path), {path.name if path.suffix[1:].isdigit() else path.stem: variable})


def _layout(path: Path, shape: tuple[int, ...], dtype: np.dtype, repeats: bool) -> Variable:
    size = path.stat().st_size
    marker = np.dtype(f"{dtype.str[0].replace('|', '=')}u{_MARKER_BYTES}")
    first = np.fromfile(path, marker, 1)
    # Each record holds shape[split:]. With no split there are no records.
    for split in [*range(len(shape)), None]:
        record = math.prod(shape[split:]) * dtype.itemsize
        if split is not None and record not in first:
            continue
        padded = record + 2 * _MARKER_BYTES * (split is not None)
        outer = shape[: split or 0]
        count, rest = divmod(size, math.prod(outer) * padded)
        if not rest and (count == 1 or (repeats and count)):
            outer = (count,) * repeats + outer
            strides = _strides(outer, padded) + _strides(shape[split:], dtype.itemsize)
            offset = (padded - record) // 2
            return Variable.mapping(path, outer + shape[split:], dtype, offset, strides)
    expected = math.prod(shape) * dtype.itemsize
    raise InputError(
        f"'{path}' has {size} bytes, but --shape {','.join(map(str, shape))} of {dtype} takes "
        f"{'a multiple of ' * repeats}{expected}, plus 8 for each Fortran record; the file is "
        "truncated, or --shape or --dtype is wrong (write '>f4' or '>f8' for big-endian)"
    )


def _strides(shape: tuple[int, ...], unit: int) -> tuple[int, ...]:
    return tuple(unit * math.prod(shape[at + 1 :]) for at in range(len(shape)))


def _check_reading(path: Path, variable: Variable, settings: DataSettings) -> None:
    """The size cannot tell a wrong byte order or a reversed shape, but both scramble the values."""
    count = next((n for n, role in enumerate(settings.axes[::-1]) if role not in SPACE), None)
    grid = variable.shape[len(variable.shape) - (len(settings.axes) if count is None else count) :]
    if not grid or min(grid) < 4:
        return
    leading = tuple(slice(size - 1, size) for size in variable.shape[: -len(grid)])
    planes = min(grid[0], -(-max(4 * math.prod(grid[:-1]), 2**14) // math.prod(grid[1:])) + 4)
    first = (grid[0] - planes) // 2 * (grid == grid[::-1])
    region = (*leading, slice(first, first + planes), *(slice(0, size) for size in grid[1:]))
    values = variable.read(region).reshape(planes, *grid[1:])
    stated = _roughness(values)
    if _SMOOTHER * _roughness(values.view(values.dtype.newbyteorder())) < stated:
        other = values.dtype.newbyteorder().str
        raise InputError(f"'{path}' looks scrambled as {values.dtype.str}; try --dtype '{other}'")
    plane = math.prod(grid[:-1])
    turned = values.ravel()[: values.size // plane * plane].reshape(-1, *grid[::-1][1:])
    if _SMOOTHER * _roughness(turned) < stated:
        raise InputError(
            f"'{path}' looks scrambled with the grid {grid} and smooth with {grid[::-1]}; --shape "
            "and --axes go slowest first, so Fortran's u(nx,ny,nz) is --shape nz,ny,nx --axes z,y,x"
        )


def _roughness(values: np.ndarray) -> float:
    """The mean size of second differences, relative to the values. Infinite for garbage."""
    with np.errstate(all="ignore"):
        real = values.real.astype(float)
        second = sum(np.abs(np.diff(real, 2, along)).mean() for along in range(real.ndim))
        roughness = second / (np.abs(real - real.mean()).mean() or 1.0)
    return float(roughness) if np.isfinite(roughness) else math.inf
