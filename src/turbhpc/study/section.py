"""What all the sections of a study have in common."""

import os
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

T = TypeVar("T")


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


Several = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
"""A list, where one value may stand for a list of one."""


def _as_path(text: str) -> str:
    if not text or min(text) < " ":
        raise ValueError("not a path; in TOML, one with backslashes needs 'single quotes'")
    return os.path.expanduser(text)  # noqa: PTH111  It stays text, and keeps its spelling.


PathText = Annotated[str, AfterValidator(_as_path)]
"""A path. No shell has seen one that comes from a study file, so `~` is expanded here."""


class Section(BaseModel):
    """A table of a study. Each key's docstring is its comment in `turbhpc init`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
