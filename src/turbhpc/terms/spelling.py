"""Spells a product in index notation with Dedalus's operators.

Spellings settle the sign of a chiral term, so the order of epsilon's indices is ignored.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from turbhpc.terms.diagrams import FIRST_SUMMED, IDENTITY, Atom, Diagram
from turbhpc.terms.vocabulary import Vocabulary

Place = tuple[int, ...]
"""Where an atom goes in a name: plain fields, then derivatives, then unit vectors."""

_FIRST: Place = (-1,)
"""The place of a unit vector in a cross product: cross(ez,u)."""
_AWKWARD = {"div": 1, "trace": 2, "transpose": 3}
_EXPANDED = 10
_CROSSED_UNIT = 1000
"""An index that no diagram uses."""


class Piece(NamedTuple):
    """Part of a name. Of two ways to spell one thing, the smaller is the more conventional."""

    awkwardness: int
    places: tuple[Place, ...]
    text: str
    indices: tuple[int, ...]
    infix: bool = False
    uses_epsilon: bool = False

    @property
    def operand(self) -> str:
        return f"({self.text})" if self.infix else self.text

    def inside(self, operator: str, indices: Iterable[int] | None = None) -> "Piece":
        return Piece(
            self.awkwardness + _AWKWARD.get(operator, 0),
            self.places,
            f"{operator}({self.text})",
            self.indices if indices is None else tuple(indices),
            uses_epsilon=self.uses_epsilon or operator == "skew",
        )


def spell(diagram: Diagram, vocabulary: Vocabulary) -> Piece | None:
    """The diagram's name; None if it is chiral but not made of cross, curl and skew."""
    groups, epsilon = _pieces(diagram, vocabulary)
    factors = [_join(group, epsilon) for group in _connected(groups, epsilon)]
    if None not in factors:
        return _product([factor for factor in factors if factor])
    return None if diagram.epsilon else _written_out(diagram, vocabulary)


def _written_out(diagram: Diagram, vocabulary: Vocabulary) -> Piece:
    """Dedalus cannot reach every index of a tensor of rank 3: write one sum term by term."""
    indices = [atom.own + atom.space for atom in diagram.atoms]
    summed = max(i for row in indices for i in row if i >= FIRST_SUMMED and row.count(i) == 1)
    parts = []
    for axis in range(vocabulary.dimension):
        atoms = tuple(
            atom._replace(
                own=tuple(~axis if i == summed else i for i in atom.own),
                space=tuple(~axis if i == summed else i for i in atom.space),
            )
            for atom in diagram.atoms
        )
        parts.append(spell(diagram._replace(atoms=atoms), vocabulary))
    text = "+".join(part.text for part in parts if part)
    return Piece(_EXPANDED, (), text, tuple(range(diagram.rank)), infix=True)


def _pieces(diagram: Diagram, vocabulary: Vocabulary) -> tuple[list[list[Piece]], set[int]]:
    """The spellings of each atom, and epsilon's indices unless an atom has absorbed it."""
    epsilon = set(diagram.epsilon)
    groups = []
    for atom in reversed(diagram.atoms):
        if atom.symbol == IDENTITY:
            text = "+".join(f"{unit}*{unit}" for unit in vocabulary.units)
            groups.append([Piece(0, ((2,),), text, atom.own, infix=True)])
            continue
        order = len(atom.space) + atom.time
        kind = 2 if atom.symbol in vocabulary.units else min(order, 1)
        place = (kind, vocabulary.positions[atom.symbol], order, atom.time)
        piece, space = Piece(0, (place,), atom.symbol, atom.own), list(atom.space)
        if len(atom.own) == 1 and atom.own[0] in epsilon and atom.own[0] >= 0:
            others = epsilon - {atom.own[0]}
            curled = [index for index in space if index in others and index >= 0]
            if vocabulary.dimension == 2:
                piece, epsilon = piece.inside("skew", others), set()
            elif curled:
                space.remove(curled[0])
                piece, epsilon = piece.inside("curl", others - {curled[0]}), set()
        groups.append(list(_differentiated(piece, space, atom, vocabulary)))
    for index in [index for index in epsilon if index < 0]:
        groups.append([Piece(0, (_FIRST,), vocabulary.units[~index], (_CROSSED_UNIT,))])
        epsilon = epsilon - {index} | {_CROSSED_UNIT}
    return groups, epsilon


def _differentiated(
    piece: Piece, space: list[int], atom: Atom, vocabulary: Vocabulary
) -> Iterator[Piece]:
    """An atom with all that is contracted inside it, in each order of its remaining indices."""
    while piece.indices and piece.indices[0] < 0:
        text = f"{vocabulary.units[~piece.indices[0]]}@{piece.text}"
        if piece.infix:
            text = f"{piece.text}@{vocabulary.units[~piece.indices[0]]}"
        piece = piece._replace(text=text, indices=piece.indices[1:], infix=True)
    if piece.indices and piece.indices[-1] < 0:
        text = f"{piece.text}@{vocabulary.units[~piece.indices[-1]]}"
        piece = piece._replace(text=text, indices=piece.indices[:-1], infix=True)
    if len(piece.indices) == 2 and piece.indices[0] == piece.indices[1]:
        piece = piece.inside("trace", ())
    while any(index in space for index in piece.indices):
        if piece.indices[0] not in space:
            piece = piece.inside("transpose", reversed(piece.indices))
        space.remove(piece.indices[0])
        piece = piece.inside("div", piece.indices[1:])
    summed = [index for index in space if index >= 0]
    gradients = [index for index in summed if summed.count(index) == 1]
    operators = ["lap"] * ((len(summed) - len(gradients)) // 2)
    operators += [vocabulary.derivatives[~index] for index in sorted(space) if index < 0]
    operators += ["grad"] * len(gradients) + ["dt"] * atom.time
    bases = [piece]
    if gradients and len(piece.indices) == 2:
        bases.append(piece.inside("transpose", reversed(piece.indices)))
    for base in bases:
        for operator in operators:
            base = base.inside(operator)
        for order in itertools.permutations(gradients):
            yield base._replace(indices=order + base.indices)


def _connected(groups: list[list[Piece]], epsilon: set[int]) -> list[list[list[Piece]]]:
    """Atoms gathered into the factors of the product: those that share indices go together."""
    factors: list[tuple[set[int], list[list[Piece]]]] = [(epsilon, [])] if epsilon else []
    for group in groups:
        indices, members = set(group[0].indices), [group]
        for factor in [factor for factor in factors if factor[0] & indices]:
            factors.remove(factor)
            indices, members = indices | factor[0], members + factor[1]
        factors.append((indices, members))
    return [members for _, members in factors]


def _join(groups: list[list[Piece]], epsilon: set[int]) -> Piece | None:
    """The best way to contract connected atoms, built up over all their subsets."""
    best: list[list[Piece]] = [[]]
    for subset in range(1, 1 << len(groups)):
        pieces = list(groups[subset.bit_length() - 1]) if subset.bit_count() == 1 else []
        left = subset
        while left := (left - 1) & subset:
            for a, b in itertools.product(best[left], best[subset ^ left]):
                pieces.extend(_pair(a, b, epsilon))
        best.append(_rearranged(pieces, epsilon))
    return min((p for p in best[-1] if p.indices in ((), (0,), (1,), (0, 1))), default=None)


def _pair(a: Piece, b: Piece, epsilon: set[int]) -> Iterator[Piece]:
    if not (a.indices and b.indices) or (epsilon and a.uses_epsilon and b.uses_epsilon):
        return
    awkwardness, places = a.awkwardness + b.awkwardness, a.places + b.places
    used = a.uses_epsilon or b.uses_epsilon
    if a.indices[-1] == b.indices[0]:
        indices = a.indices[:-1] + b.indices[1:]
        yield Piece(awkwardness + b.infix, places, f"{a.text}@{b.operand}", indices, True, used)
    elif len(epsilon) == 3 and not used and len(a.indices + b.indices) == 2:
        third = tuple(epsilon.difference(a.indices, b.indices))
        if len(third) == 1:
            yield Piece(awkwardness, places, f"cross({a.text},{b.text})", third, False, True)


def _rearranged(pieces: list[Piece], epsilon: set[int]) -> list[Piece]:
    """The best piece for each order of indices that transpose, trace and skew can reach."""
    best: dict[tuple[tuple[int, ...], bool], Piece] = {}
    while pieces:
        piece = pieces.pop()
        key = piece.indices, piece.uses_epsilon
        if key in best and best[key] <= piece:
            continue
        best[key] = piece
        if len(piece.indices) >= 2:
            first, second, *rest = piece.indices
            if first == second:
                pieces.append(piece.inside("trace", rest))
            else:
                pieces.append(piece.inside("transpose", (second, first, *rest)))
        if len(epsilon) == 2 and not piece.uses_epsilon and epsilon & set(piece.indices[:1]):
            pieces.append(piece.inside("skew", (*epsilon - {piece.indices[0]}, *piece.indices[1:])))
    return list(best.values())


def _product(factors: Sequence[Piece]) -> Piece:
    if len(factors) == 1:
        return factors[0]
    ordered = sorted(factors, key=lambda f: ([p for p in f.places if p != _FIRST], f.text))
    # An outer product does not commute.
    tensors = iter(sorted((f for f in factors if f.indices), key=lambda factor: factor.indices))
    ordered = [next(tensors) if factor.indices else factor for factor in ordered]
    texts = []
    for (text, indices), equal in itertools.groupby(ordered, lambda f: (f.operand, f.indices)):
        power = len(list(equal))
        texts.append(text if power == 1 or indices else f"{text}**{power}")
    return Piece(
        sum(factor.awkwardness for factor in factors),
        tuple(place for factor in ordered for place in factor.places),
        "*".join(texts) or "1",
        tuple(index for factor in ordered for index in factor.indices),
        infix=True,
    )
