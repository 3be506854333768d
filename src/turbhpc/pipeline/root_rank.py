"""A root on a rank of its own, so that collecting and fitting never hold the solver up."""

import atexit
import sys
from typing import Any

from turbhpc.errors import InputError, TurbhpcError
from turbhpc.grid.domain import Domain
from turbhpc.parallel import Channel, Ranks
from turbhpc.pipeline.analyses import build_analyses
from turbhpc.pipeline.recorder import Recorder, Shares
from turbhpc.results.result import Result
from turbhpc.study import Study

# Set on the leading worker. A script calls split() and attach() with no object between them.
_channels: list[Channel] = []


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
    """Stands on the leading worker for the Recorder on the root's rank."""

    def __init__(self, domain: Domain, study: Study) -> None:
        self._channel = _channels[-1]
        self._ask("open", (domain, study))

    def collect(self, shares: Shares) -> None:
        self._channel.send((id(self), "collect", shares))

    def finish(self, **closing: Any) -> Result:
        return self._ask("finish", closing)

    def _ask(self, action: str, argument: Any) -> Any:
        self._channel.send((id(self), action, argument))
        answer = self._channel.receive()
        if isinstance(answer, TurbhpcError):
            raise answer
        return answer


def _dismiss(channel: Channel) -> None:
    channel.send(None)
    channel.flush()


def _serve(channel: Channel) -> None:
    recorders: dict[int, Recorder] = {}
    failures: dict[int, str] = {}
    for run, action, argument in iter(channel.receive, None):
        answer: Any = None
        try:
            if action == "open":
                domain, study = argument
                recorders[run] = Recorder(domain, study, *build_analyses(domain, study))
            elif action == "finish":
                argument["failure"] = failures.pop(run, argument["failure"])
                answer = recorders.pop(run).finish(**argument)
            elif run not in failures:
                recorders[run].collect(argument)
        except Exception as error:
            message = f"{type(error).__name__} on the root: {error}"
            answer = error if isinstance(error, TurbhpcError) else TurbhpcError(message)
        if action != "collect":
            channel.send(answer)
            channel.flush()
        elif answer is not None:
            failures[run] = str(answer)
            print(f"turbhpc: the analysis has stopped: {answer}", file=sys.stderr, flush=True)
