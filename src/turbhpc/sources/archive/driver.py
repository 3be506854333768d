"""Feed an archive to the analyses in rounds, so that memory does not grow with its length."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from turbhpc.errors import stopped_by
from turbhpc.grid.axes import DEALIAS
from turbhpc.grid.domain import Box, Domain, whole
from turbhpc.grid.frames import RING, Frame, Stamp, ring_positions
from turbhpc.parallel import Ranks
from turbhpc.pipeline.reduction import Reduction
from turbhpc.progress import Progress
from turbhpc.results.result import Result
from turbhpc.runs.analyses import Analysis
from turbhpc.sources.archive.archive import Archive
from turbhpc.sources.archive.block import ReadBlock, cut_along
from turbhpc.sources.archive.catalog import Catalog, kept
from turbhpc.storage.folder import claim_folder
from turbhpc.study import Study

OCCASIONAL_FRAMES = 32
FRAMES_PER_ROUND = 16
# Arrays on the fine grid that discovery holds for each component: derivatives, rates and partials.
_FINE_ARRAYS = 8


def analyse_archive(
    open_catalogs: Callable[[], Sequence[Catalog]], study: Study, ranks: Ranks, talk: bool = False
) -> Result:
    """Run the study's analyses. Collective; `talk` adds progress to the notes that it prints."""
    started = time.perf_counter()
    with ExitStack() as cleanup, threadpool_limits(1):  # Ranks fill the cores already.
        cleanup.callback(kept.cache_clear)
        with ranks.together():
            archive = Archive(open_catalogs(), study.data, study.fields, study.start)
            archive.verify(range(ranks.rank, len(archive.stamps), ranks.size))
        folder = ranks.on_leader(lambda: _claim(study, cleanup))
        study = study.model_copy(update={"output": str(folder)})
        return _reduce(archive, study, ranks, talk, started)


def _claim(study: Study, cleanup: ExitStack) -> Path:
    """Create the run's folder, and arrange to remove it if nothing is ever written there."""
    existed = study.output is not None and Path(study.output).exists()
    folder = claim_folder(study.output, study.overwrite)
    if not existed:
        cleanup.callback(_remove_if_empty, folder)
    return folder


def _remove_if_empty(folder: Path) -> None:
    if not any(folder.iterdir()):
        folder.rmdir()


def _reduce(archive: Archive, study: Study, ranks: Ranks, talk: bool, started: float) -> Result:
    stamps = archive.stamps
    domain, slabs = plan_slabs(archive.domain, archive.slowest_axis, study.data.memory)
    notes = archive.notes + _slab_note(archive, slabs)
    reduction = Reduction(domain, study, ranks)
    schedule = Schedule(stamps, reduction.analyses)
    progress = Progress(ranks, len(stamps))
    for line in [_title(domain, stamps, ranks)] * talk + [f"Note: {note}." for note in notes]:
        progress.say(line)
    feeder = _Feeder(archive, domain, schedule, reduction)
    failure, last = None, None
    try:
        for work in rounds(schedule.frames, slabs, ranks.size):
            with ranks.together():
                for frames, slab in work[ranks.rank :: ranks.size]:
                    feeder.feed(frames, slab)
            reduction.deliver()
            last = stamps[work[-1][0][-1]]
            if talk:
                progress.update(last.number + 1, f"t = {last.time:g}")
    except Exception as error:
        if last is None:
            reduction.abandon()
            raise
        failure = error
    extras = {"data": {"notes": notes, "slabs": len(slabs)}}
    result = reduction.finish(time.perf_counter() - started, failure=failure, extras=extras)
    if failure is not None:
        raise stopped_by(failure, result.folder) from failure
    return result


def bytes_per_point(domain: Domain) -> float:
    return 8 * len(domain.components) * (RING + _FINE_ARRAYS * DEALIAS**domain.dimension)


def plan_slabs(domain: Domain, along: int, gigabytes: float) -> tuple[Domain, list[Box]]:
    """The pieces of one frame, and the domain as they see it. The ranks play no part in this."""
    box, size = whole(domain.shape), domain.shape[along]
    per_point = bytes_per_point(domain)
    planes = int(gigabytes * 2**30 / (per_point * math.prod(domain.shape) / size))
    if planes >= size:
        return domain, [box]
    thickness = 2 ** int(math.log2(max(planes, 1)))  # So that filters' blocks are not split.
    cuts = (range(first, min(first + thickness, size)) for first in range(0, size, thickness))
    return cut_along(domain, [along]), [(*box[:along], cut, *box[along + 1 :]) for cut in cuts]


def rounds(
    frames: Sequence[int], slabs: Sequence[Box], size: int
) -> Iterator[list[tuple[Sequence[int], Box]]]:
    """Lists of work, each of whole instants, for `size` ranks to take in turn."""
    runs = size // math.gcd(size, len(slabs)) if len(slabs) < 4 * size else 1
    for first in range(0, len(frames), runs * FRAMES_PER_ROUND):
        batch = frames[first : first + runs * FRAMES_PER_ROUND]
        length = -(-len(batch) // runs)
        yield [
            (batch[at : at + length], slab) for at in range(0, len(batch), length) for slab in slabs
        ]


class Schedule:
    """Which analyses take which frames, and with which neighbours in time."""

    def __init__(self, stamps: Sequence[Stamp], analyses: Mapping[str, Analysis]) -> None:
        self.stamps = stamps
        self.names: dict[int, list[str]] = {}
        self.rings: dict[int, list[int]] = {}
        groups = itertools.groupby(stamps, lambda stamp: stamp.series)
        series = [[stamp.number for stamp in group] for _, group in groups]
        # As in situ, the dense analyses share the cadence of the first.
        cadence = next((each.every for each in analyses.values() if each.dense), None)
        for numbers in series:
            taken = numbers[::cadence]
            for position, number in enumerate(taken):
                self.rings[number] = [taken[at] for at in ring_positions(position, len(taken))]
        for name, analysis in analyses.items():
            chosen = (
                list(self.rings) if analysis.dense else _occasional(len(stamps), analysis.every)
            )
            for number in chosen:
                self.names.setdefault(number, []).append(name)
        self.frames = sorted(self.names)


def _occasional(count: int, every: int | None) -> list[int]:
    if every:
        return list(range(0, count, every))
    return np.linspace(0, count - 1, min(count, OCCASIONAL_FRAMES)).round().astype(int).tolist()


class _Feeder:
    """Reduces runs of frames. A block is read once, and kept while it is in the ring."""

    def __init__(
        self, archive: Archive, domain: Domain, schedule: Schedule, reduction: Reduction
    ) -> None:
        self._archive, self._domain = archive, domain
        self._schedule, self._reduction = schedule, reduction
        self._blocks: dict[tuple[int, Box], ReadBlock] = {}

    def feed(self, frames: Sequence[int], slab: Box) -> None:
        stamps = self._schedule.stamps
        for frame in frames:
            near = self._schedule.rings.get(frame, [])
            blocks = {other: self._block(other, slab) for other in [frame, *near]}
            self._blocks = {(other, slab): block for other, block in blocks.items()}
            ring = [(stamps[other].time, blocks[other]) for other in near]
            names = self._schedule.names[frame]
            self._reduction.reduce(Frame(stamps[frame], blocks[frame], ring), names)

    def _block(self, frame: int, slab: Box) -> ReadBlock:
        read = partial(self._archive.read, frame)
        return self._blocks.get((frame, slab)) or ReadBlock(self._domain, read, slab)


def _slab_note(archive: Archive, slabs: Sequence[Box]) -> list[str]:
    axis = archive.domain.axes[archive.slowest_axis]
    if len(slabs) == 1 or axis.fine is axis:
        return []
    return [
        f"frames are cut into {len(slabs)} slabs, so derivatives along {axis.name} are local, "
        "not spectral; a larger data.memory would keep them whole"
    ]


def _title(domain: Domain, stamps: Sequence[Stamp], ranks: Ranks) -> str:
    fields = ", ".join(field.name for field in domain.fields)
    frames = f"{len(stamps)} frames" if len(stamps) > 1 else "1 frame"
    on = f"{ranks.size} ranks" if ranks.size > 1 else "1 rank"
    return f"Reading {fields}: {frames} of {'x'.join(map(str, domain.shape))} on {on}."
