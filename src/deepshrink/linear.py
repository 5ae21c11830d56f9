"""The linear baseline: an elastic net whose strength is tuned by inner cross-validation."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from deepshrink.base import Classifier, Estimator, Outcome, Regressor, check_numbers
from deepshrink.errors import InputError
from deepshrink.panels import Chart, Panel
from deepshrink.preprocessing.scaling import fit_scaling
from deepshrink.solvers.linear_path import LinearFit, LinearProblem, elastic_net_paths
from deepshrink.solvers.links import mean_response, output_targets, probabilities
from deepshrink.splits import Split, held_out_scores, tested_rows

_SPAN = 1e-3


class _ElasticNet(Estimator):
    def __init__(self, l1_ratio: float = 0.5, *, cv: Any = None, random_state: Any = 0) -> None:
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Tune the strength on inner folds that keep `groups` whole, then fit all rows."""
        if not 0 <= self.l1_ratio <= 1:
            raise InputError(f"l1_ratio must be between 0 and 1; got {self.l1_ratio}.")
        X = check_numbers(self, X, fitting=True)
        outcome = self._check_outcome(X, y, groups, sample_weight)
        splits = outcome.splits(self.cv)
        scaling = fit_scaling(X, outcome.weights)
        self.target_scale_ = outcome.scale
        problem = LinearProblem(
            scaling.sparse(X, np.float32),
            output_targets(outcome.targets) / self.target_scale_,
            outcome.weights,
            classifying=bool(outcome.n_classes),
            l1_ratio=self.l1_ratio,
        )
        strengths, losses, stops = tune_strength(problem, outcome, splits)
        fit = stops[losses.argmin()][-1]
        self.strength_ = float(strengths[losses.argmin()])
        self.path_ = {"strength": strengths, "loss": losses * self.target_scale_**2}
        self.scaling_ = scaling.subset(fit.columns)
        self.fit_ = replace(fit, columns=np.arange(len(fit.columns)))
        return self

    @property
    def coef_(self) -> np.ndarray:
        """Outputs by features, for standardised features."""
        return self._on_input_columns(self.fit_).dense_coef(self.n_features_in_).T

    @property
    def feature_importances_(self) -> np.ndarray:
        """The sizes of `coef_`, which sum to 1."""
        sizes = np.linalg.norm(self.coef_, axis=0)
        return sizes / (sizes.sum() or 1.0)

    def panels(self) -> list[Panel]:
        """The held-out error along the penalty path."""
        path = pd.DataFrame({"Strength": self.path_["strength"], "Error": self.path_["loss"]})
        caption = (
            f"The error on held-out rows is least at a strength of {self.strength_:.3g}, "
            f"which keeps {len(self.fit_.columns):,} features."
        )
        return [Chart("Penalty path", caption, path, "Held-out squared error", log_x=True)]

    def _on_input_columns(self, fit: LinearFit) -> LinearFit:
        return replace(fit, columns=self.scaling_.columns, coef=fit.coef * self.target_scale_)

    def _scores(self, X: Any) -> np.ndarray:
        X = check_numbers(self, X, fitting=False)
        return self.fit_.scores(self.scaling_.sparse(X)) * self.target_scale_


class ElasticNetClassifier(_ElasticNet, Classifier):
    """Logistic or multinomial elastic net on standardised features: the `linear` baseline.

    Parameters
    ----------
    l1_ratio : float
        1 is the lasso and 0 is ridge.
    class_weight : dict or "balanced", optional
    cv : int, splitter or list of splits, optional
        The inner folds; 5 by default.
    random_state : int or None

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 100))
    >>> int(ElasticNetClassifier().fit(X, X[:, 7] > 0).feature_importances_.argmax())
    7
    """

    def __init__(
        self,
        l1_ratio: float = 0.5,
        *,
        class_weight: Any = None,
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.class_weight = class_weight
        super().__init__(l1_ratio, cv=cv, random_state=random_state)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows by `classes_`."""
        return probabilities(self._scores(X))


class ElasticNetRegressor(_ElasticNet, Regressor):
    """Least-squares elastic net: `ElasticNetClassifier` without `class_weight`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 100))
    >>> round(float(ElasticNetRegressor().fit(X, 2 * X[:, 7]).score(X, 2 * X[:, 7])), 2)
    1.0
    """

    def predict(self, X: Any) -> np.ndarray:
        """The expected outcome of each row."""
        return self._scores(X)[:, 0]


def tune_strength(
    problem: LinearProblem, outcome: Outcome, splits: list[Split], n_strengths: int = 30
) -> tuple[np.ndarray, np.ndarray, list[list[LinearFit]]]:
    """Strengths, strongest first; their held-out squared errors; and at each strength, the fit of
    each split and then of all rows. The path stops once it is well past the best.
    """
    strengths = problem.strengths(n_strengths, _SPAN)
    rows = tested_rows(splits)
    losses, stops = [], []
    for fits in elastic_net_paths(problem, outcome.fold_weights(splits), strengths):
        scores = held_out_scores([fit.scores(problem.X) for fit in fits[:-1]], splits)
        errors = np.square(mean_response(scores, problem.classifying) - problem.targets[rows])
        losses.append(np.average(errors.sum(axis=1), weights=problem.weights[rows] + 1e-100))
        stops.append(fits)
        if len(losses) > max(int(np.argmin(losses)) + n_strengths // 7, n_strengths // 3):
            break
    return strengths[: len(losses)], np.array(losses), stops
