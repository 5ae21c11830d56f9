"""The engine against brute force, and its promises about threads, groups and sparse input."""

from dataclasses import replace
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

import deepshrink
from deepshrink.base import Outcome
from deepshrink.trees import engine
from deepshrink.trees.encoding import Encoding
from deepshrink.trees.engine import TreeSettings, grow_forest, rank_columns
from deepshrink.trees.forest import CHILD, CUT, SLOT

WHOLE = TreeSettings(max_features=None, bootstrap=False)
seeds = st.integers(0, 2**31)


def random_problem(seed, n_classes, n_rows=None, weighted=False, n_columns=5):
    """Columns that are continuous, tied, mostly zero, partly missing and categorical."""
    random = np.random.default_rng(seed)
    n_rows = n_rows or int(random.integers(2, 70))
    X = random.normal(size=(n_rows, n_columns)).astype(np.float32)
    X[:, 1] = X[:, 1].round()
    X[:, 2] *= random.random(n_rows) < 0.2
    X[random.random(n_rows) < random.choice([0.1, 0.7]), 3] = np.nan
    X[:, 4] = random.choice([0, 3, 4, 17, 31], n_rows)
    X[:, 5:] *= random.random((n_rows, n_columns - 5)) < 0.02
    y = random.integers(n_classes, size=n_rows) if n_classes else random.normal(size=n_rows)
    weights = random.exponential(size=n_rows) if weighted else np.ones(n_rows)
    return X, np.arange(n_columns) == 4, Outcome(y, n_classes, weights, None, seed)


def squared_errors(outcome, parts):
    """Of each part, a mask of rows, about its own mean."""
    weights = np.array(parts) * outcome.weights
    means = weights @ outcome.targets / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    return (weights * np.square(outcome.targets - means[:, None]).sum(axis=2)).sum(axis=1)


def every_split(X, categorical):
    for column, is_category in zip(X.T, categorical, strict=True):
        values = np.unique(column[~np.isnan(column)])
        if is_category:
            subsets = (s for size in range(len(values)) for s in combinations(values, size))
            yield from (np.isin(column, subset) for subset in subsets)
        else:
            yield from (column <= value for value in values)
            yield from (~(column > value) for value in values)


@settings(max_examples=120)
@given(seeds, st.sampled_from([0, 2, 3, 5]), st.booleans())
def test_every_split_is_the_best_by_brute_force(seed, n_classes, weighted):
    X, categorical, outcome = random_problem(seed, n_classes, weighted=weighted)
    categorical &= n_classes <= 2  # beyond two classes, the order of levels is a heuristic
    shallow = replace(WHOLE, max_depth=4)
    forest = grow_forest(rank_columns(X, categorical), outcome, shallow, 1).forest
    predicted, pending = forest.predict(X), [(0, np.ones(len(X), dtype=bool))]
    for node, rows in pending:
        slot, child, cut = forest.nodes[node]
        if not child:
            mean = np.average(outcome.targets[rows], 0, outcome.weights[rows])
            np.testing.assert_allclose(predicted[rows] - mean, 0, atol=1e-5)
            continue
        values = np.nan_to_num(X[:, forest.columns[slot]], nan=forest.fills[slot].item())
        right = values > cut.view(np.float32)
        if forest.categorical[slot]:
            right = int(cut) >> values.astype(int) & 1 == 1
        lefts = np.array(list(every_split(X, categorical)))
        least = min(squared_errors(outcome, rows & lefts) + squared_errors(outcome, rows & ~lefts))
        sides = [rows & ~right, rows & right]
        assert squared_errors(outcome, sides).sum() == pytest.approx(least, abs=1e-5)
        pending += zip((node + child, node + child + 1), sides, strict=True)


@given(seeds, st.sampled_from([0, 2, 4]), st.booleans(), st.sampled_from([1, 2, None]))
def test_a_full_tree_returns_its_training_rows(seed, n_classes, random_cuts, max_features):
    X, categorical, outcome = random_problem(seed, n_classes, n_rows=200)
    kind = TreeSettings(max_features, random_cuts, bootstrap=False)
    forest = grow_forest(rank_columns(X, categorical), outcome, kind, 3).forest
    np.testing.assert_allclose(forest.predict(X), outcome.targets, atol=1e-6)


@given(seeds, st.sampled_from([0, 2, 4]), st.booleans(), st.booleans())
def test_sparse_input_and_threads_give_the_same_trees(seed, n_classes, random_cuts, weighted):
    X, categorical, outcome = random_problem(seed, n_classes, 400, weighted, n_columns=12)
    kind, matrix = TreeSettings(3, random_cuts, min_samples_split=5), sparse.csr_array(X)
    dense = grow_forest(rank_columns(X, categorical), outcome, kind, 5)
    other = grow_forest(rank_columns(matrix, categorical), outcome, kind, 5, n_jobs=3)
    np.testing.assert_array_equal(dense.forest.nodes, other.forest.nodes)
    np.testing.assert_array_equal(dense.out_of_bag(), other.out_of_bag(n_jobs=3))
    np.testing.assert_array_equal(dense.gains(), other.gains())


@given(seeds, st.booleans())
def test_leaves_hold_the_mean_of_the_rows_that_reach_them_past_255_values(seed, random_cuts):
    X, categorical, outcome = random_problem(seed, 0, n_rows=1500)
    kind = TreeSettings(2, random_cuts, bootstrap=False, min_samples_leaf=7)
    predicted = grow_forest(rank_columns(X, categorical), outcome, kind, 1).forest.predict(X)[:, 0]
    means, leaf, sizes = np.unique(predicted, return_inverse=True, return_counts=True)
    np.testing.assert_allclose(np.bincount(leaf, outcome.y) / sizes, means, atol=1e-5)
    assert sizes.min() >= 7


@settings(max_examples=40)
@given(seeds, st.sampled_from([0, 2]), st.sampled_from([3, 6, None]), st.booleans())
def test_subtracted_tallies_give_the_same_trees(seed, n_classes, max_depth, weighted):
    X, categorical, outcome = random_problem(seed, n_classes, 3000, weighted, 5 + seed % 5)
    X[:, 0], X[:, 3] = X[:, 0].round(1), X[:, 3].round(1)
    table, kind = rank_columns(X, categorical), TreeSettings(0.8, max_depth=max_depth)
    with patch.object(engine, "new_scratch", wraps=engine.new_scratch) as scratch:
        subtracted = grow_forest(table, outcome, kind, 2)
    assert scratch.call_args.args[-1][0] >= 7
    with patch.object(engine, "tallies_shape", return_value=(0, 0)):
        counted = grow_forest(table, outcome, kind, 2)
    np.testing.assert_array_equal(subtracted.forest.nodes, counted.forest.nodes)
    np.testing.assert_array_equal(subtracted.node_gains, counted.node_gains)


@given(seeds, st.sampled_from([0, 2, 4]), st.sampled_from([1, 3, None]), st.booleans())
def test_a_lone_tree_knows_the_leaf_that_each_row_of_its_bag_reaches(seed, n_classes, depth, bag):
    X, categorical, outcome = random_problem(seed, n_classes, weighted=True)
    kind = TreeSettings(2, bootstrap=bag, max_depth=depth)
    grown = grow_forest(rank_columns(X, categorical), outcome, kind, 1)
    forest, rows = grown.forest, grown.in_bag[0]
    if n_classes > 2:
        outputs = forest.shares[grown.reached]
    else:
        outputs = forest.centre + forest.scale * grown.reached.view(np.float32)[:, None]
    walked = forest.predict(X)[:, -outputs.shape[1] :]
    np.testing.assert_allclose(outputs[rows], walked[rows], atol=1e-6)


def test_a_weighted_tree_and_its_gains_equal_scikit_learns():
    random = np.random.default_rng(0)
    X, new = random.normal(size=(2, 200, 6))
    y, weights = 1e6 + X[:, 0] * X[:, 1] + X[:, 2], random.uniform(0.5, 2, 200)
    outcome = Outcome(y, 0, weights, None, 0)
    grown = grow_forest(rank_columns(X), outcome, replace(WHOLE, min_samples_split=40), 1)
    peer = DecisionTreeRegressor(min_samples_split=40).fit(X, y - 1e6, weights)
    np.testing.assert_allclose(grown.forest.predict(new)[:, 0] - 1e6, peer.predict(new), atol=1e-5)
    gains = peer.tree_.compute_feature_importances(normalize=False)
    np.testing.assert_allclose(grown.gains(), gains, atol=1e-5)


def test_random_cuts_fall_evenly_between_values_not_ranks():
    X = np.array([[0.0], [1], [2], [100]])
    outcome = Outcome(np.arange(4.0), 0, np.ones(4), None, 0)
    kind = TreeSettings(1, random_cuts=True, bootstrap=False, max_depth=1)
    forest = grow_forest(rank_columns(X), outcome, kind, 2000).forest
    cuts = forest.nodes[forest.roots[:-1], CUT].view(np.float32)
    np.testing.assert_allclose(np.quantile(cuts, [0.1, 0.5, 0.9]), [10, 50, 90], atol=3)


def test_whole_groups_are_drawn_so_twins_do_not_leak():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 3)
    X, y = random.normal(size=(100, 5))[groups], random.normal(size=100)[groups]
    outcome = Outcome(y, 0, np.ones(300), groups, 0)
    grown = grow_forest(rank_columns(X), outcome, TreeSettings(), 100)
    assert (grown.in_bag.reshape(100, 100, 3).std(axis=2) == 0).all()
    assert np.corrcoef(grown.out_of_bag()[:, 0], y)[0, 1] < 0.2
    leaky = grow_forest(grown.table, replace(outcome, groups=None), TreeSettings(), 100)
    assert np.corrcoef(leaky.out_of_bag()[:, 0], y)[0, 1] > 0.9


def test_rows_of_zero_weight_take_no_part():
    X, categorical, outcome = random_problem(0, 0, n_rows=100)
    held = np.arange(100) % 4 == 0
    masked = replace(outcome, weights=1.0 * ~held, y=np.where(held, 1e9, outcome.y))
    without = replace(outcome, weights=np.ones(75), y=outcome.y[~held])
    one = grow_forest(rank_columns(X, categorical), masked, TreeSettings(), 20)
    other = grow_forest(rank_columns(X[~held], categorical), without, TreeSettings(), 20)
    np.testing.assert_array_equal(one.forest.nodes, other.forest.nodes)
    np.testing.assert_array_equal(one.out_of_bag()[held], one.forest.predict(X[held]))


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_out_of_bag_outputs_and_chosen_trees_agree_with_single_trees(n_classes):
    X, categorical, outcome = random_problem(1, n_classes, n_rows=90)
    grown = grow_forest(rank_columns(X, categorical), outcome, TreeSettings(max_depth=4), 40)
    single = grown.forest.predict_trees(X)
    expected = np.nanmean(np.where(grown.in_bag[:, :, None], np.nan, single), axis=0)
    np.testing.assert_allclose(grown.out_of_bag(), expected, atol=1e-6)
    chosen = grown.forest.select(np.array([3, 30]))
    chosen.check_loaded()
    weighted = chosen.predict(X, tree_weights=np.array([1, 3]))
    np.testing.assert_allclose(weighted, (single[3] + 3 * single[30]) / 4, atol=1e-6)


def test_added_columns_act_as_if_they_had_been_there():
    X, _, outcome = random_problem(2, 2, n_rows=90, n_columns=8)
    joined = rank_columns(sparse.csr_array(X[:, :6])).with_columns(X[:, 6:])
    one, other = (grow_forest(t, outcome, TreeSettings(), 9) for t in (joined, rank_columns(X)))
    np.testing.assert_array_equal(one.out_of_bag(), other.out_of_bag())


def test_a_value_missing_only_in_new_rows_counts_as_the_median():
    X = np.arange(11.0)[:, None]
    forest = grow_forest(
        rank_columns(X), Outcome(X[:, 0], 0, np.ones(11), None, 0), WHOLE, 1
    ).forest
    assert forest.predict(np.array([[np.nan], [1e300], [-1e300]]))[:, 0].tolist() == [5, 10, 0]


def test_a_sparse_table_too_large_to_be_dense_is_fitted():
    n = 200_000
    y = np.arange(n) % 2
    matrix = sparse.eye_array(n, format="csr") + sparse.csr_array(
        (y, (np.arange(n), 0 * y)), (n, n)
    )
    table = rank_columns(matrix)
    forest = grow_forest(
        table, Outcome(y, 2, np.ones(n), None, 0), replace(WHOLE, max_depth=1), 1
    ).forest
    assert sum(array.nbytes for array in table.ranks) < 200 * n
    assert (forest.predict(matrix[1:101]).argmax(axis=1) == y[1:101]).all()


@pytest.mark.parametrize(
    ("field", "value"), [(SLOT, 999), (CHILD, 10**6), (CHILD, 1), (CUT, 10**6)]
)
def test_a_damaged_forest_is_refused_on_loading(field, value, tmp_path):
    X, categorical, outcome = random_problem(3, 3, n_rows=50)
    forest = grow_forest(rank_columns(X, categorical), outcome, TreeSettings(), 2).forest
    forest.nodes[-1, field] = value
    deepshrink.save(forest, tmp_path / "model")
    with pytest.raises(deepshrink.InputError, match="outside the tree"):
        deepshrink.load(tmp_path / "model")


@pytest.mark.parametrize("random_cuts", [False, True])
def test_a_very_wide_table_gets_fewer_bins_and_the_same_trees_dense_or_sparse(random_cuts):
    X, categorical, outcome = random_problem(4, 0, n_rows=150, n_columns=20_001)
    X[:, 5:3000] = np.random.default_rng(0).normal(size=(150, 2995))
    tables = [rank_columns(given, categorical) for given in (X, sparse.csr_array(X))]
    layout, ranks = tables[0].ranks.layout[0], tables[0].ranks
    bins = layout["bounds_at"] + ranks.codes[:150].astype(int)
    assert 50 < layout["n_bins"] <= 63
    assert ((ranks.lows[bins] <= X[:, 0]) & (X[:, 0] <= ranks.highs[bins])).all()
    kind = TreeSettings(500, random_cuts, tapered=True)
    dense, other = (grow_forest(table, outcome, kind, 3).forest for table in tables)
    np.testing.assert_array_equal(dense.nodes, other.nodes)
    np.testing.assert_array_equal(dense.predict(X), other.predict(tables[1].X))


def test_a_tapered_tree_tries_every_column_at_its_root_and_a_share_below():
    X = np.random.default_rng(0).normal(size=(200, 1000))
    X[:, :2] = np.c_[np.arange(200) < 100, np.arange(200) % 2]
    outcome = Outcome(X[:, :2] @ [3, 1], 0, np.ones(200), None, 0)
    kind = replace(WHOLE, max_depth=2, tapered=True)
    forest = grow_forest(rank_columns(X), outcome, kind, 200).forest
    roots, children = (forest.columns[forest.nodes[forest.roots[:-1] + k, SLOT]] for k in (0, 1))
    assert (roots == 0).all()
    assert (children == 1).mean() == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(("n_groups", "draws_each"), [(2000, 0.2), (20, 1)])
def test_a_bag_draws_its_share_unless_the_groups_are_few(n_groups, draws_each):
    X, _, outcome = random_problem(0, 2, n_rows=2000)
    outcome = replace(outcome, groups=np.arange(2000) % n_groups)
    grown = grow_forest(rank_columns(X), outcome, TreeSettings(max_depth=1, bag_share=0.2), 100)
    assert grown.in_bag.mean() == pytest.approx(1 - np.exp(-draws_each), abs=0.03)


@pytest.mark.parametrize(
    "forged", [Encoding(10**12, {}), Encoding(2.0, {}), Encoding(2, {2: np.array(["a"], object)})]
)
def test_a_forged_encoding_is_refused_on_loading(forged, tmp_path):
    deepshrink.save(forged, tmp_path / "model")
    with pytest.raises(deepshrink.InputError, match="an encoding has"):
        deepshrink.load(tmp_path / "model")


@pytest.mark.parametrize("as_given", [np.int8, np.asfortranarray, lambda X: X.repeat(2, 1)[:, ::2]])
def test_any_type_and_layout_of_array_gives_the_same_outputs(as_given):
    X = np.random.default_rng(0).integers(3, size=(150, 6)).astype(float)
    outcome = Outcome(X[:, 0] * X[:, 1], 0, np.ones(150), None, 0)
    one, other = (
        grow_forest(rank_columns(x), outcome, TreeSettings(), 9) for x in (X, as_given(X))
    )
    np.testing.assert_array_equal(one.out_of_bag(), other.out_of_bag())
