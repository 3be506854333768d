"""Spectra of grid lines along any axis, in the bulk and near each wall."""

import numpy as np

from turbhpc.grid.axes import Axis, ChebyshevAxis
from turbhpc.grid.domain import Domain
from turbhpc.grid.lagrange import Array

BULK = "bulk"
# The share of an axis's points that count as near each of its walls.
WALL_SHARE = 1 / 8
# Differences of this order pass little but the top third of the modes.
_HIGH_PASS = 8


def regions(domain: Domain, along: int, through: Array) -> dict[str, Array]:
    """Which of the lines along an axis lie near each wall of the other axes, and in the bulk."""
    near = {}
    for across, axis in enumerate(domain.axes):
        if across != along and not axis.periodic:
            fraction = (through[across] + 0.5) / axis.fine.size
            near[f"{axis.name}={axis.start:.12g}"] = fraction < WALL_SHARE
            near[f"{axis.name}={axis.stop:.12g}"] = fraction > 1 - WALL_SHARE
    bulk = ~np.any([np.zeros(through.shape[1], bool), *near.values()], axis=0)
    return {name: lines for name, lines in {BULK: bulk, **near}.items() if lines.any()}


def energy_spectrum(axis: Axis, values: Array) -> Array:
    """Each mode's share of the mean square, from values (..., point) on the axis's own grid.

    Modes count oscillations per grid point, whatever the stretching, so that the last is at the
    grid's limit and white noise is flat. Spectral codes empty the Nyquist mode, so it is left out.
    """
    if axis.periodic:
        energy = 2 * np.abs(np.fft.rfft(values, norm="forward")[..., : (axis.size + 1) // 2]) ** 2
        energy[..., 0] /= 2
    elif isinstance(axis, ChebyshevAxis):
        energy = (values @ axis.to_coefficients.T) ** 2 / 2
        energy[..., 0] *= 2
    else:
        energy = _walled_spectrum(values)
    return energy


def _walled_spectrum(values: Array) -> Array:
    """Mirroring the values would put a kink at each wall, so mirror their differences."""
    steps = np.diff(values)
    count = steps.shape[-1]
    mirrored = np.concatenate([steps, steps[..., ::-1]], axis=-1)
    slopes = 2 * np.abs(np.fft.rfft(mirrored, norm="forward")[..., :count]) ** 2
    slopes[..., 1] += slopes[..., 0] / 2  # A uniform slope belongs with the longest wave.
    slopes[..., 1:] /= (2 * np.sin(np.pi / 2 * np.arange(1, count) / count)) ** 2
    slopes[..., 0] = values.mean(axis=-1) ** 2
    return slopes


def grid_scale_flatness(axis: Axis, values: Array) -> float:
    """The kurtosis of the finest scales: 3 for Gaussian noise, and far more for sharp fronts."""
    order = min(_HIGH_PASS, axis.size // 2)
    if axis.periodic:
        values = np.concatenate([values, values[..., :order]], axis=-1)
    ripples = np.diff(values, order)
    squares = (ripples / (np.abs(ripples).max() or 1.0)) ** 2
    return float(np.mean(squares**2) / (np.mean(squares) ** 2 or 1.0))


def tau_energies(axis: ChebyshevAxis, divergence: Array) -> Array:
    """The divergence's energy in its last three modes, and in all.

    A tau term is the last polynomial of the first or the second kind. In the second kind's
    basis, where 2 T_n = U_n - U_(n-2), either is confined to the last three modes.
    """
    first_kind = divergence @ axis.to_coefficients.T
    second_kind = first_kind.copy()
    second_kind[..., 0] *= 2
    second_kind[..., :-2] -= first_kind[..., 2:]
    return np.array([np.sum(second_kind[..., -3:] ** 2), np.sum(second_kind**2)])
