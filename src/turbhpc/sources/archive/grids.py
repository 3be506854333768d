"""Axes from stored points or stated extents, and which stored cells belong to them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from turbhpc.errors import InputError
from turbhpc.grid.axes import Axis, ChebyshevAxis, FourierAxis, TabulatedAxis
from turbhpc.grid.lagrange import Array
from turbhpc.sources.archive.catalog import Variable
from turbhpc.sources.archive.periodicity import Seam, examine_seam, repeated_cells
from turbhpc.study.data import DataSettings

# Points are often computed in single precision or printed with six digits.
_ROUNDING = 2e-6


@dataclass(frozen=True)
class StoredAxis:
    """An axis, and for each of its points the index in the file."""

    axis: Axis
    cells: range


def load_points(variable: Variable, what: str) -> Array:
    """A row, a column or a mesh of coordinates, as a list."""
    try:
        values = variable.load()
    except InputError as error:
        raise InputError(f"cannot read {what}: {error}") from None
    if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
        raise InputError(f"{what} are not all finite real numbers")
    values = values.astype(float).squeeze()
    if values.ndim <= 1:
        return values.ravel()
    slack = _ROUNDING * np.abs(values).max()
    varying = [along for along in range(values.ndim) if np.ptp(values, along).max() > slack]
    if len(varying) != 1:
        raise InputError(f"{what} vary along {len(varying)} axes, so the grid is not Cartesian")
    return values[tuple(slice(None) if along in varying else 0 for along in range(values.ndim))]


def varying_dimension(mesh: Variable) -> int | None:
    """The one dimension along which a mesh of coordinates changes, judged from its edges."""
    if mesh.dtype.kind not in "fiu" or 0 in mesh.shape:
        return None
    corner = [slice(0, 1)] * len(mesh.shape)
    edges = [
        mesh.read((*corner[:along], slice(0, size), *corner[along + 1 :])).astype(float)
        for along, size in enumerate(mesh.shape)
    ]
    slack = _ROUNDING * max(np.abs(edge).max() for edge in edges)
    varying = [along for along, edge in enumerate(edges) if np.ptp(edge) > slack]
    return varying[0] if len(varying) == 1 else None


def _ends(points: Array, pattern: Array) -> tuple[float, float] | None:
    """The ends of the interval, if the points are `pattern`, on [0, 1], stretched over one."""
    offsets = pattern - pattern.mean()
    length = float(offsets @ (points - points.mean()) / (offsets @ offsets))
    start = points.mean() - length * pattern.mean()
    misfit = np.abs(start + length * pattern - points).max()
    largest = np.abs(points).max()
    if misfit > min(_ROUNDING * largest, 0.05 * np.abs(np.diff(points)).mean()):
        return None
    error = misfit + 4e-16 * largest
    return _tidy(start, error), _tidy(start + length, error)


def _tidy(value: float, error: float) -> float:
    """A much shorter decimal, if one lies within the error: a wall at 0, not at 1e-17."""
    short = round(float(value), -math.ceil(math.log10(error)) - 2) + 0.0
    return short if abs(short - value) <= 2 * error else float(value)


def without_rounding(times: Array) -> Array:
    """Even times that were stored in single precision, made even again."""
    if len(times) < 4 or np.ptp(times) == 0 or (times.astype(np.float32) != times).any():
        return times
    ends = _ends(times, np.linspace(0, 1, len(times)))
    return times if ends is None else np.linspace(*ends, len(times))


def recognise(name: str, points: Array, periodic: bool) -> Axis:
    """The axis with these ascending points."""
    size = len(points)
    if periodic and (ends := _ends(points, np.arange(size) / size)):
        return FourierAxis(name, size, *ends)
    if ends := _ends(points, np.linspace(0, 1, size)):
        return TabulatedAxis.through(name, np.linspace(*ends, size))
    for lobatto in (False, True):
        if ends := _ends(points, ChebyshevAxis(name, size, 0, 1, lobatto).points):
            return ChebyshevAxis(name, size, *ends, lobatto)
    return TabulatedAxis.through(name, points)


def settle_axis(
    name: str,
    size: int,
    points: Array | None,
    lines: Callable[[], Mapping[str, Array]],
    settings: DataSettings,
    where: str,
    notes: list[str],
) -> StoredAxis:
    """Work out one axis. `lines` gives each component's name and sampled lines, less ghosts."""
    ghosts = stated_ghosts(name, settings)
    cells = range(ghosts or 0, size - (ghosts or 0))
    if len(cells) < 2:
        raise InputError(f"--ghosts leaves fewer than 2 of the {size} points along {name}")
    if points is not None:
        points = _checked(name, points, size, cells, where)
    stated = None if settings.periodic is None else name in settings.periodic
    if points is None:
        even = _spread(name, settings) in ("uniform", "centred")
    else:
        even = _ends(points[cells], np.linspace(0, 1, len(cells))) is not None
    period = None
    if stated or (stated is None and even):
        named = lines()
        repeats = repeated_cells(list(named.values()))
        trimmed = cells[repeats // 2 : len(cells) - (repeats + 1) // 2]
        samples = {field: sample[:, : len(trimmed)] for field, sample in named.items()}
        seam = examine_seam(list(samples.values()))
        # Two walls may hold equal values, but only copies make several cells equal.
        if stated is None and (seam is Seam.SMOOTH or (repeats > 1 and seam is not Seam.BROKEN)):
            stated = True
            notes.append(f"{name} is periodic, as the data shows; --periodic can say otherwise")
        elif stated is None and seam is Seam.PLAUSIBLE:
            notes.append(f"{name} is not taken to be periodic but may be; if so, say --periodic")
        elif stated and seam is Seam.TORN:
            torn = next(key for key, sample in samples.items() if examine_seam([sample]) is seam)
            raise InputError(
                f"{torn} jumps between the two ends of {name}, so {name} is not periodic; "
                "check --periodic, --axes and --ghosts"
            )
        if stated and repeats:
            notes.append(f"{repeats} of the points along {name} repeat others and are left out")
            if points is not None:
                period = abs(points[cells[len(trimmed)]] - points[cells[0]])
            cells = trimmed
    chosen = _fill(name, len(cells), bool(stated), settings) if points is None else points[cells]
    if chosen[0] > chosen[-1]:
        chosen, cells = chosen[::-1], cells[::-1]
    axis = recognise(name, chosen, bool(stated))
    if stated and not axis.periodic:
        if period is None:
            raise InputError(
                f"{name} is unevenly spaced in {where} and its first point is not repeated, "
                "so its period is unknown; leave it out of --periodic"
            )
        axis = TabulatedAxis.through(name, chosen, period)
    return StoredAxis(axis, cells)


def stated_ghosts(name: str, settings: DataSettings) -> int | None:
    ghosts = settings.ghosts
    return dict[str, int](ghosts.items()).get(name) if isinstance(ghosts, dict) else ghosts


def _spread(name: str, settings: DataSettings) -> str:
    return dict[str, str](settings.points.items()).get(name, "uniform")


def _checked(name: str, points: Array, size: int, cells: range, where: str) -> Array:
    """One point for each stored cell. The file may leave out those of the ghost cells."""
    if len(points) == len(cells) < size:
        points = np.pad(points, cells.start, mode="reflect", reflect_type="odd")
    if len(points) != size:
        raise InputError(
            f"{where} has {size} cells along {name} but there are {len(points)} points; "
            "check --axes, --coord and --ghosts"
        )
    steps = np.diff(points[cells])
    if not ((steps > 0).all() or (steps < 0).all()):
        raise InputError(
            f"the points along {name} in {where} neither rise nor fall throughout; "
            f"give others with --coord {name}=NAME or --extent {name}=0:1"
        )
    return points


def _fill(name: str, size: int, periodic: bool, settings: DataSettings) -> Array:
    """The points of a stated extent, in stored order."""
    first, last = dict[str, tuple[float, float]](settings.extent.items())[name]
    spread = _spread(name, settings)
    if spread in ("gauss", "lobatto"):
        pattern = ChebyshevAxis(name, size, 0, 1, spread == "lobatto").points
    elif spread == "centred":
        pattern = (np.arange(size) + 0.5) / size
    else:
        pattern = np.linspace(0, 1, size, endpoint=not periodic)
    return first + (last - first) * pattern
