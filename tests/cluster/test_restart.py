import json
import os
import signal
from collections import deque
from pathlib import Path

import flows
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from launch import mpirun
from runs import differences

import turbhpc
from turbhpc.cases import run as case_run
from turbhpc.cli import main
from turbhpc.discovery.walls import WallAnalysis
from turbhpc.parallel import Ranks
from turbhpc.pipeline import recorder
from turbhpc.pipeline.checkpoint import Spread, checksum_of
from turbhpc.pipeline.packing import pack, unpack
from turbhpc.runs.analyses import build_analyses

SCRIPT = Path(__file__).with_name("script.py")
CHECKPOINT = Path("run/checkpoint.bin")
QUICK = {"complexity": 2, "windows": 64, "max_terms": 3}


def contents(folder="run"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def wave_job(steps, stop_at=None, output="run", flow=None, **options):
    """Like a job that is signalled during the step `stop_at`."""
    flow = flow or flows.wave_train(64)
    flow.solver.stop_iteration = steps
    options["discovery"] = QUICK | options.get("discovery", {})
    with turbhpc.attach(flow.solver, output=output, **options) as analysis:
        while flow.solver.proceed:
            if flow.solver.iteration + 1 == stop_at:
                os.kill(os.getpid(), signal.SIGTERM)
            flow.solver.step(flow.dt)
    return analysis.finish()


@pytest.mark.parametrize("discovery", [{"durations": 8}, {"every": 2}])
def test_a_run_resumed_at_every_stage_of_a_burst_gives_the_same_rows(discovery):
    options = {"discovery": discovery, "start": 0.005}
    whole = wave_job(175, output="whole", **options)
    # Before the start, at a probe, as the ring fills, between frames, and between bursts.
    for stop_at in (1, 3, 5, 10, 11, 120, 159):
        result = wave_job(175, stop_at, resume="auto", **options)
        assert result.summary["status"] == "interrupted"
        assert "stopped by SIGTERM" in str(result)
    result = wave_job(175, resume=True, **options)
    assert result.summary["status"] == "complete"
    assert result.summary["frames"] == whole.summary["frames"]
    assert max(differences("run", "whole").values()) < 1e-11
    assert result.summary["scales"]["time"] == pytest.approx(whole.summary["scales"]["time"])
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert set(contents("whole")) >= {"run.h5", "summary.json"}
    assert not {"checkpoint.bin", "run.lock"} & set(contents("whole"))


def test_a_multistep_run_resumes_on_other_ranks_and_meshes():
    mpirun(None, SCRIPT, "whole", "{}")
    legs = [(4, {"signal_at": 8, "mesh": [2, 2]}), (3, {"signal_at": 17, "own_root": True})]
    for ranks, job in [*legs, (None, {})]:
        done = mpirun(ranks, SCRIPT, "a:run", json.dumps(job))
        assert done.stdout.split() == ["step", str(job.get("signal_at", 29) + 1)]
    assert max(differences("a:run", "whole").values()) < 1e-10


@pytest.mark.parametrize("fault", [{"own_root": True, "root_fails": True}, {"rank_fails": 1}])
def test_a_failure_on_one_rank_stops_the_analysis_on_all_and_spares_the_solver(fault):
    job = mpirun(2, SCRIPT, "run", json.dumps(fault), expect=1)
    assert job.stdout.split() == ["step", "30", "stopped"]
    assert "the analysis has stopped" in job.stderr
    assert "ZeroDivisionError" in turbhpc.open_run("run").summary["error"]
    assert not CHECKPOINT.exists()


def same(first, second):
    if isinstance(first, np.ndarray):
        return first.dtype == second.dtype and first.tobytes() == second.tobytes()
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same(first[k], second[k]) for k in first)
    if isinstance(first, list | tuple | deque):
        alike = type(first) is type(second) and len(first) == len(second)
        return alike and all(map(same, first, second))
    if hasattr(first, "state") or hasattr(first, "observe"):
        return same(vars(first), vars(second))
    return type(first).__module__.startswith("turbhpc") or first == second


def test_every_analysis_restores_all_that_it_collected():
    flow = flows.layer((16, 16))
    options = {"discovery": QUICK | {"every": 1}, "subgrid": {"widths": 2, "every": 3}}
    with turbhpc.attach(flow.solver, **options) as analysis:
        flow.run(30)
        root = analysis._reduction._recorder
        fresh, _ = build_analyses(root._domain, root._study)
        assert len(fresh) == 5
        for name, original in root._analyses.items():
            fresh[name].restore(unpack(pack(original.state())))
            changed = {k for k, v in vars(original).items() if not same(v, vars(fresh[name])[k])}
            # Those two only save work in `reduce`.
            assert changed <= ({"_frames", "_latest"} if name == "subgrid" else set())


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.randoms())
def test_pieces_and_checksums_do_not_depend_on_the_split(shape, random):
    array = np.random.default_rng(0).normal(size=shape)
    cuts = [(0, random.randint(0, size), size) for size in shape]
    pieces, rebuilt = [], np.zeros(array.size)
    for halves in np.ndindex(*[2] * len(shape)):
        box = tuple(slice(*cut[half : half + 2]) for cut, half in zip(cuts, halves, strict=True))
        pieces += Spread.of_block(array[box], [part.start for part in box], shape).pieces
    for start, piece in pieces:
        rebuilt[start : start + piece.size] += piece.ravel()
    assert (rebuilt == array.ravel()).all()
    split, whole = ([Spread(array.size, each)] for each in (pieces, [(0, array)]))
    assert checksum_of(Ranks(), split) == checksum_of(Ranks(), whole)


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 128]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "change", "message"),
    [
        (bytes, {"seed": 3}, "changed study: seed was 0 and is now 3"),
        (bytes, {"discovery": {"every": 2}}, "discovery.every was unset and is now 2"),
        (bytes, {"flow": {"size": 32}}, r"changed solver: unknowns.0:h was \[64\] and is now \[32"),
        (bytes, {"flow": {"size": 64, "stepper": "RK222"}}, 'timestepper was "SBDF2"'),
        (lambda content: content[:-8], {}, "damaged: .* bytes, not"),
        (lambda content: b"", {}, "damaged: its first line"),
        (lambda content: flipped(content, 900), {}, "analysis fails its checksum"),
        (lambda content: flipped(content, len(content) - 9), {}, "fields fail their checksum"),
        (lambda content: content.replace(b'"format": 1', b'"format": 2'), {}, "has format 2"),
    ],
)
def test_an_unfit_checkpoint_is_refused_and_nothing_is_touched(damage, change, message):
    wave_job(20, stop_at=3)
    CHECKPOINT.write_bytes(damage(CHECKPOINT.read_bytes()))
    before = contents()
    flow = flows.wave_train(**change.pop("flow", {"size": 64}))
    with pytest.raises(turbhpc.InputError, match=message):
        wave_job(20, flow=flow, resume="auto", **change)
    assert contents() == before
    assert flow.solver.iteration == 0


def test_a_checkpoint_is_resumed_or_replaced_only_when_asked():
    with pytest.raises(turbhpc.InputError, match="no checkpoint"):
        wave_job(20, resume=True)
    assert not Path("run").exists()
    wave_job(20, stop_at=3)
    with pytest.raises(turbhpc.InputError, match="continue its run with --resume"):
        wave_job(20)
    with pytest.raises(turbhpc.InputError, match="too short"):
        wave_job(2, overwrite=True)
    assert not CHECKPOINT.exists()


def test_a_script_that_ignores_proceed_exits_cleanly_at_its_budget():
    flow = flows.wave_train(64)
    turbhpc.attach(flow.solver, discovery=QUICK, checkpoint={"wall_time": 1e-9})
    with pytest.raises(SystemExit) as stop:
        flow.run(20)
    assert (stop.value.code, flow.solver.iteration) == (0, 1)
    assert "wall-time budget" in turbhpc.open_run("run").summary["interruption"]


def test_a_scripts_own_handler_stays():
    heard = []
    before = signal.signal(signal.SIGTERM, lambda *_: heard.append(True))
    try:
        assert wave_job(20, stop_at=3).summary["status"] == "complete"
    finally:
        signal.signal(signal.SIGTERM, before)
    assert heard


@pytest.mark.parametrize("fault", ["lost writes", "blow-up"])
def test_a_bad_checkpoint_never_replaces_a_good_one(fault, monkeypatch, capsys):
    flow = flows.wave_train(64)
    analysis = turbhpc.attach(flow.solver, discovery=QUICK, start=1, checkpoint={"every": 1e-9})
    flow.run(2)
    good = contents()
    if fault == "blow-up":
        flow.solver.state[0]["c"][3] = np.nan
    else:
        monkeypatch.setattr(Ranks, "write_pieces", lambda *_: None)
    flow.run(1)
    assert "an earlier one stays" in capsys.readouterr().err
    assert contents() == good
    assert not analysis.stopped
    os.kill(os.getpid(), signal.SIGUSR1)
    flow.run(1)
    with pytest.raises(turbhpc.TurbhpcError, match=r"not finite|does not read back"):
        analysis.finish()
    assert CHECKPOINT.read_bytes() == good["checkpoint.bin"]


def test_a_running_job_can_be_read_but_not_written(monkeypatch):
    monkeypatch.setattr(recorder, "SAVE_EVERY_SECONDS", 0)
    flow = flows.wave_train(64)
    with turbhpc.attach(flow.solver, output="run", discovery=QUICK):
        flow.run(30)
        before = contents()
        assert "The run is not complete" in str(turbhpc.open_run("run"))
        commands = [["discover", "run"], ["insitu", "-o", "run", "--overwrite"]]
        others = mpirun(
            None, "-c", f"from turbhpc.cli import main; print([*map(main, {commands})])"
        )
        assert "still going" in others.stdout
        assert others.stdout.endswith("[0, 2]\n")
        assert f"another job is writing to 'run' (process {os.getpid()} on" in others.stderr
        with pytest.raises(turbhpc.InputError, match="still writing"):
            wave_job(20, overwrite=True)
        assert contents() == before
    assert turbhpc.open_run("run").summary["status"] == "complete"


def small_case(*settings):
    case = ("grid=16,16", "rayleigh=3e4", "noise=2", "spin_up=0.5", "stop_time=4", "courant=0.05")
    others = ("discovery.complexity=2", "discovery.max_terms=3", "subgrid.widths=2", *settings)
    return ["insitu", *(f"--set=case.{s}" for s in case), *(f"--set={s}" for s in others)]


def test_a_built_in_case_resumes_with_the_same_adaptive_steps(capsys, monkeypatch):
    assert main([*small_case(), "-o", "whole"]) == 0
    original = case_run.status

    def signal_at_step_40(reading, steps):
        if steps == 40:
            os.kill(os.getpid(), signal.SIGUSR1)
        return original(reading, steps)

    monkeypatch.setattr(case_run, "status", signal_at_step_40)
    assert main([*small_case(), "--wall-time=1e-9"]) == 0
    assert main(["insitu", "--resume"]) == 0
    assert turbhpc.open_run("run").summary["interruption"] == "SIGUSR1"
    assert main(["insitu", "demo", "--resume"]) == 2
    assert "case.rayleigh was 30000.0 and is now 1000000.0" in capsys.readouterr().err
    assert main(["insitu", "--resume"]) == 0
    assert max(differences("run", "whole").values()) < 1e-10
    resumed, whole = (turbhpc.open_run(name).summary["monitors"] for name in ("run", "whole"))
    assert np.ptp(np.diff(whole["history"]["time"][:-1])) > 0.05
    assert resumed["history"]["time"] == pytest.approx(whole["history"]["time"], rel=1e-10)
    assert resumed["mean"] == pytest.approx(whole["mean"], rel=1e-10)

    assert main(["insitu", "--resume", "--set=case.stop_time=3"]) == 2
    assert main(["insitu", "--resume", "--set=case.stop_time=4.2"]) == 0
    assert turbhpc.open_run("run").summary["monitors"]["history"]["time"][-1] >= 4.2


def test_a_built_in_case_stops_soon_after_its_analysis_fails(monkeypatch, capsys):
    monkeypatch.setattr(WallAnalysis, "collect", lambda *_: 1 / 0)
    assert main(small_case("case.save_state=true")) == 1
    assert "Simulated 20 steps" in capsys.readouterr().err
    assert turbhpc.open_run("run").summary["status"] == "stopped"
    assert Path("run/state.bin").exists()
