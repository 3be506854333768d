"""Which stored arrays lie on the grid, and what each of their dimensions means."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from turbhpc.errors import InputError, suggestion
from turbhpc.sources.archive.catalog import Catalog, Variable, unsettled
from turbhpc.sources.archive.grids import varying_dimension
from turbhpc.study.data import COMPONENT, RUN, SPACE, TIME, DataSettings

_AFFIXED = r"(?:n|dim_|coord_|grid_)?{0}(?:{0}|s|[_-]?(?:c|coord|coords|coordinate|grid|axis))?"
_NAMES = {
    **{axis: re.compile(_AFFIXED.format(axis), re.IGNORECASE) for axis in SPACE},
    TIME: re.compile(_AFFIXED.format("t") + "|[Tt]imes?|TIME|sim_time"),  # T is a temperature.
}
_CURVED = re.compile(r"r|s|radius|phi|theta|lat|lon|latitude|longitude", re.IGNORECASE)
_MOST_COMPONENTS = 16

Roles = tuple[str, ...]
"""For each dimension: x, y, z, t, c for components, run, or "" for an idle one of length 1."""


@dataclass(frozen=True, eq=False)
class GridArray:
    """A variable on the grid. `key` is its name without the `number` of its frame, if any."""

    catalog: Catalog
    name: str
    key: str
    number: int | None
    roles: Roles

    @property
    def variable(self) -> Variable:
        return self.catalog.variables[self.name]

    @property
    def sizes(self) -> dict[str, int]:
        """The lengths of the axes that have more than one point."""
        pairs = zip(self.roles, self.variable.shape, strict=True)
        return {role: size for role, size in sorted(pairs) if role in SPACE and size > 1}

    def size(self, role: str) -> int:
        return self.variable.shape[self.roles.index(role)] if role in self.roles else 1

    def dimension(self, role: str) -> str:
        """The file's own name for a dimension."""
        dims = self.variable.dims
        return dims[self.roles.index(role)] if dims and role in self.roles else ""

    def __str__(self) -> str:
        return f"'{self.name}' in '{self.catalog.source}'"


def axis_called(name: str) -> str | None:
    """The axis that a dimension's or a variable's name stands for."""
    last = name.rpartition("/")[2]
    return next((axis for axis, pattern in _NAMES.items() if pattern.fullmatch(last)), None)


class Coordinates:
    """Finds the variables that hold points and times: beside an array, or in a file of its own."""

    def __init__(self, catalogs: Sequence[Catalog], settings: DataSettings) -> None:
        self._stated: dict[str, str] = dict(settings.coords.items())
        self._found = {catalog: self._search(catalog) for catalog in catalogs}
        self._shared = [
            catalog
            for catalog, found in self._found.items()
            if set(found) - {TIME} or _has_only_vectors(catalog)
        ]
        for axis, name in self._stated.items():
            if not any(axis in found for found in self._found.values()):
                known = {*catalogs[0].variables, *catalogs[0].attributes}
                raise InputError(
                    f"--coord {axis}={name}: '{catalogs[0].source}' has no such variable"
                    + suggestion(name, known)
                )

    def _search(self, catalog: Catalog) -> dict[str, dict[str, Variable]]:
        """By axis, the candidates by the group that holds them."""
        numbers = {
            name: Variable.holding(value)
            for name, value in catalog.attributes.items()
            if np.asarray(value).dtype.kind in "fiu"
        }
        found: dict[str, dict[str, Variable]] = {}
        named = {**numbers, **catalog.variables}
        for name in sorted(named, key=lambda name: (name not in catalog.variables, len(name))):
            axis = self.axis_of(name)
            # A count such as nx is not a coordinate, and an attribute such as x rarely is.
            is_count = name.rpartition("/")[2].lower().startswith("n")
            likely = not is_count and (axis == TIME or name in catalog.variables)
            if axis and (likely or axis in self._stated):
                found.setdefault(axis, {}).setdefault(name.rpartition("/")[0], named[name])
        return found

    def axis_of(self, name: str) -> str | None:
        for axis, stated in self._stated.items():
            if stated in (name, name.rpartition("/")[2]):
                return axis
        usual = axis_called(name)
        return None if usual in self._stated else usual

    def find(self, axis: str, catalog: Catalog, name: str, dimension: str = "") -> Variable | None:
        """The points along an axis of the variable `name`."""
        if axis not in self._stated and dimension in catalog.variables:
            return catalog.variables[dimension]
        own = self._found[catalog].get(axis, {})
        for group in (name, *map(str, Path(name).parents)):
            if group in own:
                return own[group]
        if len(own) == 1 or "" in own:
            return own.get("", next(iter(own.values())))
        folder = Path(catalog.source).parent
        others = (other for other in self._shared if axis in self._found[other])
        if axis == TIME:
            others = (other for other in others if _has_only_vectors(other))
        nearest = min(others, key=lambda other: Path(other.source).parent != folder, default=None)
        return None if nearest is None else next(iter(self._found[nearest][axis].values()))


def _has_only_vectors(catalog: Catalog) -> bool:
    return all(len(_long(variable.shape)) <= 1 for variable in catalog.variables.values())


def _long(shape: Sequence[int]) -> list[int]:
    """The positions of the dimensions that are not of length 1."""
    return [position for position, size in enumerate(shape) if size != 1]


def grid_arrays(
    catalogs: Sequence[Catalog],
    settings: DataSettings,
    coordinates: Coordinates,
    wanted: Sequence[str],
) -> tuple[list[GridArray], list[str]]:
    """The `wanted` variables, or all that share the largest one's grid; and the others' names."""
    candidates = _candidates(catalogs, coordinates, wanted)
    arrays, skipped = [], []
    for catalog, name, key, number in candidates:
        try:
            roles = _roles(catalog, name, settings, coordinates)
            arrays.append(GridArray(catalog, name, key, number, roles))
        except InputError:
            if wanted or key == candidates[0][2]:
                raise
            skipped.append(key)
    model = max(arrays, key=lambda array: (len(array.sizes), TIME in array.roles))
    if not model.sizes:
        raise InputError(f"{model} has no axis in space; give its stored order with --axes")
    fitting = {
        array.key
        for array in arrays
        if array.sizes.keys() == model.sizes.keys()
        and (TIME in array.roles or model.size(TIME) == 1)
    }
    for array in arrays:
        if (wanted or array.key in fitting) and array.sizes != model.sizes:
            raise InputError(
                f"{array} has the grid {array.sizes} but {model} has {model.sizes}; "
                "choose files on one grid, and variables with --field"
            )
    skipped += [array.key for array in arrays if array.key not in fitting]
    if wanted and skipped:
        raise InputError(f"'{skipped[0]}' has no time axis but {model} has; leave out its --field")
    return [array for array in arrays if array.key in fitting], sorted(set(skipped) - fitting)


def _candidates(
    catalogs: Sequence[Catalog], coordinates: Coordinates, wanted: Sequence[str]
) -> list[tuple[Catalog, str, str, int | None]]:
    """Numeric arrays that are not coordinates, with their keys and numbers; the largest first."""
    arrays = [
        (catalog, name)
        for catalog in catalogs
        for name, variable in catalog.variables.items()
        if variable.dtype.kind in "fciu" and _long(variable.shape) and name not in variable.dims
    ]
    keys = _keys(arrays)
    known = {word for (_, name), (key, _) in keys.items() for word in (name, key)}
    for word in wanted:
        if word not in known:
            raise InputError(
                f"--field: '{catalogs[0].source}' has no array '{word}'{suggestion(word, known)}"
            )
    chosen: list[tuple[Catalog, str, str, int | None]] = []
    for (catalog, name), (key, number) in keys.items():
        if name in wanted:
            chosen.append((catalog, name, name, None))
        elif key in wanted or not (wanted or coordinates.axis_of(name)):
            chosen.append((catalog, name, key, number))
    if not chosen:
        raise InputError(f"'{catalogs[0].source}' holds no numeric array that could be a field")
    return sorted(chosen, key=lambda row: -math.prod(row[0].variables[row[1]].shape))


def _keys(
    arrays: Sequence[tuple[Catalog, str]],
) -> dict[tuple[Catalog, str], tuple[str, int | None]]:
    """Split names such as u0010 and step_10/u, which belong to one frame of many."""
    split = {}
    numbers: dict[str, set[str]] = {}
    for catalog, name in arrays:
        match = re.fullmatch(r"(.*?)(\d+(?:\.\d+)?)(/.*)?", name)
        if match:
            stem, digits, rest = match.groups("")
            key = rest.strip("/") or stem.rstrip("_.-/") or "u"
            split[catalog, name] = key, digits, bool(rest or name == Path(catalog.source).stem)
            numbers.setdefault(key, set()).add(digits)
    keys: dict[tuple[Catalog, str], tuple[str, int | None]] = {}
    for catalog, name in arrays:
        keys[catalog, name] = name, None
        if (catalog, name) in split:
            key, digits, apart = split[catalog, name]
            # u1, u2 and u3 are more likely components, and c1 ... c9 in one file species.
            if len(digits) >= 3 or (apart and ("/" in name or len(numbers[key]) > 3)):
                keys[catalog, name] = key, int(digits) if digits.isdigit() else None
    return keys


def _roles(catalog: Catalog, name: str, settings: DataSettings, coordinates: Coordinates) -> Roles:
    variable = catalog.variables[name]
    what = f"'{name}' in '{catalog.source}', of shape {variable.shape},"
    if not settings.axes:
        named = _named_roles(variable, coordinates, what)
        if named:
            return named
    lengths: dict[str, int | None] = {}
    meshes: dict[tuple[int, ...], dict[str, int]] = {}
    for axis in (*SPACE, TIME):
        points = coordinates.find(axis, catalog, name)
        if axis in settings.extent or (axis == TIME and settings.dt):
            lengths[axis] = None
        elif points is not None and _long(points.shape):
            lengths[axis] = max(points.shape) if len(_long(points.shape)) == 1 else None
            if lengths[axis] is None and (along := varying_dimension(points)) is not None:
                lengths[axis] = points.shape[along]
                meshes.setdefault(points.shape, {})[axis] = along
    order = settings.axes or _stated_order(variable.attributes) or _stated_order(catalog.attributes)
    if order:
        if variable.dims[:1] == (TIME,) and TIME not in order:
            order = (TIME, *order)  # The order of one step will do.
        return _ordered_roles(variable.shape, order, lengths, what)
    matches = list(_matching_roles(variable.shape, lengths))
    matches = [roles for roles in matches if variable.dims[:1] != (TIME,) or roles[0] == TIME]
    matches = [
        roles
        for roles in matches
        if all(_follows(roles, *mesh, variable.shape) for mesh in meshes.items())
    ] or matches
    if len(matches) == 1:
        return matches[0]
    if matches:
        orders = " or ".join(",".join(filter(None, roles)) for roles in matches[:6])
        raise unsettled(
            f"{what} could be stored as {orders}; say which with --axes", "--axes=ORDER"
        )
    capital = catalog.variables.get("T")
    is_line = capital and len(_long(capital.shape)) == 1 and max(capital.shape) in variable.shape
    if is_line and TIME not in lengths:
        raise unsettled(
            f"{what} has no times, unless 'T' holds them and not a temperature; say so with "
            "--coord t=T, or else give --axes",
            "--coord=t=T",
        )
    raise unsettled(
        f"{what} has no grid that fits it; give its stored order (--axes t,z,y,x) and, for each "
        "axis, its ends (--extent x=0:4) or the variable that holds its points (--coord x=NAME)",
        "--axes=ORDER",
        *["--extent=AXIS=START:STOP"] * (not lengths.keys() - {TIME}),
    )


def _follows(
    roles: Roles, mesh: tuple[int, ...], dimensions: Mapping[str, int], shape: tuple[int, ...]
) -> bool:
    """Whether an array's axes are stored as in these meshes: in place, or else in their order."""
    placed = {axis: roles.index(axis) for axis in dimensions if axis in roles}
    if mesh == shape:
        return placed == dimensions
    return sorted(placed, key=placed.__getitem__) == sorted(placed, key=dimensions.__getitem__)


def _named_roles(variable: Variable, coordinates: Coordinates, what: str) -> Roles | None:
    for dimension in variable.dims:
        if _CURVED.fullmatch(dimension.rpartition("/")[2]) and not coordinates.axis_of(dimension):
            raise InputError(
                f"{what} has the axis '{dimension}', so its grid is not Cartesian at any time and "
                "its equations would be wrong; if it is Cartesian, name its axes with --axes"
            )
    roles = [coordinates.axis_of(name) or axis_called(name) or "" for name in variable.dims]
    unknown = [at for at in _long(variable.shape) if roles and not roles[at]]
    if len(unknown) == 1 and variable.shape[unknown[0]] <= 3 and set(roles) & set(SPACE):
        roles[unknown.pop()] = COMPONENT
    named = [role for role in roles if role]
    return tuple(roles) if named and not unknown and len(set(named)) == len(named) else None


def _stated_order(attributes: Mapping[str, object]) -> tuple[str, ...]:
    text = attributes.get("axes", "")
    words = re.findall(r"\w+", text.decode() if isinstance(text, bytes) else str(text))
    order = tuple(word if word in (COMPONENT, RUN) else axis_called(word) or "" for word in words)
    return order if all(order) else ()


def _ordered_roles(
    shape: tuple[int, ...], order: Sequence[str], lengths: dict[str, int | None], what: str
) -> Roles:
    """Lay a stated order over a shape, which may add components or dimensions of length 1."""
    if COMPONENT in order and len(order) == len(shape):
        return tuple(order)
    plain = [role for role in order if role != COMPONENT]
    options = []
    for positions in (range(len(shape)), _long(shape)):
        if len(positions) in (len(order), len(plain)):
            orders = [order if len(positions) == len(order) else plain]
        elif len(positions) == len(plain) + 1:
            orders = [[*plain[:at], COMPONENT, *plain[at:]] for at in range(len(positions))]
        else:
            continue
        for roles in orders:
            placed = dict(zip(positions, roles, strict=True))
            options.append(tuple(placed.get(at, "") for at in range(len(shape))))
    if not options:
        raise InputError(f"{what} does not have the {len(order)} axes of --axes {','.join(order)}")

    def misfit(roles: Roles) -> tuple[int, bool]:
        sizes = dict(zip(roles, shape, strict=True))
        wrong = sum(lengths.get(role) not in (None, size) for role, size in sizes.items())
        wrong += sum(sizes.get(axis, 1) > 1 and axis not in lengths for axis in SPACE)
        return wrong, sizes.get(COMPONENT, 2) not in (2, 3)

    best = min(options, key=misfit)
    if COMPONENT not in order and dict(zip(best, shape, strict=True)).get(COMPONENT, 0) > (
        _MOST_COMPONENTS
    ):
        raise InputError(f"{what} has one axis more than --axes {','.join(order)}")
    return best


def _matching_roles(shape: tuple[int, ...], lengths: dict[str, int | None]) -> Iterator[Roles]:
    """Every way to give each axis a dimension of its length."""
    positions = _long(shape)
    needed = lengths.keys() - {TIME}
    for roles in itertools.permutations([*lengths, COMPONENT], len(positions)):
        sizes = {role: shape[at] for role, at in zip(roles, positions, strict=True)}
        fits = all(
            size <= 3 if role == COMPONENT else lengths[role] in (size, None)
            for role, size in sizes.items()
        )
        # Three values are three components, unless three times are stored too.
        guessed_time = sizes.get(TIME, 4) <= 3 and lengths[TIME] is None
        if fits and needed and needed <= sizes.keys() and not guessed_time:
            placed = dict(zip(positions, roles, strict=True))
            yield tuple(placed.get(at, "") for at in range(len(shape)))
