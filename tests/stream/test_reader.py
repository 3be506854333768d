"""The reader against a writer that is not ours, and that fails in various ways."""

import time
from pathlib import Path

import numpy as np
import pytest
from adios_writers import INSITU, command
from hypothesis import given
from hypothesis import strategies as st

from turbhpc import open_run
from turbhpc.grid.axes import FourierAxis, TabulatedAxis
from turbhpc.grid.domain import Domain, Field, box_slices
from turbhpc.sources.archive.driver import plan_slabs
from turbhpc.sources.stream.driver import share_slabs

READER = [*INSITU, "--stream", "s", "--set", "stream.interface=lo", "--only", "diagnostics"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_without_a_writer_it_says_what_it_awaited(start):
    printed = start(*READER, "--set", "stream.open_timeout=0.3").finish(expect=2)
    assert "no writer opened the stream 's' within 0.3 s" in printed
    assert "s.sst' did not appear" in printed
    assert not Path("run").exists()


def test_it_waits_over_a_stale_contact_file_and_ends_series_at_gaps(start):
    dead = start(*command("s", engine="SST"))
    wait_until(Path("s.sst").exists)
    dead.process.kill()
    dead.process.wait()
    reader = start(*READER, "--set", "start=0.5", ranks=2)
    wait_until(lambda: "Waiting" in reader.log.read_text())
    # A jump in time, and a step that the writer counted but did not send.
    writer = command("s", engine="SST", steps=16, skip=[12, 13], fault="dropped", at=6)
    start(*writer).finish()
    reader.finish()
    summary = open_run("run").summary
    assert (summary["status"], summary["frames"], summary["data"]["series"]) == ("complete", 12, 3)


@pytest.mark.parametrize(
    ("ending", "message"), [("await", "has ended"), ("hang", "has sent no step for 2 s")]
)
def test_results_outlive_the_writer(start, ending, message):
    start(*command("s", engine="SST", steps=9, ending=ending))
    timeout = ["--set", "stream.step_timeout=2"] * (ending == "hang")
    reader = start(*READER, *timeout)
    wait_until(lambda: "t = 2" in reader.log.read_text())
    Path("go").touch()
    assert message in reader.finish(expect=1)
    summary = open_run("run").summary
    assert (summary["status"], summary["frames"]) == ("stopped", 9)


def test_a_writer_that_dies_during_a_step_does_not_abort_the_reader(start):
    start(*command("s", engine="SST", steps=400, ending="await"))
    reader = start(*READER, "--set", "diagnostics.every=1", ranks=2)
    wait_until(lambda: "t = 2" in reader.log.read_text())
    Path("go").touch()
    assert reader.finish(expect=1).count("turbhpc: error") == 1
    assert open_run("run").summary["frames"] >= 9


def test_a_frozen_writer_does_not_hang_the_reader(start):
    start(*command("s", engine="SST", ending="freeze"))
    assert start(*READER, "--set", "stream.step_timeout=1").finish(expect=1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("short", "'b' in 's' at t = 0.75: the cells [19:20, 0:24]"),
        ("absent", "after t = 0.5, 'b' is missing"),
        ("moving", "'z' in step 3 of 's' have changed"),
    ],
)
def test_what_was_not_written_is_refused(start, fault, message):
    start(*command("s", engine="SST", fault=fault))
    assert message in start(*READER, "--allow-zeros").finish(expect=2)
    assert open_run("run").summary["frames"] == 3


@given(st.integers(1, 50), st.sampled_from([1e-5, 1e-4, 1.0]), st.booleans(), st.integers(0, 1))
def test_slabs_tile_the_grid_and_leave_the_domain_as_in_an_archive(size, memory, walls, along):
    z = TabulatedAxis.through("z", np.arange(21) ** 1.1) if walls else FourierAxis("z", 21, 0, 1)
    domain = Domain((FourierAxis("x", 16, 0, 1), z), (Field("a"),))
    seen, shares = share_slabs(domain, along, memory, size)
    assert seen == plan_slabs(domain, along, memory)[0]
    owners = np.zeros(domain.shape)
    for slab in (slab for share in shares for slab in share):
        owners[box_slices(slab)] += 1
    assert (owners == 1).all()
    if walls:
        assert sum(map(bool, shares)) >= min(size, 16)
