"""Where the windows lie in space: a ladder of widths, spread evenly and jittered by a seed."""

from dataclasses import dataclass

import numpy as np

from turbhpc.errors import InputError, UnsupportedError, suggestion
from turbhpc.grid.axes import Axis, TabulatedAxis
from turbhpc.grid.domain import Domain
from turbhpc.grid.lagrange import Array
from turbhpc.projection.projector import Lattice
from turbhpc.projection.weights import fewest_points, window_weights
from turbhpc.study.discovery import DiscoverySettings

LADDER = (8, 16, 32, 64, 128)
# In 1D wide windows are cheap, and noisy derivatives of high order need them.
LINE_LADDER = (*LADDER, 256, 512)
# Windows along each further axis for every one on the first axis, where they cost most.
ACROSS = {1: (), 2: (8,), 3: (4, 4)}


@dataclass(frozen=True)
class Placement:
    """For each axis, the first point and the width of its windows, shaped as in a Lattice."""

    first: tuple[Array, ...]
    width: tuple[Array, ...]
    power: Array

    def lattice(self, domain: Domain, max_order: int) -> Lattice:
        weights = []
        for axis, first, width in zip(domain.axes, self.first, self.width, strict=True):
            power = np.broadcast_to(self.power[:, None], first.shape).ravel()
            if isinstance(axis, TabulatedAxis):
                power = np.maximum(
                    power, max_order
                )  # Or the bump's ends would leave boundary terms.
            flat = window_weights(axis, first.ravel(), width.ravel(), power, max_order)
            weights.append(flat.reshape(*first.shape, *flat.shape[1:]))
        return Lattice(tuple(weights))

    def table(self) -> dict[str, Array]:
        """`first` and `width` (window, axis) and `power` (window), in the lattice's order."""
        shape = (len(self.power), *(first.shape[1] for first in self.first[1:]))
        index = np.indices(shape).reshape(len(shape), -1)
        along = [np.zeros_like(index[0]), *index[1:]]

        def per_window(values: tuple[Array, ...]) -> Array:
            return np.stack([v[index[0], i] for v, i in zip(values, along, strict=True)], axis=1)

        return {
            "first": per_window(self.first),
            "width": per_window(self.width),
            "power": self.power[index[0]],
        }


def place_windows(
    domain: Domain, settings: DiscoverySettings, seed: int, max_order: int
) -> Placement:
    for name in settings.region:
        if name not in domain.axis_names:
            hint = suggestion(name, domain.axis_names)
            raise InputError(f"discovery.region: there is no axis '{name}'{hint}")
    random = np.random.default_rng([seed, 0])
    across = ACROSS[domain.dimension]
    count = max(4, settings.windows // int(np.prod(across)))
    firsts, widths = [], []
    for axis, per_first in zip(domain.axes, (1, *across), strict=True):
        if axis.size < fewest_points(axis, max_order):
            raise UnsupportedError(
                f"a window does not fit: it needs {fewest_points(axis, max_order)} points along "
                f"{axis.name}, and the grid has {axis.size}"
            )
        first, width = _spread(
            axis, settings, LADDER if across else LINE_LADDER, count * per_first, random
        )
        # Consecutive windows are neighbours, so each first-axis window gets a spread of them.
        firsts.append(first.reshape(per_first, count).T)
        widths.append(width.reshape(per_first, count).T)
        if firsts[1:]:
            order = random.permuted(np.indices(firsts[-1].shape)[0], axis=0)
            firsts[-1], widths[-1] = (np.take_along_axis(v[-1], order, 0) for v in (firsts, widths))
    power = random.permutation(np.resize(settings.powers, count))
    return Placement(tuple(firsts), tuple(widths), power)


def _spread(
    axis: Axis,
    settings: DiscoverySettings,
    rungs: tuple[int, ...],
    count: int,
    random: np.random.Generator,
) -> tuple[Array, Array]:
    low, high = _limits(axis, settings.region.get(axis.name))
    wraps = axis.periodic and axis.name not in settings.region
    room = axis.size if wraps else high - low
    width = np.resize(random.permutation(_ladder(axis, room, settings.widths, rungs)), count)
    fraction = (np.arange(count) + random.random(count)) / count
    if wraps:
        return (fraction * room - width / 2).astype(int) % axis.size, width
    return low + (fraction * (room - width + 1)).astype(int), width


def _limits(axis: Axis, bounds: tuple[float, float] | None) -> tuple[int, int]:
    """The first and last points that a window may touch."""
    lower, upper = bounds or (-np.inf, np.inf)
    inside = np.flatnonzero((axis.points >= lower) & (axis.points <= upper))
    if len(inside) < LADDER[0]:
        raise InputError(
            f"a window does not fit: discovery.region holds {len(inside)} points along "
            f"{axis.name}, and {LADDER[0]} are needed"
        )
    return inside[0], inside[-1]


def _ladder(axis: Axis, room: int, widths: tuple[int, ...], rungs: tuple[int, ...]) -> list[int]:
    if widths and max(widths) > room:
        raise InputError(
            f"a window does not fit: discovery.widths asks for {max(widths)} points, and along "
            f"{axis.name} there is room for {room}"
        )
    # Narrow windows suit only small grids and, on a Chebyshev axis, the boundary layers.
    narrowest = 8 if room < 32 or (room < 64 and not isinstance(axis, TabulatedAxis)) else 16
    widest = room // 2 if axis.periodic else room
    return list(widths) or [w for w in rungs if narrowest <= w <= widest] or [min(room, narrowest)]
