"""Axes, pixels and marks are where the data says."""

import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Png

from turbhpc.report.figures import Figure, Image, Panel, Scale, Series
from turbhpc.report.plotting import figure_file
from turbhpc.report.raster import rasterise
from turbhpc.report.rulers import Ruler
from turbhpc.report.svg import figure_html

_PLAIN = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻\N{MINUS SIGN}", "0123456789--")


def value_of(label):
    label = re.sub("(\N{MULTIPLICATION SIGN}|(?<![0-9.]))10(?=[⁰¹²³⁴-⁹⁻])", r"\1e", label)
    label = re.sub("(?<![0-9\N{MULTIPLICATION SIGN}])e", "1e", label)
    return float(label.replace("\N{MULTIPLICATION SIGN}", "").translate(_PLAIN))


@pytest.mark.parametrize("kind", ["linear", "log", "signed"])
@given(st.integers(-30, 30), st.floats(-6, 6), st.booleans())
def test_each_tick_stands_where_its_label_says(kind, power, spread, negative):
    low = 1.37 * 10.0**power * (-1 if negative and kind != "log" else 1)
    values = [low, low + abs(low) * 10**spread]
    ruler = Ruler(Scale("", kind, unit=abs(low)), [values])
    assert ruler.place(values) == pytest.approx([0.04 / 1.08, 1.04 / 1.08])
    assert 2 <= len(ruler.ticks) <= 16
    for place, label in ruler.ticks:
        assert ruler.place([value_of(label)])[0] == pytest.approx(place, abs=1e-6)


@pytest.mark.parametrize("kind", ["linear", "log", "signed"])
@pytest.mark.parametrize("values", [[], [0.0], [None, np.nan, np.inf], [3.0, 3.0], [-1, 1e-300]])
def test_degenerate_data_gives_a_sound_drawing(kind, values):
    series = Series("a", values, values, "marks", (values, values))
    panel = Panel("", Scale("", kind), Scale("", kind), [series])
    html = figure_html(Figure("f", "", "", [panel]))
    assert ElementTree.fromstring(html).findall(".//text")
    assert not re.search(r"(?<![a-z])(nan|inf)", html)


def test_a_line_breaks_where_a_log_scale_has_no_value():
    series = Series("", [0, 1, 2, 3, 4], [1, 10, 0, 10, 100])
    html = figure_html(Figure("f", "", "", [Panel("", Scale(""), Scale("", "log"), [series])]))
    (path,) = ElementTree.fromstring(html).findall(".//svg/svg/path")
    assert re.findall("[ML]", path.get("d")) == ["M", "L", "M", "L"]
    heights = [float(y) for y in re.findall(r" ([\d.]+)", path.get("d"))]
    assert heights[0] - heights[1] == pytest.approx(heights[2] - heights[3], abs=0.2)
    assert heights[0] > heights[1]


def test_an_image_is_upright_on_uneven_points_and_its_png_decodes():
    x, z = np.linspace(0, 2, 9), np.linspace(0, 1, 17) ** 2
    values = x[:, None] + 8 * z
    raster = rasterise(Image(x, z, values), aspect=2)
    decoded = np.asarray(Png.open(io.BytesIO(raster.png())))
    across, down = (np.arange(512) + 0.5) / 256, 1 - (np.arange(256) + 0.5) / 256
    np.testing.assert_allclose(decoded / 25.4, across + 8 * down[:, None], atol=0.02)


def test_a_density_that_spans_decades_gets_logarithmic_colours():
    x, z = np.arange(2.0), np.linspace(0, 1, 50)
    raster = rasterise(Image(x, z, np.ones((2, 1)) * 10 ** (-4 * z)), aspect=1)
    np.testing.assert_allclose(raster.pixels[:, 0] / 254, np.linspace(0, 1, 512), atol=0.005)
    assert (0.5, "10⁻²") in [(round(place, 6), label) for place, label in raster.ticks]


def test_matplotlib_draws_the_same_line_and_reads_no_label_as_mathematics():
    name = r"_$\nonsense{$"
    panel = Panel(name, Scale(name), Scale(name), [Series(name, [0, 1], [0, 1])])
    figure = Figure("f", "", "", [panel])
    assert figure_file(figure, "pdf").startswith(b"%PDF")
    pixels = np.asarray(Png.open(io.BytesIO(figure_file(figure, "png"))))[..., :3]
    rows, columns = np.nonzero((pixels[100:] == (0, 0x72, 0xB2)).all(axis=-1))
    assert np.corrcoef(rows, columns)[0, 1] < -0.999
