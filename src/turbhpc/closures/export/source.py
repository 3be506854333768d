"""Pieces of standard Fortran 2008, in free form."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from turbhpc.errors import InputError
from turbhpc.grid.lagrange import Array

_WIDTH = 100
# The standard allows 63 characters, which leaves room for prefixes and a number.
_LONGEST_NAME = 40
# And 255 continuation lines.
_VALUES_IN_A_STATEMENT = 600


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """Endings for identifiers. They differ even where Fortran, which ignores case, would not."""
    endings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        plain = ending = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:_LONGEST_NAME] or "field"
        number = 1
        while ending.lower() in map(str.lower, endings.values()):
            number += 1
            ending = f"{plain}_{number}"
        endings[name] = ending
    return endings


def comment(text: str, indent: str = "") -> list[str]:
    """Printable ASCII only, so that no text can end the comment. Leading spaces are kept."""
    printable = re.sub(r"[^ -~]", lambda match: ascii(match[0])[1:-1], text)
    hanging = " " * (2 * printable.startswith(" ") + len(printable) - len(printable.lstrip()))
    lines = textwrap.wrap(printable, _WIDTH - len(indent) - 2, subsequent_indent=hanging)
    return [f"{indent}! {line}" for line in lines] or [f"{indent}!"]


def statements(texts: Iterable[str], indent: str) -> list[str]:
    """Long ones are continued at their spaces."""
    lines = []
    for text in texts:
        parts = textwrap.wrap(
            text,
            _WIDTH - 2,
            initial_indent=indent,
            subsequent_indent=f"{indent}    ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        lines += [f"{part} &" for part in parts[:-1]] + parts[-1:]
    return lines


def real(value: float | np.floating) -> str:
    """The shortest literal that gives the value back in its own precision."""
    if not np.isfinite(value):
        raise InputError("the model holds a number that is not finite; train it again")
    return f"{value!s}_dp"


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def array(name: str, shape: Sequence[object]) -> str:
    return f"{name}({listed(shape)})" if len(shape) else name


def table(name: str, values: Array) -> Iterator[str]:
    """A vector or matrix. Compilers limit the size of a constant's constructor, but not of data."""
    yield f"real(dp) :: {array(name, values.shape)}"
    for column, numbers in enumerate(values.reshape(len(values), -1).T, 1):
        for first in range(0, len(numbers), _VALUES_IN_A_STATEMENT):
            some = numbers[first : first + _VALUES_IN_A_STATEMENT]
            section = [f"{first + 1}:{first + len(some)}", column][: values.ndim]
            yield f"data {array(name, section)} / {listed(map(real, some))} /"


def mentions(name: str, texts: Iterable[str]) -> bool:
    return any(re.search(rf"\b{name}\b", text) for text in texts)
