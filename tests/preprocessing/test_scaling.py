import numpy as np
import pytest
from scipy import sparse

from deepshrink.preprocessing import scaling as module
from deepshrink.preprocessing.scaling import as_dense, fit_scaling
from deepshrink.preprocessing.shifted import Shifted


@pytest.fixture
def table():
    """Mostly zeros, with columns that are full, far from 0, constant, missing, and unweighted."""
    random = np.random.default_rng(0)
    X = random.poisson(0.04, (60, 200)).astype(float)
    X[:, 0], X[:, 1] = random.normal(size=60), 1e7 + random.normal(size=60)
    X[:, 2], X[:, 3], X[::5, 4], X[::3, 0] = 0.1, np.nan, np.nan, np.nan
    X[:, 5] = np.arange(60) > 0
    return X, np.r_[0, random.uniform(0.5, 2, 59)]


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array, sparse.csc_matrix])
def test_standardising_matches_masked_averages(table, storage, monkeypatch):
    monkeypatch.setattr(module, "_BLOCK_CELLS", 600)
    X, weights = table
    varying = [j for j, column in enumerate(X[1:].T) if len(set(column[~np.isnan(column)])) > 1]
    known = np.ma.masked_invalid(X[:, varying])
    centred = known - np.ma.average(known, 0, weights)
    expected = (centred / np.ma.average(centred**2, 0, weights) ** 0.5).filled(0).clip(-3, 3)

    scaling = fit_scaling(storage(X), weights, 3)
    assert scaling.columns.tolist() == varying
    np.testing.assert_allclose(scaling(storage(X)), expected, atol=1e-7)
    kept_sparse = scaling.sparse(storage(X), np.float32)
    assert isinstance(kept_sparse, Shifted) == (storage is not np.array)
    np.testing.assert_allclose(as_dense(kept_sparse), expected, atol=1e-6)


def test_a_shifted_table_behaves_as_its_dense_form(table):
    X, weights = sparse.csr_array(table[0]), table[1]
    scaling = fit_scaling(X, weights)
    shifted, dense = scaling.sparse(X), scaling(X)
    by_column = np.random.default_rng(0).normal(size=(dense.shape[1], 3))
    for use in (
        lambda Z: Z @ by_column,
        lambda Z: Z @ by_column[:, 0],
        lambda Z: weights @ Z,
        lambda Z: by_column.T @ Z.T,
        lambda Z: Z @ Z.T,
        lambda Z: Z[::2, [7, 0, 3]],
        lambda Z: Z.T[np.array([4, 1])],
    ):
        np.testing.assert_allclose(as_dense(use(shifted)), use(dense), atol=1e-9)
    np.testing.assert_allclose(shifted.squared_lengths(), (dense**2).sum(axis=1))
