"""Standardising on any device, a block of columns at a time, so that no table is copied whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from deepshrink.devices import Array, block_cells, device_of, fetch, is_tensor, namespace, send
from deepshrink.preprocessing.shifted import Shifted

# In standard deviations. A feature seen in one sample of 200 would otherwise stand 14 out.
CLIP = 5.0
_BLOCK_CELLS = 2**18
_MOST_FILLED = 0.1


def as_dense(X: Any) -> Array:
    return X.toarray() if sparse.issparse(X) or isinstance(X, Shifted) else X


def is_mostly_zero(X: Any) -> bool:
    """Whether X is sparse, and so empty that skipping its zeros beats dense arithmetic."""
    return sparse.issparse(X) and X.nnz < _MOST_FILLED * X.shape[0] * X.shape[1]


def column_blocks(X: Any, columns: np.ndarray | None = None) -> Iterator[tuple[slice, Array]]:
    """Dense float64 copies of consecutive columns, each with its place among `columns`."""
    xp = namespace(X)
    if sparse.issparse(X):
        X = X.tocsc()
    n_columns = X.shape[1] if columns is None else len(columns)
    width = max(1, block_cells(X, _BLOCK_CELLS) // max(X.shape[0], 1))
    for start in range(0, n_columns, width):
        place = slice(start, start + width)
        block = X[:, place if columns is None else send(columns[place], device_of(X))]
        yield place, xp.asarray(as_dense(block), dtype=xp.float64, copy=True)


@dataclass(frozen=True)
class Scaling:
    """Maps the chosen columns to (x - centre) / scale, held within `limit` of 0. NaN maps to 0."""

    columns: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    limit: float = np.inf

    def __call__(self, X: Any, dtype: type = np.float64) -> Array:
        """A dense, column-major array, on X's device."""
        xp, shape = namespace(X), (len(self.columns), X.shape[0])
        kind, there = getattr(xp, np.dtype(dtype).name), X.device if is_tensor(X) else None
        scaled = xp.empty(shape, dtype=kind, device=there).T
        for place, block in column_blocks(X, self.columns):
            scaled[:, place] = self._in_place(block, place)
        return scaled

    def sparse(self, X: Any, dtype: type = np.float64) -> Any:
        """The same table, as a `Shifted` where X `is_mostly_zero`."""
        if not is_mostly_zero(X):
            return self(X, dtype)
        departures = sparse.csc_array(X, dtype=np.float64)[:, self.columns]
        departures.sum_duplicates()
        counts = np.diff(departures.indptr)
        # A full column needs no offset, and its own could be so large as to swamp the values.
        offsets = self._in_place(np.zeros(len(counts)), slice(None)) * (counts < X.shape[0])
        places = np.arange(len(counts)).repeat(counts)
        self._in_place(departures.data, places)
        departures.data -= offsets[places]
        return Shifted(departures.astype(dtype), np.ones(X.shape[0], dtype), offsets.astype(dtype))

    def subset(self, kept: np.ndarray) -> "Scaling":
        return Scaling(self.columns[kept], self.centres[kept], self.scales[kept], self.limit)

    def _in_place(self, values: Array, places: slice | np.ndarray) -> Array:
        xp, device = namespace(values), device_of(values)
        values -= send(self.centres[places], device)
        values /= send(self.scales[places], device)
        values[xp.isnan(values)] = 0
        if self.limit < np.inf:
            xp.clip(values, -self.limit, self.limit, out=values)
        return values


def fit_scaling(X: Any, weights: np.ndarray, limit: float = np.inf) -> Scaling:
    """Weighted means and standard deviations, ignoring NaN. Constant columns are left out."""
    centres, variances = (_sparse_moments if is_mostly_zero(X) else _moments)(X, weights)
    scales = np.sqrt(variances)
    varying = np.flatnonzero(scales > 1e-12 * np.abs(centres))
    return Scaling(varying, centres[varying], scales[varying], limit)


def _moments(X: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    xp, centres, variances = namespace(X), np.zeros(X.shape[1]), np.zeros(X.shape[1])
    total, weights = float(weights.sum()), send(weights.astype(np.float64), device_of(X))
    for place, block in column_blocks(X):
        totals, means = total, weights @ block / total
        if xp.isnan(means).any():
            missing = xp.isnan(block)
            totals = (weights @ xp.astype(~missing, xp.float64)).clip(min=1e-300)
            block[missing] = 0
            means = weights @ block / totals
            block = xp.where(missing, means, block)
        block -= means
        centres[place] = fetch(means)
        variances[place] = fetch(weights @ xp.square(block, out=block) / totals)
    return centres, variances


def _sparse_moments(X: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    X = sparse.csr_array(X, dtype=np.float64)[np.flatnonzero(weights)]
    X.sum_duplicates()
    weights, missing = weights[weights != 0], np.isnan(X.data)
    stored = weights.repeat(np.diff(X.indptr))
    known, values = stored * ~missing, np.where(missing, 0, X.data)

    def by_column(amounts: np.ndarray | None) -> np.ndarray:
        return np.bincount(X.indices, amounts, X.shape[1])

    # In a full column the zeros must weigh exactly nothing, or a constant would seem to vary.
    zeros = (weights.sum() - by_column(stored)).clip(min=0) * (by_column(None) < len(weights))
    totals = np.maximum(zeros + by_column(known), 1e-300)
    centres = by_column(known * values) / totals
    squares = by_column(known * (values - centres[X.indices]) ** 2) + zeros * centres**2
    return centres, squares / totals
