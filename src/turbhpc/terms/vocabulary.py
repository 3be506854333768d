"""The names that terms are made of."""

import keyword
import unicodedata
from dataclasses import dataclass
from functools import cached_property

from turbhpc.errors import InputError
from turbhpc.grid.domain import Field

MAX_SPACE_ORDER = 4
MAX_TIME_ORDER = 2
OPERATORS = ("dt", "grad", "div", "lap", "curl", "skew", "trace", "transpose", "cross", "dot")


@dataclass(frozen=True)
class Vocabulary:
    """Axes, fields, constant directions and known profiles.

    `directions` are the axes whose unit vectors generated libraries may use. A profile
    `(name, axis)` is a steady scalar that varies along that axis alone. As in Dedalus by
    default, the axes in the order given are right-handed.
    """

    axes: tuple[str, ...]
    fields: tuple[Field, ...]
    directions: tuple[int, ...] = ()
    profiles: tuple[tuple[str, int], ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= self.dimension <= 3:
            raise InputError(f"terms need 1 to 3 axes, not {self.dimension}")
        for axis in (*self.directions, *self.profile_axes.values()):
            if axis not in range(self.dimension):
                raise InputError(
                    f"a direction or profile lies along axis {axis!r}, "
                    f"but the axes are numbered 0 to {self.dimension - 1}"
                )
        for name, rank in self.fields:
            if rank not in (0, 1, 2):
                raise InputError(f"field '{name}' has rank {rank}; terms support ranks 0 to 2")
        self._check_names()

    def _check_names(self) -> None:
        taken = dict.fromkeys(OPERATORS, "an operator")
        for role, names in (
            ("a derivative along an axis", self.derivatives),
            ("a unit vector", self.units),
            ("a field", [field.name for field in self.fields]),
            ("a profile", [name for name, _ in self.profiles]),
        ):
            for name in names:
                # Python's parser folds look-alike characters, after which the name is not found.
                folded = unicodedata.normalize("NFKC", name)
                if not name.isidentifier() or keyword.iskeyword(name) or folded != name:
                    raise InputError(
                        f"'{name}' cannot name {role} in a term; rename it using letters, "
                        "digits and underscores, and avoid Python's keywords"
                    )
                if name in taken:
                    raise InputError(f"'{name}' names both {taken[name]} and {role}; rename it")
                taken[name] = role

    @property
    def dimension(self) -> int:
        return len(self.axes)

    @cached_property
    def units(self) -> tuple[str, ...]:
        return tuple(f"e{axis}" for axis in self.axes)

    @cached_property
    def derivatives(self) -> tuple[str, ...]:
        return tuple(f"d{axis}" for axis in self.axes)

    @cached_property
    def profile_axes(self) -> dict[str, int]:
        return dict(self.profiles)

    @cached_property
    def ranks(self) -> dict[str, int]:
        """The rank of each field and profile."""
        return dict(self.fields) | dict.fromkeys(self.profile_axes, 0)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Fields, then profiles, then unit vectors: the order of factors in a name."""
        return {name: position for position, name in enumerate((*self.ranks, *self.units))}
