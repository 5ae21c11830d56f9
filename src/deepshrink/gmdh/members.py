"""The ensemble's base models: which they are, and their fits to all rows and to folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from deepshrink.base import Estimator
from deepshrink.compiled import in_threads
from deepshrink.errors import InputError, listing
from deepshrink.gmdh import base_models
from deepshrink.gmdh.sample import Sample
from deepshrink.linear import ElasticNetClassifier, ElasticNetRegressor
from deepshrink.nets.penalized import PenalizedNetClassifier, PenalizedNetRegressor
from deepshrink.solvers.links import output_targets
from deepshrink.splits import Split
from deepshrink.trees.pruned_forest import PrunedForestClassifier, PrunedForestRegressor

_MANY_ROWS = 5000
_MANY_CELLS = 10**7
_ENOUGH_HELD_OUT = 250  # rows of each class, to weigh a handful of models


@dataclass(frozen=True)
class Member:
    """A fitted base model. Rows that are all of one outcome give no model, but that outcome."""

    model: Any
    constant: np.ndarray  # the mean of each target column

    def __call__(self, X: Any) -> np.ndarray:
        """Outputs by rows."""
        predicted = np.tile(self.constant, (X.shape[0], 1))
        if self.model is not None and len(self.constant) == 1:
            predicted[:, 0] = np.ravel(self.model.predict(X))
        elif self.model is not None:
            predicted[:, self.model.classes_] = self.model.predict_proba(X)
        if not np.isfinite(predicted).all():
            raise InputError(
                f"{type(self.model).__name__} predicted values that are not finite. "
                "Mend it, or leave it out of estimators."
            )
        return output_targets(predicted).T


def default_models(shape: tuple[int, int], classifying: bool, seed: int) -> dict[str, Any]:
    """The paper's five kinds, set up for the table's shape."""
    n_rows, n_columns = shape
    n_trees = 200 if n_rows < _MANY_ROWS and n_rows * n_columns < _MANY_CELLS else 80
    min_leaf = 1 if n_rows < _MANY_ROWS else 5
    forest = {"n_estimators": n_trees, "min_samples_leaf": min_leaf, "shrinkage": None}
    if classifying:
        models = [
            base_models.SupportVectorClassifier(),
            PrunedForestClassifier().set_params(**forest),
            base_models.NaiveBayesClassifier(),
            ElasticNetClassifier(),
            PenalizedNetClassifier(),
        ]
    else:
        tried = int(np.clip(n_columns / 3, 1, 3 * np.sqrt(n_columns)))
        models = [
            base_models.SupportVectorRegressor(),
            PrunedForestRegressor(max_features=tried).set_params(**forest),
            base_models.NaiveBayesRegressor(),
            ElasticNetRegressor(),
            PenalizedNetRegressor(),
        ]
    names = ["svm", "forest", "naive_bayes", "elastic_net", "net"]
    return {n: m.set_params(random_state=seed) for n, m in zip(names, models, strict=True)}


def named_models(estimators: Any, classifying: bool) -> dict[str, Any]:
    """The user's `estimators`, checked, under distinct names."""
    given = estimators.items() if isinstance(estimators, dict) else estimators
    if not hasattr(given, "__len__") or hasattr(given, "fit") or len(given) < 2:
        raise InputError("estimators must be a list of two or more models to assemble.")
    models: dict[str, Any] = {}
    method = "predict_proba" if classifying else "predict"
    for entry in given:
        name, model = entry if isinstance(entry, tuple | list) else (type(entry).__name__, entry)
        if not hasattr(model, "fit") or not hasattr(model, method):
            raise InputError(
                f"The base model {listing([name])} lacks fit or {method}. Give one with both."
            )
        models[f"{name}_{len(models) + 1}" if name in models else str(name)] = model
    return models


def fit_members(models: dict[str, Any], sample: Sample, n_jobs: int | None) -> dict[str, Member]:
    members = in_threads(lambda model: _fit_member(model, sample), models.values(), n_jobs)
    return dict(zip(models, members, strict=True))


def predictions(members: dict[str, Member], X: Any) -> np.ndarray:
    """[output, model, row]"""
    return np.stack([member(X) for member in members.values()], axis=1)


def cross_fit(
    models: dict[str, Any], sample: Sample, n_jobs: int | None
) -> tuple[Sample, np.ndarray]:
    """The rows that some split holds out, and their mean held-out `predictions`."""

    def predict_fold(split: Split) -> np.ndarray:
        train, test = split
        return predictions(fit_members(models, sample.take(train), n_jobs=1), sample.X[test])

    splits = _cross_splits(sample)
    folds = in_threads(predict_fold, splits, n_jobs)
    counts = np.zeros(len(sample.outcome.y))
    totals = np.zeros((*folds[0].shape[:2], len(counts)))
    for (_, test), predicted in zip(splits, folds, strict=True):
        totals[:, :, test] += predicted
        counts[test] += 1
    tested = np.flatnonzero(counts)
    seen = sample if len(tested) == len(counts) else sample.take(tested)
    return seen, totals[:, :, tested] / counts[tested]


def _cross_splits(sample: Sample) -> list[Split]:
    """The splits of `cv`. Without one, a large table gets fewer."""
    n_rows, n_columns = sample.X.shape
    splits = sample.splits(5 if n_rows * n_columns < _MANY_CELLS else 3)
    if sample.cv is not None:
        return splits
    outcome = sample.outcome
    rarest = np.bincount(outcome.y).min() / n_rows if outcome.n_classes else 0.5
    n_held_out = np.cumsum([len(test) for _, test in splits])
    return splits[: np.searchsorted(rarest * n_held_out, _ENOUGH_HELD_OUT) + 1]


def _fit_member(model: Any, sample: Sample) -> Member:
    outcome = sample.outcome
    constant = outcome.weights @ outcome.targets / outcome.weights.sum()
    if np.ptp(outcome.y[outcome.weights > 0]) == 0:
        return Member(None, constant)
    model, extra = clone(model), {}
    if isinstance(model, Estimator) and getattr(model, "cv", True) is None:
        model.set_params(cv=sample.cv)
    if outcome.groups is not None and has_fit_parameter(model, "groups"):
        extra["groups"] = outcome.groups
    if np.ptp(outcome.weights) > 0:
        if not has_fit_parameter(model, "sample_weight"):
            raise InputError(
                f"{type(model).__name__} takes no sample_weight. Leave it out of estimators, "
                "or fit without sample and class weights."
            )
        extra["sample_weight"] = outcome.weights
    model.fit(sample.X, outcome.y, **extra)
    return Member(model, constant)
