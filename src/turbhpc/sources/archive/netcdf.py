"""NetCDF. Version 4 is HDF5; the classic formats need the netCDF4 package."""

import mmap
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from turbhpc.errors import InputError, require
from turbhpc.sources.archive import hdf5
from turbhpc.sources.archive.catalog import Catalog, Slices, Variable, kept
from turbhpc.sources.archive.packing import unpacked
from turbhpc.study.data import DataSettings


def open_catalog(path: Path, settings: DataSettings) -> Catalog:
    if h5py.is_hdf5(path):
        return hdf5.open_catalog(path, settings)
    fills = require("netCDF4", "netcdf").default_fillvals
    with _open(path) as file:
        variables = {
            name: unpacked(
                Variable(
                    stored.shape,
                    stored.dtype,
                    partial(_read, path, name),
                    stored.dimensions,
                    vars(stored),
                    partial(_check, path, name),
                ),
                fill=fills[stored.dtype.str[1:]],
            )
            for name, stored in file.variables.items()
        }
        return Catalog(str(path), variables, vars(file))


def _open(path: Path, **options: Any) -> Any:
    file = require("netCDF4", "netcdf").Dataset(path, "r", **options)
    file.set_auto_maskandscale(False)
    return file


def _open_in_memory(path: Path) -> Any:
    with open(path, "rb") as file:
        return _open(path, memory=mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _read(path: Path, name: str, region: Slices) -> np.ndarray:
    return np.asarray(kept(_open, path)[name][region])


def _check(path: Path, name: str, region: Slices) -> None:
    """From disk, the library reads zeros past the end of a file. From memory, it fails."""
    try:
        kept(_open_in_memory, path)[name][tuple(slice(p.stop - 1, p.stop) for p in region)]
    except RuntimeError:
        raise InputError("the file is truncated") from None
