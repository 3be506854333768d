import json
from pathlib import Path

import numpy as np
import pytest
from launch import mpirun

from turbhpc.cases import convection
from turbhpc.cases.convection import build_solver, case_domain
from turbhpc.cases.state import STATE_FILE, save_state
from turbhpc.errors import InputError
from turbhpc.study.case import CaseSettings


def smooth_fields(case):
    *plane, z = np.meshgrid(*(axis.points for axis in case_domain(case).axes), indexing="ij")
    wave = np.sin(np.pi * plane[0] / 2 + 1) * np.cos(np.pi * plane[-1] / 2 + 2) * z**5
    return wave, wave + z, np.array([wave * n + z**n for n in range(len(case.grid))])


def saved_run(grid):
    case = CaseSettings(grid=grid)
    solver = build_solver(case)
    for field, values in zip(solver.state, smooth_fields(case), strict=False):
        field["g"] = values
    solver.sim_time = 7.0
    save_state(solver, case, Path())
    return Path(STATE_FILE)


@pytest.mark.parametrize(
    ("old", "new"), [((8, 8), (20, 12)), ((20, 12), (8, 8)), ((10, 8, 8), (8, 10, 10))]
)
def test_a_state_is_padded_or_truncated_exactly(old, new):
    saved_run(old)
    case = CaseSettings(grid=new, rayleigh=1e8, start_from=".")
    solver = build_solver(case)
    assert solver.sim_time == 0
    for field, values in zip(solver.state, smooth_fields(case), strict=False):
        np.testing.assert_allclose(field["g"], values, atol=1e-13)


@pytest.mark.parametrize(
    ("settings", "damage", "message"),
    [
        ({"grid": (8, 8, 8)}, bytes, "is 2D"),
        ({"aspect": 2}, bytes, "set case.aspect=4"),
        ({"start_from": "nowhere"}, bytes, "case.save_state"),
        ({}, lambda content: content[:-8], "damaged"),
        ({}, lambda content: content[40:], "not a state"),
        ({}, lambda content: content.replace(b'"format": 1', b'"format": 2'), "format 2"),
    ],
)
def test_an_unfit_state_is_refused_before_the_solver_is_built(
    settings, damage, message, monkeypatch
):
    path = saved_run((8, 8))
    path.write_bytes(damage(path.read_bytes()))
    monkeypatch.delattr(convection, "_problem")
    with pytest.raises(InputError, match=message):
        build_solver(CaseSettings(**{"start_from": ".", **settings}))


TWO_LEGS = """
import json, sys
from pathlib import Path
from turbhpc.cases.convection import build_solver
from turbhpc.cases.state import save_state
from turbhpc.cases.stepping import advance
from turbhpc.study.case import CaseSettings

def leg(name, **settings):
    case = CaseSettings(rayleigh=1e4, noise=2, stop_time=0.2, **settings)
    solver = build_solver(case)
    reading = advance(solver, case)
    folder = Path(sys.argv[1], name)
    folder.mkdir(parents=True, exist_ok=True)
    save_state(solver, case, folder)
    if solver.dist.comm.rank == 0:
        (folder / "reading.json").write_text(json.dumps(reading))

leg("2d", grid=(10, 10))
leg("2d-finer", grid=(16, 12), start_from="serial/2d")
leg("3d", grid=(10, 8, 8), walls="no-slip", wall_speed=1)
leg("3d-finer", grid=(12, 12, 8), start_from="serial/3d")
"""


def test_solutions_and_states_do_not_depend_on_the_ranks():
    # On 4 ranks the first 2D grid leaves one empty, and the last 3D grid is split both ways.
    runs = {"serial": None, "two": 2, "four": 4}
    for name, ranks in runs.items():
        mpirun(ranks, "-c", TWO_LEGS, name)
    legs = sorted(Path("serial").iterdir())
    assert len(legs) == 4
    for leg in legs:
        folders = [Path(name, leg.name) for name in runs]
        states = [(folder / STATE_FILE).read_bytes().split(b"\n", 1) for folder in folders]
        readings = [json.loads((folder / "reading.json").read_text()) for folder in folders]
        assert readings[0][3] > 1e-6
        for (header, data), reading in zip(states[1:], readings[1:], strict=True):
            assert header == states[0][0]
            np.testing.assert_allclose(np.frombuffer(data), np.frombuffer(states[0][1]), atol=1e-12)
            np.testing.assert_allclose(reading, readings[0], rtol=1e-11)
