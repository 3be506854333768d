"""Wall conditions: for each component, the simplest relation among its value, slope and 1."""

from typing import Any

import h5py
import numpy as np

from turbhpc.discovery.relations import relation_entry
from turbhpc.discovery.windows import place_windows
from turbhpc.errors import UnsupportedError
from turbhpc.grid.axes import Axis
from turbhpc.grid.domain import Component, Domain, Factor
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.grid.lagrange import Array
from turbhpc.projection.projector import Lattice, Projector
from turbhpc.study import Study
from turbhpc.study.discovery import DiscoverySettings
from turbhpc.terms import Vocabulary, component_term

MOST_FRAMES = 64
WINDOWS = 16
# Probes inside the flow, in grid points from the wall, that show how much a field varies there.
DEPTHS = (1, 2, 4, 8)
# A condition holds if the wall's scatter is below this fraction of the scatter inside.
TOLERANCE = 1e-3
FEWEST_SAMPLES = 6


class WallAnalysis:
    """The same projection as for windows, with point weights along the wall's normal."""

    dense = False
    every = None

    def __init__(self, domain: Domain, study: Study) -> None:
        self._normals = domain.walled
        if not self._normals:
            raise UnsupportedError("every axis is periodic, so there are no walls")
        self._factors = [Factor(part, (0,) * domain.dimension) for part in domain.components]
        self._projectors = [_projector(domain, normal, study.seed) for normal in self._normals]
        self._samples: list[list[Array]] = []
        self._seen, self._stride = 0, 1

    def reduce(self, frame: Frame) -> list[Array]:
        arrays = frame.fine(self._factors)
        return [projector(arrays, frame.block.fine_box) for projector in self._projectors]

    def merge(self, first: list[Array], second: list[Array]) -> list[Array]:
        return [a + b for a, b in zip(first, second, strict=True)]

    def collect(self, stamp: Stamp, reduced: list[Array]) -> None:
        if self._seen % self._stride == 0:
            self._samples.append(reduced)
        self._seen += 1
        if len(self._samples) > MOST_FRAMES:
            self._samples, self._stride = self._samples[::2], 2 * self._stride

    def save(self, group: h5py.Group) -> None:
        for place, normal in enumerate(self._normals if self._samples else []):
            group[str(normal)] = np.stack([sample[place] for sample in self._samples])

    def state(self) -> Any:
        return self._samples, self._seen, self._stride

    def restore(self, state: Any) -> None:
        self._samples, self._seen, self._stride = state

    @staticmethod
    def summarise(group: h5py.Group, domain: Domain, study: Study, summary: dict[str, Any]) -> None:
        vocabulary = Vocabulary(domain.axis_names, domain.fields)
        passive = {*study.discovery.known, *_pressures(domain, summary)}
        for key, dataset in group.items():
            normal, axis = int(key), domain.axes[int(key)]
            orders = _value_and_slope(domain, normal)
            shape = (len(dataset), len(domain.components), 2, 2, 1 + len(DEPTHS), -1)
            # The axes are frame, component, slope, wall, depth and patch.
            probes = dataset[()].reshape(shape).transpose(3, 1, 2, 4, 0, 5)
            for position, wall in zip((axis.start, axis.stop), probes, strict=True):
                for part, samples in zip(domain.components, wall, strict=True):
                    found = _condition(samples.reshape(*samples.shape[:2], -1))
                    if found and part.field not in passive:
                        names = [component_term(part, vocabulary, order).name for order in orders]
                        entry = _entry(found, [*names, "1"], f"{axis.name}={position:.12g}")
                        summary["relations"].append(entry)


def _value_and_slope(domain: Domain, normal: int) -> list[tuple[int, ...]]:
    return [tuple(n * (along == normal) for along in range(domain.dimension)) for n in (0, 1)]


def _probe_weights(axis: Axis) -> Array:
    """(wall and depth, slope, fine point)."""
    depths = np.minimum(DEPTHS, axis.size // 2)
    targets = np.r_[axis.start, axis.points[depths], axis.stop, axis.points[-1 - depths]]
    return np.stack([axis.fine.interpolation(targets, order) for order in (0, 1)], axis=1)


def _projector(domain: Domain, normal: int, seed: int) -> Projector[Component]:
    probes = _probe_weights(domain.axes[normal])
    along_wall = tuple(axis for index, axis in enumerate(domain.axes) if index != normal)
    patches: list[Array] = []
    for axis in along_wall:
        line = Domain((axis,), ())
        placement = place_windows(
            line,
            DiscoverySettings(windows=WINDOWS, widths=(min(16, axis.size - 1),)),
            seed + len(patches),
            0,
        )
        patches.append(placement.lattice(line, 0).weights[0])
    # Every probe meets every patch of the wall: windows are numbered (probe, patch).
    count = WINDOWS if patches else 1
    weights = [np.tile(patch, (len(probes), 1, 1, 1)) for patch in patches]
    weights.insert(normal, np.repeat(probes, count, axis=0)[:, None])
    orders = _value_and_slope(domain, normal)
    return Projector(
        Lattice(tuple(weights)), [((c,), o) for c in domain.components for o in orders]
    )


def _pressures(domain: Domain, summary: dict[str, Any]) -> set[str]:
    """A pressure's slope at a wall follows from the momentum equation, and is not imposed."""
    terms = {name for relation in summary["relations"] for name in relation["terms"]}
    return {
        name
        for name, _ in domain.fields
        if {f"grad({name})", f"d{domain.axis_names[0]}({name})"} & terms
        and f"dt({name})" not in terms
    }


def _condition(samples: Array) -> tuple[Array, Array, float] | None:
    """Coefficients of (value, slope, 1), their errors and the misfit, from (slope, depth, sample).

    A fixed value comes first: what then holds for the slope is a consequence, not a condition.
    """
    count = samples.shape[-1]
    if count < FEWEST_SAMPLES:
        return None
    value, slope = samples[:, 0]
    covariance = np.cov(value, slope)
    mixed = -covariance[0, 1] / covariance[1, 1] if covariance[1, 1] > 0 else 0.0
    for place, pair in enumerate(([1.0, 0.0], [0.0, 1.0], [1.0, mixed])):
        combination = np.tensordot(pair, samples, 1)
        scatter = combination.std(axis=1, ddof=1)
        floor = 1e-10 * np.abs(combination).max()
        misfit = scatter[0] / max(scatter[1:].max(), 1e-300)
        if misfit < TOLERANCE and scatter[1:].max() > floor:
            constant = -combination[0].mean()
            if abs(constant) < max(3 * scatter[0], floor):
                constant = 0.0
            slope_error = scatter[0] / slope.std() if place == 2 else 0.0
            return np.r_[pair, constant], np.r_[0, slope_error, scatter[0]] / np.sqrt(count), misfit
    return None


def _entry(found: tuple[Array, Array, float], names: list[str], wall: str) -> dict[str, Any]:
    coefficients, errors, misfit = found
    held = np.flatnonzero(coefficients)
    terms = {names[place]: float(coefficients[place]) for place in held}
    stderr = {names[place]: float(errors[place]) for place in held}
    return relation_entry(terms, float(misfit), "boundary", stderr=stderr, wall=wall)
