"""Rows in their principal coordinates.

The prior treats every direction alike, so a network on the n coordinates of a wide table is the
same model as one on its p features. Only the Gram matrix and the way back depend on p.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
from scipy import sparse

from deepshrink.devices import Array, block_cells, device_of, fetch, namespace, send
from deepshrink.preprocessing.scaling import Scaling, column_blocks, is_mostly_zero

_BLOCK_CELLS = 2**23
_CACHED_CELLS = 2**18
_LEAST_EIGENVALUE = 1e-12


@dataclass(frozen=True)
class Coordinates:
    """`values` is rows by components, the one of most variance first."""

    X: Any  # on any device; the rest is NumPy
    scaling: Scaling
    values: np.ndarray
    spreads: np.ndarray  # each component's weighted sum of squares
    axes: np.ndarray  # features by components; if `wide`, the scaled X' times this
    wide: bool
    dimension: int  # of the space in which new rows lie
    truncated: bool

    def directions(self, combinations: np.ndarray) -> np.ndarray:
        """Combinations of the components (a column each) as weights on the scaled features."""
        combined = self.axes @ combinations
        if not self.wide:
            return combined
        blocks, combined = scaled_blocks(self.X, self.scaling), send(combined, device_of(self.X))
        return np.vstack([fetch(block.T @ combined) for _, block in blocks])

    def with_unit_variance(self) -> "Coordinates":
        """Shrunk so that the rows have a mean squared length of 1."""
        length = np.sqrt(self.spreads.sum() / len(self.values)) or 1.0
        return replace(
            self,
            scaling=replace(self.scaling, scales=self.scaling.scales * length),
            values=self.values / length,
            spreads=self.spreads / length**2,
            axes=self.axes * (length if self.wide else 1.0),
        )


def principal_coordinates(
    X: Any, scaling: Scaling, weights: np.ndarray, n_components: int | None = None
) -> Coordinates:
    """Components that are orthogonal under the rows' weights. Those of no variance are left out."""
    xp, device = namespace(X), device_of(X)
    wide, roots = len(scaling.columns) > X.shape[0], send(np.sqrt(weights)[:, None], device)
    if wide:
        source = reduce(iadd, (block @ block.T for _, block in scaled_blocks(X, scaling)))
        products = roots * source * roots.T
    else:
        source = scaling(X)
        products = (weighted := roots * source).T @ weighted
    eigenvalues, vectors = xp.linalg.eigh(products)
    eigenvalues = fetch(eigenvalues)
    rank = np.count_nonzero(eigenvalues > _LEAST_EIGENVALUE * eigenvalues.max(initial=0))
    kept = np.arange(len(eigenvalues))[::-1][:rank][:n_components]
    spreads, axes = eigenvalues[kept], vectors[:, send(kept, device)]
    if wide:
        axes *= roots / send(np.sqrt(spreads), device)
    values, axes = fetch(source @ axes), fetch(axes)
    # The sign of a component is arbitrary. Fixed thus, a seed's meaning survives rounding.
    signs = np.where(np.linspace(1, 2, len(values)) ** 2 @ values < 0, -1.0, 1.0)
    values *= signs
    truncated = n_components is not None
    dimension = len(kept) if truncated or not wide else len(scaling.columns)
    return Coordinates(X, scaling, values, spreads, axes * signs, wide, dimension, truncated)


def scaled_blocks(X: Any, scaling: Scaling) -> Iterator[tuple[slice, Array]]:
    """The scaled table, in blocks of columns large enough for BLAS to run at full speed."""
    if is_mostly_zero(X):
        yield slice(None), scaling.sparse(X)
        return
    if sparse.issparse(X):
        X = X.tocsc()
    n_rows, n_columns = X.shape[0], len(scaling.columns)
    cells = block_cells(X, min(max(_CACHED_CELLS, 2 * n_rows**2), _BLOCK_CELLS))
    width = max(1, cells // n_rows)
    for start in range(0, n_columns, width):
        stop = min(start + width, n_columns)
        yield slice(start, stop), scaling.subset(np.arange(start, stop))(X)


def fit_min_max(X: Any) -> Scaling:
    """Maps each column's range to -1 to 1, ignoring NaN. Constant columns are left out."""
    lows, highs = np.empty(X.shape[1]), np.empty(X.shape[1])
    for place, block in column_blocks(X):
        lows[place], highs[place] = np.fmin.reduce(block), np.fmax.reduce(block)
    varying = np.flatnonzero(highs > lows)
    return Scaling(varying, (highs + lows)[varying] / 2, (highs - lows)[varying] / 2)
