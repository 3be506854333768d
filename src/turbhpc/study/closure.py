"""The [closure] table of a study."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from turbhpc.study.section import PathText, Section, Several
from turbhpc.study.subgrid import FilterKind


class ClosureSettings(Section):
    """Learned and discovered closures."""

    train: Several[str] = ()
    """Models to train when the run ends, such as invariant, mlp or cnn1.1."""
    score: Several[PathText] = ()
    """Model files to score on each snapshot's samples."""
    plugins: Several[str] = ()
    """Importable modules whose CLOSURES lists add models of your own."""
    filter: FilterKind | None = None
    """The filter whose samples are learned. Unset: the first of subgrid.filters, or block."""
    width: PositiveInt | None = None
    """Its width. Unset: the first of subgrid.widths."""
    favre: bool = False
    """Learn the density-weighted stress and fluxes."""
    fluxes: bool = True
    """Also learn each scalar's flux, with the models that can."""
    split: Literal["time", "random"] = "time"
    """Hold out the latest snapshots, or random samples as the solar paper does."""
    samples: Annotated[int, Field(ge=64)] | None = None
    """The most samples to train on. Unset: all that are not held out."""
    epochs: PositiveInt | None = None
    """The most passes over them. Unset: each model's own recipe."""
    learning_rate: PositiveFloat | None = None
    """Unset: each model's own recipe."""
    terms: Annotated[int, Field(ge=1, le=12)] = 6
    """The most terms in a discovered formula."""
    gain: Annotated[float, Field(gt=1)] | None = None
    """Each term must divide its residual by this. Unset: 1.5 with fine derivatives, or 1.01."""
    transfer_weight: PositiveFloat = 1.0
    """For `closure discover --transfer`: the weight of the transfer's error beside the target's."""
    vertical: str | None = None
    """The axis of gravity, or "" for none. Unset: the only axis with walls, or else the last."""
    units: str = ""
    """A label for the data's units, such as cgs. Models that depend on units need the same one."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train. auto takes a GPU if torch finds one."""
    threads: PositiveInt | None = None
    """Threads for training. Unset: 1 on several ranks, or else the cores, up to 4."""
