"""Choose Dedalus's process mesh."""

import math
from collections.abc import Sequence

Mesh = tuple[int, ...]


def choose_mesh(grid: Sequence[int], ranks: int) -> Mesh:
    """The mesh that leaves the fewest ranks idle and, among those, has the smallest blocks."""
    if len(grid) == 2:
        return (ranks,)
    # Where all else is equal the first one wins, and (ranks, 1) needs one transpose, not two.
    meshes = [(ranks // q, q) for q in range(1, ranks + 1) if ranks % q == 0]
    return min(
        meshes, key=lambda mesh: (-sum(busy_ranks(grid, mesh)), sum(largest_shares(grid, mesh)))
    )


def busy_ranks(grid: Sequence[int], mesh: Mesh) -> tuple[int, int]:
    """How many ranks hold coefficients, and how many hold grid points."""
    modes, points = (
        math.prod(
            math.ceil(size / _block(size, parts)) for size, parts in zip(sizes, mesh, strict=True)
        )
        for sizes in _split_sizes(grid)
    )
    return modes, points


def largest_shares(grid: Sequence[int], mesh: Mesh) -> list[float]:
    """The fullest rank's fraction of the coefficients, and its fraction of the grid."""
    return [math.prod(map(_block, sizes, mesh)) / math.prod(sizes) for sizes in _split_sizes(grid)]


def largest_block(grid: Sequence[int], mesh: Mesh) -> tuple[int, ...]:
    return (grid[0], *map(_block, grid[1:], mesh))


def _split_sizes(grid: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
    """Dedalus splits the periodic axes' pairs of modes, and the points of every axis but x."""
    return [size // 2 for size in grid[:-1]], grid[1:]


def _block(size: int, parts: int) -> int:
    return math.ceil(size / parts)
