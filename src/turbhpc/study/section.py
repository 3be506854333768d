"""What all the sections of a study have in common."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict

T = TypeVar("T")


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


Several = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
"""A list, where one value may stand for a list of one."""


class Section(BaseModel):
    """A table of a study. Each key's docstring is its comment in `turbhpc init`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
