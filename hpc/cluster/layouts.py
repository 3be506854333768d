"""The blocks that Dedalus gives each rank for the convection paper's two grids."""

import math

import numpy as np

from turbhpc.cases.mesh import choose_mesh


def blocks(grid, ranks, shape=None):
    """Each rank's box of `shape`, by default the grid. Trailing ranks get fewer points, or none."""
    mesh, shape = choose_mesh(grid, ranks), shape or grid
    boxes = []
    for place in np.ndindex(*mesh):
        box = [range(shape[0])]
        for at, parts, size in zip(place, mesh, shape[1:], strict=True):
            each = math.ceil(size / parts)
            box.append(range(min(at * each, size), min((at + 1) * each, size)))
        boxes.append(tuple(box) if all(box) else (range(0),) * len(shape))
    return boxes
