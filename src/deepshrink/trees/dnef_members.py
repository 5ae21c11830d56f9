"""The classifiers at DNEF's nodes, built-in trees or a user's own, and their joint vote."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from deepshrink.base import Outcome, check_columns
from deepshrink.errors import InputError
from deepshrink.trees.dnef_network import Member
from deepshrink.trees.engine import Forest, TreeSettings, grow_forest, rank_columns
from deepshrink.trees.joining import join_forests


@dataclass(frozen=True)
class Committee:
    """The members that have a vote."""

    trees: Forest | None  # each leaf names one class
    tree_votes: np.ndarray
    estimators: list[Any]  # these predict class numbers
    estimator_votes: np.ndarray
    tie_breaker: np.ndarray  # a tiny vote by class frequency, which decides alone if none votes

    def check_loaded(self) -> None:
        n_trees, n_classes = len(self.tree_votes), len(self.tie_breaker)
        if self.trees and (self.trees.n_trees, self.trees.n_classes) != (n_trees, n_classes):
            raise ValueError("a committee's trees do not match its votes and classes")

    def votes(self, given: Any, encoded: Any, n_jobs: int | None) -> np.ndarray:
        """Rows by classes."""
        votes = np.tile(self.tie_breaker, (encoded.shape[0], 1))
        if self.trees is not None:
            mean = self.trees.predict(encoded, n_jobs, tree_weights=self.tree_votes)
            votes += self.tree_votes.sum() * mean
        for estimator, vote in zip(self.estimators, self.estimator_votes, strict=True):
            votes[np.arange(len(votes)), estimator.predict(given)] += vote
        return votes


def member_input(model: Any, X: Any, encoded: Any) -> Any:
    """What a user's classifier gets: a frame stays a frame, with its text and its names."""
    if model.estimator is None or not isinstance(X, pd.DataFrame):
        return encoded
    return check_columns(model, X, fitting=False)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """The rows of a frame, array or matrix. All of them, in order, need no copy."""
    if np.array_equal(rows, np.arange(X.shape[0])):
        return X
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


@dataclass(frozen=True)
class _Tree:
    forest: Forest
    columns: np.ndarray  # the encoded columns that it splits on
    gains: np.ndarray  # and what each of them gained


class Learners:
    """Fits the classifier of any node to any weights. The table is ranked once for all trees."""

    def __init__(
        self, model: Any, given: Any, encoded: Any, outcome: Outcome, settings: TreeSettings
    ) -> None:
        self.bases = _check_bases(model.estimator, model.n_nodes)
        self.given, self.encoded, self.outcome = given, encoded, outcome
        self.encoding, self.settings = model.encoding_, settings
        # A list of splits names rows of the whole table, so it cannot serve a node's sample.
        self.cv = model.cv if isinstance(model.cv, Integral) or hasattr(model.cv, "split") else None
        if any(base is None for base in self.bases):
            self.table = rank_columns(encoded, self.encoding.categorical, model.n_jobs)

    def __call__(self, node: int, weights: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        base = self.bases[node % len(self.bases)]
        if base is None:
            return self._grow_tree(weights, seed)
        return self._fit_estimator(base, weights, seed)

    def committee(self, members: list[Member], trained: Outcome) -> Committee:
        trees = [m for m in members if m.vote and isinstance(m.classifier, _Tree)]
        others = [m for m in members if m.vote and not isinstance(m.classifier, _Tree)]
        return Committee(
            _voting_forest([tree.classifier.forest for tree in trees]) if trees else None,
            np.array([tree.vote for tree in trees]),
            [other.classifier for other in others],
            np.array([other.vote for other in others]),
            1e-9 * np.bincount(trained.y, trained.weights, trained.n_classes) / len(trained.y),
        )

    def importances(self, members: list[Member]) -> np.ndarray:
        """A member with neither `feature_importances_` nor `coef_` adds nothing."""
        totals, sources = np.zeros(self.encoding.n_features), self.encoding.sources
        for member in members:
            fitted = member.classifier
            if isinstance(fitted, _Tree):
                sizes = np.bincount(sources[fitted.columns], fitted.gains, len(totals))
            elif hasattr(fitted, "feature_importances_"):
                sizes = fitted.feature_importances_
            else:
                sizes = np.abs(getattr(fitted, "coef_", totals[None] * 0)).sum(axis=0)
            totals += member.vote * sizes / (sizes.sum() or 1.0)
        return totals / (totals.sum() or 1.0)

    def _grow_tree(self, weights: np.ndarray, seed: int) -> tuple[_Tree, np.ndarray]:
        outcome = replace(self.outcome, weights=weights, seed=seed)
        grown = grow_forest(self.table, outcome, self.settings, n_trees=1)
        columns = np.unique(grown.forest.columns)
        predicted = _commonest(grown.forest, grown.reached)
        return _Tree(grown.forest, columns, grown.gains()[columns]), predicted

    def _fit_estimator(self, base: Any, weights: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        """On the distinct rows, in order. Weights have a mean of 1, as penalties expect."""
        estimator, rows = clone(base), np.flatnonzero(weights)
        arguments = estimator.get_params()
        estimator.set_params(**{name: seed for name in arguments if name.endswith("random_state")})
        if arguments.get("cv", "none") is None and self.cv is not None:
            estimator.set_params(cv=self.cv)
        extra = {"sample_weight": weights[rows] / weights[rows].mean()}
        if self.outcome.groups is not None and has_fit_parameter(estimator, "groups"):
            extra["groups"] = self.outcome.groups[rows]
        X, predicted = take_rows(self.given, rows), np.zeros_like(self.outcome.y)
        predicted[rows] = estimator.fit(X, self.outcome.y[rows], **extra).predict(X)
        return estimator, predicted


def _check_bases(estimator: Any, n_nodes: int) -> list[Any]:
    bases = list(estimator) if isinstance(estimator, list | tuple) else [estimator]
    if not 1 <= len(bases) <= n_nodes:
        raise InputError(
            f"estimator lists {len(bases)} classifiers for {n_nodes} nodes. "
            "List at least one, and set n_nodes to their number or more."
        )
    for base in bases:
        is_instance = hasattr(base, "__sklearn_tags__") and not isinstance(base, type)
        if base is not None and not (
            is_instance and is_classifier(base) and has_fit_parameter(base, "sample_weight")
        ):
            raise InputError(
                "estimator must be a classifier whose fit takes sample_weight, such as "
                f"GUIDEClassifier(); got {base!r}."
            )
    return bases


def _commonest(tree: Forest, leaves: np.ndarray) -> np.ndarray:
    """The class that each leaf favours, given what it stores."""
    if tree.n_classes == 2:
        return leaves.view(np.float32) > 0.5
    return tree.shares.argmax(axis=1).take(leaves)


def _voting_forest(trees: list[Forest]) -> Forest:
    """One forest, so one walk, whose leaves give all their weight to their commonest class."""
    n_classes = trees[0].n_classes

    def as_pure(tree: Forest, leaves: np.ndarray) -> np.ndarray:
        classes = _commonest(tree, leaves)
        return classes.astype(np.float32).view(np.uint32) if n_classes == 2 else classes

    pure = np.eye(n_classes if n_classes > 2 else 0, n_classes, dtype=np.float32)
    return replace(join_forests(trees, as_pure), shares=pure)
