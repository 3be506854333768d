"""The files of a run: run.h5 and summary.json. Each is replaced whole or not at all."""

import itertools
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from turbhpc import __version__
from turbhpc.errors import InputError
from turbhpc.grid.domain import Domain
from turbhpc.study import Study

FORMAT = 1
RUN_FILE = "run.h5"
SUMMARY_FILE = "summary.json"

_RECORDED_PACKAGES = ("numpy", "scipy", "numba", "h5py", "mpi4py", "dedalus", "adios2")


def check_free(output: str | None, overwrite: bool) -> None:
    """Refuse a folder that already holds something, unless asked to overwrite."""
    if output is None:
        return
    folder = Path(output)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"the output '{folder}' is a file; choose a folder with -o or output=")
    if folder.exists() and not overwrite and any(folder.iterdir()):
        raise InputError(
            f"the folder '{folder}' is not empty; choose another with -o or output=, "
            "or replace its run with --overwrite or overwrite=True"
        )


def claim_folder(output: str | None, overwrite: bool) -> Path:
    """Create the run's folder. An earlier run there stays until the new one is written."""
    check_free(output, overwrite)
    names = (f"run-{number}" if number > 1 else "run" for number in itertools.count(1))
    if output is None and overwrite:
        output = next(names)
    while True:
        folder = Path(output or next(names)).absolute()
        try:
            folder.mkdir(parents=True, exist_ok=output is not None)
            probe = folder / f"{RUN_FILE}.part"  # Fail now, not after days of simulation.
            probe.touch()
            probe.unlink()
        except FileExistsError:
            if output is None:
                continue
            raise
        except OSError as error:
            raise InputError(f"cannot write to the folder '{folder}': {error.strerror}") from None
        return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which takes the place of `path` once it is complete."""
    partial = path.with_name(f"{path.name}.part")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_run_file(
    folder: Path, domain: Domain, study: Study, facts: dict[str, Any]
) -> Iterator[h5py.File]:
    loaded = (name for name in _RECORDED_PACKAGES if name in sys.modules)
    versions = {name: getattr(sys.modules[name], "__version__", "") for name in loaded}
    with replacing(folder / RUN_FILE) as path, h5py.File(path, "w") as file:
        file.attrs["format"] = FORMAT
        file["domain"] = json.dumps(domain.describe())
        file["study"] = study.model_dump_json()
        file["facts"] = json.dumps(facts)
        file["versions"] = json.dumps({"turbhpc": __version__, **versions})
        yield file
    (folder / SUMMARY_FILE).unlink(missing_ok=True)  # It describes the file just replaced.


@contextmanager
def open_run_file(folder: Path) -> Iterator[tuple[h5py.File, Domain, Any, dict[str, Any]]]:
    """Yield the open file, its domain, its study as plain data, and the facts about the run."""
    path = folder / RUN_FILE
    if not path.is_file():
        raise InputError(f"'{folder}' is not a run: it holds no {RUN_FILE}")
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        raise InputError(f"'{path}' is damaged: {error}") from None
    with file:
        _check_format(path, file.attrs.get("format"))
        domain, study, facts = (json.loads(file[key][()]) for key in ("domain", "study", "facts"))
        yield file, Domain.from_description(domain), study, facts


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    with replacing(folder / SUMMARY_FILE) as path:
        path.write_text(json.dumps(summary, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / SUMMARY_FILE
    try:
        summary = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read '{path}' ({error}); if the folder holds a {RUN_FILE}, "
            "`turbhpc discover` writes the summary again"
        ) from None
    _check_format(path, summary.get("format"))
    return summary


def _check_format(path: Path, number: int | None) -> None:
    if number is None:
        raise InputError(f"'{path}' was not written by turbhpc: it has no format number")
    if number > FORMAT:
        raise InputError(f"'{path}' has format {number}; this turbhpc reads up to {FORMAT}")
