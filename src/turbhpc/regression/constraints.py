"""Equality constraints on coefficients, reduced to known values and independent unknowns."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from turbhpc.errors import InputError

Entry = tuple[int, int]
"""A coefficient's place: (equation, column)."""

Unknown = dict[Entry, float]
"""The coefficients that one unknown sets, each as a multiple of it."""


class Link(NamedTuple):
    """The first coefficient is `ratio` times the second."""

    first: Entry
    second: Entry
    ratio: float = 1.0


@dataclass(frozen=True)
class Constraints:
    """What is known of the coefficients. Fixing one at 0 is the same as forbidding it."""

    fixed: Mapping[Entry, float] = field(default_factory=dict)
    forbidden: Sequence[Entry] = ()
    required: Sequence[Entry] = ()
    links: Sequence[Link] = ()

    def entries(self) -> list[Entry]:
        linked = [entry for link in self.links for entry in link[:2]]
        return [*self.fixed, *self.forbidden, *self.required, *linked]


def resolve(
    constraints: Constraints, entries: Iterable[Entry], name: Callable[[Entry], str]
) -> tuple[dict[Entry, float], list[Unknown]]:
    """The non-zero coefficients that the constraints settle, and the unknowns that remain."""
    groups = {entry: {entry: 1.0} for entry in entries}
    for entry in constraints.entries():
        if entry not in groups:
            raise InputError(f"a constraint names (equation, column) {entry}, which does not exist")
    for link in constraints.links:
        _merge(groups, Link(*link), name)
    given = [*constraints.fixed.items(), *((entry, 0.0) for entry in constraints.forbidden)]
    values: dict[Entry, float] = {}
    causes: dict[Entry, str] = {}
    for entry, value in given:
        if not math.isfinite(value):
            raise InputError(f"{name(entry)} is fixed at {value}; give a finite value")
        cause = f"{name(entry)} is " + (f"fixed at {value:.12g}" if value else "forbidden")
        if entry in values and not math.isclose(values[entry], value):
            raise _contradiction(cause, causes[entry])
        for other, multiple in groups[entry].items():
            values[other] = value * (multiple / groups[entry][entry])
            causes[other] = (
                cause if other == entry else f"it has a link to a term that settles it: {cause}"
            )
    for entry in constraints.required:
        if values.get(entry) == 0:
            raise _contradiction(f"{name(entry)} is required", causes[entry])
    unknowns = [group for at, group in groups.items() if at == min(group) and at not in values]
    return {entry: value for entry, value in values.items() if value}, unknowns


def _merge(groups: dict[Entry, Unknown], link: Link, name: Callable[[Entry], str]) -> None:
    statement = f"{name(link.first)} is linked as {link.ratio:.12g} times {name(link.second)}"
    if link.ratio == 0 or not math.isfinite(link.ratio):
        raise InputError(f"{statement}; a ratio must be finite and not 0")
    first, second = groups[link.first], groups[link.second]
    present = first[link.first] / second[link.second]
    if first is not second:
        for entry, multiple in first.items():
            second[entry] = multiple * link.ratio / present
            groups[entry] = second
    elif not math.isclose(present, link.ratio):
        raise _contradiction(statement, f"that ratio is already {present:.12g}")


def _contradiction(one: str, other: str) -> InputError:
    return InputError(f"contradictory constraints: {one}, but {other}; remove one of them")
