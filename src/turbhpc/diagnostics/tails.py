"""How much of a field's dissipation lies at the grid's limit, once noise is told apart from it."""

import math
from typing import NamedTuple

import numpy as np

from turbhpc.diagnostics.spectra import BULK
from turbhpc.grid.lagrange import Array

# A direction or region is judged against at least this share of the field's largest dissipation.
LEAST_DISSIPATION = 1e-3
# A field whose variance is below this fraction of its mean square is constant.
CONSTANT = 1e-24
# A fall by this factor from one mode to the next, past this share of the modes, is a truncation.
CLIFF, EARLIEST_CLIFF = 1e4, 0.4
# Gaussian noise has a flatness of 3, and noise in proportion to a Gaussian field has 9.
NOISE_FLATNESS = 10.0
# Tails within this factor of each other are at the same level.
ALIKE = 1.25


class Spectrum(NamedTuple):
    """A field's mean energy spectrum along one axis, in one region."""

    axis: str
    region: str
    energy: Array
    flatness: float
    samples: float
    """About how many independent values of noise each mode averages."""

    @property
    def level(self) -> float:
        """The variance of white noise that would fill the last sixth of the modes."""
        return float(self.energy[-self._sixth :].mean() * len(self.energy))

    @property
    def is_flat(self) -> bool:
        """Whether the last two sixths of the modes agree, within the scatter of noise."""
        last = self.energy[-self._sixth :].sum()
        before = self.energy[-2 * self._sixth : -self._sixth].sum()
        slack = 1.2 * math.exp(3 * math.sqrt(4 / (self.samples * self._sixth)))
        return bool(before < slack * last and last < slack * before)

    def is_noise(self, floor: float) -> bool:
        """Whether noise is at least half of the tail. A flat one may be well above the floor."""
        if self.flatness >= NOISE_FLATNESS:
            return self.level < ALIKE * floor
        return self.level < (10 if self.is_flat else 2) * floor

    @property
    def _sixth(self) -> int:
        return max(len(self.energy) // 6, 1)


class Tail(NamedTuple):
    """`share` of the dissipation is in the top third of the `modes` in use."""

    field: str
    axis: str
    region: str
    share: float
    modes: int
    upturn: bool
    """The dissipation rises towards the last mode."""
    noise: bool
    """The tail is white noise, so `share` only bounds that of the flow."""


def measure_tails(field: str, spectra: list[Spectrum], may_be_noisy: bool) -> list[Tail]:
    """Nothing for a constant field."""
    variance = max(spectrum.energy[1:].sum() for spectrum in spectra)
    if variance <= CONSTANT * max(spectrum.energy[0] for spectrum in spectra):
        return []
    # Noise may show only by a quiet wall, or be weak there because it follows the field's size.
    bulk = [spectrum for spectrum in spectra if spectrum.region == BULK]
    floor = max(noise_floor(bulk), noise_floor(spectra)) if may_be_noisy else 0.0
    least = LEAST_DISSIPATION * max(_dissipation(spectrum.energy).sum() for spectrum in spectra)
    tails = []
    for spectrum in spectra:
        noise = spectrum.is_noise(floor)
        modes = modes_in_use(spectrum.energy)
        flow = spectrum.energy - (0.0 if noise else floor / len(spectrum.energy))
        dissipation = _dissipation(flow)[:modes]
        top = dissipation[math.ceil(2 * modes / 3) :]
        half = len(top) // 2
        share = max(top.sum(), 0.0) / max(dissipation.sum(), least)
        upturn = bool(top[len(top) - half :].sum() > top[:half].sum())
        tails.append(Tail(field, *spectrum[:2], float(share), modes, upturn, bool(noise)))
    return tails


def noise_floor(spectra: list[Spectrum]) -> float:
    """The variance of the field's white noise, or 0 if none shows.

    Noise is flat, nearly Gaussian, and the same along every axis. What piles up at the limit of a
    coarse grid may be flat too, but it is stronger along one axis or comes in bursts.
    """
    lowest = min(spectra, key=lambda spectrum: spectrum.level)
    alike = [spectrum for spectrum in spectra if spectrum.level <= ALIKE * lowest.level]
    gaussian = all(spectrum.flatness < NOISE_FLATNESS for spectrum in alike)
    white = any(spectrum.is_flat for spectrum in alike)
    truncated = modes_in_use(lowest.energy) < len(lowest.energy)
    return lowest.level if gaussian and white and not truncated else 0.0


def modes_in_use(energy: Array) -> int:
    """Fewer than all if the data was dealiased by truncation, or stored on a finer grid."""
    beyond = np.maximum.accumulate(energy[::-1])[::-1]
    for count in range(max(int(EARLIEST_CLIFF * len(energy)), 4), len(energy)):
        # Both of the last two, since symmetry alone may empty every other mode.
        if energy[count - 2 : count].min() > CLIFF * beyond[count]:
            return count
    return len(energy)


def _dissipation(energy: Array) -> Array:
    """k^2 E, with k in units of the grid's limit."""
    return (np.arange(len(energy)) / len(energy)) ** 2 * energy
