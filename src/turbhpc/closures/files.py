"""Model files: arrays in the safetensors format, and a card in JSON. Neither is ever executed."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError

from turbhpc.closures.interface import Closure
from turbhpc.closures.profiles import Profile
from turbhpc.closures.registry import find_closure
from turbhpc.errors import InputError, require
from turbhpc.storage.folder import replacing
from turbhpc.subgrid.filters import CellKind, Filter
from turbhpc.subgrid.samples import Samples, table_name

FORMAT = 1
MODELS = "models"
SUFFIX = ".safetensors"


class Units(BaseModel):
    """Data carries no units, so beside the user's label we keep its typical sizes."""

    label: str
    velocity: float
    density: float | None
    widths: list[tuple[float, float]]
    """Along each axis, the narrowest and widest cell."""


class Card(BaseModel):
    """Everything about a model but its arrays."""

    format: int = FORMAT
    closure: str
    """Its name for --model."""
    field: str | None
    filter: CellKind
    width: int
    favre: bool
    axes: list[str]
    walls: list[int]
    stencil: int
    density: bool
    inputs: dict[str, int]
    """The fields that it reads beside the velocity, with their ranks."""
    units: Units
    input_profile: Profile
    target_profile: Profile
    table: str
    """The fingerprint of the samples that it was made from."""
    split: str
    seed: int
    samples: int
    seconds: float = 0.0
    finished: bool = False
    facts: dict[str, Any] = {}
    checksum: str = ""
    entry: dict[str, Any] | None = None
    """Its scores on that table's held-out samples."""
    details: dict[str, Any] | None = None

    @property
    def table_name(self) -> str:
        return table_name(Filter(self.filter, self.width), self.favre)

    @property
    def file_name(self) -> str:
        """An unfinished model never takes the place of a finished one."""
        parts = [self.closure, self.table_name, *[f"flux-{self.field}"] * bool(self.field)]
        parts += ["random"] * (self.split == "random") + ["unfinished"] * (not self.finished)
        return re.sub(r"[^\w.=-]", "-", "_".join(parts)) + SUFFIX


class Model(NamedTuple):
    closure: Closure
    card: Card


def fingerprint(samples: Samples, held_out: float) -> str:
    """Tells a table from that of another run. Rows hold sums of many values, so a few will do."""
    dataset = samples.rows.dataset
    rows = dataset[:: max(1, len(dataset) // 256)].tobytes()
    return hashlib.sha256(f"{len(dataset)} {dataset.dtype} {held_out}".encode() + rows).hexdigest()


def save_model(folder: Path, model: Model) -> Path:
    facts, arrays = model.closure.state()
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    card = model.card.model_copy(update={"facts": facts, "checksum": _checksum(arrays)})
    content = require("safetensors.numpy", "learn").save(
        arrays, {"turbhpc": card.model_dump_json()}
    )
    path = folder / card.file_name
    try:
        folder.mkdir(exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write '{path}': {error.strerror}") from None
    return path


def read_card(path: Path) -> Card:
    with _opened(path) as file:
        return _card(path, file)


def load_model(path: Path | str, plugins: Sequence[str] = ()) -> Model:
    path = Path(path)
    with _opened(path) as file:
        card, names = _card(path, file), file.keys()
        arrays = {name: file.get_tensor(name) for name in names}
    if _checksum(arrays) != card.checksum:
        raise InputError(f"the weights in '{path}' are damaged; copy it again or train again")
    return Model(find_closure(card.closure, plugins).restore(card.facts, arrays), card)


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if not path.is_file():
        near = sorted([*path.glob(f"*{SUFFIX}"), *path.glob(f"{MODELS}/*{SUFFIX}")])
        hint = f"it holds {', '.join(map(str, near))}" if near else "training writes RUN/models/"
        raise InputError(f"'{path}' is not a model file; {hint}")
    safetensors = require("safetensors", "learn")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            yield file
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"cannot read '{path}' as safetensors ({error}); pickles are never loaded"
        ) from None


def _card(path: Path, file: Any) -> Card:
    try:
        values = json.loads((file.metadata() or {})["turbhpc"])
        if values["format"] > FORMAT:
            raise InputError(f"'{path}' has format {values['format']}; we read up to {FORMAT}")
        return Card.model_validate(values)
    except (KeyError, TypeError, ValueError, ValidationError):
        raise InputError(
            f"'{path}' holds no valid description of a model; `turbhpc closure train` writes one"
        ) from None
