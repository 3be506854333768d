"""Several equations fitted together, under constraints and limits on their numbers of terms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from turbhpc.errors import InputError
from turbhpc.regression.allocation import Allocation, Stack
from turbhpc.regression.constraints import Constraints, Entry, Link, Unknown, resolve
from turbhpc.regression.problem import Problem, Subset
from turbhpc.regression.subsets import best_subsets, check_settings

__all__ = ["Constraints", "Equation", "Link", "fit_jointly"]


@dataclass(frozen=True, eq=False)
class Equation:
    """columns @ coefficients = target, with at most `max_terms` coefficients that are not zero."""

    columns: np.ndarray
    target: np.ndarray
    max_terms: int | None = None
    weight: float = 1.0
    name: str = ""
    """For messages, like `labels`, which names the columns."""
    labels: Sequence[str] = ()


def fit_jointly(
    equations: Sequence[Equation],
    constraints: Constraints | None = None,
    *,
    max_total: int | None = None,
    gap: float = 0.0,
    ridge: float = 0.0,
    time_limit: float | None = None,
    backend: Callable[..., list[Subset]] = best_subsets,
) -> list[Subset]:
    """One fit for each equation, with the least sum of (weight * residual / |target|)^2.

    Every coefficient that is not zero counts as a term of its equation and of the total: fixed
    ones too, and each member of a link. Linked terms are kept or dropped together. A zero target
    is allowed where a coefficient is fixed; the fixed terms' norm then stands for |target|.

    `gap`, `ridge` and `time_limit` are as in `best_subsets`, and `backend` is that function or
    its Gurobi counterpart. The fits are all proven or all not.
    """
    check_settings(gap, ridge)
    if not equations or not all(0 < equation.weight < math.inf for equation in equations):
        raise InputError("a joint fit needs at least one equation, each with a positive weight")
    constraints = constraints or Constraints()
    problems = [Problem(equation.columns, equation.target) for equation in equations]
    entries = [(e, column) for e, problem in enumerate(problems) for column in range(problem.width)]
    known, unknowns = resolve(constraints, entries, lambda entry: _term_name(equations, entry))
    required = [i for i, unknown in enumerate(unknowns) if unknown.keys() & {*constraints.required}]
    certain = [*known, *(entry for i in required for entry in unknowns[i])]
    _check_limits(equations, max_total, certain)

    counts = np.zeros((len(equations), len(unknowns)), int)
    for i, unknown in enumerate(unknowns):
        np.add.at(counts[:, i], [e for e, _ in unknown], 1)
    total = (len(entries) if max_total is None else max_total) - len(known)
    limits = np.minimum(counts.sum(axis=1), total)
    for e, equation in enumerate(equations):
        if equation.max_terms is not None:
            limits[e] = min(limits[e], equation.max_terms - sum(at == e for at, _ in known))
        _check_rows(equations, e, min(limits[e], np.count_nonzero(counts[e])))

    stack = Stack(_in_unknowns(equations, problems, known, unknowns, ridge), counts)
    allocation = Allocation(stack, limits, total, gap, time_limit, backend)
    chosen = allocation.solve(required)
    plain = Stack(_in_unknowns(equations, problems, known, unknowns, 0.0), counts)
    fit = Problem(*plain.system(range(len(equations)), chosen)).fit(range(len(chosen)))
    for i, value in zip(chosen, fit.coefficients, strict=True):
        known |= {entry: multiple * value for entry, multiple in unknowns[i].items()}
    return [_subset(problem, e, known, allocation.proven) for e, problem in enumerate(problems)]


def _in_unknowns(
    equations: Sequence[Equation],
    problems: Sequence[Problem],
    known: dict[Entry, float],
    unknowns: Sequence[Unknown],
    ridge: float,
) -> list[np.ndarray]:
    """Each equation's weighted [columns, target], with one column for each unknown."""
    mixes = [np.zeros((problem.width + 1, len(unknowns) + 1)) for problem in problems]
    for i, unknown in enumerate(unknowns):
        for (e, column), multiple in unknown.items():
            mixes[e][column, i] = multiple
    for (e, column), value in known.items():
        mixes[e][column, -1] = -value
    matrices = []
    for equation, problem, mix in zip(equations, problems, mixes, strict=True):
        mix[-1, -1] = 1
        mix *= problem.scales[:, None] / problem.target_norm
        matrix = problem.factor @ mix
        norm = np.linalg.norm(problem.factor[:, -1]) or np.linalg.norm(matrix[:, -1]) or 1.0
        if ridge:
            mix[:, -1] = 0  # Fixed coefficients are not penalised.
            matrix = np.vstack([matrix, np.sqrt(ridge) * mix])
        matrices.append(matrix * (equation.weight / norm))
    return matrices


def _subset(problem: Problem, equation: int, values: dict[Entry, float], proven: bool) -> Subset:
    indices = sorted(column for e, column in values if e == equation)
    coefficients = np.array([values[equation, column] for column in indices])
    scaled = coefficients * problem.scales[indices] / problem.target_norm
    misfit = np.linalg.norm(problem.factor[:, indices] @ scaled - problem.factor[:, -1])
    return Subset(tuple(indices), coefficients, float(misfit) * problem.target_norm, proven)


def _equation_name(equations: Sequence[Equation], e: int) -> str:
    return f"equation {equations[e].name or e}"


def _term_name(equations: Sequence[Equation], entry: Entry) -> str:
    e, column = entry
    label = equations[e].labels[column] if len(equations[e].labels) else f"column {column}"
    return f"{label} in {_equation_name(equations, e)}"


def _check_limits(
    equations: Sequence[Equation], max_total: int | None, certain: Sequence[Entry]
) -> None:
    limits = [
        (_equation_name(equations, e), equation.max_terms, [at for at in certain if at[0] == e])
        for e, equation in enumerate(equations)
    ]
    for place, limit, terms in [*limits, ("all the equations together", max_total, certain)]:
        if limit is not None and limit < len(terms):
            names = ", ".join(_term_name(equations, entry) for entry in terms)
            raise InputError(
                f"contradictory constraints: the limit for {place} is {limit}, but "
                f"{len(terms)} terms are fixed, required or linked to such ({names}); raise it"
            )


def _check_rows(equations: Sequence[Equation], e: int, terms: int) -> None:
    rows = len(equations[e].target)
    if terms >= rows:
        raise InputError(
            f"{_equation_name(equations, e)} may take {terms} terms, more than its {rows} rows "
            f"can support, since any {rows} would fit exactly; lower the limit or add rows"
        )
