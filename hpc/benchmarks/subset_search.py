"""CPU time of the sparse regressions, beside pysindy's MIOSR on the same rows.

usage: hpc/run python hpc/benchmarks/subset_search.py [--no-peer]

The columns imitate a generated library: products of up to three correlated random fields, of
which a tenth are near copies of others. Each figure covers three seeds and includes the QR step.
"""

import sys
import time
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from turbhpc.regression.greedy import greedy_curve
from turbhpc.regression.joint import Constraints, Equation, Link, fit_jointly
from turbhpc.regression.subsets import best_subsets

ROWS = 768
SEEDS = range(3)


def library(rng, width):
    fields = rng.normal(size=(ROWS, 12)) + rng.normal(size=(ROWS, 1)) + 1
    products = [p for n in (1, 2, 3) for p in combinations_with_replacement(range(12), n)]
    picked = rng.choice(len(products), width, replace=False)
    columns = np.column_stack([fields[:, products[i]].prod(axis=1) for i in picked])
    copies = width // 10
    columns[:, -copies:] = 1e-9 * rng.normal(size=(ROWS, copies)) - columns[:, 6 : 6 + copies]
    return columns / columns.std(axis=0)


def relation(seed, width, noise=1e-8, smallest=1e-5):
    """The first six columns: five of like size and mixed sign, and a small one."""
    rng = np.random.default_rng(seed)
    columns = library(rng, width)
    target = columns[:, :6] @ [1, -1, 0.8, -0.6, 0.3, smallest]
    return columns, target + noise * rng.normal(size=ROWS)


def no_relation(seed, width):
    rng = np.random.default_rng(seed)
    return library(rng, width), rng.normal(size=ROWS)


def factored(columns, target):
    factor = np.linalg.qr(np.column_stack([columns, target]), mode="r")
    return factor[:, :-1], factor[:, -1]


def measure(name, solve, problems, describe=lambda results: ""):
    seconds, results = [], []
    for problem in problems:
        start = time.process_time()
        results.append(solve(*problem))
        seconds.append(time.process_time() - start)
    low, middle, high = 1e3 * np.percentile(seconds, [0, 50, 100])
    print(f"{name:52}{middle:9.1f} ms ({low:.1f} to {high:.1f})  {describe(results)}", flush=True)


def proven(results):
    return f"proven {sum(all(s.proven for s in subsets) for subsets in results)}/{len(results)}"


def right(results):
    count = sum(any(s.indices == tuple(range(6)) for s in subsets) for subsets in results)
    return f"right {count}/{len(results)}, {proven(results)}"


def linked_pair(max_terms, first, second):
    equations = [Equation(*first, max_terms), Equation(*second, max_terms)]
    return fit_jointly(equations, Constraints(links=[Link((0, 5), (1, 5))]), time_limit=20)


def compare_with_miosr(problems):
    from pysindy.optimizers import MIOSR

    def solve(columns, target, **options):
        optimizer = MIOSR(target_sparsity=6, normalize_columns=True, **options)
        return optimizer.fit(columns, target)

    def describe(fits):
        count = sum(np.flatnonzero(fit.coef_).tolist() == list(range(6)) for fit in fits)
        return f"right {count}/{len(fits)}, optimal {sum(fit.model.Status == 2 for fit in fits)}"

    measure("  pysindy's MIOSR, default ridge", solve, problems, describe)
    measure("  pysindy's MIOSR, no ridge", partial(solve, alpha=0), problems, describe)


def main():
    six = partial(best_subsets, max_size=6)
    six(*no_relation(0, 20))  # Loads the compiled kernels.
    for width in (104, 275):
        problems = [relation(seed, width) for seed in SEEDS]
        measure(f"every size to 6 of {width}", six, problems, right)
    bounded = partial(best_subsets, max_size=8, min_gain=2, ceiling=1e-2)
    measure("to 8 of 275, min_gain=2, ceiling", bounded, problems, right)
    measure(
        "every size to 6 of 104, no relation", six, [no_relation(s, 104) for s in SEEDS], proven
    )
    for width in (40, 100):
        guess = partial(best_subsets, max_size=8, node_limit=0)
        problems = [factored(*relation(seed, width)) for seed in SEEDS]
        measure(f"heuristic alone, to 8 of {width}, from R", guess, problems, right)
    for width in (50, 200):
        problems = [[np.column_stack(relation(seed, width - 1))] for seed in SEEDS]
        measure(f"greedy curve, {width} columns", greedy_curve, problems)
    pairs = [(relation(seed, 104), relation(seed + 9, 104, noise=1e-7)) for seed in SEEDS]
    for limit in (6, 7):
        name = f"two linked equations, {limit} of 104 each (6 are true)"
        measure(name, partial(linked_pair, limit), pairs, proven)
    for noise, smallest in ((1e-8, 1e-5), (0.1, 0.1)):
        problems = [relation(seed, 100, noise, smallest) for seed in SEEDS]
        measure(f"every size to 6 of 100, noise {noise}", six, problems, right)
        if "--no-peer" not in sys.argv:
            compare_with_miosr(problems)


if __name__ == "__main__":
    main()
