import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from turbhpc.cases.mesh import busy_ranks, choose_mesh
from turbhpc.cases.monitor import History, Reading
from turbhpc.cases.stepping import next_dt
from turbhpc.parallel import Ranks
from turbhpc.progress import Progress
from turbhpc.study.case import CaseSettings

PAPER_3D = (128, 128, 192)


@pytest.mark.parametrize(
    ("grid", "mesh", "busy"),
    [
        ((1024, 384), (400,), (256, 384)),
        (PAPER_3D, (400, 1), (64, 128)),
        (PAPER_3D, (20, 20), (256, 380)),
        (PAPER_3D, (16, 25), (352, 384)),
        (PAPER_3D, (16, 16), (256, 256)),
        (PAPER_3D, (16, 32), (512, 512)),
    ],
)
def test_busy_ranks(grid, mesh, busy):
    assert busy_ranks(grid, mesh) == busy


def test_meshes_for_the_papers_grids():
    assert choose_mesh((1024, 384), 400) == (400,)
    assert choose_mesh(PAPER_3D, 400) == (16, 25)
    assert choose_mesh(PAPER_3D, 16) == (16, 1)
    assert choose_mesh((12, 12, 8), 4) == (2, 2)
    for ranks in (256, 512):
        assert busy_ranks(PAPER_3D, choose_mesh(PAPER_3D, ranks)) == (ranks, ranks)


@given(st.tuples(*[st.integers(4, 100).map(lambda half: 2 * half)] * 3), st.integers(1, 600))
def test_a_mesh_uses_every_rank_and_beats_slabs(grid, ranks):
    mesh = choose_mesh(grid, ranks)
    assert mesh[0] * mesh[1] == ranks
    assert sum(busy_ranks(grid, mesh)) >= sum(busy_ranks(grid, (ranks, 1)))


@given(st.floats(1e-4, 0.01), st.floats(1, 1e4))
def test_without_slack_the_step_follows_the_papers_rule(dt, rate):
    proposed = np.clip(min(0.5 / rate, 0.01), 0.5 * dt, 1.5 * dt)
    expected = proposed if abs(proposed - dt) > 0.05 * dt else dt
    assert next_dt(CaseSettings(max_dt=0.01, dt_slack=0), dt, rate) == expected


def test_slack_avoids_changes_and_keeps_the_courant_number():
    rates = 100 * (1 + 0.15 * np.sin(np.arange(400) / 5))
    changes = []
    for case in (CaseSettings(dt_slack=0), CaseSettings()):
        steps = [next_dt(case, None, rates[0])]
        for rate in rates[1:]:
            steps.append(next_dt(case, steps[-1], rate))
        assert (steps * rates).max() <= 0.5 / 0.95
        assert (steps * rates).mean() > 0.4
        changes.append(np.count_nonzero(np.diff(steps)))
    assert changes[1] < changes[0] / 4


def test_the_first_step_allows_for_moving_walls():
    case = CaseSettings(grid=(1024, 384), walls="no-slip", wall_speed=-1, dt_slack=0)
    assert next_dt(case, None, 0.0) == 0.5 * 4 / 1024


def test_history_is_bounded_and_its_means_leave_out_the_spin_up():
    history = History(start=400, limit=20)
    for time in np.arange(101.0) ** 2:
        history.add(Reading(time, nusselt=time, reynolds=2, kinetic_energy=3, crossing_rate=0))
    assert history.description["history"]["time"] == list(np.arange(0, 101.0, 8) ** 2)
    expected = {"nusselt": 5200, "reynolds": 2, "kinetic_energy": 3}
    assert history.description["mean"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rank", "lines"), [(0, [" 10%  b  about 54 s left", " 20%  c  about 8 min left"]), (1, [])]
)
def test_progress_is_periodic_and_comes_from_the_leader(rank, lines, capsys):
    ranks = Ranks()
    ranks.rank = rank
    progress = Progress(ranks, total=10, clock=iter([0, 1, 6, 66]).__next__)
    for done, text in ((0.5, "a"), (1, "b"), (2, "c")):
        progress.update(done, text)
    assert capsys.readouterr().err.splitlines() == lines
