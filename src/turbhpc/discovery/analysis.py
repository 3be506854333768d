"""Weak-form discovery as an analysis: project each frame, close windows on the root, then fit."""

from typing import Any

import h5py
import numpy as np

from turbhpc.discovery.impositions import Impositions
from turbhpc.discovery.library import (
    build_libraries,
    needed_integrals,
    wants_componentwise,
)
from turbhpc.discovery.profiles import tabulate
from turbhpc.discovery.rows import Rows, save_rows
from turbhpc.discovery.timeline import DURATIONS, Timeline
from turbhpc.discovery.windows import place_windows
from turbhpc.errors import InputError
from turbhpc.grid.domain import Domain, Factor
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.grid.lagrange import Array
from turbhpc.projection.projector import Projector
from turbhpc.study import Study

# Each factor is a transform for every frame and an array in memory; each integral is stored.
MOST_INTEGRALS = 20_000
# About 8 MB with their noise.
STORED_INTEGRALS = 650_000


class WindowAnalysis:
    dense = True

    def __init__(self, domain: Domain, study: Study) -> None:
        settings = study.discovery
        self._domain = domain
        self.every = settings.every
        libraries = build_libraries(domain, settings)
        Impositions.parse(
            settings, libraries.vocabulary
        )  # A mistake must not wait for the run's end.
        self._integrals = needed_integrals(libraries, wants_componentwise(domain, settings))
        if len(self._integrals) > MOST_INTEGRALS:
            raise InputError(
                f"the library is too large: it needs {len(self._integrals)} integrals for each "
                f"window, and the limit is {MOST_INTEGRALS}; lower discovery.complexity"
            )
        fitting = int(np.clip(STORED_INTEGRALS // len(self._integrals), 2400, 7200))
        max_rows = settings.max_rows or fitting
        self.most_bytes = max_rows * (12 * len(self._integrals) + 40)
        max_order = max(max(integral.space) for integral in self._integrals)
        self._placement = place_windows(domain, settings, study.seed, max_order)
        self._projector = Projector(
            self._placement.lattice(domain, max_order),
            [(integral.product, integral.space) for integral in self._integrals],
        )
        self._profiles = {
            name: tabulate(domain, name, profile) for name, profile in settings.profiles.items()
        }
        self._timeline = Timeline(
            np.array([integral.time for integral in self._integrals]),
            self._placement.table()["power"],
            settings.durations or DURATIONS,
            max_rows,
            study.seed,
        )

    def reduce(self, frame: Frame) -> Array:
        factors = self._projector.keys
        varying = [factor for factor in factors if factor.component.field not in self._profiles]
        arrays = dict(zip(varying, frame.fine(varying), strict=True))
        box = frame.block.fine_box
        for factor in set(factors) - set(varying):
            arrays[factor] = self._profile(factor, box)
        return self._projector([arrays[factor] for factor in factors], box)

    def _profile(self, factor: Factor, box: tuple[range, ...]) -> Array:
        along, values = self._profiles[factor.component.field]
        fine = self._domain.axes[along].refine(values, 0, factor.space[along])
        return fine[box[along].start : box[along].stop].reshape(-1, *[1] * (len(box) - 1 - along))

    def merge(self, first: Array, second: Array) -> Array:
        return first + second

    def collect(self, stamp: Stamp, reduced: Array) -> None:
        self._timeline.add(stamp, np.ascontiguousarray(reduced.T))

    def save(self, group: h5py.Group) -> None:
        save_rows(group, self._integrals, self._timeline.rows(), self._placement.table())

    def state(self) -> Any:
        return self._timeline.state()

    def restore(self, state: Any) -> None:
        self._timeline.restore(state)

    @staticmethod
    def summarise(group: h5py.Group, domain: Domain, study: Study, summary: dict[str, Any]) -> None:
        from turbhpc.discovery.findings import add_findings

        chosen = study.discovery.widths or study.discovery.durations
        add_findings(Rows(group, domain, None if chosen else summary.get("scales")), study, summary)
