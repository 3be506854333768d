import itertools

import h5py
import numpy as np
import pytest
from blocks import ArrayBlock, tilings
from hypothesis import given
from hypothesis import strategies as st

from turbhpc.errors import InputError
from turbhpc.grid.axes import ChebyshevAxis, FourierAxis, TabulatedAxis
from turbhpc.grid.domain import Domain, Field
from turbhpc.subgrid.fields import block_stress, coarse_fields
from turbhpc.subgrid.filters import Filter
from turbhpc.subgrid.moments import stress_pairs
from turbhpc.subgrid.roles import Roles


def reference(a, b, width, density=None):
    """The covariance in each block, by reshaping."""

    def blocks(values):
        counts = [size // width for size in values.shape]
        values = values[tuple(slice(count * width) for count in counts)].astype(float)
        return values.reshape([size for count in counts for size in (count, width)])

    def mean(values):
        inner = tuple(range(1, values.ndim, 2))
        return (rho * values).sum(inner, keepdims=True) / rho.sum(inner, keepdims=True)

    rho = blocks(np.ones(a.shape) if density is None else density)
    a, b = blocks(a), blocks(b)
    return mean((a - mean(a)) * (b - mean(b))).reshape(a.shape[::2])


def assert_agrees(actual, expected, tolerance=1e-12):
    assert actual.shape == np.shape(expected)
    assert abs(actual - expected).max() <= tolerance * np.abs(expected).max()


@given(st.data(), st.lists(st.integers(5, 23), min_size=2, max_size=3), st.integers(2, 5))
def test_any_memory_layout_and_precision_matches_numpy(data, shape, width):
    rng, d = np.random.default_rng(0), len(shape)

    def array():
        order = data.draw(st.permutations(range(d)))
        step = data.draw(st.sampled_from([1, -1, 2]))
        kind = data.draw(st.sampled_from(["f4", "f8", ">f4"]))
        stored = rng.uniform(1, 2, [abs(step) * shape[axis] for axis in order]).astype(kind)
        return stored[(slice(None, None, step),) * d].transpose(np.argsort(order))

    u, s = [array() for _ in range(d)], array()
    rho = array() if data.draw(st.booleans()) else None
    result = block_stress(u, width, [s], rho)
    assert_agrees(result.stress, [reference(u[i], u[j], width, rho) for i, j in stress_pairs(d)])
    assert_agrees(result.flux[0], [reference(part, s, width, rho) for part in u])


def test_a_large_mean_flow_costs_no_digits():
    u = np.random.default_rng(1).integers(-999, 999, (3, 12, 8, 16)) / 1024
    moved = block_stress(u + 2.0**40)
    assert_agrees(moved.stress, block_stress(u).stress, 1e-14)


@pytest.mark.parametrize(("kind", "tolerance"), [("box", 1e-5), ("gaussian", 2e-5)])
def test_stress_of_a_fourier_mode(kind, tolerance):
    axes = FourierAxis("x", 48, 0, 2 * np.pi), FourierAxis("y", 40, 0, 2 * np.pi)
    domain = Domain(axes, (Field("u", 1),))
    k, h = np.array([2, 1]), 2 * np.pi / np.array([48, 40])
    phase = np.add.outer(2 * axes[0].points, axes[1].points)
    arrays = dict(zip(domain.components, [np.sin(phase), np.cos(phase)], strict=True))
    result = coarse_fields(ArrayBlock(domain, arrays), axes, Filter(kind, 4), Roles("u"))
    one, two = (
        np.prod(np.sinc(kd / (2 * np.pi)) if kind == "box" else np.exp(-(kd**2) / 24))
        for kd in (k * 4 * h, 2 * k * 4 * h)
    )
    centre = phase[::4, ::4] + 1.5 * k @ h
    mean, wave = (1 - one**2) / 2, (two - one**2) / 2 * np.exp(2j * centre)
    assert_agrees(result.stress, [mean - wave.real, mean + wave.real, wave.imag], tolerance)
    assert_agrees(result.velocity[0], one * np.sin(centre), tolerance)


def test_box_stress_of_a_polynomial_on_a_chebyshev_axis():
    axes = FourierAxis("x", 8, 0, 1), ChebyshevAxis("z", 22, 0, 1)
    domain, z = Domain(axes, (Field("u", 1),)), np.tile(axes[1].points, (8, 1))
    block = ArrayBlock(domain, dict(zip(domain.components, [z, z**2], strict=True)))
    result = coarse_fields(block, axes, Filter("box", 4), Roles("u"))
    faces = np.array([0, *(z[0, 1:] + z[0, :-1]) / 2])[::4]
    m = [np.diff(faces ** (n + 1)) / (n + 1) / np.diff(faces) for n in range(5)]
    assert_agrees(result.stress[:, 1], [m[2] - m[1] ** 2, m[4] - m[2] ** 2, m[3] - m[1] * m[2]])


@pytest.mark.parametrize("kind", ["block", "box", "gaussian"])
def test_pieces_tile_the_coarse_grid(kind):
    stretched = TabulatedAxis.through("y", np.linspace(1, 2, 14) ** 2)
    axes = FourierAxis("x", 18, 0, 1), stretched, ChebyshevAxis("z", 13, 0, 1)
    domain = Domain(axes, (Field("u", 1), Field("T"), Field("rho")))
    rng = np.random.default_rng(2)
    arrays = {part: rng.uniform(5, 6, domain.shape) for part in domain.components}
    arguments = axes, Filter(kind, 3), Roles("u", "rho", ("T",))
    expected = coarse_fields(ArrayBlock(domain, arrays), *arguments)
    for tiling in tilings(domain):
        stress = np.zeros_like(expected.stress)
        for boxes in tiling:
            piece = coarse_fields(ArrayBlock(domain, arrays, *boxes), *arguments)
            stress[:, *np.ix_(*(np.array(at, int) // 3 for at in piece.anchors))] += piece.stress
        assert_agrees(stress, expected.stress)


def test_favre_stress_of_interstellar_turbulence(public_data):
    with h5py.File(public_data / "pencil_ism" / "ism_xyz.h5") as file:
        *u, rho = (file[name][:] for name in ("ux", "uy", "uz", "rho"))
    result = block_stress(u, 4, density=rho)
    assert result.stress.shape == (6, 10, 10, 52)
    expected = np.array([reference(u[i], u[j], 4, rho) for i, j in stress_pairs(3)])
    assert (abs(result.stress - expected) < 1e-12 * expected[:3].sum(axis=0)).all()


def test_bad_arrays_are_refused():
    u = np.ones((2, 8, 8))
    for density, bad in itertools.product([np.ones((8, 8))], [0, -1, np.nan]):
        density[3, 3] = bad
        with pytest.raises(InputError, match="must be positive"):
            block_stress(u, density=density)
    for velocity in (np.ones((3, 8, 8)), [u[0], u[1, :4]], u[:1]):
        with pytest.raises(InputError, match="one shape"):
            block_stress(velocity)
