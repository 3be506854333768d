"""Filtered derivatives of any order, exact to the resolution of the simulation's grid."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.filters import Band
from turbhpc.subgrid.moments import Moments, moments

Orders = tuple[int, ...]
"""How often a derivative acts along each axis."""


def derivative_orders(dimension: int, order: int) -> list[Orders]:
    """The derivatives of one order, as the samples list them: xx, xy, xz, yy, yz, zz."""
    choices = itertools.combinations_with_replacement(range(dimension), order)
    return [tuple(map(axes.count, range(dimension))) for axes in choices]


def derivative_column(order: int, field: str | None) -> str:
    """The samples' column for the velocity's derivatives of one order, or for a scalar's."""
    name = "gradient" if order == 1 else f"derivative{order}"
    return name if field is None else f"{name}:{field}"


def filtered_derivatives(
    arrays: Sequence[Array],
    density: Array | None,
    bands: Sequence[Sequence[Band]],
    centres: Array,
    plain: Moments,
) -> dict[Orders, Array]:
    """Each derivative of <rho a> / <rho>, shaped (arrays, cells), with the filter held fixed.

    `bands[n][axis]` filters the n-th derivative, and `plain` holds the cells' means.
    """
    dimension, highest, count = centres.shape[1], len(bands) - 1, len(centres)
    zero = (0,) * dimension
    sums, masses = {zero: plain.sums.reshape(-1, count)}, {zero: plain.mass.ravel()}
    # The kernel shares its work along the last axis, so the orders there form one row of cells.
    stacked = _interleaved([each[-1] for each in bands])
    for leading in itertools.product(range(highest + 1), repeat=dimension - 1):
        last = range(not any(leading), highest + 1 - sum(leading))
        if not last:
            continue
        chosen = [bands[order][axis] for axis, order in enumerate(leading)]
        chosen.append(stacked if len(last) > 1 else bands[last[0]][-1])
        corners = centres.copy()
        if len(last) > 1:
            corners[:, -1] = corners[:, -1] * (highest + 1) + last[0]
        row = moments(arrays, density, (), chosen, corners, (*[1] * len(leading), len(last)))
        for at, order in enumerate(last):
            sums[*leading, order] = row.sums[..., at].reshape(-1, count)
            masses[*leading, order] = row.mass[..., at].ravel()
    # Leibniz's rule for the product of the mass and the quotient, solved for its last term.
    found: dict[Orders, Array] = {}
    for orders in sorted(sums, key=sum):
        rest = sums[orders]
        for lower, values in found.items():
            if ways := math.prod(map(math.comb, orders, lower)):
                rest = rest - ways * values * masses[tuple(np.subtract(orders, lower))]
        found[orders] = rest / masses[zero]
    return found


def _interleaved(bands: Sequence[Band]) -> Band:
    """Row r of each band in turn, padded with zeros to the columns of the last, the widest."""
    first, widest = bands[-1]
    weights = np.zeros((len(first), len(bands), widest.shape[1]))
    for number, band in enumerate(bands):
        np.put_along_axis(weights[:, number], band.columns - first[:, None], band.weights, axis=1)
    return Band(first.repeat(len(bands)), weights.reshape(-1, widest.shape[1]))
