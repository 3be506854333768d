"""All of turbhpc's MPI. The communicator is always passed in; None means one process."""

import functools
import math
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import numpy as np

from turbhpc import launcher
from turbhpc.errors import InputError, TurbhpcError, install_command, require
from turbhpc.grid.domain import Box, box_shape

T = TypeVar("T")

_POLL_SECONDS = 0.002
_MERGE_TAG = 29557


def _mpi() -> Any:
    try:
        return require("mpi4py.MPI", "mpi")
    except RuntimeError as error:  # mpi4py's wheels look for a library when they are imported.
        raise InputError(
            f"mpi4py {str(error).splitlines()[0]}; load the cluster's MPI module, "
            f"or run: {install_command('mpich')}"
        ) from error


def mpi_library() -> str:
    name, version = _mpi().get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


class Ranks:
    """A group of ranks. Every method is collective unless it says otherwise."""

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.rank
        self.size: int = 1 if comm is None else comm.size

    @classmethod
    def world(cls) -> "Ranks":
        """All the ranks of the job. Without a launcher, MPI is not even loaded."""
        if not launcher.needs_mpi():
            return cls()
        launcher.check_world(_mpi().COMM_WORLD.size, mpi_library())
        return cls(_mpi().COMM_WORLD)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def private(self) -> "Ranks":
        """The same ranks, with messages that cannot be confused with the solver's."""
        return Ranks(self.comm.Dup() if self.size > 1 else self.comm)

    def split(self, colour: int) -> "Ranks":
        return self if self.comm is None else Ranks(self.comm.Split(colour, self.rank))

    def broadcast(self, value: T) -> T:
        return value if self.size == 1 else self.comm.bcast(value)

    def allgather(self, value: T) -> list[T]:
        return [value] if self.size == 1 else self.comm.allgather(value)

    def sum(self, values: np.ndarray) -> np.ndarray:
        return self._allreduce(values, "SUM")

    def max(self, values: np.ndarray) -> np.ndarray:
        return self._allreduce(values, "MAX")

    def sum_words(self, value: int) -> int:
        """The exact sum, modulo 2^64."""
        return (value if self.size == 1 else self.comm.allreduce(value)) % 2**64

    def _allreduce(self, values: np.ndarray, operation: str) -> np.ndarray:
        result = np.array(values, dtype=float, order="C")
        if self.size > 1:
            self.comm.Allreduce(_mpi().IN_PLACE, result, getattr(_mpi(), operation))
        return result

    def merge_to_leader(self, value: T, merge: Callable[[T, T], T]) -> T | None:
        """Combine the ranks' values up a binary tree. Only the leader gets the result."""
        # mpi4py's own reduce copies every value, and lets a rank send at every level of the tree.
        distance = 1
        while distance < self.size:
            if self.rank & distance:
                self.comm.send(value, self.rank - distance, _MERGE_TAG)
                return None
            if self.rank + distance < self.size:
                value = merge(value, self.comm.recv(None, self.rank + distance, _MERGE_TAG))
            distance *= 2
        return value

    def on_leader(self, work: Callable[[], T]) -> T:
        """Run `work` on the leader, and give every rank its result or its error."""
        result: Any = None
        with self.together():
            if self.leads:
                result = work()
        return self.broadcast(result)

    @contextmanager
    def together(self, patience: float = math.inf) -> Iterator[None]:
        """If the body raises on any rank, raise on all of them.

        If the body itself communicates, the others may be stuck waiting for the rank that failed.
        That rank then gives them `patience` seconds and aborts the job.
        """
        try:
            yield
        except Exception as error:
            self._agree(error, patience)
            raise
        self._agree(None, math.inf)

    def _agree(self, error: Exception | None, patience: float) -> None:
        if self.size == 1:
            return
        first_failed = np.array([self.size if error is None else self.rank])
        request = self.comm.Iallreduce(_mpi().IN_PLACE, first_failed, _mpi().MIN)
        if error is not None and not _poll(request.Test, patience):
            traceback.print_exception(error)
            self.abort(1)
        request.Wait()
        culprit = int(first_failed[0])
        if culprit == self.size:
            return
        if error is not None and not isinstance(error, TurbhpcError):
            trace = "".join(traceback.format_exception(error))
            error = TurbhpcError(f"{type(error).__name__} on rank {self.rank}: {error}")
            error.add_note(trace)
        raise self.comm.bcast(error, root=culprit)

    def write_pieces(self, path: Path, pieces: Iterable[tuple[int, np.ndarray]]) -> None:
        """Write each rank's contiguous arrays at their byte offsets in a file that exists."""
        comm = _mpi().COMM_SELF if self.comm is None else self.comm
        # MPICH takes what comes before a colon in a path for the name of a file system.
        with chdir(path.parent):
            with self.together():
                file = _mpi().File.Open(comm, path.name, _mpi().MODE_WRONLY)
            try:
                with self.together():
                    for offset, piece in pieces:
                        file.Write_at(offset, piece)
                with self.together():
                    file.Sync()
            finally:
                with self.together():
                    file.Close()

    def abort(self, exit_code: int) -> NoReturn:
        """End the whole job from this rank alone."""
        sys.stdout.flush()
        sys.stderr.flush()
        if self.size > 1:
            self.comm.Abort(exit_code)
        sys.exit(exit_code)

    def abort_on_uncaught_exception(self) -> None:
        """Without this, a rank that dies of an exception leaves the others waiting for ever."""
        if self.size == 1:
            return
        previous = sys.excepthook

        def report_and_abort(kind: type[BaseException], error: BaseException, trace: Any) -> None:
            previous(kind, error, trace)
            self.abort(error.exit_code if isinstance(error, TurbhpcError) else 1)

        sys.excepthook = report_and_abort


class Exchange:
    """A plan that gives each rank any box of a distributed array, across thin and empty ranks.

    `owned` and `wanted` hold one box per rank. Wanted indices wrap around `shape`.
    """

    def __init__(
        self, ranks: Ranks, shape: Sequence[int], owned: Sequence[Box], wanted: Sequence[Box]
    ) -> None:
        self._ranks = ranks
        self._shape = box_shape(wanted[ranks.rank])
        self._sends = [_overlap(shape, owned[ranks.rank], box)[0] for box in wanted]
        self._receives = [_overlap(shape, box, wanted[ranks.rank])[1] for box in owned]

    def __call__(self, block: np.ndarray) -> np.ndarray:
        pieces = [block[index].ravel() for index in self._sends]
        shapes = [tuple(part.size for part in index) for index in self._receives]
        counts = [math.prod(shape) for shape in shapes]
        received = outgoing = np.concatenate(pieces)
        if self._ranks.size > 1:
            received = np.empty(sum(counts), block.dtype)
            sizes = [piece.size for piece in pieces]
            self._ranks.comm.Alltoallv([outgoing, sizes], [received, counts])
        result = np.empty(self._shape, block.dtype)
        parts = np.split(received, np.cumsum(counts)[:-1])
        for index, shape, part in zip(self._receives, shapes, parts, strict=True):
            result[index] = part.reshape(shape)
        return result


def _overlap(shape: Sequence[int], owned: Box, wanted: Box) -> tuple[Any, Any]:
    """Indices of the cells that two boxes share: within the owned one, and the wanted one."""
    if not all(map(_meet, shape, owned, wanted)):  # As with most ranks, when there are many.
        return _nowhere(len(shape))
    in_owned, in_wanted = [], []
    for size, have, want in zip(shape, owned, wanted, strict=True):
        cells = np.arange(want.start, want.stop) % size
        shared = np.flatnonzero((cells >= have.start) & (cells < have.stop))
        in_owned.append(cells[shared] - have.start)
        in_wanted.append(shared)
    return np.ix_(*in_owned), np.ix_(*in_wanted)


def _meet(size: int, have: range, want: range) -> bool:
    ahead, behind = (have.start - want.start) % size, (want.start - have.start) % size
    return bool(have and want) and (ahead < len(want) or behind < len(have))


@functools.cache
def _nowhere(dimension: int) -> tuple[Any, Any]:
    index = np.ix_(*[np.zeros(0, int)] * dimension)
    return index, index


class Channel:
    """Messages to and from one other rank, with at most `depth` of ours waiting to be read."""

    def __init__(self, ranks: Ranks, peer: int, depth: int = 16) -> None:
        self._comm, self._peer, self._depth = ranks.comm, peer, depth
        self._unread: deque[Any] = deque()

    def send(self, message: object) -> None:
        while self._unread and (len(self._unread) >= self._depth or self._unread[0].Test()):
            self._unread.popleft().Wait()
        self._unread.append(self._comm.issend(message, self._peer))

    def flush(self) -> None:
        while self._unread:
            self._unread.popleft().Wait()

    def receive(self) -> Any:
        _poll(self.has_message, math.inf)
        return self._comm.recv(source=self._peer)

    def has_message(self) -> bool:
        return self._comm.iprobe(self._peer)


def _poll(ready: Callable[[], bool], patience: float) -> bool:
    """Wait without spinning, which would take a core from the solver."""
    deadline = time.monotonic() + patience
    while not ready():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
