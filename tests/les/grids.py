"""Small Dedalus problems, written as a user would."""

import logging

import numpy as np

from turbhpc.sources.dedalus import library

d3 = library.load()
logging.getLogger().setLevel(logging.WARNING)


class Flow:
    """A velocity v and a dye c, in a box of side 2 pi whose last axis may have walls."""

    def __init__(self, shape, walls, comm=None, mesh=None):
        coords = d3.CartesianCoordinates(*"xyz"[-len(shape) :])
        dist = d3.Distributor(coords, comm, mesh, dtype=np.float64)
        kinds = [d3.RealFourier] * (len(shape) - 1) + [d3.ChebyshevT if walls else d3.RealFourier]
        bases = tuple(
            kind(coord, size, (0, 2 * np.pi), dealias=1.5)
            for kind, coord, size in zip(kinds, coords.coords, shape, strict=True)
        )
        self.v = dist.VectorField(coords, name="v", bases=bases)
        self.c = dist.Field(name="c", bases=bases)
        self.points = dist.local_grids(*bases)
        self.problem = d3.IVP([self.v, self.c])

    def set(self, *arrays):
        """The velocity's components, then the dye."""
        for field in (self.v, self.c):
            field.change_scales(1)
        for component, values in zip((*self.v["g"], self.c["g"]), arrays, strict=True):
            component[...] = values
        return self

    def randomise(self):
        for seed, field in enumerate((self.v, self.c)):
            field.fill_random("g", seed=seed)
        return self


def on_grid(operator):
    field = operator.evaluate().copy()
    field.change_scales(1)
    return field.allgather_data("g")
