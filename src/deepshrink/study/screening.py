"""A cohort as one standardised matrix, and the order in which a sparse model takes its columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from deepshrink.preprocessing.preparation import Preparation, fit_preparation
from deepshrink.preprocessing.scaling import CLIP, Scaling, fit_scaling
from deepshrink.solvers.linear_path import LinearProblem, entry_orders
from deepshrink.solvers.links import output_targets
from deepshrink.study.cohort import Cohort


@dataclass(frozen=True)
class Screen:
    preparation: Preparation
    scaling: Scaling
    X: Any  # the prepared columns that vary; `Shifted` where they are mostly zero
    targets: np.ndarray  # standardised; a column for each class, or one

    @property
    def sources(self) -> np.ndarray:
        """For each column of X, its position in the raw table."""
        return self.preparation.sources[self.scaling.columns]

    @cached_property
    def associations(self) -> np.ndarray:
        """Columns by targets: their correlations."""
        return self.X.T @ self.targets.astype(np.float32) / len(self.X)

    @property
    def strengths(self) -> np.ndarray:
        return np.abs(self.associations).max(axis=1)

    def first_selected(
        self, count: int, folds: list[np.ndarray], l1_ratio: float = 1.0
    ) -> list[np.ndarray]:
        """For each fold's row weights, up to `count` columns as they enter an elastic net."""
        problem = LinearProblem(self.X, output_targets(self.targets), folds[0], l1_ratio=l1_ratio)
        return entry_orders(problem, folds, count, np.geomspace(1, 0.02, 30)[1:], tol=1e-4)


def screen(cohort: Cohort, zeros: str | None) -> Screen:
    preparation = fit_preparation(cohort.columns, cohort.kind, zeros=zeros)
    prepared = preparation(cohort.columns)
    scaling = fit_scaling(prepared, np.ones(len(cohort.y)), CLIP)
    targets = cohort.targets - cohort.targets.mean(axis=0)
    targets /= np.maximum(targets.std(axis=0), 1e-300)
    return Screen(preparation, scaling, scaling.sparse(prepared, np.float32), targets)


def best_features(cohort: Cohort, count: int, zeros: str | None) -> np.ndarray:
    """Up to `count` raw columns, best first: as a lasso takes them, then by correlation."""
    seen = screen(cohort, zeros)
    (taken,) = seen.first_selected(count, [np.ones(len(cohort.y))])
    order = np.concatenate([taken, np.argsort(-seen.strengths, kind="stable")])
    if cohort.kind != "other" and len(order):
        # A panel of parts is read as ratios, in which parts that all rise together would cancel.
        opposed = order[seen.associations[order] @ seen.associations[order[0]] < 0]
        order = np.concatenate([order[:1], opposed[:1], order[1:]])
    sources = seen.sources[order]
    firsts = np.sort(np.unique(sources, return_index=True)[1])
    return sources[firsts[:count]] if len(sources) else seen.preparation.sources[:1]
