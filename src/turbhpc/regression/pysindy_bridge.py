"""Hand our rows to any pysindy optimizer, and let it choose terms but not their values."""

import contextlib
import inspect
import io
import warnings
from typing import Any

import numpy as np

from turbhpc.errors import InputError, require, suggestion
from turbhpc.regression.gurobi import using_gurobi
from turbhpc.regression.problem import Problem, Subset

_GAIN = 1.25
"""The factor by which a term must lower the residual to be kept, as in SPIDER."""


def fit_optimizer(
    columns: np.ndarray, target: np.ndarray, optimizer: Any = "STLSQ", **options: Any
) -> np.ndarray:
    """One coefficient for each column: least squares on the terms that the optimizer keeps.

    `optimizer` is an instance, which is left unchanged, or a class's name with its `options`.
    It sees columns and a target of unit norm, so a threshold is a term's size relative to the
    target, in any units. Given by name, its ridge `alpha` defaults to the full fit's squared
    residual, and STLSQ without a `threshold` tries many and keeps the most economical model.
    """
    problem = Problem(columns, target)
    coefficients = np.zeros(problem.width)
    if not isinstance(optimizer, str):
        if options:
            raise InputError("give options with an optimizer's name, or set them on the instance")
        candidates = [require("sklearn.base", "sindy").clone(optimizer)]
    else:
        candidates = _by_name(optimizer, options, problem)
    if not (problem.rows[:, -1].any() and problem.rows[:, :-1].any()):
        return coefficients
    if len(candidates) == 1:
        fit = _select(candidates[0], problem, problem.rows)
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Some thresholds are bound to leave no terms.
            fits = [_select(candidate, problem, problem.factor) for candidate in candidates]
        floor = 1e-14 * problem.target_norm
        fit = min(fits, key=lambda f: (f.residual + floor) * _GAIN ** (f.coefficients != 0).sum())
    coefficients[list(fit.indices)] = fit.coefficients
    return coefficients


def _by_name(name: str, options: dict[str, Any], problem: Problem) -> list[Any]:
    module = require("pysindy.optimizers", "sindy")
    names = [known for known in module.__all__ if known != "BaseOptimizer"]
    if name not in names:
        raise InputError(f"pysindy has no optimizer '{name}'{suggestion(name, names)}")
    if not hasattr(module, name):
        needs = {"MIOSR": "gurobipy", "SBR": "numpyro and jax"}.get(name, "cvxpy")
        raise InputError(f"pysindy's {name} needs {needs}; install that first")
    kind = getattr(module, name)
    accepted = inspect.signature(kind).parameters
    open_ended = any(parameter.kind == parameter.VAR_KEYWORD for parameter in accepted.values())
    for key in options:
        if key not in accepted and not open_ended:
            raise InputError(f"pysindy's {name} has no option '{key}'{suggestion(key, accepted)}")
    try:
        return [kind(**defaults | options) for defaults in _defaults(kind, options, problem)]
    except (TypeError, ValueError) as error:
        raise InputError(f"pysindy's {name} refused its options: {error}") from error


def _defaults(kind: type, options: dict[str, Any], problem: Problem) -> list[dict[str, Any]]:
    """pysindy's own ridge and threshold would hide any term below a tenth of the target."""
    misfit = max(problem.fit(range(problem.width)).residual / problem.target_norm, 1e-13)
    if kind.__name__ != "STLSQ":
        return [{"alpha": misfit**2} if "alpha" in inspect.signature(kind).parameters else {}]
    # The default solver forms a Gram matrix.
    defaults = {"alpha": misfit**2, "ridge_kw": {"solver": "svd"}}
    if "threshold" in options:
        return [defaults]
    thresholds = 0.3 / 3.0 ** np.arange(np.log(100 / misfit) / np.log(3))
    # A larger ridge stops nearly dependent columns from fitting noise with large coefficients.
    ridges = [options["alpha"]] if "alpha" in options else [misfit**2, misfit**1.5, misfit]
    return [defaults | {"alpha": a, "threshold": t} for a in ridges for t in thresholds]


def _select(optimizer: Any, problem: Problem, rows: np.ndarray) -> Subset:
    for part in (optimizer, getattr(optimizer, "opt", optimizer)):
        if getattr(part, "constraint_lhs", None) is not None:
            raise InputError(
                "an optimizer's own constraints would bind scaled coefficients; "
                "state them as turbhpc constraints and use the exact search"
            )
        # pysindy's refit zeroes the coefficients of small or nearly dependent columns.
        part.unbias = False
    live = np.flatnonzero(rows[:, :-1].any(axis=0))
    if type(optimizer).__name__ == "MIOSR":
        _fit_miosr(optimizer, rows[:, live], rows[:, -1])
    else:
        optimizer.fit(rows[:, live], rows[:, -1])
    sizes = np.abs(np.ravel(optimizer.coef_))
    if len(sizes) != len(live) or not np.isfinite(sizes).all():
        raise InputError(
            f"pysindy's {type(optimizer).__name__} did not return one finite coefficient for "
            "each term; change its options or choose another optimizer"
        )
    # Largest first, so that of dependent columns the one that matters most is kept.
    return problem.fit(live[np.argsort(-sizes)[: np.count_nonzero(sizes > 1e-14)]])


def _fit_miosr(optimizer: Any, columns: np.ndarray, target: np.ndarray) -> None:
    """MIOSR's gap is relative to the whole target, and its tolerances hide small terms."""
    make_model = optimizer._make_model

    def without_gap(*arguments: Any) -> Any:
        model, variables = make_model(*arguments)
        model.Params.MIPGap = model.Params.MIPGapAbs = 0
        return model, variables

    optimizer._make_model = without_gap
    quiet = (
        contextlib.nullcontext() if optimizer.verbose else contextlib.redirect_stdout(io.StringIO())
    )
    with using_gurobi(columns.shape[1]) as gurobipy, quiet:
        optimizer.fit(columns, 1e4 * target)
    if optimizer.model.Status != gurobipy.GRB.OPTIMAL:
        warnings.warn("MIOSR stopped early, so its terms are not proven optimal", stacklevel=2)
