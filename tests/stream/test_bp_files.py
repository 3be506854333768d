import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from adios_writers import Z, command, field, write
from hypothesis import given
from hypothesis import strategies as st
from launch import mpirun

from turbhpc.errors import InputError
from turbhpc.grid.domain import Component, whole
from turbhpc.sources.archive.adios_blocks import Coverage
from turbhpc.sources.archive.archive import Archive
from turbhpc.sources.archive.catalog import open_catalogs
from turbhpc.study.data import DataSettings

engines = pytest.mark.parametrize("engine", ["BP4", "BP5"])


def read(path, name="b", **flags):
    settings = DataSettings(**flags)
    archive = Archive(open_catalogs([path], settings), settings)
    box = whole(archive.domain.shape)
    return archive, [archive.read(s.number, Component(name), box) for s in archive.stamps]


@engines
@pytest.mark.parametrize("steps", [1, 2, 5])
@pytest.mark.parametrize("axes", ["", "z,x", "t,z,x"])
def test_steps_become_frames(engine, steps, axes):
    write("f.bp", engine, steps)
    archive, frames = read("f.bp", axes=axes)
    assert [stamp.time for stamp in archive.stamps] == [0.25 * step for step in range(steps)]
    np.testing.assert_array_equal(archive.domain.axes[1].points, Z)
    np.testing.assert_array_equal(frames, [field(0.25 * step).T for step in range(steps)])


@engines
@pytest.mark.parametrize("fault", ["rank", "short", "absent", "nan"])
def test_what_was_not_written_is_refused(engine, fault):
    write("f.bp", engine, fault=fault)
    with pytest.raises(InputError, match=r"'b' in 'f.bp' at t = 0.75: .*(never written|finite)"):
        read("f.bp", allow_zeros=True)


def test_a_moving_grid_is_refused():
    write("f.bp", fault="moving")
    with pytest.raises(InputError, match=r"points along z .* change from step to step"):
        read("f.bp")


@engines
def test_a_killed_writer_leaves_its_finished_steps(engine):
    assert subprocess.run(command("f.bp", engine=engine, ending="die"), check=False).returncode == 9
    np.testing.assert_array_equal(read("f.bp")[1][4], field(1).T)
    data = Path("f.bp/data.0")
    os.truncate(data, data.stat().st_size - 1000)
    with pytest.raises(InputError, match=r"'b' in 'f.bp' at t = 1: .*cut short"):
        read("f.bp")


@pytest.mark.parametrize("damage", [lambda path: os.truncate(path, 110), os.remove])
@pytest.mark.parametrize(
    "part", ["BP4/md.0", "BP4/md.idx", "BP5/md.0", "BP5/md.idx", "BP5/mmd.0", "BP5/data.0"]
)
def test_damaged_files_are_refused_without_waiting(part, damage):
    engine, name = part.split("/")
    write("f.bp", engine)
    damage(f"f.bp/{name}")
    with pytest.raises(InputError, match=r"f\.bp"):
        read("f.bp")


spans = st.tuples(st.integers(0, 6), st.integers(0, 6)).map(lambda ends: range(*sorted(ends)))


@given(st.lists(st.tuples(spans, spans), max_size=12), st.tuples(*[spans.filter(len)] * 2))
def test_coverage_agrees_with_a_mask(blocks, box):
    mask = np.zeros((6, 6), bool)
    for block in blocks:
        mask[np.ix_(*block)] = True
    region = tuple(slice(cells.start, cells.stop) for cells in box)
    if mask[region].all():
        Coverage(mask.shape, blocks).check(region)
    else:
        with pytest.raises(InputError):
            Coverage(mask.shape, blocks).check(region)


def test_torch_is_neither_imported_nor_left_hidden():
    Path("torch.py").write_text("print('imported')")
    code = "from turbhpc.sources.adios_library import load; load(); print('loaded'); import torch"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["loaded", "imported"]


@pytest.mark.parametrize("axes", ["c,z,y,x", "z,y,x"])
def test_a_file_from_the_psc_code(public_data, axes):
    path = public_data / "adios_psc"
    with pytest.raises(InputError, match="--axes"):
        read(path)
    extent = {"y": (0, 1), "z": (0, 4)}
    archive, frames = read(path, "jeh0", axes=axes, extent=extent, periodic="none")
    assert archive.domain.shape == (128, 512)
    assert archive.stamps[0].time == pytest.approx(109.381, abs=1e-3)
    box = whole(archive.domain.shape)
    values = np.stack([archive.read(0, part, box) for part in archive.domain.components])
    assert (len(values), frames[0].dtype) == (9, np.float32)
    assert (values.min(), values.max()) == pytest.approx((-0.526053, 0.525341), abs=1e-6)  # bpls


def test_a_file_that_is_still_open_is_closed_before_the_modules_go():
    write("f.bp")
    # Handlers run last to first, so this one sees what the catalog's has left.
    script = (
        "import atexit; atexit.register(lambda: print(kept.cache_info().currsize))\n"
        "from turbhpc.sources.archive.catalog import DataSettings, kept, open_catalogs\n"
        "open_catalogs(['f.bp'], DataSettings()); print(kept.cache_info().currsize)"
    )
    job = mpirun(None, "-c", script)
    assert (job.stdout.split(), job.stderr) == (["1", "0"], "")
