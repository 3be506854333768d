"""Blocks over a reader: derivatives on the fine grid, for whole frames and for slabs."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from turbhpc.grid.axes import ChebyshevAxis, FourierAxis
from turbhpc.grid.domain import Component, Domain, Field, box_slices, whole
from turbhpc.sources.archive import catalog
from turbhpc.sources.archive.block import ReadBlock, cut_along
from turbhpc.sources.archive.driver import plan_slabs, rounds

DOMAIN = Domain((FourierAxis("x", 32, 0, 2 * np.pi), ChebyshevAxis("z", 24, 0, 1)), (Field("f"),))
F = Component("f")
ORDERS = list(itertools.product(range(3), repeat=2))


def exact(axes, order=(0, 0)):
    x, z = (axis.points for axis in axes)
    return np.outer(np.sin(x + order[0] * np.pi / 2), 2.0 ** order[1] * np.exp(2 * z))


def read(component, box):
    return exact(DOMAIN.axes).take(box[0], 0, mode="wrap")[:, box[1]]


def test_a_whole_frame_is_spectral():
    block, fine = ReadBlock(DOMAIN, read), [axis.fine for axis in DOMAIN.axes]
    for order, values in zip(ORDERS, block.evaluate(block.stored(F), ORDERS), strict=True):
        assert values.flags.c_contiguous
        np.testing.assert_allclose(values, exact(fine, order), atol=1e-6 if order[1] else 1e-11)
    wrapped = block.fetch(F, (range(-2, 3), range(4, 9)), fine=True)
    np.testing.assert_allclose(wrapped, exact(fine)[[-2, -1, 0, 1, 2], 4:9], atol=1e-12)


@pytest.mark.parametrize("along", [0, 1])
@pytest.mark.parametrize("thickness", [1, 5, 23])
def test_slabs_tile_the_frame(along, thickness):
    domain, size = cut_along(DOMAIN, [along]), DOMAIN.shape[along]
    assert (domain.axes[along].start, domain.axes[along].stop) == (0, DOMAIN.axes[along].stop)
    frame = ReadBlock(domain, read)
    expected = frame.evaluate(frame.stored(F), ORDERS)
    np.testing.assert_allclose(expected[4], exact([a.fine for a in domain.axes], (1, 1)), atol=1e-6)
    for first in range(0, size, thickness):
        box = list(whole(domain.shape))
        box[along] = range(first, min(size, first + thickness))
        slab = ReadBlock(domain, read, tuple(box))
        inside = box_slices(slab.fine_box)
        for values, reference in zip(slab.evaluate(slab.stored(F), ORDERS), expected, strict=True):
            np.testing.assert_allclose(values, reference[inside], atol=1e-6)
        assert np.array_equal(slab.fetch(F, slab.box), read(F, slab.box))
        fetched = slab.fetch(F, slab.fine_box, fine=True)
        np.testing.assert_allclose(fetched, expected[0][inside], atol=1e-14)


@given(st.integers(1, 200), st.integers(1, 40), st.floats(1e-6, 1e-3))
def test_rounds_hold_whole_instants_once_and_in_order(count, size, gigabytes):
    _, slabs = plan_slabs(DOMAIN, 1, gigabytes)
    assert [cell for slab in slabs for cell in slab[1]] == list(range(24))
    seen = []
    for work in rounds(range(count), slabs, size):
        assert all(len(frames) <= 16 for frames, _ in work)
        pieces = sorted((frame, slab[1].start) for frames, slab in work for frame in frames)
        seen += pieces
    assert seen == [(frame, slab[1].start) for frame in range(count) for slab in slabs]


@pytest.mark.parametrize("order", "CF")
def test_a_thin_read_of_a_mapped_file_is_copied_in_parts(order, monkeypatch):
    monkeypatch.setattr(catalog, "_MAPPED_BYTES", 1000)
    cube = np.asarray(np.random.default_rng(0).normal(size=(20, 24, 28)), order=order)
    Path("cube.bin").write_bytes(cube.tobytes(order))
    variable = catalog.Variable.mapping(Path("cube.bin"), cube.shape, cube.dtype, 0, cube.strides)
    for sizes in itertools.product((1, 19), repeat=3):
        region = tuple(slice(1, 1 + size) for size in sizes)
        np.testing.assert_array_equal(variable.read(region), cube[region])
