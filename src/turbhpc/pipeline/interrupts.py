"""When to write a checkpoint and when to stop: signals and the clock, agreed among the ranks."""

import signal
import threading
import time
import weakref
from types import FrameType
from typing import NamedTuple

import numpy as np

from turbhpc.parallel import Ranks
from turbhpc.study.checkpoint import CheckpointSettings

SIGNALS = (signal.SIGTERM, signal.SIGUSR1)

_watches: "weakref.WeakSet[Watch]" = weakref.WeakSet()


class Orders(NamedTuple):
    save: bool
    stop: str | None
    """The reason to stop, if there is one."""


class Watch:
    """Notes SIGTERM and SIGUSR1 until it is closed. A script's own handlers are left alone."""

    def __init__(self, settings: CheckpointSettings) -> None:
        self._settings = settings
        self._began = self._saved_at = time.monotonic()
        self.heard = 0
        _watches.add(self)
        _swap_handlers(signal.SIG_DFL, _note)

    def poll(self, ranks: Ranks) -> Orders:
        """Collective. A signal to any one rank is enough."""
        now, budget = time.monotonic(), self._settings.wall_time
        spent = budget is not None and now - self._began >= budget
        due = now - self._saved_at >= self._settings.every
        heard, spent, due = ranks.max(np.array([self.heard, spent, due]))
        if heard:
            return Orders(True, signal.Signals(int(heard)).name)
        if spent:
            return Orders(True, f"the wall-time budget of {budget:g} s")
        return Orders(bool(due), None)

    def restart_interval(self) -> None:
        self._saved_at = time.monotonic()

    def close(self) -> None:
        _watches.discard(self)
        if not _watches:
            _swap_handlers(_note, signal.SIG_DFL)


def _note(number: int, frame: FrameType | None) -> None:
    if not _watches:  # The last one was dropped without being closed.
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    for watch in _watches:
        watch.heard = number


def _swap_handlers(old: "signal._HANDLER", new: "signal._HANDLER") -> None:
    if threading.current_thread() is threading.main_thread():
        for number in SIGNALS:
            if signal.getsignal(number) == old:
                signal.signal(number, new)


def ignore_signals() -> None:
    """For a rank that the others dismiss once their checkpoint is written."""
    _swap_handlers(signal.SIG_DFL, signal.SIG_IGN)
