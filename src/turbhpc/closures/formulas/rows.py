"""The least-squares problem of a formula, reduced to one triangular factor for each group."""

from collections.abc import Callable

import numpy as np

from turbhpc.closures.formulas.library import eddy_term, evaluate
from turbhpc.closures.resolved import transfer_driver
from turbhpc.grid.lagrange import Array
from turbhpc.regression.problem import triangle
from turbhpc.subgrid.samples import Samples

Slopes = Callable[[Samples, str | None], Array]

GROUPS = 8
# With fewer snapshots than this, the groups are strips of the domain.
FEWEST_SNAPSHOTS = 4
_BATCH = 1024
# A term this much smaller than its parts vanishes in this flow, as those with div(u) may.
_CANCELLED = 1e-2


def by_snapshot(samples: Samples) -> bool:
    return len(np.unique(samples["number"])) >= FEWEST_SNAPSHOTS


def group_labels(samples: Samples) -> Array:
    """Runs of consecutive snapshots, so that those left out are unlike those fitted."""
    values = samples["number"] if by_snapshot(samples) else samples["anchor"]
    distinct, place = np.unique(values, axis=0, return_inverse=True)
    return place * min(GROUPS, len(distinct)) // len(distinct)


def surviving(forms: Array, slopes: Slopes, samples: Samples, field: str | None) -> Array:
    """Which products do not cancel. Scaled up, one that does would only fit numerical error."""
    some = samples.thinned(_BATCH)
    factors = slopes(some, None), slopes(some, field)
    whole, parts = evaluate(forms, *factors), evaluate(np.abs(forms), *map(np.abs, factors))
    return np.abs(whole).sum(axis=(1, 2)) > _CANCELLED * parts.sum(axis=(1, 2))


def group_factors(
    forms: Array,
    slopes: Slopes,
    samples: Samples,
    field: str | None,
    transfer_weight: float,
) -> list[Array]:
    """The columns are the products, the eddy term and the target.

    A formula's squared residual is its relative squared error, plus `transfer_weight` times that
    of the transfer to small scales, both cell by cell and in the mean of each group.
    """
    target, driver = samples.target(field), transfer_driver(samples, field)
    dimension = samples.domain.dimension
    # An off-diagonal stress stands for two entries.
    counted = np.sqrt(1 + (np.arange(target.shape[1]) >= dimension))
    counted /= np.linalg.norm(counted * target)
    transfer = (target * driver).sum(axis=1)
    share = np.sqrt(transfer_weight) / (np.linalg.norm(transfer) or np.inf)
    labels, factors = group_labels(samples), []
    net = np.linalg.norm(np.bincount(labels, transfer)) or np.inf
    for label in range(labels.max() + 1):
        members = np.flatnonzero(labels == label)
        factor, total = np.zeros((0, len(forms) + 2)), np.zeros(len(forms) + 2)
        for at in np.array_split(members, -(-len(members) // _BATCH)):
            columns = _columns(forms, slopes, samples.select(at), field)
            moved = np.einsum("nct,nc->nt", columns, driver[at])
            rows = (columns * counted[:, None]).reshape(-1, columns.shape[-1])
            factor = triangle(np.vstack([factor, rows, moved * share]))
            total += moved.sum(axis=0)
        factors.append(np.vstack([factor, np.sqrt(transfer_weight) * total / net]))
    return factors


def _columns(forms: Array, slopes: Slopes, samples: Samples, field: str | None) -> Array:
    """[sample, component, column]"""
    velocity = slopes(samples, None)
    scalar = None if field is None else slopes(samples, field)
    terms = evaluate(forms, velocity, velocity if scalar is None else scalar)
    rest = [eddy_term(velocity, scalar, samples["width"]), samples.target(field).T]
    return np.concatenate([terms, rest]).T
