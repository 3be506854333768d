import numpy as np
import pytest
from regression.problems import awkward, brute_force, collinear, planted

from turbhpc.errors import InputError
from turbhpc.regression import gurobi, subsets

pytest.importorskip("gurobipy")


@pytest.mark.parametrize("options", [{}, {"ridge": 1e-3, "required": (2,)}])
def test_betters_the_first_guesses_and_proves_the_result_silently(options, capfd):
    bettered = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        problem = 1e-7 * collinear(rng, 18, 15, spread=0.1), 1e-9 * rng.normal(size=18), 6
        guesses = gurobi.best_subsets(*problem, node_limit=0, **options)
        found = gurobi.best_subsets(*problem, **options)
        exact = subsets.best_subsets(*problem, **options)
        assert [(s.indices, s.proven) for s in found] == [(s.indices, True) for s in exact]
        bettered += sum(a.indices != b.indices for a, b in zip(guesses, found, strict=True))
    assert bettered
    assert capfd.readouterr() == ("", "")


def test_proves_a_tiny_term():
    columns, target, truth = planted(np.random.default_rng(0), 100, 25, 5, noise=1e-10)
    assert not gurobi.best_subsets(columns, target, 5, node_limit=0)[-1].proven
    subset = gurobi.best_subsets(columns, target, 5)[-1]
    assert subset.proven and subset.indices == tuple(np.flatnonzero(truth))


@pytest.mark.parametrize("gap", [0, 0.1])
def test_no_false_proof_on_dependent_or_nearly_dependent_columns(gap):
    rng = np.random.default_rng(3)
    nearly = collinear(rng, 12, 15, spread=1e-7), rng.normal(size=12)
    for columns, target in [nearly, *map(awkward, range(12))]:
        for size, subset in enumerate(gurobi.best_subsets(columns, target, 4, gap=gap)):
            least = brute_force(columns, target, size)
            assert not subset.proven or (1 - gap) * subset.residual <= least * (1 + 1e-5) + 1e-12


def test_out_of_time_is_not_proven():
    rng = np.random.default_rng(0)
    problem = rng.normal(size=(100, 90)), rng.normal(size=100), 8
    assert not gurobi.best_subsets(*problem, time_limit=0.2)[-1].proven


def test_the_bundled_licence_s_limit_is_explained():
    rng = np.random.default_rng(0)
    try:
        gurobi.best_subsets(rng.normal(size=(200, 104)), rng.normal(size=200), 2, node_limit=1)
    except InputError as error:
        assert "104 candidate terms are too many" in str(error)
    else:
        pytest.skip("this machine has a full licence")


def test_sizes_beyond_the_rank_end_and_fit_no_worse():
    rng = np.random.default_rng(0)
    columns = np.tile(rng.normal(size=(20, 2)), 3)
    found = gurobi.best_subsets(columns, rng.normal(size=20), 5)
    assert [s.residual for s in found[3:]] == pytest.approx([found[2].residual] * 3)
