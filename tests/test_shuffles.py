import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from deepshrink.shuffles import shuffles


@given(st.lists(st.integers(0, 6), min_size=2, max_size=25))
def test_a_shuffle_gives_each_unit_the_rows_of_one_unit_of_its_size(labels):
    units = np.unique(labels, return_inverse=True)[1]
    for order in shuffles(units, 5, np.random.default_rng(0)):
        assert sorted(order) == list(range(len(units)))
        for unit in range(units.max() + 1):
            (source,) = set(units[order[units == unit]])
            assert (units == source).sum() == (units == unit).sum()
