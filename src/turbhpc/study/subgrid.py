"""The [subgrid] table of a study."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from turbhpc.study.section import Section, Several

FilterKind = Literal["block", "box", "gaussian"]


class SubgridSettings(Section):
    """Filtered stresses and closures."""

    filters: Several[FilterKind] = ()
    """Any of block, box and gaussian. Empty: all three, or on a large grid block alone."""
    widths: Annotated[Several[Annotated[int, Field(ge=2)]], Field(min_length=1)] = (4,)
    """Filter widths, in grid points."""
    velocity: str | None = None
    """The velocity field. Unset: the only vector field, or the one with a usual name."""
    density: str | None = None
    """The density field, or "" for none. Unset: a field with a usual name, such as rho."""
    scalars: Several[str] | None = None
    """Transported scalars, each of which gets a flux. Unset: all but pressure and density."""
    inputs: Several[str] = ()
    """Further fields whose filtered stencils the samples hold."""
    favre: bool = True
    """Where there is a density, also sample density-weighted stresses and fluxes."""
    stencil: Literal[3, 5, 7, 9] = 3
    """Coarse cells along each axis of a sample."""
    derivatives: Literal[1, 2, 3] | None = None
    """The highest filtered derivative that samples hold. Unset: 2 for gaussian, or else 1."""
    shift: bool = True
    """Let a sample start at any grid point. False: one fixed lattice of blocks."""
    stride: PositiveInt = 3
    """With shift = false, coarse cells from one sample to the next."""
    samples: PositiveInt | None = None
    """The most samples kept for each filter and width. Unset: 5 MB in all, in 3D up to 40."""
    per_snapshot: PositiveInt | None = None
    """The most samples from one snapshot, which bounds its cost. Unset: its share of samples."""
    held_out: Annotated[float, Field(gt=0, lt=1)] = 0.25
    """The share of snapshots, the latest, on which closures are scored."""
    every: PositiveInt | None = None
    """Solver steps or archived frames between snapshots. Unset: the source chooses."""
