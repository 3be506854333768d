"""Files by time or by field, uneven times, gaps, restarts and pooled runs."""

from pathlib import Path

import numpy as np
import pytest
from archive.stored import (
    GRID,
    T,
    X,
    Y,
    Z,
    assert_is_the_flow,
    flow,
    in_memory,
    open_archive,
    write_hdf5,
)

from turbhpc.errors import InputError

SPACE = {"x": X, "y": Y, "z": Z}


def instant(time):
    return {name: values[0] for name, values in flow([time]).items()}


def series(archive):
    return [stamp.series for stamp in archive.stamps]


def test_one_file_per_time_is_sorted_by_time():
    for time, name in zip(T, "gfedcba", strict=True):
        write_hdf5(f"{name}.h5", instant(time) | SPACE, time=time)
    assert_is_the_flow(open_archive("."))


@pytest.mark.parametrize(
    "pattern", ["{name}_{step}.npy", "{step}/{name}.npy", "{name}/{name}{step:04}.npy"]
)
def test_one_file_per_time_and_field_with_one_missing(pattern):
    times = np.delete(T, 3)
    for time in times:
        for name, values in instant(time).items():
            path = Path(pattern.format(name=name, step=round(50 * time)))
            path.parent.mkdir(exist_ok=True)
            np.save(path, values)
    np.savez("grid.npz", **SPACE)
    with pytest.raises(InputError, match="--dt"):
        open_archive(".")
    archive = open_archive(".", dt=0.1)
    assert_is_the_flow(archive, times)
    assert series(archive) == [0, 0, 0, 1, 1, 1]
    np.savetxt("t.txt", times)
    assert_is_the_flow(open_archive("."), times)


def test_one_file_per_field():
    for name, values in flow().items():
        write_hdf5(f"{name}.h5", {name: values} | GRID)
    assert_is_the_flow(open_archive("."))
    write_hdf5("rho.h5", {"rho": flow()["rho"][:-1]} | GRID | {"t": T[:-1]})
    with pytest.raises(InputError, match=r"t = 0.6 but no file has 'rho'"):
        open_archive(".")


def test_one_group_or_variable_per_time():
    groups = {
        f"step_{5 * step}/{name}": values
        for step, time in enumerate(T)
        for name, values in (instant(time) | {"time": time}).items()
    }
    assert_is_the_flow(open_archive(write_hdf5("groups.h5", groups | SPACE)))
    flat = {f"{k}{step:05}": v for step, time in enumerate(T) for k, v in instant(time).items()}
    assert_is_the_flow(open_archive(write_hdf5("flat.h5", flat | SPACE), dt=0.1))


def test_a_file_that_lacks_a_field_or_has_another_grid():
    for step, time in enumerate(T):
        write_hdf5(f"{step}.h5", instant(time) | SPACE, t=time)
    write_hdf5("2.h5", {k: v for k, v in instant(0.2).items() if k != "uy"} | SPACE, t=0.2)
    with pytest.raises(InputError, match=r"'2.h5' has data at t = 0.2 but no file has 'uy'"):
        open_archive(".")
    write_hdf5("2.h5", instant(0.2) | SPACE | {"z": 2 * Z}, t=0.2)
    with pytest.raises(InputError, match="different points along z"):
        open_archive(".")


def test_uneven_times_are_one_series_until_a_gap():
    steps = np.random.default_rng(1).uniform(0.5, 1.5, 60)
    steps[[20, 24]] = 6
    steps[40:] *= 5
    times = np.cumsum(steps)
    archive = in_memory({"u": np.sin(X + times[:, None]), "x": X, "t": times})
    assert series(archive) == [0] * 20 + [1] * 4 + [2] * 36


def test_a_restart_replaces_the_repeated_frames():
    write_hdf5("part9.h5", flow(T[:5]) | GRID | {"t": T[:5]})
    write_hdf5("part10.h5", flow(T[2:]) | GRID | {"t": T[2:]})
    times = np.concatenate([T[:5], T[4:]])
    for archive in open_archive("."), in_memory(flow(times) | GRID | {"t": times}):
        assert_is_the_flow(archive)
        assert series(archive) == [0] * 7


@pytest.mark.parametrize("same_start", [False, True])
def test_runs_at_the_same_times_are_pooled(same_start):
    write_hdf5("a.h5", flow() | GRID)
    write_hdf5("b.h5", flow(2 * T + (not same_start)) | GRID)
    assert series(open_archive(".")) == [0] * 7 + [1] * 7


def test_runs_in_other_folders_or_along_an_axis_are_pooled():
    for folder, times in ("a", T), ("b", T + 0.7):
        Path(folder).mkdir()
        write_hdf5(f"{folder}/data.h5", flow(times) | GRID | {"t": times})
    assert series(open_archive("a", "b")) == [0] * 7 + [1] * 7
    runs = np.stack([flow(T + shift)["ux"] for shift in range(2)])
    assert series(in_memory({"u": runs} | GRID, axes="run,t,x,y,z")) == [0] * 7 + [1] * 7


@pytest.mark.parametrize("times", [0 * T, np.append(T[:-2], [0, 0]), np.append(T[:-1], np.nan)])
def test_unwritten_times_are_refused(times):
    with pytest.raises(InputError, match="times"):
        in_memory(flow() | GRID | {"t": times})
