"""Rows of a table with their outcome, and the way to split them, which a subset inherits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deepshrink.base import Outcome
from deepshrink.errors import InputError
from deepshrink.splits import Split


@dataclass(frozen=True)
class Sample:
    X: Any
    outcome: Outcome
    cv: Any = None

    def splits(self, default_folds: int = 5) -> list[Split]:
        """The splits of `cv`, without the rows of no weight."""
        splits = _among(self.outcome.splits(self.cv, default_folds), self.outcome.weights > 0)
        if not splits:
            raise InputError(
                "No split has weighted samples on both sides: 1 sample or group cannot be "
                "validated. Give more samples a positive weight."
            )
        return splits

    def take(self, rows: np.ndarray) -> "Sample":
        """The rows, in their order in the table, so that time still runs forward."""
        rows, outcome, cv = np.sort(rows), self.outcome, self.cv
        if isinstance(cv, list | tuple):
            taken = np.isin(np.arange(len(outcome.y)), rows)
            splits = _among(outcome.splits(cv), taken)
            cv = [tuple(np.searchsorted(rows, side) for side in split) for split in splits] or None
        groups = None if outcome.groups is None else outcome.groups[rows]
        outcome = replace(outcome, y=outcome.y[rows], weights=outcome.weights[rows], groups=groups)
        try:
            outcome.splits(cv if hasattr(cv, "split") else [])
        except ValueError:  # such as a first period of one group: plain folds, inside it alone
            cv = None
        return Sample(self.X[rows], outcome, cv)


def _among(splits: list[Split], kept: np.ndarray) -> list[Split]:
    splits = [(train[kept[train]], test[kept[test]]) for train, test in splits]
    return [(train, test) for train, test in splits if len(train) and len(test)]
