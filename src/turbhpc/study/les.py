"""The [les] table of a study."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from turbhpc.study.case import Grid
from turbhpc.study.section import PathText, Section, Several


class LesSettings(Section):
    """`turbhpc les`: coarse runs with closures, judged against the fine run of [case]."""

    models: Several[str] = ("invariant-spectral",)
    """Names, model files or sums with +. A name that needs training learns from the fine run."""
    grid: Grid | None = None
    """The coarse grid. Unset: a third of case.grid."""
    spin_up: NonNegativeFloat = 10.0
    """A coarse run's statistics start at this time."""
    duration: PositiveFloat = 100.0
    """The time over which they are gathered."""
    samples: Annotated[int, Field(ge=64)] = 150_000
    """About this many filtered cells are trained on, if the fine run has them."""
    cache: PathText = "fine-runs"
    """The folder that keeps fine runs, so that each is simulated once."""
    warm_up: NonNegativeFloat = 30.0
    """Before the fine run, convection develops for this long on half its grid."""
    interval: PositiveFloat = 0.5
    """The time between the fine run's snapshots."""
