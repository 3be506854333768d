"""The picture of the flow. test_verdict.py checks that it does not depend on the tiling."""

import numpy as np
import pytest

from turbhpc.diagnostics.picture import MOST_POINTS, Plane
from turbhpc.grid.axes import ChebyshevAxis, FourierAxis
from turbhpc.grid.domain import Domain, Field, whole


def test_a_channel_is_cut_from_wall_to_wall_and_a_vector_shows_its_size():
    axes = FourierAxis("x", 8, 0, 4), ChebyshevAxis("y", 6, -1, 1), FourierAxis("z", 4, 0, 2)
    domain = Domain(axes, (Field("forcing"), Field("T"), Field("u", 1)))
    x, y, z = np.meshgrid(*(axis.fine.points for axis in axes), indexing="ij")
    plane = Plane(domain, left_out=["forcing"])
    patches = plane.gather([0 * x, x + 10 * y + 100 * z, 3 * y, 0 * y, 4 * y], whole(x.shape))
    expected = np.array([x + 10 * y + 100, 5 * abs(y)])[..., 0]
    np.testing.assert_allclose(plane.assemble(patches), expected)


@pytest.mark.parametrize("shape", [(100_000,), (2048, 1024), (512, 512, 512), (1, 600, 600)])
def test_its_size_is_bounded_whatever_the_grid(shape):
    axes = (FourierAxis(name, size, 0, size) for name, size in zip("xyz", shape, strict=False))
    domain = Domain(tuple(axes), (Field("T"),))
    plane, ones = Plane(domain), np.broadcast_to(1.0, domain.fine_shape)
    values = plane.assemble(plane.gather([ones], whole(domain.fine_shape)))
    assert values.ndim == 1 + min(len(shape), 2)
    assert 1000 < values.sum() == values.size <= MOST_POINTS
