from hypothesis import given, settings
from hypothesis import strategies as st

from turbhpc.parallel import _overlap


@settings(max_examples=300)
@given(st.integers(0, 7), st.integers(0, 7), st.integers(-9, 9), st.integers(0, 10))
def test_the_quick_rejection_of_a_rank_loses_no_cell(start, stop, first, count):
    have, want = range(start, stop), range(first, first + count)
    (in_owned,), (in_wanted,) = _overlap((7,), (have,), (want,))
    expected = [(cell % 7 - start, cell - first) for cell in want if cell % 7 in have]
    assert list(zip(in_owned, in_wanted, strict=True)) == expected
