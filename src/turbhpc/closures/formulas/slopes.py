"""The factors of a formula: derivatives of the resolved fields, with lengths in cell widths."""

import math
from typing import Any

import numpy as np

from turbhpc.closures.resolved import stencil
from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.derivatives import Orders, derivative_column, derivative_orders
from turbhpc.subgrid.samples import Samples


def listed_orders(dimension: int, highest: int) -> list[Orders]:
    """The first derivatives, then the second, and so on."""
    return [each for n in range(1, highest + 1) for each in derivative_orders(dimension, n)]


def exact_slopes(samples: Samples, field: str | None, highest: int) -> Array:
    """[component, derivative, sample], from the filtered derivatives that the samples hold."""
    columns = [samples[derivative_column(n, field)] for n in range(1, highest + 1)]
    values = np.concatenate([c.reshape(len(c), -1, c.shape[-1]) for c in columns], axis=-1)
    orders = np.array(listed_orders(samples.domain.dimension, highest))
    scales = (samples["width"][:, None] ** orders).prod(axis=-1)
    return (values * scales[:, None]).transpose(1, 2, 0)


def stencil_slopes(samples: Samples, field: str | None, highest: int, size: int) -> Array:
    """The same from the polynomial through size^d coarse cells."""
    values = np.moveaxis(stencil(samples, field, size), 0, -1).astype(float, order="C")
    margin, dimension = (samples.stencil - size) // 2, samples.domain.dimension
    nodes = samples["offsets"][..., margin : margin + size] / samples["width"][..., None]
    for axis in range(dimension):
        _to_taylor(np.moveaxis(values, 1 + axis, 0), nodes[:, axis].T.copy())
        values = values[(slice(None),) * (1 + axis) + (slice(highest + 1),)]
    orders = listed_orders(dimension, highest)
    factorials = np.array([math.prod(map(math.factorial, each)) for each in orders])
    picked: Any = (slice(None), *np.transpose(orders))
    return values[picked] * factorials[:, None]


def _to_taylor(values: Array, nodes: Array) -> None:
    """Replace values along axis 0 by their interpolant's coefficients, through Newton's form."""
    count = len(nodes)
    for gap in range(1, count):
        for at in range(count - 1, gap - 1, -1):
            values[at] -= values[at - 1]
            values[at] /= nodes[at] - nodes[at - gap]
    for root in range(count - 2, -1, -1):
        for at in range(root, count - 1):
            values[at] -= nodes[root] * values[at + 1]
