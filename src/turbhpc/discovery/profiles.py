"""Known steady profiles, such as rho0(z), given as a formula or as values on the grid."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from turbhpc.errors import InputError
from turbhpc.grid.domain import Domain
from turbhpc.grid.lagrange import Array
from turbhpc.study.discovery import Profile

_FUNCTIONS = ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}


def tabulate(domain: Domain, name: str, profile: str | Profile) -> tuple[int, Array]:
    """The axis along which a profile varies, and its values on that axis's points."""
    try:
        if isinstance(profile, Profile):
            along, values = domain.axis_names.index(profile.axis), np.array(profile.values)
        else:
            tree = ast.parse(profile.strip(), mode="eval").body
            words = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
            (along,) = (index for index, axis in enumerate(domain.axes) if axis.name in words)
            with np.errstate(all="ignore"):
                values = _evaluate(tree, domain.axes[along].name, domain.axes[along].points)
        if values.shape == (domain.axes[along].size,) and np.isfinite(values).all():
            return along, values
    except (SyntaxError, ValueError, RecursionError):
        pass
    raise InputError(
        f"discovery.profiles: '{name}' must be finite on every point of one of the axes "
        f"{', '.join(domain.axis_names)}; a formula may hold that coordinate, numbers, pi, "
        f"+ - * / ** and {', '.join(_FUNCTIONS)}"
    )


def profile_axes(
    domain: Domain, profiles: Mapping[str, str | Profile]
) -> tuple[tuple[str, int], ...]:
    return tuple((name, tabulate(domain, name, profile)[0]) for name, profile in profiles.items())


def _evaluate(node: ast.expr, coordinate: str, points: Array) -> Any:
    def inner(child: ast.expr) -> Any:
        return _evaluate(child, coordinate, points)

    match node:
        case ast.Constant(value=int() | float() as value):
            return np.float64(value)
        case ast.Name(id=name) if name in (coordinate, "pi"):
            return points if name == coordinate else np.float64(np.pi)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](inner(left), inner(right))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](inner(operand))
        case ast.Call(ast.Name(id=name), [argument], []) if name in _FUNCTIONS:
            return getattr(np, name)(inner(argument))
    raise ValueError(ast.unparse(node))
