"""Fourier, Chebyshev and tabulated axes, each with its own interpolant. Points always ascend."""

import math
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from turbhpc.grid.lagrange import Array, lagrange_weights

DEALIAS = 3 / 2
# Points in a tabulated axis's local interpolant. Its error falls as the spacing to this power.
STENCIL = 8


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

    def refine(self, values: Array, along: int, order: int = 0) -> Array:
        """A derivative on the fine axis, from values that span this whole axis."""
        if order == 0 and self.fine is self:
            return values
        return apply_matrix(_refinement(self, order), values, along)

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
        return FourierAxis(self.name, math.ceil(DEALIAS * self.size), self.start, self.stop)

    @cached_property
    def wavenumbers(self) -> Array:
        """Those of a real FFT."""
        return 2 * np.pi / self.length * np.arange(self.size // 2 + 1)

    def interpolation(self, targets: Array, order: int = 0) -> Array:
        k = self.wavenumbers
        spectrum = (1j * k) ** order * np.exp(1j * np.outer(targets - self.start, k))
        return np.fft.irfft(spectrum.conj(), self.size)

    def refine(self, values: Array, along: int, order: int = 0) -> Array:
        factors = (1j * self.wavenumbers) ** order
        if self.size % 2 == 0:
            factors[-1] /= 2  # The Nyquist mode stands for two modes of the finer grid.
        spectrum = np.fft.rfft(values, axis=along, norm="forward")
        spectrum *= factors.reshape(-1, *[1] * (values.ndim - 1 - along))
        return np.fft.irfft(spectrum, self.fine.size, axis=along, norm="forward")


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
        return ChebyshevAxis(self.name, math.ceil(DEALIAS * self.size), self.start, self.stop)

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


@lru_cache(maxsize=32)
def _refinement(axis: Axis, order: int) -> Array:
    return axis.interpolation(axis.fine.points, order)
