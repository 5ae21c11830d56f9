"""The features of a wide table that are worth pairing, found in two passes over it."""

from typing import Any

import numpy as np
import pandas as pd

from deepshrink.gmdh.moments import standardised_sums
from deepshrink.preprocessing.scaling import Scaling

_ANCHORS = 10
_CONSTANT = 1e-10  # a variance below this share of the mean square is rounding error


def shortlists(
    X: Any, scaling: Scaling, targets: np.ndarray, folds: np.ndarray, count: int
) -> list[np.ndarray]:
    """For each row of weights in `folds`, the sorted places in `scaling` of `count` features.

    Half are the most correlated with a target (a row of `targets`). The others add the most to one
    of the very best, the anchors: a feature can be useless alone and decisive in a pair.
    """
    folds = folds / folds.sum(axis=1, keepdims=True)
    targets = targets - (folds @ targets.T)[:, :, None]  # [fold, output, row]
    factors = folds[:, None] * np.insert(targets, 0, 1, axis=1)
    sums, squares = standardised_sums(scaling, X, factors, folds)
    means, covariances = sums[:, 0], sums[:, 1:]
    variances = squares - means**2
    variances[variances <= _CONSTANT * squares] = np.inf
    alone = [_in_turns(own, count) for own in covariances**2 / variances[:, None]]

    anchors = np.array([own[:_ANCHORS] for own in alone])
    values = scaling.subset(anchors.ravel())(X).T.reshape(*anchors.shape, -1)
    values -= np.take_along_axis(means, anchors, axis=1)[:, :, None]
    shared, _ = standardised_sums(scaling, X, folds[:, None] * values, folds[:0])
    lists = []
    for fold, own in enumerate(alone):
        gains = _gains(covariances[fold], variances[fold], anchors[fold], shared[fold])
        ranked = np.concatenate([own[: (count + 1) // 2], _in_turns(gains, count), own])
        lists.append(np.sort(pd.unique(ranked)[:count]))
    return lists


def _gains(
    covariances: np.ndarray, variances: np.ndarray, anchors: np.ndarray, shared: np.ndarray
) -> np.ndarray:
    """Anchors by features: the variance of the anchor's own target that the feature adds."""
    outputs = np.abs(covariances[:, anchors]).argmax(axis=0)
    slopes = shared / variances[anchors, None]
    new = variances - slopes * shared
    new[new <= _CONSTANT * variances] = np.inf
    return (covariances[outputs] - slopes * covariances[outputs, anchors, None]) ** 2 / new


def _in_turns(scores: np.ndarray, count: int) -> np.ndarray:
    """`count` columns, as the rows take turns to name their best."""
    top = np.sort(np.argpartition(-scores, count - 1)[:, :count])
    order = np.argsort(-np.take_along_axis(scores, top, axis=1), kind="stable")
    return pd.unique(np.take_along_axis(top, order, axis=1).T.ravel())[:count]
