"""The [meanfield] table of a study."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from turbhpc.study.section import Section, Several

# The keys that decide what is gathered. The others can change in a later fit.
GATHERING_KEYS = ("gather", "scalar", "pressure")


class MeanFieldSettings(Section):
    """Plane-averaged second moments, their budgets, and closures for them."""

    gather: bool = False
    """Gather them. --only meanfield does so too."""
    scalar: str | None = None
    """The scalar that makes the fluid buoyant, or "" for none. Unset: the only transported one."""
    pressure: str | None = None
    """The pressure per unit density. Unset: the field with a usual name, such as p."""
    viscosity: NonNegativeFloat | None = None
    """Unset: fitted to the budgets, as are the next three."""
    diffusivity: NonNegativeFloat | None = None
    """The scalar's."""
    buoyancy: float | None = None
    """The upward acceleration for each unit of the scalar."""
    background: float | None = None
    """The vertical gradient of a steady profile that the scalar is measured from."""
    closes: Annotated[
        Several[Literal["pressure", "transport", "dissipation"]], Field(min_length=1)
    ] = ("pressure", "transport", "dissipation")
    """The parts of each budget whose sum the terms should model."""
    stress: Several[str] = (
        "sqrt(R)*R_ij/L",
        "sqrt(R)*(R_ij - R*delta_ij/d)/L",
        "nu*R_ij/L**2",
    )
    """Terms for the budget of the Reynolds stress R_ij, whose trace is R."""
    flux: Several[str] = ("sqrt(R)*F_i/L", "(nu + kappa)/2*F_i/L**2")
    """Terms for the budget of the scalar's flux F_i."""
    variance: Several[str] = ("sqrt(R)*Q/L", "kappa*Q/L**2")
    """Terms for the budget of the scalar's variance Q."""
    length: str | None = None
    """A formula for L. Unset: wall, the distance to the nearer wall, or without walls H."""
    margin: Annotated[float, Field(ge=0, lt=0.5)] = 0.05
    """The share of the depth next to each wall that fits leave out."""
