"""What the user imposes on the componentwise equations: numbers of terms, and coefficients."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from turbhpc.discovery.law import Law
from turbhpc.discovery.library import component_rates
from turbhpc.errors import InputError
from turbhpc.regression.constraints import Constraints, Entry, Link
from turbhpc.regression.joint import Equation
from turbhpc.study.discovery import DiscoverySettings
from turbhpc.terms import Term, Vocabulary, parse_term

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class _Coefficient(NamedTuple):
    """`multiple` times the coefficient of `term` in the equation for `rate`."""

    rate: Term
    term: Term
    multiple: float


@dataclass
class Impositions:
    sparsity: dict[Term, int] = field(default_factory=dict)
    total: int | None = None
    fixed: list[tuple[_Coefficient, float]] = field(default_factory=list)
    links: list[tuple[_Coefficient, _Coefficient]] = field(default_factory=list)

    @classmethod
    def parse(cls, settings: DiscoverySettings, vocabulary: Vocabulary) -> "Impositions":
        sparsity = {_rate(text, vocabulary): size for text, size in settings.sparsity.items()}
        impositions = cls(sparsity, settings.total_sparsity)
        for text in settings.constraints:
            try:
                impositions._add(text, vocabulary)
            except InputError as error:
                raise InputError(f"discovery.constraints: '{text}': {error}") from None
        return impositions

    def __bool__(self) -> bool:
        return bool(self.sparsity or self.total or self.fixed or self.links)

    def _add(self, text: str, vocabulary: Vocabulary) -> None:
        """RATE: TERM = [RATE:] [NUMBER*]TERM = ... [= NUMBER]. A rate holds until the next one."""
        coefficients: list[_Coefficient] = []
        values, rate = [], None
        for piece in text.split("="):
            equation, colon, rest = (part.strip() for part in piece.rpartition(":"))
            rate = _rate(equation, vocabulary) if colon else rate
            if coefficients and not colon and re.fullmatch(_NUMBER, rest):
                values.append(float(rest))
            elif rate is not None:
                scaled = re.fullmatch(rf"(?:({_NUMBER})\s*\*(?!\*)|(-))?(.*)", rest, re.DOTALL)
                assert scaled
                multiple = float(scaled[1] or (-1 if scaled[2] else 1))
                coefficients.append(
                    _Coefficient(rate, parse_term(scaled[3], vocabulary, 0), multiple)
                )
        if (
            rate is None
            or len(coefficients) + len(values) != text.count("=") + 1
            or "=" not in text
            or not all(c.multiple for c in coefficients)
        ):
            raise InputError("write it like 'dt(T): dx(dx(T)) = dz(dz(T))' or 'dt(T): dx(T) = 0.5'")
        self.links += itertools.pairwise(coefficients)
        self.fixed += [(coefficients[0], value) for value in values]

    def terms_in(self, rate: Term) -> list[Term]:
        named = [*(coefficient for coefficient, _ in self.fixed), *itertools.chain(*self.links)]
        return [coefficient.term for coefficient in named if coefficient.rate == rate]

    def limit(self, law: Law, size: int | None) -> int | None:
        """An equation's number of terms, given the number that is stated or significant."""
        rate = law.terms[0]
        if rate in self.sparsity:
            return size
        if self.total or size is None:
            return None
        present = {c.term for c, value in self.fixed if c.rate == rate and value}
        absent = {c.term for c, value in self.fixed if c.rate == rate and not value}
        return size + len(present - set(law.terms)) - len(absent & set(law.terms))

    def constraints(self, rates: Sequence[Term], equations: Sequence[Equation]) -> Constraints:
        def entry(coefficient: _Coefficient) -> Entry:
            rate, term, _ = coefficient
            if rate not in rates or term.name not in equations[rates.index(rate)].labels:
                raise InputError(
                    f"discovery.constraints: {term.name} is not a candidate for {rate.name}: it is "
                    "forbidden, zero in this data, outside the library, or in no equation"
                )
            number = rates.index(rate)
            return number, list(equations[number].labels).index(term.name)

        fixed: dict[Entry, float] = {}
        for coefficient, value in self.fixed:
            if (
                fixed.setdefault(entry(coefficient), value / coefficient.multiple)
                != value / coefficient.multiple
            ):
                raise InputError(
                    f"contradictory constraints: {coefficient.term.name} in the equation for "
                    f"{coefficient.rate.name} is fixed at two values"
                )
        links = [Link(entry(a), entry(b), b.multiple / a.multiple) for a, b in self.links]
        return Constraints(fixed=fixed, links=links)


def _rate(text: str, vocabulary: Vocabulary) -> Term:
    rate, rates = parse_term(text, vocabulary), component_rates(vocabulary)
    if rate not in rates:
        raise InputError(f"'{text}' names no equation; they are {', '.join(r.name for r in rates)}")
    return rate
