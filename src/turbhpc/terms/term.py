"""A named tensor of polynomials."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from turbhpc.terms.polynomials import Monomial, Polynomial

Entry = tuple[int, Monomial]
"""A monomial, and the number of the tensor component in which it stands."""


def entries(components: Sequence[Polynomial]) -> dict[Entry, float]:
    """A tensor of polynomials as one sparse vector."""
    return {
        (number, monomial): coefficient
        for number, polynomial in enumerate(components)
        for monomial, coefficient in polynomial.items()
        if coefficient
    }


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """A scalar, vector or matrix built from fields. Terms with equal components are equal."""

    name: str
    """In Dedalus's notation."""
    rank: int
    components: tuple[Polynomial, ...]
    """In row-major order. Treat them as read-only."""
    complexity: int
    """Fields + derivatives + unit vectors. In 2D and 3D dz(T) is ez@grad(T), so it counts 3."""

    @cached_property
    def _identity(self) -> tuple[int, frozenset[tuple[Entry, float]]]:
        return self.rank, frozenset(entries(self.components).items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Term({self.name!r})"
