"""What every closure provides, classical or learned."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import Flag, auto
from typing import Any, NamedTuple

from turbhpc.errors import TurbhpcError
from turbhpc.grid.lagrange import Array
from turbhpc.study import Study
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


class DivergenceError(TurbhpcError):
    """The loss stopped being finite. Fits from before that are sound."""


class Needs(NamedTuple):
    """What a closure reads, beside the velocity and the scalar whose flux it predicts."""

    stencil: int = 3
    density: bool = False
    fields: tuple[str, ...] = ()
    derivatives: int = 0
    """The highest exact derivative, which a spectral solver can supply."""


class Closure(ABC):
    """A model of the stress (`field` is None) and of the flux of each scalar (`field` names it)."""

    name: str
    variant: str = ""
    """Empty for the model's standard form."""
    invariances: Invariance = Invariance.NONE
    vertical: int | None = None
    """The axis of gravity, which REFLECTION and PERMUTATION leave alone."""
    needs_fit: bool = False
    enough_samples: int = 10_000
    """With fewer to fit on, the summary advises more."""
    needs: Needs = Needs()
    has_flux: bool = True
    remarks: tuple[str, ...] = ()
    """What the user should know about its fit."""

    def fit(self, samples: Samples, field: str | None = None) -> "Closure":
        """This closure with its parameters fitted to one target. The original is unchanged."""
        return self

    def improvements(
        self, samples: Samples, field: str | None, study: Study
    ) -> Iterator["Closure"]:
        """Ever better fits, so that a long training can be saved as it goes. The last is final."""
        yield self.fit(samples, field)

    @abstractmethod
    def predict(self, samples: Samples, field: str | None = None) -> Array:
        """An estimate of `samples.target(field)`, which it must not read."""

    def findings(self) -> dict[str, Any]:
        """Further keys for its entry in the summary."""
        return {}

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """What fitting settled: data for JSON, and arrays."""
        return {}, {}

    def restore(self, facts: dict[str, Any], arrays: dict[str, Array]) -> "Closure":
        """This closure with a saved `state`."""
        return self
