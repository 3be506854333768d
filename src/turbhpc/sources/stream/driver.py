"""Feed a stream's steps to the analyses. Each rank reads and keeps only its own slabs."""

import itertools
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

from turbhpc.errors import stopped_by
from turbhpc.grid.domain import Box, Domain, whole
from turbhpc.grid.frames import Frame, FrameRing, Stamp
from turbhpc.parallel import Ranks
from turbhpc.pipeline.interrupts import Watch
from turbhpc.pipeline.reduction import Reduction
from turbhpc.progress import Progress
from turbhpc.results.result import Result
from turbhpc.sources.archive.archive import Archive
from turbhpc.sources.archive.block import ReadBlock
from turbhpc.sources.archive.driver import OCCASIONAL_FRAMES, plan_slabs
from turbhpc.sources.stream.connection import Connection
from turbhpc.sources.stream.sequence import Steps
from turbhpc.study import Study

_LONGEST_STRIDE = 16


def analyse_stream(study: Study, ranks: Ranks) -> Result:
    """Analyse the stream `study.stream.name` until its writer closes it. Collective."""
    say = Progress(ranks, math.inf).say
    say(f"Waiting up to {study.stream.open_timeout:g} s for the stream '{study.stream.name}'.")
    failure = interruption = None
    # The stream is closed before the fitting, so that the writer does not wait for that.
    with closing(Connection(study, ranks)) as connection, ExitStack() as cleanup:
        steps = Steps(connection, study, ranks)
        frames = iter(steps)
        first = next(frames)
        feeder = _Feeder(first[1], study, ranks)
        say("\n".join([feeder.title, *(f"Note: {note}." for note in feeder.notes)]))
        watch = cleanup.enter_context(closing(Watch(study.checkpoint)))
        try:
            for stamp, archive in itertools.chain([first], frames):
                feeder.take(stamp, archive, connection)
                if stamp.number >= 8 and stamp.number.bit_count() == 1:
                    say(f"{stamp.number} frames, t = {stamp.time:g}")
                if interruption := watch.poll(ranks).stop:
                    break
        except Exception as error:
            failure = error
    if steps.dropped:
        say(f"Note: the writer dropped {steps.dropped} steps, and no window spans those gaps.")
    return feeder.finish(failure, steps.dropped, interruption)


def share_slabs(
    domain: Domain, along: int, gigabytes: float, size: int
) -> tuple[Domain, list[list[Box]]]:
    """The domain as an archive's slabs would see it, and the slabs of each of `size` ranks.

    Further cuts go along an axis whose derivatives are local anyway, so they change no result.
    """
    domain, slabs = plan_slabs(domain, along, gigabytes)
    local = [i for i in (along, *range(domain.dimension)) if domain.axes[i].fine is domain.axes[i]]
    if local:
        box, cut = whole(domain.shape), local[0]
        count = min(domain.shape[cut], size * math.ceil(len(slabs) / size))
        slabs = [(*box[:cut], cells, *box[cut + 1 :]) for cells in _split(domain.shape[cut], count)]
    return domain, [slabs[part.start : part.stop] for part in _split(len(slabs), size)]


def _split(length: int, parts: int) -> list[range]:
    edges = (length * part // parts for part in range(parts + 1))
    return list(itertools.starmap(range, itertools.pairwise(edges)))


class _Feeder:
    """Occasional analyses read during a step. Dense ones work on copies, a few steps late."""

    def __init__(self, archive: Archive, study: Study, ranks: Ranks) -> None:
        self._ranks = ranks
        self._domain, shares = share_slabs(
            archive.domain, archive.slowest_axis, study.data.memory, ranks.size
        )
        self._rings = {slab: FrameRing() for slab in shares[ranks.rank]}
        self._reduction = Reduction(self._domain, study, ranks)
        analyses = self._reduction.analyses
        self._dense = [name for name, analysis in analyses.items() if analysis.dense]
        self._cadence = analyses[self._dense[0]].every or 1 if self._dense else None
        self._due = {name: 0 for name in analyses if name not in self._dense}
        self._series = self._position = 0
        self._intact = True
        self._seconds = 0.0
        fields = ", ".join(field.name for field in self._domain.fields)
        busy = sum(map(bool, shares))
        grid = "x".join(map(str, self._domain.shape))
        self.title = f"Reading {fields} on {grid} points, with {busy} of {ranks.size} ranks."
        self.notes = list(archive.notes)
        if self._domain != archive.domain:
            self.notes.append(
                "frames are cut into slabs, so derivatives across them are local, not spectral; "
                "a larger data.memory would keep them whole"
            )
        elif busy == 1 < ranks.size:
            self.notes.append(
                "every axis is spectral and a frame fits in data.memory, so one rank takes it "
                "whole; a smaller data.memory would share it"
            )

    def take(self, stamp: Stamp, archive: Archive, connection: Connection) -> None:
        started = time.perf_counter()
        if stamp.series != self._series:
            self._end_series()
            self._series, self._position = stamp.series, 0
        dense = self._cadence and self._position % self._cadence == 0
        occasional = self._occasional(stamp.number)
        blocks = [ReadBlock(self._domain, partial(archive.read, 0), box) for box in self._rings]
        with self._ranks.together():
            for block in blocks if dense else ():
                for component in self._domain.components:
                    block.hold(component)
        self._reduce([Frame(stamp, block) for block in blocks], occasional)
        connection.release()
        if dense:
            rings = zip(self._rings.values(), blocks, strict=True)
            self._reduce([f for ring, block in rings for f in ring.push(stamp, block)], self._dense)
        self._position += 1
        self._seconds += time.perf_counter() - started

    def finish(self, failure: Exception | None, dropped: int, interruption: str | None) -> Result:
        """Write the run. After a failure, raise it once what was reduced is safe."""
        try:
            if self._intact:
                self._end_series()
        except Exception as error:
            failure = failure or error
        facts = {"notes": self.notes, "series": self._series + 1, "dropped_steps": dropped}
        result = self._reduction.finish(self._seconds, None, failure, {"data": facts}, interruption)
        if failure is not None:
            raise stopped_by(failure, result.folder) from failure
        return result

    def _occasional(self, number: int) -> list[str]:
        """As many frames as a short archive would give, and then gradually fewer."""
        names = [name for name, due in self._due.items() if number >= due]
        stride = min(1 + number // OCCASIONAL_FRAMES, _LONGEST_STRIDE)
        for name in names:
            self._due[name] = number + (self._reduction.analyses[name].every or stride)
        return names

    def _end_series(self) -> None:
        self._reduce([f for ring in self._rings.values() for f in ring.drain()], self._dense)

    def _reduce(self, frames: list[Frame], names: Sequence[str]) -> None:
        self._intact = False  # If this fails, only some pieces of an instant will be in.
        with self._ranks.together():
            while frames:  # A frame holds its derivatives, so each is let go in turn.
                self._reduction.reduce(frames.pop(0), names)
        self._reduction.deliver()
        self._intact = True
