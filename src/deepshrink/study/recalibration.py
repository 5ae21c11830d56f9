"""Honest probabilities and ranges for a model whose features were chosen before it was tuned.

Its own inner folds test rows that helped to choose, so it trusts the features too much. Here the
choice is repeated in each inner fold, and the model is scaled to how those predictions fared.
"""

from dataclasses import dataclass, replace

import numpy as np

from deepshrink.solvers.calibration import calibrate_many
from deepshrink.solvers.links import output_targets, probabilities
from deepshrink.study.cohort import Cohort

LEVEL = 0.9  # of prediction sets and intervals
_LEAST_PROBABILITY = 1e-3


@dataclass(frozen=True)
class Recalibration:
    guess: np.ndarray  # without features: the classes' shares, or the mean
    slope: float
    offsets: np.ndarray
    margin: float = 0.0  # the held-out miss that `LEVEL` of the samples stay within

    def values(self, values: np.ndarray) -> np.ndarray:
        return self._scaled(departures(values, self.guess[None]))

    def ranges(self, values: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """Around recalibrated values. A set holds the class decided on."""
        if len(self.guess) == 1:
            return values + np.array([-self.margin, self.margin])
        return np.maximum(1 - values <= self.margin, np.eye(len(self.guess))[decided])

    def _scaled(self, scores: np.ndarray) -> np.ndarray:
        if len(self.guess) == 1:
            return self.guess + self.slope * scores
        return probabilities(self.slope * scores + self.offsets)


def departures(values: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """How far a model moved from its fold's guess, which differs from fold to fold."""
    if values.shape[1] == 1:
        return values - guesses
    logs = np.log(values + _LEAST_PROBABILITY) - np.log(guesses + _LEAST_PROBABILITY)
    return output_targets(logs - logs.mean(axis=1, keepdims=True))


def fit_recalibration(
    cohort: Cohort, scores: np.ndarray, guess: np.ndarray
) -> Recalibration | None:
    """`scores` are out-of-fold `departures`, and NaN for a row that no fold tested."""
    from deepshrink.auto.conformal import Misses  # late, as a saved model needs none of `auto`

    rows = np.flatnonzero(~np.isnan(scores[:, 0]))
    if not len(rows):
        return None
    scores, targets = scores[rows], cohort.targets[rows]
    wanted = targets if cohort.classes else targets - guess
    slopes, offsets, _ = calibrate_many(scores[None], wanted, np.ones((1, len(rows))))
    found = Recalibration(guess, float(slopes[0]), offsets[0])
    errors = np.abs(found._scaled(scores) - targets)
    sizes = (errors * targets).sum(axis=1) if cohort.classes else errors[:, 0]
    units = rows if cohort.groups is None else cohort.groups[rows]
    misses = Misses(sizes, np.zeros_like(rows), 1 / np.bincount(units)[units])
    return replace(found, margin=float(misses.intervals(np.zeros((1, 1)), LEVEL)[0, 1]))
