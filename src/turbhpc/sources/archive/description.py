"""An archive in words, for `turbhpc inspect`."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from turbhpc.grid.axes import Axis, ChebyshevAxis
from turbhpc.grid.domain import whole
from turbhpc.sources.archive.archive import Archive
from turbhpc.sources.archive.catalog import Catalog
from turbhpc.sources.archive.fields import Source

_MOST_LINES = 24
# Values are read only as far as keeps the command quick.
_CHECKED_POINTS, _CHECKED_FRAMES = 2**24, 64


def _section(title: str, lines: Sequence[str]) -> str:
    more = [f"... and {len(lines) - _MOST_LINES} more"] * (len(lines) > _MOST_LINES)
    return "\n  ".join([title, *lines[:_MOST_LINES], *more])


def of_files(catalogs: Sequence[Catalog]) -> str:
    first, last = catalogs[0].source, catalogs[-1].source
    return _section("Files", [first if first == last else f"{len(catalogs)}: {first} ... {last}"])


def of_variables(catalogs: Sequence[Catalog]) -> str:
    """What is stored, for when it cannot be made sense of."""
    variables = {name: each for catalog in catalogs for name, each in catalog.variables.items()}
    width = max(map(len, variables), default=0)
    lines = [
        f"{name:{width}}  {each.dtype}  {each.shape}  {','.join(each.dims)}".rstrip()
        for name, each in variables.items()
    ]
    return _section("Variables", lines or ["none"])


def of_archive(archive: Archive) -> str:
    domain = archive.domain
    width = max(len(field.name) for field in domain.fields)
    fields = [
        f"{field.name:{width}}  {'vector' if field.rank else 'scalar'}  from "
        + ", ".join(
            dict.fromkeys(_source(archive.sources[c]) for c in field.components(domain.dimension))
        )
        for field in domain.fields
    ]
    axes = [
        _axis(stored.axis) + ", stored descending" * (stored.cells.step < 0)
        for stored in archive.axes
    ]
    sections = [
        _section("Fields", fields),
        _section(f"Axes, stored as {','.join(archive.stored_order)}", axes),
        _section("Times", [_times(archive)]),
        *[_section("Notes", archive.notes)] * bool(archive.notes),
    ]
    return "\n".join(sections)


def _source(source: Source) -> str:
    return f"{source} / {source.density}" if source.density else str(source)


def _axis(axis: Axis) -> str:
    steps = np.diff(axis.points)
    if isinstance(axis, ChebyshevAxis):
        kind = f"Chebyshev-{'Lobatto' if axis.lobatto else 'Gauss'}"
    elif np.ptp(steps) < 1e-9 * axis.length:
        kind = "uniform"
    else:
        kind = f"stretched (spacing {steps.min():.3g} to {steps.max():.3g})"
    ends = f"{axis.start:.6g} to {axis.stop:.6g}"
    return (
        f"{axis.name}  {axis.size} points, {ends}, {kind}, {'not ' * (not axis.periodic)}periodic"
    )


def _times(archive: Archive) -> str:
    stamps = archive.stamps
    times = [stamp.time for stamp in stamps]
    if len(times) == 1:
        return f"1 frame, at t = {times[0]:g}"
    text = f"{len(times)} frames, t = {min(times):g} to {max(times):g}"
    steps = [b.time - a.time for a, b in itertools.pairwise(stamps) if a.series == b.series]
    if steps:
        text += (
            ", " + " to ".join(dict.fromkeys([f"{min(steps):.4g}", f"{max(steps):.4g}"])) + " apart"
        )
    series = len({stamp.series for stamp in stamps})
    return text + f", in {series} series" * (series > 1)


def check(archive: Archive) -> str:
    """Raise if any frame is recorded as unwritten, or a sample has bad values. Says how many."""
    domain, count = archive.domain, len(archive.stamps)
    archive.verify(range(count))
    points = math.prod(domain.shape) * len(domain.components)
    sampled = min(count, _CHECKED_FRAMES, _CHECKED_POINTS // points)
    for frame in np.linspace(count - 1, 0, sampled).astype(int)[::-1]:
        for component in domain.components:
            archive.read(frame, component, whole(domain.shape))
    rest = "; the analysis checks all that it reads" * (sampled < count)
    return _section("Problems", [f"none found (values read in {sampled} of {count} frames{rest})"])
