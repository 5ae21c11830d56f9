"""Fit one candidate, with its preprocessing, to some of a cohort's rows."""

from copy import copy
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from deepshrink.base import Estimator
from deepshrink.preprocessing.columns import Columns
from deepshrink.preprocessing.preparation import Preparation, fit_preparation
from deepshrink.splits import Splitter
from deepshrink.study.candidates import Candidate
from deepshrink.study.cohort import Cohort
from deepshrink.study.recalibration import LEVEL, Recalibration
from deepshrink.study.settings import Settings


@dataclass(frozen=True)
class Prediction:
    values: np.ndarray  # rows by outputs: each class's probability, or the one predicted number
    labels: np.ndarray | None = None  # the classes decided on, which costs or a threshold can move
    ranges: np.ndarray | None = None  # whether each class is in the set; or low and high

    @property
    def decided(self) -> np.ndarray:
        return self.values.argmax(axis=1) if self.labels is None else self.labels

    def coverage(self, y: np.ndarray) -> float | None:
        """The share of outcomes in their set or interval, among the rows that have one."""
        if self.ranges is None:
            return None
        if self.values.shape[1] > 1:
            inside = self.ranges[np.arange(len(y)), y] > 0
        else:
            inside = (self.ranges[:, 0] <= y) & (y <= self.ranges[:, 1])
        return float(inside[~np.isnan(self.ranges[:, 0])].mean())

    def with_ranges_of(self, other: "Prediction") -> "Prediction":
        """Another model's sets or intervals, widened to hold these predictions."""
        if other.ranges is None:
            return replace(self, ranges=None)
        if self.values.shape[1] > 1:
            ranges = np.maximum(other.ranges, np.eye(self.values.shape[1])[self.decided])
        else:
            ranges = np.sort(np.hstack([other.ranges, self.values]), axis=1)[:, [0, -1]]
        return replace(self, ranges=ranges)

    def recalibrated(self, recalibration: Recalibration | None) -> "Prediction":
        """Decisions follow the new probabilities, except where the estimator overruled its own."""
        if recalibration is None:
            return self
        values = recalibration.values(self.values)
        labels = self.labels
        if labels is not None:
            labels = np.where(labels == self.values.argmax(axis=1), values.argmax(axis=1), labels)
        found = Prediction(values, labels)
        ranges = None if self.ranges is None else recalibration.ranges(values, found.decided)
        return replace(found, ranges=ranges)

    def shifted(self, offsets: np.ndarray) -> "Prediction":
        if not offsets.any():
            return self
        ranges = None if self.ranges is None else self.ranges + offsets[:, None]
        return Prediction(self.values + offsets[:, None], None, ranges)


@dataclass(frozen=True)
class Fit:
    preparation: Preparation
    estimator: Any
    n_classes: int
    recalibration: Recalibration | None = None

    def predict(self, columns: Columns) -> np.ndarray:
        """Rows by outputs, as `Prediction.values`."""
        values = self._values(self.preparation(columns))
        return self.recalibration.values(values) if self.recalibration else values

    def prediction(self, columns: Columns) -> Prediction:
        """With the estimator's own decisions, and its sets or intervals where it has them."""
        return self._prediction(self._prepared(columns))

    def with_members(self, columns: Columns) -> tuple[Prediction, dict[str, Prediction]]:
        """The prediction, and for a blend, each member's."""
        X = self._prepared(columns)
        members = self.estimator.member_predictions(X) if self.preparation.view == "raw" else {}
        alone = {name: Prediction(self._for_all_classes(own)) for name, own in members.items()}
        return self._prediction(X), alone

    def _prepared(self, columns: Columns) -> Any:
        is_blend = self.preparation.view == "raw"
        return self.estimator._viewed(columns) if is_blend else self.preparation(columns)

    def _prediction(self, X: Any) -> Prediction:
        estimator, values, labels, ranges = self.estimator, self._values(X), None, None
        if self.n_classes:
            labels = np.asarray(estimator.predict(X), dtype=np.intp)
            if hasattr(estimator, "predict_set"):
                ranges = self._for_all_classes(estimator.predict_set(X, LEVEL))
        elif hasattr(estimator, "predict_interval"):
            ranges = np.asarray(estimator.predict_interval(X, LEVEL), dtype=np.float64)
        elif "return_std" in signature(estimator.predict).parameters:
            spread = estimator.predict(X, return_std=True)[1]
            ranges = values + np.outer(spread, ndtri([(1 - LEVEL) / 2, (1 + LEVEL) / 2]))
        return Prediction(values, labels, ranges).recalibrated(self.recalibration)

    def _values(self, X: Any) -> np.ndarray:
        method = self.estimator.predict_proba if self.n_classes else self.estimator.predict
        return self._for_all_classes(method(X))

    def _for_all_classes(self, outputs: Any) -> np.ndarray:
        """A rare class may have been absent from the training rows."""
        if not self.n_classes:
            return np.asarray(outputs, dtype=np.float64).reshape(-1, 1)
        padded = np.zeros((len(outputs), self.n_classes))
        padded[:, self.estimator.classes_] = outputs
        return padded

    def named_estimator(self, names: np.ndarray, classes: list[str]) -> Any:
        """The estimator, speaking of the user's features and classes instead of their numbers."""
        estimator = copy(self.estimator)
        if isinstance(estimator, Estimator):
            estimator.feature_names_in_ = self.preparation.output_names(names)
            if classes:
                estimator.classes_ = np.array(classes, dtype=object)[estimator.classes_]
        return estimator

    def is_part(self, is_text: np.ndarray) -> np.ndarray:
        """Which of the raw table's columns are counts or proportions."""
        found = np.zeros(len(is_text), dtype=bool)
        if composition := self.preparation.composition:
            found[np.flatnonzero(~is_text)[composition.parts]] = True
        return found

    def importances(self, n_features: int) -> np.ndarray:
        """Of the raw table's columns; zeros for an estimator that gives none."""
        sources = self.preparation.sources
        given = getattr(self.estimator, "feature_importances_", np.zeros(len(sources)))
        return np.bincount(sources, given, n_features)


class Fitter:
    """Fits candidates to one cohort. Those that take the same view share its preparation."""

    def __init__(self, cohort: Cohort, settings: Settings, keep_members: bool = False) -> None:
        self.cohort, self.settings, self.keep_members = cohort, settings, keep_members
        self.prepared: dict[str, tuple[Preparation, Any]] = {}

    def __call__(self, candidate: Candidate) -> Fit:
        cohort, view = self.cohort, candidate.view
        zeros = None if cohort.kind == "other" else self.settings.zeros
        if view not in self.prepared:
            preparation = fit_preparation(cohort.columns, cohort.kind, view, zeros)
            self.prepared[view] = preparation, preparation(cohort.columns)
        preparation, X = self.prepared[view]
        estimator = clone(candidate.estimator)
        if view == "raw":
            given = estimator.get_params(deep=False)
            found = {"kind": cohort.kind, "zeros": zeros}
            estimator.set_params(**{name: found[name] for name in found if given[name] is None})
            if self.keep_members:
                estimator.set_params(prune=False)
        _fit_estimator(estimator, X, cohort, self.settings.random_state)
        return Fit(preparation, estimator, len(cohort.classes))


def _fit_estimator(estimator: Any, X: Any, cohort: Cohort, seed: int) -> Any:
    """Hands it the study's seed, and inner folds that respect the cohort's groups and time."""
    arguments, groups = estimator.get_params(deep=False), cohort.groups
    if arguments.get("random_state", 1) in (None, 0):
        estimator.set_params(random_state=seed)
    if cohort.times is not None:
        if "cv" in arguments:
            estimator.set_params(cv=Splitter("forward"))
        if groups is None:
            groups = pd.factorize(cohort.times)[0]  # rows of one moment stay together
        if groups.max() == 0:
            groups = None
    y = cohort.y if cohort.classes else cohort.targets[:, 0]
    extra = {"groups": groups} if has_fit_parameter(estimator, "groups") else {}
    return estimator.fit(X, y, **extra)
