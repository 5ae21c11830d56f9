"""The splits' predictions, put back together: by repeat for scores, and by sample for the file."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd

from deepshrink.splits import tested_rows
from deepshrink.study.candidates import reference_name
from deepshrink.study.fitting import Prediction
from deepshrink.study.intervals import Reweighted, overlap_factor
from deepshrink.study.metrics import Tested
from deepshrink.study.plan import Plan
from deepshrink.study.trial import Trial


class HeldOut:
    """Its methods take a prediction for each split, in order; or for those of the first repeats."""

    def __init__(self, plan: Plan, trials: list[Trial]) -> None:
        self.plan, self.cohort = plan, plan.cohort
        self.guesses = [trial.predictions[reference_name(plan.settings)] for trial in trials]

    def by_repeat(self, predictions: Sequence[Prediction]) -> list[Tested]:
        remaining, repeats = zip(predictions, self.guesses, strict=False), []
        for splits in self.plan.repeats:
            if parts := list(islice(remaining, len(splits))):
                found, guessed = (_joined(column) for column in zip(*parts, strict=True))
                rows = tested_rows(splits)
                folds = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
                y = self.cohort.y[rows]
                repeats.append(Tested(rows, folds, y, found.values, guessed.values, found.labels))
        return repeats

    def scored(self, predictions: Sequence[Prediction]) -> Reweighted:
        repeats = self.by_repeat(predictions)
        overlap = overlap_factor(self.plan.repeats[: len(repeats)])
        return Reweighted(repeats, self.cohort.units, overlap, self.plan.settings.random_state)

    def by_sample(self, predictions: Sequence[Prediction]) -> tuple[np.ndarray, Prediction]:
        """The rows that were ever tested, and their means over the repeats. Classes are voted."""
        tested, found = tested_rows(self.plan.splits), _joined(predictions)

        def means(values: np.ndarray) -> np.ndarray:
            return pd.DataFrame(values).groupby(tested).mean().to_numpy()

        rows, values = np.unique(tested), means(found.values)
        ranges = None if found.ranges is None else means(found.ranges)
        if not self.cohort.classes:
            return rows, Prediction(values, None, ranges)
        labels = values.argmax(axis=1)
        if (found.decided != found.values.argmax(axis=1)).any():
            labels = (means(np.eye(values.shape[1])[found.decided]) + 1e-6 * values).argmax(axis=1)
        if ranges is not None:
            ranges = np.floor(ranges + 0.5)  # a majority, and NaN stays NaN
            empty = ranges.sum(axis=1) == 0
            ranges[empty, labels[empty]] = 1
        return rows, Prediction(values, labels, ranges)

    def importances(self, trials: list[Trial]) -> np.ndarray:
        """The skill lost by each raw column. A split that did not try a column adds nothing."""
        added, guess_error = np.zeros(len(self.cohort.columns.names)), 0.0
        tried = np.zeros(len(added), dtype=bool)
        truth = self.cohort.targets + self.cohort.offsets[:, None]
        for trial, guess, (_, test) in zip(trials, self.guesses, self.plan.splits, strict=True):
            if trial.top_k:
                positions = list(trial.added_errors)
                added[positions] += len(test) * np.array(list(trial.added_errors.values()))
                tried[positions] = True
                guess_error += np.square(truth[test] - guess.values).sum()
        return np.where(tried, added / max(guess_error, 1e-300), np.nan)


def _joined(parts: Sequence[Prediction]) -> Prediction:
    """A split whose model failed leaves its sets or intervals missing."""
    width = next((part.ranges.shape[1] for part in parts if part.ranges is not None), 0)
    ranges = [
        np.full((len(part.values), width), np.nan) if part.ranges is None else part.ranges
        for part in parts
    ]
    return Prediction(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.decided for part in parts]),
        np.concatenate(ranges) if width else None,
    )
