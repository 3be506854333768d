"""For forked.py: the exchange and the reduction on the paper's two grids, at full size."""

import operator

import numpy as np
from layouts import blocks

from turbhpc.parallel import Exchange, Ranks, mpi_library

GRIDS = ((1024, 384), (128, 128, 192))
HALO = 6  # A stencil of three cells of width 4 reaches across up to six other ranks.
on_one_rank = {}


def field(grid, box):
    """A different value in every cell. Indices wrap around."""
    cells = np.ix_(*(np.array(cells, int) % size for cells, size in zip(box, grid, strict=True)))
    return np.sin(np.ravel_multi_index(cells, grid))


def project(grid, box):
    """Sums against 8 separable weights."""
    sums = field(grid, box)[None] * np.ones((8, *[1] * len(grid)))
    for cells, size in zip(box, grid, strict=True):
        weights = np.cos(np.outer(np.arange(1, 9), cells) / size)
        sums = np.einsum("wi...,wi->w...", sums, weights)
    return sums


def prepare():
    for grid in GRIDS:
        planes = ((range(i, i + 1), *map(range, grid[1:])) for i in range(grid[0]))
        on_one_rank[grid] = sum(project(grid, plane) for plane in planes)


def main():
    ranks = Ranks.world()
    for grid in GRIDS:
        owned = blocks(grid, ranks.size)
        wanted = [tuple(c and range(c.start - HALO, c.stop + HALO) for c in box) for box in owned]
        mine, around = owned[ranks.rank], wanted[ranks.rank]
        fetched = Exchange(ranks, grid, owned, wanted)(field(grid, mine))
        with ranks.together():
            assert np.array_equal(fetched, field(grid, around))
        total = ranks.merge_to_leader(project(grid, mine), operator.add)
        if ranks.leads:
            error = np.abs(total - on_one_rank[grid]).max() / np.sqrt(np.prod(grid))
            assert error < 1e-13
            empty = sum(not all(box) for box in owned)
            print(
                f"ok: {grid} on {ranks.size} ranks of {mpi_library()}, {empty} of them empty: "
                f"the exchange is exact, and sums differ from one rank's by {error:.0e}",
                flush=True,
            )
