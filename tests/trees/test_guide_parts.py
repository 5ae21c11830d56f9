"""GUIDE's tests, cuts and pruning, against published values, SciPy and brute force."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from deepshrink.trees.guide import association
from deepshrink.trees.guide.cuts import cut_one, cut_pair
from deepshrink.trees.guide.importance import _shuffled
from deepshrink.trees.guide.pruning import Fold, collapse_points, prune
from deepshrink.trees.guide.sample import Sample
from deepshrink.trees.guide.tree import Recipe, Tree, grow

seeds = st.integers(0, 10**6)


def sample(X, y, categorical=(), factors=None):
    n_classes = y.max() + 1
    return Sample(
        X,
        np.isin(np.arange(X.shape[1]), categorical),
        y,
        np.ones(len(y)),
        np.ones(n_classes) if factors is None else factors,
        1 - np.eye(n_classes),
        np.arange(len(y)),
    )


def mixed_table(random, n_rows, n_classes):
    """Normal, skewed counts, normal with gaps, constant, and categorical with gaps."""
    X = np.c_[
        random.normal(size=n_rows),
        random.poisson(0.4, n_rows) * random.uniform(1, 2, n_rows),
        np.where(random.random(n_rows) < 0.2, np.nan, random.normal(size=n_rows)),
        np.full(n_rows, 0.1),
        np.where(random.random(n_rows) < 0.1, np.nan, random.integers(0, 5, n_rows)),
    ]
    return X, random.permutation(np.arange(n_rows) % n_classes)


def binned(values, multiples):
    cuts = np.nanmean(values) + np.nanstd(values, ddof=1) * np.array(multiples)
    return np.where(np.isnan(values), -1, np.searchsorted(cuts, values))


def pearson(cells, y):
    result = stats.chi2_contingency(pd.crosstab(cells, y), correction=False)
    return pytest.approx((result.statistic, result.dof), abs=1e-8)


def gini(y, sides, factors=1.0):
    masses = [np.bincount(y[side], minlength=y.max() + 1) * factors for side in sides if side.any()]
    return sum(mass.sum() - (mass**2).sum() / mass.sum() for mass in masses)


def test_statistics_convert_to_one_degree_of_freedom():
    tests = association.Tests(np.array([10.0, 30, 100, 7, 3]), np.array([3, 5, 3, 1, 0]))
    assert tests.wilson_hilferty() == pytest.approx([5.4645, 19.7771, 107.056, 7, 0], abs=1e-3)
    exact = stats.chi2.isf(stats.chi2.sf([10, 30, 100, 7], [3, 5, 3, 1]), 1)
    assert tests.exact() == pytest.approx([*exact, 0])
    assert association.critical_value(0.05 / 4000) == pytest.approx(19.09, abs=0.005)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_rows", "n_classes"), [(39, 2), (40, 2), (59, 3), (300, 4)])
def test_main_effects_match_scipy(container, n_rows, n_classes):
    X, y = mixed_table(np.random.default_rng(n_rows), n_rows, n_classes)
    categorical = [4] if container is np.asarray else []  # a sparse table has no categories
    tests = association.main_effects(sample(container(X), y, categorical), quantile_bins=False)
    few = n_rows < 20 * n_classes
    multiples = np.sqrt(3) * np.array([-1 / 3, 1 / 3] if few else [-1 / 2, 0, 1 / 2])
    cells = {column: binned(X[:, column], multiples) for column in range(3)}
    cells |= {3: X[:, 3]} | {k: np.nan_to_num(X[:, k], nan=-1) for k in categorical}
    for column, expected in cells.items():
        assert (tests.chi_squared[column], tests.freedom[column]) == pearson(expected, y)


def test_quantile_bins_give_way_to_missing_values_and_keep_few_values_apart():
    random = np.random.default_rng(0)
    spread, y = random.permutation(120).astype(float), random.integers(0, 2, 120)
    rare = np.digitize(spread, [3, 6, 9])
    gappy = np.where(spread < 90, spread, np.nan)
    tests = association.main_effects(sample(np.c_[spread**3, rare, gappy], y), quantile_bins=True)
    for column, cells in enumerate([spread // 30, rare, spread // 30]):
        assert (tests.chi_squared[column], tests.freedom[column]) == pearson(cells, y)


@pytest.mark.parametrize(
    ("n_rows", "most_bins", "multiples"),
    [(89, 3, [0]), (90, 3, [-1 / 3, 1 / 3]), (160, 3, [-1 / 3, 1 / 3]), (160, 4, [-0.5, 0, 0.5])],
)
def test_interactions_match_scipy(n_rows, most_bins, multiples):
    X, y = mixed_table(np.random.default_rng(n_rows), n_rows, 2)
    columns = np.array([0, 1, 2, 4])
    tests = association.interactions(sample(X, y, [4]), columns, most_bins, quantile_bins=False)
    cells = [binned(X[:, column], np.sqrt(3) * np.array(multiples)) for column in range(3)]
    cells.append(np.nan_to_num(X[:, 4], nan=-1))
    for place, pair in enumerate(combinations(range(4), 2)):
        expected = pearson(100 * cells[pair[0]] + cells[pair[1]], y)
        assert (tests.chi_squared[place], tests.freedom[place]) == expected


@pytest.mark.parametrize("n_classes", [2, 4])
def test_discriminants_match_scikit_learn_on_trimmed_rows(n_classes):
    random = np.random.default_rng(n_classes)
    y = np.arange(200) % n_classes
    X = (random.normal(size=(200, 3)) + random.normal(size=(4, 3))[y]) @ random.normal(size=(3, 3))
    by_class = pd.DataFrame(X).groupby(y)
    near = (np.abs(X - by_class.transform("mean")) <= 2 * by_class.transform("std")).to_numpy()
    pairs, coefficients, tests = association.linear_effects(sample(X, y), np.arange(3))
    for place, (pair, found) in enumerate(zip(pairs, coefficients, strict=True)):
        kept = near[:, pair].all(axis=1)
        lda = LinearDiscriminantAnalysis(solver="eigen").fit(X[kept][:, pair], y[kept])
        first = lda.scalings_[:, 0]
        assert found[0] / found[1] == pytest.approx(first[0] / first[1], rel=1e-4)
        cells = binned(X[:, pair] @ first, np.sqrt(3) * np.array([-0.5, 0, 0.5]))
        assert (tests.chi_squared[place], tests.freedom[place]) == pearson(cells, y)


@given(seeds, st.integers(2, 4), st.integers(1, 12), st.sampled_from([1, 2, 3, 4]))
def test_a_cut_is_the_best_of_all_legal_ones(seed, n_classes, min_leaf, column):
    random = np.random.default_rng(seed)
    X, y = mixed_table(random, 30, n_classes)
    factors, values = random.uniform(0.3, 3, n_classes), X[:, column]
    if column == 4:
        levels = np.nan_to_num(values, nan=5).astype(int)
        lefts = [np.array(chosen)[levels] for chosen in product([False, True], repeat=6)]
    else:
        lefts = [side for cut in values for side in (values <= cut, ~(values > cut))]
    legal = [left for left in lefts if min_leaf <= left.sum() <= 30 - min_leaf]
    rule = cut_one(sample(X, y, [4], factors), column, min_leaf)
    if not legal:
        assert rule is None
        return
    left = rule.goes_left(X[:, [column]])
    assert min_leaf <= left.sum() <= 30 - min_leaf
    least = min(gini(y, [side, ~side], factors) for side in legal)
    assert gini(y, [left, ~left], factors) == pytest.approx(least)


@pytest.mark.parametrize(("n_levels", "n_classes"), [(14, 2), (14, 3), (30, 3), (30, 13)])
def test_many_levels_are_split_without_dividing_a_class(n_levels, n_classes):
    levels = np.repeat(np.random.default_rng(0).permutation(n_levels), 6)
    y = np.repeat(np.arange(n_levels) % n_classes, 6)
    X = levels[:, None].astype(float)
    left = cut_one(sample(X, y, [0]), 0, 5).goes_left(X)
    assert left.any()
    assert not set(y[left]) & set(y[~left])


@given(seeds)
def test_a_pair_cut_starts_the_best_two_level_tree(seed):
    random = np.random.default_rng(seed)
    X, y = random.integers(0, 6, (50, 2)).astype(float), random.permutation(np.arange(50) % 3)

    def two_levels(left, other):
        return sum(
            min(gini(y, [side & (other <= cut), side & (other > cut)]) for cut in range(6))
            for side in (left, ~left)
        )

    rule = cut_pair(sample(X, y), np.array([0, 1]), 1, 50)
    found = two_levels(rule.goes_left(X[:, rule.columns]), X[:, 1 - rule.columns[0]])
    every = [
        two_levels(X[:, k] <= cut, X[:, 1 - k]) for k in (0, 1) for cut in np.unique(X[:, k])[:-1]
    ]
    assert found == pytest.approx(min(every))


def least_penalised(tree, risks, price, node=0):
    """The cost and the leaves of the smallest best subtree, by recursion."""
    if tree.rules[node] is not None:
        children = np.flatnonzero(tree.parents == node)
        costs, leaves = zip(
            *(least_penalised(tree, risks, price, c) for c in children), strict=True
        )
        if sum(costs) < risks[node] + price - 1e-9:
            return sum(costs), leaves[0] + leaves[1]
    return risks[node] + price, [node]


def errors(tree):
    return tree.tallies.sum(axis=1) - tree.tallies.max(axis=1)


@given(seeds, st.floats(0, 5))
def test_weakest_links_give_the_best_subtree_at_any_price(seed, price):
    X, y = mixed_table(np.random.default_rng(seed), 60, 3)
    tree = grow(sample(X, y, [4]), Recipe(10, 2, 0, 3, False), seed).tree
    pruned = tree.keeping(collapse_points(tree, errors(tree)) > price + 1e-9)
    pruned.check_loaded()
    leaves = least_penalised(tree, errors(tree), price)[1]
    np.testing.assert_array_equal(pruned.tallies[pruned.is_leaf], tree.tallies[leaves])


def test_held_out_costs_match_pruning_and_predicting_fold_by_fold():
    X, y = mixed_table(np.random.default_rng(1), 200, 2)
    y = np.where(np.arange(200) % 3, np.abs(X[:, 0]) > 0.7, y)
    whole, recipe, part = sample(X, y, [4]), Recipe(10, 3, 0, 3, False), np.arange(200) % 4
    tree = grow(whole, recipe, 0).tree
    tests = [np.flatnonzero(part == k) for k in range(4)]
    trees = [grow(whole.subset(np.flatnonzero(part != k)), recipe, 0).tree for k in range(4)]
    folds = [
        Fold.tested_on(one, whole.subset(test)) for one, test in zip(trees, tests, strict=True)
    ]
    pruned, path = prune(tree, folds, whole, "cost", 1.0)

    prices, expected = np.unique(collapse_points(tree, errors(tree) / 200)), []
    for price in [*np.sqrt(prices[1:] * prices[:-1]), 1.0]:
        wrong = 0
        for one, test in zip(trees, tests, strict=True):
            cut = one.keeping(collapse_points(one, errors(one) / 150) > price + 1e-12)
            wrong += (cut.tallies.argmax(axis=1)[cut.leaves(X, test)] != y[test]).sum()
        expected.append(wrong / 200)
    assert len(expected) > 3
    assert path["loss"] == pytest.approx(expected)
    limit = min(expected) + np.sqrt(min(expected) * (1 - min(expected)) / 200)
    assert pruned.is_leaf.sum() == path["leaves"][np.array(expected) <= limit].min()


def test_a_stored_tree_with_a_wrong_parent_is_refused():
    X, y = mixed_table(np.random.default_rng(0), 60, 2)
    tree = grow(sample(X, y, [4]), Recipe(3, 2, 0, 3, False), 0).tree
    with pytest.raises(ValueError, match="out of order"):
        Tree(tree.rules, np.roll(tree.parents, 1), tree.tallies).check_loaded()


def test_classes_are_shuffled_between_pure_groups_and_within_mixed_ones():
    random, groups = np.random.default_rng(0), np.arange(60) % 20
    between = _shuffled(groups % 2, groups, random)
    assert (between != groups % 2).any()
    assert (between == between[groups]).all()
    within = _shuffled(np.arange(60) // 20, groups, random)
    assert (within != np.arange(60) // 20).any()
    assert (np.sort(within.reshape(3, 20), axis=0).T == [0, 1, 2]).all()
