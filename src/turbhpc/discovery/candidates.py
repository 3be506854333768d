"""A library of one rank laid on a run's rows, and which of its terms are still in play."""

import copy
import itertools
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from turbhpc.discovery.library import numerical_errors, scalar_components, scalar_slopes, tests_of
from turbhpc.discovery.rows import Rows
from turbhpc.discovery.system import System
from turbhpc.terms import (
    LibrarySpan,
    Monomial,
    Polynomial,
    Term,
    Vocabulary,
    corollaries,
    shift,
)
from turbhpc.terms.span import null_space

PLAIN, CURL = 0, 1


class Candidates:
    """Columns are numbered as `terms`. Vectors have rows of two kinds, PLAIN and CURL.

    The search takes a large mean out of a scalar, or 1, T and T**2 would be so alike that they
    passed for a law. Results are refitted on `raw`, in the user's variables.
    """

    def __init__(
        self,
        rows: Rows,
        terms: Sequence[Term],
        vocabulary: Vocabulary,
        rates: Sequence[Term] = (),
        centre: bool = True,
    ) -> None:
        """`rates` are targets that are no candidates."""
        self.rows, self.vocabulary = rows, vocabulary
        self.has_curl = terms[0].rank == 1
        targets = rates or [term for term in terms if is_rate(term) and time_order(term) == 1]
        slopes = scalar_slopes(vocabulary, terms[0].rank) if rates or self.has_curl else []
        self._errors = numerical_errors(targets, slopes, vocabulary)
        self._step_powers = {
            error: time_order(error) - time_order(term)
            for term, own in self._errors.items()
            for error in own
            if error not in terms
        }
        samples = {c: rows.plain(c).values for c in scalar_components(vocabulary) if centre}
        shifts = {c: -float(v.mean()) for c, v in samples.items() if abs(v.mean()) > v.std()}
        everything = [*terms, *rates, *self._step_powers]
        centred = {term: [shift(p, shifts) for p in term.components] for term in everything}
        self.terms = [term for term, form in centred.items() if self._stored(form)]
        self._centred = [centred[term] for term in self.terms]
        self.centred = self._system(self._centred)
        self.allowed = list(range(sum(term in self.terms for term in set(terms))))
        self._replaced: dict[int, np.ndarray] = {}

    def nuisances(self, column: int, size: float = 1.0) -> dict[int, float]:
        """The numerical errors of a term whose coefficient has this size, each with its limit."""
        errors = [
            error for error in self._errors.get(self.terms[column], ()) if error in self.terms
        ]
        step = 1.5 * self.rows.longest_step
        return {
            self.terms.index(error): size
            * step ** (time_order(error) - time_order(self.terms[column]))
            for error in errors
        }

    def fork(self) -> "Candidates":
        """The same columns, with terms in play of its own."""
        twin = copy.copy(self)
        twin._replaced = dict(self._replaced)
        return twin

    def is_nuisance(self, column: int) -> bool:
        """Whether the column can only be a numerical error. dt(dt(u)) may also be physics."""
        return self.terms[column] in self._step_powers

    def may_be_error(self, column: int, rate: int) -> bool:
        """Whether a column is among the numerical errors of the equation for a rate."""
        bases = [term for term in self._errors if not time_order(term) or term == self.terms[rate]]
        return any(self.terms[column] in self._errors[base] for base in bases)

    def artefacts(self, columns: Sequence[int], coefficients: np.ndarray) -> set[int]:
        """Of a relation's columns, those that stand for numerical error."""
        return {*self.time_offsets(columns, coefficients), *filter(self.is_nuisance, columns)}

    def diffusion(self, column: int) -> list[int]:
        """For a plain rate, the columns of its field's Laplacian, a part of it, or grad(div)."""
        rate = self.terms[column]
        monomials = [monomial for polynomial in rate.components for monomial in polynomial]
        if not time_order(rate) or any(len(m) != 1 or any(m[0].space) for m in monomials):
            return []
        orders = [tuple(row) for row in 2 * np.eye(self.vocabulary.dimension, dtype=int)]
        forms = [
            tuple({(f._replace(space=order, time=0),): 1.0 for order in some} for (f,) in monomials)
            for some in [*([order] for order in orders), orders]
        ]
        bulk = [f"grad(div({name}))" for name in fields_of(rate)]
        return [
            c for c, term in enumerate(self.terms) if term.components in forms or term.name in bulk
        ]

    def advection(self, column: int) -> list[int]:
        """For a plain rate, the columns that carry its field along a vector."""
        vectors = [name for name, rank in self.vocabulary.fields if rank == 1]
        own = fields_of(self.terms[column]) if is_rate(self.terms[column]) else ()
        names = {f"{vector}@grad({name})" for vector in vectors for name in own}
        return [c for c, term in enumerate(self.terms) if term.name in names]

    def time_offsets(self, columns: Sequence[int], coefficients: np.ndarray) -> dict[int, float]:
        """dt(X) beside X, by less than a step, only says that X was stored or used early or late.

        So does u*dt(u) beside u**2. The coefficients must be those of centred columns: beside a
        temperature in kelvin, its own rate would pass for an offset.
        """
        offsets = {}
        pairs = itertools.permutations(zip(columns, coefficients, strict=True), 2)
        for (early, a), (column, b) in pairs:
            base, term = self.terms[early], self.terms[column]
            order = time_order(term) - time_order(base)
            if order < 1 or (order > 1 and is_linear(term)) or _timeless(term) != _timeless(base):
                continue
            degree = max(len(monomial) for part in term.components for monomial in part)
            if abs(b) < (1.5 * degree * self.rows.longest_step) ** order * abs(a):
                offsets[column] = float(-b / a / degree)
        return offsets

    def _stored(self, components: Sequence[Polynomial]) -> bool:
        curls = {False, self.has_curl}
        tests = (test for curl in curls for test in tests_of(components, self.vocabulary, curl))
        return all(map(self.rows.holds, tests))

    def _system(self, forms: Sequence[Sequence[Polynomial]]) -> System:
        tests, kinds = [], []
        for kind in (PLAIN, CURL) if self.has_curl else (PLAIN,):
            by_term = [tests_of(form, self.vocabulary, kind == CURL) for form in forms]
            for test in zip(*by_term, strict=True):
                tests.append(test)
                kinds.append(kind)
        # Numerical errors grow with the solver's step, which changes during a run.
        steps = np.nan_to_num(self.rows.step / self.rows.step.mean(), nan=1.0)
        powers = [self._step_powers.get(term, 0) for term in self.terms]
        return System.build(self.rows, tests, kinds, steps[:, None] ** powers)

    @cached_property
    def raw(self) -> System:
        return self._system([term.components for term in self.terms])

    @cached_property
    def plain(self) -> System:
        return self.centred.of_kind(PLAIN) if self.has_curl else self.centred

    @cached_property
    def curl(self) -> System:
        return self.centred.of_kind(CURL)

    def parts(self, column: int) -> np.ndarray:
        """A column's plain rows if none of its integrals cancelled."""
        return self.rows.parts(tests_of(self._centred[column], self.vocabulary)).T.ravel()

    def is_centred(self, column: int) -> bool:
        """Whether the column differs from its term, because a mean was taken out."""
        return tuple(self._centred[column]) != self.terms[column].components

    def has_parts(self, column: int) -> bool:
        return any(
            len(test) > 1 for test in tests_of(self.terms[column].components, self.vocabulary)
        )

    def squares_noise(self, column: int) -> bool:
        """Whether the term multiplies two derivatives of one component, which noise biases."""
        for test in tests_of(self.terms[column].components, self.vocabulary):
            for integral in test:
                rough = [f.component for f in integral.product if f.time or any(f.space)]
                if len(set(rough)) < len(rough):
                    return True
        return False

    def gradients(self, columns: Sequence[int]) -> tuple[list[int], list[int]]:
        """The columns whose curls are independent, and those that are part of some gradient."""
        curls = [tests_of(self.terms[c].components, self.vocabulary, curl=True) for c in columns]
        vanishing = null_space(
            {
                (i, integral): value
                for i, test in enumerate(curl)
                for integral, value in test.items()
            }
            for curl in curls
        )
        dependent = {max(weights) for weights in vanishing}
        involved = {index for weights in vanishing for index, value in weights.items() if value}
        independent = [column for index, column in enumerate(columns) if index not in dependent]
        return independent, [columns[index] for index in sorted(involved)]

    def in_raw_variables(self, columns: Sequence[int]) -> list[int]:
        """The columns, followed by the lower terms that taking out the means has added to them."""
        span = LibrarySpan(self.terms)
        expansions = (span.express(self._centred[column]) for column in columns)
        lower = [int(i) for e in expansions if e is not None for i in np.flatnonzero(e)]
        return list(dict.fromkeys([*columns, *lower]))

    def implied_by(self, relation: Mapping[Term, float]) -> np.ndarray:
        """Combinations (k, column) that vanish because the relation holds."""
        return corollaries(relation, self.terms, self.vocabulary)

    def drop_corollaries(self, relation: Mapping[Term, float], keep: Collection[int] = ()) -> None:
        """Take out of play one term for each corollary: one that the others can replace."""
        dropped = set()
        for row in self.implied_by(relation):
            for column, earlier in self._replaced.items():
                change = earlier * (row[column] / earlier[column])
                row = np.where(np.abs(row - change) <= 1e-10 * np.abs(change), 0, row - change)
            members = np.flatnonzero(row)
            if not len(members):
                continue
            shares = np.abs(row[members]) * self._sizes[members]
            major = members[shares >= 0.05 * shares.max()]
            timed = [column for column in members if time_order(self.terms[column])]
            pivot = max(timed or major, key=lambda c: (c not in keep, self.terms[c].complexity, c))
            self._replaced[int(pivot)] = row
            dropped.add(pivot)
            if (
                timed
            ):  # On a nearly steady flow the other terms would nearly balance without the rate.
                dropped.add(members[np.argmax(shares)])
        self.allowed = [column for column in self.allowed if column not in dropped]

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.linalg.norm(np.hypot(self.plain.values, self.plain.round_off), axis=0)


def time_order(term: Term) -> int:
    monomials = (monomial for polynomial in term.components for monomial in polynomial)
    return max(sum(factor.time for factor in monomial) for monomial in monomials)


def _timeless(term: Term) -> list[set[Monomial]]:
    return [
        {tuple(sorted(factor._replace(time=0) for factor in monomial)) for monomial in polynomial}
        for polynomial in term.components
    ]


def fields_of(term: Term) -> set[str]:
    return {f.component.field for p in term.components for monomial in p for f in monomial}


def is_linear(term: Term) -> bool:
    return all(len(monomial) == 1 for polynomial in term.components for monomial in polynomial)


def is_divergence(term: Term) -> bool:
    return any(term.name == f"div({name})" for name in fields_of(term))


def is_rate(term: Term) -> bool:
    """Whether the term is a time derivative of one whole field, such as dt(T) or dt(dt(u))."""
    factors = [f for polynomial in term.components for monomial in polynomial for f in monomial]
    return (
        is_linear(term)
        and all(f.time and not any(f.space) for f in factors)
        and len(factors) == len(term.components)
        and all(len(f.component.indices) == term.rank for f in factors)
        and term.complexity == 1 + factors[0].time
    )
