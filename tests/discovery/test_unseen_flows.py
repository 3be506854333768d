"""Default settings on flows with other names, physics and steppers than the built-in cases."""

import flows
import numpy as np
import pytest
from laws import assert_laws, laws_of, walls_of

import turbhpc
from turbhpc.cases.convection import background_fields, build_solver
from turbhpc.study.case import CaseSettings


def analyse(flow, steps, **options):
    with turbhpc.attach(flow.solver, only="discovery", known=flow.known, **options) as analysis:
        flow.run(steps)
    return analysis.finish()


@pytest.mark.parametrize(
    ("build", "steps"),
    [
        (flows.stirred_box, 100),
        (lambda: flows.stirred_box(magnetic=True), 100),
        (lambda: flows.stirred_box(forced=True), 100),
        (lambda: flows.stirred_box((16, 16, 16), rotation=2.5), 60),
        (lambda: flows.layer((16, 16, 16), step=0.02), 70),
        (flows.brusselator, 200),
        (flows.wave_train, 400),
    ],
    ids=["dye", "mhd", "forced", "rotating-3d", "layer-3d", "reactions", "kdv-burgers"],
)
def test_exactly_the_true_laws(build, steps):
    flow = build()
    assert_laws(analyse(flow, steps, start=20 * flow.dt), flow.laws)


@pytest.mark.parametrize(
    ("stepper", "walls", "top"),
    [
        ("RK222", "no-slip", {"theta": 1}),
        ("SBDF2", "flux", {"dz(theta)": 1}),
        ("RK443", "robin", {"theta": 1, "dz(theta)": 0.3}),
    ],
)
def test_laws_and_wall_conditions_of_a_layer(stepper, walls, top):
    flow = flows.layer(stepper=stepper, walls=walls)
    result = analyse(flow, 150, start=0.2)
    assert_laws(result, flow.laws)
    no_slip = [{"ex@vel": 1}, {"ez@vel": 1}]
    assert walls_of(result) == {"z=-0.5": [*no_slip, {"theta": 1}], "z=0.5": [*no_slip, top]}


@pytest.mark.parametrize(("stir", "steps", "start"), [(1e-5, 600, 0), (1e-8, 300, 8)])
def test_a_start_from_rest_adds_no_term_that_only_fits_the_steppers_error(stir, steps, start):
    flow = flows.layer((32, 16), stir=stir, step=0.05, nu=0.01)
    assert_laws(analyse(flow, steps, start=start), flow.laws)


def test_a_quiet_start_does_not_hide_what_the_developed_flow_shows():
    flow = flows.double_diffusion()
    assert_laws(analyse(flow, 620), flow.laws, rel=3e-3)


def test_a_flow_that_is_still_linear_gives_no_relation_that_lacks_a_term_unsaid():
    flow = flows.double_diffusion()
    for law in laws_of(analyse(flow, 45)):
        (true,) = [true for true in flow.laws if next(iter(law.terms)) in true]
        assert set(law.terms) <= set(true) <= {*law.terms, *law.unresolved}, law


def test_nearly_steady_rolls_keep_their_time_derivatives():
    flow = flows.layer((32, 16), step=0.2, nu=0.017, kappa=0.017)
    assert_laws(analyse(flow, 350, start=30), flow.laws, rel=3e-3)


def test_steady_rolls_give_balances_and_say_that_rates_cannot_be_identified():
    flow = flows.layer((32, 16), step=0.2, nu=0.017, kappa=0.017)
    result = analyse(flow, 900, start=150)
    balances = [{name for name in law if not name.startswith("dt(")} for law in flow.laws]
    assert [set(law.terms) for law in laws_of(result)] == balances
    assert {law.kind for law in laws_of(result)} == {"constraint"}
    assert "time derivatives cannot be identified" in str(result)


def test_a_force_outside_the_library_is_left_as_a_gradient_and_not_approximated():
    flow = flows.gas()
    result = analyse(flow, 100)
    assert_laws(result, [*flow.laws, {"dt(u)": 1, "u@grad(u)": 1, "lap(u)": -0.05}])
    continuity, momentum = result.relations
    assert momentum.up_to_gradient
    assert not continuity.up_to_gradient
    assert continuity.unresolved["lap(rho)"] < 1e-5


def test_a_single_wave_gives_no_law():
    result = analyse(flows.wave_train(modes=0), 400)
    assert result.relations == []
    assert "no relation found" in str(result)


def test_without_pressure_momentum_is_found_up_to_a_gradient():
    flow = flows.stirred_box()
    result = analyse(flow, 100, fields=["u"])
    del flow.laws[1]["grad(p)"]
    assert_laws(result, flow.laws[:2])
    assert result.relations[1].up_to_gradient


def test_a_missing_field_gives_no_wrong_equation():
    flow = flows.stirred_box(magnetic=True)
    result = analyse(flow, 100, fields=["u", "p"])
    assert_laws(result, flow.laws[:1])
    assert "No equation was found" in str(result)


def test_the_pressure_offset_is_an_artefact():
    (offset,) = [
        artefact
        for artefact in analyse(flows.stirred_box(stepper="RK443"), 100).artefacts
        if artefact["term"] == "dt(grad(p))"
    ]
    assert offset["name"] == "time offset"
    assert offset["offset_in_steps"] == pytest.approx(0.385, abs=0.01)


@pytest.mark.parametrize("profile", ["1 + 0.5*sin(y)", "field"])
def test_a_known_profile_takes_part_in_terms(profile):
    coords, dist, bases = flows.periodic_box("xy", (32, 32))
    c = dist.Field(name="c", bases=bases)
    wind = dist.Field(name="wind", bases=bases[1])
    c["g"], wind["g"] = (
        flows.swirl(dist, bases, 1)["g"],
        1 + 0.5 * np.sin(dist.local_grid(bases[1])),
    )
    problem = flows.d3.IVP([c], namespace={"c": c, "wind": wind, "x": coords["x"]})
    problem.add_equation("dt(c) - 0.03*lap(c) = -wind*Differentiate(c, x)")
    flow = flows.Flow(problem.build_solver("RK443"), 0.02, [], [wind] if profile == "field" else [])
    settings = {"add": "wind*dx(c)", "profiles": {} if flow.known else {"wind": profile}}
    (law,) = analyse(flow, 100, discovery=settings).relations
    assert sorted(law.terms.values()) == pytest.approx([-0.03, 1, 1], rel=1e-5)
    assert any("wind" in name for name in law.terms)


def test_a_found_model_runs_in_dedalus_and_follows_the_original():
    flow, twin = flows.brusselator(), flows.brusselator()
    result = analyse(flow, 200)
    a, b = twin.solver.state
    problem = flows.d3.IVP([a, b], namespace={"a": a, "b": b})
    for relation in result.relations:
        problem.add_equation(relation.to_dedalus())
    flows.Flow(problem.build_solver("RK443"), flow.dt, []).run(200)
    np.testing.assert_allclose(a["c"], flow.solver.state[0]["c"], atol=1e-4)


def test_strong_mean_profiles_give_no_constraint_but_the_true_one():
    """Powers of a nearly hydrostatic pressure can fit any function of height."""
    case = CaseSettings(kind="stratified", grid=(24, 32), rayleigh=3e4, aspect=2)
    solver = build_solver(case)
    flow = flows.Flow(solver, 0.1, [], background_fields(solver, case))
    assert_laws(analyse(flow, 400, start=25), [{"rho*div(u)": 1, "u@grad(rho)": 1}])
