"""A sample for every grid cell of a running simulation, the cells beside walls included."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from turbhpc.compiled.memory import reusable
from turbhpc.coupling.spectral import Spectral
from turbhpc.grid.axes import Axis, TabulatedAxis, apply_matrix
from turbhpc.grid.domain import Component, Domain, box_shape
from turbhpc.grid.lagrange import Array, lagrange_weights
from turbhpc.parallel import Exchange
from turbhpc.subgrid.derivatives import derivative_column, derivative_orders
from turbhpc.subgrid.filters import Filter
from turbhpc.subgrid.roles import Roles
from turbhpc.subgrid.samples import Samples
from turbhpc.subgrid.stencils import cell_geometry, inner_cells

# Values beyond a wall come from the parabola through this many cells.
_NEAREST = 3


def stack_order(domain: Domain, roles: Roles) -> list[Component]:
    """The arrays of a state: the velocity, the scalars, the other inputs and the density."""
    names = (roles.velocity, *roles.scalars, *roles.inputs, roles.density)
    return [part for name in names for part in domain.components if part.field == name]


@dataclass(frozen=True)
class Columns:
    """Stands for a structured array of samples. Interleaving the columns would cost a copy."""

    columns: dict[str, Array]

    @cached_property
    def dtype(self) -> np.dtype:
        return np.dtype([(name, c.dtype, c.shape[1:]) for name, c in self.columns.items()])

    def __len__(self) -> int:
        return len(self.columns["width"])

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.columns[key]
        if isinstance(key, slice) and key.indices(len(self)) == (0, len(self), 1):
            return self
        return Columns({name: column[key] for name, column in self.columns.items()})


class Cells:
    """Describes this rank's cells, in C order, with exact derivatives up to the given order.

    A stencil that crosses a wall gets mirror images of the cells inside, with extrapolated values.
    That assumes no wall condition, and makes a central difference one-sided.
    """

    def __init__(
        self,
        grid: Spectral,
        domain: Domain,
        roles: Roles,
        filter: Filter,
        stencil: int,
        derivatives: int,
    ) -> None:
        self._grid, self._stencil, self._derivatives = grid, stencil, derivatives
        self._labels = filter, False, roles, domain
        self._order = stack_order(domain, roles)
        self._box = box = grid.cells()
        self.count = math.prod(box_shape(box))
        inner_cells(domain, stencil)
        margin, walled = stencil // 2, domain.axes[-1]
        wanted = [range(cells.start - margin, cells.stop + margin) for cells in box]
        self._ghosts = None
        if grid.walls and self.count:
            wanted[-1], self._ghosts = _extrapolation(walled, wanted[-1], margin)
        stack, nothing = range(len(self._order)), (range(0),) * (1 + len(box))
        self._exchange = Exchange(
            grid.ranks,
            (len(stack), *grid.shape),
            grid.ranks.allgather((stack, *box)),
            grid.ranks.allgather((stack, *wanted) if self.count else nothing),
        )
        self._geometry = self._describe_geometry(domain.axes, filter)

    def _describe_geometry(self, axes: Sequence[Axis], filter: Filter) -> dict[str, Array]:
        index, margin = np.indices(box_shape(self._box)).reshape(len(axes), -1), self._stencil // 2
        parts = []
        for axis, cells, at in zip(axes, self._box, index, strict=True):
            shift = 0 if axis.periodic else margin
            cells = range(cells.start + shift, cells.stop + shift)
            part = cell_geometry(_mirrored(axis, shift), cells, self._stencil, filter)
            part["anchor"] -= shift * filter.width
            parts.append({name: values[at] for name, values in part.items()})
        return {
            name: np.moveaxis(np.stack([part[name].T for part in parts]), -1, 0)
            for name in parts[0]
        }

    def samples(self, state: Array) -> Samples | None:
        """From a stack of coefficients in `stack_order`. None on an empty rank. Collective."""
        roles, d = self._labels[2], len(self._box)
        stacks = self._with_derivatives(state)
        values = self._grid.values(np.concatenate(stacks))
        around = self._exchange(values[: len(state)])
        if not self.count:
            return None
        if self._ghosts is not None:
            around = apply_matrix(self._ghosts, around, d)
        # Samples run along the last axis in memory, where the copies are long.
        windows = sliding_window_view(around, box_shape(self._box), tuple(range(1, d + 1)))
        room = reusable(len(state), self._stencil**d, self.count)
        room.reshape(windows.shape)[...] = windows
        columns, flat = dict(self._geometry), values.reshape(len(values), -1)
        ranks = dict(self._labels[3].fields)
        for name in (roles.velocity, *roles.scalars, *roles.inputs):
            first = self._order.index(Component(name, (0,) * ranks[name]))
            own = room[first : first + d ** ranks[name]]
            own = own.reshape(*[d] * ranks[name], *[self._stencil] * d, -1)
            column = "velocity" if name == roles.velocity else f"stencil:{name}"
            columns[column] = np.moveaxis(own, -1, 0)
        if roles.density:
            columns["density"] = flat[len(state) - 1]
        first = len(state)
        for order, stack in enumerate(stacks[1:], 1):
            slopes = flat[first : first + len(stack)].reshape(
                -1, d + len(roles.scalars), self.count
            )
            first += len(stack)
            columns[derivative_column(order, None)] = slopes[:, :d].T
            for n, name in enumerate(roles.scalars):
                columns[derivative_column(order, name)] = slopes[:, d + n].T
        return Samples(Columns(columns), *self._labels)

    def _with_derivatives(self, state: Array) -> list[Array]:
        """The state, then for each order a stack of the transported arrays' derivatives."""
        d = len(self._box)
        found, stacks = {(0,) * d: state[: d + len(self._labels[2].scalars)]}, [state]
        for order in range(1, self._derivatives + 1):
            for orders in derivative_orders(d, order):
                along = next(axis for axis, count in enumerate(orders) if count)
                lower = tuple(count - (axis == along) for axis, count in enumerate(orders))
                found[orders] = self._grid.derivative(found[lower], along)
            stacks.append(np.concatenate([found[o] for o in derivative_orders(d, order)]))
        return stacks


def _mirrored(axis: Axis, margin: int) -> Axis:
    """The axis with that many images of its points beyond each wall."""
    if not margin:
        return axis
    points, back = axis.points, axis.points[::-1]
    below, above = 2 * axis.start - back[-margin:], 2 * axis.stop - back[:margin]
    return TabulatedAxis.through(axis.name, np.concatenate([below, points, above]))


def _extrapolation(axis: Axis, wanted: range, margin: int) -> tuple[range, Array]:
    """The cells to fetch, and the matrix from their values to those of the wanted cells."""
    points, size = _mirrored(axis, margin).points, axis.size
    matrix = np.eye(len(points), size, -margin)
    for rows, columns in (
        (slice(0, margin), slice(0, _NEAREST)),
        (slice(size + margin, None), slice(size - _NEAREST, None)),
    ):
        matrix[rows, columns] = lagrange_weights(axis.points[columns], points[rows])
    matrix = matrix[wanted.start + margin : wanted.stop + margin]
    used = np.flatnonzero(matrix.any(axis=0))
    return range(used[0], used[-1] + 1), matrix[:, used[0] : used[-1] + 1]
