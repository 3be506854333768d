"""From values to places along an axis, between 0 and 1, and the ticks that label it."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from turbhpc.closures.scores import signed_log
from turbhpc.grid.lagrange import Array
from turbhpc.report.figures import Scale
from turbhpc.results.notation import number

# Anything further below a curve's top is round-off.
MOST_DECADES = 24
_ROUND_OFF = 1e-9


class Ruler:
    """It spans the values that its scale can show, with at most about `most` ticks."""

    def __init__(self, scale: Scale, values: Iterable[Any], most: int = 6) -> None:
        self.label, self._scale = scale.label, scale
        shown = np.concatenate([np.zeros(0), *map(self._warped, scale.limits or values)])
        shown = shown[np.isfinite(shown)]
        low, high = (float(shown.min()), float(shown.max())) if len(shown) else (0.0, 0.0)
        if scale.kind == "log":
            lacking = max(scale.least_decades - (high - low), 0) / 2
            low, high = max(low, high - MOST_DECADES) - lacking, high + lacking
        if high - low <= _ROUND_OFF * max(abs(low), abs(high)):
            margin = 0.5 if scale.kind == "log" else abs(low) / 10 or 1.0
        else:
            margin = 0.0 if scale.limits else scale.margin * (high - low)
        self._low, self._high = low - margin, high + margin
        ticks = scale.ticks or self._round_ticks(most)
        placed = zip(self.place(list(ticks)).tolist(), ticks.values(), strict=True)
        self.ticks = [(place, label) for place, label in placed if abs(place - 0.5) < 0.501]

    def thin(self, size: Callable[[str], float]) -> None:
        """Drop each tick whose label would touch an earlier one's. Sizes are shares of the axis."""
        kept: list[tuple[float, str]] = []
        for place, label in self.ticks:
            if all(2 * abs(place - at) > size(label) + size(other) for at, other in kept):
                kept.append((place, label))
        self.ticks = kept

    def place(self, values: Any) -> Array:
        """NaN for what the scale cannot show."""
        places = (self._warped(values) - self._low) / (self._high - self._low)
        return np.where(np.isfinite(places), places, np.nan).clip(-10, 10)

    def _warped(self, values: Any) -> Array:
        values = np.array(values, float).ravel()
        with np.errstate(all="ignore"):
            if self._scale.kind == "signed":
                return signed_log(values, self._scale.unit)
            return np.log10(values) if self._scale.kind == "log" else values

    def _round_ticks(self, most: int) -> dict[float, str]:
        low, high, unit = self._low, self._high, self._scale.unit
        if self._scale.kind == "signed":
            first = math.ceil(math.log10(unit))
            last = math.floor(math.log10(unit) + max(-low, high) / math.log(10))
            if last > first:
                powers = (f"{sign}1e{p}" for p in range(first, last + 1) for sign in ("", "-"))
                return _labelled(["0", *powers])
            low, high = (math.copysign(math.expm1(abs(end)) * unit, end) for end in (low, high))
        elif self._scale.kind == "log":
            decades = range(math.ceil(low), math.floor(high) + 1)
            if len(decades) > 1 and high - low > 1.7:
                stride = math.ceil(len(decades) / most)
                return _labelled((f"1e{p}" for p in decades if p % stride == 0), len(decades) < 4)
            if high - low > 0.7:
                around = range(math.floor(low), math.ceil(high))
                return _labelled(f"{digit}e{p}" for p in around for digit in (1, 2, 5))
            low, high = 10**low, 10**high
        return _even_ticks(low, high, most)


def _even_ticks(low: float, high: float, most: int) -> dict[float, str]:
    power = math.floor(math.log10((high - low) / most))
    digit = next((d for d in (1, 2, 5) if (high - low) / (d * 10.0**power) <= most), 10)
    step = digit * 10.0**power
    counts = range(math.ceil(low / step - 1e-3), math.floor(high / step + 1e-3) + 1)
    return _labelled(f"{count * digit}e{power}" for count in counts)


def _labelled(numbers: Iterable[str], decimals: bool = True) -> dict[float, str]:
    """All as decimals if they are moderate, and otherwise all with powers of ten."""
    values = [float(text) for text in numbers]
    moderate = decimals and all(1e-3 <= abs(value) < 1e5 for value in values if value)

    def label(value: float) -> str:
        digits, _, power = f"{value:.11e}".partition("e")
        scientific = f"{digits.rstrip('0').rstrip('.')}e{power}"
        return number(f"{value:.12g}" if moderate or not value else scientific).text

    return {value: label(value) for value in values}
