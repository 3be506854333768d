"""Catalogs of any format as a Domain, a list of stamps, and a way to read any box."""

import copy
import dataclasses
import itertools
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from turbhpc.errors import InputError
from turbhpc.grid.axes import Axis
from turbhpc.grid.domain import Box, Component, Domain, box_shape, whole
from turbhpc.grid.frames import Stamp
from turbhpc.grid.lagrange import Array
from turbhpc.sources.archive import values as checks
from turbhpc.sources.archive.arrays import Coordinates, GridArray, grid_arrays
from turbhpc.sources.archive.catalog import UNREADABLE, Catalog, DamageError, Slices, unsettled
from turbhpc.sources.archive.fields import Source, assemble_fields, wanted_variables
from turbhpc.sources.archive.grids import StoredAxis, load_points, settle_axis, stated_ghosts
from turbhpc.sources.archive.timeline import Snapshot, timeline
from turbhpc.study.data import COMPONENT, DataSettings

_SAMPLED_FRAMES = 5
_SAMPLED_WIDTH = 24
_NEVER_WRITTEN = "so it was probably never written; if the zeros are real, say --allow-zeros"


class Archive:
    """Stored frames, with axes in the order x, y, z and ascending, whatever the files do.

    Building one reads coordinates and a few lines of data. It is local, and gives the same answer
    on every rank. For a live stream, build it from the first step and use `following` after that.
    """

    def __init__(
        self,
        catalogs: Sequence[Catalog],
        settings: DataSettings,
        fields: Sequence[str] = (),
        start: float | None = None,
    ) -> None:
        """`fields` keeps only the named fields, and `start` only frames from that time on."""
        if settings.periodic is None:
            settings = settings.model_copy(update={"periodic": catalogs[0].periodic})
        self._settings = settings
        self.notes: list[str] = [note for catalog in catalogs for note in catalog.notes]
        """What was decided on the user's behalf."""
        coordinates = Coordinates(catalogs, settings)
        arrays, skipped = grid_arrays(catalogs, settings, coordinates, wanted_variables(settings))
        if skipped:
            self.notes.append(f"not on the whole grid, and so left out: {', '.join(skipped)}")
        by_key = {array.key: array for array in reversed(arrays)}
        found, self.sources = assemble_fields(by_key, settings, fields, self.notes)
        used = {each.key for s in self.sources.values() for each in (s, s.density) if each}
        arrays = [array for array in arrays if array.key in used]
        self._sizes = arrays[0].sizes
        self.stored_order = tuple(role for role in arrays[0].roles if role)
        self._snapshots = _from(start, self._timeline(arrays, coordinates), self.notes)
        self.axes = self._settle_axes(arrays, coordinates)
        self.domain = Domain(tuple(stored.axis for stored in self.axes), found)
        self.notes = list(dict.fromkeys(self.notes))

    def following(self, catalog: Catalog) -> "Archive":
        """Another step of the same stream: the same domain, with that step's time and values."""
        step = copy.copy(self)
        step.notes = []
        models = {key: array for key, (array, _) in self._snapshots[0].slots.items()}
        for model in models.values():
            variable = catalog.variables.get(model.name)
            if variable is None or variable.shape != model.variable.shape:
                raise InputError(
                    f"'{model.name}' is missing or has a new shape in {catalog.source}"
                )
        arrays = [GridArray(catalog, a.name, key, a.number, a.roles) for key, a in models.items()]
        times_only = {axis: name for axis, name in self._settings.coords.items() if axis == "t"}
        settings = self._settings.model_copy(update={"coords": times_only})
        step._snapshots = step._timeline(arrays, Coordinates([catalog], settings))
        return step

    @property
    def stamps(self) -> list[Stamp]:
        """One for each frame. A stamp's number is the `frame` that `read` takes."""
        return [
            Stamp(n, each.time, each.series, each.step) for n, each in enumerate(self._snapshots)
        ]

    @property
    def slowest_axis(self) -> int:
        """The axis of the domain along which slabs are contiguous in the files."""
        array = self._snapshots[0].array
        roles = array.roles[:: -1 if array.variable.fortran_order else 1]
        return next(list(self._sizes).index(role) for role in roles if role in self._sizes)

    def verify(self, frames: Sequence[int]) -> None:
        """Raise now, from what the files record and without reading, if a part is unwritten."""
        cells = [stored.cells for stored in self.axes]
        for frame in frames:
            snapshot = self._snapshots[frame]
            for source in self.sources.values():
                with _blaming(snapshot, source) as array:
                    array.variable.check(self._region(snapshot, source, cells))

    def read(self, frame: int, component: Component, box: Box) -> np.ndarray:
        """Finite values in float32 or float64: where possible a view, with the file's strides.

        The box may run past the ends of a periodic axis.
        """
        if not all(box):
            return np.empty(box_shape(box))
        pieces = [
            list(_unwrapped(cells, size))
            for cells, size in zip(box, self.domain.shape, strict=True)
        ]
        if all(len(runs) == 1 for runs in pieces):
            return self._component(frame, component, tuple(runs[0][1] for runs in pieces))
        result = None
        for piece in itertools.product(*pieces):
            places, inside = zip(*piece, strict=True)
            part = self._component(frame, component, inside)
            if result is None:
                result = np.empty_like(part, shape=box_shape(box))
            result[places] = part
        assert result is not None
        return result

    def _component(self, frame: int, component: Component, box: Box) -> np.ndarray:
        source = self.sources[component]
        values = self._checked(frame, source, box)
        if source.density is None:
            return values
        density = self._checked(frame, source.density, box)
        with _blaming(self._snapshots[frame], source.density):
            if density.min() <= 0:
                raise InputError("it is not positive, so momentum cannot be divided by it")
        return values / density

    def _checked(self, frame: int, source: Source, box: Box) -> np.ndarray:
        snapshot = self._snapshots[frame]
        values = self._stored(snapshot, source, self._cells(box))
        if not self._settings.allow_zeros and checks.has_zeros(values):
            self._check_zeros(frame, source, box)
        return values

    def _check_zeros(self, frame: int, source: Source, box: Box) -> None:
        snapshot = self._snapshots[frame]
        before, after = (
            self._snapshots[other]
            if 0 <= other < len(self._snapshots)
            and self._snapshots[other].series == snapshot.series
            else None
            for other in (frame - 1, frame + 1)
        )
        if (after and not before) or snapshot.slots[source.key][0].variable.dtype.kind in "iu":
            return  # An initial condition may well have steps, and so may counts.
        widened = [
            range(max(0, cells.start - 2), min(size, cells.stop + 2))
            for cells, size in zip(box, self.domain.shape, strict=True)
        ]
        cells = self._cells(tuple(widened))
        values = self._stored(snapshot, source, cells)
        vanished = False
        if before and not values.any() and self._stored(before, source, cells).any():
            vanished = not self._stored(
                snapshot, source, self._cells(whole(self.domain.shape))
            ).any()
        with _blaming(snapshot, source):
            if vanished:
                raise InputError(f"it has become exactly zero everywhere, {_NEVER_WRITTEN}")
            if checks.has_hole(values):
                raise InputError(f"a region drops abruptly to exactly zero, {_NEVER_WRITTEN}")

    def _cells(self, box: Box) -> list[range]:
        return [s.cells[part.start : part.stop] for s, part in zip(self.axes, box, strict=True)]

    def _region(self, snapshot: Snapshot, source: Source, cells: Sequence[range]) -> Slices:
        array, position = snapshot.slots[source.key]
        ends = {role: (at, at) for role, at in {**position, COMPONENT: source.component}.items()}
        ends |= {axis: (part[0], part[-1]) for axis, part in zip(self._sizes, cells, strict=True)}
        bounds = (ends.get(role, (0, 0)) for role in array.roles)
        return tuple(slice(min(pair), max(pair) + 1) for pair in bounds)

    def _stored(self, snapshot: Snapshot, source: Source, cells: Sequence[range]) -> np.ndarray:
        """Real, finite values at the given indices of the file, in the order x, y, z."""
        region = self._region(snapshot, source, cells)
        with _blaming(snapshot, source) as array:
            array.variable.check(region)
            values = array.variable.read(region)
            if source.part:
                values = getattr(values, source.part)
            elif values.dtype.kind == "c":
                everything = self._region(snapshot, source, whole(tuple(self._sizes.values())))
                if not checks.is_nearly_real(values) and not checks.is_nearly_real(
                    array.variable.read(everything)
                ):
                    parts = f"a={source.key}.real", f"b={source.key}.imag"
                    raise unsettled(
                        f"it is complex; analyse its parts with --field {' --field '.join(parts)}",
                        *(f"--field={shlex.quote(part)}" for part in parts),
                    )
                values = values.real
            values = checks.as_real(values)
            checks.check_finite(values)
        kept = [role for role in array.roles if role in self._sizes]
        values = values[tuple(slice(None) if role in kept else 0 for role in array.roles)]
        values = values.transpose([kept.index(axis) for axis in self._sizes])
        return values[tuple(slice(None, None, part.step) for part in cells)]

    def _timeline(self, arrays: list[GridArray], coordinates: Coordinates) -> list[Snapshot]:
        return timeline(arrays, coordinates, self._settings, self._agree, self.notes)

    def _agree(self, first: Snapshot, second: Snapshot) -> bool:
        axis = next(iter(self._sizes))
        for key in first.slots:
            ours, theirs = (
                self._lines(each, Source(key, 0, "real"), axis) for each in (first, second)
            )
            if np.abs(ours - theirs).max() > 1e-3 * np.ptp(ours):
                return False
        return True

    def _lines(self, snapshot: Snapshot, source: Source, axis: str) -> Array:
        """A bundle of lines along one axis, as stored. It avoids the middle and the edges."""
        width = _SAMPLED_WIDTH * (4 if len(self._sizes) < 3 else 1)
        cells = [
            range(size) if name == axis else range(size // 4, size - size // 4)[:width]
            for name, size in self._sizes.items()
        ]
        margin = stated_ghosts(axis, self._settings) or 0
        along = list(self._sizes).index(axis)
        cells[along] = cells[along][margin : len(cells[along]) - margin] or cells[along]
        values = np.moveaxis(self._stored(snapshot, source, cells), along, -1)
        return values.reshape(-1, values.shape[-1]).astype(float)

    def _sample(self, axis: str) -> dict[str, Array]:
        """Lines of each component, by how an error would name it."""
        # The first frame of several is left out: initial conditions are often not periodic.
        count = len(self._snapshots)
        most = _SAMPLED_FRAMES * (8 if len(self._sizes) == 1 else 1)
        frames = np.unique(np.linspace(min(1, count - 1), count - 1, most).astype(int))
        snapshots, samples = [self._snapshots[frame] for frame in frames], {}
        for source in self.sources.values():
            array = snapshots[0].slots[source.key][0]
            name = f"component {source.component} of " * (array.size(COMPONENT) > 1) + str(array)
            name = f"the {source.part} part of " * bool(source.part) + name
            samples[name] = np.concatenate([self._lines(each, source, axis) for each in snapshots])
        return samples

    def _settle_axes(self, arrays: list[GridArray], coordinates: Coordinates) -> list[StoredAxis]:
        settings, first = self._settings, arrays[0]
        for flag in ("periodic", "extent", "points"):
            for name in set(getattr(settings, flag) or ()) - set(first.roles):
                raise InputError(f"--{flag} names {name}, but {first} has no such axis")
        points = {
            name: _points(name, arrays, coordinates)
            for name in self._sizes
            if name not in settings.extent
        }
        if missing := [name for name, found in points.items() if found is None]:
            raise unsettled(
                f"{first} has no grid along {', '.join(missing)} at any time; give ends "
                f"(--extent {missing[0]}=0:1) or a variable of points (--coord {missing[0]}=NAME)",
                *(f"--extent={name}=START:STOP" for name in missing),
            )
        axes = []
        for name, size in self._sizes.items():
            known = first.catalog.axes.get(first.dimension(name))
            if known and _stands(known, name, settings):
                axes.append(StoredAxis(dataclasses.replace(known, name=name), range(size)))
            else:
                sample = partial(self._sample, name)
                axes.append(
                    settle_axis(
                        name, size, points.get(name), sample, settings, str(first), self.notes
                    )
                )
        dropped = [size - len(s.cells) for s, size in zip(axes, self._sizes.values(), strict=True)]
        if settings.ghosts is None and max(dropped) > 1 and min(dropped) <= 1:
            counts = " ".join(
                f"--ghosts {n}={d // 2}" for n, d in zip(self._sizes, dropped, strict=True)
            )
            raise InputError(
                f"{first} has ghost cells along some axes, and may have them along the others; "
                f"say --ghosts {max(dropped) // 2} if all have, or else {counts}"
            )
        return axes


def _stands(known: Axis, name: str, settings: DataSettings) -> bool:
    """Whether the settings leave alone an axis that the format knows."""
    ends = known.start, known.stop
    return (
        name not in settings.coords
        and not settings.ghosts
        and dict[str, object](settings.extent.items()).get(name, ends) == ends
        and (settings.periodic is None or known.periodic == (name in settings.periodic))
    )


def _from(start: float | None, snapshots: list[Snapshot], notes: list[str]) -> list[Snapshot]:
    kept = [snapshot for snapshot in snapshots if start is None or snapshot.time >= start]
    if not kept:
        last = max(snapshot.time for snapshot in snapshots)
        raise InputError(f"start = {start:g} leaves no frame: the last is at t = {last:g}")
    stepped = [each for each in kept if each.time != each.array.catalog.initial_time]
    if 0 < len(stepped) < len(kept):
        notes.append(
            "the initial condition is left out: it has no pressure and obeys no constraint"
        )
    return stepped or kept


def _points(axis: str, arrays: list[GridArray], coordinates: Coordinates) -> Array | None:
    """The stored points along an axis, which every array must share."""
    holders = {coordinates.find(axis, a.catalog, a.name, a.dimension(axis)): a for a in arrays}
    loaded = [
        (array, load_points(variable, f"the points along {axis} of {array}"))
        for variable, array in holders.items()
        if variable is not None
    ]
    for (array, points), (other, others) in itertools.pairwise(loaded):
        if points.shape != others.shape or np.abs(points - others).max() > 1e-6 * np.ptp(points):
            raise InputError(
                f"{array} and {other} have different points along {axis}; "
                "choose files on one grid, and variables with --field"
            )
    return loaded[0][1] if loaded else None


def _unwrapped(cells: range, size: int) -> Iterator[tuple[slice, range]]:
    """Split indices that run past the ends: each run's place in the result, and on the axis."""
    at = cells.start
    while at < cells.stop:
        count = min(cells.stop - at, size - at % size)
        yield slice(at - cells.start, at - cells.start + count), range(at % size, at % size + count)
        at += count


@contextmanager
def _blaming(snapshot: Snapshot, source: Source) -> Iterator[GridArray]:
    """Add the file, the field and the time to whatever goes wrong in reading."""
    array = snapshot.slots[source.key][0]
    try:
        yield array
    except (InputError, *UNREADABLE) as error:
        message, flags = f"{array} at t = {snapshot.time:g}: {error}", getattr(error, "flags", ())
        raise (unsettled(message, *flags) if flags else DamageError(message)) from error
