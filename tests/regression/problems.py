"""Test matrices, and the slow search that the quick ones must agree with."""

from itertools import combinations

import numpy as np


def collinear(rng, rows, width, spread=0.05):
    """Columns in a few families, whose members differ by `spread`."""
    families = rng.normal(size=(rows, max(width // 5, 1)))
    members = families[:, rng.integers(families.shape[1], size=width)]
    return members + spread * rng.normal(size=(rows, width))


def planted(rng, rows, width, size, noise):
    """Columns, target and true coefficients: two terms nearly cancel, and one is 1e-5."""
    columns = collinear(rng, rows, width)
    support = rng.choice(width, size, replace=False)
    columns[:, support[1]] = -columns[:, support[0]] + 0.05 * rng.normal(size=rows)
    truth = np.zeros(width)
    truth[support] = [1, 1, *rng.uniform(0.03, 0.1, size - 3), 1e-5]
    target = columns @ truth
    return columns, target + noise * target.std() * rng.normal(size=rows), truth


def brute_force(columns, target, size, required=(), ridge=0):
    """The least residual over all subsets of a size, with the ridge's penalty included."""
    if size == 0:
        return np.linalg.norm(target)
    width = columns.shape[1]
    norms = np.linalg.norm(columns, axis=0)
    columns = np.vstack([columns / np.where(norms, norms, 1), np.sqrt(ridge) * np.eye(width)])
    target = np.concatenate([target, np.zeros(width)])
    others = [j for j in range(width) if j not in required]
    subsets = [[*required, *rest] for rest in combinations(others, size - len(required))]
    bases, values, _ = np.linalg.svd(columns.T[subsets].transpose(0, 2, 1), full_matrices=False)
    explained = np.einsum("srk,sk->sr", bases, (target @ bases) * (values > 1e-13))
    return np.linalg.norm(target - explained, axis=1).min()


def awkward(seed):
    """A small problem that may be wide, and may have zero, repeated and dependent columns."""
    rng = np.random.default_rng(seed)
    columns = collinear(rng, rng.choice([5, 9, 30]), 10, spread=rng.choice([1, 0.03]))
    if rng.random() < 0.5:
        columns[:, 1] = 0
        columns[:, 4] = -3 * columns[:, 7]
        columns[:, 5] = columns[:, 0] + columns[:, 9]
    target = columns[:, rng.choice(10, 4)] @ rng.normal(size=4)
    return columns, target + rng.choice([0, 1e-9, 0.1, 10]) * rng.normal(size=len(target))
