import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_friedman1

import deepshrink
from deepshrink.splits import Splitter
from deepshrink.trees.deep_forest import DeepForestClassifier, DeepForestRegressor
from deepshrink.trees.pruned_forest import PrunedForestRegressor
from deepshrink.trees.selection import SHRINKAGES


def simulation(n_rows):
    """The linear model of Farhadi et al. (2025)."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 7))
    return X, 3 + X @ [-5.5, 7.3, 9, 10.3, -7, 1.5, 0.9] + 2.45 * random.normal(size=n_rows)


def test_the_default_beats_a_random_forest_and_drops_most_forests():
    X, y = simulation(800)
    model = DeepForestRegressor(n_trees=40).fit(X[:300], y[:300])
    forest = PrunedForestRegressor(shrinkage=None).fit(X[:300], y[:300])
    assert 1 - model.score(X[300:], y[300:]) < 0.5 * (1 - forest.score(X[300:], y[300:]))
    assert model.layers_[-1].residual
    assert all(len(layer.forests) <= 0.3 * 24 for layer in model.layers_)
    assert set(np.argsort(model.feature_importances_)[:2]) == {5, 6}


@pytest.mark.parametrize("shrinkage", SHRINKAGES)
def test_the_papers_recipe_thins_only_the_last_layer_and_averages_it(shrinkage):
    X, y = simulation(150)
    model = DeepForestRegressor(24, 20, recipe="paper", shrinkage=shrinkage, max_layers=2).fit(X, y)
    first, last = model.layers_
    assert len(first.forests) == 24
    assert (len(last.forests) == 24) == (shrinkage is None)
    table = np.hstack([X, *(forest.predict(X) for forest in first.forests)])
    expected = np.mean([forest.predict(table)[:, 0] for forest in last.forests], axis=0)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-10)


def test_the_cascade_is_cut_back_to_its_best_layer():
    X, y = make_friedman1(120, noise=1, random_state=0)
    model = DeepForestRegressor(4, 30, recipe="paper", max_layers=20).fit(X, y)
    losses = [loss for _, loss in model.history_]
    assert model.n_layers_ == np.argmin(losses) + 1 == len(losses) - 2


@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array])
def test_scanning_finds_a_pattern_wherever_it_lies(as_given, tmp_path):
    random = np.random.default_rng(0)
    X, y, start = (
        0.3 * random.normal(size=(300, 40)),
        np.arange(300) % 2,
        random.integers(37, size=300),
    )
    X[np.arange(300), start + y] += 3  # the classes differ only in which of two peaks comes first
    X[np.arange(300), start + 1 - y] -= 3
    plain, scanning = (
        DeepForestClassifier(8, 30, window_sizes=sizes, n_scan_trees=10).fit(
            as_given(X[:60]), y[:60]
        )
        for sizes in (None, [2, 4])
    )
    deepshrink.save(scanning, tmp_path / "model")
    score = deepshrink.load(tmp_path / "model").score(as_given(X[60:]), y[60:])
    assert score > plain.score(X[60:], y[60:]) + 0.05
    assert scanning.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("window_sizes", [None, 3])
def test_noise_in_groups_gives_no_confidence(window_sizes):
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(50), 4)
    X, y = random.normal(size=(50, 8))[groups], groups % 2
    model = DeepForestClassifier(8, 40, window_sizes=window_sizes).fit(X, y, groups=groups)
    assert model.n_layers_ == 1
    assert model.held_out_loss_ > 0.45
    assert model.predict_proba(random.normal(size=(200, 8))).std() < 0.1


def test_folds_that_run_forward_hide_the_future():
    time = np.arange(120.0)
    X, walk = time[:, None], np.random.default_rng(0).normal(size=120).cumsum()
    shuffled, forward = (
        DeepForestRegressor(4, 20, cv=cv).fit(X, walk).held_out_loss_
        for cv in (None, Splitter("forward"))
    )
    assert forward > 3 * shuffled


def test_threads_do_not_change_the_model():
    X, y = simulation(100)
    one, two = (
        DeepForestClassifier(6, 20, window_sizes=3, n_jobs=n).fit(X, np.digitize(y, [-5, 10]))
        for n in (1, 2)
    )
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))
    np.testing.assert_array_equal(one.feature_importances_, two.feature_importances_)


@pytest.mark.parametrize(
    "arguments",
    [{"n_forests": 0}, {"recipe": "mine"}, {"window_sizes": [11]}, {"window_sizes": 2.5}],
)
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(deepshrink.InputError, match=next(iter(arguments))):
        DeepForestRegressor(**arguments).fit(np.eye(10), np.arange(10))


def test_too_many_pieces_are_refused_before_any_work():
    with pytest.raises(deepshrink.InputError, match="Raise window_stride"):
        DeepForestRegressor(window_sizes=5).fit(sparse.eye_array(100, 10_000), np.arange(100))


def test_a_large_table_gets_smaller_layers_unless_sizes_are_given():
    X = np.random.default_rng(0).normal(size=(120, 20_001))
    y = X[:, 0] > 0
    X[:, :2000] += y[:, None]
    model = DeepForestClassifier().fit(X, y)
    assert (model.n_forests_, model.n_trees_, len(model.history_)) == (8, 100, 1)
    assert model.held_out_loss_ < 0.25
    published = DeepForestClassifier(12, 3, recipe="paper", max_layers=2).fit(X, y)
    assert (published.n_forests_, published.n_trees_, len(published.history_)) == (12, 3, 2)


def test_the_panels_list_every_layer_tried_and_the_last_forests_kept():
    model = DeepForestRegressor(24, 20, shrinkage=None).fit(*simulation(150))
    depth, forests = model.panels()
    assert depth.data["Error"].tolist() == [loss for _, loss in model.history_]
    assert depth.data["Layer"].iloc[-1] == "Residuals"
    assert f"last 40 of {24 * model.n_layers_}" in forests.caption
