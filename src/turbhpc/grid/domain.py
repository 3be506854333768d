"""What a source holds: its axes and its fields."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

from turbhpc.grid.axes import Axis, axis_from

Box = tuple[range, ...]
"""Global indices along each axis. On a periodic axis they may run past either end."""


class Component(NamedTuple):
    """One array of a field: `indices` is () for a scalar and (i,) for a vector along axis i."""

    field: str
    indices: tuple[int, ...] = ()


class Factor(NamedTuple):
    """A component, differentiated `space[i]` times along axis i and `time` times in time."""

    component: Component
    space: tuple[int, ...]
    time: int = 0


class Field(NamedTuple):
    """A tensor of rank 0, 1 or 2, with one component per axis for each index."""

    name: str
    rank: int = 0

    def components(self, dimension: int) -> list[Component]:
        indices = itertools.product(range(dimension), repeat=self.rank)
        return [Component(self.name, index) for index in indices]


@dataclass(frozen=True)
class Domain:
    """A Cartesian grid of 1 to 3 axes and the fields on it. Arrays follow the order of `axes`."""

    axes: tuple[Axis, ...]
    fields: tuple[Field, ...]

    @property
    def dimension(self) -> int:
        return len(self.axes)

    @property
    def axis_names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def walled(self) -> list[int]:
        """The places of the axes that are not periodic."""
        return [index for index, axis in enumerate(self.axes) if not axis.periodic]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def fine_shape(self) -> tuple[int, ...]:
        return tuple(axis.fine.size for axis in self.axes)

    @property
    def components(self) -> list[Component]:
        return [part for field in self.fields for part in field.components(self.dimension)]

    def describe(self) -> dict[str, Any]:
        """Plain data from which `Domain.from_description` rebuilds this domain."""
        return {
            "axes": [axis.describe() for axis in self.axes],
            "fields": [field._asdict() for field in self.fields],
        }

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> "Domain":
        return cls(
            tuple(axis_from(axis) for axis in description["axes"]),
            tuple(Field(**field) for field in description["fields"]),
        )


def whole(shape: tuple[int, ...]) -> Box:
    return tuple(range(size) for size in shape)


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(len(indices) for indices in box)


def box_slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(indices.start, indices.stop) for indices in box)
