import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from turbhpc.grid.domain import box_slices
from turbhpc.projection.projector import Lattice, Projector


@given(st.lists(st.sampled_from([1, 2, 7, 19, 200]), min_size=1, max_size=3), st.integers(0, 99))
def test_blocks_add_up_to_the_plain_sum(shape, seed):
    if np.prod(shape) > 1e5:
        shape[0] = 3
    rng = np.random.default_rng(seed)
    arrays = {name: rng.normal(size=shape) for name in "abc"}
    counts = [1, 2, 3][: len(shape)]
    weights = [rng.normal(size=(4, n, 3, size)) for n, size in zip(counts, shape, strict=True)]
    weights[0][1, ..., : shape[0] // 2] = 0
    integrals = [
        (tuple(product), tuple(rng.integers(3, size=len(shape))))
        for product in ["a", "c", "ab", "ab", "bb", "abc", "aabcc"]
    ]
    projector = Projector(Lattice(tuple(weights)), integrals)

    along = rng.integers(len(shape))
    cut = rng.integers(shape[along] + 1)
    total = 0
    for part in (range(cut), range(cut, shape[along])):
        box = tuple(part if axis == along else range(size) for axis, size in enumerate(shape))
        total += projector([arrays[key][box_slices(box)] for key in projector.keys], box)

    formula = ["i,wai->wa", "ij,wai,wbj->wab", "ijk,wai,wbj,wck->wabc"][len(shape) - 1]
    for (product, orders), found in zip(integrals, total, strict=True):
        values = np.prod([arrays[key] for key in product], axis=0)
        per_axis = [w[:, :, order] for w, order in zip(weights, orders, strict=True)]
        expected = np.einsum(formula, values, *per_axis, optimize=True).ravel()
        np.testing.assert_allclose(found, expected, atol=1e-12 * abs(expected).max())
