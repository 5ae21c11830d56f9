"""From a model's raw scores to predictions and losses.

Scores are rows by outputs: one column in regression, one (the log-odds of the second class) for
two classes, and one for each class beyond that.
"""

import numpy as np
from scipy.special import expit, softmax

from deepshrink.devices import Array, is_tensor


def probabilities(scores: np.ndarray) -> np.ndarray:
    """One column for each class."""
    if scores.shape[-1] == 1:
        return expit(np.concatenate([-scores, scores], axis=-1))
    return softmax(scores, axis=-1)


def output_targets(targets: np.ndarray) -> np.ndarray:
    """The target columns that have a score of their own: of two classes, only the second."""
    return targets[:, 1:] if targets.shape[1] == 2 else targets


def mean_response(scores: Array, classifying: bool) -> Array:
    """What each score column predicts for its column of `output_targets`."""
    if not classifying:
        return scores
    if is_tensor(scores):
        return scores.sigmoid() if scores.shape[-1] == 1 else scores.softmax(-1)
    return expit(scores) if scores.shape[-1] == 1 else softmax(scores, axis=-1)


def null_scores(targets: np.ndarray, weights: np.ndarray, classifying: bool) -> np.ndarray:
    """The best constant scores for `output_targets`; finite even where a class is absent."""
    mean = weights @ targets / weights.sum()
    if not classifying:
        return mean
    mean = np.clip(mean, 1e-6, 1 - 1e-6)
    return np.log(mean / (1 - mean)) if len(mean) == 1 else np.log(mean)
