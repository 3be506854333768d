"""The workers' side of a run. Every source feeds its frames through this."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from turbhpc.compiled import memory
from turbhpc.grid.domain import Domain
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.parallel import Ranks
from turbhpc.pipeline.checkpoint import Checkpoint
from turbhpc.pipeline.recorder import Recorder, Shares
from turbhpc.pipeline.root_rank import RemoteRecorder, has_own_rank
from turbhpc.results.result import Result
from turbhpc.runs.analyses import build_analyses
from turbhpc.study import Study

# If a merge fails, the ranks above it in the tree wait for ever, and the job must be aborted.
_MERGE_PATIENCE_SECONDS = 120.0


class Reduction:
    """Reduces frames where they are and sends the results to the root.

    `reduce` is local, and all else is collective. Call `reduce` inside `ranks.together()`, so that
    a rank that fails takes the others with it.
    """

    def __init__(
        self, domain: Domain, study: Study, ranks: Ranks, checkpoint: Checkpoint | None = None
    ) -> None:
        self.ranks = ranks
        self._shares: Shares = {}
        self._recorder: Any = None
        with ranks.together():
            analyses, skipped = build_analyses(domain, study)
            # Discovery's derivatives share their first transforms with the values that all need.
            self.analyses = dict(sorted(analyses.items(), key=lambda item: item[0] != "discovery"))
            if ranks.leads:
                resumed = checkpoint.root_state() if checkpoint else None
                self._recorder = (
                    RemoteRecorder(domain, study, resumed)
                    if has_own_rank()
                    else Recorder(domain, study, self.analyses, skipped, resumed)
                )
        self.folder: Path = self._on_root("folder")

    def reduce(self, frame: Frame, names: Collection[str]) -> None:
        """Add one piece of one instant to the named analyses."""
        for name in names:
            self._add(self._shares, (frame.stamp, name), self.analyses[name].reduce(frame))

    def deliver(self) -> None:
        """Send what was reduced to the root. Every piece of those instants must be in."""
        shares, self._shares = self._shares, {}
        with self.ranks.together(_MERGE_PATIENCE_SECONDS):
            merged = self.ranks.merge_to_leader(shares, self._merge)
            if self._recorder and merged:
                self._recorder.collect(merged)

    def root_state(self) -> bytes:
        """For a checkpoint: on the leader, all that has been delivered. Elsewhere it is empty."""
        with self.ranks.together():
            return self._recorder.state() if self._recorder else b""

    def save_progress(self, failure: Exception | None = None) -> None:
        self._on_root("save_progress", failure=failure and str(failure))

    def abandon(self) -> None:
        """Give up the folder without writing to it."""
        self._on_root("abandon")

    def finish(
        self,
        analysis_seconds: float,
        solver_seconds: float | None = None,
        failure: Exception | None = None,
        extras: dict[str, Any] | None = None,
        interruption: str | None = None,
    ) -> Result:
        """Write the run and return its result on every rank.

        After a `failure`, what was delivered is kept and the run is marked as stopped.
        `extras` are further entries for the summary. `interruption` says what cut the run short.
        """
        memory.release()
        closing = {
            "cost": {"solver_seconds": solver_seconds, "analysis_seconds": analysis_seconds},
            "failure": failure and str(failure),
            "extras": extras or {},
            "interruption": interruption,
        }
        return self._on_root("finish", **closing)

    def _on_root(self, action: str, **arguments: Any) -> Any:
        return self.ranks.on_leader(lambda: getattr(self._recorder, action)(**arguments))

    def _add(self, shares: Shares, key: tuple[Stamp, str], share: Any) -> None:
        shares[key] = self.analyses[key[1]].merge(shares[key], share) if key in shares else share

    def _merge(self, first: Shares, second: Shares) -> Shares:
        for key, share in second.items():
            self._add(first, key, share)
        return first
