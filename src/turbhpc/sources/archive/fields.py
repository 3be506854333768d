"""Fields from stored arrays: their names, their components, and velocity from momentum."""

import keyword
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from turbhpc.errors import InputError, suggestion
from turbhpc.grid.domain import Component, Field
from turbhpc.sources.archive.arrays import GridArray
from turbhpc.study.data import COMPONENT, SPACE, DataSettings

_SELECTOR = re.compile(r"(.+?)(?:\[(\d+)\])?(?:\.(real|imag))?")
_DENSITIES = ("rho", "density", "dens")
_VELOCITIES = ("u", "v", "vel", "velocity")
_MOMENTA = ("m", "mom", "momentum", "rhou", "rho_u", "rhov", "rho_v", "ru")


class Source(NamedTuple):
    """Where one component is stored. `density` is what to divide it by."""

    key: str
    component: int = 0
    part: str | None = None
    density: "Source | None" = None

    def __str__(self) -> str:
        return self.key + (f".{self.part}" if self.part else "")


Members = dict[str, Source]
"""A field's sources by axis, or by "" if it is a scalar."""


def wanted_variables(settings: DataSettings) -> list[str]:
    """The variables that the settings name. Empty: any."""
    if not settings.fields:
        return []
    selectors = [word for words in settings.fields.values() for word in words]
    densities = [name for name in settings.momentum.values() if name not in settings.fields]
    return [_parse(word)[0] for word in selectors + densities]


def assemble_fields(
    arrays: Mapping[str, GridArray], settings: DataSettings, only: Sequence[str], notes: list[str]
) -> tuple[tuple[Field, ...], dict[Component, Source]]:
    """The fields, velocity first, and where their components are. `arrays` has one of each key."""
    axes = list(next(iter(arrays.values())).sizes)
    fields: dict[str, Members] = {}
    if settings.fields:
        for name, selectors in settings.fields.items():
            sources = [source for word in selectors for source in _select(word, arrays)]
            _add(fields, name, sources, arrays[sources[0].key], stated=len(selectors) > 1)
    else:
        for key, array in sorted(arrays.items()):
            _add(fields, _identifier(key, arrays), _select(key, arrays), array, stated=False)
        if len(axes) > 1:
            _join_components(fields, axes, notes)
    _divide_momentum(fields, arrays, settings, notes)
    for name in only:
        if name not in fields:
            raise InputError(f"the data has no field '{name}'{suggestion(name, fields)}")
    names = sorted(only or fields, key=lambda name: name.lower() not in _VELOCITIES)
    found = {
        Component(name, (axes.index(axis),) if axis else ()): source
        for name in names
        for axis, source in fields[name].items()
    }
    return tuple(Field(name, int("" not in fields[name])) for name in dict.fromkeys(names)), found


def _parse(selector: str) -> tuple[str, int | None, str | None]:
    match = _SELECTOR.fullmatch(selector)
    assert match, "the settings refuse an empty name"
    key, index, part = match.groups()
    return key, None if index is None else int(index), part


def _select(selector: str, arrays: Mapping[str, GridArray]) -> list[Source]:
    key, index, part = (selector, None, None) if selector in arrays else _parse(selector)
    if key not in arrays:
        raise InputError(f"the data has no array '{key}'{suggestion(key, arrays)}")
    count = arrays[key].size(COMPONENT)
    if index is not None and index >= count:
        raise InputError(f"--field: {arrays[key]} has components 0 to {count - 1}, not {index}")
    return [Source(key, each, part) for each in (range(count) if index is None else [index])]


def _identifier(key: str, keys: Mapping[str, object]) -> str:
    last = key.rpartition("/")[2]
    unique = sum(other.rpartition("/")[2] == last for other in keys) == 1
    name = re.sub(r"\W+", "_", last if unique else key, flags=re.ASCII).strip("_")
    name = name if name.isidentifier() else f"f{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


def _add(
    fields: dict[str, Members], name: str, sources: list[Source], array: GridArray, stated: bool
) -> None:
    """Add a scalar or a vector. A component that has no axis becomes a scalar."""
    axes = list(array.sizes)
    stored = [role for role in array.roles if role in SPACE]
    if stated or not array.catalog.stored_component_order:
        stored.sort()
    directions = next((each for each in (stored, axes, SPACE) if len(each) == len(sources)), None)
    new: dict[str, Members]
    if len(sources) == 1:
        new = {name: {"": sources[0]}}
    elif directions:
        members = dict(zip(directions, sources, strict=True))
        new = {name: {axis: members.pop(axis) for axis in axes}} if len(axes) > 1 else {}
        new |= {f"{name}_{axis}": {"": source} for axis, source in members.items()}
    elif stated:
        raise InputError(
            f"--field {name} has {len(sources)} components but the axes are {', '.join(axes)}"
        )
    else:
        new = {f"{name}{index}": {"": source} for index, source in enumerate(sources)}
    for taken in new.keys() & fields.keys():
        raise InputError(f"two arrays would both be the field '{taken}'; name them with --field")
    fields.update(new)


def _join_components(fields: dict[str, Members], axes: list[str], notes: list[str]) -> None:
    """Make vectors of scalars called u, v, w, or ux, uy, uz, and the like."""
    for first in list(fields):
        for name, members in _spellings(first, axes):
            free = name not in fields or name in members
            if free and all("" in fields.get(member, ()) for member in members):
                vector = {a: fields.pop(m)[""] for a, m in zip(axes, members, strict=True)}
                fields[name] = vector
                apart = (
                    "--field "
                    + shlex.quote(member if member == each.key else f"{member}={each.key}")
                    for member, each in zip(members, vector.values(), strict=True)
                )
                notes.append(
                    f"{name} is the vector ({', '.join(members)}); {' '.join(apart)} keeps them "
                    "apart, if the other fields are named too"
                )
                break


def _spellings(first: str, axes: list[str]) -> list[tuple[str, list[str]]]:
    """The vectors of which `first` could be the first component: their names and components."""
    spellings = []
    for alphabet in ("xyz", "XYZ", "uvw", "UVW", "123"):
        by_axis = [alphabet[SPACE.index(axis)] for axis in axes]
        for letters in (by_axis, alphabet[: len(axes)] if alphabet in ("uvw", "123") else by_axis):
            stem = first.removesuffix(letters[0])
            if stem != first:
                name = stem + alphabet[0] if alphabet.lower() == "uvw" else stem.rstrip("_")
                numbered = alphabet == "123" and name.lower() not in _VELOCITIES + _MOMENTA
                if name and not numbered:
                    spellings.append((name, [stem + letter for letter in letters]))
            elif alphabet == "xyz" and first.startswith(letters[0]):
                name = first[1:].lstrip("_")
                if name.lower() in _VELOCITIES + _MOMENTA:
                    spellings.append((name, [letter + first[1:] for letter in letters]))
    return spellings


def _divide_momentum(
    fields: dict[str, Members],
    arrays: Mapping[str, GridArray],
    settings: DataSettings,
    notes: list[str],
) -> None:
    divisions = dict(settings.momentum)
    if not divisions and not settings.fields:
        vectors = [name for name, members in fields.items() if "" not in members]
        momenta = [name for name in vectors if name.lower() in _MOMENTA]
        densities = [name for name in fields if name.lower() in _DENSITIES]
        has_velocity = "u" in fields or any(name.lower() in _VELOCITIES for name in vectors)
        if len(momenta) == len(densities) == 1 and not has_velocity:
            fields["u"] = fields.pop(momenta[0])
            divisions = {"u": densities[0]}
            notes.append(f"u is the momentum {momenta[0]} divided by {densities[0]}")
    for name, density in divisions.items():
        if name not in fields:
            raise InputError(f"--momentum: there is no field '{name}'{suggestion(name, fields)}")
        divisor = fields.get(density, {}).get("") or _select(density, arrays)[0]
        for each in (name, *(f"{name}_{axis}" for axis in SPACE)):
            for axis, source in fields.get(each, {}).items():
                fields[each][axis] = source._replace(density=divisor)
