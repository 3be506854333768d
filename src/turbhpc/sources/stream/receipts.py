"""Tell the Fortran module how far the reader has got, so that it can bound its own waiting."""

import subprocess
from pathlib import Path

from turbhpc.errors import InputError
from turbhpc.storage.folder import replacing


class Receipts:
    """The file NAME.ack, which holds the number of finished steps while the reader lives."""

    def __init__(self, name: str) -> None:
        self._path = Path(f"{name}.ack").absolute()
        # Its input ends when this process does, even by SIGKILL, so the writer hears at once.
        self._remover = subprocess.Popen(
            ["sh", "-c", 'trap "" TERM; read -r _; rm -f "$0"', self._path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def write(self, finished: int) -> None:
        try:
            with replacing(self._path) as partial:
                partial.write_text(f"{finished}\n")
        except OSError as error:
            raise InputError(
                f"cannot write '{self._path}' ({error.strerror}), which the writer waits for; "
                "give the stream a name in a folder that both jobs may write to"
            ) from None

    def close(self) -> None:
        self._remover.communicate()
