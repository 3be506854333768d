"""Which fields and which axis the plane averages are of."""

from typing import NamedTuple

from turbhpc.closures.symmetry import vertical_axis
from turbhpc.errors import InputError, suggestion
from turbhpc.grid.axes import Axis
from turbhpc.grid.domain import Component, Domain
from turbhpc.study import Study
from turbhpc.subgrid.roles import Roles, choose_roles, pressures


class Layout(NamedTuple):
    domain: Domain
    vertical: int
    velocity: str
    scalar: str | None
    pressure: str

    @property
    def carried(self) -> list[Component]:
        """The velocity's components, then the scalar."""
        scalars = (self.scalar,) if self.scalar else ()
        return Roles(self.velocity, None, scalars).transported(self.domain.dimension)

    @property
    def levels(self) -> Axis:
        return self.domain.axes[self.vertical].fine


def choose_layout(domain: Domain, study: Study) -> Layout:
    """The analysis was asked for, so what rules it out is an error and not a reason to skip it."""
    try:
        roles = choose_roles(domain, study.subgrid)
    except InputError as error:
        raise InputError(f"meanfield takes its velocity as subgrid does: {error}") from None
    vertical = vertical_axis(domain, study.closure.vertical)
    if vertical is None:
        raise InputError('meanfield averages over planes across closure.vertical, which is ""')
    for along, axis in enumerate(domain.axes):
        if along != vertical and not axis.periodic:
            raise InputError(
                f"meanfield averages along {axis.name}, which must then be periodic; "
                "closure.vertical names the one axis that may have walls"
            )
    settings, names = study.meanfield, [name for name, rank in domain.fields if rank == 0]
    pressure = _chosen("pressure", settings.pressure, pressures(names), names)
    if pressure is None:
        raise InputError("the budgets need a pressure; name its field with meanfield.pressure")
    likely = [name for name in roles.scalars if name != pressure]
    scalar = _chosen("scalar", settings.scalar, likely, names)
    return Layout(domain, vertical, roles.velocity, scalar, pressure)


def _chosen(key: str, given: str | None, likely: list[str], valid: list[str]) -> str | None:
    if given and given not in valid:
        raise InputError(f"meanfield.{key}: no scalar field '{given}'{suggestion(given, valid)}")
    if given is None and len(likely) > 1:
        raise InputError(f"any of {', '.join(likely)} could be meant; set meanfield.{key}")
    return (likely[0] if likely else None) if given is None else given or None
