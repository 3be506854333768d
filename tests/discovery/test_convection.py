"""Settings, units and refits, on one small convection run."""

import json
import shutil

import h5py
import numpy as np
import pytest
from laws import assert_laws, laws_of, walls_of

import turbhpc
from turbhpc.cli import main


def test_post_hoc_reduces_the_same_frames_to_the_same_rows(convection, analyse):
    truth, live, arrays = convection
    stored = analyse(arrays)
    assert_laws(live, truth)
    assert_laws(stored, truth)
    assert walls_of(stored) == walls_of(live)
    tables = []
    for result in (live, stored):
        with h5py.File(result.folder / "run.h5") as file:
            rows = file["discovery"]
            keys = zip(rows["window"], rows["start"], rows["duration"], strict=True)
            tables.append(dict(zip(keys, rows["values"][()], strict=True)))
    shared = sorted(tables[0].keys() & tables[1].keys())
    assert len(shared) == len(tables[0])
    first, second = (np.array([table[key] for key in shared]) for table in tables)
    np.testing.assert_allclose(second, first, atol=1e-10 * np.abs(first).max())


@pytest.mark.parametrize(("length", "time", "heat"), [(1e7, 30.0, 1e3), (1e-3, 1e-5, 1e-4)])
def test_other_units_give_the_same_terms(convection, analyse, length, time, heat):
    truth, _, arrays = convection
    speed = length / time
    units = {
        "velx": speed,
        "velz": speed,
        "theta": heat,
        "head": speed**2,
        "x": length,
        "z": length,
        "t": time,
    }
    result = analyse({name: values * units[name] for name, values in arrays.items()})
    factors = {"ez@vel": heat / length, "theta*ez": speed / time / heat}
    factors |= dict.fromkeys(["lap(theta)", "lap(vel)"], length**2 / time)
    assert_laws(
        result, [{name: c * factors.get(name, 1) for name, c in law.items()} for law in truth]
    )


def test_a_temperature_in_kelvin_adds_only_a_constant_force(convection, analyse):
    (constraint, heat, momentum), _, arrays = convection
    result = analyse(arrays | {"theta": arrays["theta"] + 300})
    assert_laws(result, [constraint, heat, momentum | {"ez": 300}])
    assert {"theta": 1, "1": -300} in walls_of(result)["z=0.5"]


def test_float32_costs_no_term(convection, analyse):
    truth, _, arrays = convection
    single = {name: v.astype(np.float32) if v.ndim == 3 else v for name, v in arrays.items()}
    assert_laws(analyse(single), truth)


@pytest.mark.parametrize("noise", [0.01, 0.3])
def test_in_noise_diffusion_is_measured_or_bounded(convection, analyse, noise):
    truth, _, arrays = convection
    rng = np.random.default_rng(0)
    noisy = {
        n: v + rng.normal(0, noise * v.std(), v.shape) if v.ndim == 3 else v
        for n, v in arrays.items()
    }
    found = {next(iter(law.terms)): law for law in laws_of(analyse(noisy))}
    assert len(found) == 3 or noise > 0.1
    for true in truth:
        if law := found.pop(next(iter(true)), None):
            assert set(law.terms) <= set(true)
            for name, value in true.items():
                error = abs(law.terms.get(name, 0) - value)
                assert error <= (
                    4 * law.stderr[name] if name in law.terms else law.unresolved[name]
                )
    assert not found


@pytest.mark.parametrize(
    "settings",
    [
        {"region": {"z": (-0.5, -0.2)}},
        {"widths": [12, 24], "durations": [20], "powers": [4, 8, 12]},
        {"galilean": "vel", "add": "ez@vel"},
        {"complexity": 4, "componentwise": False, "max_rows": 600},
        {"ranks": [0, 1, 2]},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_other_windows_and_libraries_find_the_same_laws(convection, analyse, settings):
    truth, _, arrays = convection
    result = analyse(arrays, discovery=settings)
    assert_laws(result, truth)
    if "powers" in settings:
        assert result.summary["relations"][1]["window_sweep"]["power"]["value"] == [4, 8, 12]
    if "region" in settings:
        assert max(result.summary["relations"][1]["residual_profile"]["z"]["position"]) < -0.2


@pytest.fixture
def refit(convection, capsys):
    shutil.copytree(convection[1].folder, "run")

    def run(*assignments, method="spider", expect=0):
        words = [word for assignment in assignments for word in ("--set", assignment)]
        assert main(["discover", "run", "--method", method, *words]) == expect, (
            capsys.readouterr().err
        )
        return capsys.readouterr().err if expect else turbhpc.open_run("run")

    return run


def test_a_refit_repeats_the_result_and_shows_the_greedy_curve(convection, refit):
    result = refit()
    assert result.summary["relations"] == convection[1].summary["relations"]
    heat = result.summary["relations"][1]
    residuals = [point["residual"] for point in heat["curve"]]
    assert set(heat["curve"][3]["terms"]) == set(heat["terms"])
    assert residuals[3] < 1e-3 * residuals[2]
    assert set(heat["frequency"].values()) == {1.0}


def test_the_papers_library_with_one_term_added(convection, refit):
    truth = convection[0]
    assert_laws(refit("discovery.library=paper"), [truth[0], truth[2]])
    assert_laws(refit("discovery.library=paper", "discovery.add=ez@vel"), truth)


def test_required_and_forbidden_terms(refit):
    heat = refit("discovery.require=theta**2").relations[1]
    assert abs(heat.terms["theta**2"]) < 1e-4
    assert len(laws_of(refit("discovery.forbid=vel@grad(theta)"))) == 2


def componentwise(nu=0.004, kappa=0.002):
    def transport(name, diffusivity):
        advection = {f"(e{axis}@vel)*d{axis}({name})": 1 for axis in "xz"}
        return {f"dt({name})": 1} | advection | {f"d{a}(d{a}({name}))": -diffusivity for a in "xz"}

    return [
        {"div(vel)": 1},
        transport("ex@vel", nu) | {"dx(head)": 1},
        transport("ez@vel", nu) | {"dz(head)": 1, "theta": -1},
        transport("theta", kappa) | {"ez@vel": -1},
    ]


def assert_componentwise(result):
    """These rows see the pressure, whose error is of first order: 1% of the viscosity here."""
    assert_laws(result, componentwise(), rel=2e-2)
    for law, true in zip(laws_of(result), componentwise(), strict=True):
        assert all(abs(law.terms[name] - true[name]) <= 4 * law.stderr[name] for name in true)


@pytest.mark.parametrize(
    ("method", "settings"),
    [("miosr", []), ("miosr", ["discovery.backend=gurobi"]), ("sindy", [])],
    ids=["miosr", "gurobi", "sindy"],
)
def test_the_componentwise_methods(refit, method, settings):
    result = refit(*settings, "discovery.time_limit=2", method=method)
    assert_componentwise(result)
    if (method, settings) == ("miosr", []):
        assert all(law.details["proven"] for law in laws_of(result)[1:])


def test_linked_and_fixed_coefficients(refit):
    links = [
        "dt(ex@vel): dx(dx(ex@vel)) = dz(dz(ex@vel)) = dt(ez@vel): dx(dx(ez@vel))",
        "dt(ex@vel): dx(dx(ex@vel)) = dt(theta): 2*dz(dz(theta))",
        "dt(ez@vel): theta = -1",
    ]
    result = refit(f"discovery.constraints={json.dumps(links)}", method="miosr")
    assert_componentwise(result)
    _, across, up, heat = (law.terms for law in laws_of(result))
    assert up["theta"] == -1
    assert across["dz(dz(ex@vel))"] == across["dx(dx(ex@vel))"] == up["dx(dx(ez@vel))"]
    assert across["dz(dz(ex@vel))"] == pytest.approx(2 * heat["dz(dz(theta))"], rel=1e-12)


def test_too_few_terms_are_withheld_and_a_total_is_shared_out(refit):
    euler = refit('discovery.sparsity={"dt(theta)" = 3}', method="miosr")
    (withheld,) = euler.summary["withheld"]
    assert len(withheld["terms"]) == 4
    assert_componentwise(
        refit("discovery.total_sparsity=16", "discovery.time_limit=1", method="miosr")
    )


def test_a_search_that_is_cut_short_says_so(refit):
    result = refit(
        'discovery.sparsity={"dt(theta)" = 11}', "discovery.time_limit=0.01", method="miosr"
    )
    assert "NOT PROVEN OPTIMAL" in str(result)


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ('discovery.constraints=["dt(theta): theta = 1", "dt(theta): theta = 2"]', "contradictory"),
        ('discovery.constraints="dt(theta): theta**3 = 1"', "not a candidate"),
        ('discovery.constraints="dt(theta): vel = 1"', "rank"),
        ('discovery.sparsity={"theta" = 3}', "names no equation"),
        ("discovery.add=theta**5", "was not projected"),
        ("discovery.add=grad(vel)", "has rank 2"),
        ("discovery.every=3", "cannot change in a refit"),
    ],
)
def test_a_refit_that_cannot_be_done_leaves_the_summary(convection, refit, assignment, cause):
    assert cause in refit(assignment, method="miosr", expect=2)
    assert turbhpc.open_run("run").summary == convection[1].summary


def test_more_terms_than_the_rows_support_are_refused(convection, analyse):
    with pytest.raises(turbhpc.InputError, match="windows cannot support 16 terms"):
        analyse(
            convection[2], discovery={"max_rows": 64, "max_terms": 16, "durations": [16, 24, 32]}
        )
