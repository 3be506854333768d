"""Draws a figure in the page. That takes milliseconds, where matplotlib takes a second to load."""

import base64
from collections.abc import Iterator
from typing import Any

import numpy as np
from markupsafe import Markup

from turbhpc.grid.lagrange import Array
from turbhpc.report.figures import Figure
from turbhpc.report.layout import BAND_OPACITY, BAR, FONT, TOP, Drawing, Pen, Stroke, lay_out
from turbhpc.report.raster import Raster
from turbhpc.results.markup import tag


def figure_html(figure: Figure) -> Markup:
    drawings, legend, (width, height) = lay_out(figure)
    box = {"viewBox": f"0 0 {width:.0f} {height:.0f}", "font_size": FONT, "role": "img"}
    panels = (tag("svg", _parts(d), aria_label=d.title or figure.title, **box) for d in drawings)
    keys = [tag("span", _key(pen), label) for label, pen in legend.items()]
    return tag(
        "figure",
        tag("h3", figure.title),
        tag("div", keys, class_="legend") if keys else None,
        tag("div", panels, class_=f"panels of-{figure.columns}"),
        tag("figcaption", figure.caption),
        id=figure.name,
    )


def _key(pen: Pen) -> Markup:
    middle = np.full(3, 0.5)
    marks = _marks(Stroke(pen, np.array([-1, 0.5, 2]), middle, (), []), 26, 12)
    return tag("svg", marks, width=26, height=12)


def _parts(drawing: Drawing) -> Iterator[Markup]:
    if drawing.is_blank:
        return
    left, width, height = drawing.left, drawing.width, drawing.height
    area, bottom = _box(left, width, height), TOP + height
    columns = [(left + place * width, label) for place, label in drawing.x.ticks]
    rows = [(bottom - place * height, label) for place, label in drawing.y.ticks]
    if raster := drawing.raster:
        yield _image(raster, area)
        yield _image(raster.bar, _box(left + width + 10, BAR, height))
        for place, label in raster.ticks:
            yield _text(left + width + BAR + 14, bottom - place * height + 4, label, "start")
    else:
        lines = [f"M{x:.1f} {TOP}v{height:.1f}" for x, _ in columns]
        lines += [f"M{left:.1f} {y:.1f}h{width:.1f}" for y, _ in rows]
        yield tag("path", d="".join(lines), stroke="#e9e9e9")
    # An inner svg clips what it holds.
    yield tag("svg", (_marks(stroke, width, height) for stroke in drawing.strokes), **area)
    yield tag("rect", fill="none", stroke="#555", **area)
    ticks = [f"M{x:.1f} {bottom:.1f}v4" for x, _ in columns]
    ticks += [f"M{left:.1f} {y:.1f}h-4" for y, _ in rows]
    yield tag("path", d="".join(ticks), stroke="#555")
    yield from (_text(x, bottom + 17, label) for x, label in columns)
    yield from (_text(left - 7, y + 4, label, "end") for y, label in rows)
    for x, y, note in (note for stroke in drawing.strokes for note in stroke.notes):
        yield _text(left + x * width + 6, bottom - y * height - 5, note, "start")
    yield _text(left, TOP - 9, drawing.title, "start", font_weight=600)
    yield _text(left + width / 2, bottom + 35, drawing.x.label)
    yield _text(-TOP - height / 2, FONT + 1, drawing.y.label, transform="rotate(-90)")


def _box(left: float, width: float, height: float) -> dict[str, Any]:
    return {"x": f"{left:.1f}", "y": TOP, "width": f"{width:.1f}", "height": f"{height:.1f}"}


def _text(x: float, y: float, text: str, anchor: str = "middle", **more: Any) -> Markup:
    return tag("text", text, x=f"{x:.1f}", y=f"{y:.1f}", text_anchor=anchor, **more)


def _image(raster: Raster, box: dict[str, Any]) -> Markup:
    source = f"data:image/png;base64,{base64.b64encode(raster.png()).decode()}"
    return tag("image", href=source, preserveAspectRatio="none", **box)


def _marks(stroke: Stroke, width: float, height: float) -> Iterator[Markup]:
    def points(x: Array, y: Array) -> Array:
        return np.column_stack([x * width, (1 - y) * height])

    pen, line = stroke.pen, points(stroke.x, stroke.y)
    shown = np.isfinite(line).all(axis=1)
    numbers = tuple(line[shown].ravel().tolist())
    if stroke.band:
        outline = points(*stroke.band).ravel().tolist()
        corners = " ".join(f"{value:.1f}" for value in outline)
        yield tag("polygon", points=corners, fill=pen.colour, opacity=BAND_OPACITY)
    ink = {"fill": "none", "stroke": pen.colour, "stroke_opacity": pen.opacity}
    if pen.width:
        joins = np.r_[False, shown][:-1][shown]
        path = "".join("L%.1f %.1f" if joined else "M%.1f %.1f" for joined in joins) % numbers
        dashes = " ".join(map(str, pen.dashes)) or None
        style = {"stroke_width": pen.width, "stroke_dasharray": dashes, "stroke_linejoin": "round"}
        yield tag("path", d=path, **ink, **style)
    if pen.dot:
        path = "M%.1f %.1fh0" * shown.sum() % numbers
        yield tag("path", d=path, stroke_width=pen.dot, stroke_linecap="round", **ink)
