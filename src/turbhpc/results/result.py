"""What every analysis returns."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from turbhpc.results.folder import SUMMARY_FILE, read_summary
from turbhpc.results.text import equation_text, summary_text


@dataclass(frozen=True, repr=False)
class Relation:
    """Terms that sum to zero. `unresolved` bounds coefficients that the data cannot settle."""

    kind: str
    terms: dict[str, float]
    stderr: dict[str, float]
    frequency: dict[str, float]
    unresolved: dict[str, float]
    up_to_gradient: bool
    residual: float
    wall: str | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_entry(cls, entry: dict[str, Any]) -> "Relation":
        known = {key: value for key, value in entry.items() if key in cls.__dataclass_fields__}
        return cls(**known, details={key: entry[key] for key in entry.keys() - known.keys()})

    def to_dedalus(self) -> str:
        """The relation for `problem.add_equation`: linear terms left, the rest right."""
        from turbhpc.terms import to_dedalus

        terms = self.terms
        if self.wall:
            terms = {
                name if name == "1" else f"({name})({self.wall})": c for name, c in terms.items()
            }
        return to_dedalus(terms)

    def __repr__(self) -> str:
        return equation_text(vars(self))


@dataclass(frozen=True, repr=False)
class Result:
    """A run's folder and its summary. It prints as equations."""

    folder: Path
    summary: dict[str, Any]

    @property
    def relations(self) -> list[Relation]:
        return [Relation.from_entry(entry) for entry in self.summary["relations"]]

    @property
    def closures(self) -> list[dict[str, Any]]:
        return self.summary["closures"]

    @property
    def artefacts(self) -> list[dict[str, Any]]:
        return self.summary["artefacts"]

    @property
    def verdict(self) -> dict[str, Any]:
        return self.summary["verdict"]

    def __repr__(self) -> str:
        return summary_text(self.summary, self.folder)


def open_run(folder: str | os.PathLike[str]) -> Result:
    """The result of a run. One that is still going, or was killed, is fitted from its last save."""
    folder = Path(folder)
    if (folder / SUMMARY_FILE).exists():
        return Result(folder, read_summary(folder))
    from turbhpc.pipeline.summarise import summarise_run

    return summarise_run(folder, write=False)
