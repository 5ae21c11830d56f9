"""Sums over a standardised table, and the shortlist built on them, against dense algebra."""

import numpy as np
import pytest
from scipy import sparse

from deepshrink.gmdh.moments import standardised_sums
from deepshrink.gmdh.shortlist import shortlists
from deepshrink.preprocessing.scaling import fit_scaling


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize("filled", [0.03, 0.5])
def test_sums_are_those_of_the_standardised_table(container, filled, monkeypatch):
    monkeypatch.setattr("deepshrink.gmdh.moments._BLOCK_CELLS", 400)
    random = np.random.default_rng(0)
    X = random.normal(size=(50, 60)) * (random.random((50, 60)) < filled)
    X[:, 0], X[3, 1] = 1e6 + random.normal(size=50), np.nan
    scaling, factors = fit_scaling(X, np.ones(50)), random.random((2, 3, 50))
    sums, squares = standardised_sums(scaling, container(X), factors, factors[0])
    np.testing.assert_allclose(sums, factors @ scaling(X), atol=1e-9)
    np.testing.assert_allclose(squares, factors[0] @ scaling(X) ** 2, atol=1e-9)


def test_a_shortlist_has_the_best_features_and_their_best_partners():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 100)), random.normal(size=60)
    folds = (random.random((3, 60)) < 0.7).astype(float)

    def error(rows, *columns):
        design = np.c_[np.ones(rows.sum()), X[rows][:, columns]]
        return np.sum((design @ np.linalg.lstsq(design, y[rows])[0] - y[rows]) ** 2)

    lists = shortlists(X, fit_scaling(X, np.ones(60)), y[None], folds, 20)
    for rows, found in zip(folds > 0, lists, strict=True):
        best = np.argsort([error(rows, column) for column in range(100)])[:10]
        partners = [np.argmin([error(rows, a, column) for column in range(100)]) for a in best]
        assert len(found) == 20
        assert {*best, *partners} <= set(found)
