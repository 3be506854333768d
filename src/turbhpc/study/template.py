"""Write a study as TOML, with each key's description as its comment."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from turbhpc.study.model import Study

_HEADING = "# A turbhpc study. Any key may be left out, and `--set KEY=VALUE` overrides one.\n"


def render(study: Study) -> str:
    """Text that loads to the same study."""
    return "\n".join([_HEADING, *_table(study, prefix="")]) + "\n"


def _table(section: BaseModel, prefix: str) -> Iterator[str]:
    values = section.model_dump(mode="json")
    inner = {name: value for name, value in section if isinstance(value, BaseModel)}
    for name, field in type(section).model_fields.items():
        if name in inner:
            continue
        choices = ", ".join(map(_toml, _choices(field.annotation)))
        yield from _comment(f"{field.description}{f' Choices: {choices}.' if choices else ''}")
        # TOML has no null.
        yield f"# {name} =" if values[name] is None else f"{name} = {_toml(values[name])}"
    for name, table in inner.items():
        yield from ("", *_comment(table.__doc__ or ""), f"[{prefix}{name}]")
        yield from _table(table, f"{prefix}{name}.")


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(" ".join(text.split()), 98)]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{_toml(key)} = {_toml(item)}" for key, item in value.items() if item is not None)
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if isinstance(value, float) and abs(value) >= 1e4 and float(f"{value:.1e}") == value:
        return f"{value:.1e}"
    return json.dumps(value, ensure_ascii=False)
