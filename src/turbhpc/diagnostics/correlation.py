"""The autocorrelation of unevenly spaced samples, with white noise taken out."""

import math

import numpy as np

from turbhpc.grid.lagrange import Array

HALF = 0.5
# Each lag is this factor beyond the last, and pairs count towards it if they are this close to it.
LAG_RATIO = 1.15
# Lags further apart than this factor have a pause in the sampling between them.
WIDEST_GAP = 2.5
# Below this share of the variance, what is not noise cannot be measured.
LEAST_SIGNAL = 0.2


def noise_variance(positions: Array, values: Array, weights: Array) -> float:
    """From how far the values (series, position) lie off the chord between their neighbours."""
    if len(positions) < 3:
        return 0.0
    gaps = np.diff(positions)
    after = gaps[:-1] / (gaps[:-1] + gaps[1:])
    misses = values[:, 1:-1] - (1 - after) * values[:, :-2] - after * values[:, 2:]
    estimates = np.mean(misses**2, axis=0) / (1 + after**2 + (1 - after) ** 2)
    # Across a pause in the sampling the signal itself would miss the chord.
    chords = gaps[:-1] + gaps[1:]
    close = chords < 1.9 * np.quantile(chords, 0.4)
    return float(np.average(estimates[close], weights=weights[1:-1][close]))


def autocorrelation(
    positions: Array, values: Array, weights: Array, period: float | None = None
) -> Array:
    """(lag and correlation, point) of fluctuations (series, position). Empty if all is noise."""
    noise = noise_variance(positions, values, weights)
    rows = np.ascontiguousarray(values.T)
    squares = np.mean(rows**2, axis=1)
    if np.average(squares, weights=weights) * (1 - LEAST_SIGNAL) <= noise:
        return np.zeros((2, 0))
    reach = positions if period is None else np.r_[positions, positions + period]
    longest = positions[-1] - positions[0] if period is None else period / 2
    curve = [(0.0, 1.0)]
    step = float(np.median(np.diff(positions)))
    for lag in _lags(step, longest):
        first, second = _pairs(positions, reach, lag, max((LAG_RATIO - 1) * lag, 0.75 * step))
        if not len(first):
            continue
        actual = np.average(reach[second] - positions[first], weights=weights[first])
        second %= len(positions)
        product = np.einsum("ij,ij->i", rows[first], rows[second]) / rows.shape[1]
        square = np.average((squares[first] + squares[second]) / 2, weights=weights[first])
        if square * (1 - LEAST_SIGNAL) > noise and actual > curve[-1][0]:
            curve.append((actual, np.average(product, weights=weights[first]) / (square - noise)))
        if curve[-1][1] < 0:
            break
    return np.array(curve).T


def half_lag(curve: Array) -> float | None:
    """Where the correlation first falls to one half."""
    below = np.flatnonzero(curve[1] <= HALF)
    if not len(below):
        return None
    lags, values = curve[:, [below[0], below[0] - 1]]
    return float(np.interp(HALF, values, lags))


def sampled_half_lag(curve: Array) -> tuple[float | None, bool]:
    """As `half_lag`, and whether it had to be extrapolated, since no lags lay close around it.

    The extrapolation is a Gaussian through the last lag at which the correlation is above a half.
    """
    lags, values = curve
    above = int(np.cumprod(values > HALF).sum())
    following = lags[above] if above < len(lags) else math.inf
    if above < 2 or following < WIDEST_GAP * lags[above - 1]:
        return half_lag(curve), False
    if values[above - 1] >= 1:
        return None, False
    stretch = math.sqrt(math.log(HALF) / math.log(values[above - 1]))
    return float(min(lags[above - 1] * stretch, following)), True


def _lags(step: float, longest: float) -> Array:
    count = int(math.log(max(longest / step, 1)) / math.log(LAG_RATIO)) + 2
    return step * np.unique(np.round(LAG_RATIO ** np.arange(count)))


def _pairs(positions: Array, reach: Array, lag: float, slack: float) -> tuple[Array, Array]:
    second = np.searchsorted((reach[1:] + reach[:-1]) / 2, positions + lag)
    first = np.flatnonzero(np.abs(reach[second] - positions - lag) < slack)
    return first, second[first]
