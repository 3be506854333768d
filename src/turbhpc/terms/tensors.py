"""Dedalus's Cartesian operators, acting on tensors of polynomials.

Every operator follows Dedalus: `grad` puts its index first; `div`, `skew`, `trace` and
`transpose` act on the leading indices; `dot` joins the last index to the first.
"""

from typing import NamedTuple

from turbhpc.errors import InputError
from turbhpc.grid.domain import Factor, Field
from turbhpc.terms.polynomials import Polynomial, combine, differentiate, multiply
from turbhpc.terms.vocabulary import MAX_SPACE_ORDER, MAX_TIME_ORDER, Vocabulary

MAX_DEGREE = 16
_MAX_RANK = 6
_MAX_MONOMIALS = 10_000
_CYCLES = ((1, 2), (2, 0), (0, 1))


class Tensor(NamedTuple):
    rank: int
    components: tuple[Polynomial, ...]


def constant(value: float) -> Tensor:
    return Tensor(0, ({(): value} if value else {},))


def add(a: Tensor, b: Tensor, sign: float = 1.0) -> Tensor:
    if a.rank != b.rank:
        raise InputError(f"it adds parts of rank {a.rank} and rank {b.rank}")
    pairs = zip(a.components, b.components, strict=True)
    return Tensor(a.rank, tuple(combine([(1.0, p), (sign, q)]) for p, q in pairs))


def outer(a: Tensor, b: Tensor) -> Tensor:
    _check_product(a, b, a.rank + b.rank)
    return Tensor(
        a.rank + b.rank, tuple(multiply(p, q) for p in a.components for q in b.components)
    )


def _check_product(a: Tensor, b: Tensor, rank: int) -> None:
    left, right = ([len(m) for p in t.components for m in p] for t in (a, b))
    if max(left, default=0) + max(right, default=0) > MAX_DEGREE:
        raise InputError(f"it multiplies more than {MAX_DEGREE} fields")
    _check_size(rank, len(left) * len(right))


def _check_size(rank: int, monomials: int) -> None:
    if rank > _MAX_RANK:
        raise InputError(f"a part of it has a rank above {_MAX_RANK}")
    if monomials > _MAX_MONOMIALS:
        raise InputError(f"it expands into more than {_MAX_MONOMIALS:,} products")


def _need_rank(operator: str, rank: int, *operands: Tensor) -> None:
    for operand in operands:
        if operand.rank < rank:
            raise InputError(f"{operator} needs rank {rank} or more, but has rank {operand.rank}")


def _total(parts: list[Polynomial]) -> Polynomial:
    return combine((1.0, part) for part in parts)


class Operators:
    """The operators that depend on the axes. Method names are those that users write."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._dimension = vocabulary.dimension
        self._axes = range(vocabulary.dimension)

    def symbol(self, name: str) -> Tensor:
        """A field, profile or unit vector."""
        if name in self._vocabulary.units:
            units = self._vocabulary.units
            return Tensor(1, tuple({(): 1.0} if unit == name else {} for unit in units))
        field = Field(name, self._vocabulary.ranks[name])
        factors = (Factor(c, (0,) * self._dimension) for c in field.components(self._dimension))
        return Tensor(field.rank, tuple({(factor,): 1.0} for factor in factors))

    def _slices(self, a: Tensor) -> list[Tensor]:
        """a[0], a[1], ... along the first index."""
        size = len(a.components) // self._dimension
        return [Tensor(a.rank - 1, a.components[i * size : (i + 1) * size]) for i in self._axes]

    def _stack(self, parts: list[Tensor]) -> Tensor:
        return Tensor(parts[0].rank + 1, tuple(p for part in parts for p in part.components))

    def _sum(self, parts: list[Tensor]) -> Tensor:
        columns = zip(*(part.components for part in parts), strict=True)
        return Tensor(parts[0].rank, tuple(_total(list(column)) for column in columns))

    def along(self, axis: int | str, a: Tensor) -> Tensor:
        _check_size(a.rank, sum(len(monomial) for p in a.components for monomial in p))
        components = tuple(differentiate(p, axis, self._vocabulary) for p in a.components)
        for factor in (f for p in components for monomial in p for f in monomial):
            if sum(factor.space) > MAX_SPACE_ORDER:
                raise InputError(f"its order in space is above {MAX_SPACE_ORDER}")
            if factor.time > MAX_TIME_ORDER:
                raise InputError(f"its order in time is above {MAX_TIME_ORDER}")
        return Tensor(a.rank, components)

    def dt(self, a: Tensor) -> Tensor:
        return self.along("t", a)

    def grad(self, a: Tensor) -> Tensor:
        return self._stack([self.along(i, a) for i in self._axes])

    def div(self, a: Tensor) -> Tensor:
        _need_rank("div", 1, a)
        return self._sum([self.along(i, part) for i, part in enumerate(self._slices(a))])

    def lap(self, a: Tensor) -> Tensor:
        return self._sum([self.along(i, self.along(i, a)) for i in self._axes])

    def trace(self, a: Tensor) -> Tensor:
        _need_rank("trace", 2, a)
        return self._sum([self._slices(row)[i] for i, row in enumerate(self._slices(a))])

    def transpose(self, a: Tensor) -> Tensor:
        _need_rank("transpose", 2, a)
        rows = [self._slices(row) for row in self._slices(a)]
        return self._stack([self._stack([row[j] for row in rows]) for j in self._axes])

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        _need_rank("each side of @", 1, a, b)
        columns = [Tensor(a.rank - 1, a.components[i :: self._dimension]) for i in self._axes]
        return self._sum(list(map(outer, columns, self._slices(b))))

    def skew(self, a: Tensor) -> Tensor:
        if self._dimension != 2:
            raise InputError("skew needs 2 axes; with 3, use cross or curl")
        _need_rank("skew", 1, a)
        x, y = self._slices(a)
        return self._stack([outer(constant(-1.0), y), x])

    def curl(self, a: Tensor) -> Tensor:
        v = self._vector_in_3d("curl", a)
        return self._stack([add(self.along(j, v[k]), self.along(k, v[j]), -1) for j, k in _CYCLES])

    def cross(self, a: Tensor, b: Tensor) -> Tensor:
        v, w = self._vector_in_3d("cross", a), self._vector_in_3d("cross", b)
        return self._stack([add(outer(v[j], w[k]), outer(v[k], w[j]), -1) for j, k in _CYCLES])

    def _vector_in_3d(self, operator: str, a: Tensor) -> list[Tensor]:
        if self._dimension != 3:
            raise InputError(
                f"{operator} needs 3 axes; with 2, skew(u) turns u by a right angle "
                "and -div(skew(u)) is its curl"
            )
        if a.rank != 1:
            raise InputError(f"{operator} needs rank 1, but has rank {a.rank}")
        return self._slices(a)
