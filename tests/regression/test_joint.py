from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from regression.problems import collinear, planted

from turbhpc.errors import InputError
from turbhpc.regression import gurobi
from turbhpc.regression.joint import Constraints, Equation, Link, fit_jointly

WIDTH = 4
ENTRIES = [(e, column) for e in range(3) for column in range(WIDTH)]


def random_case(seed):
    rng = np.random.default_rng(seed)
    equations = [
        Equation(collinear(rng, 8, WIDTH, 0.5), rng.normal(size=8), rng.integers(1, 4), weight)
        for weight in rng.uniform(0.3, 3, 3)
    ]
    a, b, c, d, e, f, g, h = (ENTRIES[i] for i in rng.permutation(len(ENTRIES))[:8])
    links = [Link(a, b, -2.0), Link(c, d), Link(b, e, 0.5)][: rng.integers(4)]
    fixed = {[f, c][rng.integers(2)]: 0.3} if rng.random() < 0.5 else {}
    required = [[h, a][rng.integers(2)]] if rng.random() < 0.5 else []
    return equations, Constraints(fixed, [g], required, links), int(rng.integers(3, 8))


def stacked(equations, ridge):
    """The block-diagonal system whose squared residual is the objective."""
    matrix, target = np.zeros((24, len(ENTRIES))), []
    for e, equation in enumerate(equations):
        weight = equation.weight / np.linalg.norm(equation.target)
        matrix[8 * e : 8 * e + 8, WIDTH * e : WIDTH * (e + 1)] = weight * equation.columns
        target += list(weight * equation.target)
    penalties = np.diag(np.sqrt(ridge) * np.linalg.norm(matrix, axis=0))
    return np.vstack([matrix, penalties]), np.concatenate([target, np.zeros(len(ENTRIES))])


def constrained_residual(matrix, target, constraints, support):
    """Least squares on a support, with Lagrange multipliers for the constraints."""
    unit = dict(zip(support, np.eye(len(support)), strict=True))
    rules = [unit[a] - ratio * unit[b] for a, b, ratio in constraints.links if a in unit]
    values = [0] * len(rules) + list(constraints.fixed.values())
    rules = np.reshape(rules + [unit[at] for at in constraints.fixed], (len(values), len(support)))
    part = matrix[:, [ENTRIES.index(at) for at in support]]
    system = np.block([[part.T @ part, rules.T], [rules, np.zeros((len(rules),) * 2)]])
    solution = np.linalg.solve(system, np.concatenate([part.T @ target, values]))
    return np.linalg.norm(part @ solution[: len(support)] - target)


def allowed_supports(equations, constraints, total):
    entries = [at for at in ENTRIES if at not in constraints.forbidden]
    return [
        support
        for size in range(total + 1)
        for support in combinations(entries, size)
        if {*constraints.fixed, *constraints.required} <= set(support)
        and all((a in support) == (b in support) for a, b, _ in constraints.links)
        and all(sum(at[0] == e for at in support) <= q.max_terms for e, q in enumerate(equations))
    ]


def check_against_brute_force(seed, ridge, **options):
    equations, constraints, total = random_case(seed)
    supports = allowed_supports(equations, constraints, total)
    if not supports:
        with pytest.raises(InputError, match="contradictory"):
            fit_jointly(equations, constraints, max_total=total)
        return
    fits = fit_jointly(equations, constraints, max_total=total, ridge=ridge, **options)
    support = tuple((e, column) for e, fit in enumerate(fits) for column in fit.indices)
    assert support in supports and all(fit.proven for fit in fits)
    system = stacked(equations, ridge)
    least = min(constrained_residual(*system, constraints, other) for other in supports)
    assert constrained_residual(*system, constraints, support) == pytest.approx(least, rel=1e-9)
    matrix, target = stacked(equations, 0)
    coefficients = np.concatenate([fit.coefficients for fit in fits])
    misfit = np.linalg.norm(
        matrix[:, [ENTRIES.index(at) for at in support]] @ coefficients - target
    )
    assert misfit == pytest.approx(constrained_residual(matrix, target, constraints, support))
    for equation, fit in zip(equations, fits, strict=True):
        predicted = equation.columns[:, fit.indices] @ fit.coefficients
        assert fit.residual == pytest.approx(np.linalg.norm(predicted - equation.target))
    values = dict(zip(support, coefficients, strict=True))
    assert all(values[at] == pytest.approx(value) for at, value in constraints.fixed.items())
    for a, b, ratio in constraints.links:
        assert values.get(a, 0) == pytest.approx(ratio * values.get(b, 0))


@settings(max_examples=100)
@given(st.integers(0, 2**32 - 1), st.sampled_from([0, 0.05]))
def test_agrees_with_brute_force(seed, ridge):
    check_against_brute_force(seed, ridge)


@pytest.mark.parametrize("seed", range(8))
def test_gurobi_serves_as_the_back_end(seed):
    pytest.importorskip("gurobipy")
    check_against_brute_force(seed, 0, backend=gurobi.best_subsets)


def test_a_shared_tiny_coefficient_is_found_across_units():
    rng = np.random.default_rng(0)
    equations, truths = [], []
    for unit in (1e-12, 1e9):
        columns, target, truth = planted(rng, 200, 40, 5, noise=1e-9)
        equations.append(Equation(unit * columns, unit * target, max_terms=5))
        truths.append(truth)
    link = Link(*[(e, int(np.argmax(truth == 1e-5))) for e, truth in enumerate(truths)])
    for fit, truth in zip(fit_jointly(equations, Constraints(links=[link])), truths, strict=True):
        assert fit.proven and fit.indices == tuple(np.flatnonzero(truth))
        assert fit.coefficients == pytest.approx(truth[truth != 0], rel=1e-4)


def test_a_fixed_coefficient_can_stand_for_the_target():
    columns, target, _ = planted(np.random.default_rng(0), 50, 10, 4, noise=0)
    equation = Equation(np.column_stack([columns, target]), np.zeros(50), max_terms=7)
    (fit,) = fit_jointly([equation], Constraints(fixed={(0, 10): -1}))
    assert len(fit.indices) == 5 and fit.residual < 1e-12


def test_out_of_time_gives_an_allowed_answer_that_is_not_proven():
    rng = np.random.default_rng(0)
    equations = [Equation(rng.normal(size=(40, 30)), rng.normal(size=40), n) for n in (2, 5)]
    fits = fit_jointly(equations, Constraints(links=[Link((0, 0), (1, 0))]), time_limit=0)
    assert [(len(fit.indices), fit.proven) for fit in fits] == [(2, False), (5, False)]


A, B, C = (0, 0), (0, 1), (0, 2)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (Constraints({A: 1}, [A]), "a in equation heat is forbidden, but a .* fixed at 1"),
        (Constraints({A: 1, B: 2}, links=[Link(A, B)]), "b .* fixed at 2, but .* link"),
        (Constraints(forbidden=[A], required=[B], links=[Link(A, B)]), "b .* required.* forbidden"),
        (Constraints(links=[Link(A, B, 2), Link(B, A, 2)]), "already 0.5"),
        (Constraints(links=[Link(A, B, 0)]), "not 0"),
        (Constraints({A: 1}, links=[Link(A, B), Link(B, C)]), "limit for equation heat is 2"),
        (Constraints({A: np.nan}), "finite"),
        (Constraints(required=[(1, 0)]), "does not exist"),
    ],
)
def test_contradictions_are_named(constraints, message):
    equation = Equation(np.eye(5, 3), np.ones(5), 2, name="heat", labels="abc")
    with pytest.raises(InputError, match=message):
        fit_jointly([equation], constraints)


def test_more_terms_than_the_rows_support():
    with pytest.raises(InputError, match="4 terms, more than its 3 rows"):
        fit_jointly([Equation(np.ones((3, 9)), np.ones(3))], max_total=4)
