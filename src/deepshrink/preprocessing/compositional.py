"""Transformers for counts that are parts of a whole, and the Ward labels of Behzadi et al."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, check_non_negative

from deepshrink.base import check_numbers
from deepshrink.errors import InputError, check_choice
from deepshrink.preprocessing.scaling import as_dense

ZERO_METHODS = ("czm", "gbm", "sq", "bl")
# In a shallow sample the replacements can add up to more than the whole.
_MOST_FOR_ZEROS = 0.9
_BLOCK_CELLS = 2**16


class _Compositional(BaseEstimator):
    def _check_parts(self, X: Any, *, fitting: bool) -> Any:
        X = check_numbers(self, X, fitting=fitting)
        check_non_negative(X, type(self).__name__)
        return X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags


class PrevalenceFilter(SelectorMixin, _Compositional):
    """Keep the features that enough training samples contain. No sample is ever dropped.

    Parameters
    ----------
    min_prevalence : int or float
        A number of samples, or a share of them. zCompositions deletes at 0.2.

    Examples
    --------
    >>> PrevalenceFilter(2).fit([[1, 0], [4, 0], [0, 9]]).get_support().tolist()
    [True, False]
    """

    def __init__(self, min_prevalence: float = 3) -> None:
        self.min_prevalence = min_prevalence

    def fit(self, X: Any, y: Any = None) -> Self:
        """Count the samples that contain each feature."""
        X = self._check_parts(X, fitting=True)
        is_share = isinstance(self.min_prevalence, float)
        if not 0 <= self.min_prevalence <= (1 if is_share else np.inf):
            raise InputError(
                "min_prevalence is a whole number of samples, or a share between 0 and 1; "
                f"got {self.min_prevalence!r}."
            )
        present = np.asarray((X > 0).sum(axis=0)).ravel()
        self.prevalence_ = present / X.shape[0]
        self.kept_ = (self.prevalence_ if is_share else present) >= self.min_prevalence
        return self

    def transform(self, X: Any) -> Any:
        """The kept features. Sparse stays sparse."""
        return self._check_parts(X, fitting=False)[:, self.kept_]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.kept_


class ZeroReplacer(OneToOneFeatureMixin, TransformerMixin, _Compositional):
    """Replace zero counts as zCompositions' cmultRepl does (Martín-Fernández et al., 2015).

    The prior and each feature's least proportion come from the training samples alone, so one new
    sample can be transformed. In `fit_transform` each sample's prior leaves that sample out.

    Parameters
    ----------
    method : {"czm", "gbm", "sq", "bl"}
        Count zero multiplicative; or Bayesian multiplicative with the geometric, square-root or
        Bayes-Laplace prior.
    frac, threshold : float
        "czm" replaces a zero by `frac * threshold` counts.
    adjust : bool
        Lower a replacement above the feature's least observed proportion to `frac` of that.
    output : {"proportions", "counts"}
        "counts" keeps the positive counts as they are.

    Examples
    --------
    >>> ZeroReplacer().fit_transform([[60, 40, 0], [50, 30, 20]]).round(3).tolist()
    [[0.598, 0.399, 0.003], [0.5, 0.3, 0.2]]
    """

    def __init__(
        self,
        method: str = "czm",
        *,
        frac: float = 0.65,
        threshold: float = 0.5,
        adjust: bool = True,
        output: str = "proportions",
    ) -> None:
        self.method = method
        self.frac = frac
        self.threshold = threshold
        self.adjust = adjust
        self.output = output

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the prior and each feature's least proportion."""
        check_choice("method", self.method, ZERO_METHODS)
        check_choice("output", self.output, ("proportions", "counts"))
        if not (0 < self.frac <= 1 and self.threshold > 0):
            raise InputError("frac must lie in (0, 1], and threshold must be positive.")
        X = self._check_parts(X, fitting=True)
        self.least_, rarest, are_counts = np.full(X.shape[1], np.inf), [], True
        total_counts, total_shares = np.zeros((2, X.shape[1]))
        for _, block in row_blocks(X):
            are_counts = are_counts and (X.dtype.kind != "f" or (block == block.round()).all())
            total_counts += block.sum(axis=0)
            shares = closure(block)
            total_shares += shares.sum(axis=0)
            with np.errstate(invalid="ignore"):
                shares /= block > 0  # zeros become NaN, which fmin passes over
            np.fmin(self.least_, np.fmin.reduce(shares, axis=0), out=self.least_)
            rarest.append(np.fmin.reduce(shares, axis=1))
        # Proportions have lost their depth: take a typical sample's rarest part for one count.
        self.depth_ = None if are_counts else 1 / np.nanmedian(np.concatenate(rarest))
        self.totals_ = total_counts if self.depth_ is None else total_shares * self.depth_
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The table with its zeros replaced."""
        return _by_rows(self._check_parts(X, fitting=False), self._replace)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and replace each sample's zeros by a prior that leaves that sample out."""
        X = self.fit(X)._check_parts(X, fitting=False)
        return _by_rows(X, partial(self._replace, leave_out=True))

    def _replace(self, parts: np.ndarray, leave_out: bool = False) -> np.ndarray:
        counts = parts if self.depth_ is None else closure(parts) * self.depth_
        depth = counts.sum(axis=1, keepdims=True)
        empty = depth == 0
        depth[empty] = 1
        if self.method == "czm":
            values = self.frac * self.threshold / depth
        else:
            values = self._bayesian(depth, self.totals_ - leave_out * counts)
        if self.adjust:
            values = np.where(values > self.least_, self.frac * self.least_, values)
        values = values * (counts == 0)
        taken = values.sum(axis=1, keepdims=True)
        allowed = np.where(empty, 1, np.minimum(taken, _MOST_FOR_ZEROS))
        unit = 1 if self.output == "proportions" else depth / (1 - allowed + empty)
        values *= unit * allowed / np.where(taken > 0, taken, 1)
        values += counts * (unit * (1 - allowed) / depth)
        return values

    def _bayesian(self, depth: np.ndarray, others: np.ndarray) -> np.ndarray:
        # A feature that no other sample has gets half a count, or its logarithm would not exist.
        total = np.maximum(others.sum(axis=1, keepdims=True), 1)
        prior = np.where(others > 1e-9, others, 0.5) / total
        if self.method == "gbm":
            strength = np.exp(-np.log(prior).mean(axis=1, keepdims=True))
        else:
            strength = np.sqrt(depth) if self.method == "sq" else others.shape[1]
        return prior * strength / (depth + strength)


class CLR(OneToOneFeatureMixin, TransformerMixin, _Compositional):
    """The centred log-ratio: each part's logarithm, less their mean in that sample.

    Zeros, if any are left, go through a default `ZeroReplacer` fitted to the training samples.

    Examples
    --------
    >>> CLR().fit_transform([[1, 10, 100]]).round(2).tolist()
    [[-2.3, 0.0, 2.3]]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how to replace zeros."""
        parts = self._check_parts(X, fitting=True)
        self.zeros_ = ZeroReplacer().fit(parts)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The log-ratios, which sum to 0 in each row."""
        return _by_rows(self._check_parts(X, fitting=False), self._log_ratios)

    def _log_ratios(self, parts: np.ndarray) -> np.ndarray:
        logs = np.log(parts if parts.all() else self.zeros_._replace(parts))
        logs -= logs.mean(axis=1, keepdims=True)
        return logs


def row_blocks(X: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """Dense float64 rows, few enough to stay in the cache."""
    height = max(1, _BLOCK_CELLS // X.shape[1])
    for start in range(0, X.shape[0], height):
        rows = slice(start, start + height)
        yield rows, as_dense(X[rows]).astype(np.float64, copy=False)


def _by_rows(X: Any, work: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    result = np.empty(X.shape)
    for rows, block in row_blocks(X):
        result[rows] = work(block)
    return result


def closure(parts: np.ndarray) -> np.ndarray:
    """Each row over its sum; a row of zeros stays."""
    totals = parts.sum(axis=1, keepdims=True)
    return parts * (1 / np.where(totals > 0, totals, 1))


def ward_labels(X: Any, n_clusters: int = 2) -> np.ndarray:
    """Cut Ward's tree (R's ward.D2) of the rows; clusters are numbered by first appearance.

    The labels are a function of X, so predicting them from X says little about real outcomes.

    Parameters
    ----------
    X : array or DataFrame
    n_clusters : int

    Examples
    --------
    >>> ward_labels([[0.0], [9.0], [0.1], [8.0]]).tolist()
    [0, 1, 0, 1]
    """
    from scipy.cluster.hierarchy import cut_tree, ward  # slow to import, and seldom needed

    return cut_tree(ward(np.asarray(X, dtype=np.float64)), n_clusters).ravel()
