"""The fitted pieces whose scores add up to a blend's, and the trial that each member hands in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deepshrink.auto.views import Viewed
from deepshrink.base import Outcome
from deepshrink.nets.network import Stack
from deepshrink.preprocessing.scaling import as_dense
from deepshrink.solvers.linear_path import LinearFit
from deepshrink.solvers.links import output_targets
from deepshrink.splits import Split, held_out_scores
from deepshrink.trees.engine import Forest


@dataclass(frozen=True)
class LinearPart:
    view: str
    fit: LinearFit

    def scores(self, viewed: Viewed) -> np.ndarray:
        return self.fit.scores(viewed[self.view])


@dataclass(frozen=True)
class KernelPart:
    """A Gaussian kernel on the main view. It keeps the training rows, which the folds share."""

    rows: np.ndarray
    squares: np.ndarray  # of the training rows' weighted lengths
    relevance: np.ndarray
    width: float
    duals: np.ndarray
    intercepts: np.ndarray

    def scores(self, viewed: Viewed) -> np.ndarray:
        X = as_dense(viewed["main"])
        weighted = X * self.relevance
        distances = (weighted * X).sum(axis=1)[:, None] + self.squares - 2 * weighted @ self.rows.T
        return np.exp(-distances / self.width) @ self.duals + self.intercepts


@dataclass(frozen=True)
class NetPart:
    network: Stack
    columns: np.ndarray

    def scores(self, viewed: Viewed) -> np.ndarray:
        return self.network.forward(as_dense(viewed["main"][:, self.columns]).T)[-1][0].T


@dataclass(frozen=True)
class ForestPart:
    forests: list[Forest]  # side by side, their outputs are the score columns
    start: np.ndarray
    factor: float

    def scores(self, viewed: Viewed) -> np.ndarray:
        outputs = [output_targets(forest.predict(viewed["trees"])) for forest in self.forests]
        return self.factor * (np.hstack(outputs) + self.start)


@dataclass(frozen=True)
class EstimatorPart:
    estimator: Any
    view: str
    n_classes: int
    factor: float

    def scores(self, viewed: Viewed) -> np.ndarray:
        X = viewed.plain(self.view)
        if not self.n_classes:
            return self.factor * self.estimator.predict(X)[:, None]
        shares = np.zeros((X.shape[0], self.n_classes))
        shares[:, self.estimator.classes_] = self.estimator.predict_proba(X)
        logs = np.log(shares + 0.01)
        return self.factor * output_targets(logs - logs.mean(axis=1, keepdims=True))


Part = LinearPart | KernelPart | NetPart | ForestPart | EstimatorPart


@dataclass(frozen=True)
class Trial:
    """A member's settings, each fitted to every fold and, as a last fold, to all rows.

    `keep(fold, factors)` gives the parts whose scores sum to that fold's settings times `factors`.
    `importances(factors)` is for the raw table's columns, in any unit.
    """

    held_out: np.ndarray  # settings by tested rows by score columns
    keep: Callable[[int, np.ndarray], list[Part]]
    importances: Callable[[np.ndarray], np.ndarray]


class Bench:
    """What the members share: the views, the folds, and whatever one of them has computed."""

    def __init__(
        self, viewed: Viewed, outcome: Outcome, splits: list[Split], cv: Any, device: str
    ) -> None:
        self.viewed, self.outcome, self.splits = viewed, outcome, splits
        self.cv, self.device = cv, device
        self.folds = outcome.fold_weights(splits)
        self.targets = output_targets(outcome.centred_targets)
        self.shape = viewed["main"].shape
        self._shared: dict[Any, Any] = {}

    def once(self, key: Any, compute: Callable[[], Any]) -> Any:
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    def covariances(self, view: str, fold: int) -> np.ndarray:
        """The size of each column's covariance with the outcome in a fold, over the greatest."""

        def of_every_fold() -> np.ndarray:
            means = self.folds @ self.targets / self.folds.sum(axis=1, keepdims=True)
            centred = self.folds[:, None] * (self.targets - means[:, None]).mT
            products = np.vstack(centred, dtype=np.float32) @ self.viewed[view]
            sizes = np.linalg.norm(products.reshape(*centred.shape[:2], -1), axis=1)
            return sizes / sizes.max(axis=1, keepdims=True, initial=1e-30)

        return self.once(("covariances", view), of_every_fold)[fold]

    def credit(self, view: str, importances: np.ndarray) -> np.ndarray:
        """A view's importances, as those of the raw table's columns."""
        n_features = self.viewed.columns.shape[1]
        return np.bincount(self.viewed.views.sources(view), importances, n_features).astype(float)


def one_setting(
    bench: Bench, parts: list[ForestPart] | list[EstimatorPart], importances: np.ndarray
) -> Trial:
    """The trial of a member that has nothing to tune, from its part for each fold."""
    scores = [part.scores(bench.viewed) for part in parts[:-1]]
    return Trial(
        held_out_scores(scores, bench.splits)[None],
        lambda fold, factors: [replace(parts[fold], factor=float(factors[0]))],
        lambda factors: importances,
    )
