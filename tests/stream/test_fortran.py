"""The Fortran module and its example, compiled and run against the reader."""

import re
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from adios_writers import INSITU
from laws import assert_laws

import turbhpc
from turbhpc.grid.domain import Component, whole
from turbhpc.sources.archive.archive import Archive
from turbhpc.sources.archive.catalog import open_catalogs
from turbhpc.study.data import DataSettings

READER = [*INSITU, "stellarbox", "--set", "stream.interface=lo"]

# Finishes three steps, and sends itself a signal during the fourth.
FAILING_READER = """
import os, signal, sys
from turbhpc.parallel import Ranks
from turbhpc.sources.stream.connection import Connection
from turbhpc.study import load_study
print("ready", flush=True)
connection = Connection(load_study("stellarbox", ["stream.interface=lo"]), Ranks())
for number, (_, catalog) in enumerate(iter(connection.next_step, None)):
    catalog.variables["rho"].load()
    if number == 3:
        os.kill(os.getpid(), getattr(signal, sys.argv[1]))
    connection.release()
"""


def counts(printed):
    return tuple(map(int, re.search(r"published (\d+), dropped (\d+)", printed).groups()))


def datasets(run):
    found = {}
    with h5py.File(f"{run}/run.h5") as file:
        file.visititems(lambda name, item: found.update({name: item}))
        return {
            k: np.array(v) for k, v in found.items() if "/" in k and isinstance(v, h5py.Dataset)
        }


def assert_same_data(first, second):
    ours, theirs = datasets(first), datasets(second)
    assert ours.keys() == theirs.keys()
    for name, values in ours.items():
        for column in values.dtype.names or [...]:
            a, b = values[column], theirs[name][column]
            if a.dtype.kind == "f":
                scale = np.abs(np.nan_to_num(np.atleast_1d(b))).max(axis=0, initial=0) + 1e-300
                tolerance = 1e-5 if a.dtype == np.float32 else 1e-8
                np.testing.assert_allclose(a / scale, b / scale, atol=tolerance, err_msg=name)
            else:
                np.testing.assert_array_equal(a, b, err_msg=name)


def assert_stresses_match_numpy(run, path):
    stored = open_catalogs([path], DataSettings())[0].variables
    rho, *momentum = (stored[name].load() for name in ("rho", "mx", "my", "mz"))
    velocity = np.stack(momentum) / rho
    for name, weights in (("block-4", np.ones_like(rho)), ("block-4-favre", rho)):
        samples = datasets(run)[f"subgrid/{name}"]
        assert len(samples) > 500
        for sample in samples[::10]:
            corner = zip(sample["anchor"][::-1], rho.shape[1:], strict=True)
            block = (sample["number"], *np.ix_(*((at + np.arange(4)) % n for at, n in corner)))
            u = np.stack([part[block].ravel() for part in velocity])
            stress = np.cov(u, aweights=weights[block].ravel(), bias=True)
            expected = stress[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
            np.testing.assert_allclose(sample["stress"], expected, atol=1e-9 * stress.trace())


def test_the_example_gives_continuity_live_as_from_a_file(start, example):
    reader = start(*READER, "-o", "live", ranks=2)
    assert counts(start(example, "steps=24 network='lo'", ranks=3).finish()) == (24, 0)
    reader.finish()
    assert not list(Path().glob("stellarbox.*"))

    start(example, "steps=24 name='same.bp'").finish()
    stored = turbhpc.analyze("same.bp", "stellarbox", output="stored")
    assert_same_data("live", "stored")
    assert_stresses_match_numpy("live", "same.bp")
    continuity = {"dt(rho)": 1, "u@grad(rho)": 1, "rho*div(u)": 1}
    for result in (turbhpc.open_run("live"), stored):
        assert_laws(result, [continuity], rel=1e-4)


def test_one_launch_holds_both_programs(start, example):
    both = [example, "steps=3 network='lo'", ":", "-n", 2, *READER, "--only", "subgrid"]
    assert counts(start(*both, ranks=2).finish()) == (3, 0)
    assert turbhpc.open_run("run").summary["frames"] == 3


def test_in_one_launch_bad_settings_are_reported_once(start, example):
    both = [example, "steps=1 timeout=0.1 network='lo'", ":", "-n", 2, *READER, "--set", "sed=1"]
    printed = start(*both, ranks=1).finish(expect=2)
    assert printed.count("unknown setting 'sed'") == 1
    assert "no reader came in time" in printed
    assert counts(printed) == (0, 1)


def test_a_killed_reader_does_not_hold_the_simulation_up(start, example):
    reader = start(sys.executable, "-c", FAILING_READER, "SIGKILL")
    printed = start(example, "steps=12 queue=2 timeout=1000 network='lo'", ranks=2).finish()
    reader.finish(expect=-9)
    assert "the reader has gone" in printed
    assert counts(printed)[0] <= 3 + 2


@pytest.mark.parametrize("drop", ["F", "T"])
def test_the_writer_gives_up_on_a_frozen_reader(start, example, drop):
    reader = start(sys.executable, "-c", FAILING_READER, "SIGSTOP")
    while "ready" not in reader.log.read_text():
        assert reader.process.poll() is None
        time.sleep(0.02)
    options = f"steps=14 queue=5 timeout=2 drop={drop} network='lo'"
    printed = start(example, options, ranks=2).finish()
    assert "left unclosed" in printed
    assert 5 <= counts(printed)[0] <= 3 + 5
    assert sum(counts(printed)) == 14
    assert not Path("stellarbox.sst").exists()


def test_readers_may_join_late_and_follow_each_other(start, example):
    writer = start(example, "steps=100000 timeout=1 network='lo'")
    while "no reader came" not in writer.log.read_text():
        assert writer.process.poll() is None
        time.sleep(0.02)
    for _ in range(2):
        start(sys.executable, "-c", FAILING_READER, "SIGKILL").finish(expect=-9)
    assert "the reader has gone" in writer.log.read_text()


def test_sections_ghosts_and_both_kinds_arrive_intact(start, compile_fortran):
    printed = start(compile_fortran("tests/stream/sections.f90"), ranks=2).finish()
    assert "misfit is not sent by rank 1" in printed
    archive = Archive(open_catalogs(["sections.bp"], DataSettings()), DataSettings())
    assert [field.name for field in archive.domain.fields] == ["single", "strided"]
    assert archive.stamps[0].time == 2.5
    i, j, k = np.ogrid[1:8, 1:6, 1:4]
    for name, kind in (("single", np.float32), ("strided", np.float64)):
        values = archive.read(0, Component(name), whole(archive.domain.shape))
        np.testing.assert_array_equal(values, (100 * i + 10 * j + k).astype(kind), strict=True)
