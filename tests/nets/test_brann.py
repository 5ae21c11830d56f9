import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.datasets import make_friedman1
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss

from deepshrink import InputError, Splitter, load, save
from deepshrink.nets.brann import BRANNClassifier, BRANNRegressor, coordinates, selection
from deepshrink.nets.brann.estimators import REGULARIZATIONS
from deepshrink.nets.brann.network import Network

RIDGE = RidgeCV(np.geomspace(1e-3, 1e6, 28))


def friedman(n_rows, random):
    return make_friedman1(n_rows, 10, noise=1, random_state=random.integers(100))


def curved_spectra(n_rows, random):
    amounts = random.uniform(-1, 1, (n_rows, 4))
    X = amounts @ random.normal(size=(4, 300)).cumsum(axis=1) + 0.2 * random.normal(
        size=(n_rows, 300)
    )
    y = np.sin(2 * amounts[:, 0]) + amounts[:, 1] ** 2 + 0.1 * random.normal(size=n_rows)
    return X, y


def wide_and_linear(n_rows, random):
    X = (
        random.normal(size=(n_rows, 600))
        + random.normal(size=(n_rows, 8)) @ random.normal(size=(8, 600)) / 3
    )
    return X, X[:, :20].sum(axis=1) + 5 * random.normal(size=n_rows)


@pytest.mark.parametrize(
    ("make", "most"), [(friedman, 0.5), (curved_spectra, 0.5), (wide_and_linear, 1.02)]
)
def test_the_error_against_ridges_and_the_intervals(make, most):
    X, y = make(1200, np.random.default_rng(0))
    mean, std = BRANNRegressor().fit(X[:200], y[:200]).predict(X[200:], return_std=True)
    ridge_error = np.mean((RIDGE.fit(X[:200], y[:200]).predict(X[200:]) - y[200:]) ** 2)
    assert np.mean((mean - y[200:]) ** 2) < most * ridge_error
    assert 0.85 < np.mean(np.abs(mean - y[200:]) < 1.645 * std) < 0.95


def test_wheat_is_predicted_as_well_as_by_ridge(shared):
    table = pd.read_csv(shared / "data" / "wheat_yield.csv.gz").sample(frac=1, random_state=0)
    X, y = table.drop(columns=["sample", "target"], errors="ignore").to_numpy(), table["target"]
    ours, ridges = (
        model.fit(X[:300], y[:300]).score(X[300:], y[300:]) for model in (BRANNRegressor(3), RIDGE)
    )
    assert ours > ridges - 0.01


def test_noise_that_groups_share_is_not_learned():
    random = np.random.default_rng(0)
    groups = np.arange(1200) // 4
    X = random.normal(size=(300, 60))[groups] + 0.1 * random.normal(size=(1200, 60))
    y = random.normal(size=300)[groups]
    seen, new = slice(160), slice(160, None)
    model = BRANNRegressor(n_restarts=1).fit(X[seen], y[seen], groups[seen])
    mean, std = model.predict(X[new], return_std=True)
    assert model.score(X[new], y[new]) > -0.2
    assert np.mean(np.abs(mean - y[new]) < 1.645 * std) > 0.8
    classifier = BRANNClassifier(n_restarts=1).fit(X[seen], y[seen] > 0, groups[seen])
    assert log_loss(y[new] > 0, classifier.predict_proba(X[new])) < 0.76


def test_the_textbook_deviation_is_the_laplace_formula():
    random = np.random.default_rng(0)
    X, new = random.uniform(-1, 1, (50, 3)), random.uniform(-2, 2, (6, 3))
    y = np.sin(3 * X[:, 0]) + 0.1 * random.normal(size=50)
    model = BRANNRegressor(2, n_restarts=1, regularization="textbook").fit(X, y)
    lead = model.predictor_.members[0]
    seen, unseen = (
        approx_fprime(
            lead.weights[0], Network(lead.architecture, model.predictor_.project(rows)[0]).output
        )
        for rows in (X, new)
    )
    hessian = 2 * model.beta_ * seen.T @ seen + 2 * model.alpha_ * np.eye(11)
    variances = 1 / (2 * model.beta_) + np.diag(unseen @ np.linalg.solve(hessian, unseen.T))
    expected = np.sqrt(variances) * np.ptp(y) / 2
    np.testing.assert_allclose(model.predict(new, return_std=True)[1], expected, rtol=1e-4)
    assert model.alpha_ == pytest.approx(
        model.effective_parameters_ / 2 / model.sum_squared_weights_
    )


@pytest.mark.parametrize("regularization", REGULARIZATIONS)
def test_each_training_learns_curves_and_survives_saving(regularization, tmp_path):
    X = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    y = X[:, 0] * X[:, 1]
    settings = {"n_restarts": 2, "regularization": regularization, "max_iter": 40}
    for model, target in [
        (BRANNRegressor(**settings), y),
        (BRANNClassifier(**settings), y > 0),
        (BRANNClassifier(4, **settings), np.digitize(y, [-0.1, 0.1])),
    ]:
        save(model.fit(X[:200], target[:200]), tmp_path / "model")
        loaded = load(tmp_path / "model")
        assert loaded.score(X[200:], target[200:]) > 0.85
        assert loaded.n_neurons_ > 1
        panels = {panel.title: panel for panel in loaded.panels()}
        assert len(panels["Error by epoch"].data) == model.n_iter_ <= 40
        n_weights = model.predictor_.members[0].weights.size
        assert panels["Distribution of the weights"].data["Weights"].sum() == n_weights
        assert ("Effective parameters by epoch" in panels) == (regularization != "early_stopping")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"max_iter": 3}, "max_iter"), ({"goal": 0.05}, "goal"), ({"min_gradient": 1e9}, "gradient")],
)
def test_the_stopping_rules(settings, reason):
    model = BRANNRegressor(3, n_restarts=1, regularization="textbook", **settings)
    assert model.fit(*friedman(100, np.random.default_rng(0))).stop_reason_ == reason


def test_early_stopping_keeps_the_best_epoch():
    model = BRANNRegressor(8, n_restarts=1, regularization="early_stopping")
    history = model.fit(*friedman(80, np.random.default_rng(0))).history_
    assert model.stop_reason_ == "validation"
    assert history["validation_error"].argmin() == model.n_iter_ - 7
    kept = model.predictor_.members[0].weights
    assert np.sum(kept**2) == pytest.approx(history["sum_squared_weights"][-7])


def test_textbook_updates_that_cycle_are_stopped():
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 5000))
    model = BRANNRegressor(5, n_restarts=1, regularization="textbook")
    assert model.fit(X, X[:, :10].sum(axis=1)).n_iter_ < 200


def test_linear_neurons_give_a_linear_model():
    X, y = friedman(80, np.random.default_rng(0))
    model = BRANNRegressor(2, activation="linear", regularization="textbook", max_iter=20).fit(X, y)
    ends, middle = model.predict(X[:2]), model.predict(X[:2].mean(axis=0, keepdims=True))
    assert ends.mean() == pytest.approx(middle[0])


def test_components_past_n_components_are_ignored():
    X, y = curved_spectra(60, np.random.default_rng(0))
    model = BRANNRegressor(2, n_components=2, n_restarts=1).fit(X, y)
    third = np.linalg.svd((X - X.mean(axis=0)) / X.std(axis=0))[2][2] * X.std(axis=0)
    moved, still = (model.predict(rows, return_std=True) for rows in (X + 50 * third, X))
    np.testing.assert_allclose(moved, still, atol=1e-8)


def test_a_stored_wide_network_predicts_what_it_was_trained_to():
    X, y = curved_spectra(200, np.random.default_rng(0))
    model = BRANNRegressor(3, n_restarts=1, regularization="textbook", max_iter=15).fit(X, y)
    assert model.predictor_.directions.shape[1] < 150
    error = np.mean((model.predict(X) - y) ** 2) / model.target_scale_**2
    assert error == pytest.approx(model.history_["mean_error"][-1], rel=1e-8)


def test_importances_are_the_predictions_slopes():
    X, y = friedman(150, np.random.default_rng(0))
    model = BRANNRegressor(4, n_restarts=2).fit(X, y)
    nudges = np.diag(1e-6 * X.std(axis=0))
    sizes = np.array(
        [np.linalg.norm(model.predict(X + step) - model.predict(X)) for step in nudges]
    )
    np.testing.assert_allclose(model.feature_importances_, sizes / sizes.sum(), rtol=1e-4)


def test_genotypes_are_never_copied_whole(monkeypatch):
    random = np.random.default_rng(0)
    X = random.integers(0, 3, (200, 40_000), dtype=np.int8)
    y = random.normal(size=200)
    whole = BRANNRegressor(0).fit(X, y)
    monkeypatch.setattr(coordinates, "_BLOCK_CELLS", 2**18)
    tracemalloc.start()
    in_blocks = BRANNRegressor(0).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes
    np.testing.assert_allclose(in_blocks.predict(X[:5]), whole.predict(X[:5]), atol=1e-8)


@pytest.mark.parametrize("regularization", ["evidence", "textbook"])
@pytest.mark.parametrize("density", [0.03, 0.5])
def test_a_wide_sparse_table_gives_the_dense_tables_model(regularization, density):
    X = sparse.random_array((70, 500), density=density, random_state=0, format="csr")
    y = X[:, :50].sum(axis=1)
    model = BRANNRegressor(2, n_restarts=1, regularization=regularization, max_iter=8)
    expected = model.fit(X[:50].toarray(), y[:50]).predict(X.toarray(), return_std=True)
    found = model.fit(X[:50], y[:50]).predict(X, return_std=True)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_tall_table_is_searched_on_a_sample_and_fitted_on_all(monkeypatch):
    monkeypatch.setattr(selection, "MOST_TRIAL_ROWS", 300)
    X, y = friedman(4000, np.random.default_rng(0))
    model = BRANNRegressor(6).fit(X[:3000], y[:3000])
    assert np.mean((model.predict(X[3000:]) - y[3000:]) ** 2) < 1.3


def test_threads_sparse_storage_and_weightless_rows_change_nothing():
    X, y = friedman(150, np.random.default_rng(0))
    splits = list(Splitter(n_folds=3).split(X, y))
    model = BRANNRegressor(3, n_restarts=3, max_iter=25, cv=splits)
    expected = model.fit(X, y).predict(X, return_std=True)
    assert model.n_neurons_
    model.set_params(n_jobs=2)
    np.testing.assert_array_equal(model.fit(X, y).predict(X, return_std=True), expected)
    padded = sparse.csr_array(np.vstack([X, 9 * X]))
    model.fit(padded, np.r_[y, -y], sample_weight=np.arange(300) < 150)
    np.testing.assert_allclose(model.predict(X, return_std=True), expected, atol=1e-6)


def test_weights_and_class_weights_count():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 3))
    trusted = np.arange(200) % 2 == 0
    model = BRANNRegressor(0).fit(
        X, np.where(trusted, X[:, 0], -X[:, 0]), sample_weight=np.where(trusted, 1, 1e-3)
    )
    assert model.score(X, X[:, 0]) > 0.99
    rare = X[:, 0] + random.normal(size=200) > 1.5
    plain, balanced = (BRANNClassifier(0, class_weight=w).fit(X, rare) for w in (None, "balanced"))
    assert balanced.predict(X).sum() > 1.5 * plain.predict(X).sum()


def test_folds_in_time_order_widen_the_intervals_of_a_drifting_outcome():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(150, 40)).cumsum(axis=0), random.normal(size=150).cumsum()
    shuffled, forward = (
        BRANNRegressor(0, cv=cv).fit(X, y).predict(X, return_std=True)[1].mean()
        for cv in (None, Splitter("forward"))
    )
    assert forward > 1.2 * shuffled


AWKWARD = {
    "constant features": lambda X, y: (np.ones_like(X), y),
    "constant outcome": lambda X, y: (X, 0 * y + 3),
    "no noise": lambda X, y: (X, X[:, 0]),
    "huge values": lambda X, y: (1e100 * X, 1e100 * y),
    "gaps": lambda X, y: (np.where((X > 0.8) | (np.arange(10) == 3), np.nan, X), y),
    "two rows": lambda X, y: (X[:2], y[:2]),
    "repeated rows": lambda X, y: (X[np.arange(25) % 3], y[np.arange(25) % 3]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("regularization", REGULARIZATIONS)
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_tables_give_finite_answers(case, regularization):
    X, y = AWKWARD[case](*friedman(25, np.random.default_rng(0)))  # as many rows as weights
    model = BRANNRegressor(2, n_restarts=1, regularization=regularization, max_iter=60).fit(X, y)
    mean, std = model.predict(X, return_std=True)
    assert np.abs(mean - y).max() <= np.ptp(y) * 1.5 + 1e-3
    assert np.isfinite([*std, *model.feature_importances_]).all()
    assert model.panels()


@pytest.mark.parametrize(
    "settings",
    [
        {"n_neurons": -1},
        {"n_neurons": 10**6},
        {"n_neurons": 0, "regularization": "textbook"},
        {"n_restarts": 1.5},
        {"n_components": "auto"},
        {"max_iter": None},
        {"goal": np.nan},
        {"scaling": "range"},
        {"activation": "relu"},
        {"regularization": "bayes"},
    ],
)
def test_a_bad_argument_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        BRANNRegressor(**settings).fit(np.eye(5), np.arange(5))


def test_too_large_a_problem_is_refused_at_once():
    with pytest.raises(InputError, match="too large for BRANN"):
        BRANNRegressor().fit(sparse.eye_array(20_000, format="csr"), np.arange(20_000))
    X = np.random.default_rng(0).normal(size=(15_000, 80))
    with pytest.raises(InputError, match="Lower n_neurons"):
        BRANNRegressor(200, regularization="textbook").fit(X, X[:, 0])
