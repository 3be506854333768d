"""Fourier, Chebyshev and tabulated axes, each with its own interpolant. Points always ascend."""

import importlib
import itertools
import math
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from turbhpc.grid.lagrange import Array, lagrange_weights

DEALIAS = 3 / 2
# Points in a tabulated axis's local interpolant. Its error falls as the spacing to this power.
STENCIL = 8
_BAND_ROWS = 32
_LARGEST_RADIX = 47


@dataclass(frozen=True)
class Axis(ABC):
    """`size` points between `start` and `stop`: the walls, or the ends of one period."""

    name: str
    size: int
    start: float
    stop: float

    @property
    def length(self) -> float:
        return self.stop - self.start

    @property
    @abstractmethod
    def periodic(self) -> bool: ...

    @property
    @abstractmethod
    def points(self) -> Array: ...

    @property
    @abstractmethod
    def fine(self) -> "Axis":
        """The axis on which products are formed."""

    @abstractmethod
    def interpolation(self, targets: Array, order: int = 0) -> Array:
        """The matrix (targets, size) that gives the interpolant's derivative at the targets."""

    @property
    def spacing(self) -> Array:
        """The width of the cell around each point. The widths sum to the length."""
        points = self.points
        if self.periodic:
            ends = [points[-1] - self.length], [points[0] + self.length]
        else:
            ends = [2 * self.start - points[0]], [2 * self.stop - points[-1]]
        padded = np.concatenate([ends[0], points, ends[1]])
        return (padded[2:] - padded[:-2]) / 2

    @abstractmethod
    def coefficients(self, values: Array, along: int) -> Array:
        """Those of the interpolant, from values that span this whole axis."""

    def synthesise(self, coefficients: Array, along: int, order: int = 0) -> Array:
        """The interpolant's derivative on the fine axis."""
        size = self.fine.size
        return _series().synthesise(coefficients, along, self.periodic, self.length, size, order)

    def refine(self, values: Array, along: int, order: int = 0) -> Array:
        """A derivative on the fine axis, from values that span this whole axis."""
        return self.synthesise(self.coefficients(values, along), along, order)

    def describe(self) -> dict[str, Any]:
        """Plain data from which `axis_from` rebuilds this axis."""
        return {"kind": next(k for k, c in _KINDS.items() if c is type(self)), **asdict(self)}


@dataclass(frozen=True)
class FourierAxis(Axis):
    """Uniform and periodic. The first point is `start`; `stop` is left out."""

    @property
    def periodic(self) -> bool:
        return True

    @cached_property
    def points(self) -> Array:
        return self.start + self.length * np.arange(self.size) / self.size

    @cached_property
    def fine(self) -> "FourierAxis":
        return FourierAxis(self.name, _fine_size(self.size), self.start, self.stop)

    @cached_property
    def wavenumbers(self) -> Array:
        """Those of a real FFT."""
        return 2 * np.pi / self.length * np.arange(self.size // 2 + 1)

    def interpolation(self, targets: Array, order: int = 0) -> Array:
        k = self.wavenumbers
        spectrum = (1j * k) ** order * np.exp(1j * np.outer(targets - self.start, k))
        return np.fft.irfft(spectrum.conj(), self.size)

    def coefficients(self, values: Array, along: int) -> Array:
        return _series().analyse(values, along, "periodic")


@dataclass(frozen=True)
class ChebyshevAxis(Axis):
    """Gauss points, which miss the walls, or Lobatto points, which include them."""

    lobatto: bool = False

    @property
    def periodic(self) -> bool:
        return False

    @cached_property
    def angles(self) -> Array:
        """The points are at -cos(angle) on [-1, 1]."""
        index = np.arange(self.size)
        return np.pi * (index / (self.size - 1) if self.lobatto else (index + 0.5) / self.size)

    @cached_property
    def points(self) -> Array:
        return self.start + self.length * np.sin(self.angles / 2) ** 2

    @cached_property
    def fine(self) -> "ChebyshevAxis":
        return ChebyshevAxis(self.name, _fine_size(self.size), self.start, self.stop)

    @cached_property
    def to_coefficients(self) -> Array:
        """The matrix from values to the coefficients of T_0 ... T_(size-1)."""
        matrix = 2 * np.cos(np.outer(np.arange(self.size), np.pi - self.angles))
        matrix[0] /= 2
        if not self.lobatto:
            return matrix / self.size
        matrix[-1] /= 2
        matrix[:, [0, -1]] /= 2
        return matrix / (self.size - 1)

    def coefficients(self, values: Array, along: int) -> Array:
        return _series().analyse(values, along, "lobatto" if self.lobatto else "gauss")

    def interpolation(self, targets: Array, order: int = 0) -> Array:
        derivative = chebyshev.chebder(self.to_coefficients, order, scl=2 / self.length)
        scaled = 2 * (targets - self.start) / self.length - 1
        return chebyshev.chebvander(scaled, len(derivative) - 1) @ derivative


@dataclass(frozen=True)
class TabulatedAxis(Axis):
    """Any ascending points, with a local polynomial interpolant. Build it with `through`."""

    table: tuple[float, ...]
    wraps: bool = False

    @classmethod
    def through(cls, name: str, points: Array, period: float | None = None) -> "TabulatedAxis":
        table = tuple(map(float, points))
        stop = table[-1] if period is None else table[0] + period
        return cls(name, len(table), table[0], stop, table, period is not None)

    @property
    def periodic(self) -> bool:
        return self.wraps

    @cached_property
    def points(self) -> Array:
        return np.array(self.table)

    @property
    def fine(self) -> "TabulatedAxis":
        return self

    def coefficients(self, values: Array, along: int) -> Array:
        return values

    def synthesise(self, coefficients: Array, along: int, order: int = 0) -> Array:
        if order == 0:
            return coefficients
        everything = range(self.size)
        return self.derivative(coefficients, along, order, everything, everything)

    def derivative(self, values: Array, along: int, order: int, cells: range, held: range) -> Array:
        """At `cells`, from the values at `held`, which must include their stencils."""
        before, after = values.shape[:along], values.shape[along + 1 :]
        lines = values.reshape(math.prod(before), len(held), math.prod(after))
        out = np.empty((len(lines), len(cells), lines.shape[2]))
        for rows, columns, matrix in _bands(self, order, cells, held):
            if lines.shape[2] == 1:
                np.matmul(lines[:, columns, 0], matrix.T, out=out[:, rows, 0])
            else:
                np.matmul(matrix, lines[:, columns], out=out[:, rows])
        return out.reshape(*before, len(cells), *after)

    def position(self, index: np.ndarray) -> Array:
        """The points at integer indices, which on a periodic axis may lie beyond its ends."""
        return self.points[index % self.size] + index // self.size * self.length

    def interpolation(self, targets: Array, order: int = 0) -> Array:
        # An odd stencil is centred on a point, where derivatives are taken; an even one on a cell.
        width = STENCIL + (order > 0)
        if self.periodic:
            targets = self.start + (targets - self.start) % self.length
        first = np.searchsorted(self.points, targets) - width // 2
        if not self.periodic:
            width = min(width, self.size)
            first = first.clip(0, self.size - width)
        index = first[:, None] + np.arange(width)
        matrix = np.zeros((len(targets), self.size))
        weights = lagrange_weights(self.position(index), targets, order)
        np.add.at(matrix, (np.arange(len(targets))[:, None], index % self.size), weights)
        return matrix


_KINDS: dict[str, type[Axis]] = {
    "fourier": FourierAxis,
    "chebyshev": ChebyshevAxis,
    "tabulated": TabulatedAxis,
}


def axis_from(description: dict[str, Any]) -> Axis:
    values: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in description.items()
    }
    return _KINDS[values.pop("kind")](**values)


def apply_matrix(matrix: Array, values: Array, along: int) -> Array:
    """Multiply one axis of `values` by `matrix`, keeping the order of the axes."""
    before, after = values.shape[:along], values.shape[along + 1 :]
    if after:
        result = matrix @ values.reshape(math.prod(before), matrix.shape[1], math.prod(after))
    else:
        result = values.reshape(math.prod(before), matrix.shape[1]) @ matrix.T
    return result.reshape(*before, len(matrix), *after)


@lru_cache(maxsize=256)
def _bands(
    axis: Axis, order: int, cells: range, held: range
) -> list[tuple[slice, slice | Array, Array]]:
    """A derivative's matrix in blocks of rows, each with only the columns that it uses."""
    bands = []
    for first in range(0, len(cells), _BAND_ROWS):
        rows = slice(first, first + _BAND_ROWS)
        matrix = axis.interpolation(axis.points[cells[rows]], order).take(held, 1, mode="wrap")
        used = np.flatnonzero(matrix.any(axis=0))
        unbroken = len(used) and used[-1] - used[0] < len(used)
        bands.append((rows, slice(used[0], used[-1] + 1) if unbroken else used, matrix[:, used]))
    return bands


def _fine_size(size: int) -> int:
    """3/2 as many points, or a few more where a large prime factor would slow the transforms."""
    small = math.factorial(_LARGEST_RADIX)
    sizes = itertools.count(math.ceil(DEALIAS * size))
    return next(fine for fine in sizes if pow(small, fine.bit_length(), fine) == 0)


@cache
def _series() -> Any:
    """On first use, since summaries never need numba."""
    return importlib.import_module("turbhpc.grid.series")
