"""Stability selection on complementary halves of whole groups (Shah and Samworth, 2013)."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from deepshrink.splits import Splitter
from deepshrink.study.cohort import Cohort
from deepshrink.study.screening import Screen

N_PAIRS = 25
THRESHOLD = 0.6
# A lasso would take each of several correlated features now and then, and none stably.
_L1_RATIO = 0.1
_HALVES_AT_ONCE = 25  # they share each pass over the table, but each holds its own columns


@dataclass(frozen=True)
class Stability:
    frequencies: np.ndarray  # of the screen's columns
    n_selected: int  # in each half
    false_bound: float  # on the expected number of stable features that carry no signal


def select_stably(seen: Screen, cohort: Cohort, seed: int) -> Stability:
    """How often each column is among the first that an elastic net takes from half of the units."""
    n_rows, n_columns = seen.X.shape
    # Their bound for unimodal frequencies is n_selected**2 / room. Take the most that keeps it 1.
    room = 2 * (2 * THRESHOLD - 1 - 1 / (2 * N_PAIRS)) * max(n_columns, 1)
    n_selected = max(1, min(int(np.sqrt(room) + 1e-9), n_rows // 2))
    units = cohort.units
    halves = Splitter(n_folds=2, n_repeats=N_PAIRS, random_state=seed)
    counts = np.zeros(n_columns)
    splits = halves.split(units, cohort.y, units if units.max() + 1 < n_rows else None)
    folds = (np.bincount(half, minlength=n_rows).astype(float) for half, _ in splits)
    while batch := list(islice(folds, _HALVES_AT_ONCE)):
        for columns in seen.first_selected(n_selected, batch, _L1_RATIO):
            counts[columns] += 1
    return Stability(counts / (2 * N_PAIRS), n_selected, n_selected**2 / room)
