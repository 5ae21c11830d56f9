"""The rows at one node of a training table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from deepshrink.errors import InputError
from deepshrink.trees.encoding import OTHER_LEVEL, Encoding
from deepshrink.trees.guide.kernels import gather

BLOCK_CELLS = 2**16
_FEWEST_IN_A_SPAN = 8  # a line of the cache, where the items are the columns of a long table
_LARGEST = 1e100


def whole_columns(encoded: Any, encoding: Encoding) -> Any:
    """One column for each of the user's, in their order; a missing or unknown level is NaN.

    The encoding spreads a category of many levels over several columns, but to be tested fairly
    it must be one variable.
    """
    if not encoding.levels:
        return encoded
    sources, categorical = encoding.sources, encoding.categorical
    whole = np.full((len(encoded), encoding.n_features), np.nan)
    whole[:, sources[~categorical]] = encoded[:, ~categorical]
    for source in encoding.levels:
        for part, column in enumerate(np.flatnonzero(sources == source)):
            known = encoded[:, column] != OTHER_LEVEL
            whole[known, source] = encoded[known, column] + part * OTHER_LEVEL
    return whole


def summable(X: Any) -> Any:
    """X as the kernels take it. Values whose squares would overflow are refused."""
    if not X.dtype.isnative or X.dtype in (np.float16, np.longdouble):
        X = X.astype(np.float64)
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    values = X.data if sparse.issparse(X) else X
    extremes = (float(end.reduce(values, axis=None, initial=0)) for end in (np.fmin, np.fmax))
    if max(map(abs, extremes)) > _LARGEST:
        raise InputError(f"GUIDE takes values up to {_LARGEST:g} in size. Rescale the features.")
    return X


def dense_values(X: Any, rows: np.ndarray, columns: Any) -> np.ndarray:
    """The given rows and columns of an array or CSC matrix, as column-major floats."""
    if not sparse.issparse(X):
        return np.array([X[rows, column] for column in columns], np.float64).T
    whole = np.zeros((len(columns), X.shape[0]))
    for values, column in zip(whole, columns, strict=True):  # SciPy's indexing is far slower
        stored = slice(X.indptr[column], X.indptr[column + 1])
        np.add.at(values, X.indices[stored], X.data[stored])
    return whole.take(rows, axis=1).T


def by_column(X: Any) -> Any:
    return X.tocsc() if sparse.issparse(X) else X


def spans(n_items: int, cells_each: int) -> Iterator[slice]:
    """Consecutive runs of items, each run small enough to stay in the processor's cache."""
    step = max(_FEWEST_IN_A_SPAN, BLOCK_CELLS // max(cells_each, 1))
    return (slice(start, start + step) for start in range(0, n_items, step))


@dataclass
class Sample:
    """Some `rows` of a training table. The other fields describe the whole table."""

    X: Any  # array or CSR matrix; a category is its number, and NaN is missing
    categorical: np.ndarray
    y: np.ndarray
    counts: np.ndarray  # how many samples each row stands for
    class_factors: np.ndarray  # turn the counts of the classes into their prior-weighted masses
    costs: np.ndarray  # true class by predicted class
    rows: np.ndarray
    columnwise: Any = None  # `by_column(X)`, which subsets share

    def __post_init__(self) -> None:
        if self.columnwise is None:
            self.columnwise = by_column(self.X)
        self.classes, self.weights = self.y[self.rows], self.counts[self.rows]
        self.totals = np.bincount(self.classes, self.weights, len(self.class_factors))
        self.size = float(self.totals.sum())
        (self.present,) = self.totals.nonzero()
        # Each row's class, counting only those that are present.
        self.ranks = ((self.totals > 0).cumsum() - 1)[self.classes]

    def subset(self, rows: np.ndarray) -> "Sample":
        return replace(self, rows=rows[self.counts[rows] > 0])

    def values(self, columns: Any) -> np.ndarray:
        """`dense_values`, faster, for columns that are known to exist."""
        X, columns = self.columnwise, np.asarray(columns)
        if sparse.issparse(X) and len(columns) <= 2:
            return dense_values(X, self.rows, columns)
        if sparse.issparse(X):
            X, columns = X[:, columns].toarray(), np.arange(len(columns))
        values = np.empty((len(columns), len(self.rows)))
        gather(X, self.rows, columns, values)
        return values.T

    def table(self, cells: np.ndarray, n_cells: int) -> np.ndarray:
        """Counts, classes by cells, from the cell of each row."""
        n_classes = len(self.class_factors)
        counts = np.bincount(cells + self.classes * n_cells, self.weights, n_classes * n_cells)
        return counts.reshape(n_classes, -1)
