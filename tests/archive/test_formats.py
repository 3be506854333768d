"""Every format gives the same data, and none lets a damaged file through."""

import os
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from archive.stored import (
    GRID,
    NAMES,
    T,
    X,
    Y,
    Z,
    assert_is_the_flow,
    everything,
    flow,
    in_memory,
    open_archive,
    write_hdf5,
)

from turbhpc.errors import InputError
from turbhpc.grid.domain import Component

RHO = Component("rho")


def write_netcdf(path, arrays, format, frames=7):
    netcdf = pytest.importorskip("netCDF4")
    with netcdf.Dataset(path, "w", format=format) as file:
        for name, points in GRID.items():
            file.createDimension(name, None if name == "t" else len(points))
            file.createVariable(name, "f8", name)[:] = points
        for name in NAMES:
            file.createVariable(name, "f8", tuple("tzyx"))[:frames] = arrays[name].transpose(
                0, 3, 2, 1
            )[:frames]


def write_matlab_73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            stored = np.atleast_2d(values).T
            if name == "rho":
                stored = np.rec.fromarrays([stored, 0 * stored], names="real,imag")
            file[name] = stored
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
        file["title"] = np.ones((7, 1), "u2")
        file["title"].attrs["MATLAB_class"] = np.bytes_("char")


def write_compressed_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(
                f"fields/{name}" if name in NAMES else f"grid/{name}",
                data=values.astype(">f8"),
                compression="gzip",
            )


WRITERS = {
    "plain.h5": write_hdf5,
    "compressed.h5": write_compressed_hdf5,
    "four.nc": lambda path, arrays: write_netcdf(path, arrays, "NETCDF4"),
    "three.nc": lambda path, arrays: write_netcdf(path, arrays, "NETCDF3_CLASSIC"),
    "five.nc": lambda path, arrays: write_netcdf(path, arrays, "NETCDF3_64BIT_DATA"),
    "five.mat": scipy.io.savemat,
    "seven.mat": lambda path, arrays: scipy.io.savemat(path, arrays, do_compression=True),
    "hdf5.mat": write_matlab_73,
    "plain.npz": lambda path, arrays: np.savez(
        path, **{k: np.asfortranarray(v) for k, v in arrays.items()}
    ),
    "compressed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats_agree_and_stay_untouched(name):
    WRITERS[name](name, GRID | flow())
    before = Path(name).read_bytes()
    assert_is_the_flow(open_archive(name))
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("lost", [8, 0.4, 0.9999, 1])
@pytest.mark.parametrize("name", WRITERS)
def test_truncated_files(name, lost):
    WRITERS[name](name, GRID | flow())
    size = Path(name).stat().st_size
    os.truncate(name, size - 8 if lost == 8 else int(size * (1 - lost)))
    with pytest.raises(InputError, match=name):
        assert_is_the_flow(open_archive(name))


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf_fill_values(format):
    write_netcdf("short.nc", flow(), format, frames=6)
    with pytest.raises(InputError, match=r"'short.nc'.* t = 0.6"):
        assert_is_the_flow(open_archive("short.nc"))
    arrays = flow()
    arrays["rho"] = np.ma.masked_array(arrays["rho"])
    arrays["rho"][3, 0, 0, 0] = np.ma.masked
    write_netcdf("masked.nc", arrays, format)
    with pytest.raises(InputError, match=r"'rho' in 'masked.nc' at t = 0.3: 1 values are missing"):
        everything(open_archive("masked.nc"), RHO)


def test_packed_integers():
    xarray = pytest.importorskip("xarray")
    dataset = xarray.Dataset({k: (tuple("txyz"), v) for k, v in flow().items()}, GRID)
    packing = {"dtype": "i2", "scale_factor": 1e-3, "add_offset": 3.0, "_FillValue": -32768}
    dataset.to_netcdf("packed.nc", encoding=dict.fromkeys(NAMES, packing))
    assert_is_the_flow(open_archive("packed.nc", periodic="x,y"), tolerance=6e-4)


@pytest.mark.parametrize(
    ("chunks", "written", "message"),
    [
        ((1, 10, 16, 11), np.s_[:4], "t = 0.4: the part from index"),
        (None, np.s_[:0], "never written"),
        (None, np.s_[:4], "t = 0.4: it has become exactly zero"),
        (None, np.s_[:, :17], "t = 0.1: a region drops abruptly"),
        ((7, 20, 16, 11), np.s_[:, :, 2:], "a region drops abruptly"),
    ],
)
def test_unwritten_regions(chunks, written, message):
    arrays = flow()
    rho = arrays.pop("rho")
    with h5py.File(write_hdf5("a.h5", arrays | GRID), "a") as file:
        file.create_dataset("rho", rho.shape, float, chunks=chunks)[written] = rho[written]
    with pytest.raises(InputError, match=f"'rho' in 'a.h5' at .*{message}"):
        archive = open_archive("a.h5")
        archive.verify(range(7))
        everything(archive, RHO)


def test_real_zeros_are_accepted():
    x = np.linspace(-3, 3, 200)
    front = np.maximum(0, 1 - x**2 / (1 + T[:, None]))
    front[0] = np.abs(x) < 1
    assert np.array_equal(everything(in_memory({"rho": front, "x": x, "t": T}), RHO), front)
    masked = {"rho": (2 + np.sin(x - T[:, None])) * (np.abs(x) > 1), "x": x, "t": T}
    with pytest.raises(InputError, match="--allow-zeros"):
        everything(in_memory(masked), RHO)
    assert np.array_equal(everything(in_memory(masked, allow_zeros=True), RHO), masked["rho"])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_values_that_are_not_finite(bad):
    arrays = {name: 1e30 * values.astype("f4") for name, values in flow().items()}
    arrays["rho"][5, 0, 1, 0] = bad
    archive = open_archive(write_hdf5("a.h5", arrays | GRID))
    assert np.array_equal(everything(archive, Component("u", (0,))), arrays["ux"])
    with pytest.raises(InputError, match=r"'rho' in 'a.h5' at t = 0.5: 1 values"):
        everything(archive, RHO)


def test_a_virtual_dataset_with_a_missing_source():
    rho, layout = flow()["rho"], h5py.VirtualLayout((7, 20, 16, 11), float)
    for step in range(7):
        write_hdf5(f"{step}.part", {"rho": rho[step]})
        layout[step] = h5py.VirtualSource(f"{step}.part", "rho", rho.shape[1:])
    with h5py.File(write_hdf5("all.h5", GRID), "a") as file:
        file.create_virtual_dataset("rho", layout)
    assert np.array_equal(everything(open_archive("all.h5"), RHO), rho)
    Path("3.part").unlink()
    with pytest.raises(InputError, match=r"t = 0.3: its part in '3.part' is missing"):
        open_archive("all.h5").verify(range(7))


def test_nothing_is_unpickled(monkeypatch):
    objects = np.array([{"a": 1}], dtype=object)
    np.save("objects.npy", objects)
    np.savez("objects.npz", u=objects)
    np.savez("mixed.npz", parameters=objects, **flow(), **GRID)
    monkeypatch.delattr(pickle, "load")
    for name in "objects.npy", "objects.npz":
        with pytest.raises(InputError, match="pickled"):
            open_archive(name)
    assert_is_the_flow(open_archive("mixed.npz"))


def test_large_reads_are_views_of_the_file():
    np.save("rho.npy", flow()["rho"][0].T.astype("f4", order="C"))
    np.savez("grid.npz", x=X, y=Y, z=Z)
    archive = open_archive(".")
    slab = archive.read(0, RHO, (range(20), range(16), range(2, 6)))
    assert archive.slowest_axis == 2
    assert slab.dtype == np.float32 and slab.flags.f_contiguous and not slab.flags.writeable


def write_fortran(path, records, dtype, markers):
    with open(path, "wb") as file:
        for record in records:
            data = record.astype(dtype).tobytes("F")
            marker = np.array(len(data), f"{dtype[0]}u4").tobytes() * markers
            file.write(marker + data + marker)


@pytest.mark.parametrize("markers", [False, True])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8"])
def test_raw_binary(dtype, markers):
    np.savez("grid.npz", x=X, y=Y, z=Z)
    for name, values in flow().items():
        write_fortran(f"{name}.bin", values, dtype, markers)
    settings = {"axes": "t,z,y,x", "dtype": dtype, "dt": 0.1}
    for shape in "11,16,20", "7,11,16,20":
        archive = open_archive(".", shape=shape, **settings)
        assert_is_the_flow(archive, tolerance=1e-6)
        assert archive.read(1, RHO, (range(20), range(16), range(11))).flags.aligned
    swapped = {"dtype": np.dtype(dtype).newbyteorder().str}
    with pytest.raises(InputError, match="--dtype"):
        open_archive(".", shape="11,16,20", **settings | swapped)
    with pytest.raises(InputError, match="slowest first"):
        open_archive(".", shape="20,16,11", **settings | {"axes": "t,x,y,z"})
    os.truncate("rho.bin", 1000)
    with pytest.raises(InputError, match=r"'rho.bin' has 1000 bytes.*truncated"):
        open_archive(".", shape="11,16,20", **settings)


def test_paths_that_hold_no_data():
    Path("empty").mkdir()
    Path("notes.md").write_text("words")
    Path("cube.raw").write_bytes(bytes(64))
    for path, message in [
        ("absent.h5", "does not exist"),
        ("empty", "holds no file"),
        ("notes.md", "does not end in"),
        ("cube.raw", "--shape, --dtype and --axes"),
    ]:
        with pytest.raises(InputError, match=message):
            open_archive(path)
