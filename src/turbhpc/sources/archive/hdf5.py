"""HDF5 files, NetCDF-4 among them. HDF5 reads what was never written as zeros, so we look first."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from turbhpc.errors import InputError
from turbhpc.grid.domain import box_slices
from turbhpc.sources.archive.arrays import axis_called
from turbhpc.sources.archive.catalog import Catalog, Slices, Variable, kept, rank_files
from turbhpc.sources.archive.packing import unpacked
from turbhpc.study.data import DataSettings

_BARE_DIMENSION = b"This is a netCDF dimension but not a netCDF variable"
_BOOKKEEPING = ("DIMENSION_LIST", "REFERENCE_LIST")


class Piece(NamedTuple):
    """A part of an array that lives in another file. `variable` is None if that is missing."""

    place: tuple[range, ...]
    path: Path
    variable: Variable | None


def open_catalog(path: Path, settings: DataSettings) -> Catalog:
    with h5py.File(path, "r") as file:
        if "tasks" in file and "scales/sim_time" in file:
            from turbhpc.sources.archive.dedalus_output import describe_set

            return describe_set(path, file, settings)
        if list(file) == ["tasks"] and rank_files(path):
            raise InputError(
                f"'{path}' is one rank's part of a Dedalus set; the set's own file "
                f"'{path.parent}.h5', which has the grid and the times, is missing"
            )
        return describe(path, file)


def describe(path: Path, file: h5py.File) -> Catalog:
    variables, attributes = {}, attributes_of(file)

    def visit(name: str, item: Any) -> None:
        own = attributes_of(item)
        attributes.update({f"{name}/{key}": value for key, value in own.items()})
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            label = own.get("NAME")
            if not (isinstance(label, bytes) and label.startswith(_BARE_DIMENSION)):
                variable = dataset_variable(path, item)
                variables[name] = unpacked(
                    dataclasses.replace(variable, dims=_dimensions(item), attributes=own),
                    fill=item.fillvalue if item.dtype.kind in "fiu" else 0,
                )

    file.visititems(visit)
    return Catalog(str(path), variables, attributes)


def attributes_of(item: Any) -> dict[str, Any]:
    return {key: item.attrs[key] for key in item.attrs if key not in _BOOKKEEPING}


def _dimensions(dataset: h5py.Dataset) -> tuple[str, ...]:
    if dataset.is_scale and dataset.ndim == 1:
        return (dataset.name.lstrip("/"),)
    names = []
    for dimension in dataset.dims:
        scale = dimension[0].name.lstrip("/") if len(dimension) else ""
        names.append(scale if axis_called(scale) else dimension.label or scale)
    return tuple(names) if any(names) else ()


def dataset_variable(path: Path, dataset: h5py.Dataset) -> Variable:
    """A dataset that can be read after its file is closed."""
    shape, dtype, name = dataset.shape, dataset.dtype, dataset.name
    check: Callable[[Slices], None] = Variable.check
    if dataset.is_virtual:
        check = partial(_check_virtual, cache(partial(_virtual_pieces, path, name)))
    elif dataset.chunks:
        needed = math.prod(-(-n // chunk) for n, chunk in zip(shape, dataset.chunks, strict=True))
        if dataset.id.get_num_chunks() < needed:
            check = partial(_check_chunks, path, name)
    elif dataset.size and not dataset.id.get_storage_size():
        check = _never_written
    elif shape and dtype.kind == "f" and (offset := dataset.id.get_offset()) is not None:
        return Variable.mapping(path, shape, dtype, offset)
    return Variable(shape, dtype, partial(_read, path, name), check=check)


def _open_dataset(path: Path, name: str) -> h5py.Dataset:
    return h5py.File(path, "r")[name]


def _read(path: Path, name: str, region: Slices) -> np.ndarray:
    return np.asarray(kept(_open_dataset, path, name)[region])


def _never_written(region: Slices) -> None:
    raise InputError("the dataset was created but never written")


def _check_chunks(path: Path, name: str, region: Slices) -> None:
    dataset = kept(_open_dataset, path, name)
    starts = (
        range(part.start - part.start % chunk, part.stop, chunk)
        for part, chunk in zip(region, dataset.chunks, strict=True)
    )
    for corner in itertools.product(*starts):
        if dataset.id.get_chunk_info_by_coord(corner).byte_offset is None:
            raise InputError(f"the part from index {corner} was never written")


def _check_virtual(pieces: Callable[[], list[Piece]], region: Slices) -> None:
    check_pieces(pieces(), region)


def _virtual_pieces(path: Path, name: str) -> list[Piece]:
    with h5py.File(path, "r") as file:
        shape, mappings = file[name].shape, file[name].virtual_sources()
    pieces = []
    for mapping in mappings:
        source = path if mapping.file_name == "." else path.parent / mapping.file_name
        if not source.exists():  # HDF5 then looks beside the virtual file.
            source = next(path.parent.glob(source.name), source)
        place, variable = _bounds(mapping.vspace, shape), find_variable(source, mapping.dset_name)
        if variable is not None:
            variable = _selected(variable, _bounds(mapping.src_space, variable.shape), place)
        pieces.append(Piece(place, source, variable))
    return pieces


def find_variable(path: Path, name: str) -> Variable | None:
    try:
        with h5py.File(path, "r") as file:
            return dataset_variable(path, file[name])
    except (OSError, KeyError):
        return None


def _bounds(space: Any, shape: tuple[int, ...]) -> tuple[range, ...]:
    """The box around a selection, cut to the data's present shape."""
    if space.get_select_type() == h5py.h5s.SEL_ALL:
        return tuple(map(range, shape))
    if space.is_regular_hyperslab():
        rows = zip(*space.get_regular_hyperslab(), strict=True)
        ends = [(at, at + (count - 1) * stride + block) for at, stride, count, block in rows]
    else:
        ends = [(first, last + 1) for first, last in zip(*space.get_select_bounds(), strict=True)]
    return tuple(range(at, min(stop, size)) for (at, stop), size in zip(ends, shape, strict=True))


def _selected(source: Variable, taken: tuple[range, ...], place: tuple[range, ...]) -> Variable:
    """What a source gives to a virtual dataset, in that dataset's dimensions."""
    if len(taken) != len(place):
        everything = box_slices(taken)
        enough = math.prod(map(len, taken)) >= math.prod(map(len, place))
        shape = tuple(len(part) * enough for part in place)
        return dataclasses.replace(source, shape=shape, check=lambda _: source.check(everything))

    def check(region: Slices) -> None:
        pairs = zip(region, taken, strict=True)
        source.check(tuple(slice(p.start + at.start, p.stop + at.start) for p, at in pairs))

    return dataclasses.replace(source, shape=tuple(map(len, taken)), check=check)


def shared_regions(piece: Piece, region: Slices) -> tuple[Slices, Slices] | None:
    """What a piece and a region share, if anything: within the piece, and within the region."""
    inside, outside = [], []
    for have, want in zip(piece.place, region, strict=True):
        first, stop = max(have.start, want.start), min(have.stop, want.stop)
        if first >= stop:
            return None
        inside.append(slice(first - have.start, stop - have.start))
        outside.append(slice(first - want.start, stop - want.start))
    return tuple(inside), tuple(outside)


def check_pieces(pieces: Sequence[Piece], region: Slices) -> None:
    covered = 0
    for piece in pieces:
        if shared := shared_regions(piece, region):
            if piece.variable is None:
                raise InputError(f"its part in '{piece.path}' is missing or unreadable")
            if any(p.stop > n for p, n in zip(shared[0], piece.variable.shape, strict=True)):
                raise InputError(f"its part in '{piece.path}' stops short of this frame")
            piece.variable.check(shared[0])
            covered += _volume(shared[0])
    if covered < _volume(region):
        raise InputError("a part of it is in no file; a rank's file is missing")


def _volume(region: Slices) -> int:
    return math.prod(part.stop - part.start for part in region)
