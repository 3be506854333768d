"""Every isotropic, Galilean-invariant product of two derivatives with the target's dimensions.

D_k is the cell's width along axis k times the derivative along it. So a coefficient has no units,
and is the same on cells of any shape. Each product is a bilinear form in the `slopes`.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from turbhpc.closures.formulas.slopes import listed_orders
from turbhpc.closures.resolved import packed, strain
from turbhpc.grid.domain import Field
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.moments import stress_pairs
from turbhpc.terms import Vocabulary
from turbhpc.terms.diagrams import FIRST_SUMMED, IDENTITY, Atom, Diagram, Shape, contractions

_VELOCITY, _SCALAR = "u", "s"
_SUMMED = "klmn"


class Product(NamedTuple):
    name: str
    """In index notation, with {u} and {s} for the names of the velocity and the scalar."""
    form: Array
    """[component, a, b]: the weight of the velocity's slope a times the carried field's slope b."""


def eddy_name(flux: bool) -> str:
    return "Delta^2*|S|*d_i({s})" if flux else "Delta^2*|S|*dev(S)_ij"


def eddy_term(velocity: Array, scalar: Array | None, widths: Array) -> Array:
    """[component, sample]: the one term that is no product. It takes the true strain rate."""
    dimension = len(velocity)
    deviator, rate = strain(velocity[:, :dimension].transpose(2, 0, 1) / widths[:, None])
    driver = packed(deviator).T if scalar is None else scalar[0, :dimension] / widths.T
    return widths.prod(axis=1) ** (2 / dimension) * rate * driver


def evaluate(forms: Array, velocity: Array, carried: Array) -> Array:
    """[..., sample] from forms [..., a, b] and slopes [component, derivative, sample]."""
    left, right = np.nonzero(forms.reshape(-1, *forms.shape[-2:]).any(axis=0))
    count = velocity.shape[-1]
    products = velocity.reshape(-1, count)[left] * carried.reshape(-1, count)[right]
    return np.tensordot(forms[..., left, right], products, 1)


@cache
def products(dimension: int, flux: bool, highest: int) -> tuple[Product, ...]:
    """Those with derivatives up to this order, simplest first.

    Terms that others span are kept: which of them gives the shortest formula is not known yet.
    """
    vocabulary = Vocabulary(tuple("xyz"[:dimension]), (Field(_VELOCITY, 1), Field(_SCALAR)))
    distinct: dict[bytes, Product] = {}
    for first, second in sorted(itertools.product(range(1, highest + 1), repeat=2), key=sum):
        shapes = Shape(_VELOCITY, first, 0), Shape(_SCALAR if flux else _VELOCITY, second, 0)
        for diagram in sorted(contractions(shapes, (), 2 - flux, False, vocabulary), key=_mixing):
            product = _product(diagram, dimension, highest)
            distinct.setdefault(product.form.tobytes(), product)
    return tuple(distinct.values())


def _mixing(diagram: Diagram) -> int:
    """The velocity's indices that are summed. Without any, a term does not mix its components."""
    return sum(index >= FIRST_SUMMED for atom in diagram.atoms for index in atom.own)


def _product(diagram: Diagram, dimension: int, highest: int) -> Product:
    *identity, left, right = diagram.atoms
    orders = {each: at for at, each in enumerate(listed_orders(dimension, highest))}
    sizes = [dimension ** len(atom.own) * len(orders) for atom in (left, right)]
    form = np.zeros((dimension,) * diagram.rank + tuple(sizes))

    def slope(atom: Atom, axes: dict[int, int]) -> int:
        counts = tuple(map([axes[index] for index in atom.space].count, range(dimension)))
        return sum(axes[index] for index in atom.own) * len(orders) + orders[counts]

    for axes in _assignments(diagram, dimension):
        if not identity or axes[0] == axes[1]:
            form[
                *(axes[i] for i in range(diagram.rank)), slope(left, axes), slope(right, axes)
            ] += 1
    name = _spelling(diagram.atoms)
    if diagram.rank == 1:
        return Product(name, form)
    # Both factors are slopes of the velocity, so each pair of them is listed once.
    form = np.triu(form) + np.triu(form.swapaxes(2, 3), 1)
    symmetric = (form + form.swapaxes(0, 1)) / 2
    rows, columns = zip(*stress_pairs(dimension), strict=True)
    return Product(name if (symmetric == form).all() else f"sym({name})", symmetric[rows, columns])


def _assignments(diagram: Diagram, dimension: int) -> Iterator[dict[int, int]]:
    indices = sorted({index for atom in diagram.atoms for index in atom.own + atom.space})
    for axes in itertools.product(range(dimension), repeat=len(indices)):
        yield dict(zip(indices, axes, strict=True))


def _spelling(atoms: Sequence[Atom]) -> str:
    used = (index for atom in atoms for index in atom.space + atom.own if index >= FIRST_SUMMED)
    letters = dict(zip(dict.fromkeys(used), _SUMMED, strict=False)) | {0: "i", 1: "j"}

    def factor(atom: Atom) -> str:
        if atom.symbol == IDENTITY:
            return "delta_ij"
        own = "".join(f"_{letters[index]}" for index in atom.own)
        return f"D_{''.join(sorted(letters[i] for i in atom.space))}({{{atom.symbol}}}{own})"

    return "*".join(map(factor, atoms))
