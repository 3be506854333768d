"""Plain lines of progress, which read as well in a job's log as on a terminal."""

import sys
import time
from collections.abc import Callable

from turbhpc.parallel import Ranks

_SHORTEST_PAUSE, _LONGEST_PAUSE = 5.0, 600.0


class Progress:
    """Reports from the leading rank, less often as a run gets long. It never communicates."""

    def __init__(
        self, ranks: Ranks, total: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._speaks, self._total, self._clock = ranks.leads, total, clock
        self._began = self._reported_at = clock()
        self._reported = 0.0

    def begin_at(self, done: float) -> None:
        """For resumed work: what was done before says nothing about the pace."""
        self._reported, self._reported_at = done, self._clock()

    def say(self, text: str) -> None:
        if self._speaks:
            print(text, file=sys.stderr, flush=True)

    def update(self, done: float, text: str) -> None:
        """If a line is due, print `text` with the time left at the pace since the last line."""
        now = self._clock()
        pause = min(max((now - self._began) / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        if now - self._reported_at < pause or not self._reported < done < self._total:
            return
        left = (self._total - done) * (now - self._reported_at) / (done - self._reported)
        self.say(f"{done / self._total:4.0%}  {text}  about {_duration(left)} left")
        self._reported, self._reported_at = done, now


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
