import numpy as np
import pytest
from regression.problems import planted

from turbhpc.errors import InputError
from turbhpc.regression.pysindy_bridge import fit_optimizer

optimizers = pytest.importorskip("pysindy.optimizers")


def plain_problem():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(200, 12))
    columns[:, 0] = 0
    truth = np.zeros(12)
    truth[[2, 5, 9]] = [1, -0.7, 0.5]
    return columns, columns @ truth + 1e-6 * rng.normal(size=200), truth


@pytest.mark.parametrize("noise", [0, 1e-10, 1e-7])
def test_the_default_keeps_a_tiny_term(noise):
    columns, target, truth = planted(np.random.default_rng(1), 400, 50, 6, noise)
    assert fit_optimizer(columns, target) == pytest.approx(truth, rel=1e-2, abs=0)


def test_the_default_takes_nothing_from_noise():
    rng = np.random.default_rng(1)
    columns, target, truth = planted(rng, 400, 50, 6, noise=1e-2)
    assert np.array_equal(fit_optimizer(columns, target) != 0, truth > 1e-5)
    assert not fit_optimizer(columns, rng.normal(size=400)).any()


@pytest.mark.parametrize(
    ("optimizer", "options"),
    [
        ("STLSQ", {}),
        ("STLSQ", {"threshold": 0.01}),
        ("SR3", {}),
        ("SSR", {"criteria": "model_residual", "kappa": 1e-3}),
        ("FROLS", {"max_iter": 3}),
        (optimizers.STLSQ(), {}),
        (optimizers.EnsembleOptimizer(optimizers.STLSQ(), bagging=True, n_models=5), {}),
    ],
)
@pytest.mark.parametrize("scale", [1e-9, 1e6])
def test_units_do_not_matter_and_coefficients_are_unbiased(optimizer, options, scale):
    columns, target, truth = plain_problem()
    units = np.logspace(-8, 8, 12)
    found = fit_optimizer(columns * units, target * scale, optimizer, **options)
    assert found * units / scale == pytest.approx(truth, rel=1e-5, abs=0)


def test_an_instance_is_left_alone_so_an_ensemble_forgets_earlier_fits():
    columns, target, _ = plain_problem()
    ensemble = optimizers.EnsembleOptimizer(optimizers.STLSQ(), bagging=True, n_models=3)
    fit_optimizer(columns, target, ensemble)
    assert np.flatnonzero(fit_optimizer(columns, columns[:, 1], ensemble)).tolist() == [1]
    assert ensemble.opt.unbias and not ensemble.coef_list


def test_miosr_keeps_a_tiny_term_silently(capfd):
    pytest.importorskip("gurobipy")
    columns, target, truth = planted(np.random.default_rng(0), 100, 20, 5, noise=1e-9)
    found = fit_optimizer(1e-7 * columns, 1e-7 * target, "MIOSR", target_sparsity=5)
    assert found == pytest.approx(truth, rel=1e-3, abs=0)
    assert capfd.readouterr() == ("", "")


def test_miosr_says_when_it_ran_out_of_time_and_cannot_bring_constraints():
    pytest.importorskip("gurobipy")
    rng = np.random.default_rng(0)
    columns, target = rng.normal(size=(100, 90)), rng.normal(size=100)
    with pytest.warns(UserWarning, match="not proven"):
        fit_optimizer(columns, target, "MIOSR", regression_timeout=0.3)
    with pytest.raises(InputError, match="constraints"):
        fit_optimizer(columns, target, "MIOSR", constraint_lhs=np.eye(1, 90), constraint_rhs=[1])


@pytest.mark.parametrize(
    ("optimizer", "options", "message"),
    [
        ("STLQS", {}, "nearest valid name is 'STLSQ'"),
        ("STLSQ", {"treshold": 1}, "nearest valid name is 'threshold'"),
        ("STLSQ", {"threshold": -1}, "negative"),
        (optimizers.STLSQ(), {"threshold": 1}, "on the instance"),
    ],
)
def test_bad_choices_are_named(optimizer, options, message):
    with pytest.raises(InputError, match=message):
        fit_optimizer(*plain_problem()[:2], optimizer, **options)
