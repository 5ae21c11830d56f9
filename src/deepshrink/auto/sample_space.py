"""Ridge regression in sample space, linear or with a Gaussian kernel, on shared Gram matrices.

Each feature is weighted by a power of its covariance with the outcome, found inside the fold, so
the settings run from plain ridge to a near-selection. Classes are regressed as indicators.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from deepshrink.auto.parts import Bench, KernelPart, LinearPart, Part, Trial
from deepshrink.preprocessing.scaling import as_dense
from deepshrink.solvers.linear_path import LinearFit
from deepshrink.splits import held_out_scores

_RIDGES = np.geomspace(1e-4, 3, 7)  # times the kernel's mean eigenvalue
_LINEAR_POWERS = (0, 2, 6)
_KERNEL_POWERS = (0, 2)
_MOST_ROWS_TO_WEIGH = 1000
_MOST_WEIGHED = 10_000
_BLOCK_FEATURES = 4096


@dataclass(frozen=True)
class _Solved:
    """One kernel in one fold. The arrays' first axis is the ridge."""

    duals: np.ndarray
    intercepts: np.ndarray
    scores: np.ndarray


def try_ridge(bench: Bench) -> Trial:
    powers = _LINEAR_POWERS if bench.shape[0] <= _MOST_ROWS_TO_WEIGH else (0,)
    return _try(bench, [("main", power) for power in powers], gaussian=False)


def try_views(bench: Bench) -> Trial:
    others = [view for view in bench.viewed.views.scalings if view != "main"]
    return _try(bench, [(view, 0) for view in others], gaussian=False)


def try_kernel(bench: Bench) -> Trial:
    return _try(bench, [("main", power) for power in _KERNEL_POWERS], gaussian=True)


def _try(bench: Bench, kernels: list[tuple[str, int]], gaussian: bool) -> Trial:
    def solve(view: str, power: int, fold: int) -> _Solved:
        gram = _gram(bench, view, power, fold)
        if gaussian:
            gram = np.exp(-_distances(gram) / _width(gram, bench.folds[fold]))
        return _solve(gram, bench.targets, bench.folds[fold])

    solved = [[solve(*kernel, fold) for kernel in kernels] for fold in range(len(bench.folds))]

    def mixed(fold: int, factors: np.ndarray) -> list[tuple[str, int, np.ndarray, np.ndarray]]:
        by_kernel = zip(kernels, solved[fold], factors.reshape(len(kernels), -1), strict=True)
        return [
            (*kernel, np.tensordot(own, fits.duals, 1), own @ fits.intercepts)
            for kernel, fits, own in by_kernel
            if own.any()
        ]

    def primal(view: str, power: int, fold: int, duals: np.ndarray) -> np.ndarray:
        coef = bench.viewed[view].T @ duals.astype(np.float32)
        return coef * _relevance(bench, view, power, fold)[:, None]

    def keep(fold: int, factors: np.ndarray) -> list[Part]:
        parts: list[Part] = []
        for view, power, duals, intercepts in mixed(fold, factors):
            if gaussian:
                gram, relevance = (
                    _gram(bench, view, power, fold),
                    _relevance(bench, view, power, fold),
                )
                width = _width(gram, bench.folds[fold])
                parts.append(
                    KernelPart(
                        bench.once("rows", lambda: as_dense(bench.viewed["main"])),
                        gram.diagonal().copy(),
                        relevance,
                        width,
                        duals,
                        intercepts,
                    )
                )
            else:
                coef = primal(view, power, fold, duals)
                parts.append(
                    LinearPart(
                        view, LinearFit(np.arange(len(coef), dtype=np.int32), coef, intercepts)
                    )
                )
        return parts

    def importances(factors: np.ndarray) -> np.ndarray:
        last, total = len(bench.splits), np.zeros(bench.viewed.columns.shape[1])
        for view, power, duals, _ in mixed(last, factors):
            sizes = np.linalg.norm(primal(view, power, last, duals), axis=1)
            total += bench.credit(
                view,
                sizes / _width(_gram(bench, view, power, last), bench.folds[last])
                if gaussian
                else sizes,
            )
        return total

    scores = [np.concatenate([fits.scores for fits in fold]) for fold in solved]
    return Trial(held_out_scores(scores, bench.splits), keep, importances)


def _relevance(bench: Bench, view: str, power: int, fold: int) -> np.ndarray:
    """In a very wide table, all but the most relevant features share their mean weight."""
    if not power:
        return np.ones(bench.viewed[view].shape[1], dtype=np.float32)
    relevance = bench.covariances(view, fold) ** power
    if len(relevance) > _MOST_WEIGHED:
        rest = np.argpartition(relevance, -_MOST_WEIGHED)[:-_MOST_WEIGHED]
        relevance[rest] = relevance[rest].mean()
    return relevance


def _gram(bench: Bench, view: str, power: int, fold: int) -> np.ndarray:
    X = bench.viewed[view]

    def weighted() -> np.ndarray:
        relevance = _relevance(bench, view, power, fold)
        least = relevance.min(initial=1)
        gram, above = least * _gram(bench, view, 0, fold), np.flatnonzero(relevance > least)
        for start in range(0, len(above), _BLOCK_FEATURES):
            columns = above[start : start + _BLOCK_FEATURES]
            block = as_dense(X[:, columns])
            block *= np.sqrt(relevance[columns] - least)
            gram += block @ block.T
        return gram

    if power:
        return bench.once(("gram", view, power, fold), weighted)
    return bench.once(("gram", view), lambda: (X @ X.T).astype(np.float64))


def _distances(gram: np.ndarray) -> np.ndarray:
    return gram.diagonal()[:, None] + gram.diagonal() - 2 * gram


def _width(gram: np.ndarray, weights: np.ndarray) -> float:
    """The mean squared distance between training rows."""
    shares = weights / weights.sum()
    return max(float(2 * (shares @ gram.diagonal() - shares @ gram @ shares)), 1e-12)


def _solve(kernel: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> _Solved:
    """Weighted kernel ridge with a free intercept, for every ridge, from one decomposition."""
    rows = np.flatnonzero(weights)
    shares = weights[rows] / weights.sum()
    roots, inner = np.sqrt(shares), kernel[np.ix_(rows, rows)]
    means, centre = shares @ inner, shares @ targets[rows]
    centred = inner - means - means[:, None] + means @ shares
    values, vectors = eigh(roots[:, None] * centred * roots, driver="evd", check_finite=False)
    values = values.clip(min=0)
    ridges = _RIDGES[:, None, None] * max(values.mean(), 1e-12)
    along = vectors.T @ (roots[:, None] * (targets[rows] - centre))
    duals = np.zeros((len(ridges), *targets.shape))
    duals[:, rows] = roots[:, None] * (vectors @ (along / (values[:, None] + ridges)))
    intercepts = centre - means @ duals[:, rows]
    return _Solved(duals, intercepts, kernel @ duals + intercepts[:, None])
