import tracemalloc
from pathlib import Path

import flows
import numpy as np
import pytest
from flows import d3
from laws import assert_laws

import turbhpc
from turbhpc.sources.dedalus.schedule import STEPS_PER_FRAME, Bursts


def diffusion_on(dist, bases, **field):
    q = dist.Field(bases=bases, **{"name": "q"} | field)
    problem = d3.IVP([q], namespace={"q": q})
    problem.add_equation("dt(q) + q = 0")
    return problem.build_solver("RK222")


def on_a_line(basis, size=32, dtype=np.float64, **field):
    coord = d3.Coordinate("x")
    return diffusion_on(d3.Distributor(coord, dtype=dtype), basis(coord, size, (0, 1)), **field)


def on_a_sphere():
    coords = d3.S2Coordinates("phi", "theta")
    dist = d3.Distributor(coords, dtype=np.float64)
    return diffusion_on(dist, d3.SphereBasis(coords, (8, 4), dtype=np.float64))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (on_a_sphere, "S2Coordinates is not supported"),
        (lambda: on_a_line(d3.Legendre), "Legendre basis along x"),
        (lambda: on_a_line(d3.ComplexFourier, dtype=np.complex128), "ComplexFourier basis"),
        (lambda: on_a_line(d3.RealFourier, name=None), "a field has no name"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(build, cause):
    with pytest.raises(turbhpc.InputError, match=cause):
        turbhpc.attach(build())
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            {"discovery": {"evry": 8}},
            "'discovery.evry'; the nearest valid name is 'discovery.every'",
        ),
        ({"discovery": {"every": 0}}, "discovery.every = 0"),
        ({"discovery": {"widths": 200}}, "a window does not fit.* 200 points.* room for 128"),
        ({"discovery": {"region": {"x": (1, 1.1)}}}, "a window does not fit.* 8 are needed"),
        ({"discovery": {"region": {"q": (0, 1)}}}, "there is no axis 'q'"),
        ({"discovery": {"add": "h*dx(g)"}}, "discovery.add: .*'g'"),
        ({"discovery": {"require": "h", "forbid": "h"}}, "both required and forbidden"),
        ({"discovery": {"complexity": 40}}, "complexity|terms"),
        ({"discovery": {"profiles": {"f": "__import__('os')"}}}, "discovery.profiles: 'f'"),
        ({"discovery": {"method": "miosr", "constraints": "h = 1"}}, "write it like"),
        ({"fields": ["hh"]}, "the solver has no 'hh'"),
        ({"only": "subgrid"}, "need 2 or 3 axes"),
    ],
)
def test_a_wrong_setting_fails_before_the_first_step(options, cause):
    with pytest.raises(turbhpc.InputError, match=cause):
        turbhpc.attach(flows.wave_train().solver, **options)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [({}, "too short to close a window.* 9 are needed"), ({"start": 5}, "no step to analyse")],
)
def test_a_run_that_is_too_short_says_what_is_needed(options, cause):
    flow = flows.wave_train()
    analysis = turbhpc.attach(flow.solver, **options)
    flow.run(6)
    with pytest.raises(turbhpc.InputError, match=cause):
        analysis.finish()


def test_an_earlier_run_is_replaced_only_when_asked():
    def run(**options):
        flow = flows.wave_train()
        with turbhpc.attach(flow.solver, **options) as analysis:
            flow.run(30)
        return analysis.finish()

    first = run()
    kept = (first.folder / "run.h5").read_bytes()
    with pytest.raises(turbhpc.InputError, match="not empty"):
        run(output="run")
    assert run().folder.name == "run-2"
    assert (first.folder / "run.h5").read_bytes() == kept
    assert run(output="run", overwrite=True, seed=1).summary == turbhpc.open_run("run").summary
    assert (first.folder / "run.h5").read_bytes() != kept


def test_uneven_steps_cost_no_accuracy():
    flow, rng = flows.wave_train(stepper="RK443"), np.random.default_rng(0)
    with turbhpc.attach(flow.solver, discovery={"every": 3}) as analysis:
        for _ in range(150):
            flow.solver.step(rng.choice([0.001, 0.002, 0.003]))
    assert_laws(analysis.finish(), flow.laws, rel=1e-5)


def test_memory_and_output_do_not_grow_with_the_run():
    flow = flows.wave_train()
    analysis = turbhpc.attach(
        flow.solver, only="discovery", discovery={"every": 1, "max_rows": 300}
    )
    flow.run(240)
    tracemalloc.start()
    flow.run(240)
    early = tracemalloc.get_traced_memory()[0]
    flow.run(960)
    late = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert late < 1.1 * early
    assert 200 <= analysis.finish().summary["windows"] <= 300


@pytest.mark.parametrize(("change", "cadence"), [(0.0, 8), (0.19, 3), (5.0, 1)])
def test_bursts_follow_the_flows_pace_at_a_fixed_cost(change, cadence):
    bursts, frames = Bursts(None, 37), {}
    while bursts.due < 37 * STEPS_PER_FRAME * 5:
        if not bursts.probing:
            frames.setdefault(bursts.series, []).append(bursts.due)
        bursts.advance(bursts.due, change)
    assert [len(steps) for steps in frames.values()][:5] == [37] * 5
    starts = [steps[0] for steps in frames.values()]
    assert starts[1] < 37 * 8  # A brief run from rest is seen twice.
    assert set(np.diff(starts[2:])) == {37 * STEPS_PER_FRAME}
    assert set(np.diff(frames[1])) == {cadence}
