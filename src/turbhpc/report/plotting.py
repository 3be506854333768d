"""Draws a figure as PDF or PNG. This is the only module that loads matplotlib."""

import io
import math
import warnings
from typing import Any

from turbhpc.errors import require
from turbhpc.report.figures import Figure
from turbhpc.report.layout import BAND_OPACITY, BAR, FONT, TOP, Drawing, Pen, lay_out
from turbhpc.report.raster import Raster

# A figure of three columns is then as wide as the text of a page, with letters of 6 points.
POINTS_PER_PIXEL = 0.5
DPI = 300
_LEGEND_ROW, _KEY_WIDTH = 20, 60

# With parse_math, dollar signs in a user's name would be read as mathematics.
_SETTINGS = {
    "text.parse_math": False,
    "font.size": FONT * POINTS_PER_PIXEL,
    "axes.titlesize": "medium",
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.labelpad": 2,
    "axes.linewidth": 0.5,
    "axes.axisbelow": True,
    "lines.scale_dashes": False,
    "pdf.fonttype": 42,
} | {
    f"{axis}tick.major.{key}": value
    for axis in "xy"
    for key, value in {"size": 2, "width": 0.5, "pad": 1.5}.items()
}


def figure_file(figure: Figure, kind: str) -> bytes:
    """The user's matplotlibrc is set aside: it may send labels through LaTeX."""
    style, figures = (require(f"matplotlib.{name}", "figures") for name in ("style", "figure"))
    drawings, legend, (width, height) = lay_out(figure)
    columns = min(figure.columns, len(drawings))
    longest = _KEY_WIDTH + 0.6 * FONT * max(map(len, legend), default=0)
    keys = max(1, int(width * columns / longest))
    head = _LEGEND_ROW * math.ceil(len(legend) / keys) + 6 * bool(legend)
    size = width * columns, head + height * math.ceil(len(drawings) / columns)
    with style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("once", "Glyph")
        canvas = figures.Figure([pixels * POINTS_PER_PIXEL / 72 for pixels in size])

        def axes(left: float, top: float, across: float, down: float) -> Any:
            corner = left / size[0], 1 - (top + down) / size[1]
            return canvas.add_axes([*corner, across / size[0], down / size[1]])

        for number, drawing in enumerate(drawings):
            row, column = divmod(number, columns)
            left, top = column * width + drawing.left, head + row * height + TOP
            if not drawing.is_blank:
                _draw(axes(left, top, drawing.width, drawing.height), drawing)
            if drawing.raster:
                _draw_bar(axes(left + drawing.width + 10, top, BAR, drawing.height), drawing.raster)
        if legend:
            handles = [canvas.axes[0].plot([], [], **_style(pen))[0] for pen in legend.values()]
            placing = {"loc": "upper center", "ncols": keys, "frameon": False}
            key = canvas.legend(handles, ["key"] * len(legend), **placing)
            # Afterwards, since a legend leaves out labels that begin with an underscore.
            for text, label in zip(key.get_texts(), legend, strict=True):
                text.set_text(label)
        content = io.BytesIO()
        canvas.savefig(content, format=kind, dpi=DPI)
    return content.getvalue()


def _style(pen: Pen) -> dict[str, Any]:
    dashes = [length * POINTS_PER_PIXEL for length in pen.dashes]
    return {
        "color": pen.colour,
        "alpha": pen.opacity,
        "linewidth": pen.width * POINTS_PER_PIXEL,
        "linestyle": (0, dashes) if dashes and pen.width else "-",
        "marker": "o" if pen.dot else "",
        "markersize": pen.dot * POINTS_PER_PIXEL,
        "markeredgewidth": 0,
    }


def _show(axes: Any, raster: Raster) -> None:
    axes.imshow(raster.palette[raster.pixels], extent=(0, 1, 0, 1), aspect="auto")


def _set_ticks(axis: Any, ticks: list[tuple[float, str]]) -> None:
    axis.set_ticks([min(max(place, 0), 1) for place, _ in ticks], [label for _, label in ticks])


def _draw(axes: Any, drawing: Drawing) -> None:
    if drawing.raster:
        _show(axes, drawing.raster)
    else:
        axes.grid(color="#e9e9e9", linewidth=0.5)
    for stroke in drawing.strokes:
        if stroke.band:
            axes.fill(*stroke.band, color=stroke.pen.colour, alpha=BAND_OPACITY, linewidth=0)
        axes.plot(stroke.x, stroke.y, **_style(stroke.pen))
        for x, y, note in stroke.notes:
            axes.annotate(note, (x, y), (3, 2.5), textcoords="offset points")
    _set_ticks(axes.xaxis, drawing.x.ticks)
    _set_ticks(axes.yaxis, drawing.y.ticks)
    labels = {"title": drawing.title, "xlabel": drawing.x.label, "ylabel": drawing.y.label}
    axes.set(xlim=(0, 1), ylim=(0, 1), **labels)


def _draw_bar(axes: Any, raster: Raster) -> None:
    _show(axes, raster.bar)
    _set_ticks(axes.xaxis, [])
    _set_ticks(axes.yaxis, raster.ticks)
    axes.yaxis.tick_right()
