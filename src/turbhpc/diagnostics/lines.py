"""A few whole grid lines, gathered from any tiling: all that spectra and correlations need."""

from collections.abc import Sequence

import numpy as np

from turbhpc.grid.axes import Axis, ChebyshevAxis, FourierAxis
from turbhpc.grid.domain import Box, Domain, Factor
from turbhpc.grid.lagrange import Array


def plain_factors(domain: Domain) -> list[Factor]:
    return [Factor(part, (0,) * domain.dimension) for part in domain.components]


def field_slices(domain: Domain) -> dict[str, slice]:
    """Where each field lies among the domain's components."""
    stops = np.cumsum([domain.dimension**field.rank for field in domain.fields]).tolist()
    pairs = zip(domain.fields, [0, *stops], stops, strict=False)
    return {field.name: slice(start, stop) for field, start, stop in pairs}


def spread(count: int, dimension: int, seed: Sequence[int]) -> Array:
    """(dimension, count) fractions, with one in each of `count` equal parts of every axis."""
    random = np.random.default_rng(seed)
    parts = np.stack([random.permutation(count) for _ in range(dimension)])
    return (parts + random.random(parts.shape)) / count


def fine_index(axis: Axis, fractions: Array) -> Array:
    """The fine points at these fractions of the axis's length."""
    index = np.searchsorted(axis.fine.points, axis.start + fractions * axis.length)
    return index.clip(0, axis.fine.size - 1)


class Lines:
    """Lines of the fine grid along one axis, through the points `through` (axis, line)."""

    def __init__(self, domain: Domain, along: int, through: Array) -> None:
        self._along, self._size = along, domain.fine_shape[along]
        self.through = through if domain.dimension > 1 else through[:, :1]
        self._plans: dict[Box, tuple[Array, tuple[Array, ...]]] = {}

    def gather(self, arrays: Sequence[Array], box: Box) -> Array:
        """(array, line, point), with zeros outside the box, so that the pieces add."""
        if box not in self._plans:
            self._plans[box] = self._plan(box)
        held, index = self._plans[box]
        cells = box[self._along]
        values = np.zeros((len(arrays), self.through.shape[1], self._size))
        if len(held):
            order = [*(a for a in range(len(box)) if a != self._along), self._along]
            for lines, array in zip(values, arrays, strict=True):
                lines[held, cells.start : cells.stop] = array.transpose(order)[index]
        return values

    def _plan(self, box: Box) -> tuple[Array, tuple[Array, ...]]:
        across = [along for along in range(len(box)) if along != self._along]
        inside = np.full(self.through.shape[1], all(map(len, box)))
        for along in across:
            inside &= (self.through[along] >= box[along].start) & (
                self.through[along] < box[along].stop
            )
        held = np.flatnonzero(inside)
        return held, tuple(self.through[along, held] - box[along].start for along in across)


def on_own_grid(axis: Axis, fine: Array) -> Array:
    """Undo the refinement along the last axis of an array, so that white noise is white again."""
    if isinstance(axis, FourierAxis):
        modes = np.fft.rfft(fine, norm="forward")[..., : axis.size // 2 + 1]
        modes[..., -1] *= 2 - axis.size % 2  # The refinement split the Nyquist mode in two.
        return np.fft.irfft(modes, axis.size, norm="forward")
    if isinstance(axis, ChebyshevAxis):
        coefficients = fine @ axis.fine.to_coefficients[: axis.size].T
        return coefficients @ np.cos(np.outer(np.arange(axis.size), np.pi - axis.angles))
    return fine
