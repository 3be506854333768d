"""An in-memory Block, and ways to cut a grid into pieces."""

import itertools
from dataclasses import dataclass

import numpy as np

from turbhpc.grid.domain import Box, Domain, box_slices, whole


@dataclass
class ArrayBlock:
    """One piece of `arrays`, which map each Component to its values on the whole grid."""

    domain: Domain
    arrays: dict
    box: Box = None
    fine_box: Box = None

    def __post_init__(self):
        self.box = self.box or whole(self.domain.shape)
        self.fine_box = self.fine_box or whole(self.domain.fine_shape)

    def stored(self, component):
        return self.arrays[component]

    def evaluate(self, stored, orders):
        part = box_slices(self.fine_box)
        return [np.ascontiguousarray(self._refine(stored, order)[part]) for order in orders]

    def fetch(self, component, box, fine=False):
        values = self.arrays[component]
        if fine:
            values = self._refine(values, (0,) * values.ndim)
        cells = [np.arange(r.start, r.stop) % n for r, n in zip(box, values.shape, strict=True)]
        return values[np.ix_(*cells)]

    def _refine(self, values, orders):
        values = values.astype(float)
        for along, (axis, order) in enumerate(zip(self.domain.axes, orders, strict=True)):
            values = axis.refine(values, along, order)
        return values


def tilings(domain):
    """Lists of (box, fine_box) that tile the grid: whole, then uneven, thin and empty pieces."""

    def cut(shape, axes):
        edges = [
            [0, 1, 1, size // 3 + 1, size] if along in axes else [0, size]
            for along, size in enumerate(shape)
        ]
        return itertools.product(*([range(a, b) for a, b in itertools.pairwise(e)] for e in edges))

    last = domain.dimension - 1
    for axes in dict.fromkeys([(), (0,), (last,), tuple(range(max(last - 1, 0), last + 1))]):
        yield list(zip(cut(domain.shape, axes), cut(domain.fine_shape, axes), strict=True))
