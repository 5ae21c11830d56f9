"""The GUIDE classification tree as an estimator."""

from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from deepshrink.base import Classifier, Outcome
from deepshrink.compiled import in_threads
from deepshrink.errors import InputError, check_choice, check_count, listing
from deepshrink.panels import Chart, Diagram, Grid, Listing, Panel
from deepshrink.splits import Split
from deepshrink.trees.encoding import encode
from deepshrink.trees.guide.display import Display
from deepshrink.trees.guide.importance import permutation_scores
from deepshrink.trees.guide.pruning import Fold, least_cost, node_probabilities, prune
from deepshrink.trees.guide.sample import Sample, summable, whole_columns
from deepshrink.trees.guide.tree import Recipe, grow

_FOLDS = 10
_LEAF_SHARE = 1 / 2000
_PAIR_FEATURES = 300
_PAIR_WORK = 1e8  # rows times features squared
_DIAGRAM_DEPTH = 4
_CANDIDATES_SHOWN = 5


class GUIDEClassifier(Classifier):
    """One readable tree, whose variables are chosen by chi-squared tests (Loh 2009).

    A variable gains nothing by having many values, and a pair that matters only jointly is found.

    Parameters
    ----------
    max_depth : int or None
        The most levels of splits.
    min_samples_leaf : int, optional
        By default 5, or one sample in 2,000 if that is more.
    pruning : {"cost", "brier", None}
        The held-out loss that decides the tree's size: misclassification cost, as published, or
        the Brier score, which also keeps splits that only sharpen the probabilities.
    se_rule : float
        Take the smallest tree within this many standard errors of the least held-out loss.
    max_pair_features : int, optional
        Pairs are tested at nodes where at most this many features vary; 1 tests none. By default
        300, falling to sqrt(1e8 / rows) on long tables.
    max_pair_bins : {2, 3, 4}
        The most intervals of a feature in an interaction test; 3 as published.
    linear_splits : bool
        Whether a node may split on a weighted sum of two features.
    priors : "equal", dict or sequence, optional
        The share of each class in the population; by default, its share of the samples.
    costs : array of shape (n_classes, n_classes), optional
        `costs[i][j]` is the cost of predicting `classes_[j]` when the truth is `classes_[i]`.
        `predict` gives the class of least expected cost.
    class_weight : "balanced" or dict, optional
        Multiplies the priors.
    cv : int, splitter or list of splits, optional
        The folds for pruning; 10 by default.
    n_jobs : int, optional
        Threads, over the folds.
    random_state : int or None

    Attributes
    ----------
    n_leaves_ : int
    used_features_ : ndarray
        The names of the features that the pruned tree splits on.
    second_best_feature_ : str or None
        The feature that tests best at the root, of those that the root does not split on.
    skipped_pair_tests_ : bool
        Whether a node that needed the pair tests had more than `max_pair_features` features.
    feature_importances_ : ndarray
        Test statistics summed over the first four levels of the unpruned tree, as shares.

    Examples
    --------
    >>> X = pd.DataFrame({"dose": np.arange(40) % 20, "age": np.arange(40) % 7})
    >>> print(GUIDEClassifier().fit(X, np.where(X["dose"] > 7, "well", "ill")).to_text())
    all samples: well (60%, n = 40)
    |  dose <= 7.5: ill (99%, n = 16) *
    |  dose > 7.5: well (99%, n = 24) *
    """

    def __init__(
        self,
        max_depth: int | None = 10,
        min_samples_leaf: int | None = None,
        *,
        pruning: str | None = "cost",
        se_rule: float = 0.25,
        max_pair_features: int | None = None,
        max_pair_bins: int = 4,
        linear_splits: bool = True,
        priors: Any = None,
        costs: Any = None,
        class_weight: Any = None,
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.pruning = pruning
        self.se_rule = se_rule
        self.max_pair_features = max_pair_features
        self.max_pair_bins = max_pair_bins
        self.linear_splits = linear_splits
        self.priors = priors
        self.costs = costs
        self.class_weight = class_weight
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Grow the tree, and prune it on folds that keep `groups` whole.

        Whole-number weights count as repeated samples. Others are scaled to a mean of 1.
        """
        sample, outcome, recipe = self._prepare(X, y, groups, sample_weight)
        growth = grow(sample, recipe, outcome.seed)
        self.tree_ = growth.tree
        self.path_: dict[str, np.ndarray] = {}

        def regrown(split: Split) -> Fold:
            # A user's splits may count from the end, which the kernels do not.
            train, test = (np.arange(len(sample.y))[side] for side in split)
            tree = grow(sample.subset(train), recipe, outcome.seed).tree
            return Fold.tested_on(tree, sample.subset(test))

        if self.pruning is not None and len(growth.tree.rules) > 1:
            folds = in_threads(regrown, outcome.splits(self.cv, _FOLDS), self.n_jobs)
            self.tree_, self.path_ = prune(growth.tree, folds, sample, self.pruning, self.se_rule)
        self.probabilities_ = node_probabilities(self.tree_, sample)
        self.node_classes_ = least_cost(self.probabilities_, sample.costs)
        self.feature_importances_ = growth.importance / (growth.importance.sum() or 1.0)
        self.skipped_pair_tests_ = bool(growth.skipped_pairs)
        self._describe(growth.root_scores)
        root = growth.tree.rules[0]
        self.runners_up_ = [k for k in self.rivals_ if root and k not in root.columns]
        return self

    @property
    def used_features_(self) -> np.ndarray:
        """The names of the features that the pruned tree splits on."""
        used = {column for rule in self.tree_.rules if rule for column in rule.columns}
        return self._feature_names()[sorted(used)]

    @property
    def second_best_feature_(self) -> str | None:
        """The feature that tests best at the root, of those that the root does not split on."""
        return self._feature_names()[self.runners_up_[0]] if self.runners_up_ else None

    def apply(self, X: Any) -> np.ndarray:
        """The number of each row's leaf; nodes are numbered in the order of `to_text`."""
        X = self._read(X, fitting=False)
        return self.tree_.leaves(X, np.arange(X.shape[0]))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The shares of the classes in each row's leaf, under the priors."""
        leaves = self.apply(X)
        return self.probabilities_[leaves]

    def predict(self, X: Any) -> np.ndarray:
        """The class of least expected cost; without `costs`, the most probable one."""
        leaves = self.apply(X)
        return self.classes_[self.node_classes_[leaves]]

    def to_text(self) -> str:
        """Each node's condition, class, that class's probability and samples. `*` marks a leaf."""
        return self._display().text()

    def importance_scores(
        self, X: Any, y: Any, groups: Any = None, *, n_permutations: int = 300, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Rank the features, and say which beat chance (Loh and Zhou 2021). Needs no `fit`.

        Returns a row for each feature, best first. `score` is about 1 or less for noise. Some
        feature is `important` in a share `alpha` of tables of pure noise. Classes are permuted
        between `groups` if each group has one class. Otherwise groups of one size swap, and classes
        move within each.

        Parameters
        ----------
        X, y, groups
            As in `fit`.
        n_permutations : int
        alpha : float

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(60, 8))
        >>> scores = GUIDEClassifier().importance_scores(X, X[:, 3] > 0, n_permutations=40)
        >>> scores.index[scores["important"]].tolist()
        ['x3']
        """
        check_count("n_permutations", n_permutations)
        if not 0 < alpha < 1:
            raise InputError(f"alpha must be between 0 and 1; got {alpha}.")
        scorer = clone(self)
        sample, outcome, recipe = scorer._prepare(X, y, groups, None)
        scores, important = permutation_scores(
            sample, recipe, outcome.groups, n_permutations, alpha, outcome.seed, self.n_jobs
        )
        names = pd.Index(scorer._feature_names(), name="feature")
        table = pd.DataFrame({"score": scores, "important": important}, index=names)
        return table.sort_values("score", ascending=False, kind="stable")

    def panels(self) -> list[Panel]:
        """The tree as a diagram and as text, the rivals for its root, and its pruning."""
        display = self._display()
        how_to_read = (
            "Start at the top and answer each question about a sample. The box where it ends "
            "gives its class, how sure the tree is, and how many training samples ended there."
        )
        if self.n_leaves_ == 1:
            how_to_read = "No question about the features helped, so all samples get one answer."
        panels: list[Panel] = [
            Diagram("The tree", how_to_read, *display.diagram(_DIAGRAM_DEPTH)),
            Listing(
                "The tree as text",
                "Each line narrows down the less indented line above it. A star marks an answer.",
                display.text(),
            ),
        ]
        if self.second_best_feature_ is not None:
            caption = (
                "The features most closely tied to the outcome over all samples. The second-best "
                f"choice for the first question is {self.second_best_feature_}. Where the scores "
                "are close, other samples could well give another tree."
            )
            if self.skipped_pair_tests_:
                caption += " There were too many features to test them in pairs."
            names = self._feature_names()[list(self.rivals_)]
            rivals = pd.DataFrame({"Feature": names, "Chi-squared": self.rivals_.values()})
            panels.append(Grid("Rivals for the first split", caption, rivals))
        if len(self.path_.get("leaves", ())) > 1:
            path = pd.DataFrame({"Leaves": self.path_["leaves"], "Error": self.path_["loss"]})
            caption = (
                "The error on held-out samples of trees of each size. The smallest tree that is "
                f"about as good as the best was kept; its number of leaves is {self.n_leaves_}."
            )
            loss = "Brier score" if self.pruning == "brier" else "misclassification cost"
            panels.append(Chart("Pruning", caption, path[::-1], f"Held-out {loss}"))
        return panels

    def _read(self, X: Any, *, fitting: bool) -> Any:
        encoded = encode(self, X, fitting=fitting)
        return whole_columns(encoded, self.encoding_)

    def _prepare(
        self, X: Any, y: Any, groups: Any, sample_weight: Any
    ) -> tuple[Sample, Outcome, Recipe]:
        check_choice("pruning", self.pruning, ("cost", "brier", None))
        check_choice("max_pair_bins", self.max_pair_bins, (2, 3, 4))
        for argument in ("max_depth", "min_samples_leaf", "max_pair_features"):
            if getattr(self, argument) is not None:
                check_count(argument, getattr(self, argument))
        if not isinstance(self.se_rule, Real) or not self.se_rule >= 0:
            raise InputError(f"se_rule must be 0 or more; got {self.se_rule!r}.")
        X = summable(self._read(X, fitting=True))
        outcome = self._check_outcome(X, y, groups, sample_weight)
        counts = _counts(sample_weight, len(outcome.y))
        rows = np.flatnonzero(counts)
        factors = self._class_factors(outcome, counts)
        categorical = np.isin(np.arange(X.shape[1]), list(self.encoding_.levels))
        sample = Sample(X, categorical, outcome.y, counts, factors, self._costs(), rows)
        pair_features = self.max_pair_features
        if pair_features is None:
            pair_features = min(_PAIR_FEATURES, max(2, int(np.sqrt(_PAIR_WORK / len(rows)))))
        min_leaf = self.min_samples_leaf or max(5, int(sample.size * _LEAF_SHARE))
        recipe = Recipe(
            self.max_depth or np.inf,
            min_leaf,
            pair_features,
            self.max_pair_bins,
            self.linear_splits,
        )
        return sample, outcome, recipe

    def _class_factors(self, outcome: Outcome, counts: np.ndarray) -> np.ndarray:
        """What turns each class's count into its prior times its weight, with a mean of 1."""
        totals = np.bincount(outcome.y, counts)
        shares = np.maximum(totals / totals.sum(), 1e-300)
        factors = np.bincount(outcome.y, outcome.weights) / shares
        if self.priors is not None:
            factors *= self._priors() / shares
        return factors / (factors @ shares)

    def _priors(self) -> np.ndarray:
        priors = self.priors
        if isinstance(priors, str) and priors == "equal":
            return np.ones(len(self.classes_))
        if isinstance(priors, dict):
            priors = [priors.get(name, np.nan) for name in self.classes_]
        priors = _as_floats(priors)
        if priors.shape != self.classes_.shape or not (np.isfinite(priors) & (priors > 0)).all():
            raise InputError(
                "priors must be 'equal', or a positive number for each of the classes "
                f"{listing(self.classes_)}; got {self.priors!r}."
            )
        return priors

    def _costs(self) -> np.ndarray:
        n_classes = len(self.classes_)
        costs = 1 - np.eye(n_classes) if self.costs is None else _as_floats(self.costs)
        is_valid = np.isfinite(costs).all() and (costs >= 0).all() and costs.any()
        if costs.shape != (n_classes, n_classes) or not is_valid:
            raise InputError(
                f"costs must be a {n_classes} by {n_classes} table of numbers, none negative and "
                f"not all zero, with the true classes {listing(self.classes_)} as its rows and "
                "the predicted ones as its columns."
            )
        return costs

    def _describe(self, root_scores: np.ndarray) -> None:
        self.n_leaves_ = int(self.tree_.is_leaf.sum())
        ranked = np.argsort(-root_scores, kind="stable")[:_CANDIDATES_SHOWN]
        self.rivals_ = {int(k): float(root_scores[k]) for k in ranked if root_scores[k] > 0}

    def _display(self) -> Display:
        check_is_fitted(self)
        chosen = self.node_classes_
        probabilities = self.probabilities_[np.arange(len(chosen)), chosen]
        names, levels = self._feature_names(), self.encoding_.levels
        return Display(self.tree_, names, levels, self.classes_[chosen], probabilities)


def _counts(sample_weight: Any, n_rows: int) -> np.ndarray:
    """The tests and the size of a leaf need to know how many samples a row stands for."""
    weights = np.ones(n_rows) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    return weights if (weights % 1 == 0).all() else weights / weights[weights > 0].mean()


def _as_floats(given: Any) -> np.ndarray:
    try:
        return np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        return np.array(np.nan)
