"""SPIDER: find every relation among a library's terms, best first, knowing none of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from turbhpc.discovery.candidates import CURL, Candidates, fields_of, is_rate, time_order
from turbhpc.discovery.fit import Fit
from turbhpc.discovery.law import Law, leading_term, tolerance_for, with_offsets
from turbhpc.discovery.scheme import without_scheme_terms
from turbhpc.discovery.selection import (
    CLEAR_OF_NOISE,
    GAIN,
    Search,
    after_last_cliff,
    is_law,
)
from turbhpc.discovery.system import System
from turbhpc.terms import Term

MOST_GRADIENT_TERMS = 4
# A first, unweighted look must come this close before a relation is worth refining.
PROMISING = 2e-2
MOST_REFINED = 8
NEAR_MISS = 5e-2
# The largest residuals, in noise, of relations that are not explicit evolution equations.
UNUSUAL_EQUATION, CONSTRAINT_IN_NOISE = 3e-3, 2e-2


@dataclass(frozen=True)
class Spider:
    max_terms: int
    required: Sequence[Term]
    near_misses: dict[Term, Law] = field(default_factory=dict)
    """For each rate, the closest fit that was not good enough for a law."""

    def sweep(self, candidates: Candidates) -> list[Law]:
        """The laws that the terms in play obey, each from a different target."""
        laws: list[Law] = []
        if candidates.has_curl:
            independent, _ = candidates.gradients(candidates.allowed)
            for law in self._laws_on(candidates, candidates.curl, independent, laws):
                laws.append(self._with_gradients(law))
        for law in self._laws_on(candidates, candidates.plain, candidates.allowed, laws):
            laws.append(law)
        return laws

    def _laws_on(
        self, candidates: Candidates, system: System, allowed: list[int], found: list[Law]
    ) -> Iterator[Law]:
        terms = candidates.terms
        tried: list[set[int]] = []
        for target, members, weights in self._promising(system, allowed, terms):
            if any(target in law.fit.terms for law in found):
                continue
            if not is_rate(terms[target]) and (members in tried or len(tried) >= MOST_REFINED):
                continue
            tried.append(members)
            search, fit = self._fit(candidates, system, allowed, target, weights)
            for _ in range(3):
                numerical = candidates.artefacts(fit.terms, fit.coefficients)
                if (leader := leading_term(fit, candidates, numerical)) == fit.terms[0]:
                    break
                search, fit = self._fit(candidates, system, allowed, leader, fit.weights)
            law = Law(candidates, fit, search, candidates.has_curl and system is candidates.curl)
            law.in_play = candidates.allowed
            if not is_law(fit) or _may_be_chance(law):
                self._note_miss(law)
            elif all(fit.terms[0] != other.fit.terms[0] for other in found):
                yield without_scheme_terms(law)

    def _fit(
        self,
        candidates: Candidates,
        system: System,
        allowed: list[int],
        target: int,
        weights: np.ndarray,
    ) -> tuple[Search, Fit]:
        """Try first the usual form of an evolution equation, with no other rate in it.

        Otherwise the sum of two equations might win by being shorter, and in noise so might one of
        the many approximate relations among time derivatives.
        """
        terms = candidates.terms
        results = []
        tiers = [_usual(candidates, allowed, target)] if is_rate(terms[target]) else []
        for columns in [*tiers, allowed]:
            search = self._search(candidates, system, columns, target)
            results.append((search, search.best(target, weights)))
            if results[0][1].noise_limited and is_law(results[0][1]):
                break
        first, last = results[0][1], results[-1][1]
        precise = last.relative_residual < first.relative_residual / 10
        better = not is_law(first) or (precise and not _mixes_rates(last, terms))
        return results[-1 if better and is_law(last) else 0]

    def _note_miss(self, law: Law) -> None:
        earlier = self.near_misses.get(law.terms[0])
        limit = earlier.fit.relative_residual if earlier else NEAR_MISS
        if is_rate(law.terms[0]) and law.fit.relative_residual < limit:
            self.near_misses[law.terms[0]] = law

    def _promising(
        self, system: System, allowed: list[int], terms: Sequence[Term]
    ) -> list[tuple[int, set[int], np.ndarray]]:
        """A quick look at every target: (target, terms, weights), rates first, then the closest."""
        if len(allowed) < 2:
            return []
        weights = system.first_weights(allowed)
        factor = system.factor(weights, allowed)
        sizes = np.linalg.norm(factor, axis=0)
        noise = system.noise[:, allowed] * weights[:, None]
        noise_gram = noise.T @ noise
        quick = Search(system, allowed, self.max_terms, node_limit=0)
        looks = []
        for place, target in enumerate(allowed):
            subset = after_last_cliff(
                quick.subsets(factor, allowed, target), GAIN**0.5, 1e-14 * sizes[place]
            )
            places = [place, *map(allowed.index, subset.indices)]
            coefficients = np.r_[1.0, -subset.coefficients]
            largest = max((np.abs(coefficients) * sizes[places]).max(), 1e-300)
            floor = np.sqrt(abs(coefficients @ noise_gram[np.ix_(places, places)] @ coefficients))
            closeness = subset.residual / largest
            at_floor = subset.residual < 3 * floor and closeness < 2 / CLEAR_OF_NOISE
            first_rate = is_rate(terms[target]) and time_order(terms[target]) == 1
            if closeness < PROMISING or at_floor or first_rate:
                looks.append((not first_rate, closeness, target, {target, *subset.indices}))
        return [(target, members, weights) for *_, target, members in sorted(looks)]

    def _search(
        self, candidates: Candidates, system: System, allowed: Sequence[int], target: int
    ) -> Search:
        """A required term belongs to the equation of a field that it holds, or else to any."""
        terms = candidates.terms
        evolving = {name for t in terms if is_rate(t) for name in fields_of(t)}
        required = [
            column
            for column in allowed
            if terms[column] in self.required
            and is_rate(terms[target])
            and (
                fields_of(terms[target]) <= fields_of(terms[column])
                or not fields_of(terms[column]) & evolving
            )
        ]
        return Search(
            system,
            allowed,
            self.max_terms,
            required,
            candidates.nuisances(target),
            candidates.diffusion(target),
        )

    def _with_gradients(self, law: Law) -> Law:
        """Curl rows cannot see gradients. Fit those to what the law leaves on the plain rows."""
        candidates, known = law.candidates, law.fit.terms
        _, gradients = candidates.gradients(candidates.allowed)
        plain = candidates.plain.with_sum(known, law.fit.coefficients)
        remainder = len(candidates.terms)
        search = self._search(candidates, plain, gradients, known[0])
        weights = plain.first_weights(known)
        search = replace(search, max_terms=MOST_GRADIENT_TERMS + 1, nuisances={})
        search, extra = with_offsets(search, search.best(remainder, weights), candidates)
        stages, offsets = [(law.search, law.fit), (search, extra)], search.nuisances
        terms = list(dict.fromkeys([*known, *extra.terms[1:]]))
        whole = Fit(candidates.plain, terms, extra.weights)
        if not is_law(whole, tolerance_for(whole, candidates)):
            return law
        both = candidates.centred
        on_curl = both.groups.kind == CURL
        weights = np.empty(len(both))
        for mask, part in ((on_curl, law.fit), (~on_curl, extra)):
            weights[mask] = part.weights / np.sqrt(np.mean(part.residual**2 + part.round_off**2))
        search = self._search(candidates, both, candidates.allowed, known[0])
        search = replace(search, nuisances={**search.nuisances, **offsets})
        law = replace(law, up_to_gradient=False)
        if Fit(both, terms, weights).noise_limited:
            # Then the plain rows know as much about every term as the curl rows do.
            return replace(law, fit=search.best(known[0], weights), search=search)
        # Otherwise pressure's own error is systematic, and must not reach the other terms.
        weights[~on_curl] *= 1e-3
        return replace(
            law, fit=search.prune(Fit(both, terms, weights), reweight=False), stages=stages
        )


def _usual(candidates: Candidates, columns: Sequence[int], rate: int) -> list[int]:
    """The columns that the right side of an evolution equation usually holds."""
    terms = candidates.terms
    return [c for c in columns if not time_order(terms[c]) or candidates.may_be_error(c, rate)]


def _mixes_rates(fit: Fit, terms: Sequence[Term]) -> bool:
    """A sum of two equations may be the more precise: nonlinear terms and their errors cancel."""
    own = fields_of(terms[fit.terms[0]])
    return any(
        is_rate(terms[column]) and fields_of(terms[column]) != own and share > fit.shares[0] / 100
        for column, share in zip(fit.terms, fit.shares, strict=True)
    )


def _may_be_chance(law: Law) -> bool:
    """Among so many forms some will fit within heavy noise, so an unusual one must do better."""
    fit, candidates = law.fit, law.candidates
    usual = (
        is_rate(law.terms[0]) and _usual(candidates, fit.terms[1:], fit.terms[0]) == fit.terms[1:]
    )
    if usual or not fit.noise.any():
        return False
    if any(map(candidates.squares_noise, fit.terms)):
        return True
    if law.evolves:
        return fit.relative_residual > UNUSUAL_EQUATION
    # A field whose changes are lost in the noise would pass for a function of the others' means.
    unchanging = fit.largest_change < CLEAR_OF_NOISE * np.linalg.norm(fit.noise)
    return bool(unchanging) or fit.relative_residual > CONSTRAINT_IN_NOISE
