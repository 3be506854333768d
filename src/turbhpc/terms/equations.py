"""Relations as equations for a Dedalus problem."""

import ast
import math
from collections.abc import Collection, Mapping

from turbhpc.errors import InputError
from turbhpc.terms.expressions import syntax_tree
from turbhpc.terms.vocabulary import Vocabulary


def to_dedalus(terms: Mapping[str, float], vocabulary: Vocabulary | None = None) -> str:
    """Write "the terms sum to zero" with those linear in the fields left and the rest right.

    Without a vocabulary, every name but ex, ey and ez is taken for a field. Pass one if there
    are profiles or the axes have other names.
    """
    known = (*vocabulary.units, *vocabulary.profile_axes) if vocabulary else ("ex", "ey", "ez")
    return dedalus_equation(terms, known)


def dedalus_equation(
    terms: Mapping[str, float],
    constants: Collection[str],
    forcings: Collection[str] = (),
    wall: str | None = None,
) -> str:
    """`constants` may multiply a variable on the left. Other given fields, `forcings`, go right.

    With a `wall`, such as "z=0", every term is evaluated there.
    """
    left, right = [], []
    for name, coefficient in terms.items():
        if not math.isfinite(coefficient):
            raise InputError(f"the coefficient of {name} is {coefficient}")
        try:
            tree = syntax_tree(name)
        except InputError as error:
            raise InputError(f"cannot use the term '{name}': {error}") from None
        names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        forced = names.intersection(forcings).difference(constants)
        operand = _operand(name, tree, wall if names else None)
        if coefficient and not forced and _degrees(tree, constants) == {1}:
            left.append(_signed(coefficient, operand))
        elif coefficient:
            right.append(_signed(-coefficient, operand))
    return f"{_side(left)} = {_side(right)}"


def _degrees(node: ast.expr, known: Collection[str]) -> set[int]:
    """The numbers of fields in the products that `node` expands into."""
    match node:
        case ast.Name(name):
            return {int(name not in known)}
        case ast.UnaryOp(_, operand) | ast.Call(_, [operand]):
            return _degrees(operand, known)
        case ast.BinOp(a, ast.Add() | ast.Sub(), b):
            return _degrees(a, known) | _degrees(b, known)
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))):
            return {degree * power for degree in _degrees(base, known)}
        case ast.BinOp(a, _, b) | ast.Call(_, [a, b]):
            first, second = _degrees(a, known), _degrees(b, known)
            return {m + n for m in first for n in second}
    return {0}


def _operand(name: str, tree: ast.expr, wall: str | None) -> str:
    if wall:
        return f"{name}({wall})" if isinstance(tree, ast.Name | ast.Call) else f"({name})({wall})"
    is_sum = isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add | ast.Sub)
    return f"({name})" if is_sum or name.startswith("-") else name


def _signed(coefficient: float, operand: str) -> str:
    sign, size = "-" if coefficient < 0 else "+", abs(float(coefficient))
    if operand == "1":
        return f"{sign} {size!r}"
    return f"{sign} {operand}" if size == 1 else f"{sign} {size!r}*{operand}"


def _side(parts: list[str]) -> str:
    text = " ".join(parts) or "+ 0"
    return text[2:] if text.startswith("+") else f"-{text[2:]}"
