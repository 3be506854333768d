import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from regression.problems import awkward, brute_force, collinear, planted

from turbhpc.errors import InputError
from turbhpc.regression.subsets import best_subsets

seeds = st.integers(0, 2**32 - 1)


@settings(max_examples=60)
@given(seeds, st.sampled_from([(), (3,), (7, 4, 1)]), st.sampled_from([0, 0, 1e-2]))
def test_agrees_with_brute_force(seed, required, ridge):
    columns, target = awkward(seed)
    found = best_subsets(columns, target, 7, required=required, ridge=ridge)
    assert [len(subset.indices) for subset in found] == list(range(len(required), 8))
    rounding = 1e-12 * np.linalg.norm(target)
    for subset in found:
        size = len(subset.indices)
        assert subset.proven and set(required) <= set(subset.indices)
        own = brute_force(columns, target, size, subset.indices, ridge)
        assert own <= brute_force(columns, target, size, required, ridge) + rounding
        misfit = np.linalg.norm(columns[:, subset.indices] @ subset.coefficients - target)
        assert subset.residual == pytest.approx(misfit, abs=100 * rounding)
        unbiased = brute_force(columns, target, size, subset.indices)
        assert subset.residual == pytest.approx(unbiased, abs=100 * rounding)


def test_branching_finds_what_the_heuristic_misses():
    missed = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        columns, target = collinear(rng, 12, 15, spread=0.1), rng.normal(size=12)
        quick = best_subsets(columns, target, 7, node_limit=0)
        for guess, subset in zip(quick, best_subsets(columns, target, 7), strict=True):
            exact = brute_force(columns, target, len(subset.indices))
            assert subset.residual == pytest.approx(exact, rel=1e-9)
            if guess.residual > exact * (1 + 1e-9):
                missed += 1
                assert not guess.proven
    assert missed >= 5


@given(seeds, st.sampled_from([0, 0.2]), st.sampled_from([1, 1.5]), st.sampled_from([0.3, 9]))
def test_proven_means_what_it_says(seed, gap, min_gain, ceiling):
    rng = np.random.default_rng(seed)
    columns, target = collinear(rng, 9, 11, spread=0.1), rng.normal(size=9)
    options = {"gap": gap, "min_gain": min_gain, "ceiling": ceiling}
    found = best_subsets(columns, target, 6, node_limit=[None, 20][seed % 2], **options)
    for size, subset in enumerate(found[1:], 1):
        assert subset.residual <= found[size - 1].residual + 1e-13
        if subset.proven:
            bound = min(subset.residual, ceiling, found[size - 1].residual / min_gain)
            assert brute_force(columns, target, size) >= (1 - gap) * bound - 1e-12


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_ranks_residuals_of_1e_13(size):
    rng = np.random.default_rng(size)
    columns = rng.normal(size=(60, 20))
    target = columns[:, 10 : 10 + size].sum(axis=1)
    columns[:, :5] = columns[:, 10:15] + 3e-11 * rng.normal(size=(60, 5))
    subset = best_subsets(columns, target + 1e-13 * rng.normal(size=60), size)[-1]
    assert subset.indices == tuple(range(10, 10 + size))
    assert subset.residual == pytest.approx(1e-13 * np.sqrt(60), rel=0.3)


@pytest.mark.parametrize("node_limit", [0, None])
@given(seed=seeds)
def test_finds_a_tiny_term_among_cancelling_ones_in_any_units(node_limit, seed):
    rng = np.random.default_rng(seed)
    columns, target, truth = planted(rng, 200, 50, 6, noise=1e-10)
    units = 10.0 ** rng.uniform(-100, 100, 50)
    subset = best_subsets(columns * units, target * 1e-170, 6, node_limit=node_limit)[-1]
    assert subset.indices == tuple(np.flatnonzero(truth))
    found = subset.coefficients * units[truth != 0] / 1e-170
    assert found == pytest.approx(truth[truth != 0], rel=1e-3)


def test_a_factor_stands_for_its_rows():
    columns, target, _ = planted(np.random.default_rng(0), 100, 20, 4, noise=1e-2)
    factor = np.linalg.qr(np.column_stack([columns, target]), mode="r")
    from_factor = best_subsets(factor[:, :-1], factor[:, -1], 6)
    for a, b in zip(best_subsets(columns, target, 6), from_factor, strict=True):
        assert a.indices == b.indices
        assert a.coefficients == pytest.approx(b.coefficients)


@pytest.mark.parametrize("limit", [{"node_limit": 50}, {"time_limit": 0.01}])
def test_a_search_cut_short_is_not_proven(limit):
    rng = np.random.default_rng(0)
    found = best_subsets(rng.normal(size=(160, 150)), rng.normal(size=160), 9, **limit)
    assert len(found[-1].indices) == 9 and not found[-1].proven


def test_degenerate_problems():
    ones = np.ones(4)
    assert [s.residual for s in best_subsets(np.zeros((4, 0)), ones, 3)] == [2]
    assert [s.residual for s in best_subsets(np.zeros((4, 3)), ones, 5)] == [2] * 4
    assert [s.residual for s in best_subsets(np.eye(4), 0 * ones, 4)] == [0] * 5
    assert [s.indices for s in best_subsets(np.eye(4), ones, 0)] == [()]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": np.array([1, np.nan, 0])}, "NaN"),
        ({"target": np.ones(4)}, "shaped"),
        ({"required": (0, 1, 2)}, "at most 2"),
        ({"required": (5,)}, "from 0 to 2"),
        ({"gap": 1}, "gap"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        best_subsets(**{"columns": np.eye(3), "target": np.ones(3), "max_size": 2, **change})
