"""A known flow to store in every awkward way, and ways to read it back."""

import h5py
import numpy as np

from turbhpc.grid.domain import Component, whole
from turbhpc.sources.archive.archive import Archive
from turbhpc.sources.archive.catalog import Catalog, Variable, open_catalogs
from turbhpc.study.data import DataSettings

T = 0.1 * np.arange(7)
X = 4 * np.arange(20) / 20
Y = 2 * np.arange(16) / 16
Z = np.sinh(np.linspace(0, 1, 11))
GRID = {"t": T, "x": X, "y": Y, "z": Z}
NAMES = ("ux", "uy", "uz", "rho")
COMPONENTS = [*(Component("u", (i,)) for i in range(3)), Component("rho")]


def flow(t=T, x=X, y=Y, z=Z):
    """Arrays (t, x, y, z), periodic in x and y, with no symmetry between the axes."""
    t, x, y, z = np.meshgrid(t, x, y, z, indexing="ij")
    return {
        name: 3 + np.sin(np.pi * x / 2 + i - t) * (1 + z) + np.cos(np.pi * y + t + 2 * i + 1) + z**2
        for i, name in enumerate(NAMES, 1)
    }


def write_hdf5(path, arrays, **attributes):
    with h5py.File(path, "w") as file:
        file.update(arrays)
        file.attrs.update(attributes)
    return path


def open_archive(*paths, **settings):
    settings = DataSettings(**settings)
    return Archive(open_catalogs(paths, settings), settings)


def in_memory(arrays, **settings):
    variables = {name: Variable.holding(values) for name, values in arrays.items()}
    return Archive([Catalog("arrays", variables)], DataSettings(**settings))


def everything(archive, component):
    box = whole(archive.domain.shape)
    return np.array([archive.read(stamp.number, component, box) for stamp in archive.stamps])


def assert_is_the_flow(archive, times=T, tolerance=1e-12):
    assert archive.domain.axis_names == ("x", "y", "z")
    assert [axis.periodic for axis in archive.domain.axes] == [True, True, False]
    for axis in archive.domain.axes:
        np.testing.assert_allclose(axis.points, GRID[axis.name], atol=tolerance)
    np.testing.assert_allclose([stamp.time for stamp in archive.stamps], times, atol=tolerance)
    assert set(archive.domain.components) == set(COMPONENTS)
    for component, values in zip(COMPONENTS, flow(times).values(), strict=True):
        np.testing.assert_allclose(everything(archive, component), values, atol=tolerance)
