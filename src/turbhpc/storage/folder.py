"""A run's folder and its files, each of which is replaced whole or not at all."""

import io
import itertools
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py

from turbhpc.errors import InputError, TurbhpcError
from turbhpc.grid.domain import Domain
from turbhpc.storage.lock import LOCK_FILE, check_unlocked, written_by_another
from turbhpc.study import Study
from turbhpc.version import __version__

FORMAT = 1
RUN_FILE = "run.h5"
SUMMARY_FILE = "summary.json"
REPORT_FILE = "report.html"
COMPARISON_FILE = "closures.json"
CHECKPOINT_FILE = "checkpoint.bin"

# What a job leaves if it is killed before it has saved anything.
_DEBRIS = {LOCK_FILE, f"{RUN_FILE}.part", f"{CHECKPOINT_FILE}.part"}
_RECORDED_PACKAGES = ("numpy", "scipy", "numba", "h5py", "mpi4py", "dedalus", "adios2")


def check_free(output: str | None, overwrite: bool) -> None:
    """Refuse a folder that already holds something, unless asked to overwrite."""
    if output is None:
        return
    folder = Path(output)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"the output '{folder}' is a file; choose a folder with -o or output=")
    check_unlocked(folder)
    if folder.exists() and not overwrite and {path.name for path in folder.iterdir()} - _DEBRIS:
        resumable = (folder / CHECKPOINT_FILE).exists()
        raise InputError(
            f"the folder '{folder}' is not empty; choose another with -o or output=, "
            f"{'continue its run with --resume or resume=True, ' * resumable}"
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
            tempfile.TemporaryFile(dir=folder).close()  # Fail now, not after days of simulation.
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
    try:
        yield partial_name(path)
        put_in_place(path)
    finally:
        partial_name(path).unlink(missing_ok=True)


def partial_name(path: Path) -> Path:
    return path.with_name(f"{path.name}.part")


def put_in_place(path: Path) -> None:
    """The data reaches the disk first, or a node that crashes could leave the name on nothing."""
    with open(partial_name(path), "rb") as file:
        os.fsync(file.fileno())
    partial_name(path).replace(path)


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    try:
        with replacing(path) as partial:
            yield partial
    except OSError as error:
        raise TurbhpcError(f"cannot write '{path}': {error.strerror}") from None


def write_file(path: Path, content: str | bytes) -> None:
    """Text goes as UTF-8. A file's name that is in no encoding gets question marks."""
    with _writing(path) as partial:
        partial.write_bytes(
            content.encode(errors="replace") if isinstance(content, str) else content
        )


@contextmanager
def new_run_file(
    folder: Path, domain: Domain, study: Study, facts: dict[str, Any]
) -> Iterator[h5py.File]:
    loaded = (name for name in _RECORDED_PACKAGES if name in sys.modules)
    versions = {name: getattr(sys.modules[name], "__version__", "") for name in loaded}
    image = io.BytesIO()  # HDF5 does not recover from a write that fails, as on a full disk.
    with h5py.File(image, "w") as file:
        file.attrs["format"] = FORMAT
        file["domain"] = json.dumps(domain.describe())
        file["study"] = study.model_dump_json()
        file["facts"] = json.dumps(facts)
        file["versions"] = json.dumps({"turbhpc": __version__, **versions})
        yield file
    with _writing(folder / RUN_FILE) as path:
        path.write_bytes(image.getbuffer())
        (folder / SUMMARY_FILE).unlink(missing_ok=True)  # They describe the file being replaced.
        with suppress(OSError):
            (folder / REPORT_FILE).unlink()


@contextmanager
def open_run_file(folder: Path) -> Iterator[tuple[h5py.File, Domain, Any, dict[str, Any]]]:
    """Yield the open file, its domain, its study as plain data, and the facts about the run."""
    path = folder / RUN_FILE
    if not path.is_file():
        if written_by_another(folder):
            raise InputError(f"the job that is writing to '{folder}' has not saved anything yet")
        raise InputError(f"'{folder}' is not a run: it holds no {RUN_FILE}")
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        raise InputError(f"'{path}' is damaged: {error}") from None
    with file:
        check_format(path, file.attrs.get("format"))
        domain, study, facts = (json.loads(file[key][()]) for key in ("domain", "study", "facts"))
        yield file, Domain.from_description(domain), study, facts


def write_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    """Unless another job is writing the run: the summary is then that job's to write."""
    if written_by_another(folder):
        return
    write_file(folder / SUMMARY_FILE, json.dumps(summary, indent=1, allow_nan=False) + "\n")


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / SUMMARY_FILE
    try:
        summary = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read '{path}' ({error}); if the folder holds a {RUN_FILE}, "
            "`turbhpc discover` writes the summary again"
        ) from None
    check_format(path, summary.get("format"))
    return summary


def check_format(path: Path, number: int | None, newest: int = FORMAT) -> None:
    if number is None:
        raise InputError(f"'{path}' was not written by turbhpc: it has no format number")
    if number > newest:
        raise InputError(f"'{path}' has format {number}; this turbhpc reads up to {newest}")
