"""One resolved run, on cells of unequal sides with a Chebyshev axis, and no hint of the answers."""

import flows
import numpy as np
import pytest

import turbhpc
from turbhpc.runs.closures import discover
from turbhpc.runs.meanfield import read_budgets

TRUTH = {"viscosity": 0.01, "diffusivity": 0.006, "buoyancy": 1.5, "background": -1}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    flow = flows.layer((64, 32), nu=0.01, kappa=0.006, buoyancy=1.5, stir=1.0)
    flow.run(120)
    options = {
        "only": "subgrid",
        "subgrid": {"filters": "gaussian", "widths": 2, "scalars": "theta", "every": 8},
        "meanfield": {"gather": True, "pressure": "head"},
    }
    with turbhpc.attach(flow.solver, output=tmp_path_factory.mktemp("run"), **options) as live:
        flow.run(60)
    return live.finish()


def test_discovery_returns_the_gradient_model_and_then_the_fourth_order_term(run):
    laws = [entry for entry in discover(run.folder) if entry["variant"] == "fine derivatives"]
    for entry, other in zip(laws, ("vel_j", "theta"), strict=True):
        first, second = f"D_k(vel_i)*D_k({other})", f"D_kl(vel_i)*D_kl({other})"
        formula = entry["formula"]
        assert list(formula["by_length"][0]["terms"]) == [first]
        assert formula["terms"] == {
            first: pytest.approx(1 / 12, rel=0.02),
            second: pytest.approx(1 / 288, rel=0.1),
        }
        assert abs(formula["terms"][second] - 1 / 288) < formula["systematic"][second]
        assert entry["scores"]["r2"] > 0.9999


def test_the_measured_budgets_close_with_the_solvers_constants(run):
    found = run.summary["meanfield"]
    assert found["constants"] == pytest.approx(TRUTH, rel=0.01)
    levels, budgets = read_budgets(run.folder)
    for name, balance in found["budgets"].items():
        assert balance["imbalance"] < 0.01
        terms = [values for term, values in budgets[name].items() if term != "moment"]
        assert abs(sum(terms)).max() < 0.02 * np.abs(terms).max()
        # No term that should be there is so small that the budget would close without it.
        sizes = np.array([size for size in balance["rms"].values() if size])
        assert np.sort(sizes)[1] > 3 * balance["imbalance"] * sizes.max()
    variance = budgets["variance"]
    # Diffusion is a second derivative of the moment, and transport only moves it about.
    series = np.polynomial.Chebyshev.fit(levels, variance["moment"], 40, domain=(-0.5, 0.5))
    expected = TRUTH["diffusivity"] * series.deriv(2)(levels)
    assert abs(variance["diffusion"] - expected)[3:-3].max() < 0.01 * abs(expected).max()
    assert (
        abs(np.trapezoid(variance["transport"], levels)) < 0.01 * abs(variance["transport"]).max()
    )
