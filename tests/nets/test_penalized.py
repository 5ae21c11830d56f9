import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.metrics import brier_score_loss, roc_auc_score

from deepshrink import InputError, PenalizedNetClassifier, PenalizedNetRegressor


def planted(n_rows, n_features, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features))
    return X, X[:, :3] @ [2, -2, 1.5] + 0.5 * random.normal(size=n_rows)


@pytest.mark.parametrize(
    ("settings", "n_features", "peer"),
    [
        ({"l1_ratio": 0.7}, 100, ElasticNet(12 / 60, l1_ratio=0.7, tol=1e-10)),
        ({"penalty": "ridge"}, 100, Ridge(12)),
        ({"penalty": "ridge", "solver": "subgradient"}, 10, Ridge(12)),
    ],
)
def test_without_hidden_layers_it_minimises_the_stated_objective(settings, n_features, peer):
    X, y = planted(60, n_features)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()
    net = PenalizedNetRegressor(strength=12, hidden_layer_sizes=(), calibrate=False, **settings)
    net.set_params(max_iter=300).fit(X, y)
    coef = np.zeros(n_features)
    coef[net.selected_features_] = net.coefs_[0][:, 0]
    np.testing.assert_allclose(coef, peer.fit(X, y).coef_, atol=2e-3)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("penalty", ["lasso", "elasticnet", "bridge", "ridge_bridge"])
def test_sparse_penalties_drop_features_and_nodes_and_keep_the_signal(penalty, activation):
    X, y = planted(400, 300)
    net = PenalizedNetRegressor(penalty, activation=activation).fit(X[:100], y[:100])
    assert net.score(X[100:], y[100:]) > 0.9
    assert {0, 1, 2} <= set(net.selected_features_)
    assert net.n_surviving_[0] < 100
    assert net.n_surviving_ == [len(layer) for layer in net.coefs_]


@pytest.mark.parametrize(
    "settings",
    [{"penalty": "none"}, {"penalty": "ridge"}, {"penalty": "bridge", "power": 1.5},
     {"penalty": "lasso", "solver": "subgradient", "max_iter": 30}],
)  # fmt: skip
def test_smooth_penalties_and_the_subgradient_learn_but_zero_nothing(settings):
    X, y = planted(400, 20)
    net = PenalizedNetClassifier(hidden_layer_sizes=(8, 6, 4), **settings).fit(X[:200], y[:200] > 0)
    assert net.score(X[200:], y[200:] > 0) > 0.85
    assert net.n_surviving_[0] == 20


def test_a_strength_for_each_layer_acts_on_that_layer():
    X, y = planted(100, 30)
    free, thin = (PenalizedNetRegressor("lasso", [0.01, s, 0.01]).fit(X, y) for s in (0.01, 3))
    assert np.count_nonzero(thin.coefs_[1]) < np.count_nonzero(free.coefs_[1]) / 4
    np.testing.assert_allclose(thin.strength_, [0.01, 3, 0.01])


def test_an_overwhelming_strength_leaves_the_class_shares():
    X, y = planted(80, 10)
    net = PenalizedNetClassifier("lasso", 1e4).fit(X, y > 2)
    assert net.n_surviving_ == [0, 0, 0]
    np.testing.assert_allclose(net.predict_proba(X)[:, 1], np.mean(y > 2), atol=0.01)


def test_tuning_the_shape_picks_the_least_held_out_loss():
    X, y = planted(60, 80)
    net = PenalizedNetRegressor("ridge_bridge", l1_ratio=[0.1, 0.9], power=[0.5, 1.5]).fit(X, y)
    best = net.path_["loss"].argmin()
    assert len(set(zip(net.path_["l1_ratio"], net.path_["power"], strict=True))) == 4
    assert (net.l1_ratio_, net.power_) == (net.path_["l1_ratio"][best], 0.5)


def test_the_panels_show_the_path_of_the_chosen_shape():
    net = PenalizedNetRegressor(l1_ratio="auto", max_iter=3).fit(*planted(40, 50))
    errors, counts, survivors = net.panels()
    assert errors.data["loss"].min() == net.path_["loss"].min()
    assert len(counts.data) == np.sum(net.path_["l1_ratio"] == net.l1_ratio_)
    assert survivors.data["Surviving"].tolist() == net.n_surviving_
    assert len(net.set_params(penalty="none").fit(*planted(40, 50)).panels()) == 1


def test_divergence_is_an_error_that_names_the_mend():
    with pytest.raises(InputError, match="Lower learning_rate"):
        PenalizedNetRegressor("none", solver="subgradient", learning_rate=1e3).fit(*planted(30, 4))


def test_near_copies_do_not_fool_the_calibration_when_groups_are_given():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 3)
    X = random.normal(size=(40, 200))[groups] + 0.05 * random.normal(size=(120, 200))
    new_X, new_y = random.normal(size=(2000, 200)), np.arange(2000) % 2

    def brier(**given):
        net = PenalizedNetClassifier().fit(X, groups % 2, **given)
        return brier_score_loss(new_y, net.predict_proba(new_X)[:, 1])

    assert brier(groups=groups) < 0.29 < brier()


def test_balanced_class_weights_raise_the_rare_classes_recall():
    X, y = planted(1200, 5)
    rare = y + 3 * np.random.default_rng(1).normal(size=1200) > 5
    plain, balanced = (
        PenalizedNetClassifier(class_weight=weight).fit(X[:300], rare[:300])
        for weight in (None, "balanced")
    )
    assert balanced.predict(X[rare]).mean() > plain.predict(X[rare]).mean() + 0.2
    assert roc_auc_score(rare[300:], balanced.predict_proba(X[300:])[:, 1]) > 0.8


@pytest.mark.parametrize(
    "settings",
    [{"penalty": "l1"}, {"strength": -1}, {"strength": [1, 2]}, {"l1_ratio": 2},
     {"activation": "gelu"}, {"hidden_layer_sizes": (0,)}, {"max_iter": 0},
     {"learning_rate": np.inf}, {"power": 0, "penalty": "bridge"}, {"l1_ratio": []}],
)  # fmt: skip
def test_a_bad_argument_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        PenalizedNetRegressor(**settings).fit(*planted(20, 4))


@pytest.mark.parametrize("penalty", ["elasticnet", "ridge", "none"])
def test_a_sparse_table_gives_the_dense_tables_model(penalty):
    X = sparse.random_array((80, 400), density=0.08, random_state=0, format="csr")
    y = X[:, :20].sum(axis=1)
    net = PenalizedNetRegressor(penalty, 1.0, activation="tanh", max_iter=4)
    expected = net.fit(X.toarray(), y).predict(X)
    np.testing.assert_allclose(net.fit(X, y).predict(X), expected, atol=0.01 * y.std())


def test_a_sparse_table_is_never_made_dense():
    X = sparse.random_array((400, 40_000), density=0.005, random_state=0, format="csr")
    net = PenalizedNetRegressor(max_active=100, max_iter=2).fit(X[:20], np.arange(20))
    tracemalloc.start()
    net.fit(X, X[:, :100].sum(axis=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * 40_000
