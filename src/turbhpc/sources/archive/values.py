"""Checks on values as they are read: what formats return without complaint but is not data."""

import numpy as np

from turbhpc.errors import InputError

# Round-off in a complex FFT leaves far less. A complex field has far more.
_NEGLIGIBLE_IMAGINARY = 1e-4
_STRIDE = 8


def as_real(values: np.ndarray) -> np.ndarray:
    """Native float32 or float64, with no copy if it is that already."""
    single = values.dtype.kind == "f" and values.dtype.itemsize <= 4
    values = np.asarray(values, np.float32 if single else np.float64)
    return values if values.flags.aligned else values.copy(order="K")


def is_nearly_real(values: np.ndarray) -> bool:
    return not np.abs(values.imag).max() > _NEGLIGIBLE_IMAGINARY * np.abs(values.real).max()


def check_finite(values: np.ndarray) -> None:
    # One pass and no temporary. A sum of squares may also overflow, so look again if it fails.
    flat = values.ravel(order="K")
    with np.errstate(all="ignore"):
        if np.isfinite(flat @ flat):
            return
    count = flat.size - np.count_nonzero(np.isfinite(flat))
    if count:
        raise InputError(f"{count} values are missing or not finite")


def has_zeros(values: np.ndarray) -> bool:
    """Whether a sparse lattice of lines meets exact zeros. Cheap enough for every read."""
    lattice = [slice(min(1, size - 1), None, _STRIDE) for size in values.shape]
    slowest = int(np.argmax(np.abs(values.strides)))
    lattice[slowest] = slice(None)
    return not values[tuple(lattice)].all()


def has_hole(values: np.ndarray) -> bool:
    """Whether a region of exact zeros has an abrupt edge.

    A field that falls to zero at an obstacle or a front does so by about one step of its slope.
    Where a writer left off, it drops by its full size.
    """
    zero = values == 0
    if zero.all():
        return False
    typical = np.abs(values).sum(dtype=float) / (zero.size - np.count_nonzero(zero))
    for along in range(values.ndim):
        for direction in (1, -1):
            line, empty = (np.moveaxis(each, along, 0)[::direction] for each in (values, zero))
            edge = empty[:-3] & empty[1:-2] & ~empty[2:-1] & ~empty[3:]
            if edge.any():
                first, second = line[2:-1][edge], line[3:][edge]
                drop = np.abs(first).mean()
                if drop > 0.05 * typical and drop > 2 * np.abs(second - first).mean():
                    return True
    return False
