"""Build a study from a TOML file or a built-in name, `--set` assignments and keyword options."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from turbhpc.errors import InputError, suggestion
from turbhpc.study.model import Study

BUILT_IN = Path(__file__).parent / "builtin"

StudySource = Study | str | os.PathLike[str] | None


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_study(
    source: StudySource = None,
    assignments: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
) -> Study:
    """Later arguments win. `assignments` are KEY=VALUE texts; option keys may be dotted too."""
    values = source.model_dump(exclude_unset=True) if isinstance(source, Study) else _read(source)
    for key, value in [*map(_parse_assignment, assignments), *(options or {}).items()]:
        _assign(values, key.split("."), value)
    try:
        return Study.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(error)) from None


def _read(source: str | os.PathLike[str] | None) -> dict[str, Any]:
    if source is None:
        return {}
    path = BUILT_IN / f"{source}.toml" if source in built_in_names() else Path(source)
    if not path.exists():
        names = ", ".join(built_in_names())
        raise InputError(f"no study file '{source}'; the built-in studies are {names}")
    return read_toml(path)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read '{path}' as UTF-8 text: {error}") from None
    if not text.strip():
        raise InputError(f"'{path}' is empty")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # repr shows what an editor hides, such as a no-break space.
        lines = text.split("\n")
        shown = "".join(f": {lines[int(n) - 1]!r}" for n in re.findall(r"line (\d+)", str(error)))
        raise InputError(f"'{path}' is not TOML: {error}{shown}") from None


def _parse_assignment(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise InputError(f"--set needs KEY=VALUE, not '{text}'")
    for spelling in (value, f"[{value}]"):
        try:
            return key, tomllib.loads(f"value = {spelling}")["value"]
        except tomllib.TOMLDecodeError:
            continue
    return key, value  # The shell has removed the quotes around a text.


def _assign(table: dict[str, Any], path: Sequence[str], value: Any) -> None:
    key = path[0]
    if len(path) > 1:
        value = {".".join(path[1:]): value}
    if not isinstance(value, Mapping):
        table[key] = os.fspath(value) if isinstance(value, os.PathLike) else value
        return
    if not isinstance(table.get(key), dict):
        table[key] = {}
    for inner_key, inner_value in value.items():
        _assign(table[key], str(inner_key).split("."), inner_value)


def _explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        keys = list(_keys(Study))
        last = key.rpartition(".")[2]
        in_another_table = [valid for valid in keys if valid.rpartition(".")[2] == last]
        return f"unknown setting '{key}'{suggestion(key, in_another_table or keys)}"
    message = problem["msg"].removeprefix("Value error, ")
    given = "" if isinstance(problem["input"], dict) else f" = {problem['input']!r}"
    return f"bad setting {key}{given}: {message}"


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        if isinstance(field.default, BaseModel):
            yield from _keys(type(field.default), f"{prefix}{name}.")
