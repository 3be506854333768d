"""What every closure provides, classical or learned."""

from abc import ABC, abstractmethod
from enum import Flag, auto

from turbhpc.grid.lagrange import Array
from turbhpc.subgrid.samples import Samples


class Invariance(Flag):
    """What a closure guarantees by construction."""

    NONE = 0
    GALILEAN = auto()
    """Adding a constant to the velocity or to a scalar changes nothing."""
    UNITS = auto()
    """The prediction follows the units of length, velocity and scalar."""
    REFLECTION = auto()
    """It follows a reflection of any axis."""
    PERMUTATION = auto()
    """It follows an exchange of axes."""
    REALISABLE = auto()
    """The stress is positive semidefinite."""


class Closure(ABC):
    """A model of the stress (`field` is None) and of the flux of each scalar (`field` names it)."""

    name: str
    variant: str = ""
    """Empty for the model's standard form."""
    invariances: Invariance = Invariance.NONE
    needs_fit: bool = False

    def fit(self, samples: Samples, field: str | None = None) -> "Closure":
        """This closure with its parameters fitted to one target. The original is unchanged."""
        return self

    @abstractmethod
    def predict(self, samples: Samples, field: str | None = None) -> Array:
        """An estimate of `samples.target(field)`, which it must not read."""
