"""Linear algebra on sparse vectors of symbolic entries."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic

import numpy as np

from turbhpc.terms.polynomials import ROUND_OFF, Key, Polynomial, collect, combine
from turbhpc.terms.term import Entry, Term, entries

Weights = dict[int, float]
"""A linear combination of numbered vectors."""


class Span(Generic[Key]):
    """Gaussian elimination, one vector at a time.

    Each vector eliminates its key of highest `priority`, or without one its largest entry.
    """

    def __init__(self, priority: Callable[[Key], Any] | None = None) -> None:
        self._priority = priority
        self._count = 0
        self._row_of: dict[Key, int] = {}
        self._rows: list[tuple[Key, dict[Key, float], Weights]] = []

    def reduce(self, vector: Mapping[Key, float]) -> tuple[Weights, dict[Key, float]]:
        """Write `vector` as weights of the vectors added so far, plus a remainder."""
        rest = dict(vector)
        largest: dict[Key, float] = {}
        used = []
        # A row holds no pivot of an earlier row, so taking the earliest one first terminates.
        while hits := [self._row_of[key] for key in rest if key in self._row_of]:
            pivot, row, weights = self._rows[min(hits)]
            amount = rest[pivot] / row[pivot]
            used.append((amount, weights))
            for key, value in row.items():
                change = amount * value
                largest[key] = max(largest.get(key, 0.0), abs(change))
                rest[key] = rest.get(key, 0.0) - change
                if abs(rest[key]) <= ROUND_OFF * largest[key]:
                    del rest[key]
        return combine(used), rest

    def add(self, vector: Mapping[Key, float]) -> Weights | None:
        """Add a vector. If earlier ones span it, return weights that sum them all to zero."""
        weights, rest = self.reduce(vector)
        origin = {number: -weight for number, weight in weights.items()} | {self._count: 1.0}
        self._count += 1
        if not rest:
            return origin
        pivot = max(rest, key=self._priority or (lambda key: abs(rest[key])))
        self._row_of[pivot] = len(self._rows)
        self._rows.append((pivot, rest, origin))
        return None


def null_space(vectors: Iterable[Mapping[Key, float]]) -> list[Weights]:
    """A basis of the combinations of `vectors` that vanish."""
    span: Span[Key] = Span()
    return [weights for vector in vectors if (weights := span.add(vector))]


class LibrarySpan(Span[Entry]):
    """Writes tensor polynomials in one library. Build it once to express many."""

    def __init__(self, library: Sequence[Term]) -> None:
        super().__init__()
        self._sizes = {len(term.components) for term in library}
        if len(self._sizes) > 1:
            raise ValueError("the terms of a library must have one rank")
        for term in library:
            self.add(entries(term.components))

    def express(self, components: Sequence[Polynomial]) -> np.ndarray | None:
        """The coefficient of each term, or None if the library does not span `components`."""
        weights, rest = self.reduce(entries(components))
        if rest or self._sizes - {len(components)}:
            return None
        return self.dense(weights.items())

    def dense(self, weights: Iterable[tuple[int, float]]) -> np.ndarray:
        """Numbered weights, added up in an array with one element per term."""
        coefficients = np.zeros(self._count)
        for number, weight in collect(weights).items():
            coefficients[number] = weight
        return coefficients


def express(components: Sequence[Polynomial], library: Sequence[Term]) -> np.ndarray | None:
    """Coefficients that write a tensor polynomial in `library`, or None if there are none."""
    return LibrarySpan(library).express(components)
