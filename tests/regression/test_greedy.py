from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from regression.problems import awkward, collinear, planted

from turbhpc.errors import InputError
from turbhpc.regression.greedy import greedy_curve


def smallest_value(columns):
    padded = np.vstack([columns, np.zeros((columns.shape[1],) * 2)])
    return np.linalg.svd(padded, compute_uv=False)[-1]


@given(st.integers(0, 2**32 - 1))
def test_each_step_drops_the_term_that_is_missed_least(seed):
    columns = np.column_stack(awkward(seed)) * np.random.default_rng(seed).uniform(0.01, 1, 11)
    curve = greedy_curve(columns)
    assert [len(step.indices) for step in curve] == list(range(11, 0, -1))
    for before, (indices, coefficients, residual) in pairwise(curve):
        assert set(indices) < set(before.indices)
        assert np.linalg.norm(coefficients) == pytest.approx(1)
        misfit = np.linalg.norm(columns[:, indices] @ coefficients)
        assert misfit == pytest.approx(residual, abs=1e-12)
        kept = columns[:, before.indices]
        least = min(smallest_value(np.delete(kept, j, axis=1)) for j in range(kept.shape[1]))
        assert residual == pytest.approx(least, abs=1e-12)


def test_keeps_a_tiny_term_at_a_residual_that_a_gram_matrix_would_lose():
    columns, target, truth = planted(np.random.default_rng(0), 200, 40, 5, noise=1e-12)
    curve = greedy_curve(np.column_stack([columns, target]))
    assert curve[-6].indices == (*np.flatnonzero(truth), 40)
    assert curve[-6].residual < 1e-11 < 1e-6 < curve[-5].residual


def test_a_column_that_vanishes_is_a_one_term_law():
    columns = collinear(np.random.default_rng(0), 50, 8)
    columns[:, 3] *= 1e-10
    assert greedy_curve(columns)[-1].indices == (3,)


def test_refuses_nan():
    with pytest.raises(InputError, match="NaN"):
        greedy_curve(np.full((3, 2), np.nan))
