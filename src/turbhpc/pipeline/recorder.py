"""The root's side of a run: collect what the ranks reduced, and write the run's folder."""

import math
import time
from typing import Any

from turbhpc.grid.domain import Domain
from turbhpc.grid.frames import Stamp
from turbhpc.pipeline.analyses import Analysis
from turbhpc.pipeline.summarise import summarise_run
from turbhpc.results.folder import claim_folder, new_run_file
from turbhpc.results.result import Result
from turbhpc.study import Study

Shares = dict[tuple[Stamp, str], Any]
"""Reduced data by instant and analysis."""

# A job that is killed loses at most this much of its analysis.
SAVE_EVERY_SECONDS = 600


class Recorder:
    def __init__(
        self, domain: Domain, study: Study, analyses: dict[str, Analysis], skipped: dict[str, str]
    ) -> None:
        self._domain, self._study = domain, study
        self._analyses, self._skipped = analyses, skipped
        self._folder = claim_folder(study.output, study.overwrite)
        self._frames = 0
        self._latest: Stamp | None = None
        self._saved_at = time.monotonic()

    def collect(self, shares: Shares) -> None:
        for stamp, name in sorted(shares, key=lambda key: key[0].number):
            self._analyses[name].collect(stamp, shares[stamp, name])
            if self._latest is None or stamp.number > self._latest.number:
                self._frames += 1
                self._latest = stamp
        if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self._save({"status": "unfinished", "cost": {}})

    def finish(self, cost: dict[str, Any], failure: str | None, extras: dict[str, Any]) -> Result:
        status = {"status": "stopped", "error": failure} if failure else {"status": "complete"}
        self._save({**status, "cost": cost, **extras})
        result = summarise_run(self._folder)
        if self._study.closure.train and "subgrid" in self._analyses and not failure:
            from turbhpc.closures.runs import train_at_end

            result = train_at_end(self._folder)
        return result

    def _save(self, facts: dict[str, Any]) -> None:
        frame_bytes = 8 * math.prod(self._domain.shape) * len(self._domain.components)
        facts["cost"] = {**facts["cost"], "bytes_avoided": self._frames * frame_bytes}
        facts |= {"frames": self._frames, "skipped": self._skipped}
        with new_run_file(self._folder, self._domain, self._study, facts) as file:
            for name, analysis in self._analyses.items():
                analysis.save(file.create_group(name))
        self._saved_at = time.monotonic()
