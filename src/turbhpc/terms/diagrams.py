"""Products in index notation, and every way to contract the indices of given factors.

An index is a number. 0 and 1 are the free indices of the result, a larger number occurs twice
and is summed over, and a negative one, `~axis`, is contracted with that axis's unit vector.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turbhpc.terms.polynomials import Monomial
from turbhpc.terms.vocabulary import Vocabulary

FIRST_SUMMED = 2
IDENTITY = ""
"""The symbol of the unit matrix."""


class Shape(NamedTuple):
    """A differentiated field whose indices are not yet assigned."""

    symbol: str
    space: int
    time: int


class Atom(NamedTuple):
    """A differentiated field or a unit vector, with its own indices and its derivatives'."""

    symbol: str
    own: tuple[int, ...]
    space: tuple[int, ...] = ()
    time: int = 0


class Diagram(NamedTuple):
    """A product of atoms, and of the Levi-Civita symbol if `epsilon` holds its indices."""

    atoms: tuple[Atom, ...]
    rank: int
    complexity: int
    epsilon: tuple[int, ...] = ()


def shapes_of(monomial: Monomial, vocabulary: Vocabulary) -> tuple[Shape, ...]:
    shapes = (Shape(f.component.field, sum(f.space), f.time) for f in monomial)
    return tuple(sorted(shapes, key=lambda shape: (vocabulary.positions[shape.symbol], shape)))


def complexity_of(shapes: Sequence[Shape]) -> int:
    return sum(1 + shape.space + shape.time for shape in shapes)


def monomial_diagram(monomial: Monomial, vocabulary: Vocabulary) -> Diagram:
    """One product of components: every index lies along an axis."""
    atoms = tuple(
        Atom(
            component.field,
            tuple(~axis for axis in component.indices),
            tuple(~axis for axis, order in enumerate(space) for _ in range(order)),
            time,
        )
        for component, space, time in monomial
    )
    units = sum(len(atom.own + atom.space) for atom in atoms) if vocabulary.dimension > 1 else 0
    return Diagram(atoms, 0, complexity_of(shapes_of(monomial, vocabulary)) + units)


def contractions(
    shapes: Sequence[Shape], units: Sequence[int], rank: int, chiral: bool, vocabulary: Vocabulary
) -> Iterator[Diagram]:
    """Every tensor of `rank` made of `shapes` (equal ones adjacent) and unit vectors along `units`.

    A chiral one also holds one Levi-Civita symbol. A few may come out twice, or be zero.
    """
    slots = rank + chiral * vocabulary.dimension
    slots += sum(vocabulary.ranks[shape.symbol] + shape.space for shape in shapes)
    if len(units) <= slots and (slots - len(units)) % 2 == 0:
        yield from _Wiring(shapes, units, rank, chiral, vocabulary).diagrams()


class _Wiring:
    """Joins ports in pairs. A port is a set of interchangeable indices.

    In order, the ports are the free indices, epsilon, each shape's own indices and its
    derivatives, and the unit vectors of each axis.
    """

    def __init__(
        self,
        shapes: Sequence[Shape],
        units: Sequence[int],
        rank: int,
        chiral: bool,
        vocabulary: Vocabulary,
    ) -> None:
        self._shapes, self._rank, self._vocabulary = shapes, rank, vocabulary
        self._complexity = complexity_of(shapes) + len(units)
        self._open = [1] * rank + [chiral * vocabulary.dimension]
        self._ports: list[slice] = []
        self._twins: dict[int, tuple[slice, slice]] = {}
        for number, shape in enumerate(shapes):
            start = len(self._open)
            self._open += [1] * vocabulary.ranks[shape.symbol] + [shape.space]
            self._ports.append(slice(start, len(self._open)))
            if number and shape == shapes[number - 1]:
                twins = self._ports[-2], self._ports[-1]
                self._twins |= dict.fromkeys(range(start, len(self._open)), twins)
        self._first_unit = len(self._open)
        self._open += [units.count(axis) for axis in range(vocabulary.dimension)]
        self._sizes = list(self._open)

    def diagrams(self, wires: tuple[tuple[int, int], ...] = ()) -> Iterator[Diagram]:
        port = next((port for port, count in enumerate(self._open) if count), None)
        if port is None:
            yield self._diagram(wires)
            return
        if port >= self._first_unit:
            return
        lowest = wires[-1][1] if wires and wires[-1][0] == port else port
        self._open[port] -= 1
        for partner in range(lowest, len(self._open)):
            if self._open[partner] and self._may_join(port, partner, wires):
                self._open[partner] -= 1
                yield from self.diagrams((*wires, (port, partner)))
                self._open[partner] += 1
        self._open[port] += 1

    def _may_join(self, port: int, partner: int, wires: tuple[tuple[int, int], ...]) -> bool:
        # Equal shapes that nothing has joined yet are interchangeable: take the first.
        twins = self._twins.get(partner)
        if twins and all(self._open[ports] == self._sizes[ports] for ports in twins):
            return False
        if port != self._rank:
            return True
        # Epsilon vanishes on interchangeable indices, and turns enough unit vectors into another.
        joined = [other for first, other in wires if first == port]
        units = sum(other >= self._first_unit for other in (*joined, partner))
        return partner not in (port, *joined) and units < self._vocabulary.dimension - 1

    def _diagram(self, wires: tuple[tuple[int, int], ...]) -> Diagram:
        indices: list[list[int]] = [[] for _ in self._open]
        atoms = []
        for summed, (port, partner) in enumerate(wires, FIRST_SUMMED):
            axis = partner - self._first_unit
            if partner < self._rank:
                atoms.append(Atom(IDENTITY, (0, 1)))
            elif port < self._rank and axis >= 0:
                atoms.append(Atom(self._vocabulary.units[axis], (port,)))
            else:
                index = port if port < self._rank else ~axis if axis >= 0 else summed
                indices[port].append(index)
                indices[partner].append(index)
        for shape, ports in zip(self._shapes, self._ports, strict=True):
            *own, space = indices[ports]
            atoms.append(Atom(shape.symbol, tuple(i for (i,) in own), tuple(space), shape.time))
        return Diagram(tuple(atoms), self._rank, self._complexity, tuple(indices[self._rank]))
