"""Progress from the leading rank: a bar on a terminal, and plain lines in a job's log."""

import os
import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from turbhpc.launcher import launched
from turbhpc.parallel import Ranks

_SHORTEST_PAUSE, _LONGEST_PAUSE = 5.0, 600.0
_REDRAW_SECONDS = 0.2
_SHORTEST_BAR, _LONGEST_BAR = 10, 30
_ERASE_BELOW, _UP = "\r\x1b[J", "\x1b[A\r"
# These pass on a rank's output as it comes. srun waits for whole lines.
_LAUNCHERS = ("mpiexec", "mpirun", "prterun", "orterun")


class Progress:
    """It never communicates. In a log, it reports less often as a run gets long."""

    def __init__(
        self, ranks: Ranks, total: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._speaks, self._total, self._clock = ranks.leads, total, clock
        self._terminal = _terminal() if self._speaks else None
        self._drawn_at = clock()
        self._marks = [(self._drawn_at, 0.0)]
        self._erase: Callable[[], object] = lambda: None

    def begin_at(self, done: float) -> None:
        """For resumed work: what was done before says nothing about the pace."""
        self._marks = [(self._clock(), done)]

    def say(self, text: str) -> None:
        if self._speaks:
            self._erase()
            print(text, file=sys.stderr, flush=True)

    def update(self, done: float, text: str) -> None:
        """Show `text` with the time left, if it is time to."""
        now, (marked_at, marked) = self._clock(), self._marks[-1]
        if done >= self._total:
            self._erase()
        if not marked < done < self._total:
            return
        pause = min(max((now - self._marks[0][0]) / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        due = now - marked_at >= pause
        if self._terminal and now - self._drawn_at >= _REDRAW_SECONDS:
            self._drawn_at = now
            self._draw(self._terminal, done / self._total, self._left(now, done), text)
        elif due and not self._terminal:
            self.say(f"{done / self._total:4.0%}  {text}  {self._left(now, done)}")
        if due:
            self._marks.append((now, done))

    def _left(self, now: float, done: float) -> str:
        """At the pace of the last third of the time: steps shrink as a flow speeds up."""
        span = max((now - self._marks[0][0]) / 3, _SHORTEST_PAUSE)
        then, before = max(self._marks[:1] + [m for m in self._marks if now - m[0] >= span])
        return f"about {_duration((self._total - done) * (now - then) / (done - before))} left"

    def _draw(self, terminal: str, share: float, left: str, text: str) -> None:
        """Below the cursor, so that another's message gets a clean line and is never erased."""
        columns, tail = _columns(terminal) - 1, f"{share:4.0%}  {left:18}  {text.rstrip()}"
        size = min(max(columns - len(tail) - 3, _SHORTEST_BAR), _LONGEST_BAR)
        line = f"[{'#' * int(share * size):-<{size}}] {tail}"
        if len(line) > columns:  # At a space, since half a number would mislead.
            line = line[: columns + 1].rpartition(" ")[0]
        _write(f"{_ERASE_BELOW}\n{line}{_UP}")
        if not getattr(self._erase, "alive", False):
            self._erase = weakref.finalize(self, _write, _ERASE_BELOW)  # Also after an error.


def _write(text: str) -> None:
    with suppress(OSError):  # A terminal that has gone must not end the run.
        print(text, end="", file=sys.stderr, flush=True)


def _terminal() -> str | None:
    """The device that shows this process's stderr. Under mpiexec, that is the launcher's."""
    if os.environ.get("TERM", "dumb") == "dumb":
        return None
    with suppress(OSError, ValueError, AttributeError):
        if sys.stderr.isatty():
            return os.ttyname(sys.stderr.fileno())
        parent = os.getppid() if launched() and Path("/proc/self/fd/2").is_fifo() else 0
        while parent > 1:
            name, _, rest = Path(f"/proc/{parent}/stat").read_text().rpartition(") ")
            if name.partition("(")[2].startswith(_LAUNCHERS):
                device = str(Path(f"/proc/{parent}/fd/2").readlink())
                return device if device.startswith(("/dev/pts/", "/dev/tty")) else None
            parent = int(rest.split()[1])
    return None


def _columns(terminal: str) -> int:
    with suppress(OSError):
        descriptor = os.open(terminal, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            return os.get_terminal_size(descriptor).columns or 80
        finally:
            os.close(descriptor)
    return 80


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
