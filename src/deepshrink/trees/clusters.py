"""The k-means clusters of ECAPRAF, each of which gets a forest of its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from deepshrink.base import Outcome
from deepshrink.errors import InputError
from deepshrink.preprocessing.scaling import Scaling, fit_scaling


@dataclass(frozen=True)
class Clusters:
    """k-means centres in the space of the standardised numeric columns."""

    scaling: Scaling
    centres: np.ndarray

    def nearest(self, X: Any) -> np.ndarray:
        closeness = _standardised(self.scaling, X) @ self.centres.T
        if sparse.issparse(X):
            closeness -= self.centres @ (self.scaling.centres / self.scaling.scales)
        return (2 * closeness - np.square(self.centres).sum(axis=1)).argmax(axis=1)


def find_clusters(X: Any, categorical: np.ndarray, outcome: Outcome, n_clusters: int) -> Clusters:
    """Only the clusters that some row is nearest to."""
    from sklearn.cluster import KMeans  # slow to import, and seldom needed

    scaling = fit_scaling(X, outcome.weights)
    scaling = scaling.subset(~categorical[scaling.columns])
    live = np.flatnonzero(outcome.weights)
    if not len(scaling.columns) or len(live) < n_clusters:
        raise InputError(
            f"{n_clusters} clusters need as many samples and a numeric feature that "
            f"varies; there are {len(live)} and {len(scaling.columns)}. Use n_clusters=1."
        )
    means = KMeans(n_clusters, n_init=3, random_state=outcome.seed)
    means.fit(_standardised(scaling, X[live]), sample_weight=outcome.weights[live])
    centres = means.cluster_centers_.astype(np.float64)
    if sparse.issparse(X):
        centres -= scaling.centres / scaling.scales
    occupied = np.unique(Clusters(scaling, centres).nearest(X[live]))
    return Clusters(scaling, centres[occupied])


def _standardised(scaling: Scaling, X: Any) -> Any:
    """A sparse matrix is scaled but not centred, so that it stays sparse."""
    if not sparse.issparse(X):
        return scaling(X)
    chosen = sparse.csr_array(X[:, scaling.columns], dtype=np.float64)
    chosen.data = np.where(np.isnan(chosen.data), scaling.centres[chosen.indices], chosen.data)
    chosen.data /= scaling.scales[chosen.indices]
    return chosen
