"""Terms in Dedalus's notation, and relations among them, as a paper would print them."""

import ast
import math
import re
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum, auto
from typing import Any, NamedTuple

from turbhpc.errors import InputError
from turbhpc.results import notation as n
from turbhpc.results.notation import Math
from turbhpc.results.text import Entry, warranted
from turbhpc.terms.expressions import syntax_tree

# More terms than this would run off a page.
TERMS_ON_A_LINE = 5


class Symbols(NamedTuple):
    """What the names in a run's terms stand for."""

    axes: tuple[str, ...] = ("x", "y", "z")
    ranks: Mapping[str, int] = {}
    known: tuple[str, ...] = ()
    profiles: tuple[str, ...] = ()

    @classmethod
    def of(cls, summary: Entry) -> "Symbols":
        if "domain" not in summary:
            return cls()
        grid, ranks, known, profiles = (
            summary["domain"][key] for key in ("grid", "fields", "known", "profiles")
        )
        return cls(tuple(grid), ranks, tuple(known), tuple(profiles))

    @property
    def units(self) -> list[str]:
        return [f"e{axis}" for axis in self.axes]


class _Binding(IntEnum):
    """How tightly an expression holds together."""

    SUM = auto()
    CROSS = auto()
    DOT = auto()
    PRODUCT = auto()
    PREFIX = auto()
    POWER = auto()
    ATOM = auto()


class _Piece(NamedTuple):
    math: Math
    binding: _Binding
    open_ended: bool = False
    """It ends in a derivative, which would seem to act on a factor that followed."""

    def within(self, least: _Binding) -> Math:
        return self.math if self.binding >= least else n.fenced(self.math)


def term(name: str, symbols: Symbols) -> Math:
    return _read(name, symbols).math


def in_indices(name: str) -> Math:
    """A term of a discovered closure, such as sym(D_k(u_i)*D_kl(u_j)) or Delta^2*|S|*dev(S)_ij."""
    parts: list[Math] = []
    for word, power, other in re.findall(r"(\w+)|\^([0-9]+)|(.)", name, re.DOTALL):
        if indexed := re.fullmatch(r"(\w*)_([i-n]+)", word):
            base = n.symbol(indexed[1]) if indexed[1] or not parts else parts.pop()
            parts.append(n.subscript(base, n.row(*map(n.symbol, indexed[2]))))
        elif power and parts:
            parts.append(n.superscript(parts.pop(), n.number(power)))
        elif other and other in "()|":
            parts.append(n.operator(other, other))
        else:
            parts.append(n.THIN if other == "*" else n.symbol(word or other or f"^{power}"))
    return n.row(*parts)


def summands(relation: Entry, symbols: Symbols) -> list[Math]:
    """Each term with its sign and coefficient, then the right side."""
    right = n.words("a gradient") if relation["up_to_gradient"] else n.number("0")
    return [*_signed(relation, lambda name: _read(name, symbols)), n.row(n.EQUALS, right)]


def formula(entry: Entry) -> list[Math]:
    """A discovered closure: its target, then each term with its sign and coefficient."""
    target = in_indices("q_i" if "field" in entry else "tau_ij")
    first, *rest = _signed(
        whole_errors(entry["formula"]), lambda name: _Piece(in_indices(name), _Binding.ATOM)
    )
    return [n.row(target, n.operator(r"\approx", "≈", n.WIDE), first), *rest]


def whole_errors(formula: Entry) -> Entry:
    """A law's sampling error may be far below what its omitted terms do to a coefficient."""
    if formula["derivatives"] != "fine":
        return formula
    errors = {k: math.hypot(e, formula["systematic"][k]) for k, e in formula["stderr"].items()}
    return {**formula, "stderr": errors}


def _signed(fit: Entry, read: Callable[[str], _Piece]) -> list[Math]:
    """Coefficients have as many digits as their errors warrant."""
    parts: list[Math] = []
    for name, coefficient in fit["terms"].items():
        size = warranted(abs(coefficient), fit["stderr"][name])
        if name == "1":
            body = n.number(size)
        elif size == "1":
            body = read(name).within(_Binding.CROSS)
        else:
            body = n.row(n.number(size), n.THIN, _after_a_factor(read(name), _Binding.CROSS))
        signs = (n.PLUS, n.MINUS) if parts else (None, n.NEGATIVE)
        parts.append(n.row(sign, body) if (sign := signs[coefficient < 0]) else body)
    return parts


def wall(place: str) -> Math:
    axis, _, position = place.rpartition("=")
    return n.row(n.symbol(axis), n.EQUALS, n.number(f"{float(position):.6g}"))


def relation_latex(relation: Entry, symbols: Symbols) -> str:
    *terms, right = (part.latex for part in summands(relation, symbols))
    if relation.get("wall"):
        right += rf" \quad \text{{at }} {wall(relation['wall']).latex}"
    return in_lines([*terms[:-1], terms[-1] + right], TERMS_ON_A_LINE)


def in_lines(terms: Sequence[str], most: int) -> str:
    lines = ["".join(terms[at : at + most]) for at in range(0, len(terms), most)]
    broken = r" \\ &\quad ".join(lines)
    return rf"\begin{{aligned}} &{broken} \end{{aligned}}" if len(lines) > 1 else broken


def with_error(value: float, error: float) -> Math:
    """Both rounded to the error's second digit, with any power of ten outside."""
    if not error or error < 1e-12 * abs(value):
        return n.number(f"{value:.12g}")
    power = _exponent(max(abs(value), error))
    power = 0 if -3 < power < 5 else power
    decimals = max(0, power - _exponent(error) + 1)
    first, second = (n.number(f"{each / 10.0**power:.{decimals}f}") for each in (value, error))
    both = n.row(first, n.PLUS_MINUS, second)
    return n.row(n.fenced(both), n.CROSS, n.number(f"1e{power}")) if power else both


def _exponent(value: float) -> int:
    return int(f"{value:.1e}".partition("e")[2])


def _read(name: str, symbols: Symbols) -> _Piece:
    try:
        return _piece(syntax_tree(name), symbols)
    except (InputError, RecursionError):
        return _Piece(n.words(name), _Binding.ATOM)


def _after_a_factor(piece: _Piece, least: _Binding) -> Math:
    """Two numbers in a row would read as one."""
    factor = piece.within(least)
    return n.fenced(factor) if factor.text[:1].isdigit() else factor


def _piece(node: ast.expr, symbols: Symbols) -> _Piece:
    match node:
        case ast.Name(name) if name in symbols.units:
            return _Piece(n.subscript(n.symbol("e", True), n.symbol(name[1:])), _Binding.ATOM)
        case ast.Name(name):
            return _Piece(n.symbol(name, symbols.ranks.get(name, 0) > 0), _Binding.ATOM)
        case ast.Constant(int() | float() as value):
            written = f"{value:.12g}"
            return _Piece(n.number(written), _Binding.PRODUCT if "e" in written else _Binding.ATOM)
        case ast.UnaryOp(ast.USub(), operand):
            negated = _piece(operand, symbols).within(_Binding.CROSS)
            return _Piece(n.row(n.NEGATIVE, negated), _Binding.SUM)
        case ast.BinOp(ast.Name(unit), ast.MatMult(), ast.Name(field)) if (
            unit in symbols.units and symbols.ranks.get(field) == 1 and field.isalpha()
        ):
            return _Piece(n.subscript(n.symbol(field), n.symbol(unit[1:])), _Binding.ATOM)
        case ast.BinOp(left, sign, right):
            return _binary(_piece(left, symbols), sign, _piece(right, symbols))
        case ast.Call(ast.Name("cross"), [left, right], []):
            a, b = (_piece(side, symbols).within(_Binding.PREFIX) for side in (left, right))
            return _Piece(n.row(a, n.CROSS, b), _Binding.CROSS)
        case ast.Call(ast.Name(name), [operand], []):
            return _applied(name, operand, symbols)
    raise InputError("not a term")


def _binary(a: _Piece, sign: ast.operator, b: _Piece) -> _Piece:
    match sign:
        case ast.Add() | ast.Sub():
            between = n.PLUS if isinstance(sign, ast.Add) else n.MINUS
            return _Piece(n.row(a.math, between, b.within(_Binding.CROSS)), _Binding.SUM)
        case ast.MatMult():
            both = n.row(a.within(_Binding.DOT), n.DOT, b.within(_Binding.PREFIX))
            return _Piece(both, _Binding.DOT)
        case ast.Mult():
            first = n.fenced(a.math) if a.open_ended else a.within(_Binding.PRODUCT)
            both = n.row(first, n.THIN, _after_a_factor(b, _Binding.PRODUCT))
            return _Piece(both, _Binding.PRODUCT, b.open_ended)
        case ast.Div():
            return _Piece(n.fraction(a.math, b.math), _Binding.POWER)
        case ast.Pow():
            return _Piece(n.superscript(a.within(_Binding.ATOM), b.math), _Binding.POWER)
    raise InputError("not a term")


_PREFIXES = {
    "grad": n.NABLA,
    "div": n.row(n.NABLA, n.DOT),
    "curl": n.row(n.NABLA, n.CROSS),
    "lap": n.superscript(n.NABLA, n.number("2")),
}
_MARKS = {"skew": n.operator(r"\perp", "⊥"), "transpose": n.words("T")}


def _applied(name: str, operand: Any, symbols: Symbols) -> _Piece:
    prefix = _PREFIXES.get(name)
    if name.startswith("d") and name[1:] in ("t", *symbols.axes):
        order, prefix = 1, n.subscript(n.PARTIAL, n.symbol(name[1:]))
        while isinstance(operand, ast.Call) and getattr(operand.func, "id", None) == name:
            order, operand = order + 1, operand.args[0]
        prefix = n.superscript(prefix, n.number(str(order))) if order > 1 else prefix
    inner = _piece(operand, symbols)
    if name in _MARKS:
        return _Piece(n.superscript(inner.within(_Binding.ATOM), _MARKS[name]), _Binding.POWER)
    if prefix is None:
        function = n.words("tr" if name == "trace" else name)
        return _Piece(n.row(function, n.fenced(inner.math)), _Binding.POWER)
    bare = inner.binding in (_Binding.PREFIX, _Binding.ATOM)
    return _Piece(
        n.row(prefix, inner.math if bare else n.fenced(inner.math)), _Binding.PREFIX, True
    )
