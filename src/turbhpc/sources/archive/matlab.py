"""MATLAB files. Arrays keep the shape that MATLAB shows, whatever the file's version."""

import dataclasses
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from scipy.io import matlab

from turbhpc.sources.archive import hdf5
from turbhpc.sources.archive.catalog import Catalog, Slices, Variable, kept
from turbhpc.study.data import DataSettings

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_NUMERIC = {"double": "float64", "single": "float32", **{name: name for name in _INTEGERS}}


def open_catalog(path: Path, settings: DataSettings) -> Catalog:
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            stored = hdf5.describe(path, file).variables
        variables = {name: _reversed(each) for name, each in stored.items() if _is_numeric(each)}
        return Catalog(str(path), variables)
    try:
        listing = matlab.whosmat(str(path))
    except (matlab.MatReadError, IndexError) as error:
        raise ValueError(error) from error
    variables = {
        name: Variable(shape, np.dtype(_NUMERIC[kind]), partial(_read, path, name))
        for name, shape, kind in listing
        if kind in _NUMERIC
    }
    return Catalog(str(path), variables)


def _load(path: Path, name: str) -> np.ndarray:
    return matlab.loadmat(str(path), variable_names=[name])[name]


def _read(path: Path, name: str, region: Slices) -> np.ndarray:
    return kept(_load, path, name)[region]


def _is_numeric(variable: Variable) -> bool:
    kind = variable.attributes.get("MATLAB_class", "double")
    kind = kind.decode() if isinstance(kind, bytes) else kind
    return kind in _NUMERIC and "MATLAB_empty" not in variable.attributes


def _reversed(stored: Variable) -> Variable:
    """Version 7.3 is HDF5, with the dimensions reversed and complex numbers as pairs."""
    is_complex = stored.dtype.names == ("real", "imag")

    def read(region: Slices) -> np.ndarray:
        values = stored.read(region[::-1]).T
        return values["real"] + 1j * values["imag"] if is_complex else values

    return dataclasses.replace(
        stored,
        shape=stored.shape[::-1],
        dtype=np.dtype(complex) if is_complex else stored.dtype,
        read=read,
        check=lambda region: stored.check(region[::-1]),
        fortran_order=True,
    )
