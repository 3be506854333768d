"""MATLAB files. Arrays keep the shape that MATLAB shows, whatever the file's version."""

import dataclasses
import struct
import zlib
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from scipy.io import matlab

from turbhpc.sources.archive import hdf5
from turbhpc.sources.archive.catalog import Catalog, Slices, Variable, kept
from turbhpc.study.data import DataSettings

_COMPRESSED, _COMPLEX = 15, 0x800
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
        imaginary = _complex_flags(path, [name for name, _, _ in listing])
    except (matlab.MatReadError, IndexError, struct.error) as error:
        raise ValueError(error) from error
    variables = {}
    for (name, shape, kind), is_complex in zip(listing, imaginary, strict=True):
        if kind in _NUMERIC:
            dtype = np.result_type(_NUMERIC[kind], *[np.complex64] * is_complex)
            variables[name] = Variable(shape, dtype, partial(_read, path, name))
    return Catalog(str(path), variables)


def _complex_flags(path: Path, names: list[str]) -> list[bool]:
    """SciPy's listing leaves this out, so look at the flags that each stored array begins with."""
    # Version 4 has no flags, and its files are small.
    if matlab.matfile_version(str(path))[0] == 0:
        return [np.iscomplexobj(kept(_load, path, name)) for name in names]
    flags = []
    with open(path, "rb") as file:
        order = "<" if file.read(128).endswith(b"IM") else ">"
        for _ in names:
            start, head = file.tell(), file.read(4096)
            kind, size = struct.unpack_from(f"{order}II", head)
            if kind == _COMPRESSED:
                head = zlib.decompressobj().decompress(head[8:], 20)
            flags.append(bool(struct.unpack_from(f"{order}I", head, 16)[0] & _COMPLEX))
            file.seek(start + 8 + size)
    return flags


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
