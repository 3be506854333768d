"""NumPy's files, and columns of text for points and times. Nothing is ever unpickled."""

import math
import struct
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from turbhpc.errors import InputError
from turbhpc.sources.archive.catalog import Catalog, Variable, kept
from turbhpc.study.data import DataSettings

_PICKLED = "holds pickled Python objects, which are never loaded; save plain arrays instead"

Header = tuple[tuple[int, ...], bool, np.dtype]


def open_catalog(path: Path, settings: DataSettings) -> Catalog:
    suffix = path.suffix.lower()
    if suffix == ".txt":
        return Catalog(str(path), {path.stem: Variable.holding(np.loadtxt(path, ndmin=1))})
    if suffix == ".npz":
        return _open_archive(path)
    with open(path, "rb") as file:
        header = _header(file)
        if header[2].hasobject:
            raise InputError(f"'{path}' {_PICKLED}")
        return Catalog(str(path), {path.stem: _mapped(path, header, file.tell())})


def _header(file: IO[bytes]) -> Header:
    formats = np.lib.format
    major, _ = formats.read_magic(file)
    return (formats.read_array_header_1_0 if major == 1 else formats.read_array_header_2_0)(file)


def _mapped(path: Path, header: Header, offset: int) -> Variable:
    shape, fortran_order, dtype = header
    lacking = offset + math.prod(shape) * dtype.itemsize - path.stat().st_size
    if lacking > 0:
        raise ValueError(f"an array of shape {shape} lacks its last {lacking} bytes")
    strides = tuple(dtype.itemsize * math.prod(shape[:at]) for at in range(len(shape)))
    return Variable.mapping(path, shape, dtype, offset, strides if fortran_order else None)


def _open_archive(path: Path) -> Catalog:
    variables, notes = {}, []
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                header, offset = _header(file), file.tell()
            if header[2].hasobject:
                notes.append(f"'{name}' in '{path}' {_PICKLED}")
            elif member.compress_type == zipfile.ZIP_STORED:
                variables[name] = _mapped(path, header, _data_offset(path, member) + offset)
            else:
                variables[name] = _compressed(path, name, header)
    if notes and not any(len(variable.shape) > 1 for variable in variables.values()):
        raise InputError(notes[0])
    return Catalog(str(path), variables, notes=tuple(notes))


def _data_offset(path: Path, member: zipfile.ZipInfo) -> int:
    """A member follows a header of 30 bytes, which ends with the lengths of two more fields."""
    with open(path, "rb") as file:
        file.seek(member.header_offset + 26)
        return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))


def _compressed(path: Path, name: str, header: Header) -> Variable:
    return Variable(header[0], header[2], lambda region: kept(_load, path, name)[region])


def _load(path: Path, name: str) -> np.ndarray:
    with np.load(path, allow_pickle=False) as archive:
        return archive[name]
