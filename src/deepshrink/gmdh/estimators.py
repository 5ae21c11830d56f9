"""GMDH on the features themselves (Dag et al. 2019)."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from deepshrink.errors import InputError, check_count
from deepshrink.gmdh.committee import grow_on_folds, grow_on_holdout
from deepshrink.gmdh.core import GMDHBase, GMDHClassifierBase, GMDHRegressorBase
from deepshrink.gmdh.sample import Sample
from deepshrink.gmdh.shortlist import shortlists
from deepshrink.preprocessing.scaling import Scaling, column_blocks, fit_scaling
from deepshrink.solvers.links import output_targets
from deepshrink.splits import Split

# The fourth power of a value must be a finite number.
_LARGEST_RAW = 1e50
_TOP_FEATURES = 500


@dataclass(repr=False, eq=False, kw_only=True)
class _GMDH(GMDHBase):
    top_features: int | str | None = "auto"
    max_reuse: int | None = 3

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Grow the network. Without `X_val`, it validates on folds of whole `groups`."""
        if self.top_features not in ("auto", None):
            check_count("top_features", self.top_features)
        if self.max_reuse is not None:
            check_count("max_reuse", self.max_reuse)
        rules = replace(self._rules(), max_reuse=self.max_reuse)
        train, valid = self._samples(X, y, groups, sample_weight, X_val, y_val)
        self.scaling_, self.shifts_ = self._fit_inputs(train.X, train.outcome.weights)
        splits = train.splits() if valid is None else []
        allowed = self._shortlist(train, splits)
        rows = self._rows(self._inputs(train.X), train.outcome)
        if valid is None:
            grown = grow_on_folds(rows, splits, rules, self.average, allowed)
        else:
            grown = grow_on_holdout(rows, self._rows(self._inputs(valid.X), valid.outcome), rules)
        self._keep(grown, train.outcome, rules)

        used = grown.committee.inputs
        self._keep_inputs(used)
        self.input_centres_ = self.scaling_.centres - self.shifts_
        self.input_scales_ = self.scaling_.scales
        self.effects_ = self._effects(rows.with_inputs(rows.inputs[used]))
        return self

    @property
    def selected_features_(self) -> np.ndarray:
        """The names of the features that reach the output, in the order of the table."""
        return self._feature_names()[self.scaling_.columns]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's spread times the model's typical slope in it, as shares."""
        importances = np.zeros(self.n_features_in_)
        importances[self.scaling_.columns] = self.effects_ / (self.effects_.sum() or 1.0)
        return importances

    def _input_names(self) -> list[str]:
        return [str(name) for name in self.selected_features_]

    def _fit_inputs(self, X: Any, weights: np.ndarray) -> tuple[Scaling, np.ndarray]:
        """An input is `scaling(X) + shifts`, so that a missing value is the feature's mean."""
        if self.standardize:
            scaling = fit_scaling(X, weights)
            if not len(scaling.columns):  # nothing varies: one input that is always 0
                scaling = Scaling(np.zeros(1, int), np.zeros(1), np.full(1, np.inf))
            return scaling, np.zeros(len(scaling.columns))
        means = np.empty(X.shape[1])
        for place, block in column_blocks(X):
            present = np.maximum(weights @ ~np.isnan(block), 1e-300)
            means[place] = weights @ np.nan_to_num(block, copy=False) / present
            if np.abs(block).max() > _LARGEST_RAW:
                raise InputError(
                    f"Values beyond {_LARGEST_RAW:g} overflow in raw units. Use standardize=True."
                )
        return Scaling(np.arange(len(means)), means, np.ones(len(means))), means

    def _shortlist(self, train: Sample, splits: list[Split]) -> np.ndarray | None:
        """Keep the inputs that some fold needs. Returns those of each split, then of all rows."""
        count: Any = self.top_features
        if count == "auto":
            # One validation set is the paper's recipe, and correlations hide an interaction.
            count = _TOP_FEATURES if splits and self.neuron == "linear" else None
        if count is None or count >= len(self.scaling_.columns):
            return None
        targets, folds = output_targets(train.outcome.targets).T, train.outcome.fold_weights(splits)
        lists = shortlists(train.X, self.scaling_, targets, folds, count)
        needed = np.unique(lists)
        self._keep_inputs(needed)
        return np.searchsorted(needed, lists)

    def _keep_inputs(self, kept: np.ndarray) -> None:
        self.scaling_, self.shifts_ = self.scaling_.subset(kept), self.shifts_[kept]

    def _inputs(self, X: Any) -> np.ndarray:
        inputs = self.scaling_(X).T
        inputs += self.shifts_[:, None]
        return inputs


@dataclass(repr=False, eq=False, kw_only=True)
class GMDHClassifier(_GMDH, GMDHClassifierBase):
    """A network that builds itself from pairs of features, and so selects them (Dag et al. 2019).

    With `fit(X, y, X_val=, y_val=)` and `standardize=False` it is R's GMDH2. More than two classes
    get one network each.

    Parameters
    ----------
    selection_pressure : float
        From 0 to 1. A neuron survives if its error is below this share of the layer's least plus
        the remaining share of its greatest.
    max_layers : int
    max_neurons : int
        The most survivors in a layer.
    criterion : {"mse", "mae"}
        The error that ranks neurons and chooses the depth.
    standardize : bool
        False makes the result depend on the features' units, as GMDH2's does.
    neuron : {"linear", "quadratic"}
        The paper's a + bu + cv, or Ivakhnenko's, which adds uv, u² and v².
    validation : {"folds", "holdout"}
        What to do without `X_val`. "folds" grows a network in each fold and one on all rows; the
        held-out rows choose only the depth and calibrate. "holdout" is the paper's recipe on the
        last split of `cv`.
    average : bool
        With "folds": average the networks. False keeps one, which has far fewer features.
    top_features : "auto", int or None
        Pair only this many features, shortlisted inside each fold; None searches every pair, in a
        time that grows with the square of the width. "auto" is 500 for linear neurons on folds,
        and otherwise None.
    max_reuse : int or None
        With "folds": a feature already in this many first-layer survivors yields to others.
    class_weight : dict or "balanced", optional
    cv : int, splitter or list of splits, optional
        5 folds by default; 4 for "holdout".
    n_jobs : int, optional
        Threads that search the pairs.
    random_state : int or None

    Attributes
    ----------
    layers_ : DataFrame
        For each layer, its neurons, its survivors and its validation error.
    selected_features_ : array of str
        The features that reach the output.
    feature_importances_ : array
        Each feature's spread times the model's typical slope in it, as shares.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 50))
    >>> y = X[:, 7] > X[:, 30]
    >>> model = GMDHClassifier(max_layers=1).fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:])
    >>> model.selected_features_.tolist()
    ['x7', 'x30']
    """


@dataclass(repr=False, eq=False, kw_only=True)
class GMDHRegressor(_GMDH, GMDHRegressorBase):
    """GMDH for a numeric outcome, with the arguments of `GMDHClassifier` but `class_weight`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 50))
    >>> print(GMDHRegressor().fit(X, 1 + 2 * X[:, 7] - 3 * X[:, 30]).formula())
    y = 1 - 3 * x30 + 2 * x7
    """
