"""The reader's end of an SST stream: wait for the writer, then take its steps as catalogs."""

import faulthandler
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from turbhpc.errors import InputError, TurbhpcError
from turbhpc.parallel import Ranks
from turbhpc.sources.adios_library import Layout, Session, cause
from turbhpc.sources.archive.adios_blocks import (
    Coverage,
    is_coordinate,
    own_attributes,
    stated_periodic,
    states_time_axis,
)
from turbhpc.sources.archive.catalog import Catalog, Slices, Variable
from turbhpc.sources.stream.receipts import Receipts
from turbhpc.study import Study

# The Fortran module's mark, and its count of the steps offered, which shows those it dropped.
_MARK, _COUNTER = "turbhpc_format", "turbhpc_frame"
_PARAMETERS = {
    "DataTransport": "WAN",  # With the others, the reader aborts if the writer dies during a step.
    "SpeculativePreloadMode": "OFF",  # Pushed data would block the writer if we stalled.
    "OpenTimeoutSecs": "1",
}
_POLL_SECONDS = 0.1
_STDERR = 2


class Connection:
    """Everything but reading a catalog's variables is collective."""

    def __init__(self, study: Study, ranks: Ranks) -> None:
        self.name = str(study.stream.name).removesuffix(".sst")
        self._settings, self._data, self._ranks = study.stream, study.data, ranks
        self._receipts: Receipts | None = None
        self._grid: dict[str, Variable] = {}
        self._marked = False
        self._session = self._connect()

    def next_step(self) -> tuple[int, Catalog] | None:
        """Begin the next step that holds fields: its number at the writer, and its contents.

        They can be read until `release`. None means that the writer has closed the stream.
        """
        while self._begin():
            with self._ranks.together():
                catalog = self._catalog()
                counter = catalog.variables.get(_COUNTER)
                number = int(counter.load()) if counter else self._session.current_step
            sizes = (np.prod(v.shape) for k, v in catalog.variables.items() if k not in self._grid)
            if max(sizes, default=0) > 1:
                return number, catalog
            self.release()
        return None

    def release(self) -> None:
        """Give the current step back to the writer."""
        finished = self._session.current_step + 1
        with self._ranks.together():
            self._session.end_step()
            if self._marked and self._ranks.leads:
                self._receipts = self._receipts or Receipts(self.name)
                self._receipts.write(finished)

    def close(self) -> None:
        self._session.close()
        if self._receipts:
            self._receipts.close()

    def _connect(self) -> Session:
        contact = Path(f"{self.name}.sst").absolute()
        seconds, interface = self._settings.open_timeout, self._settings.interface
        parameters = _PARAMETERS | ({"NetworkInterface": interface} if interface else {})
        deadline, stale = time.monotonic() + seconds, None
        while text := self._ranks.on_leader(partial(_await_contact, contact, stale, deadline)):
            try:
                with _exit_if_frozen(self._settings.step_timeout), self._ranks.together():
                    return Session(self.name, "SST", parameters, ranks=self._ranks)
            except InputError:
                raise
            except (RuntimeError, TurbhpcError):
                stale = text  # Left by a writer that was killed. The next one replaces it.
        found = "is there, but its writer does not answer" if stale else "did not appear"
        raise InputError(
            f"no writer opened the stream '{self.name}' within {seconds:g} s: '{contact}' {found}; "
            "start the simulation, check --stream, or raise stream.open_timeout"
        )

    def _begin(self) -> bool:
        seconds = self._settings.step_timeout
        with self._ranks.together():
            status = self._session.begin_step(seconds)
            if status == "NotReady":
                raise TurbhpcError(
                    f"the writer of '{self.name}' has sent no step for {seconds:g} s "
                    "(stream.step_timeout)"
                )
            if status == "OtherError":
                raise TurbhpcError(f"the writer of '{self.name}' has ended without closing it")
        return status == "OK"

    def _catalog(self) -> Catalog:
        attributes = self._session.attributes()
        self._marked |= _MARK in attributes
        variables = {}
        for name, layout in self._session.layouts().items():
            variables[name] = self._variable(name, layout, own_attributes(name, attributes))
            if is_coordinate(name, layout.shape, self._data):
                self._hold_points(name, variables[name])
        periodic = stated_periodic(attributes)
        return Catalog(self.name, variables | self._grid, attributes, periodic=periodic)

    def _hold_points(self, name: str, variable: Variable) -> None:
        """Keep coordinates, which a writer may send only once."""
        what = f"the points '{name}' in step {self._session.current_step} of '{self.name}'"
        try:
            points = variable.load().ravel()
        except InputError as error:
            raise InputError(f"cannot read {what}: {error}") from None
        held = self._grid.setdefault(name, Variable.holding(points))
        if not np.array_equal(held.load(), points, equal_nan=True):
            raise InputError(f"{what} have changed, and the grid must stay fixed")

    def _variable(self, name: str, layout: Layout, attributes: dict[str, Any]) -> Variable:
        session, step = self._session, self._session.current_step
        added = int(states_time_axis(layout.shape, self._data))
        coverage = cache(lambda: Coverage(layout.shape, session.blocks(name, step)))

        def check(region: Slices) -> None:
            if layout.shape:
                coverage().check(region[added:])

        def read(region: Slices) -> np.ndarray:
            assert session.current_step == step, "a step is read after its release"
            try:
                with _exit_if_frozen(self._settings.step_timeout):
                    values = session.get(name, region[added:])
            except RuntimeError as error:
                message = f"the writer of '{self.name}' has ended during a step ({cause(error)})"
                raise TurbhpcError(message) from error
            return values[None] if added else values

        return Variable((1,) * added + layout.shape, layout.dtype, read, (), attributes, check)


def _await_contact(path: Path, stale: bytes | None, deadline: float) -> bytes | None:
    """The contents of the writer's contact file, once they are new."""
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError, NotADirectoryError):
            if (text := path.read_bytes()) and text != stale:
                return text
        time.sleep(_POLL_SECONDS)
    return None


@contextmanager
def _exit_if_frozen(seconds: float) -> Iterator[None]:
    """ADIOS2 waits for a frozen writer's reply without limit, and holds the GIL meanwhile.

    No Python can run then, so all that is left is to say where we are and exit with code 1.
    """
    faulthandler.dump_traceback_later(seconds, exit=True, file=_STDERR)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
