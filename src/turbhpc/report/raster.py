"""An image as pixels of a palette, and as a PNG file."""

import struct
import zlib
from typing import NamedTuple

import numpy as np

from turbhpc.grid.lagrange import Array
from turbhpc.report.figures import Image, Scale
from turbhpc.report.rulers import Ruler

MOST_PIXELS = 512
_LEVELS = 255
# A positive field whose peak is this far above its median gets logarithmic colours.
_SKEWED = 30
# Colours at even steps. The first rises in lightness; the second is palest at its middle.
_SEQUENTIAL = ("#0b0a2a", "#3a1772", "#8c2a7d", "#d9494f", "#f7962e", "#fbf3b0")
_DIVERGING = ("#12366e", "#4a90c4", "#f6f4f0", "#e0795a", "#7a0c24")
_MISSING = (200, 200, 200)


class Raster(NamedTuple):
    pixels: Array
    """(row from the top, column), as places in the palette."""
    palette: Array
    """(256, 3) bytes. The last colour is for values that are not finite."""
    ticks: list[tuple[float, str]]
    """Of its colour bar."""

    @property
    def bar(self) -> "Raster":
        return self._replace(pixels=np.arange(_LEVELS, dtype=np.uint8)[::-1, None])

    def png(self) -> bytes:
        def chunk(kind: bytes, content: bytes) -> bytes:
            check = zlib.crc32(kind + content)
            return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", check)

        height, width = self.pixels.shape
        # Each row is stored as its difference from the one above, which PNG calls filter 2.
        rows = np.diff(self.pixels, axis=0, prepend=np.zeros((1, width), np.uint8))
        rows = np.pad(rows, ((0, 0), (1, 0)), constant_values=2)
        return b"\x89PNG\r\n\x1a\n" + b"".join(
            [
                chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0)),
                chunk(b"PLTE", self.palette.tobytes()),
                chunk(b"IDAT", zlib.compress(rows.tobytes(), 3)),
                chunk(b"IEND", b""),
            ]
        )


def rasterise(image: Image, aspect: float) -> Raster:
    """On even pixels. Values of both signs get a palette that is centred on zero."""
    finite = image.values[np.isfinite(image.values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    diverges = min(-low, high) > 0.25 * max(-low, high)
    if diverges:
        low, high = -max(-low, high), max(-low, high)
    is_skewed = low > 0 and high > _SKEWED * np.median(finite)
    ruler = Ruler(Scale("", "log" if is_skewed else "linear", limits=(low, high)), (), most=5)
    places = ruler.place(image.values).reshape(image.values.shape)
    across = _resampled(places, image.x, round(MOST_PIXELS * min(aspect, 1)))
    places = _resampled(across.T, image.y, round(MOST_PIXELS / max(aspect, 1)))[::-1]
    pixels = np.nan_to_num(places.clip(0, 1) * (_LEVELS - 1) + 0.5, nan=_LEVELS).astype(np.uint8)
    return Raster(pixels, _palette(_DIVERGING if diverges else _SEQUENTIAL), ruler.ticks)


def _resampled(values: Array, points: Array, count: int) -> Array:
    """Linearly, along the first axis."""
    centres = points[0] + (np.arange(count) + 0.5) / count * (points[-1] - points[0])
    share, first = np.modf(np.interp(centres, points, np.arange(len(points))))
    before, after = (values.take(first.astype(int) + n, axis=0, mode="clip") for n in (0, 1))
    return before + share[:, None] * (after - before)


def _palette(colours: tuple[str, ...]) -> Array:
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in colours], float)
    levels = _resampled(stops, np.arange(len(stops)), _LEVELS)
    return np.vstack([levels.round(), _MISSING]).astype(np.uint8)
