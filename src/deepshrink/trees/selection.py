"""Choose among trees or forests by a penalised regression of the outcome on their outputs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.base import Outcome
from deepshrink.errors import InputError, check_choice
from deepshrink.panels import Chart
from deepshrink.solvers.group_path import group_lasso_path, group_strengths
from deepshrink.solvers.linear_path import LinearFit, LinearProblem, condensed, elastic_net_path
from deepshrink.splits import Split

SHRINKAGES = (None, "lasso", "elasticnet", "group_lasso", "adaptive_lasso")

_N_STRENGTHS = 16
_SPAN = 1e-3
_RIDGE = 0.1  # of the outcome's variance, for the first stage of the adaptive lasso


@dataclass(frozen=True)
class Selection:
    """The answer is `offset + weights @ outputs[kept]`."""

    kept: np.ndarray
    weights: np.ndarray
    offset: float
    n_candidates: int
    path: dict[str, np.ndarray]  # each strength tried, its held-out loss and how many it keeps

    @classmethod
    def of_all(cls, n_candidates: int) -> "Selection":
        weights = np.full(n_candidates, 1 / n_candidates)
        return cls(np.arange(n_candidates), weights, 0.0, n_candidates, {})

    def combine(self, kept_outputs: Any) -> np.ndarray:
        terms = (weight * own for weight, own in zip(self.weights, kept_outputs, strict=True))
        return self.offset + np.asarray(sum(terms))

    def charts(self, members: str) -> list[Chart]:
        if not self.path:
            return []
        data = pd.DataFrame(
            {f"{members.title()} kept": self.path["kept"], "Error": self.path["loss"]}
        )
        caption = (
            f"A weaker penalty keeps more {members}. The error on rows that took no part in the "
            f"choice led to keeping {len(self.kept):,} of {self.n_candidates:,}."
        )
        return [Chart(f"Choosing the {members}", caption, data, "Held-out squared error", "points")]


@dataclass(frozen=True)
class Selector:
    """A penalty, and how the members that it keeps are combined: by their "mean" or "weights"."""

    shrinkage: str | None
    l1_ratio: float = 0.5
    combine: str = "mean"
    most_kept: float = 1.0  # a share of the members; past it, the largest coefficients stay

    def __post_init__(self) -> None:
        check_choice("shrinkage", self.shrinkage, SHRINKAGES)
        check_choice("combine", self.combine, ("mean", "weights"))
        if not (isinstance(self.l1_ratio, int | float) and 0 < self.l1_ratio <= 1):
            raise InputError(f"l1_ratio must be above 0 and at most 1; got {self.l1_ratio!r}.")

    def select(
        self, outputs: np.ndarray, outcome: Outcome, splits: list[Split], blocks: np.ndarray
    ) -> Selection:
        """Tune the strength on `splits`, by the loss of the combination that it leads to.

        `outputs` is members by rows by outputs, all held out. `blocks` numbers each member's
        group, for the group lasso. If the penalty keeps nothing, all are kept.
        """
        if self.shrinkage is None:
            return Selection.of_all(len(outputs))
        problem, centre = _stack(outputs, outcome)
        strengths = self._strengths(problem, blocks)
        fits = list(self._path(problem, blocks, strengths))
        useful = np.array([len(fit.columns) > 0 for fit in fits])
        if not useful.any():
            return Selection.of_all(len(outputs))
        losses = self._held_out_losses(problem, blocks, strengths, splits, outcome)[useful]
        fits = [self._combination(fit, outcome, len(outputs)) for fit in compress(fits, useful)]
        best = fits[losses.argmin()]
        weights, offset = best.coef[:, 0], 0.0
        if not outcome.n_classes:
            offset = outcome.scale * best.intercepts[0] + centre[0] * (1 - weights.sum())
        path = {
            "strength": strengths[useful],
            "loss": losses * (2 if outcome.n_classes == 2 else outcome.scale**2),
            "kept": np.array([len(fit.columns) for fit in fits]),
        }
        return Selection(best.columns, weights, float(offset), len(outputs), path)

    def _held_out_losses(
        self,
        problem: LinearProblem,
        blocks: np.ndarray,
        strengths: np.ndarray,
        splits: list[Split],
        outcome: Outcome,
    ) -> np.ndarray:
        n_rows, (n_cases, n_members) = len(outcome.y), problem.X.shape
        losses, tested = np.zeros(len(strengths)), 1e-300
        for split in splits:
            train, test = (outcome.weights * np.bincount(rows, minlength=n_rows) for rows in split)
            if not (train.any() and test.any()):
                continue
            tested += test.sum()
            train, test = np.repeat([train, test], n_cases // n_rows, axis=1)
            path = self._path(replace(problem, weights=train), blocks, strengths)
            fits = [self._combination(fit, outcome, n_members) for fit in path]
            coef, cases = np.hstack([fit.dense_coef(n_members) for fit in fits]), test > 0
            combined = (problem.X @ coef)[cases] + np.hstack([fit.intercepts for fit in fits])
            losses += test[cases] @ (combined - problem.targets[cases]) ** 2
        return losses / tested

    def _penalised(self, problem: LinearProblem) -> LinearProblem:
        if self.shrinkage == "elasticnet":
            return replace(problem, l1_ratio=self.l1_ratio)
        if self.shrinkage == "adaptive_lasso":
            return replace(problem, penalty_factors=adaptive_factors(problem, _RIDGE))
        return problem

    def _strengths(self, problem: LinearProblem, blocks: np.ndarray) -> np.ndarray:
        if self.shrinkage == "group_lasso":
            return group_strengths(problem, blocks, _N_STRENGTHS + 1, _SPAN)[1:]
        return self._penalised(problem).strengths(_N_STRENGTHS + 1, _SPAN)[1:]

    def _path(
        self, problem: LinearProblem, blocks: np.ndarray, strengths: np.ndarray
    ) -> Iterator[LinearFit]:
        small, means = condensed(problem)
        if self.shrinkage == "group_lasso":
            fits = group_lasso_path(small, blocks, strengths, tol=1e-4)
        else:
            fits = elastic_net_path(self._penalised(small), strengths, tol=1e-7)
        for fit in fits:
            yield replace(fit, intercepts=means[-1] - means[fit.columns] @ fit.coef)

    def _combination(self, fit: LinearFit, outcome: Outcome, n_members: int) -> LinearFit:
        """Weights for classes sum to 1, so that the answer is still a probability."""
        as_fitted = self.combine == "weights" and not outcome.n_classes
        if not len(fit.columns):
            everyone = Selection.of_all(n_members)
            return (
                fit
                if as_fitted
                else LinearFit(everyone.kept, everyone.weights[:, None], np.zeros(1))
            )
        room = max(1, int(self.most_kept * n_members))
        largest = np.sort(np.argsort(-fit.coef[:, 0], kind="stable")[:room])
        coef = fit.coef[largest] if self.combine == "weights" else np.ones((len(largest), 1))
        if as_fitted:
            return LinearFit(
                fit.columns[largest], coef * (fit.coef.sum() / coef.sum()), fit.intercepts
            )
        return LinearFit(fit.columns[largest], coef / coef.sum(), np.zeros(1))


def adaptive_factors(problem: LinearProblem, ridge: float) -> np.ndarray:
    """One over the size of each ridge coefficient (Zou, 2006)."""
    centred = problem.X - problem.intercept * (problem.shares @ problem.X)
    weighted = centred.T * problem.shares
    gram = weighted @ centred + ridge * np.eye(centred.shape[1])
    return 1 / np.maximum(np.abs(np.linalg.solve(gram, weighted @ problem.targets[:, 0])), 1e-12)


def _stack(outputs: np.ndarray, outcome: Outcome) -> tuple[LinearProblem, np.ndarray]:
    """One case for each row and class, less the outcome's mean: a penalised Brier score."""
    own = slice(1 if outcome.n_classes == 2 else 0, None)
    targets = outcome.targets[:, own]
    centre = np.average(targets, axis=0, weights=outcome.weights)
    X = (outputs[:, :, own] - centre).reshape(len(outputs), -1).T
    X /= outcome.scale
    problem = LinearProblem(
        X,
        (targets - centre).reshape(-1, 1) / outcome.scale,
        np.repeat(outcome.weights, targets.shape[1]),
        positive=True,
        intercept=not outcome.n_classes,
    )
    return problem, centre


def held_out_loss(outputs: np.ndarray, outcome: Outcome) -> float:
    """The mean squared error; for classes, the Brier score."""
    squares = np.square(outputs - outcome.targets).sum(axis=1)
    return float(np.average(squares, weights=outcome.weights))
