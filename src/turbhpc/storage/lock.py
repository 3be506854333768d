"""One writer for each run. The system drops the lock when its process dies, so none goes stale."""

import errno
import fcntl
import os
import socket
import time
import weakref
from contextlib import suppress
from pathlib import Path

from turbhpc.errors import InputError, warn

LOCK_FILE = "run.lock"

# A reader that asks who holds the lock takes it for a moment.
_TRIES, _PAUSE_SECONDS = 10, 0.05
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)

_held: "weakref.WeakValueDictionary[Path, RunLock]" = weakref.WeakValueDictionary()


class RunLock:
    """Held until `release`, or until it is dropped."""

    def __init__(self, folder: Path) -> None:
        self._key = folder.resolve()
        path = self._key / LOCK_FILE
        for _ in range(_TRIES):
            if (descriptor := _acquire(path)) is not None:
                break
            time.sleep(_PAUSE_SECONDS)
        else:
            raise _in_use(folder)
        self._finalise = weakref.finalize(self, _release, path, descriptor, os.getpid())
        _held[self._key] = self
        job = os.environ.get("SLURM_JOB_ID")
        owner = f"process {os.getpid()} on {socket.gethostname()}" + f", job {job}" * bool(job)
        with suppress(OSError):  # It serves only the message, and the disk may be full.
            os.ftruncate(descriptor, 0)
            os.write(descriptor, owner.encode())

    def release(self) -> None:
        if self._finalise.alive:
            del _held[self._key]
            self._finalise()


def _acquire(path: Path) -> int | None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have removed the file since we opened it.
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    except (BlockingIOError, FileNotFoundError):
        pass
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        warn(f"'{path.parent}' has no file locks, so a second job there would not be stopped")
        return descriptor
    os.close(descriptor)
    return None


def _release(path: Path, descriptor: int, owner: int) -> None:
    if os.getpid() == owner:  # Not a forked child.
        path.unlink(missing_ok=True)
    os.close(descriptor)


def written_by_another(folder: Path) -> bool:
    """Whether another process holds the run's lock."""
    if folder.resolve() in _held:
        return False
    try:
        with open(folder / LOCK_FILE, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def check_unlocked(folder: Path) -> None:
    if folder.resolve() in _held or written_by_another(folder):
        raise _in_use(folder)


def _in_use(folder: Path) -> InputError:
    if folder.resolve() in _held:
        return InputError(f"this process is still writing to '{folder}'; finish() that run first")
    owner = ""
    with suppress(OSError):
        owner = (folder / LOCK_FILE).read_text(errors="replace")
    return InputError(
        f"another job is writing to '{folder}'{f' ({owner})' if owner else ''}; "
        "wait for it, or choose another folder with -o or output="
    )
