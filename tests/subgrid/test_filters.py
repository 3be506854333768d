import numpy as np
import pytest
from scipy.integrate import quad

from turbhpc.errors import InputError
from turbhpc.grid.axes import ChebyshevAxis, FourierAxis, TabulatedAxis
from turbhpc.subgrid.filters import Filter

KINDS = ("block", "box", "gaussian")


def stretched(size):
    return TabulatedAxis.through("z", np.expm1(np.linspace(0, 2, size)) / np.expm1(2))


BOUNDED = {
    "gauss": lambda size: ChebyshevAxis("z", size, 0, 1),
    "lobatto": lambda size: ChebyshevAxis("z", size, 0, 1, lobatto=True),
    "stretched": stretched,
}


def apply(band, values):
    return (band.weights * values[band.columns % len(values)]).sum(axis=1)


def faces(axis):
    return np.array([axis.start, *(axis.points[1:] + axis.points[:-1]) / 2, axis.stop])


@pytest.mark.parametrize("width", [3, 4, 8])
@pytest.mark.parametrize("kind", KINDS)
def test_transfer_function_and_second_moment(kind, width):
    axis, filter, k = FourierAxis("x", 50, -1, 2 * np.pi - 1), Filter(kind, width), 3
    h = 2 * np.pi / 50
    delta = width * h
    transfer, variance = {
        "block": (np.sin(k * delta / 2) / (width * np.sin(k * h / 2)), (delta**2 - h**2) / 12),
        "box": (np.sin(k * delta / 2) / (k * delta / 2), delta**2 / 12),
        "gaussian": (np.exp(-(k**2) * delta**2 / 24), delta**2 / 12),
    }[kind]
    cells = filter.cells(axis, range(-7, 60))
    mode = np.exp(1j * k * filter.source(axis).points)
    expected = transfer * np.exp(1j * k * (-1 + h * (np.arange(-7, 60) + (width - 1) / 2)))
    tolerance = {"block": 1e-13, "box": 1e-7, "gaussian": 5e-6}[kind]
    assert abs(apply(cells.mean, mode) - expected).max() < tolerance
    assert abs(apply(cells.slope, mode) - 1j * k * expected).max() < 2e-5
    assert cells.variance == pytest.approx(variance, rel=20 * tolerance)
    assert cells.width == pytest.approx(delta)


@pytest.mark.parametrize("make", BOUNDED.values(), ids=BOUNDED)
def test_box_converges_at_high_order_up_to_the_walls(make):
    errors = []
    for size in (48, 96):
        axis, filter = make(size), Filter("box", 4)
        lower, upper = faces(axis)[:-4], faces(axis)[4:]
        exact = (np.exp(6j * upper) - np.exp(6j * lower)) / (6j * (upper - lower))
        cells = filter.cells(axis, range(size - 3))
        errors.append(abs(apply(cells.mean, np.exp(6j * axis.fine.points)) - exact).max())
        assert cells.variance == pytest.approx((upper - lower) ** 2 / 12, rel=1e-9)
    assert np.log2(errors[0] / errors[1]) > 7
    assert errors[1] < 1e-7


@pytest.mark.parametrize("make", BOUNDED.values(), ids=BOUNDED)
def test_gaussian_matches_its_integral_in_physical_space(make):
    def errors(size):
        axis = make(size)
        lower, upper = faces(axis)[:-4], faces(axis)[4:]
        band = Filter("gaussian", 4).cells(axis, range(size - 3)).mean
        exact = [integral(*ends) for ends in zip(lower, upper, strict=True)]
        return abs(apply(band, np.sin(3 * axis.fine.points)) - exact)

    def integral(lower, upper):
        def kernel(z):
            return np.exp(-6 * ((z - (lower + upper) / 2) / (upper - lower)) ** 2)

        ends = max(0, 3 * lower - 2 * upper), min(1, 3 * upper - 2 * lower)
        return quad(lambda z: kernel(z) * np.sin(3 * z), *ends)[0] / quad(kernel, *ends)[0]

    coarse, fine = errors(32), errors(64)
    assert fine[12:-12].max() < 1e-6
    # Where a wall cuts the kernel the error is a small share of the local width.
    order = 2 if isinstance(make(32), ChebyshevAxis) else 1
    assert np.log2(coarse.max() / fine.max()) > order - 0.25
    assert fine.max() < (1e-4 if order == 2 else 3e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("make", BOUNDED.values(), ids=BOUNDED)
@pytest.mark.parametrize("size", [5, 13, 40])
def test_weights_stay_between_the_walls_and_keep_a_line(kind, make, size):
    axis, filter = make(size), Filter(kind, 4)
    source, cells = filter.source(axis), filter.cells(axis, range(size - 3))
    for band in (cells.mean, cells.slope):
        assert band.columns.min() >= 0
        assert band.columns.max() < source.size
    assert apply(cells.mean, 2 + 3 * source.points) == pytest.approx(2 + 3 * cells.centre)
    assert apply(cells.slope, source.points**2) == pytest.approx(2 * cells.centre, abs=1e-9)


def test_bad_filters_are_named():
    with pytest.raises(InputError, match="gaussian"):
        Filter("gauss", 4)
    with pytest.raises(InputError, match="width"):
        Filter("box", 1)
    with pytest.raises(InputError, match="3 points of x"):
        Filter("box", 4).cells(FourierAxis("x", 3, 0, 1), range(1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("make", BOUNDED.values(), ids=BOUNDED)
def test_on_the_thinnest_piece_every_derivative_lies_within_the_slopes_columns(kind, make):
    axis, filter = make(24), Filter(kind, 4)
    for anchor in range(21):
        mean, slope, *higher = (filter.band(axis, range(anchor, anchor + 1), n) for n in range(4))
        assert set(mean.columns.ravel()) <= set(slope.columns.ravel())
        assert all(np.array_equal(band.columns, slope.columns) for band in higher)
