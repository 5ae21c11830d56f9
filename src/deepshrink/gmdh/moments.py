"""Weighted sums over a standardised table that is never held whole."""

from typing import Any

import numpy as np
from scipy import sparse

from deepshrink.preprocessing.scaling import Scaling, is_mostly_zero
from deepshrink.preprocessing.shifted import Shifted

_BLOCK_CELLS = 2**19


def standardised_sums(
    scaling: Scaling, X: Any, factors: np.ndarray, square_factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`factors @ Z` and `square_factors @ Z**2`, where Z is `scaling(X)`."""
    flat = factors.reshape(-1, X.shape[0])
    X = X.tocsc() if sparse.issparse(X) else X
    sums, squares = (np.empty((len(own), len(scaling.columns))) for own in (flat, square_factors))
    width = X.shape[1] if is_mostly_zero(X) else max(1, _BLOCK_CELLS // X.shape[0])
    for start in range(0, len(scaling.columns), width):
        place = np.arange(start, min(start + width, len(scaling.columns)))
        Z = scaling.subset(place).sparse(X)
        sums[:, place] = flat @ Z
        if len(squares):
            squares[:, place] = square_factors @ squared(Z)
    return sums.reshape(*factors.shape[:-1], -1), squares


def squared(Z: Any) -> Any:
    """The square of each cell of what `Scaling.sparse` gave. An array is overwritten."""
    if not isinstance(Z, Shifted):
        return np.square(Z, out=Z)
    return Shifted(Z.departures.power(2) + Z.departures * (2 * Z.right), Z.left, Z.right**2)
