"""The [case] table of a study."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    model_validator,
)

from turbhpc.study.section import PathText, Section, Several

FEWEST_POINTS = 8
_USUAL_CONTRAST = 20.0


def _check_grid(grid: tuple[int, ...]) -> tuple[int, ...]:
    if len(grid) not in (2, 3):
        raise ValueError("give 2 or 3 sizes, such as 128,48 or 32,32,24")
    if any(size < FEWEST_POINTS or size % 2 for size in grid):
        raise ValueError(f"each size must be even and at least {FEWEST_POINTS}")
    return grid


Grid = Annotated[Several[int], AfterValidator(_check_grid)]


class CaseSettings(Section):
    """The built-in simulation: convection in a layer of height 1, in free-fall units."""

    kind: Literal["boussinesq", "stratified"] = "boussinesq"
    """A fluid of uniform density with temperature T, or an anelastic gas with entropy s."""
    density_contrast: float = Field(default=_USUAL_CONTRAST, gt=1)
    """stratified: the density at the bottom over that at the top."""
    grid: Grid = (128, 48)
    """Points along x and z for a 2D run, or along x, y and z for a 3D one."""
    rayleigh: PositiveFloat = 1e6
    """The Rayleigh number."""
    prandtl: PositiveFloat = 1.0
    """The Prandtl number."""
    aspect: PositiveFloat = 4.0
    """The length of the layer along x, and along y in 3D."""
    walls: Literal["stress-free", "no-slip"] = "stress-free"
    """The condition on the velocity at both walls."""
    wall_speed: float = 0.0
    """Couette flow: the top wall moves along x at this speed, the bottom one at minus this."""
    thermal_walls: Literal["fixed-temperature", "fixed-flux"] = "fixed-temperature"
    """T or s is 1 at the bottom and 0 at the top, or keeps the slopes that it has at rest."""

    spin_up: NonNegativeFloat = 12.0
    """The analysis starts at this time."""
    stop_time: PositiveFloat = 27.0
    """The simulation ends at this time."""
    timestepper: Literal["RK443", "RK222", "RK111", "SBDF2", "SBDF3", "SBDF4", "CNAB2"] = "RK443"
    """Dedalus's time-stepping scheme."""
    courant: PositiveFloat = 0.5
    """The Courant number that limits the time step."""
    max_dt: PositiveFloat = 0.05
    """The longest time step."""
    dt_slack: NonNegativeFloat = 0.2
    """Keep the step up to this fraction short to avoid changing it. 0: Dedalus's usual rule."""
    dt: PositiveFloat | None = None
    """A fixed time step. Unset: it follows the Courant number."""
    closure: str | None = None
    """Run a large-eddy simulation with this closure: a name, a model file, or a sum with +."""
    closure_every: Literal["stage", "step"] = "stage"
    """Evaluate a closure at every stage, or once a step and extrapolate it, which costs less."""

    noise: NonNegativeFloat = 0.1
    """Standard deviation of the initial noise n: T or s is its value at rest times 1 + z n."""
    seed: NonNegativeInt = 0
    """Draws the initial noise."""
    start_from: PathText | None = None
    """A run that saved its state, on any grid, to start from at time 0. Unset: start from rest."""
    save_state: bool = False
    """Write the final state into the run's folder, for start_from."""

    @model_validator(mode="after")
    def _check_moving_walls(self) -> Self:
        if self.wall_speed and self.walls != "no-slip":
            raise ValueError("case.wall_speed drags the fluid only with case.walls = 'no-slip'")
        return self

    @model_validator(mode="after")
    def _check_contrast(self) -> Self:
        if self.density_contrast != _USUAL_CONTRAST and self.kind != "stratified":
            raise ValueError("case.density_contrast acts only with case.kind = 'stratified'")
        return self

    @property
    def viscosity(self) -> float:
        return (self.prandtl / self.rayleigh) ** 0.5

    @property
    def diffusivity(self) -> float:
        return (self.prandtl * self.rayleigh) ** -0.5
