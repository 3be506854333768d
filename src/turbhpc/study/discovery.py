"""The [discovery] table of a study."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from turbhpc.study.section import Section, Several

Width = Annotated[int, Field(ge=4)]

# These shape the rows themselves, so a refit cannot change them.
SAMPLING_KEYS = (
    "every",
    "widths",
    "durations",
    "powers",
    "region",
    "windows",
    "max_rows",
    "profiles",
)


class Profile(Section):
    """A known, steady function of one coordinate."""

    axis: str
    values: tuple[float, ...]


class DiscoverySettings(Section):
    """Equation discovery."""

    every: PositiveInt | None = None
    """Steps or archived frames between samples. Unset: bursts at the flow's pace, or all frames."""
    widths: Several[Width] = ()
    """Window widths in grid points, on every axis. Empty: a ladder that fits the grid."""
    durations: Several[Annotated[int, Field(ge=8, le=1024)]] = ()
    """Window durations in samples. Empty: a ladder of 16, 32 and 64."""
    powers: Several[Annotated[int, Field(ge=2, le=32)]] = Field(default=(8,), min_length=1)
    """Powers of the test function (1 - s^2)."""
    region: dict[str, tuple[float, float]] = {}
    """Keep windows inside these bounds, such as {z = [0.0, 0.1]}."""
    windows: Annotated[int, Field(ge=16, le=16384)] = 192
    """About how many windows are placed in space."""
    max_rows: Annotated[int, Field(ge=64)] | None = None
    """The most windows kept, drawn evenly from the run. Unset: 2400 to 7200, by library size."""

    library: Literal["generated", "paper"] = "generated"
    """All terms up to `complexity`, or the convection paper's 26 scalars and 27 vectors."""
    complexity: PositiveInt | None = None
    """The most fields, derivatives and unit vectors in a term. Unset: 3, or 4 in 1D."""
    ranks: Several[Literal[0, 1, 2]] | None = None
    """Tensor ranks of the relations to seek. Unset: 0 and those of the fields."""
    directions: Several[str] | None = None
    """Axes whose unit vectors any term may hold. Unset: the last with walls, or else the last."""
    profiles: dict[str, str | Profile] = {}
    """Known functions of one coordinate, such as {rho0 = "exp(-z)"}."""
    known: Several[str] = ()
    """Fields that are given, such as a forcing, so that no law is sought for them."""
    galilean: str | None = None
    """The velocity's name, to keep only terms that can be Galilean invariant."""
    chiral: bool = False
    """Add all cross products and curls. Those linear in one field are always there."""
    componentwise: bool | None = None
    """Project the library of miosr and sindy too. Unset: if there are at most 5 components."""
    add: Several[str] = ()
    """Further terms, such as "u*dx(dx(u))"."""
    require: Several[str] = ()
    """Terms that the equation for their field must hold."""
    forbid: Several[str] = ()
    """Terms that no relation may hold."""

    method: Literal["spider", "miosr", "sindy"] = "spider"
    """spider seeks tensor relations; miosr and sindy fit one equation for each component."""
    max_terms: Annotated[int, Field(ge=2, le=16)] = 10
    """The most terms in one relation."""
    sparsity: dict[str, NonNegativeInt] = {}
    """miosr: terms on the right of an equation, such as {"dt(T)" = 4}. Unset: by significance."""
    total_sparsity: PositiveInt | None = None
    """miosr: terms on the right of all the equations together."""
    constraints: Several[str] = ()
    """miosr: such as "dt(T): dx(dx(T)) = dz(dz(T))" or "dt(ez@u): T = -1"."""
    backend: Literal["builtin", "gurobi"] = "builtin"
    """miosr: the solver of the exact search."""
    gap: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """miosr: the relative optimality gap at which the search may stop."""
    ridge: NonNegativeFloat = 0.0
    """miosr: a ridge on unit-norm columns, for the selection only."""
    time_limit: PositiveFloat = 10.0
    """miosr: seconds for each search."""
    optimizer: str = "STLSQ"
    """sindy: the name of a pysindy optimizer."""
    optimizer_options: dict[str, Any] = {}
    """sindy: its keyword arguments."""

    @model_validator(mode="after")
    def _impositions_need_miosr(self) -> Self:
        if self.method != "miosr" and (self.sparsity or self.total_sparsity or self.constraints):
            raise ValueError("sparsity, total_sparsity and constraints need the method miosr")
        return self
