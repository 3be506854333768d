"""What every analysis returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from turbhpc.errors import InputError, require, suggestion
from turbhpc.results.closure_overview import closures
from turbhpc.results.datasets import run_dataset
from turbhpc.results.markup import sections, tag
from turbhpc.results.meanfield_overview import mean_field
from turbhpc.results.overview import STYLE, overview, status
from turbhpc.results.tables import summary_tables
from turbhpc.results.text import cost_line, equation_text, summary_text
from turbhpc.results.typeset import Symbols, relation_latex
from turbhpc.terms.equations import dedalus_equation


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
    symbols: Symbols = field(default=Symbols(), compare=False)

    @classmethod
    def from_entry(cls, entry: dict[str, Any], symbols: Symbols | None = None) -> "Relation":
        known = {key: value for key, value in entry.items() if key in cls.__dataclass_fields__}
        details = {key: entry[key] for key in entry.keys() - known.keys()}
        return cls(**known, details=details, symbols=symbols or Symbols())

    def to_dedalus(self) -> str:
        """The relation for `problem.add_equation`: linear terms left, the rest right."""
        symbols = self.symbols
        constants = [*symbols.units, *symbols.profiles]
        return dedalus_equation(self.terms, constants, symbols.known, self.wall)

    def to_latex(self) -> str:
        """For math mode, with amsmath."""
        return relation_latex(vars(self), self.symbols)

    def __repr__(self) -> str:
        return equation_text(vars(self))

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self.to_latex()}$"


@dataclass(frozen=True, repr=False)
class Result:
    """A run's folder and its summary. It prints as equations."""

    folder: Path
    summary: dict[str, Any]

    @property
    def relations(self) -> list[Relation]:
        symbols = Symbols.of(self.summary)
        return [Relation.from_entry(entry, symbols) for entry in self.summary["relations"]]

    @property
    def closures(self) -> list[dict[str, Any]]:
        return self.summary["closures"]

    @property
    def artefacts(self) -> list[dict[str, Any]]:
        return self.summary["artefacts"]

    @property
    def verdict(self) -> dict[str, Any]:
        return self.summary["verdict"]

    def to_pandas(self, table: str = "terms") -> Any:
        """A DataFrame of terms, closures or another of docs/report.md's tables."""
        tables = summary_tables(self.summary)
        if table not in tables:
            raise InputError(f"there is no table '{table}'{suggestion(table, tables)}")
        return require("pandas", "notebook").DataFrame(tables[table])

    def to_xarray(self) -> Any:
        """A Dataset of the coefficients, closure scores, monitors, spectra and picture."""
        return run_dataset(self.summary, self.folder)

    def __repr__(self) -> str:
        return summary_text(self.summary, self.folder)

    def _repr_html_(self) -> str:
        fits = {
            "Closures": closures(self.closures),
            "Mean field": mean_field(self.summary.get("meanfield")),
        }
        body, _ = sections(overview(self.summary) | fits)
        cost = tag("p", cost_line(self.summary, self.folder), class_="remark")
        content = tag("style", STYLE), status(self.summary), body, cost
        # Otherwise a notebook would take dollar signs in users' names for LaTeX.
        return str(tag("div", content, class_="turbhpc tex2jax_ignore mathjax_ignore"))
