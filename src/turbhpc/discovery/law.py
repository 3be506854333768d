"""A fitted relation together with the terms that its columns stand for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from turbhpc.discovery.candidates import Candidates, fields_of, is_rate, time_order
from turbhpc.discovery.fit import Fit
from turbhpc.discovery.selection import PRECISE, Search
from turbhpc.terms import Term

PRESSURE_TOLERANCE = 1e-2


@dataclass(eq=False)
class Law:
    """A relation on centred columns. Its fit has only curl rows if it is `up_to_gradient`."""

    candidates: Candidates
    fit: Fit
    search: Search
    up_to_gradient: bool = False
    stages: list[tuple[Search, Fit]] = field(default_factory=list)
    """If its terms were selected in two stages: on the curl rows, and then the gradients."""
    doubt: str | None = None
    in_play: list[int] = field(default_factory=list)
    with_scheme_terms: Fit | None = None
    """The longer fit, if terms were left out because the time stepper may have caused them."""

    @property
    def first_fit(self) -> Fit:
        """The fit on the rows that `search` works with."""
        return self.stages[0][1] if self.stages else self.fit

    @property
    def terms(self) -> list[Term]:
        return [self.candidates.terms[column] for column in self.fit.terms]

    @property
    def physics(self) -> dict[Term, float]:
        """The coefficients of the terms that are no numerical error."""
        numerical = self.candidates.artefacts(self.fit.terms, self.fit.coefficients)
        parts = zip(self.fit.terms, self.fit.coefficients, strict=True)
        return {self.candidates.terms[column]: c for column, c in parts if column not in numerical}

    @property
    def evolves(self) -> bool:
        return time_order(self.terms[0]) > 0

    @property
    def fields(self) -> set[str]:
        return {name for term in self.terms for name in fields_of(term)}

    @property
    def is_explicit(self) -> bool:
        """Whether it gives the rate of one field, and holds no other kind of time derivative."""
        own = fields_of(self.terms[0])
        return is_rate(self.terms[0]) and all(
            is_rate(term) and fields_of(term) == own for term in self.physics if time_order(term)
        )

    def retire(self, spaces: Sequence[Candidates]) -> None:
        """Take this relation and its corollaries out of play."""
        own = self.candidates
        before = own.allowed
        if not self.up_to_gradient:
            for space in spaces:
                space.drop_corollaries(self.physics)
        fit = self.first_fit
        if self.evolves or own.allowed == before:
            gone = [fit.terms[0], fit.terms[1 + np.argmax(fit.shares[1:])]][: 1 + self.evolves]
            own.allowed = [column for column in own.allowed if column not in gone]


def with_offsets(search: Search, fit: Fit, candidates: Candidates) -> tuple[Search, Fit]:
    """Select again, allowing that the scalars whose slopes appear were stored early or late."""
    offsets = {
        error: most
        for column, size in zip(fit.terms[1:], np.abs(fit.coefficients[1:]), strict=True)
        for error, most in candidates.nuisances(column, size).items()
    }
    if not offsets and set(fit.terms[1:]) <= {*search.allowed, *search.nuisances}:
        return search, fit
    # The first-order offset is large enough to matter even in noise.
    first_order = [c for c in offsets if time_order(candidates.terms[c]) == 1]
    allowed = list(dict.fromkeys([*search.allowed, *first_order]))
    search = replace(search, allowed=allowed, nuisances={**search.nuisances, **offsets})
    return search, search.best(fit.terms[0], fit.weights)


def tolerance_for(fit: Fit, candidates: Candidates) -> float:
    """A field that is stored at the wrong time, as a pressure is, has further errors too."""
    offsets = candidates.time_offsets(fit.terms, fit.coefficients)
    shifted = any(time_order(candidates.terms[column]) == 1 for column in offsets)
    return PRESSURE_TOLERANCE if shifted else PRECISE


def leading_term(fit: Fit, candidates: Candidates, numerical: Collection[int]) -> int:
    """The term to solve for: the main time derivative, or else the largest that holds a field."""

    def rank(place: int) -> tuple[bool, bool, bool, float]:
        term, share = candidates.terms[fit.terms[place]], fit.shares[place]
        timed = time_order(term) > 0 and fit.terms[place] not in numerical
        return timed, timed and is_rate(term), bool(fields_of(term)), share

    return fit.terms[max(range(len(fit.terms)), key=rank)]
