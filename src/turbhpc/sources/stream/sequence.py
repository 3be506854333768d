"""Stamp a stream's steps. A dropped step or a jump in time ends a series."""

from collections.abc import Iterator

import numpy as np

from turbhpc.errors import InputError
from turbhpc.grid.frames import Stamp
from turbhpc.parallel import Ranks
from turbhpc.sources.archive.archive import Archive
from turbhpc.sources.archive.catalog import Catalog
from turbhpc.sources.archive.timeline import is_gap
from turbhpc.sources.stream.connection import Connection
from turbhpc.study import Study

_REMEMBERED = 32


class Steps:
    """Yields each frame as an archive of one. Whoever takes a frame releases its step."""

    def __init__(self, connection: Connection, study: Study, ranks: Ranks) -> None:
        self._connection, self._study, self._ranks = connection, study, ranks
        self.dropped = 0
        """Steps that the writer left out between those that arrived."""

    def __iter__(self) -> Iterator[tuple[Stamp, Archive]]:
        name, start = self._connection.name, self._study.start
        stamp, times, previous = None, list[float](), -1
        for number, time, archive in self._arrivals():
            missed, previous = number - previous - 1, number
            if stamp and time == stamp.time and stamp.number == 0:
                raise InputError(
                    f"two steps of '{name}' are at t = {time:g}; publish the time as 'time', "
                    "or give its variable with --coord t=NAME or the interval with --dt"
                )
            if (start is not None and time < start) or (stamp and time == stamp.time):
                self._connection.release()
                continue
            count, series = (stamp.number + 1, stamp.series) if stamp else (0, 0)
            if stamp and (missed or _jumps(times, time)):
                self.dropped += missed
                series, times = series + 1, []
            times = [*times[-_REMEMBERED:], time]
            stamp = Stamp(count, time, series, archive.stamps[0].step)
            yield stamp, archive
        if stamp is None:
            since = "" if start is None else f" from start = {start:g} on"
            raise InputError(f"the stream '{name}' was closed with no step to analyse{since}")

    def _arrivals(self) -> Iterator[tuple[int, float, Archive]]:
        study, first, time = self._study, None, 0.0
        for number, catalog in iter(self._connection.next_step, None):
            with self._ranks.together():
                if first is None:
                    first = archive = Archive([catalog], study.data, study.fields)
                else:
                    archive = _following(first, catalog, time)
                if len(archive.stamps) > 1:
                    raise InputError(
                        f"a step of '{catalog.source}' holds {len(archive.stamps)} frames; "
                        "leave t out of --axes"
                    )
                archive.verify([0])
            time = study.data.dt * number if study.data.dt else archive.stamps[0].time
            yield number, time, archive


def _following(first: Archive, catalog: Catalog, after: float) -> Archive:
    try:
        return first.following(catalog)
    except InputError as error:
        raise InputError(f"in the step after t = {after:g}, {error}") from None


def _jumps(times: list[float], time: float) -> bool:
    intervals = np.diff([*times, time])
    return time < times[-1] or is_gap(intervals, len(intervals) - 1)
