"""The part of the grid that a piece needs for its coarse cells."""

from collections.abc import Sequence
from dataclasses import dataclass

from turbhpc.errors import InputError
from turbhpc.grid.axes import Axis
from turbhpc.grid.domain import Box, Component
from turbhpc.grid.frames import Block
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.filters import Band


@dataclass(frozen=True)
class Region:
    """Components on one box of the grid or of the fine grid."""

    box: Box
    arrays: dict[Component, Array]

    def local(self, bands: Sequence[Band]) -> list[Band]:
        """The bands with their columns counted from the start of the box."""
        return [
            Band(band.first - indices.start, band.weights)
            for band, indices in zip(bands, self.box, strict=True)
        ]


def fetch_region(
    block: Block,
    axes: Sequence[Axis],
    components: Sequence[Component],
    uses: Sequence[Sequence[Band]],
    fine: bool,
) -> Region:
    """Fetch each component once, on a box that serves every use: one band per axis. Collective."""
    uses = [bands for bands in uses if all(len(band.first) for band in bands)]
    box = tuple(
        _cover(axis.fine if fine else axis, [bands[index] for bands in uses])
        for index, axis in enumerate(axes)
    )
    return Region(box, {part: block.fetch(part, box, fine) for part in dict.fromkeys(components)})


def _cover(axis: Axis, bands: Sequence[Band]) -> range:
    start = min((int(band.first.min()) for band in bands), default=0)
    stop = max((int(band.first.max()) + band.weights.shape[1] for band in bands), default=0)
    # The kernel wraps by itself, so a source need not copy a whole period to pad it.
    return range(axis.size) if stop - start >= axis.size else range(start, stop)


def within(indices: range, owned: range) -> range:
    """Those of the evenly spaced indices that lie in a piece."""
    before = len(range(indices.start, owned.start, indices.step))
    return indices[before : len(range(indices.start, owned.stop, indices.step))]


def check_density(values: Array, name: str, when: str = "") -> None:
    if values.size and not (lowest := values.min()) > 0:
        raise InputError(
            f"the density '{name}' must be positive, but reaches {lowest:.3g}{when}; if that "
            "field is a perturbation or a logarithm, name the full density with "
            'subgrid.density, or set subgrid.density="" for none'
        )
