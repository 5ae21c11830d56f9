import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.signal import savgol_filter
from scipy.stats import rankdata
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge

from deepshrink.auto import blend, sample_space, views
from deepshrink.auto.conformal import Misses
from deepshrink.base import Outcome
from deepshrink.trees.boosting import boost
from deepshrink.trees.engine import TreeSettings, rank_columns

RANDOM = np.random.default_rng(0)


def test_ridge_in_sample_space_matches_weighted_ridge():
    X, y, weights = (
        RANDOM.normal(size=(30, 50)),
        RANDOM.normal(size=(30, 1)),
        RANDOM.integers(0, 3, 30),
    )
    solved = sample_space._solve(X @ X.T, y, weights.astype(float))
    centred = X - np.average(X, axis=0, weights=weights)
    mean_eigenvalue = weights @ np.square(centred).sum(axis=1) / np.count_nonzero(weights)
    for ridge, scores in zip(sample_space._RIDGES, solved.scores, strict=True):
        peer = Ridge(ridge * mean_eigenvalue).fit(X, y[:, 0], weights)
        np.testing.assert_allclose(scores[:, 0], peer.predict(X), atol=1e-8)


def test_the_members_weights_are_the_best_on_the_simplex():
    errors = RANDOM.normal(size=(1, 80, 1)) * np.array([1, 1.1, 0.9, 3])[:, None, None]
    errors += 0.7 * RANDOM.normal(size=errors.shape)
    judge = blend.Judge(np.zeros((80, 1)), np.ones((1, 80)), n_units=80)
    found = judge._convex_weights(errors, np.ones(80))
    ridge = blend._PULL / 80 * np.square(errors).mean(axis=(1, 2)).min()
    best = minimize(
        lambda w: np.square(w @ errors[:, :, 0]).mean() + ridge * w @ w,
        np.full(4, 0.25), bounds=[(0, 1)] * 4, tol=1e-14,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )  # fmt: skip
    np.testing.assert_allclose(found / found.sum(), best.x, atol=1e-3)
    assert found[3] < 1e-9


def test_intervals_are_the_order_statistics_of_cv_plus():
    sizes, folds, by_fold = RANDOM.random(39), np.arange(39) % 3, RANDOM.normal(size=(3, 5))
    misses = Misses(sizes, folds, np.ones(39))
    low = np.sort(by_fold[folds] - sizes[:, None], axis=0)[4 - 1]  # floor(0.1 * 40)
    high = np.sort(by_fold[folds] + sizes[:, None], axis=0)[36 - 1]  # ceil(0.9 * 40)
    np.testing.assert_allclose(misses.intervals(by_fold, 0.9), np.c_[low, high])
    assert np.isinf(misses.intervals(by_fold, 0.99)).all()
    tripled = Misses(sizes.repeat(3), folds.repeat(3), np.full(117, 1 / 3))
    np.testing.assert_allclose(tripled.intervals(by_fold, 0.9), np.c_[low, high])


def test_a_set_holds_the_classes_that_enough_misses_reach():
    random = np.random.default_rng(0)
    sizes, folds = random.random(39) ** 4, np.arange(39) % 3
    by_fold = random.dirichlet([1, 1, 1], size=(3, 50))
    expected = np.sort(by_fold[folds] + sizes[:, None, None], axis=0)[36 - 1] >= 1
    misses = Misses(sizes, folds, np.ones(39))
    np.testing.assert_array_equal(misses.sets(by_fold, 0.9), expected)
    assert 0.2 < expected.mean() < 0.8
    assert misses.sets(by_fold, 0.99).all()


def test_boosting_matches_scikit_learns_on_the_training_rows():
    X = RANDOM.integers(0, 50, (200, 4)).astype(float)
    y = np.sin(X[:, 0] / 8) + X[:, 1] * X[:, 2] / 1000
    y, rows = (y - y.mean()) / y.std(), np.arange(200)
    settings = TreeSettings(None, bootstrap=False, max_depth=2)
    model = boost(
        [rank_columns(X)] * 2,
        Outcome(y, 0, np.ones(200), None, 0),
        [(rows, rows)],
        settings,
        0.3,
        12,
    )[-1]
    peer = GradientBoostingRegressor(learning_rate=0.3, n_estimators=12, max_depth=2).fit(X, y)
    assert model.forests[0].predict(X)[:, 0] + model.start == pytest.approx(
        peer.predict(X), abs=1e-4
    )


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_row_ranks_match_scipy_with_ties_negatives_and_gaps(layout):
    X = RANDOM.integers(-2, 4, (6, 30)).astype(float)
    X[RANDOM.random(X.shape) < 0.1] = np.nan
    expected = rankdata(X, axis=1, nan_policy="omit") / (~np.isnan(X)).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(views._ranks(layout(X)), expected, rtol=1e-6)


def test_slopes_match_savitzky_and_golay():
    X = RANDOM.normal(size=(3, 40))
    expected = savgol_filter(X, 9, 2, deriv=1, axis=1, mode="nearest") / X.std(axis=1)[:, None]
    np.testing.assert_allclose(views._slopes(X), expected, atol=1e-12)
