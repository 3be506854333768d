"""Choose a formula's terms on samples that they were not fitted to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from turbhpc.grid.lagrange import Array
from turbhpc.regression.problem import Problem, triangle
from turbhpc.regression.subsets import Subset, best_subsets

# Beyond this many nodes of the search, the best subset so far is taken.
_NODES = 20_000
# A term must exceed its standard error by this factor.
_SIGNIFICANT = 3.0
# Below this share of the target, a residual is round-off, and no term can earn a place.
_EXACT = 1e-9
# Columns within this angle cannot be told apart.
_PARALLEL = 1e-4


class Fit(NamedTuple):
    """The best formula of one length."""

    terms: tuple[int, ...]
    coefficients: Array
    stderr: Array
    """From a jackknife over the groups."""
    systematic: Array
    """How far an omitted part as large as the residual could move each coefficient."""
    frequency: Array
    """For each term, the share of the searches with one group left out that chose it."""
    residual: float
    """The rms error of those searches on the groups left out, over the target's rms."""
    proven: bool


def fits_by_length(groups: Sequence[Array], most_terms: int) -> list[Fit]:
    """From 1 term up. Each group is the triangular factor of its [columns, target]."""
    whole = triangle(np.vstack(groups))
    others = [triangle(np.vstack([*groups[:n], *groups[n + 1 :]])) for n in range(len(groups))]
    searches = [_search(factor, most_terms) for factor in others]
    problems = [Problem(factor[:, :-1], factor[:, -1]) for factor in others]
    fits = []
    for best, *rivals in zip(_search(whole, most_terms), *searches, strict=True):
        errors = [_misfit(group, rival) for group, rival in zip(groups, rivals, strict=True)]
        refits = np.array([problem.fit(best.indices).coefficients for problem in problems])
        fits.append(
            Fit(
                best.indices,
                best.coefficients,
                np.sqrt(len(groups) - 1) * refits.std(axis=0),
                best.residual * _sensitivity(whole[:, best.indices]),
                np.mean([np.isin(best.indices, rival.indices) for rival in rivals], axis=0),
                float(np.linalg.norm(errors) / np.linalg.norm(whole[:, -1])),
                best.proven,
            )
        )
    return fits


def first_alike(groups: Sequence[Array]) -> Array:
    """For each column, the first that is a multiple of it in these samples, or else itself."""
    columns = np.vstack(groups)[:, :-1]
    columns = columns / np.linalg.norm(columns, axis=0).clip(min=np.finfo(float).tiny)
    alike = np.abs(columns.T @ columns) > 1 - _PARALLEL**2 / 2
    return (alike | np.eye(len(alike), dtype=bool)).argmax(axis=0)


def chosen(fits: Sequence[Fit], gain: float) -> Fit:
    """Each term beyond the first must divide the residual by `gain`, and be significant."""
    sound = [fits[0], *(fit for fit in fits[1:] if is_significant(fit))]
    return min(sound, key=lambda fit: max(fit.residual, _EXACT) * gain ** len(fit.terms))


def is_significant(fit: Fit) -> bool:
    return bool((np.abs(fit.coefficients) > _SIGNIFICANT * fit.stderr).all())


def _search(factor: Array, most_terms: int) -> list[Subset]:
    return best_subsets(factor[:, :-1], factor[:, -1], most_terms, node_limit=_NODES)[1:]


def _sensitivity(columns: Array) -> Array:
    sizes = np.linalg.norm(columns, axis=0).clip(min=np.finfo(float).tiny)
    return np.linalg.norm(np.linalg.pinv(columns / sizes), axis=1) / sizes


def _misfit(factor: Array, subset: Subset) -> float:
    return float(np.linalg.norm(factor[:, subset.indices] @ subset.coefficients - factor[:, -1]))
