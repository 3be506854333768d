"""The root's side of a run: collect what the ranks reduced, and write the run's folder."""

import math
import time
from pathlib import Path
from typing import Any

from turbhpc.errors import TurbhpcError, warn
from turbhpc.grid.domain import Domain
from turbhpc.grid.frames import Stamp
from turbhpc.pipeline.packing import pack, unpack
from turbhpc.results.result import Result
from turbhpc.runs.analyses import Analysis
from turbhpc.runs.summarise import summarise_run
from turbhpc.storage.folder import CHECKPOINT_FILE, claim_folder, new_run_file
from turbhpc.storage.lock import RunLock
from turbhpc.study import Study

Shares = dict[tuple[Stamp, str], Any]
"""Reduced data by instant and analysis."""

# A job that is killed loses at most this much of its analysis.
SAVE_EVERY_SECONDS = 600


class Recorder:
    """It holds the run's lock until `finish` or `abandon`. `resumed` is an earlier `state()`."""

    def __init__(
        self,
        domain: Domain,
        study: Study,
        analyses: dict[str, Analysis],
        skipped: dict[str, str],
        resumed: bytes | None = None,
    ) -> None:
        self._domain, self._study = domain, study
        self._analyses, self._skipped = analyses, skipped
        self._frames = 0
        self._latest: Stamp | None = None
        if resumed:
            self._restore(resumed)
        self._folder = claim_folder(study.output, study.overwrite or bool(resumed))
        self._lock = RunLock(self._folder)
        self._replaces_a_run = not resumed
        self._saved_at = time.monotonic()

    def folder(self) -> Path:
        return self._folder

    def collect(self, shares: Shares) -> None:
        for stamp, name in sorted(shares, key=lambda key: key[0].number):
            self._analyses[name].collect(stamp, shares[stamp, name])
            if self._latest is None or stamp.number > self._latest.number:
                self._frames += 1
                self._latest = stamp
        if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self.save_progress()

    def save_progress(self, failure: str | None = None) -> None:
        """A full disk need not stop the analysis: there may be room by the next time."""
        status = {"status": "stopped", "error": failure} if failure else {"status": "unfinished"}
        try:
            self._save({**status, "cost": {}})
        except TurbhpcError as error:
            warn(f"{error}; what was saved before is unchanged")

    def state(self) -> bytes:
        self._drop_older_checkpoint()
        states = {name: analysis.state() for name, analysis in self._analyses.items()}
        return pack((self._frames, self._latest, states))

    def _restore(self, state: bytes) -> None:
        self._frames, latest, states = unpack(state)
        self._latest = latest and Stamp(*latest)
        for name, analysis in self._analyses.items():
            analysis.restore(states[name])

    def finish(
        self,
        cost: dict[str, Any],
        failure: str | None,
        extras: dict[str, Any],
        interruption: str | None = None,
    ) -> Result:
        status = {"status": "complete"}
        if failure:
            status = {"status": "stopped", "error": failure}
        elif interruption:
            status = {"status": "interrupted", "interruption": interruption}
        try:
            self._save({**status, "cost": cost, **extras})
            result = summarise_run(self._folder)
            trains = self._study.closure.train and "subgrid" in self._analyses
            if trains and status["status"] == "complete":
                from turbhpc.runs.closures import train_at_end

                result = train_at_end(self._folder)
        finally:
            self._lock.release()
        return result

    def abandon(self) -> None:
        self._lock.release()

    def _drop_older_checkpoint(self) -> None:
        """One left by the run that this one overwrites would pass for this run's."""
        if self._replaces_a_run:
            (self._folder / CHECKPOINT_FILE).unlink(missing_ok=True)
            self._replaces_a_run = False

    def _save(self, facts: dict[str, Any]) -> None:
        self._saved_at = time.monotonic()
        frame_bytes = 8 * math.prod(self._domain.shape) * len(self._domain.components)
        facts["cost"] = {**facts["cost"], "bytes_avoided": self._frames * frame_bytes}
        facts |= {"frames": self._frames, "skipped": self._skipped}
        facts["latest_time"] = self._latest and self._latest.time
        with new_run_file(self._folder, self._domain, self._study, facts) as file:
            for name, analysis in self._analyses.items():
                analysis.save(file.create_group(name))
        self._drop_older_checkpoint()
