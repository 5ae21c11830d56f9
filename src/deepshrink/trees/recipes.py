"""Which forests make a layer of the deep forest, and how many, for a table of a given shape."""

from dataclasses import dataclass
from itertools import cycle, islice, product

import numpy as np

from deepshrink.base import Outcome
from deepshrink.trees.engine import TreeSettings

RANDOM = TreeSettings()
COMPLETELY_RANDOM = TreeSettings(max_features=1, random_cuts=True)

_BREADTHS = (3, 1, 7, 0.5)  # the features tried at a split, in square roots of their number
_LEAF_SIZES = (1, 3, 8)
_MOST_DRAWN = 40_000
_DRAWS_FOR_A_UNIT_OF_LEAF = 2000
_FORESTS_IN_A_BLOCK = 10
# Past these amounts of work a default layer has fewer forests, tapered trees and fewer trees.
_LARGE, _LARGER, _LARGEST = 10_000, 40_000, 100_000


@dataclass(frozen=True)
class Recipe:
    varied: bool  # else half random and half completely random forests
    shrinks_every_layer: bool
    most_kept: float  # the largest share of a layer that the penalty may keep
    combine: str
    patience: int  # layers without a gain before growth stops
    margin: float  # a gain must exceed this many of its standard errors
    corrected: bool  # by a layer fitted to the residuals, or by calibrating probabilities

    def kinds(self, n_forests: int, n_columns: int, outcome: Outcome) -> list[TreeSettings]:
        """Each forest's settings."""
        if not self.varied:
            return list(islice(cycle([RANDOM, COMPLETELY_RANDOM]), n_forests))
        n_rows = int(np.count_nonzero(outcome.weights))
        n_drawn = min(n_rows, _MOST_DRAWN)
        kinds = [
            TreeSettings(
                max(1, int(breadth * n_columns**0.5)),
                random_cuts,
                min_samples_leaf=size * max(1, n_drawn // _DRAWS_FOR_A_UNIT_OF_LEAF),
                tapered=_work(n_columns, outcome) > _LARGER,
                bag_share=n_drawn / n_rows,
            )
            for size, breadth, random_cuts in product(_LEAF_SIZES, _BREADTHS, (True, False))
        ]
        return list(islice(cycle(kinds), n_forests))

    def blocks(self, n_forests: int) -> np.ndarray:
        """Each forest's group, for the group lasso."""
        numbers = np.arange(n_forests)
        if self.varied:
            return numbers % (2 * len(_BREADTHS))
        return numbers // (2 * _FORESTS_IN_A_BLOCK) * 2 + numbers % 2


RECIPES = {
    "varied": Recipe(True, True, 0.3, "weights", patience=1, margin=1.0, corrected=True),
    "paper": Recipe(False, False, 1.0, "mean", patience=2, margin=0.0, corrected=False),
}


def default_sizes(n_columns: int, outcome: Outcome) -> tuple[int, int]:
    """The forests in a layer, and the trees in a forest."""
    work = _work(n_columns, outcome)
    return 24 if work <= _LARGE else 8, 100 if work <= _LARGEST else 50


def _work(n_columns: int, outcome: Outcome) -> float:
    """Roughly in proportion to the time that a tree takes."""
    n_rows = np.count_nonzero(outcome.weights)
    return float(n_rows * np.sqrt(n_columns) * np.log2(max(outcome.n_classes, 2)))
