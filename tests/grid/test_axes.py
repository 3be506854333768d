import json

import numpy as np
import pytest
from blocks import ArrayBlock
from hypothesis import given
from hypothesis import strategies as st

from turbhpc.grid.axes import ChebyshevAxis, FourierAxis, TabulatedAxis, axis_from
from turbhpc.grid.domain import Component, Domain, Factor, Field
from turbhpc.grid.frames import FrameRing, Stamp, ring_positions

STRETCHED = np.arange(200) / 100 + 0.1 * np.sin(np.arange(200) * np.pi / 100)
AXES = [
    FourierAxis("x", 16, 0.5, 2.5),
    FourierAxis("x", 15, 0.5, 2.5),
    ChebyshevAxis("z", 24, -1.0, 0.7),
    ChebyshevAxis("z", 25, -1.0, 0.7, lobatto=True),
    TabulatedAxis.through("z", STRETCHED),
    TabulatedAxis.through("x", STRETCHED, period=2.0),
]


def wave(x, order=0):
    return np.pi**order * np.sin(np.pi * x + 1 + order * np.pi / 2)


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("order", [0, 1, 2])
def test_derivatives_match_the_closed_form(axis, order):
    values = np.ones((2, 1, 3)) * wave(axis.points)[:, None]
    refined = axis.refine(values, 1, order)
    np.testing.assert_allclose(refined[1, :, 2], wave(axis.fine.points, order), atol=1e-8)
    targets = np.array([axis.start, axis.start + 0.123, axis.stop])
    interpolated = axis.interpolation(targets, order) @ wave(axis.points)
    np.testing.assert_allclose(interpolated, wave(targets, order), atol=1e-8)


@pytest.mark.parametrize("axis", AXES)
def test_an_axis_survives_json_and_its_cells_fill_it(axis):
    assert axis_from(json.loads(json.dumps(axis.describe()))) == axis
    assert axis.spacing.sum() == pytest.approx(axis.length)


@pytest.mark.parametrize("count", [1, 3, 5, 9])
def test_a_live_ring_gives_each_frame_once_with_the_ring_an_archive_would(count):
    domain, part = Domain((FourierAxis("x", 4, 0.0, 1.0),), (Field("q"),)), Component("q")
    times = np.cumsum(np.linspace(0.1, 0.3, count))
    degree = min(count, 5) - 1
    ring, frames = FrameRing(), []
    for number, time in enumerate(times):
        frames += ring.push(
            Stamp(number, time), ArrayBlock(domain, {part: np.full(4, time**degree)})
        )
    frames += ring.drain()

    assert [frame.stamp.number for frame in frames] == list(range(count))
    for number, frame in enumerate(frames):
        assert [time for time, _ in frame.ring] == list(times[ring_positions(number, count)])
        (rate,) = frame.fine([Factor(part, (0,), 1)])
        np.testing.assert_allclose(rate, degree * times[number] ** (degree - 1), atol=1e-12)


@given(
    st.sampled_from(["fourier", "gauss", "lobatto"]),
    st.sampled_from([2, 3, 8, 14, 15, 22, 48, 59, 106]),
    st.sampled_from([(1, 1), (1, 37), (19, 1), (3, 16), (0, 2)]),
    st.integers(0, 3),
)
def test_transforms_match_the_interpolant_at_any_size_and_stride(kind, size, around, order):
    axis = FourierAxis("x", size, 0.5, 2.5)
    if kind != "fourier":
        axis = ChebyshevAxis("z", size, 0.5, 2.0, kind == "lobatto")
    values = np.random.default_rng(size).normal(size=(around[0], size, around[1]))
    values.flags.writeable = False
    expected = axis.interpolation(axis.fine.points, order) @ values
    scale = np.abs(expected).max(initial=1)
    np.testing.assert_allclose(axis.refine(values, 1, order), expected, atol=1e-11 * scale)


def test_the_fine_grid_avoids_large_prime_factors():
    sizes = {size: FourierAxis("x", size, 0, 1).fine.size for size in (15, 28, 106, 1001, 1024)}
    assert sizes == {15: 23, 28: 42, 106: 160, 1001: 1504, 1024: 1536}
