"""What sampled lines show about the seam where an axis's two ends would meet."""

import math
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from turbhpc.grid.lagrange import Array

_HIGHEST_ORDER = 8
_MOST_REPEATS = 17
# Differences across a true seam are about as large as the largest of those beside it.
_SAME, _FAR_LARGER = 2.0, 30.0
# Roughness is 1 for white noise. A jump of about that fraction of the field could hide in it.
_CLEAN, _CORRELATED = 0.01, 0.6


class Seam(Enum):
    SMOOTH = auto()
    """As smooth as the interior, in data clean enough that any jump or kink would show."""
    PLAUSIBLE = auto()
    """As smooth as the interior, but the data is rough."""
    UNKNOWN = auto()
    """The data is constant, too short, or noise."""
    BROKEN = auto()
    """Rougher than the points beside it."""
    TORN = auto()
    """The values jump there by far more than anywhere else."""


def _varying(samples: Sequence[Array]) -> list[Array]:
    return [lines for lines in samples if np.ptp(lines, 1).max() > 1e-10 * np.abs(lines).max()]


def repeated_cells(samples: Sequence[Array]) -> int:
    """How many cells at the end copy those at the start: an end point, ghost cells or both."""
    samples = _varying(samples)
    if not samples:
        return 0
    for count in range(1, min(_MOST_REPEATS, samples[0].shape[1] // 3) + 1):
        mismatch, step = np.array([_mismatch(lines, count) for lines in samples]).T
        # Ends that are flat, as around a pulse, match without being copies.
        if (mismatch <= 1e-4 * step + 1e-13).all() and (step > 1e-9).any():
            return count
    return 0


def _mismatch(lines: Array, count: int) -> tuple[float, float]:
    """How far the ends are from being copies, and the change from one cell to the next there."""
    scale = np.abs(lines).max()
    mismatch = np.abs(lines[:, :count] - lines[:, -count:]).max()
    steps = np.abs(lines[:, 1] - lines[:, 0]).max(), np.abs(lines[:, -1] - lines[:, -2]).max()
    return mismatch / scale, min(steps) / scale


def examine_seam(samples: Sequence[Array]) -> Seam:
    """Compare differences of rising order across the seam with those on either side of it."""
    samples = _varying(samples)
    if not samples or samples[0].shape[1] < 8:
        return Seam.UNKNOWN
    verdicts = [_examine(lines) for lines in samples]
    # One broken component settles it. Otherwise the cleanest has the most to say.
    worst_first = (Seam.TORN, Seam.BROKEN, Seam.SMOOTH, Seam.PLAUSIBLE, Seam.UNKNOWN)
    return min(verdicts, key=worst_first.index)


def _examine(lines: Array) -> Seam:
    size = lines.shape[1]
    spread = math.sqrt(lines.var(axis=1).mean())
    floor = 1e-14 * np.abs(lines).max()
    differences, roughness = lines, math.inf
    for order in range(1, min(_HIGHEST_ORDER, size // 3) + 1):
        differences = np.roll(differences, -1, axis=1) - differences
        # The last `order` of these span the seam. The scaling leaves white noise unchanged.
        profile = np.sqrt((differences**2).mean(axis=0) / math.comb(2 * order, order))
        across, inside = profile[-order:].max(), profile[:-order]
        beside = max(inside[:_HIGHEST_ORDER].max(), inside[-_HIGHEST_ORDER:].max())
        if order == 1 and across > min(_FAR_LARGER, size / 4) * inside.max() + floor:
            return Seam.TORN
        if across > _SAME * beside + floor:
            return Seam.BROKEN
        roughness = min(roughness, beside / spread)
    if roughness < _CLEAN:
        return Seam.SMOOTH
    return Seam.PLAUSIBLE if roughness < _CORRELATED else Seam.UNKNOWN
