"""A picture of the flow: one plane of bounded size, gathered from any tiling."""

import json
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import h5py
import numpy as np

from turbhpc.diagnostics.lines import field_slices, fine_index
from turbhpc.grid.axes import Axis
from turbhpc.grid.domain import Box, Domain
from turbhpc.grid.lagrange import Array

MOST_POINTS = 40_000
MOST_ON_A_LINE = 1024
MOST_FIELDS = 4
# A plane that is longer than this over its height is drawn squeezed.
LONGEST_ASPECT = 4.0

Patch = tuple[tuple[slice, ...], Array]
"""A piece's part of the plane: where it goes along each axis, and (field, *axes)."""


class Picture(NamedTuple):
    time: float
    fields: list[str]
    """A vector or tensor is shown by its magnitude."""
    points: dict[str, Array]
    """Along the axes that it spans, the vertical last."""
    cut: dict[str, float]
    """Where it lies along the others."""
    values: Array
    """(field, *points)."""


class Plane:
    """Through the middle of the domain, from wall to wall if there are walls."""

    def __init__(self, domain: Domain, left_out: Collection[str] = ()) -> None:
        self._domain = domain
        fields = [field for field in domain.fields if field.name not in left_out] or domain.fields
        self._fields = fields[:MOST_FIELDS]
        self._spanned = _spanned_axes(domain)
        counts = dict(zip(self._spanned, _counts(domain, self._spanned), strict=True))
        self._index = [_taken(axis, counts.get(a, 1)) for a, axis in enumerate(domain.axes)]

    def gather(self, arrays: Sequence[Array], box: Box) -> list[Patch]:
        """From every component on a box of the fine grid. The pieces' lists are joined."""
        pairs = list(zip(self._index, box, strict=True))
        place = tuple(slice(*np.searchsorted(i, [cells.start, cells.stop])) for i, cells in pairs)
        local = [i[part] - cells.start for (i, cells), part in zip(pairs, place, strict=True)]
        if not all(map(len, local)):
            return []
        parts, values = field_slices(self._domain), []
        for name, rank in self._fields:
            taken = [array[np.ix_(*local)] for array in arrays[parts[name]]]
            values.append(np.linalg.norm(taken, axis=0) if rank else taken[0])
        return [(place, np.array(values))]

    def assemble(self, patches: Sequence[Patch]) -> Array:
        values = np.zeros((len(self._fields), *map(len, self._index)))
        for place, patch in patches:
            values[:, *place] = patch
        order = [1 + along for along in self._spanned]
        values = np.moveaxis(values, order, range(1, 1 + len(order)))
        return values.reshape(values.shape[: 1 + len(order)])

    def save(self, group: h5py.Group, time: float, values: Array) -> None:
        axes = self._domain.axes
        points = [axis.fine.points[index] for axis, index in zip(axes, self._index, strict=True)]
        cut = {axis.name: points[a][0] for a, axis in enumerate(axes) if a not in self._spanned}
        spanned = {axes[along].name: points[along] for along in self._spanned}
        names = [field.name for field in self._fields]
        write_picture(group, Picture(time, names, spanned, cut, values))


def write_picture(parent: h5py.Group, picture: Picture) -> None:
    group = parent.create_group("picture")
    labels = {"time": picture.time, "fields": picture.fields, "cut": picture.cut}
    group.attrs["labels"] = json.dumps(labels | {"axes": list(picture.points)})
    with np.errstate(over="ignore"):
        group["values"] = picture.values.astype(np.float32)
    for number, points in enumerate(picture.points.values()):
        group[f"points/{number}"] = points


def read_picture(parent: h5py.Group) -> Picture | None:
    if "picture" not in parent:
        return None
    group = parent["picture"]
    labels = json.loads(group.attrs["labels"])
    points = {name: group[f"points/{n}"][()] for n, name in enumerate(labels.pop("axes"))}
    return Picture(points=points, values=group["values"][()], **labels)


def _spanned_axes(domain: Domain) -> list[int]:
    long = [along for along, axis in enumerate(domain.axes) if axis.size > 1] or [0]
    vertical = ([along for along in long if not domain.axes[along].periodic] or long)[-1]
    return [*[along for along in long if along != vertical][:1], vertical]


def aspect(width: float, height: float) -> float:
    return min(max(width / height, 1 / LONGEST_ASPECT), LONGEST_ASPECT)


def _counts(domain: Domain, spanned: Sequence[int]) -> list[int]:
    if len(spanned) == 1:
        return [MOST_ON_A_LINE]
    ratio = aspect(*(domain.axes[along].length for along in spanned))
    return [int(math.sqrt(MOST_POINTS * ratio)), int(math.sqrt(MOST_POINTS / ratio))]


def _taken(axis: Axis, count: int) -> Array:
    if axis.fine.size <= count:
        return np.arange(axis.fine.size)
    return np.unique(fine_index(axis, np.linspace(0, 1, count) if count > 1 else np.array([0.5])))
