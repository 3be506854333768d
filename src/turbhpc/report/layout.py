"""Every choice about how a figure looks. What is left for SVG or matplotlib is only to draw."""

import unicodedata
from typing import NamedTuple

import numpy as np

from turbhpc.grid.lagrange import Array
from turbhpc.report.figures import Figure, Panel, Series, Style
from turbhpc.report.raster import Raster, rasterise
from turbhpc.report.rulers import Ruler

# Sizes are in pixels of a figure of this width.
WIDTH, FONT = 1020, 12
TOP, BOTTOM, RIGHT, BAR = 26, 44, 14, 12
_CHARACTER = 0.6 * FONT
# Okabe and Ito's colours, which stay distinct for readers who are colour-blind, and two more.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#8c6d31")


class Pen(NamedTuple):
    colour: str = ""
    width: float = 1.7
    dashes: tuple[float, ...] = ()
    dot: float = 0.0
    """The diameter of a dot at each point."""
    opacity: float = 1.0


BAND_OPACITY = 0.17
_PENS: dict[Style, Pen] = {
    "line": Pen(),
    "dashed": Pen(dashes=(6, 4)),
    "marks": Pen(dot=6),
    "dots": Pen(width=0, dot=8),
    "cloud": Pen(width=0, dot=2.8, opacity=0.45),
    "truth": Pen("#111111", 2.4),
    "guide": Pen("#777777", 1, (3, 3)),
}


class Stroke(NamedTuple):
    """A series with its points as places between 0 and 1."""

    pen: Pen
    x: Array
    y: Array
    band: tuple[Array, ...]
    notes: list[tuple[float, float, str]]


class Drawing(NamedTuple):
    title: str
    x: Ruler
    y: Ruler
    strokes: list[Stroke]
    raster: Raster | None
    left: float
    width: float
    height: float
    """With `left` and `width`, of the plotted area."""

    @property
    def is_blank(self) -> bool:
        """It only holds a place in the grid."""
        return not (self.strokes or self.raster)


class Layout(NamedTuple):
    drawings: list[Drawing]
    legend: dict[str, Pen]
    cell: tuple[float, float]
    """The width and height that each drawing has."""


def lay_out(figure: Figure) -> Layout:
    every = [series for panel in figure.panels for series in panel.series]
    coloured = [series.label for series in every if not _PENS[series.style].colour]
    labels = list(dict.fromkeys([*figure.order, *coloured]))

    def pen(series: Series) -> Pen:
        if (plain := _PENS[series.style]).colour:
            return plain
        turn, colour = divmod(labels.index(series.label), len(COLOURS))
        return plain._replace(colour=COLOURS[colour], dashes=(2, 2) if turn else plain.dashes)

    width = WIDTH / figure.columns
    drawings = [_drawing(p, [pen(series) for series in p.series], width) for p in figure.panels]
    legend = {series.label: _in_legend(pen(series)) for series in every if series.label}
    height = TOP + max(drawing.height for drawing in drawings) + BOTTOM
    return Layout(drawings, legend, (width, height))


def _in_legend(pen: Pen) -> Pen:
    return pen._replace(opacity=1, dot=pen.dot and 7)


def _drawing(panel: Panel, pens: list[Pen], room: float) -> Drawing:
    image, left, right = panel.image, 66.0, RIGHT + 72.0 * bool(panel.image)
    height = min((room - left - right) / panel.aspect, 420)
    if image:
        x = Ruler(panel.x._replace(limits=(image.x[0], image.x[-1])), ())
        y = Ruler(panel.y._replace(limits=(image.y[0], image.y[-1])), ())
    else:
        x = Ruler(panel.x, (series.x for series in panel.series))
        y = Ruler(panel.y, (v for s in panel.series for v in (s.y, *(s.band or ()))))
        left = max(left, 28 + max((_width(label) for _, label in y.ticks), default=0))
    width = height * panel.aspect if image else room - left - right
    x.thin(lambda label: (_width(label) + 8) / width)
    y.thin(lambda _: 1.2 * FONT / height)
    strokes = [_stroke(series, pen, x, y) for series, pen in zip(panel.series, pens, strict=True)]
    raster = rasterise(image, panel.aspect) if image else None
    title = _shortened(panel.title, int((room - left) / _CHARACTER) + 4)
    return Drawing(title, x, y, strokes, raster, left, width, height)


def _width(label: str) -> float:
    """Raised digits are narrow, and signs are wide."""
    return _CHARACTER * sum(
        0.7 if unicodedata.category(c) == "No" else 1 if c.isascii() else 1.2 for c in label
    )


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _stroke(series: Series, pen: Pen, x: Ruler, y: Ruler) -> Stroke:
    across, up = x.place(series.x), y.place(series.y)
    shown = np.isfinite(across + up)
    if shown.sum() == 1:  # A line of one point would not be seen.
        pen = pen._replace(dot=pen.dot or 6)
    notes = [
        (float(across[at]), float(up[at]), text)
        for at, text in enumerate(series.notes)
        if text and shown[at]
    ]
    band: tuple[Array, ...] = ()
    if series.band:
        # On a logarithmic scale, a band that reaches zero goes to the bottom.
        low, high = np.nan_to_num(y.place(series.band[0]), nan=0.0), y.place(series.band[1])
        kept = np.isfinite(across + high)
        band = np.r_[across[kept], across[kept][::-1]], np.r_[low[kept], high[kept][::-1]]
    return Stroke(pen, across, up, band, notes)
