"""Best subsets through Gurobi, as an alternative to our own branch and bound."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from turbhpc.errors import InputError, require
from turbhpc.regression.factors import DEPENDENT, solve_in_order
from turbhpc.regression.problem import Subset
from turbhpc.regression.subsets import Search
from turbhpc.regression.swaps import improve, offer


@contextmanager
def using_gurobi(width: int) -> Iterator[ModuleType]:
    """gurobipy, with its failures on a problem of `width` columns put in the user's terms."""
    gurobipy = require("gurobipy", "gurobi")
    try:
        yield gurobipy
    except gurobipy.GurobiError as error:
        cause = f"Gurobi failed: {error}"
        if error.errno == gurobipy.GRB.Error.SIZE_LIMIT_EXCEEDED:
            cause = (
                f"{width} candidate terms are too many for the size-limited Gurobi licence, "
                "which allows 100"
            )
        raise InputError(f"{cause}; the built-in exact search needs no licence") from error


def best_subsets(
    columns: np.ndarray,
    target: np.ndarray,
    max_size: int,
    *,
    required: Sequence[int] = (),
    gap: float = 0.0,
    ridge: float = 0.0,
    node_limit: int | None = None,
    time_limit: float | None = None,
    ceiling: float = math.inf,
    min_gain: float = 1.0,
) -> list[Subset]:
    """As `subsets.best_subsets`, from the same first guesses, with Gurobi to better or prove them.

    Each size gets an equal share of what is left of the limits. Gurobi's proofs hold to its
    tolerances, and are not accepted on nearly dependent columns, where we have seen false ones.
    """
    search = Search(columns, target, max_size, required, gap, ridge, time_limit, ceiling, min_gain)
    nodes = math.inf if node_limit is None else node_limit
    trusted = _survives_squaring(search.factor)
    with (
        using_gurobi(len(search.factor) - 1) as gurobipy,
        gurobipy.Env(params={"OutputFlag": 0, "Threads": 1}) as environment,
    ):
        sizes = search.open_sizes()
        while sizes and nodes > 0 and search.seconds_left() > 0:
            size, before = sizes[-1], search.best[sizes[-1]]
            with gurobipy.Model(env=environment) as model:
                model.Params.TimeLimit = search.seconds_left() / len(sizes)
                model.Params.NodeLimit = nodes / len(sizes)
                proven = _solve(gurobipy.GRB, model, search, size)
                nodes -= model.NodeCount
            # A far better subset lies outside the model's accuracy, so centre another on it.
            if search.best[size] >= before / 10:
                sizes.pop()
                if proven and trusted:
                    search.settled.add(size)
            sizes = [size for size in sizes if size in search.open_sizes()]
    return search.subsets()


def _survives_squaring(factor: np.ndarray) -> bool:
    """Whether a Gram matrix still holds every direction that the columns span."""
    values = np.linalg.svd(factor[:, :-1], compute_uv=False)
    # With too few rows all dependence looks exact, so near dependence would go unseen.
    rows_to_spare = factor[-1, -1] != 0
    return bool(np.all((values > 1e-4) | ((values < DEPENDENT) & rows_to_spare)))


def _solve(constants: Any, model: Any, search: Search, size: int) -> bool:
    """Look for a subset that beats the bound, and say whether the best is now proven.

    Gurobi's objective is a Gram matrix and its tolerances are absolute, so small terms would be
    lost against the target. The variables are therefore steps from the best fit so far, in units
    of its residual, which makes the objective 1 there whatever the sizes of the terms.
    """
    columns, target = search.factor[:, :-1], search.factor[:, -1]
    members = search.members[size, :size]
    centre = np.zeros(columns.shape[1])
    centre[members], unit = solve_in_order(search.factor.take([*members, -1], axis=1))
    misfit = (target - columns @ centre) / unit
    steps = model.addMVar(len(centre), lb=-math.inf)
    unused = model.addMVar(len(centre), vtype=constants.BINARY)
    for step, flag, value in zip(steps.tolist(), unused.tolist(), centre / unit, strict=True):
        model.addGenConstrIndicator(flag, True, step == -value)
    model.addConstr(unused.sum() == len(centre) - size)
    model.setMObjective(columns.T @ columns, -2 * misfit @ columns, misfit @ misfit, *[steps] * 3)
    model.Params.Cutoff = (search.bound(size) / unit) ** 2 + 1e-4
    model.Params.MIPGap = 0
    model.Params.IntFeasTol = 1e-9
    model.optimize()
    if model.Status == constants.INTERRUPTED:
        raise KeyboardInterrupt
    if model.SolCount:
        chosen = np.flatnonzero(unused.X < 0.5)
        _, residual = solve_in_order(search.factor.take([*chosen, -1], axis=1))
        if offer(search.best, search.members, chosen, size, residual):
            improve(search.factor, search.best, search.members)
    if model.Status == constants.OPTIMAL:
        # An optimum that a refit does not bear out proves nothing.
        return bool(model.ObjBound >= (search.bound(size) / unit) ** 2 - 1e-5)
    # The centre is feasible, so only a cutoff below it can leave Gurobi with no solution.
    return model.Status == constants.CUTOFF and model.Params.Cutoff < 1.001
