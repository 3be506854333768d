"""One subroutine in the making: its arguments, which are columns of samples, and its statements."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from turbhpc.closures.export.source import array, mentions, table
from turbhpc.closures.files import Model
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.derivatives import derivative_column, derivative_orders
from turbhpc.subgrid.moments import Pair, stress_pairs
from turbhpc.subgrid.samples import Samples


class Argument(NamedTuple):
    name: str
    column: str
    shape: tuple[object, ...]
    rank: int
    """The column's leading axes, which Fortran puts last."""
    meaning: str

    @property
    def declaration(self) -> str:
        return array(self.name, self.shape)

    def values(self, samples: Samples) -> Array:
        """A row for each sample, in Fortran's order."""
        leading = range(1, 1 + self.rank)
        moved = np.moveaxis(samples[self.column], leading, range(-self.rank, 0))
        return moved.reshape(len(samples), -1, order="F")


class Routine:
    """Its statements read the arguments that they need, and set `result`."""

    def __init__(self, model: Model, endings: Mapping[str, str], number: int) -> None:
        self.model, self.field, self._endings = model, model.card.field, endings
        self.dimension, self.margin = len(model.card.axes), model.card.stencil // 2
        self.name = "subgrid_" + ("stress" if self.field is None else f"flux_{endings[self.field]}")
        self.result = "stress" if self.field is None else "flux"
        self.description: list[str] = []
        self.tables: list[str] = []
        self.locals: list[str] = []
        self.body: list[str] = []
        self.helpers: dict[str, str] = {}
        self._number = number

    @property
    def size(self) -> int:
        return len(self.pairs)

    @property
    def pairs(self) -> list[Pair]:
        """For each result, a component of the velocity and one of the carried field, from 1."""
        pairs = stress_pairs(self.dimension) if self.field is None else []
        return [(i + 1, j + 1) for i, j in pairs or [(i, 0) for i in range(self.dimension)]]

    def components(self, field: str | None) -> int:
        return self.dimension ** self._rank(field)

    def _rank(self, field: str | None) -> int:
        return 1 if field is None else self.model.card.inputs[field]

    def stencil(self, field: str | None) -> str:
        return "velocity" if field is None else f"field_{self._endings[field]}"

    def derivative(self, field: str | None, order: int) -> str:
        return f"d{order}_{self.stencil(field)}"

    def local(self, name: str, *shape: object) -> str:
        self.locals.append(array(name, shape))
        return name

    def table(self, name: str, values: Array) -> str:
        name = f"{name}_{self._number}"
        self.tables += table(name, values)
        return name

    @property
    def arguments(self) -> list[Argument]:
        """Only those that are read, or compilers would warn of the others."""
        d, card, span = self.dimension, self.model.card, f"-{self.margin}:{self.margin}"
        possible = []
        for field in (None, *card.inputs):
            rank, what = self._rank(field), "the velocity" if field is None else f"'{field}'"
            column = "velocity" if field is None else f"stencil:{field}"
            shape, meaning = (span,) * d + (d,) * rank, f"{what} in the cell and its neighbours"
            possible.append(Argument(self.stencil(field), column, shape, rank, meaning))
            for order in range(1, self.model.closure.needs.derivatives + 1):
                each = derivative_orders(d, order)
                along = ("".join(map(str.__mul__, card.axes, orders)) for orders in each)
                possible.append(
                    Argument(
                        self.derivative(field, order),
                        derivative_column(order, field),
                        (len(each), *(d,) * rank),
                        rank,
                        f"the derivatives of {what} along {', '.join(along)}",
                    )
                )
        possible += [
            Argument("density", "density", (), 0, "the cell's density"),
            Argument("offsets", "offsets", (span, d), 1, "the cells' centres, less the middle one"),
            Argument("widths", "width", (d,), 0, "the cell's width along each axis"),
        ]
        return [argument for argument in possible if mentions(argument.name, self.body)]
