"""DNEF's votes, weights and transfers, and the estimator built on them."""

from concurrent.futures import Future
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import deepshrink
from deepshrink import InputError, Splitter
from deepshrink.base import Outcome
from deepshrink.trees import dnef
from deepshrink.trees.dnef import DNEFClassifier
from deepshrink.trees.dnef_network import Member, Node, Rows, Strategy
from deepshrink.trees.guide import GUIDEClassifier

PAPER = Strategy(0.15, 0.9, 1.5, 0.1, redraw=False)


def noisy(n_rows=400, n_classes=2, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 5))
    score = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=n_rows)
    return X, np.digitize(score, np.linspace(-2, 2, n_classes + 1)[1:-1])


def node_with(numbers, weights, predicted, strategy=PAPER):
    """A node over six rows of classes 0, 0, 0, 1, 1, 1, whose classifier predicts as told."""
    outcome = Outcome(np.arange(6) // 3, 2, np.ones(6), None, 0)
    node = Node(0, outcome, strategy, lambda node, weights, seed: (weights, np.array(predicted)))
    node.rows = Rows(np.array(numbers), np.array(weights, dtype=float))
    return node


@pytest.mark.parametrize(
    ("n_classes", "error", "vote"),
    [
        (2, 0.3, 0.4236), (2, 0.15, 0.8673), (2, 0.05, 1.1223), (2, 0, 1.2065), (2, 0.5, 0),
        (2, 1, 0), (7, 0.2, 1.2606), (7, 0.6, 0.6931), (7, 0.9, 0),
    ],
)  # fmt: skip
def test_vote_values(n_classes, error, vote):
    assert PAPER.vote(error, n_classes) == pytest.approx(vote, abs=1e-4)


@given(st.floats(0.01, 0.49), st.integers(2, 10))
def test_the_vote_is_continuous_at_the_threshold_and_falls_with_the_error(threshold, n_classes):
    vote = replace(PAPER, error_threshold=threshold).vote
    below, above = (vote(threshold + step, n_classes) for step in (-1e-9, 1e-9))
    assert below == pytest.approx(above, abs=1e-6)
    assert (np.diff([vote(error, n_classes) for error in np.linspace(0, 1, 50)]) <= 0).all()


def test_a_step_reweights_the_rows_and_sends_its_mistakes():
    drawn = [0, 1, 1, 3, 4], [4, 1, 2, 2, 1], [0, 1, 1, 1, 1, 0]
    node = node_with(*drawn)
    member = node.step([])
    vote = np.log(0.7 / 0.3) / 2
    weights = np.array([4, 1, 2, 2, 1]) * np.exp(vote * np.array([-1, 1, 1, -1, -1]))
    assert member.classifier.tolist() == [4, 3, 0, 2, 1, 0]
    assert member.vote == pytest.approx(vote)
    assert node.rows.weights == pytest.approx(weights / weights.sum())
    assert member.outbox.numbers.tolist() == [1, 1]
    assert member.outbox.weights == pytest.approx(0.1 * node.rows.weights[1:3])
    assert len(node_with(*drawn, replace(PAPER, accuracy_threshold=0.6)).step([]).outbox) == 0


def test_a_node_takes_the_heaviest_rows_of_the_others_until_it_is_full():
    last_layer = []
    for numbers, weights in [([0], [9]), ([1, 2], [1, 5]), ([3, 4, 5], [4, 2, 3])]:
        last_layer.append(Future())
        last_layer[-1].set_result(
            Member(None, 1, 6, [], Rows(np.array(numbers), np.array(weights)))
        )
    member = node_with([0] * 6, [1] * 6, [0] * 6).advance(last_layer)
    assert member.classifier.tolist() == [6, 0, 5, 4, 0, 3]
    assert (member.senders, member.n_rows) == ([1, 2], 9)


@pytest.mark.parametrize("redraw", [False, True])
def test_a_node_with_no_mistake_starts_afresh_only_if_asked(redraw):
    node = node_with([0, 3], [1, 3], [0, 0, 0, 1, 1, 1], replace(PAPER, redraw=redraw))
    node.step([])
    assert node.rows.weights == pytest.approx(np.full(6, 1 / 6) if redraw else [0.25, 0.75])


def test_nodes_grow_to_the_size_limit_and_no_further():
    model = DNEFClassifier(8, max_depth=2, size_limit=1.3, calibrate=False).fit(*noisy(401))
    assert (model.node_sizes_[0] == 401).all()
    assert (model.node_sizes_[-1] == 521).all()
    assert model.node_sizes_.max() == 521


def test_a_lone_node_ignores_the_transfer_settings():
    X, y = noisy()
    lone = DNEFClassifier(5, 1, 2).fit(X, y)
    other = DNEFClassifier(5, 1, 2, accuracy_threshold=1, size_limit=3, transfer_share=1).fit(X, y)
    np.testing.assert_array_equal(lone.predict_proba(X), other.predict_proba(X))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_engine_gives_the_ensemble_that_scikit_learns_trees_give(n_classes):
    X, y = noisy(3000, n_classes)
    X = X.round(1)  # few enough values for the engine to try every cut
    ours = DNEFClassifier(4, max_depth=2, max_features=None, calibrate=False).fit(X, y)
    theirs = DNEFClassifier(4, estimator=DecisionTreeClassifier(max_depth=2), calibrate=False)
    np.testing.assert_allclose(ours.votes_, theirs.fit(X, y).votes_, atol=1e-9)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_loss_after_a_layer_is_the_error_of_a_network_that_stops_there(n_classes):
    X, y = noisy(n_classes=n_classes)
    X[::9, 0] = np.nan
    full = DNEFClassifier(6, max_depth=3, calibrate=False).fit(X, y)
    for n_layers in (1, 3, 6):
        short = DNEFClassifier(n_layers, max_depth=3, calibrate=False).fit(X, y)
        assert full.training_loss_[n_layers - 1] == pytest.approx(1 - short.score(X, y))
    assert full.training_loss_[-1] < full.training_loss_[0]
    assert full.held_out_loss_ is None


def test_probabilities_are_calibrated():
    model, (X, y) = DNEFClassifier().fit(*noisy(3000)), noisy(20000, seed=1)
    predicted = model.predict_proba(X)[:, 1]
    fifths = pd.DataFrame({"gap": predicted - y}).groupby(pd.qcut(predicted, 5), observed=True)
    assert fifths["gap"].mean().abs().max() < 0.05
    assert model.held_out_loss_[-1] == pytest.approx(1 - model.score(X, y), abs=0.03)


def test_groups_keep_calibration_from_trusting_memory():
    random, groups = np.random.default_rng(0), np.arange(240) % 60
    X, y = random.normal(size=(60, 20))[groups], groups % 2
    assert DNEFClassifier(5).fit(X, y).held_out_loss_[-1] < 0.1
    grouped = DNEFClassifier(5).fit(X, y, groups)
    assert grouped.held_out_loss_[-1] > 0.35
    assert np.abs(grouped.predict_proba(random.normal(size=(200, 20))) - 0.5).mean() < 0.1


def test_threads_and_sparse_input_change_nothing():
    X, y = noisy(n_classes=3)
    X = np.maximum(X, 0)
    expected = DNEFClassifier(5).fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(DNEFClassifier(5, n_jobs=2).fit(X, y).predict_proba(X), expected)
    matrix = sparse.csc_array(X)
    np.testing.assert_allclose(DNEFClassifier(5).fit(matrix, y).predict_proba(matrix), expected)


def test_rows_of_no_weight_do_not_teach():
    X, y = noisy()
    weights = np.arange(400) % 2
    fits = [
        DNEFClassifier(3, calibrate=False).fit(X, labels, sample_weight=weights)
        for labels in (y, np.where(weights, y, 1 - y))
    ]
    np.testing.assert_array_equal(fits[0].predict_proba(X), fits[1].predict_proba(X))


def test_useless_members_leave_the_class_frequencies():
    model = DNEFClassifier(2, transfer_share=0, calibrate=False, class_weight="balanced")
    model.fit(np.zeros((40, 1)), np.arange(40) < 10)
    assert not model.votes_.any()
    assert model.predict_proba([[0.0]])[0] == pytest.approx([0.5, 0.5])


def test_each_node_may_have_its_own_classifier_and_ours_can_be_saved(tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"dose": random.normal(size=200), "site": random.choice(list("abcd"), 200)})
    y = np.where((X["dose"] > 0) ^ X["site"].isin(["a", "c"]), "ill", "well")
    model = DNEFClassifier(2, 4, estimator=[None, GUIDEClassifier(pruning=None)], cv=2).fit(X, y)
    assert (model.committee_.trees.n_trees, len(model.committee_.estimators)) == (4, 4)
    assert model.score(X, y) > 0.95
    deepshrink.save(model, tmp_path / "model")
    reloaded = deepshrink.load(tmp_path / "model").predict_proba(X[["site", "dose"]])
    np.testing.assert_array_equal(reloaded, model.predict_proba(X))


def test_a_linear_base_copes_with_a_class_of_one_and_is_not_saved(tmp_path):
    X, y = noisy(100)
    model = DNEFClassifier(2, estimator=LogisticRegression()).fit(
        X, np.where(X[:, 4] < X[:, 4].max(), y, 2)
    )
    assert model.predict_proba(X).shape == (100, 3)
    assert model.feature_importances_[0] > model.feature_importances_[3]
    with pytest.raises(InputError, match="LogisticRegression"):
        deepshrink.save(model, tmp_path / "model")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_failure_in_a_node_reaches_the_caller(n_jobs):
    with pytest.raises(ValueError, match="'C' parameter"):
        DNEFClassifier(estimator=[None, LogisticRegression(C=-1)], n_jobs=n_jobs).fit(*noisy())


class Recording(ClassifierMixin, BaseEstimator):
    def __init__(self, cv=None):
        self.cv = cv

    def fit(self, X, y, groups=None, sample_weight=None):
        self.rows_, self.groups_ = X[:, 0].astype(int), groups
        return self

    def predict(self, X):
        return (X[:, 0] % 2).astype(int)


def test_a_base_gets_its_rows_in_time_order_with_their_groups_and_the_splitter():
    rows, forward = np.arange(60), Splitter("forward", 2)
    model = DNEFClassifier(2, estimator=Recording(), cv=forward)
    members = model.fit(rows[:, None], rows % 2, groups=rows // 4).committee_.estimators
    assert len(members) == 6
    for member in members:
        assert member.cv == forward
        assert (np.diff(member.rows_) > 0).all()
        np.testing.assert_array_equal(member.groups_, member.rows_ // 4)


def test_the_diagram_slants_only_where_rows_moved():
    def slanted(**arguments):
        edges = DNEFClassifier(2, max_depth=1, **arguments).fit(*noisy()).panels()[1].edges
        return (edges["target"] - edges["source"] != 3).sum()

    assert (slanted(), slanted(transfer_share=0)) == (6, 0)


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_layers": 0}, {"n_nodes": 1.5}, {"max_depth": 0}, {"max_features": "all"},
        {"error_threshold": 0}, {"accuracy_threshold": 90}, {"size_limit": 0.5},
        {"transfer_share": "10%"}, {"estimator": KNeighborsClassifier()}, {"estimator": []},
        {"estimator": LinearRegression()}, {"estimator": "tree"}, {"estimator": [None] * 4},
        {"estimator": LogisticRegression},
    ],
)  # fmt: skip
def test_a_bad_argument_is_refused_by_name(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        DNEFClassifier(**arguments).fit(np.eye(4), [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("name", "n_splits", "least"), [("adult", 1, 0.859), ("segmentation", 3, 0.973)]
)
def test_the_published_accuracy_is_reached(shared, name, n_splits, least):
    X = pd.read_csv(shared / "data" / f"{name}.csv.gz")
    y, scores = X.pop("target"), []
    for seed in range(10, 10 + n_splits):
        X_train, X_test, y_train, y_test = train_test_split(
            X, y, test_size=0.2, stratify=y, random_state=seed
        )
        scores.append(DNEFClassifier().fit(X_train, y_train).score(X_test, y_test))
    assert np.mean(scores) >= least


def test_on_a_tall_table_the_rows_that_no_node_drew_calibrate():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(14_000, 3)), random.integers(2, size=14_000)
    with patch.object(dnef, "train_networks", wraps=dnef.train_networks) as train:
        model = DNEFClassifier(2, max_depth=None, redraw=False).fit(X, y)
        assert train.call_count == 1
        DNEFClassifier(1).fit(X, y, groups=np.arange(14_000) // 2)
        assert train.call_count == 3
    assert model.training_loss_[-1] < 0.25
    assert model.held_out_loss_[-1] == pytest.approx(0.5, abs=0.06)
    assert np.abs(model.predict_proba(X) - 0.5).mean() < 0.05


def test_a_forged_committee_is_refused_on_loading(tmp_path):
    model = DNEFClassifier(1, calibrate=False).fit(*noisy())
    model.committee_ = replace(model.committee_, tie_breaker=np.ones(5))
    deepshrink.save(model, tmp_path / "model")
    with pytest.raises(InputError, match="do not match"):
        deepshrink.load(tmp_path / "model")
