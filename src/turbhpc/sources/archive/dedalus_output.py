"""One set of Dedalus output, v2 or v3, with every task on the grid of its true modes."""

import dataclasses
import math
import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from turbhpc.errors import InputError
from turbhpc.grid.axes import Axis, ChebyshevAxis, FourierAxis, TabulatedAxis, apply_matrix
from turbhpc.grid.lagrange import Array
from turbhpc.sources.archive import hdf5
from turbhpc.sources.archive.catalog import Catalog, Slices, Variable, rank_files, unsettled
from turbhpc.sources.archive.grids import recognise
from turbhpc.sources.archive.spectral import from_coefficients, resampling
from turbhpc.study.data import SPACE, DataSettings


class _Side(NamedTuple):
    """One axis of one task. It has `grid` in grid space; v2 gives Fourier `wavenumbers`."""

    name: str
    modes: int
    grid: Axis | None = None
    wavenumbers: Array | None = None


class _Task(NamedTuple):
    stored: Variable
    sides: list[_Side]


def describe_set(path: Path, file: h5py.File, settings: DataSettings) -> Catalog:
    tasks, notes = {}, []
    for name, dataset in file["tasks"].items():
        task = _task(path, dataset)
        if dataset.ndim - 1 - len(task.sides) > 1:
            notes.append(f"the tensor task {name} is left out")
        else:
            tasks[name] = task
    version = 2 if "world_time" in file["scales"] else 3
    names = dict.fromkeys(side.name for task in tasks.values() for side in task.sides if side.name)
    axes = {name: _axis(path, name, list(tasks.values()), settings, version) for name in names}
    for task in tasks.values():
        notes += [
            f"coefficients along {side.name} are read as ChebyshevT's; a task with a derivative "
            f"along {side.name} is in another basis, so name only the others with --field"
            for side in task.sides
            if version == 3 and side.name and not side.grid and not axes[side.name].periodic
        ]
    times, iterations = file["scales/sim_time"][()], file["scales/iteration"][()]
    variables = {name: _on_grid(task, axes, version) for name, task in tasks.items()}
    variables |= {name: Variable.holding(axis.points, (name,)) for name, axis in axes.items()}
    variables["t"] = Variable.holding(times, ("t",))
    if "timestep" in file["scales"]:
        variables["timestep"] = Variable.holding(file["scales/timestep"][()], ("timestep",))
    handler = re.fullmatch(r"(.*)_s\d+(_p\d+)?", path.stem)
    folder = path.absolute().parent
    return Catalog(
        str(path),
        variables,
        axes=axes,
        notes=tuple(notes),
        run=handler and str((folder.parent if handler[2] else folder) / handler[1]),
        stored_component_order=True,
        initial_time=float(times[0]) if 0 in iterations[:1] else None,
    )


def _task(path: Path, dataset: h5py.Dataset) -> _Task:
    in_pieces = "mpi_rank" in dataset.file.attrs and "start" in dataset.attrs
    stored = _stitched(path, dataset) if in_pieces else hdf5.dataset_variable(path, dataset)
    in_grid_space = np.ravel(dataset.attrs["grid_space"])
    scales = np.broadcast_to(dataset.attrs["scales"], in_grid_space.shape)
    sides = []
    for at, on_grid, scale in zip(range(-len(scales), 0), in_grid_space, scales, strict=True):
        dimension, size = dataset.dims[dataset.ndim + at], stored.shape[at]
        label = dimension.label
        if label == "constant" or size == 1:
            sides.append(_Side("", 1))
        elif on_grid:
            grid = _grid(label, dimension[0][()], dataset.file["scales"].get(f"k{label}"))
            # A grid has ceil(scale * modes) points. Below scale 1, modes are lost.
            modes = size if isinstance(grid, TabulatedAxis) else math.floor(size / scale + 1e-9)
            sides.append(_Side(label, min(size, modes), grid))
        elif label.startswith("k") and "world_time" in dataset.file["scales"]:
            wavenumbers = dimension[0][()]
            modes = size + 1 if (wavenumbers < 0).any() else 2 * size
            sides.append(_Side(label[1:], modes, None, wavenumbers))
        else:
            sides.append(_Side(label[1:], size))
    return _Task(stored, sides)


def _grid(name: str, points: Array, wavenumbers: h5py.Dataset | None) -> Axis:
    """Even points are a Fourier basis, unless v2's wavenumbers show sines and cosines."""
    axis = recognise(name, np.sort(points), periodic=True)
    if (
        wavenumbers is not None
        and axis.periodic
        and not math.isclose(wavenumbers[1] * axis.length, 2 * math.pi, rel_tol=1e-6)
    ):
        return recognise(name, points, periodic=False)
    return axis if points[0] < points[-1] else TabulatedAxis.through(name, points)


def _stitched(path: Path, dataset: h5py.Dataset) -> Variable:
    """A v2 task that was never merged. Each rank's file says where its block belongs."""
    shape = (len(dataset.file["scales/sim_time"]), *map(int, dataset.attrs["global_shape"]))
    dtype, pieces = dataset.dtype, []
    for part in rank_files(path) or [path]:
        with h5py.File(part, "r") as file:
            block = file[dataset.name]
            ends = zip(block.attrs["start"], block.attrs["count"], strict=True)
            place = (range(shape[0]), *(range(first, first + count) for first, count in ends))
            pieces.append(hdf5.Piece(place, part, hdf5.dataset_variable(part, block)))

    def read(region: Slices) -> np.ndarray:
        values = np.empty([part.stop - part.start for part in region], dtype)
        for piece in pieces:
            if piece.variable and (shared := hdf5.shared_regions(piece, region)):
                values[shared[1]] = piece.variable.read(shared[0])
        return values

    return Variable(shape, dtype, read, check=partial(hdf5.check_pieces, pieces))


def _axis(path: Path, name: str, tasks: list[_Task], settings: DataSettings, version: int) -> Axis:
    """The axis that all tasks are brought to. Any task in grid space gives its kind and ends."""
    sides = [side for task in tasks for side in task.sides if side.name == name]
    modes = max(side.modes for side in sides)
    grid = next((side.grid for side in sides if side.grid), None)
    if isinstance(grid, TabulatedAxis):
        if any(side.grid != grid for side in sides):
            raise InputError(
                f"'{path}' has a basis along {name} that is neither Fourier nor Chebyshev, so its "
                "tasks must all be written in grid space at one scale"
            )
        return grid
    if grid:
        return dataclasses.replace(grid, size=modes)
    if name not in SPACE:
        raise InputError(f"'{path}' has coefficients along '{name}', which is not a Cartesian axis")
    ends = dict[str, tuple[float, float]](settings.extent.items()).get(name)
    if (wavenumbers := sides[0].wavenumbers) is not None:
        if any(task.stored.dtype.kind != "c" for task in tasks):
            raise InputError(f"'{path}' has sine or cosine coefficients; write it in grid space")
        return FourierAxis(name, modes, *(ends or (0.0, float(2 * np.pi / wavenumbers[1]))))
    if ends is None:
        lacking = [side.name for side in max(tasks, key=lambda t: len(t.stored.shape)).sides]
        raise unsettled(
            f"'{path}' holds only coefficients, and Dedalus does not record the ends of the axes "
            f"with them; give those with --extent {name}=0:1",
            *(f"--extent={each}=START:STOP" for each in lacking if each),
        )
    periodic = version == 3 and _is_fourier(path, name, tasks, settings)
    return (FourierAxis if periodic else ChebyshevAxis)(name, modes, *ends)


def _is_fourier(path: Path, name: str, tasks: list[_Task], settings: DataSettings) -> bool:
    """The second coefficient of a real Fourier basis multiplies sin(0), and is exactly zero."""
    if settings.periodic is not None:
        return name in settings.periodic
    used = np.zeros(4, bool)
    for stored, sides in tasks:
        names = [side.name for side in sides]
        if name in names and stored.shape[0] and stored.dtype.kind == "f":
            along = len(stored.shape) - len(sides) + names.index(name)
            region = [slice(stored.shape[0] - 1, stored.shape[0])]
            region += [slice(0, min(size, 16)) for size in stored.shape[1:]]
            for at, values in enumerate(np.moveaxis(stored.read(tuple(region)), along, 0)[:4]):
                used[at] |= values.any()
    if not (used[1] or used[3]):
        raise unsettled(
            f"'{path}' does not show which of its axes are Fourier; list them with --periodic",
            "--periodic=AXES",
        )
    return not used[1]


def _on_grid(task: _Task, axes: dict[str, Axis], version: int) -> Variable:
    stored, sides = task
    first = len(stored.shape) - len(sides)
    matrices, shape = {}, list(stored.shape)
    for along, side in enumerate(sides, first):
        if not side.name:
            continue
        axis = axes[side.name]
        if side.grid is None:
            kind = stored.dtype.kind
            matrices[along] = from_coefficients(axis, shape[along], kind, version, side.wavenumbers)
        elif side.grid.size != axis.size:
            matrices[along] = resampling(side.grid, axis)
        shape[along] = axis.size
    # Real data keeps only the non-negative wavenumbers of its first Fourier axis.
    is_half = any(s.wavenumbers is not None and s.wavenumbers.min() >= 0 for s in sides)

    def widened(region: Slices) -> Slices:
        pairs = enumerate(zip(region, stored.shape, strict=True))
        return tuple(slice(0, size) if at in matrices else part for at, (part, size) in pairs)

    def read(region: Slices) -> np.ndarray:
        values = stored.read(widened(region))
        for along, matrix in matrices.items():
            values = apply_matrix(matrix[region[along]], values, along)
        return values.real if is_half else values

    dims = ("t", *["c"] * (first - 1), *(side.name for side in sides))
    return Variable(
        tuple(shape), stored.dtype, read, dims, check=lambda region: stored.check(widened(region))
    )
