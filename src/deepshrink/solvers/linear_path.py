"""Elastic-net paths for squared, logistic and multinomial loss, by coordinate descent.

With row weights scaled to sum to 1, each point of a path minimises

    loss + strength * sum_j factor_j * (l1_ratio * |b_j| + (1 - l1_ratio) * b_j**2 / 2)

where the loss is half the mean squared error, or the mean negative log-likelihood.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from deepshrink.compiled import REORDER_SUMS, kernel
from deepshrink.solvers.links import mean_response, null_scores

_MAX_NEWTON_STEPS = 200
_MAX_SWEEPS = 100_000
_LEAST_CURVATURE = 1e-4
_LEAST_NEWCOMERS = 50
_TALL = 10  # rows for each column; descent passes over the rows many times, so they are condensed


@dataclass(frozen=True)
class LinearProblem:
    """`targets` is rows by outputs, as `links.output_targets` gives it. Rows of zero weight are
    ignored, so folds can share one X. X is best column-major, and may be sparse or shifted."""

    X: Any
    targets: np.ndarray
    weights: np.ndarray
    classifying: bool = False
    l1_ratio: float = 1.0
    penalty_factors: np.ndarray | None = None
    positive: bool = False
    intercept: bool = True

    @property
    def shares(self) -> np.ndarray:
        return self.weights / self.weights.sum()

    @property
    def factors(self) -> np.ndarray:
        return np.ones(self.X.shape[1]) if self.penalty_factors is None else self.penalty_factors

    def null_intercepts(self) -> np.ndarray:
        if not self.intercept:
            return np.zeros(self.targets.shape[1])
        return null_scores(self.targets, self.weights, self.classifying)

    def pull(self, scores: np.ndarray) -> np.ndarray:
        """How hard the loss pulls each feature away from zero, per unit of penalty factor."""
        return self.pulls(self.residuals(scores)[None])[0]

    def residuals(self, scores: np.ndarray) -> np.ndarray:
        """Weighted, as outputs by rows."""
        return self.shares * (self.targets - mean_response(scores, self.classifying)).T

    def pulls(self, residuals: np.ndarray) -> np.ndarray:
        """`pull` for each of a batch of residuals."""
        flat = residuals.reshape(-1, residuals.shape[-1]).astype(self.X.dtype)
        slopes = (flat @ self.X).reshape(*residuals.shape[:2], self.X.shape[1])
        return (slopes if self.positive else np.abs(slopes)).max(axis=1) / self.factors

    def block(self, columns: Any, rows: np.ndarray) -> np.ndarray:
        """Dense float64, as columns by rows."""
        block = self.X.T[columns]
        block = block if isinstance(block, np.ndarray) else block.toarray()
        return block.take(rows, axis=1).astype(np.float64, copy=False)

    def strengths(self, count: int = 30, span: float = 1e-2) -> np.ndarray:
        """Log-spaced, from the least strength that zeroes everything down to `span` of it."""
        pull = self.pull(self.null_intercepts()[None, :])
        return self.zeroing_strength(pull) * np.geomspace(1, span, count)

    def zeroing_strength(self, pull: np.ndarray) -> float:
        return max(pull.max(initial=0) / max(self.l1_ratio, 1e-3), 1e-12)


@dataclass(frozen=True)
class LinearFit:
    columns: np.ndarray  # the features with a coefficient other than zero
    coef: np.ndarray  # those features by outputs
    intercepts: np.ndarray

    def scores(self, X: Any) -> np.ndarray:
        return X[:, self.columns] @ self.coef + self.intercepts

    def dense_coef(self, n_features: int) -> np.ndarray:
        coef = np.zeros((n_features, len(self.intercepts)))
        coef[self.columns] = self.coef
        return coef


def elastic_net_path(
    problem: LinearProblem, strengths: Iterable[float], tol: float = 1e-5
) -> Iterator[LinearFit]:
    """Yield the fit at each strength, strongest first, so that a caller may stop early.

    A fit has converged when no coordinate step gains more than about `tol` of the targets'
    variance.
    """
    return (fits[0] for fits in elastic_net_paths(problem, [problem.weights], strengths, tol))


def elastic_net_paths(
    problem: LinearProblem,
    folds: Iterable[np.ndarray],
    strengths: Iterable[float],
    tol: float = 1e-5,
) -> Iterator[list[LinearFit]]:
    """A path for each fold's row weights, in step, so that one pass over X serves them all."""
    walks = _start(problem, folds, tol)
    for strength in strengths:
        yield _advance(dict.fromkeys(walks, strength))


def entry_orders(
    problem: LinearProblem, folds: Iterable[np.ndarray], count: int, shares: np.ndarray, tol: float
) -> list[np.ndarray]:
    """For each fold's row weights, the first `count` columns to enter its path, the larger first
    among those that enter together. `shares` are of the strength that keeps that fold empty."""
    walks = _start(problem, folds, tol)
    largest = {walk: problem.zeroing_strength(walk.pull) for walk in walks}
    entered: dict[_Walk, dict[int, None]] = {walk: {} for walk in walks}
    for share in shares:
        going = {walk: share * largest[walk] for walk in walks if len(entered[walk]) < count}
        for walk, fit in zip(going, _advance(going), strict=True):
            order = np.argsort(-np.abs(fit.coef).max(axis=1), kind="stable")
            entered[walk] |= dict.fromkeys(fit.columns[order].tolist())
    return [np.array(list(own)[:count], dtype=np.intp) for own in entered.values()]


def condensed(problem: LinearProblem) -> tuple[LinearProblem, np.ndarray]:
    """The same least squares, of one output, with no intercept and at most a row for each column;
    and the means taken out of the columns and the target."""
    rows = np.flatnonzero(problem.weights)
    table = np.hstack([problem.block(slice(None), rows).T, problem.targets[rows]])
    shares = problem.shares[rows]
    means = problem.intercept * (shares @ table)
    table -= means
    table *= np.sqrt(shares)[:, None]
    if len(table) > table.shape[1]:
        gram = table.T @ table
        table = np.linalg.cholesky(gram + 1e-12 * (1 + gram.trace()) * np.eye(len(gram))).T
    table = np.asfortranarray(table * np.sqrt(len(table)))
    ones = np.ones(len(table))
    small = replace(problem, X=table[:, :-1], targets=table[:, -1:], weights=ones, intercept=False)
    return small, means


class _Walk:
    """One fold's place on its path. Only its working columns may have a coefficient."""

    pull: np.ndarray

    def __init__(self, problem: LinearProblem, tol: float) -> None:
        rows = np.flatnonzero(problem.weights)
        squares = np.square(problem.targets - problem.shares @ problem.targets).sum(axis=1)
        self.tol = tol * (
            float(problem.shares @ squares) if np.ptp(problem.targets[rows], 0).any() else 1
        )
        self.means = None
        is_tall = len(rows) > _TALL * problem.X.shape[1] and not problem.classifying
        if is_tall and problem.targets.shape[1] == 1:
            problem, self.means = condensed(problem)
        self.problem, self.rows = problem, np.flatnonzero(problem.weights)
        self.columns = np.zeros(0, dtype=np.intp)
        self.block = problem.block(self.columns, self.rows)
        self.coef = np.zeros((problem.targets.shape[1], 0))
        self.intercepts = problem.null_intercepts()
        self.scores = np.tile(self.intercepts, (len(problem.targets), 1))

    def newcomers(self, strength: float) -> np.ndarray:
        """The columns outside the working set that most want a coefficient."""
        wanted = self.pull > strength * self.problem.l1_ratio
        wanted[self.columns] = False
        violators = np.flatnonzero(wanted)
        room = max(_LEAST_NEWCOMERS, len(self.columns))
        return np.sort(violators[np.argsort(-self.pull[violators])[:room]])

    def solve(self, strength: float) -> None:
        if len(new := self.newcomers(strength)):
            self.columns = np.concatenate([self.columns, new])
            self.block = np.vstack([self.block, self.problem.block(new, self.rows)])
            self.coef = np.hstack([self.coef, np.zeros((len(self.coef), len(new)))])
        self.scores[self.rows] = _solve(
            self.problem, self.rows, self.block, self.columns, strength, self.coef,
            self.intercepts, self.tol,
        )  # fmt: skip

    def settle(self) -> LinearFit:
        """Lets go of the columns that have no coefficient."""
        if not (used := self.coef.any(axis=0)).all():
            self.columns, self.block = self.columns[used], self.block[used]
            self.coef = np.ascontiguousarray(self.coef[:, used])
        order = np.argsort(self.columns)
        columns, coef = self.columns[order], self.coef.T[order]
        if self.means is None:
            return LinearFit(columns, coef, self.intercepts.copy())
        return LinearFit(columns, coef, self.means[-1] - self.means[columns] @ coef)


def _start(problem: LinearProblem, folds: Iterable[np.ndarray], tol: float) -> list[_Walk]:
    walks = [_Walk(replace(problem, weights=weights), tol) for weights in folds]
    _update_pulls(walks)
    return walks


def _advance(strengths: dict[_Walk, float]) -> list[LinearFit]:
    unsettled = list(strengths)
    while unsettled:
        for walk in unsettled:
            walk.solve(strengths[walk])
        _update_pulls(unsettled)
        unsettled = [walk for walk in unsettled if len(walk.newcomers(strengths[walk]))]
    return [walk.settle() for walk in strengths]


def _update_pulls(walks: list[_Walk]) -> None:
    for _, alike in groupby(walks, lambda walk: id(walk.problem.X)):
        sharing = list(alike)
        residuals = [walk.problem.residuals(walk.scores) for walk in sharing]
        pulls = sharing[0].problem.pulls(np.array(residuals))
        for walk, pull in zip(sharing, pulls, strict=True):
            walk.pull = pull


def _solve(
    problem: LinearProblem,
    rows: np.ndarray,
    block: np.ndarray,
    columns: np.ndarray,
    strength: float,
    coef: np.ndarray,
    intercepts: np.ndarray,
    tol: float,
) -> np.ndarray:
    """Newton steps, one output at a time. Updates coef and intercepts, and returns the scores."""
    shares, targets = problem.shares[rows], problem.targets[rows]
    penalty = strength * problem.factors[columns]
    l1, l2 = penalty * problem.l1_ratio, penalty * (1 - problem.l1_ratio)
    scores = (coef @ block).T + intercepts
    for _ in range(_MAX_NEWTON_STEPS if problem.classifying else 1):
        moved = 0.0
        for output in range(len(intercepts)):
            mean = mean_response(scores, problem.classifying)[:, output]
            curvature = np.ones(len(rows))
            if problem.classifying:
                curvature = np.maximum(mean * (1 - mean), _LEAST_CURVATURE)
            before = (targets[:, output] - mean) / curvature
            residuals, weights = before.copy(), shares * curvature
            intercepts[output] += _descend(
                block, weights, residuals, coef[output], l1, l2,
                problem.positive, problem.intercept, tol,
            )  # fmt: skip
            scores[:, output] += before - residuals
            moved = max(moved, weights @ (before - residuals) ** 2)
        if moved < 10 * tol:
            break
    return scores


@kernel(fastmath=REORDER_SUMS)
def _descend(
    block: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    coef: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    positive: bool,
    intercept: bool,
    tol: float,
) -> float:
    """Weighted least squares on `block` (features by rows). Updates `coef` and `residuals`, and
    returns the intercept's change. Centring each column takes the intercept out of the sweeps."""
    n_features, n_rows = block.shape
    total = shift = 0.0
    for i in range(n_rows):
        total += weights[i]
        shift += weights[i] * residuals[i]
    centring = 1 / total if intercept else 0.0
    shift *= centring
    for i in range(n_rows):
        residuals[i] -= shift
    centres, squares = np.empty(n_features), np.empty(n_features)
    for j in range(n_features):
        centre = square = 0.0
        for i in range(n_rows):
            centre += weights[i] * block[j, i]
        centre *= centring
        for i in range(n_rows):
            square += weights[i] * (block[j, i] - centre) ** 2
        centres[j], squares[j] = centre, square

    every_column = True
    for _ in range(_MAX_SWEEPS):
        gain = 0.0
        for j in range(n_features):
            if squares[j] < 1e-30 or (coef[j] == 0 and not every_column):
                continue
            slope = squares[j] * coef[j]
            for i in range(n_rows):
                slope += weights[i] * residuals[i] * block[j, i]
            shrunk = max(slope - l1[j], 0.0) + (0.0 if positive else min(slope + l1[j], 0.0))
            new = shrunk / (squares[j] + l2[j])
            step, centre = new - coef[j], centres[j]
            if step != 0:
                coef[j] = new
                for i in range(n_rows):
                    residuals[i] -= step * (block[j, i] - centre)
                shift -= step * centre
                gain = max(gain, squares[j] * step * step)
        if gain < tol and every_column:
            break
        every_column = gain < tol
    return shift
