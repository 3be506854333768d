"""Which fields are the velocity, the density and the transported scalars."""

from collections.abc import Collection
from typing import NamedTuple

from turbhpc.errors import InputError, UnsupportedError, suggestion
from turbhpc.grid.domain import Component, Domain
from turbhpc.study.subgrid import SubgridSettings

# Usual names, in lower case.
_VELOCITY = {"u", "v", "uu", "vel", "velocity"}
_DENSITY = {"rho", "\N{GREEK SMALL LETTER RHO}", "dens", "density"}
_PRESSURE = {"p", "pp", "pres", "press", "prs", "pressure", "pomega", "varpi", "pi"}


class Roles(NamedTuple):
    velocity: str
    density: str | None = None
    scalars: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    """Fields that are filtered but get no flux."""

    def transported(self, dimension: int) -> list[Component]:
        """The velocity's components, then the scalars."""
        velocity = [Component(self.velocity, (i,)) for i in range(dimension)]
        return velocity + [Component(name) for name in self.scalars]

    def describe(self) -> str:
        density = f"'{self.density}'" if self.density else "none"
        scalars = ", ".join(f"'{name}'" for name in self.scalars) or "none"
        return (
            f"Subgrid stresses took velocity '{self.velocity}', density {density} and transported "
            f"scalars {scalars}; subgrid.velocity, subgrid.density and subgrid.scalars change that."
        )


def choose_roles(domain: Domain, settings: SubgridSettings) -> Roles:
    if domain.dimension < 2:
        raise UnsupportedError("subgrid stresses need 2 or 3 axes, and the data has 1")
    vectors = [field.name for field in domain.fields if field.rank == 1]
    scalars = [field.name for field in domain.fields if field.rank == 0]
    _check_names("velocity", [settings.velocity] if settings.velocity else [], "vector ", vectors)
    _check_names("density", [settings.density] if settings.density else [], "scalar ", scalars)
    _check_names("scalars", settings.scalars or (), "scalar ", scalars)
    _check_names("inputs", settings.inputs, "", [field.name for field in domain.fields])
    velocity = settings.velocity or _velocity(vectors)
    density = _density(scalars) if settings.density is None else settings.density or None
    transported = settings.scalars
    if transported is None:
        transported = tuple(n for n in scalars if n not in (density, *pressures(scalars)))
    inputs = [name for name in settings.inputs if name not in (velocity, *transported)]
    return Roles(velocity, density, (*dict.fromkeys(transported),), (*dict.fromkeys(inputs),))


def pressures(scalars: Collection[str]) -> list[str]:
    return [name for name in scalars if name.lower() in _PRESSURE]


def _check_names(key: str, names: Collection[str], kind: str, valid: list[str]) -> None:
    for name in names:
        if name not in valid:
            raise InputError(f"subgrid.{key}: no {kind}field '{name}'{suggestion(name, valid)}")


def _velocity(vectors: list[str]) -> str:
    if not vectors:
        raise UnsupportedError(
            "subgrid stresses need a velocity, and the data has no vector field; "
            "in an archive, --field u=vx,vy,vz builds one from components"
        )
    likely = [name for name in vectors if name.lower() in _VELOCITY] or vectors
    return _only(likely, "velocity")


def _density(scalars: list[str]) -> str | None:
    likely = [name for name in scalars if name.lower() in _DENSITY]
    return _only(likely, "density") if likely else None


def _only(names: list[str], role: str) -> str:
    if len(names) > 1:
        raise UnsupportedError(
            f"any of {', '.join(names)} could be the {role}; choose with --set subgrid.{role}=NAME"
        )
    return names[0]
