from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import nnls
from sklearn.linear_model import ElasticNet, LogisticRegression, lars_path

from deepshrink.solvers.linear_path import (
    LinearProblem,
    elastic_net_path,
    elastic_net_paths,
    entry_orders,
)
from deepshrink.solvers.links import probabilities

DESIGN = pd.read_csv(Path(__file__).parents[1] / "reference/penalized/design.csv")
X = DESIGN.filter(like="x").to_numpy()
ONES = np.ones(len(X))


@pytest.mark.parametrize("number", range(20))
def test_matches_glmnet(reference, number):
    case = reference("penalized/glmnet")[number]
    binomial = case["family"] == "binomial"
    y = DESIGN["y_bin" if binomial else "y"].to_numpy(dtype=float)
    x_scale = X.std(axis=0) if case["standardize"] else np.ones(12)
    y_scale = 1 if binomial else y.std()  # glmnet standardises a numeric outcome
    factors = np.array(case["penalty_factor"], dtype=float)
    problem = LinearProblem(
        X / x_scale, y[:, None] / y_scale, ONES, binomial, case["alpha"], factors / factors.mean()
    )
    fits = list(elastic_net_path(problem, np.array(case["lambda"]) / y_scale, tol=1e-22))
    coef = [fit.dense_coef(12)[:, 0] * y_scale / x_scale for fit in fits]
    np.testing.assert_allclose(coef, case["coef"], atol=1e-6)
    intercepts = [fit.intercepts[0] * y_scale for fit in fits]
    np.testing.assert_allclose(intercepts, case["intercept"], atol=1e-6)


def test_multinomial_ridge_matches_scikit_learn():
    y = np.digitize(DESIGN["y"], DESIGN["y"].quantile([1 / 3, 2 / 3]))
    problem = LinearProblem(X, np.eye(3)[y], ONES, classifying=True, l1_ratio=0)
    *_, fit = elastic_net_path(problem, [1, 0.1], tol=1e-18)
    peer = LogisticRegression(C=1 / (0.1 * len(X)), tol=1e-12, max_iter=10_000).fit(X, y)
    np.testing.assert_allclose(probabilities(fit.scores(X)), peer.predict_proba(X), atol=1e-5)


def test_positive_fit_without_intercept_matches_nnls_on_the_weighted_rows():
    y, kept = DESIGN["y"].to_numpy(), np.arange(len(X)) % 5 > 0
    problem = LinearProblem(X, y[:, None], kept * 1.0, positive=True, intercept=False)
    (fit,) = elastic_net_path(problem, [0.0], tol=1e-22)
    np.testing.assert_allclose(fit.dense_coef(12)[:, 0], nnls(X[kept], y[kept])[0], atol=1e-6)


def test_the_first_strength_is_the_least_that_zeroes_everything():
    problem = LinearProblem(X, DESIGN[["y"]].to_numpy(), ONES, l1_ratio=0.5)
    above, below = elastic_net_path(problem, problem.strengths()[0] * np.array([1.001, 0.999]))
    assert (len(above.columns), len(below.columns)) == (0, 1)


@pytest.mark.parametrize("n_columns", [3, 12], ids=["condensed", "whole"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
def test_folds_in_step_match_scikit_learn_on_each_folds_rows(n_columns, layout):
    table, y = X[:, :n_columns], DESIGN["y"].to_numpy()
    folds = [(np.arange(len(X)) % 5 != k) * 1.0 for k in range(3)]
    problem = LinearProblem(layout(table), y[:, None], ONES, l1_ratio=0.5)
    *_, fits = elastic_net_paths(problem, folds, [1, 0.3, 0.1], tol=1e-22)
    for fit, fold in zip(fits, folds, strict=True):
        peer = ElasticNet(0.1, tol=1e-12).fit(table[fold > 0], y[fold > 0])
        np.testing.assert_allclose(fit.scores(table)[:, 0], peer.predict(table), atol=1e-6)


def test_each_folds_columns_enter_as_in_least_angle_regression():
    y, folds = DESIGN["y"].to_numpy(), [np.arange(len(X)) % 3 != k for k in range(3)]
    problem, shares = LinearProblem(X, y[:, None], ONES), np.geomspace(0.999, 0.01, 400)
    orders = entry_orders(problem, [fold * 1.0 for fold in folds], 5, shares, tol=1e-14)
    for order, fold in zip(orders, folds, strict=True):
        centred = X[fold] - X[fold].mean(axis=0)
        assert order.tolist() == lars_path(centred, y[fold] - y[fold].mean())[1][:5]
