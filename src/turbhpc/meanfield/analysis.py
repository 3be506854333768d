"""The mean-field analysis: covariances on planes from every rank, averaged in time on the root."""

from typing import Any

import h5py
import numpy as np

from turbhpc.errors import InputError
from turbhpc.grid.domain import Domain
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.meanfield.findings import findings
from turbhpc.meanfield.fitting import check_terms
from turbhpc.meanfield.layout import choose_layout
from turbhpc.meanfield.planes import Plane, Profiles, measure_planes, profiles_of
from turbhpc.meanfield.record import MOST_STRETCHES, Recording
from turbhpc.study import Study

Share = dict[int, Plane]


class MeanFieldAnalysis:
    dense = True  # The moments' rates of change are measured, so that the budgets can be checked.

    def __init__(self, domain: Domain, study: Study) -> None:
        self.every = study.discovery.every
        self._layout = layout = choose_layout(domain, study)
        check_terms(layout, study.meanfield)
        self._recording = Recording()
        each = len(Profiles._fields) * len(layout.carried) ** 2 * layout.levels.size
        self.most_bytes = 8 * MOST_STRETCHES * each

    def reduce(self, frame: Frame) -> Share:
        return measure_planes(frame, self._layout)

    def merge(self, first: Share, second: Share) -> Share:
        both = first.keys() & second.keys()
        return first | second | {level: first[level].joined(second[level]) for level in both}

    def collect(self, stamp: Stamp, reduced: Share) -> None:
        profiles = profiles_of([reduced[level] for level in sorted(reduced)], self._layout)
        if not np.isfinite(profiles).all():
            raise InputError(f"the mean-field moments are not finite at t = {stamp.time:g}")
        self._recording.add(stamp.time, profiles)

    def save(self, group: h5py.Group) -> None:
        self._recording.save(group)

    def state(self) -> Any:
        return self._recording.state()

    def restore(self, state: Any) -> None:
        self._recording.restore(state)

    @staticmethod
    def summarise(group: h5py.Group, domain: Domain, study: Study, summary: dict[str, Any]) -> None:
        summary["meanfield"] = findings(group, choose_layout(domain, study), study, strict=False)
        summary["notes"] += [
            "`turbhpc closure meanfield RUN` prints the mean-field budgets and closures.",
            *summary["meanfield"]["notes"],
        ]
