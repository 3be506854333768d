"""Terms in index notation, such as sqrt(R)*R_ij/L. Python's parser reads them; nothing is run."""

import ast
import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from turbhpc.errors import InputError, suggestion
from turbhpc.grid.axes import Axis
from turbhpc.grid.lagrange import Array
from turbhpc.terms.expressions import syntax_tree

INDICES = "ijklmn"
_MAX_DEPTH = 40
_FUNCTIONS: dict[str, np.ufunc] = {
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
}


class Indexed(NamedTuple):
    values: Array
    """An axis for each index, and a last one for the levels."""
    indices: str = ""


class Reader:
    """`symbols` maps a name and a rank to values. An axis's name may stand in for an index."""

    def __init__(
        self, symbols: Mapping[tuple[str, int], Array], axes: tuple[str, ...], levels: Axis
    ) -> None:
        self._symbols, self._axes, self._levels = symbols, axes, levels

    def read(self, text: str, indices: str) -> Array:
        """Values with exactly these free indices. They may be infinite or NaN."""
        try:
            with np.errstate(all="ignore"):
                term = self._visit(syntax_tree(text), 0)
            if sorted(term.indices) != sorted(indices):
                raise InputError(f"it has {_listed(term.indices)}, and needs {_listed(indices)}")
        except InputError as error:
            raise InputError(f"cannot use the term '{text[:80]}': {error}") from None
        return _ordered(term, indices)

    def _visit(self, node: ast.expr, depth: int) -> Indexed:
        if depth > _MAX_DEPTH:
            raise InputError(f"it is nested more than {_MAX_DEPTH} deep")

        def visit(inner: ast.expr) -> Indexed:
            return self._visit(inner, depth + 1)

        match node:
            case ast.Name(name):
                return self._symbol(name)
            case ast.Constant(int() | float() as value) if not isinstance(value, bool):
                number = float(value) if value <= sys.float_info.max else np.inf
                return Indexed(np.full(self._levels.size, number))
            case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
                values, indices = visit(operand)
                return Indexed(-values if isinstance(sign, ast.USub) else values, indices)
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                return _sum(visit(left), visit(right), -1 if isinstance(sign, ast.Sub) else 1)
            case ast.BinOp(left, ast.Mult(), right):
                return _product(visit(left), visit(right))
            case ast.BinOp(left, ast.Div(), right):
                return _product(visit(left), _of_scalars(np.reciprocal, "a divisor", visit(right)))
            case ast.BinOp(left, ast.Pow(), right):
                return _of_scalars(np.power, "a power", visit(left), visit(right))
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(name, [*map(visit, arguments)])
        raise InputError("use names, numbers, functions such as sqrt(...), and + - * / **")

    def _symbol(self, name: str) -> Indexed:
        base, _, letters = name.partition("_")
        if (base, len(letters)) not in self._symbols:
            known = [f"{symbol}_{INDICES[:rank]}".rstrip("_") for symbol, rank in self._symbols]
            raise InputError(f"there is no '{name}'{suggestion(name, known)}")
        for letter in letters:
            if letter not in (*INDICES, *self._axes):
                raise InputError(f"in '{name}', '{letter}' is no axis and none of {INDICES}")
        chosen = [slice(None) if c in INDICES else self._axes.index(c) for c in letters]
        values = self._symbols[base, len(letters)][*chosen, ...]
        return _contracted(Indexed(values, "".join(c for c in letters if c in INDICES)))

    def _call(self, name: str, arguments: list[Indexed]) -> Indexed:
        if name not in (known := [*_FUNCTIONS, "dz"]):
            raise InputError(f"'{name}' is not a function{suggestion(name, known)}")
        expected = 1 if name == "dz" else _FUNCTIONS[name].nin
        if len(arguments) != expected:
            raise InputError(f"{name} takes {expected} argument(s), not {len(arguments)}")
        if name != "dz":
            return _of_scalars(_FUNCTIONS[name], name, *arguments)
        values, indices = arguments[0]
        return Indexed(values @ self._levels.interpolation(self._levels.points, 1).T, indices)


def _listed(indices: str) -> str:
    return f"the free indices {', '.join(sorted(indices))}" if indices else "no free index"


def _ordered(term: Indexed, indices: str) -> Array:
    return np.einsum(f"{term.indices}...->{indices}...", term.values)


def _sum(a: Indexed, b: Indexed, sign: int) -> Indexed:
    if sorted(a.indices) != sorted(b.indices):
        raise InputError(
            f"it adds a part with {_listed(a.indices)} to one with {_listed(b.indices)}"
        )
    return Indexed(a.values + sign * _ordered(b, a.indices), a.indices)


def _unpaired(indices: str) -> str:
    return "".join(letter for letter in indices if indices.count(letter) == 1)


def _contracted(term: Indexed) -> Indexed:
    return Indexed(_ordered(term, _unpaired(term.indices)), _unpaired(term.indices))


def _product(a: Indexed, b: Indexed) -> Indexed:
    free = _unpaired(a.indices + b.indices)
    return Indexed(np.einsum(f"{a.indices}...,{b.indices}...->{free}...", a.values, b.values), free)


def _of_scalars(function: Callable[..., Array], what: str, *arguments: Indexed) -> Indexed:
    if any(argument.indices for argument in arguments):
        raise InputError(f"{what} can have no free index")
    return Indexed(function(*(argument.values for argument in arguments)))
