"""Matrices that bring Dedalus's coefficients, or its values at another scale, to a grid."""

from functools import lru_cache

import numpy as np

from turbhpc.grid.axes import Axis, ChebyshevAxis
from turbhpc.grid.lagrange import Array


def _chebyshev_polynomials(axis: ChebyshevAxis, count: int) -> Array:
    return np.cos(np.outer(np.pi - axis.angles, np.arange(count)))


@lru_cache(maxsize=16)
def resampling(source: Axis, target: Axis) -> Array:
    """Values to values, keeping the modes that both axes have."""
    modes = min(source.size, target.size)
    if isinstance(source, ChebyshevAxis) and isinstance(target, ChebyshevAxis):
        return _chebyshev_polynomials(target, modes) @ source.to_coefficients[:modes]
    spectra = np.fft.rfft(np.eye(source.size), axis=0, norm="forward")
    return np.fft.irfft(spectra[: (modes + 1) // 2], target.size, axis=0, norm="forward")


def from_coefficients(
    axis: Axis, count: int, kind: str, version: int, wavenumbers: Array | None
) -> Array:
    """Coefficients to values. `kind` is their dtype's; only version 2 records `wavenumbers`."""
    if wavenumbers is not None:
        return _synthesis(axis, tuple(np.rint(wavenumbers / wavenumbers[1])), "v2")
    if isinstance(axis, ChebyshevAxis):
        return _synthesis(axis, tuple(range(count)), "plain" if version == 2 else "orthonormal")
    if kind == "c":
        return _synthesis(axis, tuple(np.fft.fftfreq(count, 1 / count)), "complex")
    return _synthesis(axis, tuple(np.arange(count) // 2), "interleaved")


@lru_cache(maxsize=16)
def _synthesis(axis: Axis, numbers: tuple[float, ...], convention: str) -> Array:
    """Every set of a run shares these, which may be large."""
    modes = np.array(numbers)
    if isinstance(axis, ChebyshevAxis):
        norms = np.sqrt(np.where(modes == 0, 1, 2) / np.pi) if convention == "orthonormal" else 1
        return norms * _chebyshev_polynomials(axis, len(modes))
    waves = np.exp(2j * np.pi / axis.size * np.outer(np.arange(axis.size), modes))
    if convention == "interleaved":
        return np.where(np.arange(len(modes)) % 2, -waves.imag, waves.real)
    # With no negative wavenumbers, each positive one stands for its conjugate too.
    return waves * np.where((modes > 0) & (modes.min() >= 0), 2, 1)
