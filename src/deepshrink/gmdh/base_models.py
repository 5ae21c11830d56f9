"""The support vector machine and naive Bayes of dce-GMDH. Their fitted state is arrays."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.svm import SVC, SVR

from deepshrink.base import Classifier, Estimator, Outcome, Regressor, check_numbers
from deepshrink.gmdh.moments import squared, standardised_sums
from deepshrink.gmdh.sample import Sample
from deepshrink.preprocessing.scaling import as_dense, fit_scaling
from deepshrink.solvers.calibration import fit_calibration
from deepshrink.solvers.links import output_targets
from deepshrink.splits import tested_rows

# A machine costs the square of its rows or more, so a taller table is sampled.
_MOST_SVM_ROWS = 3000
# It also keeps its rows. But with this many features the kernel is close to its tangent at the
# distance of unrelated rows, exp(-2) (1 + 2 a.b / p), and a linear machine keeps only weights.
_MOST_SVM_CELLS = 10**7
_TANGENT = 2 * np.exp(-2)
_CELLS_AT_ONCE = 2**22
_ROWS_AT_ONCE = 256
_LEAST_SD = 1e-3


class _BaseModel(Estimator):
    """Standardises, and predicts a bounded number of cells at a time."""

    def __init__(self, *, cv: Any = None, random_state: Any = 0) -> None:
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        X = check_numbers(self, X, fitting=True)
        outcome = self._check_outcome(X, y, groups, sample_weight)
        self.scaling_ = fit_scaling(X, outcome.weights)
        self.centre_ = 0.0 if outcome.n_classes else np.average(outcome.y, weights=outcome.weights)
        self.scale_ = outcome.scale
        self._fit(X, outcome)
        return self

    def _fit(self, X: Any, outcome: Outcome) -> None:
        raise NotImplementedError

    def _score_scaled(self, Z: Any) -> np.ndarray:
        raise NotImplementedError

    def _scores(self, X: Any) -> np.ndarray:
        X = check_numbers(self, X, fitting=False)
        height = max(1, min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // X.shape[1]))
        parts = (
            self.scaling_.sparse(X[top : top + height]) for top in range(0, X.shape[0], height)
        )
        return np.vstack([self._score_scaled(Z) for Z in parts]) * self.scale_ + self.centre_


class _SupportVectors(_BaseModel):
    """An RBF kernel with gamma = 1/p and C = 1. All machines and folds share one kernel matrix."""

    def _fit(self, X: Any, outcome: Outcome) -> None:
        rows = np.flatnonzero(outcome.weights)
        if len(rows) > _MOST_SVM_ROWS:
            rows = np.random.default_rng(outcome.seed).choice(rows, _MOST_SVM_ROWS, replace=False)
        sample = Sample(X, outcome, self.cv).take(rows)
        Z, outcome = self.scaling_.sparse(sample.X, np.float32), sample.outcome
        slope, is_linear = _TANGENT / max(Z.shape[1], 1), len(Z) * Z.shape[1] > _MOST_SVM_CELLS
        Z = Z if is_linear else as_dense(Z)
        kernel = slope * (Z @ Z.T).astype(np.float64) if is_linear else _rbf(Z, Z)
        targets = (output_targets(outcome.targets) - self.centre_) / self.scale_

        def fit_machines(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            own_kernel, weights = kernel[np.ix_(rows, rows)], outcome.weights[rows]
            return _fit_machines(own_kernel, targets[rows], weights, bool(outcome.n_classes))

        dual, self.intercepts_ = fit_machines(np.arange(len(Z)))
        if is_linear:
            self.support_vectors_, self.coef_ = None, slope * (Z.T @ dual.astype(np.float32))
        else:
            support = np.flatnonzero(dual.any(axis=1))
            self.support_vectors_, self.coef_ = Z[support], dual[support]
        if not outcome.n_classes:
            return
        splits, margins = sample.splits(), []
        for train, test in splits:
            dual, intercepts = fit_machines(train)
            margins.append(kernel[np.ix_(test, train)] @ dual + intercepts)
        tested = tested_rows(splits)
        self.calibration_ = fit_calibration(
            np.vstack(margins), outcome.y[tested], outcome.weights[tested]
        )

    def _score_scaled(self, Z: Any) -> np.ndarray:
        if self.support_vectors_ is not None:
            Z = _rbf(as_dense(Z), self.support_vectors_)
        return Z @ self.coef_ + self.intercepts_


class SupportVectorClassifier(_SupportVectors, Classifier):
    """One machine against the rest for each class, with Platt's probabilities from inner folds."""

    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return self.calibration_(scores)


class SupportVectorRegressor(_SupportVectors, Regressor):
    """Errors below a tenth of the outcome's standard deviation cost nothing."""

    def predict(self, X: Any) -> np.ndarray:
        return self._scores(X)[:, 0]


class NaiveBayesClassifier(_BaseModel, Classifier):
    """Within a class, the features are independent and normal."""

    def _fit(self, X: Any, outcome: Outcome) -> None:
        members = outcome.targets.T * outcome.weights
        totals = np.maximum(members.sum(axis=1, keepdims=True), 1e-300)
        shares = members / totals
        self.means_, squares = standardised_sums(self.scaling_, X, shares, shares)
        sizes = np.maximum(np.count_nonzero(members, axis=1, keepdims=True), 2)
        variances = (squares - self.means_**2) * sizes / (sizes - 1)
        self.precisions_ = 1 / np.maximum(variances, _LEAST_SD**2)
        constants = np.log(self.precisions_) - self.precisions_ * self.means_**2
        self.intercepts_ = np.log(totals[:, 0]) + constants.sum(axis=1) / 2

    def _score_scaled(self, Z: Any) -> np.ndarray:
        linear = Z @ (self.precisions_ * self.means_).T
        return linear - squared(Z) @ self.precisions_.T / 2 + self.intercepts_

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(self._scores(X), axis=1)


class NaiveBayesRegressor(_BaseModel, Regressor):
    """The posterior mean of a normal outcome, given which the features are independent and normal
    about a line in it."""

    def _fit(self, X: Any, outcome: Outcome) -> None:
        target = (outcome.y - self.centre_) / self.scale_
        factors = (target * outcome.weights / len(target))[None]
        (correlations,), _ = standardised_sums(self.scaling_, X, factors, factors[:0])
        evidence = correlations / np.maximum(1 - correlations**2, _LEAST_SD**2)
        self.coef_ = evidence / (1 + evidence @ correlations)

    def _score_scaled(self, Z: Any) -> np.ndarray:
        return Z @ self.coef_[:, None]

    def predict(self, X: Any) -> np.ndarray:
        return self._scores(X)[:, 0]


def _rbf(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """exp(-mean squared difference) between the rows of A and of B, summed in double precision."""
    exponents = np.zeros((len(A), len(B)))
    width = max(1, _CELLS_AT_ONCE // max(len(A), len(B)))
    for start in range(0, A.shape[1], width):
        a, b = (side[:, start : start + width].astype(np.float64) for side in (A, B))
        # Two more columns let one product give 2 a.b - a.a - b.b.
        a = np.c_[2 * a, -np.square(a).sum(axis=1), -np.ones(len(a))] / A.shape[1]
        exponents += a @ np.c_[b, np.ones(len(b)), np.square(b).sum(axis=1)].T
    return np.exp(exponents, out=exponents)


def _fit_machines(
    kernel: np.ndarray, targets: np.ndarray, weights: np.ndarray, classifying: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each column of `targets`: the dual coefficient of each row, and the intercept."""
    dual, intercepts = np.zeros(targets.shape), np.empty(targets.shape[1])
    for k, target in enumerate(targets.T):
        if np.ptp(target) == 0:
            intercepts[k] = 2 * target[0] - 1 if classifying else target[0]
            continue
        machine = (SVC if classifying else SVR)(kernel="precomputed").fit(kernel, target, weights)
        dual[machine.support_, k], intercepts[k] = machine.dual_coef_[0], machine.intercept_[0]
    return dual, intercepts
