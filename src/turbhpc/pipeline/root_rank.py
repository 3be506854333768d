"""A root on a rank of its own, so that collecting and fitting never hold the solver up."""

import atexit
import itertools
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from turbhpc.errors import InputError, TurbhpcError
from turbhpc.grid.domain import Domain
from turbhpc.parallel import Channel, Ranks
from turbhpc.pipeline.interrupts import ignore_signals
from turbhpc.pipeline.recorder import Recorder, Shares
from turbhpc.runs.analyses import build_analyses
from turbhpc.study import Study

# Set on the leading worker. A script calls split() and attach() with no object between them.
_channels: list[Channel] = []
_run_numbers = itertools.count()
# The runs whose collecting has failed on the root, as far as this rank has heard.
_failures: dict[int, TurbhpcError] = {}


def split(comm: Any = None) -> Any:
    """Make the last rank the root, and return the communicator of the others.

    Call it before building the Dedalus distributor, and give that the result. Launch one rank
    more than the solver needs. On the root this never returns: it serves the others, then exits.
    """
    world = (Ranks.world() if comm is None else Ranks(comm)).private()
    if world.size < 2:
        raise InputError("a root on its own rank needs 2 ranks or more: launch with mpirun -n N+1")
    world.abort_on_uncaught_exception()
    root = world.size - 1
    workers = world.split(world.rank == root)
    if world.rank == root:
        _serve(Channel(world, peer=0))
        sys.exit(0)
    if workers.leads:
        _channels.append(Channel(world, peer=root))
        atexit.register(_dismiss, _channels[-1])
    return workers.comm


def has_own_rank() -> bool:
    return bool(_channels)


class RemoteRecorder:
    """Stands on the leading worker for the Recorder on the root's rank, and has its methods."""

    def __init__(self, domain: Domain, study: Study, resumed: bytes | None) -> None:
        self._channel, self._run = _channels[-1], next(_run_numbers)
        self._ask("open", domain=domain, study=study, resumed=resumed)

    def collect(self, shares: Shares) -> None:
        """It does not wait for the root, so a failure there is raised by a later call."""
        self._channel.send((self._run, "collect", {"shares": shares}))
        while self._channel.has_message():
            run, _, error = self._channel.receive()
            _failures[run] = error
        if self._run in _failures:
            raise _failures[self._run]

    def __getattr__(self, action: str) -> Callable[..., Any]:
        return partial(self._ask, action)

    def _ask(self, action: str, **arguments: Any) -> Any:
        self._channel.send((self._run, action, arguments))
        run, answered, answer = self._channel.receive()
        while answered == "collect":
            _failures[run] = answer
            run, answered, answer = self._channel.receive()
        if isinstance(answer, TurbhpcError):
            raise answer
        return answer


def _dismiss(channel: Channel) -> None:
    channel.send(None)
    channel.flush()


def _serve(channel: Channel) -> None:
    ignore_signals()
    recorders: dict[int, Recorder] = {}
    for run, action, arguments in iter(channel.receive, None):
        if action == "collect" and run in _failures:
            continue
        try:
            answer = _act(recorders, run, action, arguments)
        except Exception as error:
            message = f"{type(error).__name__} on the root: {error}"
            answer = error if isinstance(error, TurbhpcError) else TurbhpcError(message)
        if action != "collect":
            channel.send((run, action, answer))
            channel.flush()
        elif answer is not None:
            _failures[run] = answer
            channel.send((run, action, answer))


def _act(recorders: dict[int, Recorder], run: int, action: str, arguments: dict[str, Any]) -> Any:
    if action == "open":
        domain, study = arguments["domain"], arguments["study"]
        analyses, skipped = build_analyses(domain, study)
        recorders[run] = Recorder(domain, study, analyses, skipped, arguments["resumed"])
        return None
    if run in _failures and action == "state":
        raise _failures[run]
    if run in _failures and action in ("save_progress", "finish"):
        arguments["failure"] = str(_failures[run])
    recorder = recorders.pop(run) if action in ("finish", "abandon") else recorders[run]
    return getattr(recorder, action)(**arguments)
