"""A folder that one job at a time may write."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from turbhpc.parallel import Ranks
from turbhpc.storage.folder import claim_folder
from turbhpc.storage.lock import RunLock


@contextmanager
def locked_folder(folder: Path, ranks: Ranks) -> Iterator[None]:
    """Create it if need be, and leave what it holds. Collective."""
    with ExitStack() as held:

        def lock() -> None:
            held.callback(RunLock(claim_folder(str(folder), overwrite=True)).release)

        ranks.on_leader(lock)
        yield
