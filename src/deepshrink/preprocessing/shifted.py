"""A sparse table that centring has not made dense."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

_DENSE_FROM = 0.05  # in a product of two tables, a column filled beyond this is quicker in BLAS
_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class Shifted:
    """`departures` + outer(`left`, `right`). It slices, transposes and multiplies as arrays do.

    Examples
    --------
    >>> from scipy import sparse
    >>> table = Shifted(sparse.csc_array([[2.0, 0], [0, 0]]), np.ones(2), np.array([-1.0, 5]))
    >>> table.toarray().tolist(), (np.ones(2) @ table[:, :1]).tolist()
    ([[1.0, 5.0], [-1.0, 5.0]], [0.0])
    """

    departures: Any
    left: np.ndarray
    right: np.ndarray

    __array_ufunc__ = None  # so that `array @ self` comes here

    @property
    def shape(self) -> tuple[int, int]:
        return self.departures.shape

    @property
    def dtype(self) -> np.dtype:
        return self.left.dtype

    @property
    def T(self) -> "Shifted":
        return Shifted(self.departures.T, self.right, self.left)

    def __len__(self) -> int:
        return len(self.left)

    def __getitem__(self, key: Any) -> "Shifted":
        """By slices, and at most one array of numbers."""
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        return Shifted(self.departures[rows, columns], self.left[rows], self.right[columns])

    def __matmul__(self, other: np.ndarray | Self) -> np.ndarray:
        outer = np.multiply.outer
        if isinstance(other, np.ndarray):
            return self.departures @ other + outer(self.left, self.right @ other)
        product = _product(self.departures.tocsc(), other.departures.tocsr())
        product += outer(self @ other.left, other.right)
        product += outer(self.left, self.right @ other.departures)
        return product

    def __rmatmul__(self, other: np.ndarray) -> np.ndarray:
        return (self.T @ other.T).T

    def squared_lengths(self) -> np.ndarray:
        """Of the rows."""
        crossed = 2 * (self.departures @ self.right) + self.left * (self.right @ self.right)
        return self.departures.power(2).sum(axis=1) + self.left * crossed

    def toarray(self) -> np.ndarray:
        """Column-major where `departures` is CSC."""
        if self.departures.format == "csc":
            return self.T.toarray().T
        dense = self.departures.toarray()
        dense += np.multiply.outer(self.left, self.right)
        return dense


def _product(columns: Any, rows: Any) -> np.ndarray:
    is_full = np.diff(columns.indptr) > _DENSE_FROM * columns.shape[0]
    full, thin = np.flatnonzero(is_full), np.flatnonzero(~is_full)
    product = (columns[:, thin] @ rows[thin]).toarray()
    width = max(1, _BLOCK_CELLS // columns.shape[0])
    for start in range(0, len(full), width):
        block = full[start : start + width]
        product += columns[:, block].toarray() @ rows[block].toarray()
    return product
