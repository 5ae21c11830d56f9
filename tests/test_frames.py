import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from deepshrink.frames import frame_to_numbers

VALUES = np.random.default_rng(0).poisson(0.4, (12, 5))


@pytest.mark.parametrize("values", [VALUES, VALUES / 2])
def test_a_sparse_frame_becomes_its_matrix(values):
    frame = pd.DataFrame.sparse.from_spmatrix(sparse.csr_matrix(values))
    np.testing.assert_array_equal(frame_to_numbers(frame).toarray(), values)
    np.testing.assert_array_equal(frame_to_numbers(frame.iloc[3:, ::2]).toarray(), values[3:, ::2])


def test_another_fill_value_is_not_taken_for_zero():
    frame = pd.DataFrame(VALUES).astype(pd.SparseDtype(int, 1))
    np.testing.assert_array_equal(frame_to_numbers(frame), VALUES)
