"""Real Dedalus v3 output, from one rank and from two, and sets laid out as v2 lays them."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from archive.stored import everything, open_archive
from launch import mpirun

from turbhpc.errors import InputError
from turbhpc.grid.axes import ChebyshevAxis, FourierAxis
from turbhpc.grid.domain import Component, Domain, Field
from turbhpc.grid.frames import Stamp

AXES = FourierAxis("x", 16, 1, 5), ChebyshevAxis("z", 12, 0, 2)


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folders = {ranks: tmp_path_factory.mktemp("dedalus") for ranks in (None, 2)}
    for ranks, folder in folders.items():
        mpirun(ranks, Path(__file__).with_name("write_dedalus.py"), folder)
    return folders


def assert_is_the_run(archive, outputs, frames=6):
    assert archive.domain == Domain(AXES, (Field("u", 1), Field("b")))
    assert archive.stamps == [Stamp(n, 0.125 * (n + 1), 0, 0.125) for n in range(frames)]
    for component in archive.domain.components:
        expected = []
        for number in 1, 2:
            with h5py.File(outputs[None] / f"grid/grid_s{number}.h5") as file:
                expected += list(file["tasks"][component.field][(slice(None), *component.indices)])
        np.testing.assert_allclose(everything(archive, component)[:6], expected[1:], atol=1e-12)


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize("handler", ["grid", "fine", "odd", "gathered", "mixed"])
def test_every_layout_needs_no_flags(outputs, ranks, handler):
    assert_is_the_run(open_archive(outputs[ranks] / handler), outputs)


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_restart(outputs, ranks):
    assert_is_the_run(open_archive(outputs[ranks] / "restarted"), outputs, frames=8)


def test_coefficients_alone_need_the_extents(outputs):
    folder = outputs[2] / "coefficients"
    with pytest.raises(InputError, match="--extent x="):
        open_archive(folder)
    assert_is_the_run(open_archive(folder, extent={"x": "1:5", "z": "0:2"}), outputs)


def test_rank_files_stand_for_their_set(outputs):
    assert_is_the_run(open_archive(*outputs[2].glob("grid/*/*.h5")), outputs)


def test_a_disk_is_refused(outputs):
    with pytest.raises(InputError, match=r"'f' in .*disk_s1.h5.*not Cartesian"):
        open_archive(outputs[None] / "disk")


def shorten(path):
    with h5py.File(path, "a") as file:
        file["tasks/b"].resize(2, axis=0)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, r"grid_s2.h5' at t = 0.5: its part in .*_p1.h5' is missing"),
        (shorten, r"'b' in .*grid_s2.h5' at t = 0.75: its part in .*_p1.h5' stops short"),
        (lambda path: shutil.rmtree(path.parent), r"grid_s2.h5' ends before t = 0.5"),
        (lambda path: path.write_bytes(path.read_bytes()[:3000]), r"grid_s2"),
        (lambda path: path.parent.with_suffix(".h5").unlink(), r"grid_s2.h5'.* is missing"),
    ],
)
def test_damaged_sets_are_never_read_as_zeros(outputs, damage, message):
    shutil.copytree(outputs[2] / "grid", "grid")
    damage(Path("grid/grid_s2/grid_s2_p1.h5"))
    with pytest.raises(InputError, match=message):
        open_archive("grid").verify(range(6))


def write_version_2(values, in_grid_space, scales):
    """Three ranks' files of one set, cut along the last axis."""
    Path("out/out_s1").mkdir(parents=True)
    for rank in range(3):
        with h5py.File(f"out/out_s1/out_s1_p{rank}.h5", "w") as file:
            file.attrs.update(handler_name="out", mpi_rank=rank, mpi_size=3)
            for name in "sim_time", "world_time", "timestep", "iteration":
                file[f"scales/{name}"] = [1.0, 2.0]
            task = file.create_dataset("tasks/b", data=values[..., 4 * rank : 4 * rank + 4])
            task.attrs.update(global_shape=values.shape[1:], start=(0, 4 * rank), scales=(1, 1))
            task.attrs.update(count=task.shape[1:], grid_space=[in_grid_space] * 2)
            for at, (label, points) in enumerate(scales.items(), 1):
                scale = file.create_dataset(f"scales/{label}" + "/1.0" * in_grid_space, data=points)
                scale.make_scale()
                task.dims[at].label = label
                task.dims[at].attach_scale(scale)


@pytest.mark.parametrize("in_grid_space", [True, False])
def test_version_2_rank_files(in_grid_space):
    x, z = FourierAxis("x", 16, 0, 4).points, AXES[1].points
    expected = np.stack([1 + np.outer(np.sin(np.pi * x), z - 1)] * 2)
    coefficients = np.zeros((2, 8, 12), complex)
    coefficients[:, 0, 0], coefficients[:, 2, 1] = 1, -0.5j
    if in_grid_space:
        write_version_2(expected, True, {"x": x, "z": z})
    else:
        write_version_2(coefficients, False, {"kx": np.pi / 2 * np.arange(8), "Tz": np.arange(12)})
    settings = {} if in_grid_space else {"extent": {"z": (0, 2)}}
    archive = open_archive("out", **settings)
    assert archive.domain.axes == (FourierAxis("x", 16, 0, 4), AXES[1])
    np.testing.assert_allclose(everything(archive, Component("b")), expected, atol=1e-13)
    for rank in 1, 0:
        Path(f"out/out_s1/out_s1_p{rank}.h5").unlink()
        with pytest.raises(InputError, match=r"'b' .* t = 1: .*a rank's file is missing"):
            open_archive("out", **settings).verify([0])
