"""Reads text in Dedalus's notation. Python's parser builds the tree; nothing is executed."""

import ast
import functools
import math
import sys
from typing import NamedTuple

from turbhpc.errors import InputError, suggestion
from turbhpc.terms.tensors import MAX_DEGREE, Operators, Tensor, add, constant, outer
from turbhpc.terms.vocabulary import OPERATORS, Vocabulary

_MAX_LENGTH = 2000
_MAX_DEPTH = 40
_SYNTAX = "use names, numbers, operators such as grad(...), and + - * @ **"
_OPERATOR_COMPLEXITY = {"lap": 2, "dt": 1, "grad": 1, "div": 1, "curl": 1}


class Expression(NamedTuple):
    """What a text means, and its tree with the scalar factors of each product in order."""

    tensor: Tensor
    tree: ast.expr
    complexity: int

    @property
    def spelling(self) -> str:
        return ast.unparse(self.tree).replace(" ", "")


def syntax_tree(text: str) -> ast.expr:
    """Parse one expression. Errors give the cause alone, for the caller to name the term."""
    if len(text) > _MAX_LENGTH:
        raise InputError(f"it is longer than {_MAX_LENGTH} characters")
    if "^" in text:
        raise InputError("powers are written with **, as in u**2, not with ^")
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"it does not parse ({getattr(error, 'msg', error)}); {_SYNTAX}") from None


@functools.lru_cache(maxsize=1 << 12)
def read(text: str, vocabulary: Vocabulary) -> Expression:
    expression = _Reader(vocabulary).visit(syntax_tree(text), 0)
    if not all(math.isfinite(c) for p in expression.tensor.components for c in p.values()):
        raise InputError("a coefficient in it is not finite")
    return expression


def _factors(node: ast.expr) -> list[ast.expr]:
    factors = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        factors.append(node.right)
        node = node.left
    return [node, *reversed(factors)]


class _Reader:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._operators = Operators(vocabulary)

    def visit(self, node: ast.expr, depth: int) -> Expression:
        if depth > _MAX_DEPTH:
            raise InputError(f"it is nested more than {_MAX_DEPTH} deep")
        depth += 1
        match node:
            case ast.Name(name):
                return Expression(self._symbol(name), node, 1)
            case ast.Constant(int() | float() as value) if not isinstance(value, bool):
                number = float(value) if value <= sys.float_info.max else math.inf
                return Expression(constant(number), node, 0)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.visit(operand, depth)
            case ast.UnaryOp(ast.USub(), operand):
                tensor, tree, complexity = self.visit(operand, depth)
                negative = outer(constant(-1.0), tensor)
                return Expression(negative, ast.UnaryOp(ast.USub(), tree), complexity)
            case ast.BinOp(_, ast.Mult(), _):
                return self._product([self.visit(factor, depth) for factor in _factors(node)])
            case ast.BinOp(base, ast.Pow(), exponent):
                return self._power(self.visit(base, depth), exponent)
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.MatMult() | ast.Div() as sign, right):
                return self._binary(self.visit(left, depth), sign, self.visit(right, depth))
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(name, [self.visit(argument, depth) for argument in arguments])
        raise InputError(f"it holds syntax that terms do not have; {_SYNTAX}")

    def _symbol(self, name: str) -> Tensor:
        known = self._vocabulary.positions
        if name in known:
            return self._operators.symbol(name)
        if name in OPERATORS or name in self._vocabulary.derivatives:
            raise InputError(f"'{name}' is an operator; write {name}(...)")
        raise InputError(f"'{name}' is not a field or unit vector{suggestion(name, known)}")

    def _product(self, factors: list[Expression]) -> Expression:
        factors = sorted(factors, key=self._place)
        trees = (factor.tree for factor in factors)
        return Expression(
            functools.reduce(outer, (factor.tensor for factor in factors)),
            functools.reduce(lambda a, b: ast.BinOp(a, ast.Mult(), b), trees),
            sum(factor.complexity for factor in factors),
        )

    def _place(self, factor: Expression) -> tuple[int, int, list[int]]:
        """Scalars go first, simplest first. Other factors do not commute and keep their order."""
        if factor.tensor.rank:
            return 1, 0, []
        fields = {f.component.field for m in factor.tensor.components[0] for f in m}
        return 0, factor.complexity, sorted(self._vocabulary.positions[name] for name in fields)

    def _power(self, base: Expression, exponent: ast.expr) -> Expression:
        power = exponent.value if isinstance(exponent, ast.Constant) else None
        if type(power) is not int or not 1 <= power <= MAX_DEGREE:
            raise InputError(f"a power must be a whole number from 1 to {MAX_DEGREE}")
        if base.tensor.rank:
            raise InputError(
                f"only scalars have powers, and {base.spelling} has rank {base.tensor.rank}; "
                "the square of a vector u is u@u"
            )
        tensor = functools.reduce(outer, [base.tensor] * power)
        tree = ast.BinOp(base.tree, ast.Pow(), exponent)
        return Expression(tensor, tree, power * base.complexity)

    def _binary(self, a: Expression, sign: ast.operator, b: Expression) -> Expression:
        tree = ast.BinOp(a.tree, sign, b.tree)
        if isinstance(sign, ast.MatMult):
            tensor = self._operators.dot(a.tensor, b.tensor)
            return Expression(tensor, tree, a.complexity + b.complexity)
        if isinstance(sign, ast.Div):
            if b.tensor.rank or list(b.tensor.components[0]) != [()]:
                raise InputError(
                    "only division by a non-zero number is possible; multiply the equation "
                    "through, or supply the quotient as a field"
                )
            tensor = outer(a.tensor, constant(1 / b.tensor.components[0][()]))
        else:
            tensor = add(a.tensor, b.tensor, 1.0 if isinstance(sign, ast.Add) else -1.0)
        return Expression(tensor, tree, max(a.complexity, b.complexity))

    def _call(self, name: str, arguments: list[Expression]) -> Expression:
        derivatives = self._vocabulary.derivatives
        if name in derivatives:
            operator = functools.partial(self._operators.along, derivatives.index(name))
            complexity = 1 if self._vocabulary.dimension == 1 else 2
        elif name in OPERATORS:
            operator = getattr(self._operators, name)
            complexity = _OPERATOR_COMPLEXITY.get(name, 0)
        else:
            known = (*OPERATORS, *derivatives)
            raise InputError(f"'{name}' is not an operator{suggestion(name, known)}")
        expected = 2 if name in ("cross", "dot") else 1
        if len(arguments) != expected:
            raise InputError(f"{name} takes {expected} argument(s), not {len(arguments)}")
        tensors, trees, complexities = zip(*arguments, strict=True)
        if name == "dot":
            return self._binary(arguments[0], ast.MatMult(), arguments[1])
        tree = ast.Call(ast.Name(name), list(trees), [])
        return Expression(operator(*tensors), tree, complexity + sum(complexities))
