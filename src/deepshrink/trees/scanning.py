"""Multi-grained scanning (Zhou & Feng, 2017): forests read every window of adjacent features."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deepshrink.base import Outcome
from deepshrink.compiled import in_threads
from deepshrink.errors import InputError
from deepshrink.preprocessing.scaling import as_dense
from deepshrink.splits import Split
from deepshrink.trees.engine import Forest, rank_columns
from deepshrink.trees.recipes import COMPLETELY_RANDOM, RANDOM
from deepshrink.trees.stacking import Member, as_features, grow_members, reliance

MOST_PIECES = 500_000
MOST_CELLS = 100_000_000

_KINDS = [RANDOM, RANDOM, COMPLETELY_RANDOM, COMPLETELY_RANDOM]
_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class Scanner:
    """The forests of one window size. Its features run by position, then forest, then class."""

    windows: np.ndarray  # positions by the columns in each
    forests: list[Forest]

    def __call__(self, X: Any, n_jobs: int | None) -> np.ndarray:
        def scan_block(start: int) -> np.ndarray:
            pieces = _pieces(X[start : start + height], self.windows)
            features = as_features([forest.predict(pieces) for forest in self.forests])
            return features.reshape(len(pieces) // len(self.windows), -1)

        height = max(1, _BLOCK_CELLS // self.windows.size)
        return np.vstack(in_threads(scan_block, range(0, X.shape[0], height), n_jobs))


@dataclass(frozen=True)
class Scan:
    """A scanner with what is known only while fitting."""

    scanner: Scanner
    members: list[Member]
    features: np.ndarray  # held out, for the training rows

    def credit(self, demand: np.ndarray, n_columns: int) -> np.ndarray:
        """Pass the importance of the scanned features back to the columns in their windows."""
        windows = self.scanner.windows
        by_forest = demand.reshape(len(windows), len(self.members), -1).sum(axis=2)
        within = np.array([reliance([member], np.ones(1)) for member in self.members])
        return np.bincount(windows.ravel(), (by_forest @ within).ravel(), n_columns)


def plan_windows(sizes: Any, stride: int, n_rows: int, n_numeric: int) -> list[np.ndarray]:
    """For each size, the columns of each window. Refuses sizes that do not fit."""
    plans = []
    for size in [] if sizes is None else np.ravel(sizes).tolist():
        if not isinstance(size, int) or not 1 <= size <= n_numeric:
            raise InputError(
                f"window_sizes must be whole numbers from 1 to {n_numeric}, the number of numeric "
                f"features; got {sizes!r}."
            )
        starts = np.arange(0, n_numeric - size + 1, stride)
        n_pieces = n_rows * len(starts)
        if n_pieces > MOST_PIECES or n_pieces * size > MOST_CELLS:
            raise InputError(
                f"A window of {size} cuts the table into {n_pieces:,} pieces; the limits are "
                f"{MOST_PIECES:,} pieces and {MOST_CELLS:,} values. Raise window_stride."
            )
        plans.append(starts[:, None] + np.arange(size))
    return plans


def scan(
    X: Any,
    windows: np.ndarray,
    outcome: Outcome,
    n_trees: int,
    periods: list[Split],
    n_jobs: int | None,
) -> Scan:
    """Fit to the pooled pieces. A row's pieces, and its group's, enter a bag together."""
    pieces = np.arange(X.shape[0] * len(windows)).reshape(-1, len(windows))
    rows = pieces.ravel() // len(windows)
    grouped = outcome.groups is not None and np.ptp(outcome.groups[outcome.weights > 0]) > 0
    pooled = replace(
        outcome,
        y=outcome.y[rows],
        weights=outcome.weights[rows],
        groups=np.asarray(outcome.groups)[rows] if grouped else rows,
    )
    periods = [(pieces[past].ravel(), pieces[present].ravel()) for past, present in periods]
    table = rank_columns(_pieces(X, windows), n_jobs=n_jobs)
    members = grow_members(table, pooled, _KINDS, n_trees, periods, n_jobs)
    features = as_features([member.held_out for member in members]).reshape(X.shape[0], -1)
    return Scan(Scanner(windows, [member.forest for member in members]), members, features)


def _pieces(X: Any, windows: np.ndarray) -> np.ndarray:
    chosen = X[:, windows.ravel()]
    return as_dense(chosen).reshape(-1, windows.shape[1])
