"""Test functions along one axis, as weights on its fine points.

A window's test function is the bump (1 - s^2)^power, scaled to unit integral. `window_weights`
returns W such that W[window, n] @ g is the integral of the test function times the n-th derivative
of g's interpolant, exactly, with the derivatives moved onto the test function.

On a spectral axis the bump is first smoothed until it lies within the modes that a solver keeps.
It is then blind to the modes that dealiasing drops and to the tau terms, so the weak form holds
however poorly the run is resolved.
"""

import math
from functools import lru_cache, singledispatch

import numpy as np

from turbhpc.grid.axes import STENCIL, Axis, ChebyshevAxis, FourierAxis, TabulatedAxis
from turbhpc.grid.lagrange import Array, lagrange_weights

# The Kaiser taper falls to round-off at the last kept mode, and widens a bump by KAISER / pi cells.
KAISER = 38.0
# Chebyshev modes left out at the top of the spectrum, where a solver's tau terms live.
TAU_MODES = 2


def fewest_points(axis: Axis, max_order: int) -> int:
    """The smallest axis of this kind that can hold a test function."""
    if isinstance(axis, ChebyshevAxis):
        return 2 * max_order + TAU_MODES + 4
    return STENCIL


@singledispatch
def window_weights(axis: Axis, first: Array, width: Array, power: Array, max_order: int) -> Array:
    """Weights (windows, max_order + 1, fine points) for windows over [first, first + width].

    `first` and `width` are integers that count grid points. Windows wrap around a periodic axis.
    """
    raise NotImplementedError(type(axis).__name__)


def _taper(fraction: Array) -> Array:
    """A low-pass filter of the mode's fraction of the cut-off, which is also compact in space."""
    inside = np.sqrt(np.maximum(1 - fraction**2, 0))
    return np.where(fraction < 1, np.i0(KAISER * inside) / np.i0(KAISER), 0.0)


@window_weights.register
def _fourier(axis: FourierAxis, first: Array, width: Array, power: Array, max_order: int) -> Array:
    from scipy.special import hyp0f1  # A refit never needs it.

    step = axis.length / axis.size
    k = axis.wavenumbers
    centre, half = (first + width / 2)[:, None] * step, width[:, None] * step / 2
    bump = hyp0f1(power[:, None] + 1.5, -((k * half) ** 2) / 4) * np.exp(-1j * k * centre)
    bump *= _taper(np.arange(len(k)) / (axis.size // 2))
    derivatives = (-1j * k) ** np.arange(max_order + 1)[:, None]
    weights = np.fft.irfft(bump[:, None] * derivatives, axis.fine.size)
    # Beyond this only round-off is left. Exact zeros let the kernel skip those points.
    offset = (axis.fine.points - axis.start - centre + axis.length / 2) % axis.length
    reach = half + (KAISER / np.pi + 1) * step
    return weights * (np.abs(offset - axis.length / 2) <= reach)[:, None]


@window_weights.register
def _chebyshev(
    axis: ChebyshevAxis, first: Array, width: Array, power: Array, max_order: int
) -> Array:
    """The test function is (1 - s^2)^(m - 1/2) times a series in Gegenbauer polynomials C^(m).

    It vanishes at the walls with its first m - 1 derivatives, each derivative is such a series one
    level down, and the Gauss rule of the fine axis integrates all of them exactly.
    """
    level = max(max_order, 2)
    modes = axis.size - TAU_MODES - 2 * level
    fine = axis.fine
    position = fine.angles * axis.size / np.pi - 0.5
    scaled = 2 * (position - first[:, None]) / width[:, None] - 1
    bump = np.maximum(1 - scaled**2, 0) ** power[:, None]
    sine = np.sin(fine.angles)
    n = np.arange(modes)
    series = (bump * sine) @ _gegenbauer(fine, level)[:modes].T * _taper(n / modes)
    weights = np.empty((len(first), max_order + 1, fine.size))
    for order in range(max_order + 1):
        weights[:, order] = series @ _gegenbauer(fine, level)[n] * sine ** (2 * level)
        series = series * np.sqrt((n + 1) * (n + 2 * level - 1)) * (2 / axis.length)
        n, level = n + 1, level - 1
    return weights / weights[:, :1].sum(axis=-1, keepdims=True)


@lru_cache(maxsize=16)
def _gegenbauer(axis: ChebyshevAxis, level: int) -> Array:
    """Polynomials (degree, point), orthonormal under the weight (1 - s^2)^(level - 1/2)."""
    s = -np.cos(axis.angles)
    table = np.zeros((axis.size + 1, axis.size))  # The spare last row stands for degree -1.
    table[0] = (math.gamma(level + 1) / math.gamma(level + 0.5) / math.sqrt(math.pi)) ** 0.5
    previous = 0.0
    for n in range(1, axis.size):
        ratio = n * (n + 2 * level - 1) / (n + level) / (n + level - 1) if n + level > 1 else 2
        coupling = math.sqrt(ratio) / 2
        table[n] = (s * table[n - 1] - previous * table[n - 2]) / coupling
        previous = coupling
    return table[:-1]


@window_weights.register
def _tabulated(
    axis: TabulatedAxis, first: Array, width: Array, power: Array, max_order: int
) -> Array:
    return span_weights(axis, axis.position(first), axis.position(first + width), power, max_order)


def span_weights(
    axis: TabulatedAxis, lower: Array, upper: Array, power: Array, max_order: int
) -> Array:
    """As `window_weights`, for windows between any two positions. Time uses this too."""
    weights = np.zeros((len(lower), max_order + 1, axis.size))
    stencil = STENCIL if axis.periodic else min(STENCIL, axis.size)
    index = np.arange(-axis.size, 2 * axis.size + 1) if axis.periodic else np.arange(axis.size)
    edges = axis.position(index)
    if not axis.periodic:  # The end cells reach out to any window that starts beyond them.
        edges[[0, -1]] = -np.inf, np.inf
    # Every pair of a window and a cell that overlap gets a Gauss rule that is exact on it.
    left = np.maximum(edges[:-1], lower[:, None])
    right = np.minimum(edges[1:], upper[:, None])
    window, cell = np.nonzero(right > left)
    left, right = left[window, cell, None], right[window, cell, None]
    nodes, rule = _gauss_rule(int(power.max()) + stencil // 2)
    targets = left + (right - left) * (nodes + 1) / 2
    start = index[cell] + 1 - stencil // 2
    if not axis.periodic:
        start = start.clip(0, axis.size - stencil)
    neighbours = start[:, None] + np.arange(stencil)
    basis = lagrange_weights(axis.position(neighbours)[:, None], targets)
    half = (upper - lower)[window, None] / 2
    bumps = _bump((targets - lower[window, None]) / half - 1, power[window, None], max_order)
    for order, bump in enumerate(bumps):
        measure = bump * rule * (right - left) / (-half) ** order
        share = np.einsum("cq,cqs->cs", measure, basis)
        np.add.at(weights[:, order], (window[:, None], neighbours % axis.size), share)
    return weights / weights[:, :1].sum(axis=-1, keepdims=True)


_gauss_rule = lru_cache(maxsize=8)(np.polynomial.legendre.leggauss)


def _bump(s: Array, power: Array, max_order: int) -> list[Array]:
    """(1 - s^2)^power and its derivatives, by the recurrence from its differential equation."""
    inside = np.maximum(1 - s**2, 0)
    cofactors = [np.zeros_like(s), np.ones_like(s)]
    for n in range(max_order):
        following = -2 * (power - n) * s * cofactors[-1]
        cofactors.append(following - n * (2 * power - n + 1) * inside * cofactors[-2])
    return [inside ** (power - n) * cofactor for n, cofactor in enumerate(cofactors[1:])]
