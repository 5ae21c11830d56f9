"""GUIDEClassifier as its users meet it."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import deepshrink
from deepshrink import InputError, Splitter
from deepshrink.panels import Diagram
from deepshrink.trees.guide import GUIDEClassifier
from deepshrink.trees.guide.cuts import cut_one
from deepshrink.trees.guide.sample import Sample
from deepshrink.trees.guide.tree import Recipe, grow


def unrelated_predictors(random, n=500):
    """Loh's six predictors, the first three categorical, and a fair coin."""
    X = np.c_[
        random.integers(0, 2, n),
        random.choice(3, n, p=[1 / 6, 1 / 3, 1 / 2]),
        random.integers(0, 6, n),
        random.chisquare(1, n),
        random.normal(size=n),
        random.random(n),
    ]
    y = random.integers(0, 2, n)
    return Sample(X, np.arange(6) < 3, y, np.ones(n), np.ones(2), 1 - np.eye(2), np.arange(n))


def chessboard(random, n):
    X = random.uniform(0, 4, (n, 10))
    return X, (np.floor(X[:, 0]) + np.floor(X[:, 1])) % 2


def test_selection_is_unbiased():
    random, chosen = np.random.default_rng(0), np.zeros(6)
    for trial in range(2000):
        tree = grow(unrelated_predictors(random), Recipe(1, 5, 300, 4, True), trial).tree
        chosen[list(tree.rules[0].columns)] += 1 / len(tree.rules[0].columns)
    assert chosen / 2000 == pytest.approx(np.full(6, 1 / 6), abs=0.03)


def test_exhaustive_search_fails_the_same_test():
    def purity(node, column):
        left = cut_one(node, column, 5).goes_left(node.values([column]))
        table = node.table(left.astype(int), 2)
        return (table**2 / table.sum(axis=0)).sum()

    random = np.random.default_rng(0)
    nodes = [unrelated_predictors(random) for _ in range(150)]
    chosen = [np.argmax([purity(node, column) for column in range(6)]) for node in nodes]
    assert (np.array(chosen) < 2).mean() < 0.1  # unbiased would be 1/3


@pytest.mark.parametrize("seed", range(3))
def test_the_chessboard_is_found_through_its_interaction(seed):
    random = np.random.default_rng(seed)
    model = GUIDEClassifier().fit(*chessboard(random, 1000))
    assert model.score(*chessboard(random, 5000)) >= 0.93
    assert set(np.argsort(model.feature_importances_)[-2:]) == {0, 1}
    assert not model.skipped_pair_tests_


def test_pair_tests_can_be_skipped_and_say_so():
    random = np.random.default_rng(0)
    model = GUIDEClassifier(max_depth=4, max_pair_features=9).fit(*chessboard(random, 1000))
    assert model.skipped_pair_tests_
    assert model.score(*chessboard(random, 5000)) < 0.7


def test_an_interaction_of_categories_is_found():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.choice(list("abcdef"), (600, 5)), columns=list("vwxyz"))
    y = X["w"].isin(list("ace")) ^ X["z"].isin(list("abf"))
    model = GUIDEClassifier().fit(X, y)
    assert (model.n_leaves_, list(model.used_features_), model.score(X, y)) == (4, ["w", "z"], 1)


def test_a_thin_diagonal_gets_one_linear_split():
    random = np.random.default_rng(0)
    y, along = np.arange(100) % 2, random.normal(size=100)
    across = 0.05 * y + 0.005 * random.normal(size=100)
    X = pd.DataFrame({"noise": random.random(100), "a": along, "b": 10 * (along + across)})
    model = GUIDEClassifier().fit(X, y)
    assert (model.n_leaves_, model.score(X, y)) == (2, 1)
    assert model.tree_.rules[0].coefficients == pytest.approx((1, -0.1), rel=0.01)
    assert "a - 0." in model.to_text()
    assert GUIDEClassifier(linear_splits=False).fit(X, y).score(X, y) < 0.95


@pytest.mark.parametrize(
    ("positive", "line"),
    [
        (lambda x: np.isnan(x), "dose missing: True"),
        (lambda x: ~(x > 10), "dose <= 10.5 or missing: True"),
        (lambda x: ~(x <= 10), "dose > 10.5 or missing: True"),
    ],
)
def test_missing_values_go_where_they_belong(positive, line):
    X = pd.DataFrame({"dose": np.where(np.arange(120) < 30, np.nan, np.arange(120) % 30)})
    y = positive(X["dose"].to_numpy())
    model = GUIDEClassifier().fit(X, y)
    assert (model.n_leaves_, model.score(X, y)) == (2, 1)
    assert line in model.to_text()


@pytest.mark.parametrize("larger_is_low", [True, False])
def test_what_training_never_saw_goes_to_the_larger_child(larger_is_low):
    y = np.arange(60) < (45 if larger_is_low else 15)
    for seen, unseen in [(np.arange(60.0), [np.nan]), (np.where(y, "a", "b"), ["new", None])]:
        model = GUIDEClassifier().fit(pd.DataFrame({"x": seen}), y)
        assert (model.predict(pd.DataFrame({"x": unseen})) == larger_is_low).all()


def test_a_category_of_many_levels_is_one_variable_and_survives_saving(tmp_path):
    random = np.random.default_rng(0)
    site = random.integers(0, 70, 1500)
    X = pd.DataFrame({"site": [f"s{k}" if k else None for k in site], "age": random.random(1500)})
    y = site % 3 == 0
    deepshrink.save(GUIDEClassifier().fit(X, y), tmp_path / "model")
    model = deepshrink.load(tmp_path / "model")
    assert (model.n_leaves_, model.score(X[["age", "site"]], y)) == (2, 1)
    listed = model.to_text().split("{")[1].split("}")[0].split(", ")
    assert set(listed) == {"missing or other", *(f"s{k}" for k in range(3, 70, 3))}


def test_priors_class_weights_and_costs_move_the_decision():
    X, y = np.repeat([[0.0], [1.0]], [150, 50], axis=0), np.repeat(list("aab"), [150, 35, 15])

    def fitted(**arguments):
        return GUIDEClassifier(**arguments).fit(X, y)

    assert fitted().n_leaves_ == 1
    assert fitted(pruning="brier").predict_proba([[1.0]])[0] == pytest.approx([0.7, 0.3])
    balanced = np.array([35 / 185, 1]) / (35 / 185 + 1)
    for arguments in (
        {"priors": "equal"},
        {"priors": {"b": 2, "a": 2}},
        {"class_weight": "balanced"},
    ):
        assert fitted(**arguments).predict_proba([[1.0]])[0] == pytest.approx(balanced)
    costly = fitted(costs=[[0, 1], [5, 0]])
    assert list(costly.predict([[0.0], [1.0]])) == ["a", "b"]
    assert costly.predict_proba([[1.0]])[0] == pytest.approx([0.7, 0.3])
    assert costly.predict_proba([[0.0]])[0, 1] == pytest.approx(0.075 / 201)


def test_weights_that_sum_to_one_still_grow_a_tree():
    X = np.arange(40.0)[:, None]
    assert GUIDEClassifier().fit(X, X[:, 0] > 20, sample_weight=np.full(40, 1 / 40)).n_leaves_ == 2


def test_values_too_large_to_square_are_refused():
    with pytest.raises(InputError, match="Rescale"):
        GUIDEClassifier().fit([[np.nan], [-1e200]], [0, 1])


def test_groups_keep_pruning_from_rewarding_memory():
    random = np.random.default_rng(0)
    groups = np.arange(240) % 40
    X, y = random.normal(size=(40, 400))[groups], groups % 2
    assert GUIDEClassifier().fit(X, y).path_["loss"].min() < 0.1
    assert GUIDEClassifier().fit(X, y, groups).path_["loss"].min() > 0.25


def test_forward_folds_judge_a_rule_by_the_future():
    X = np.random.default_rng(0).normal(size=(300, 1))
    y = (X[:, 0] > 0) ^ (np.arange(300) >= 200)
    assert GUIDEClassifier(1).fit(X, y).n_leaves_ == 2
    assert GUIDEClassifier(1, cv=Splitter("forward", 2)).fit(X, y).path_["loss"][0] > 0.45


def test_splits_may_count_rows_from_the_end():
    X, y = chessboard(np.random.default_rng(0), 200)
    train, test = np.arange(150), np.arange(150, 200)
    plain, backward = (GUIDEClassifier(cv=[(train - k, test - k)]).fit(X, y) for k in (0, 200))
    np.testing.assert_array_equal(plain.path_["loss"], backward.path_["loss"])


def test_sparse_input_and_threads_give_the_same_tree():
    random = np.random.default_rng(0)
    X = random.poisson(0.3, (200, 400)) * random.normal(1, 1, (200, 400))
    y = (X[:, 0] > 0) + 1 * (X[:, 1] + random.normal(0, 0.3, 200) > 0.4)
    X[::7, :3] = np.nan
    dense = GUIDEClassifier(pruning="brier", max_pair_features=1).fit(X, y)
    other = GUIDEClassifier(pruning="brier", max_pair_features=1, n_jobs=2)
    assert dense.n_leaves_ > 2
    assert other.fit(sparse.csr_array(X), y).to_text() == dense.to_text()
    np.testing.assert_array_equal(other.apply(sparse.csr_array(X)), dense.apply(X))


@pytest.mark.parametrize("dtype", [np.int8, np.float16, ">f8"])
def test_any_type_of_number_gives_the_same_tree(dtype):
    X = np.random.default_rng(0).integers(0, 3, (80, 20))
    model, y = GUIDEClassifier(pruning=None), X[:, 3] + X[:, 17] > 2
    assert model.fit(X.astype(dtype), y).to_text() == model.fit(X.astype(float), y).to_text()


def test_the_second_best_feature_and_the_picture():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(400, 6)), columns=list("abcdef"))
    model = GUIDEClassifier(pruning=None).fit(X, 2 * X["e"] + X["b"] > random.normal(size=400))
    assert model.second_best_feature_ == "b"
    diagram = next(panel for panel in model.panels() if isinstance(panel, Diagram))
    nodes, edges = diagram.nodes, diagram.edges
    assert nodes["label"][0].startswith("e <= ")
    assert not nodes.duplicated(["x", "y"]).any()
    steps = (
        nodes[["x", "y"]].to_numpy()[edges["target"]]
        - nodes[["x", "y"]].to_numpy()[edges["source"]]
    )
    assert (steps[:, 1] == -1).all()
    assert ((steps[:, 0] < 0) == (edges["label"] == "yes")).all()
    assert model.to_text().count("*\n") + 1 == model.n_leaves_


def test_importance_scores_find_a_main_effect_and_a_pair_and_put_noise_near_one():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(300, 12))).assign(
        kind=random.choice(list("abcdefgh"), 300)
    )
    X.columns = X.columns.astype(str)
    y = (X["0"] > 0.5) | (X["1"] * X["2"] > 0)
    scores = GUIDEClassifier().importance_scores(X, y, n_permutations=40)
    assert set(scores.index[scores["important"]]) == {"0", "1", "2"}
    noise = GUIDEClassifier().importance_scores(X, random.permutation(y), n_permutations=20)
    assert 0.5 < noise["score"].mean() < 1.5
    assert not noise["important"].any()


def test_importance_scores_are_not_fooled_by_repeated_samples():
    groups = np.arange(160) % 20
    X, y = np.random.default_rng(0).normal(size=(20, 10))[groups], groups % 2
    scores = GUIDEClassifier().importance_scores
    assert scores(X, y, n_permutations=30)["important"].any()
    assert not scores(X, y, groups, n_permutations=30)["important"].any()


@pytest.mark.parametrize(
    "arguments",
    [
        {"max_depth": 0}, {"min_samples_leaf": 0.1}, {"pruning": "gini"}, {"se_rule": -1},
        {"max_pair_bins": 1}, {"max_pair_features": "all"}, {"priors": {0: 1}},
        {"priors": "same"}, {"priors": [1, 0]}, {"costs": [[0, 1]]}, {"costs": [[0, -1], [1, 0]]},
    ],
)  # fmt: skip
def test_a_bad_argument_is_refused_by_name(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        GUIDEClassifier(**arguments).fit(np.eye(4), [0, 1, 0, 1])
