"""A random forest whose trees are thinned by a penalty: PBRF, RARTEN and ECAPRAF."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from deepshrink.base import Classifier, Estimator, Outcome, Regressor
from deepshrink.errors import check_count
from deepshrink.panels import Grid, Panel
from deepshrink.trees.clusters import Clusters, find_clusters
from deepshrink.trees.engine import (
    MANY_TRIED,
    GrownForest,
    TreeSettings,
    encode,
    grow_forest,
    rank_columns,
)
from deepshrink.trees.selection import Selection, Selector, held_out_loss

_TREES_IN_A_BLOCK = 10
_MOST_LEAVES = 10_000  # roughly, by default
_MOST_CASES = 10_000  # pairs of a row and a class that the selection sees


@dataclass(repr=False, eq=False)
class _PrunedForest(Estimator):
    n_estimators: int = 500
    _: KW_ONLY
    max_features: Any = "auto"
    shrinkage: str | None = "elasticnet"
    l1_ratio: float = 0.05
    combine: str = "mean"
    n_clusters: int = 1
    random_cuts: bool = False
    max_depth: int | None = None
    min_samples_leaf: int | None = None
    cv: Any = None
    n_jobs: int | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees on resampled rows, or whole `groups`, and choose among them."""
        selector = Selector(self.shrinkage, self.l1_ratio, self.combine)
        check_count("n_estimators", self.n_estimators)
        check_count("n_clusters", self.n_clusters)
        X = encode(self, X, fitting=True)
        outcome = self._check_outcome(X, y, groups, sample_weight)
        settings = self._trees(int(np.count_nonzero(outcome.weights)), X.shape[1])
        if outcome.n_classes:
            self.class_factors_, outcome = _without_class_factors(outcome)
        table = rank_columns(X, self.encoding_.categorical, self.n_jobs)
        self.clusters_: Clusters | None = None
        if self.n_clusters > 1:
            self.clusters_ = find_clusters(X, self.encoding_.categorical, outcome, self.n_clusters)

        self.forests_, self.selections_, self.cluster_sizes_ = [], [], []
        gains, out_of_bag = np.zeros(X.shape[1]), np.empty(outcome.targets.shape)
        for number, members in enumerate(self._members(X)):
            own = replace(outcome, weights=outcome.weights * members, seed=outcome.seed + number)
            grown = grow_forest(table, own, settings, self.n_estimators, self.n_jobs)
            out_of_bag[members] = grown.out_of_bag(self.n_jobs)[members]
            selection = self._select(selector, grown, out_of_bag)
            pruned = len(selection.kept) < self.n_estimators
            self.forests_.append(grown.forest.select(selection.kept) if pruned else grown.forest)
            self.selections_.append(selection)
            self.cluster_sizes_.append(int(members.sum()))
            tree_weights = np.bincount(selection.kept, selection.weights, self.n_estimators)
            gains += own.weights.sum() * grown.gains(tree_weights)
        self.feature_importances_ = self.encoding_.importances(gains)
        self.n_trees_ = sum(forest.n_trees for forest in self.forests_)
        self.oob_loss_ = held_out_loss(out_of_bag, outcome)
        return self

    def panels(self) -> list[Panel]:
        """The size of each cluster's forest, and the path that chose the trees."""
        rows = [
            (size, forest.n_trees, round(len(forest.nodes) / forest.n_trees))
            for size, forest in zip(self.cluster_sizes_, self.forests_, strict=True)
        ]
        table = pd.DataFrame(rows, columns=["Samples", "Trees kept", "Nodes in a tree"])
        caption = f"Of {self.n_estimators * len(rows):,} trees grown, {self.n_trees_:,} are kept."
        if len(rows) > 1:
            caption += " Each row is a cluster of similar samples, with a forest of its own."
        largest = self.selections_[int(np.argmax(self.cluster_sizes_))]
        return [Grid("The forest", caption, table), *largest.charts("trees")]

    def _trees(self, n_rows: int, n_columns: int) -> TreeSettings:
        max_features, tapered, least = self.max_features, False, self.min_samples_leaf
        if isinstance(max_features, str) and max_features == "auto":
            tapered = n_columns > 3 * MANY_TRIED
            max_features = MANY_TRIED if tapered else 1 / 3
        return TreeSettings(
            max_features,
            self.random_cuts,
            max_depth=self.max_depth,
            min_samples_leaf=max(1, n_rows // _MOST_LEAVES) if least is None else least,
            tapered=tapered,
        )

    def _members(self, X: Any) -> list[np.ndarray]:
        """For each cluster, which rows are in it."""
        if self.clusters_ is None:
            return [np.ones(X.shape[0], dtype=bool)]
        nearest = self.clusters_.nearest(X)
        return [nearest == cluster for cluster in range(len(self.clusters_.centres))]

    def _select(self, selector: Selector, grown: GrownForest, out_of_bag: np.ndarray) -> Selection:
        """Where a tree drew a row, the forest's out-of-bag output stands in for the tree's."""
        outcome = grown.outcome
        rows = np.flatnonzero(outcome.weights)
        if selector.shrinkage is None or len(rows) < 2:
            return Selection.of_all(self.n_estimators)
        random = np.random.default_rng(outcome.seed)
        rows = np.sort(random.permutation(rows)[: _MOST_CASES // max(outcome.n_classes, 2)])
        X = grown.table.X if len(rows) == len(outcome.y) else grown.table.X[rows]
        drawn = grown.in_bag[:, rows]
        outputs = grown.forest.predict_trees(X, self.n_jobs, skip=drawn)
        np.copyto(outputs, out_of_bag[rows], where=drawn[:, :, None])
        splits = [
            (np.flatnonzero(np.isin(rows, train)), np.flatnonzero(np.isin(rows, test)))
            for train, test in outcome.splits(self.cv)
        ]
        judged = replace(outcome, y=outcome.y[rows], weights=outcome.weights[rows], groups=None)
        blocks = np.arange(self.n_estimators) // _TREES_IN_A_BLOCK
        return selector.select(outputs, judged, splits, blocks)

    def _outputs(self, X: Any) -> np.ndarray:
        X = encode(self, X, fitting=False)
        outputs = np.empty((X.shape[0], max(self.forests_[0].n_classes, 1)))
        parts = zip(self._members(X), self.forests_, self.selections_, strict=True)
        for members, forest, selection in parts:
            if members.any():
                own = X if members.all() else X[members]
                mean = forest.predict(own, self.n_jobs, tree_weights=selection.weights)
                outputs[members] = (
                    mean if forest.n_classes else selection.offset + selection.weights.sum() * mean
                )
        return outputs


@dataclass(repr=False, eq=False, kw_only=True)
class PrunedForestClassifier(_PrunedForest, Classifier):
    """A random forest that keeps only the trees chosen by a penalised regression.

    PBRF is `shrinkage="lasso", combine="weights"`; RARTEN is `shrinkage="elasticnet"`; ECAPRAF
    adds `n_clusters=2`; and `shrinkage=None` is a plain random forest. Text and category columns
    of a DataFrame, missing values and sparse matrices are taken as they are.

    Parameters
    ----------
    n_estimators : int
        Trees grown, in each cluster.
    max_features : "sqrt", "log2", "auto", int, float or None
        The features tried at a split: a rule, a count, a share, or all. "auto" is a third; past
        3,000 features, it is 1,000 at the root and fewer in smaller nodes.
    shrinkage : {"elasticnet", "lasso", "group_lasso", "adaptive_lasso", None}
        The penalty that chooses the trees, from their out-of-bag outputs. None keeps all.
    l1_ratio : float
        The lasso's part of the elastic net. A lower value keeps more trees.
    combine : {"mean", "weights"}
        Average the trees that are kept equally, or by their fitted coefficients.
    n_clusters : int
        Above 1, k-means divides the samples, and each cluster gets its own forest.
    random_cuts : bool
        Grow extra trees: one random cut of each feature tried.
    max_depth : int, optional
        The most splits from a tree's root to a leaf.
    min_samples_leaf : int, optional
        The fewest rows in a leaf. By default one for every 10,000 rows, and at least 1.
    class_weight : "balanced" or dict, optional
        Multiplies each class's probability.
    cv : int, splitter or list of splits, optional
        The folds that tune the penalty; 5 by default.
    n_jobs : int, optional
        Threads, over the trees.
    random_state : int or None
        The seed. The model does not depend on `n_jobs`.

    Attributes
    ----------
    n_trees_ : int
        Trees kept.
    oob_loss_ : float
        The out-of-bag Brier score before pruning.
    feature_importances_ : ndarray
        Each feature's share of the fall in impurity, over the trees kept.

    Examples
    --------
    >>> X = pd.DataFrame({"site": ["gut", "skin", "mouth"] * 20, "age": range(60)})
    >>> model = PrunedForestClassifier(50).fit(X, X["site"] == "gut")
    >>> model.predict(X[:3]).tolist(), model.n_trees_ < 50
    ([True, False, False], True)
    """

    max_features: Any = "sqrt"
    class_weight: Any = None

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's share of the vote for each of `classes_`."""
        shares = self._outputs(X)
        if np.ptp(self.class_factors_) == 0:
            return shares
        weighted = (shares + 0.5 / self.n_trees_) * self.class_factors_  # no vote is not no chance
        return weighted / weighted.sum(axis=1, keepdims=True)


class PrunedForestRegressor(_PrunedForest, Regressor):
    """A random forest for a number, which keeps only the trees chosen by a penalised regression.

    PBRF is `shrinkage="lasso", combine="weights"`; RARTEN is `shrinkage="elasticnet"`; ECAPRAF
    adds `n_clusters=2`; and `shrinkage=None` is a plain random forest. Text and category columns
    of a DataFrame, missing values and sparse matrices are taken as they are.

    Parameters
    ----------
    n_estimators : int
        Trees grown, in each cluster.
    max_features : "sqrt", "log2", "auto", int, float or None
        The features tried at a split: a rule, a count, a share, or all. "auto" is a third; past
        3,000 features, it is 1,000 at the root and fewer in smaller nodes.
    shrinkage : {"elasticnet", "lasso", "group_lasso", "adaptive_lasso", None}
        The penalty that chooses the trees, from their out-of-bag outputs. None keeps all.
    l1_ratio : float
        The lasso's part of the elastic net. A lower value keeps more trees.
    combine : {"mean", "weights"}
        Average the trees that are kept equally, or by their fitted coefficients.
    n_clusters : int
        Above 1, k-means divides the samples, and each cluster gets its own forest.
    random_cuts : bool
        Grow extra trees: one random cut of each feature tried.
    max_depth : int, optional
        The most splits from a tree's root to a leaf.
    min_samples_leaf : int, optional
        The fewest rows in a leaf. By default one for every 10,000 rows, and at least 1.
    cv : int, splitter or list of splits, optional
        The folds that tune the penalty; 5 by default.
    n_jobs : int, optional
        Threads, over the trees.
    random_state : int or None
        The seed. The model does not depend on `n_jobs`.

    Attributes
    ----------
    n_trees_ : int
        Trees kept.
    oob_loss_ : float
        The out-of-bag mean squared error before pruning.
    feature_importances_ : ndarray
        Each feature's share of the fall in impurity, over the trees kept.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 6))
    >>> int(PrunedForestRegressor(50).fit(X, X[:, 2] ** 2).feature_importances_.argmax())
    2
    """

    def predict(self, X: Any) -> np.ndarray:
        """The predicted number for each row."""
        return self._outputs(X)[:, 0]


def _without_class_factors(outcome: Outcome) -> tuple[np.ndarray, Outcome]:
    """Take each class's mean weight out of the rows' weights, to multiply its probability instead.

    Fully grown trees have pure leaves, which weights on whole classes would hardly move.
    """
    factors = np.ones(outcome.n_classes)
    for label in np.unique(outcome.y[outcome.weights > 0]):
        own = outcome.weights[(outcome.y == label) & (outcome.weights > 0)]
        factors[label] = own[0] + (own - own[0]).mean()  # exact where they are all equal
    return factors, replace(outcome, weights=outcome.weights / factors[outcome.y])
