import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

import deepshrink
from deepshrink.trees.pruned_forest import PrunedForestClassifier, PrunedForestRegressor


@pytest.mark.parametrize("random_cuts", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_a_plain_forest_errs_as_scikit_learns_does(n_classes, random_cuts):
    if n_classes:
        X, y = make_classification(1200, n_informative=6, n_classes=n_classes, random_state=0)
        ours, peer = PrunedForestClassifier, (RandomForestClassifier, ExtraTreesClassifier)
    else:
        X, y = make_friedman1(1200, noise=1, random_state=0)
        ours, peer = PrunedForestRegressor, (RandomForestRegressor, ExtraTreesRegressor)
    losses = []
    for model in (
        ours(150, max_features=3, shrinkage=None, random_cuts=random_cuts),
        peer[random_cuts](150, max_features=3, bootstrap=True, random_state=0),
    ):
        model.fit(X[:200], y[:200])
        if n_classes:
            errors = model.predict_proba(X[200:]) - np.eye(n_classes)[y[200:]]
        else:
            errors = model.predict(X[200:]) - y[200:]
        losses.append(np.square(errors).sum())
    assert losses[0] == pytest.approx(losses[1], rel=0.06)


@pytest.mark.parametrize(
    "recipe", [{"shrinkage": "lasso", "combine": "weights"}, {}, {"shrinkage": "group_lasso"}]
)
def test_pruning_drops_trees_from_the_model_at_little_cost(recipe):
    X, y = make_friedman1(800, noise=1, random_state=0)
    whole = PrunedForestRegressor(200, shrinkage=None).fit(X[:300], y[:300])
    pruned = PrunedForestRegressor(200, **recipe).fit(X[:300], y[:300])
    assert pruned.forests_[0].nbytes < 2 / 3 * whole.forests_[0].nbytes
    assert pruned.score(X[300:], y[300:]) > whole.score(X[300:], y[300:]) - 0.03


@pytest.mark.parametrize("fitted_on", [np.asarray, sparse.csr_array])
def test_each_cluster_gets_a_forest_of_its_own(fitted_on, tmp_path):
    random = np.random.default_rng(0)
    far = np.arange(300) % 3 == 0
    X = random.normal(size=(300, 6)) + 20 * far[:, None] * (np.arange(6) > 0)
    y = np.where(far, 1, -1) * X[:, 0]
    X[5, 3] = np.nan
    model = PrunedForestRegressor(60, max_features=None, n_clusters=2).fit(
        fitted_on(X[:150]), y[:150]
    )
    assert sorted(model.cluster_sizes_) == [50, 100]
    assert model.score(X[150:], y[150:]) > 0.9
    deepshrink.save(model, tmp_path / "model")
    reloaded = deepshrink.load(tmp_path / "model")
    np.testing.assert_array_equal(reloaded.predict(sparse.csr_array(X)), model.predict(X))


def test_text_columns_of_many_levels_are_split_as_sets(tmp_path):
    random = np.random.default_rng(0)
    level = random.integers(70, size=1500)
    X = pd.DataFrame({"age": random.normal(size=1500), "clinic": [f"c{k}" for k in level]})
    X.loc[level == 0, "clinic"] = None
    y = level % 2
    model = PrunedForestClassifier(30, max_features=None, max_depth=4, shrinkage=None).fit(X, y)
    assert model.feature_importances_[1] > 0.95
    deepshrink.save(model, tmp_path / "model")
    as_category = X.astype({"clinic": "category"})
    assert deepshrink.load(tmp_path / "model").score(as_category, y) > 0.97
    unseen, missing = (X[:1].assign(clinic=value) for value in ("elsewhere", None))
    np.testing.assert_array_equal(model.predict_proba(unseen), model.predict_proba(missing))


def test_integer_categories_match_after_a_gap_turns_them_to_floats():
    X = pd.DataFrame({"site": pd.Categorical([1, 2, 3] * 10)})
    model = PrunedForestClassifier(10).fit(X, X["site"] == 2)
    assert model.predict(pd.DataFrame({"site": [2, 3, np.nan]}))[:2].tolist() == [True, False]


def test_balanced_class_weights_find_more_of_a_rare_class():
    X, y = make_classification(1300, weights=[0.92], class_sep=0.7, random_state=0)
    recalls = [
        PrunedForestClassifier(100, class_weight=weight)
        .fit(X[:300], y[:300])
        .predict(X[300:])[y[300:] == 1]
        .mean()
        for weight in (None, "balanced")
    ]
    assert recalls[1] > recalls[0] + 0.2


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_estimators": 0}, {"max_features": 1.5}, {"max_features": "half"}, {"max_depth": 0},
        {"shrinkage": "ridge"}, {"l1_ratio": 0}, {"combine": "sum"}, {"n_clusters": 50},
    ],
)  # fmt: skip
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(deepshrink.InputError, match=next(iter(arguments))):
        PrunedForestRegressor(**arguments).fit(np.eye(10), np.arange(10))


def test_an_infinite_value_is_refused():
    model = PrunedForestRegressor(5).fit(np.eye(10), np.arange(10))
    with pytest.raises(ValueError, match="infinity"):
        model.predict(np.full((1, 10), np.inf))


def test_the_default_leaf_grows_with_the_rows():
    X, y = make_friedman1(30_000, 5, random_state=0)
    default, three = (
        PrunedForestRegressor(2, shrinkage=None, min_samples_leaf=least).fit(X, y)
        for least in (None, 3)
    )
    np.testing.assert_array_equal(default.forests_[0].nodes, three.forests_[0].nodes)


def test_the_panels_count_each_clusters_trees_and_show_the_path():
    model = PrunedForestRegressor(30, n_clusters=2).fit(*make_friedman1(100, random_state=0))
    forests, path = model.panels()
    assert forests.data[["Samples", "Trees kept"]].sum().tolist() == [100, model.n_trees_]
    assert path.data["Trees kept"].between(1, 30).all()
