"""Means and covariances on each plane, from pieces of it."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from turbhpc.grid.domain import Box, Component, Factor
from turbhpc.grid.frames import Frame
from turbhpc.grid.lagrange import Array
from turbhpc.meanfield.layout import Layout

# So many values of neighbouring levels share a line of the processor's cache.
_LEVELS_AT_ONCE = 8


class Plane(NamedTuple):
    """Part of one plane. Its products are about its own means, so an offset costs no digits."""

    area: float
    means: Array
    products: Array

    def joined(self, other: "Plane") -> "Plane":
        area, shift = self.area + other.area, other.means - self.means
        between = self.area * other.area / area * np.outer(shift, shift)
        means = self.means + other.area / area * shift
        return Plane(area, means, self.products + other.products + between)


class Profiles(NamedTuple):
    """For the carried fields a and b, with <> the covariance on a plane: arrays [a, b, level]."""

    moment: Array
    """<a, b>"""
    rate: Array
    """<a, dt(b)>"""
    advection: Array
    """<a, u@grad(b)>"""
    laplacian: Array
    """<a, lap(b)>"""
    pressure: Array
    """<a, the pressure's gradient along b>, or 0 if b is the scalar."""
    gradients: Array
    """The sum over k of <d_k a, d_k b>."""
    production: Array
    """<a, the vertical velocity> times the slope of b's mean: the mean's part in the advection."""
    mean: Array
    """b's mean, for any a."""


def measure_planes(frame: Frame, layout: Layout) -> dict[int, Plane]:
    """The piece's part of each plane that it touches."""
    quantities, box = _quantities(frame, layout), frame.block.fine_box
    if not quantities[0].size:
        return {}
    areas, levels = _areas(layout, box), box[layout.vertical]
    quantities = [np.moveaxis(values, layout.vertical, 0) for values in quantities]
    planes = {}
    for first in range(0, len(levels), _LEVELS_AT_ONCE):
        some = slice(first, first + _LEVELS_AT_ONCE)
        stacked = np.stack([values[some].reshape(-1, len(areas)) for values in quantities], axis=1)
        for level, values in zip(levels[some], stacked, strict=True):
            means = values @ areas / areas.sum()
            values -= means[:, None]
            planes[level] = Plane(float(areas.sum()), means, (values * areas) @ values.T)
    return planes


def profiles_of(planes: Sequence[Plane], layout: Layout) -> Profiles:
    """From whole planes, in order."""
    count, dimension = len(layout.carried), layout.domain.dimension
    means = np.stack([plane.means for plane in planes], axis=-1).reshape(-1, count, len(planes))
    covariances = np.stack([plane.products / plane.area for plane in planes], axis=-1)
    covariances = covariances.reshape(len(means), count, *means.shape)
    moment, rate, advection, laplacian, pressure = covariances[0, :, :5].swapaxes(0, 1)
    gradients = np.einsum("kakbz->abz", covariances[-dimension:, :, -dimension:])
    production = moment[:, layout.vertical, None] * means[layout.vertical - dimension]
    mean = np.broadcast_to(means[0], moment.shape)
    return Profiles(moment, rate, advection, laplacian, pressure, gradients, production, mean)


def _quantities(frame: Frame, layout: Layout) -> list[Array]:
    """For each carried field: its value, rate, advection, Laplacian, pressure force and slopes."""
    units = np.eye(layout.domain.dimension, dtype=int)
    still, steps = (0,) * len(units), [tuple(step) for step in units.tolist()]
    twice = [tuple(step) for step in (2 * units).tolist()]

    def derivatives(parts: list[Component], orders: list[tuple[int, ...]]) -> list[list[Array]]:
        return [frame.fine([Factor(part, each) for each in orders]) for part in parts]

    carried = layout.carried
    spatial = derivatives(carried, [still, *steps, *twice])
    [forces] = derivatives([Component(layout.pressure)], steps)
    rates = frame.fine([Factor(part, still, 1) for part in carried])
    values, *slopes = list(zip(*spatial, strict=True))[: 1 + len(steps)]
    advection = [
        reduce(np.add, map(np.multiply, values, along)) for along in zip(*slopes, strict=True)
    ]
    laplacians = [reduce(np.add, each[-len(twice) :]) for each in spatial]
    forces += [np.zeros_like(values[0])] * bool(layout.scalar)
    return [
        part for kind in (values, rates, advection, laplacians, forces, *slopes) for part in kind
    ]


def _areas(layout: Layout, box: Box) -> Array:
    widths = [
        axis.fine.spacing[cells.start : cells.stop]
        for along, (axis, cells) in enumerate(zip(layout.domain.axes, box, strict=True))
        if along != layout.vertical
    ]
    return reduce(np.multiply.outer, widths).ravel()
