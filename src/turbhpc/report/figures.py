"""What a figure shows, as plain data, and the run that it is drawn from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import h5py

from turbhpc.grid.domain import Domain
from turbhpc.grid.lagrange import Array
from turbhpc.study import Study

Style = Literal["line", "dashed", "marks", "dots", "cloud", "truth", "guide"]
"""`marks` is a line with dots, `cloud` a scatter, `truth` black, and `guide` grey and unnamed."""


class Run(NamedTuple):
    folder: Path
    summary: Mapping[str, Any]
    file: h5py.File
    domain: Domain
    study: Study


class Scale(NamedTuple):
    label: str
    kind: Literal["linear", "log", "signed"] = "linear"
    """`signed` is linear below `unit` in size and logarithmic beyond."""
    unit: float = 1.0
    ticks: Mapping[float, str] | None = None
    limits: tuple[float, float] | None = None
    least_decades: float = 0.0
    """Of a `log` scale, so that slight differences are not magnified."""
    margin: float = 0.04
    """Room beyond the values at either end, over their span."""


class Series(NamedTuple):
    """Series of one label share a colour within a figure. None or NaN leaves a gap."""

    label: str
    x: Any
    y: Any
    style: Style = "line"
    band: tuple[Any, Any] | None = None
    """Shaded between these lower and upper values."""
    notes: Sequence[str] = ()
    """A text beside each point."""


class Image(NamedTuple):
    x: Array
    y: Array
    values: Array
    """(x, y)."""


class Panel(NamedTuple):
    title: str
    x: Scale
    y: Scale
    series: Sequence[Series] = ()
    image: Image | None = None
    aspect: float = 1.45
    """The plotted area's width over its height."""


class Figure(NamedTuple):
    name: str
    """Of its exported files. It never holds a user's text."""
    title: str
    caption: str
    panels: Sequence[Panel]
    columns: int = 3
    order: Sequence[str] = ()
    """Labels that take the first colours, so that several figures agree."""
