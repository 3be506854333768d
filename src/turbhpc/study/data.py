"""The [data] table of a study."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from turbhpc.study.section import Section, Several

SPACE = ("x", "y", "z")
TIME, COMPONENT, RUN = "t", "c", "run"

Space = Literal["x", "y", "z"]


def _split(value: Any) -> Any:
    """Let 'x,y' stand for a list and '0:4' for a pair, as on the command line."""
    if not isinstance(value, str):
        return value
    return [word.strip() for word in value.split(":" if ":" in value else ",") if word.strip()]


def _split_names(value: Any) -> Any:
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


class DataSettings(Section):
    """How to read files that do not describe themselves."""

    axes: Annotated[Several[Literal["t", "x", "y", "z", "c", "run"]], BeforeValidator(_split)] = ()
    """The stored order, slowest first. c marks components, run pooled runs. Empty: the file's."""
    fields: dict[str, Annotated[Several[str], BeforeValidator(_split_names)]] = {}
    """Each field's variable, or its x, y, z components: u = ["vx", "vy"]. Empty: all are found."""
    coords: dict[Literal["t", "x", "y", "z"], str] = {}
    """The variable that holds an axis's points or the times, if its name is unusual: t = "tt"."""
    periodic: Annotated[Several[Space], BeforeValidator(_split)] | None = None
    """All the periodic axes. Unset: those that the data shows beyond doubt to be periodic."""
    extent: dict[Space, Annotated[tuple[float, float], BeforeValidator(_split)]] = {}
    """The ends of an axis with no stored points, or of one period, in stored order: x = [0, 4]."""
    points: dict[Space, Literal["uniform", "centred", "gauss", "lobatto"]] = {}
    """How points fill an extent. The default, uniform, starts on the first end."""
    ghosts: NonNegativeInt | dict[Space, NonNegativeInt] | None = None
    """Ghost cells to drop at each end, of all axes or of each. Unset: periodic copies are found."""
    momentum: dict[str, str] = {}
    """Fields that are stored multiplied by a density, with that density's name: u = "rho"."""
    dt: PositiveFloat | None = None
    """The time between frames, where the files hold no times."""
    shape: Annotated[Several[PositiveInt], BeforeValidator(_split)] = ()
    """The shape of one array in a raw binary file, slowest axis first."""
    dtype: str | None = None
    """The numbers in a raw binary file, as NumPy names them: float32, or >f8 for big-endian."""
    allow_zeros: bool = False
    """Accept regions of exact zeros with abrupt edges, which otherwise count as never written."""
    memory: PositiveFloat = 4.0
    """Gigabytes that one rank may use. Larger frames are cut into slabs."""

    @field_validator("periodic", mode="before")
    @classmethod
    def _none_is_empty(cls, value: Any) -> Any:
        return () if value == "none" else value

    @field_validator("axes")
    @classmethod
    def _axes_differ(cls, axes: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(axes)) < len(axes):
            raise ValueError("an axis is named twice")
        return axes

    @field_validator("fields")
    @classmethod
    def _fields_are_names(cls, fields: dict[str, Any]) -> dict[str, Any]:
        for name, variables in fields.items():
            if not name.isidentifier():
                raise ValueError(f"'{name}' cannot name a field; use letters, digits and _")
            if not variables or not all(variables):
                raise ValueError(f"the field '{name}' needs the name of a variable")
        return fields

    @field_validator("extent")
    @classmethod
    def _ends_differ(cls, extent: dict[str, Any]) -> dict[str, Any]:
        if any(first == last for first, last in extent.values()):
            raise ValueError("the two ends of an extent must differ")
        return extent
