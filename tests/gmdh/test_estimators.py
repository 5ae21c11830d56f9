import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import brier_score_loss

from deepshrink.errors import InputError
from deepshrink.gmdh.estimators import GMDHClassifier, GMDHRegressor
from deepshrink.panels import Diagram
from deepshrink.splits import Splitter


def normal(n_rows, n_columns, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns))


def evaluate(formula, X):
    """Run a regressor's printed formula as Python."""
    names = {f"x{k}": column for k, column in enumerate(X.T)} | {"clip": np.clip}
    exec(formula.replace("\n    ", " ").replace("^", "**"), names)
    return names["y"]


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("validation", ["folds", "holdout"])
@pytest.mark.parametrize("neuron", ["linear", "quadratic"])
def test_the_formula_is_the_model(neuron, validation, standardize):
    X = 5 + 3 * normal(120, 8)
    y = 100 + X[:, 0] * X[:, 1] + 4 * X[:, 2] + X[:, 3] + normal(120, 1, seed=1)[:, 0]
    model = GMDHRegressor(neuron=neuron, validation=validation, standardize=standardize).fit(X, y)
    new = 5 + 6 * normal(50, 8, seed=2)
    np.testing.assert_allclose(evaluate(model.formula(17), new), model.predict(new), rtol=1e-7)


def test_a_classifiers_formula_gives_its_probabilities():
    X = normal(100, 6)
    model = GMDHClassifier().fit(X, np.where(X[:, 0] + X[:, 1] + X[:, 2] > 0, "ill", "fit"))
    score, link = model.formula(17).rsplit("\n", 1)
    assert link == "P(ill) = 1 / (1 + exp(-score(ill)))"
    expected = expit(evaluate(score.replace("score(ill)", "y"), X))
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expected, atol=1e-9)


def test_slopes_match_finite_differences():
    X = normal(200, 5)
    model = GMDHRegressor(neuron="quadratic").fit(X, X[:, 0] * X[:, 1] + X[:, 2] ** 2 + X[:, 3])
    inputs = model._inputs(2 * X[:30])
    for k, slopes in enumerate(model.committee_.slopes(inputs)[0]):
        step = 1e-6 * np.eye(len(inputs))[:, [k]]
        change = model.committee_(inputs + step) - model.committee_(inputs - step)
        np.testing.assert_allclose(slopes, change[0] / 2e-6, atol=1e-5)


def test_quadratic_neurons_find_a_pure_interaction_and_stay_bounded():
    X = normal(300, 100)
    y = X[:, 17] * X[:, 60] + 0.1 * normal(300, 1, seed=1)[:, 0]
    model = GMDHRegressor(neuron="quadratic").fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > 0.9
    assert set(model.feature_importances_.argsort()[-2:]) == {17, 60}
    assert np.abs(model.predict(1000 * X)).max() < 3 * np.abs(y).max()


def test_half_a_million_pairs_of_noise_give_no_confidence():
    def mean_loss(validation):
        y, losses = np.arange(600) % 2, []
        for seed in range(8):
            X = normal(600, 1000, seed)
            model = GMDHClassifier(validation=validation).fit(X[:100], y[:100])
            losses.append(brier_score_loss(y[100:], model.predict_proba(X[100:])[:, 1]))
        return np.mean(losses)

    assert mean_loss("folds") < 0.26 < mean_loss("holdout")


def test_groups_keep_repeated_samples_from_validating_each_other():
    X, y = np.repeat(normal(30, 200), 4, axis=0), np.repeat(normal(30, 1, seed=1)[:, 0], 4)
    grouped = GMDHRegressor().fit(X, y, groups=np.arange(120) // 4)
    assert grouped.layers_["error"].min() > 0.8 * y.var()
    assert GMDHRegressor().fit(X, y).layers_["error"].min() < 0.3 * y.var()


def test_holdout_is_the_papers_recipe_on_the_last_split():
    X = normal(120, 10)
    y = X[:, :4].sum(axis=1) + normal(120, 1, seed=1)[:, 0]
    own = GMDHRegressor(validation="holdout", cv=Splitter("forward", n_folds=3)).fit(X, y)
    given = GMDHRegressor().fit(X[:90], y[:90], X_val=X[90:], y_val=y[90:])
    np.testing.assert_allclose(own.predict(X), given.predict(X), atol=1e-7)
    assert given.layers_["error"].iloc[-1] == pytest.approx(
        np.mean((given.predict(X) - y)[90:] ** 2)
    )


@pytest.mark.parametrize("validation", ["folds", "holdout"])
def test_units_do_not_matter(validation):
    X = normal(100, 10)
    y = X[:, :3].sum(axis=1) + normal(100, 1, seed=1)[:, 0]
    model = GMDHRegressor(validation=validation, max_layers=3)
    plain = model.fit(X, y).predict(X)
    rescaled = model.fit(1e-5 * X + 10, 1e6 * y).predict(1e-5 * X + 10)
    np.testing.assert_allclose(rescaled / 1e6, plain, atol=1e-5)


@pytest.mark.parametrize("validation", ["folds", "holdout"])
def test_each_class_finds_its_own_features(validation):
    X, y = normal(400, 30), np.arange(400) % 4
    X[np.arange(400), y] += 4
    model = GMDHClassifier(validation=validation).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.9
    assert set(model.feature_importances_.argsort()[-4:]) == {0, 1, 2, 3}
    assert model.layers_["class"].unique().tolist() == ["0", "1", "2", "3"]
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("standardize", [True, False])
def test_one_feature_no_variation_and_missing_values(standardize):
    x = 10 + normal(40, 1)
    model = GMDHRegressor(standardize=standardize).fit(x, 2 * x[:, 0])
    np.testing.assert_allclose(model.predict([[3], [np.nan]]), [6, 2 * x.mean()], atol=1e-5)
    assert model.feature_importances_.tolist() == [1]
    flat = GMDHRegressor(standardize=standardize).fit(np.ones((40, 3)), x[:, 0])
    np.testing.assert_allclose(flat.predict(normal(2, 3)), x.mean(), atol=0.05)
    constant = GMDHRegressor(standardize=standardize).fit(normal(40, 3), np.full(40, 7.0))
    np.testing.assert_allclose(constant.predict(normal(2, 3)), 7)


@pytest.mark.parametrize("validation", ["folds", "holdout"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_shortlist_holds_a_partner_that_is_useless_alone(container, validation):
    X = normal(200, 300)
    X[:, 200] += X[:, 5]
    y, X[:, 0], X[::9, 1] = X[:, 200] - X[:, 5], 1, np.nan
    model = GMDHRegressor(max_layers=1, top_features=10, validation=validation).fit(container(X), y)
    assert model.selected_features_.tolist() == ["x5", "x200"]
    assert model.layers_["neurons"][0] == 45


def test_a_shortlist_is_drawn_up_inside_each_fold():
    X, y = normal(100, 3000), normal(100, 1, seed=1)[:, 0]
    assert GMDHRegressor(top_features=20).fit(X, y).layers_["error"].min() > 0.9 * y.var()


def test_every_class_has_a_turn_on_the_shortlist():
    X, y = normal(300, 200), np.arange(300) % 3
    X[:, :50] += 5 * (y == 0)[:, None]
    X[:, 199] += 10 * (y == 1) - 5 * (y > 0)
    assert GMDHClassifier(top_features=8).fit(X, y).score(X, y) > 0.95


def test_only_the_default_recipe_shortlists_unasked():
    X, y = normal(20, 600), np.arange(20) % 2

    def n_pairs(X=X, **settings):
        return GMDHClassifier(max_layers=1, cv=2, **settings).fit(X, y).layers_["neurons"][0]

    assert n_pairs() == 500 * 499 / 2
    assert n_pairs(X * (np.arange(600) < 10)) == 45
    for settings in ({"top_features": None}, {"validation": "holdout"}, {"neuron": "quadratic"}):
        assert n_pairs(**settings) == 600 * 599 / 2


def test_a_long_table_gives_the_same_model_when_condensed(monkeypatch):
    X = normal(2000, 6)
    y = X @ [3, 2, 1, 1, 0, 0] + normal(2000, 1, seed=1)[:, 0]
    condensed = GMDHRegressor(max_layers=3).fit(X, y).predict(X)
    monkeypatch.setattr("deepshrink.gmdh.committee._ROWS_TO_CONDENSE", np.inf)
    np.testing.assert_allclose(
        condensed, GMDHRegressor(max_layers=3).fit(X, y).predict(X), atol=1e-6
    )


def test_one_network_has_fewer_features_and_threads_change_nothing():
    X = normal(80, 400)
    y = X[:, :5].sum(axis=1)
    model = GMDHRegressor().fit(X, y)
    single = GMDHRegressor(average=False).fit(X, y)
    assert len(single.selected_features_) < len(model.selected_features_)
    np.testing.assert_array_equal(GMDHRegressor(n_jobs=2).fit(X, y).predict(X), model.predict(X))


def test_no_array_has_a_cell_for_each_pair():
    X, y = normal(30, 4000), np.arange(30) % 2
    GMDHClassifier().fit(X[:, :5], y)
    tracemalloc.start()
    GMDHClassifier(validation="holdout").fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2


def test_the_diagram_joins_the_selected_features_to_the_output():
    X = pd.DataFrame(normal(100, 6)).add_prefix("gene")
    model = GMDHRegressor(validation="holdout").fit(X, X.iloc[:, :4].sum(axis=1))
    (diagram,) = (panel for panel in model.panels() if isinstance(panel, Diagram))
    nodes, edges = diagram.nodes, diagram.edges
    assert nodes.query("x == 0")["label"].tolist() == model.selected_features_.tolist()
    assert set(edges["source"]) == set(range(len(nodes) - 1))
    assert (
        nodes["x"].to_numpy()[edges["target"]] - nodes["x"].to_numpy()[edges["source"]] == 1
    ).all()


@pytest.mark.parametrize(
    ("settings", "extra", "message"),
    [
        ({"selection_pressure": 2}, {}, "between 0 and 1"),
        ({"max_layers": 0}, {}, "max_layers"),
        ({"max_neurons": 1.5}, {}, "max_neurons"),
        ({"top_features": 0}, {}, "top_features"),
        ({"criterion": "auc"}, {}, "criterion"),
        ({}, {"X_val": np.eye(3)}, "go together"),
        ({}, {"X_val": np.eye(3), "y_val": [0, 1, 2]}, "classes that y lacks: '2'"),
    ],
)
def test_mistakes_are_named(settings, extra, message):
    with pytest.raises(InputError, match=message):
        GMDHClassifier(**settings).fit(normal(20, 3), np.arange(20) % 2, **extra)
