"""Is there a signal? The real outcome against shuffled ones, under one fixed, fast procedure.

Kernel ridge finds signal that is spread over many features, and the largest correlations find
signal that sits in a few. Both are linear in the outcome, so all shuffles are matrix products.
Nothing but the statistic sees the outcome, so the test is exact.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from deepshrink.shuffles import shuffles
from deepshrink.solvers.links import output_targets
from deepshrink.study.cohort import Cohort
from deepshrink.study.screening import Screen, screen
from deepshrink.study.settings import Settings

PROCEDURE = (
    "the best of kernel ridge regression (linear and Gaussian, at three penalties, scored on "
    "held-out samples) and the 1, 4 and 16 largest correlations of single features"
)
_PENALTIES = (0.1, 1.0, 10.0)
_LARGEST = (1, 4, 16)
_MOST_KERNEL_ROWS = 600
_N_PILOT = 200
_BATCH_CELLS = 2**23
_WANTED_P = 0.01
_CLIP = 4.0
# A share of the shuffles is a task: seconds of work, and enough to repay preparing the table.
_FEWEST_IN_A_SHARE, _MOST_SHARES, _PRODUCTS_IN_A_SHARE = 334, 200, 5e10
_N_FOR_DESIGN = 999


@dataclass(frozen=True)
class PermutationTest:
    """Is there a signal? p = (permutations that did as well + 1) / (permutations + 1)."""

    p_value: float
    n_permutations: int
    smallest_p: float  # the least that this design and this many permutations can give
    procedure: str  # a noun phrase: what was run on the real and on each shuffled outcome
    scheme: str  # a clause: how outcomes were shuffled, as "whole groups of equal size swapped"
    observed: float  # the statistic; larger is more signal
    shuffled: np.ndarray  # the statistic of each permutation


@dataclass(frozen=True)
class Share:
    """The statistics of the real outcome, and then of some of the shuffled ones."""

    statistics: np.ndarray
    unchanged: np.ndarray  # whether the shuffle left the outcome as it was
    scheme: str


def count_shares(cohort: Cohort, settings: Settings) -> int:
    """By the table's size alone, so that the p-value does not depend on the workers."""
    n_rows, n_columns = cohort.columns.shape
    products = (n_rows * n_columns + 6 * min(n_rows, _MOST_KERNEL_ROWS) ** 2) * max(
        len(cohort.classes) - 1, 1
    )
    size = max(_FEWEST_IN_A_SHARE, _PRODUCTS_IN_A_SHARE / products)
    return min(math.ceil(settings.n_permutations / size), _MOST_SHARES)


def shuffle_share(cohort: Cohort, settings: Settings, number: int, n_shares: int) -> Share:
    cohort, scheme = _design(cohort, settings)
    random = np.random.default_rng(settings.random_state)
    statistics = _Statistics(screen(cohort, settings.zeros), cohort.units, random)
    own = np.random.Generator(cast(np.random.PCG64, random.bit_generator).jumped(number))
    count = len(range(number, settings.n_permutations, n_shares))
    parts, same = [statistics(np.arange(len(cohort.y))[None])], [np.ones(1, dtype=bool)]
    for orders in statistics.batches(count, own):
        parts.append(statistics(orders))
        same.append(_same_outcome(cohort, orders))
    return Share(np.concatenate(parts), np.concatenate(same), scheme)


def permutation_test(shares: list[Share]) -> PermutationTest:
    first = shares[0]
    values = np.concatenate([first.statistics[:1], *(share.statistics[1:] for share in shares)])
    unchanged = np.concatenate([first.unchanged[:1], *(share.unchanged[1:] for share in shares)])
    values[unchanged] = values[0]  # not left to rounding
    # The real outcome is one row among the others here, so tuning by the best column is fair.
    spread = np.maximum(values.std(axis=0), 1e-6)
    best = ((values - values.mean(axis=0)) / spread).max(axis=1)
    p_value, smallest_p = float((best >= best[0] - 1e-6).mean()), float(unchanged.mean())
    return PermutationTest(
        p_value, len(best) - 1, smallest_p, PROCEDURE, first.scheme, float(best[0]), best[1:]
    )


def _design(cohort: Cohort, settings: Settings) -> tuple[Cohort, str]:
    """The rows to shuffle, and how."""
    if cohort.groups is None:
        return cohort, "outcomes shuffled among all samples"
    if _varies_within(cohort):
        return cohort, "whole groups of equal size swapped, and outcomes shuffled within each group"
    sizes, random = np.bincount(cohort.units), np.random.default_rng(settings.random_state)
    order = random.permutation(len(cohort.y))
    wanted = max(_WANTED_P, 1 / (settings.n_permutations + 1))
    if not np.ptp(sizes) or _least_p(cohort, random) <= wanted:
        return cohort, "whole groups of equal size swapped"
    # Few groups share a size. Cut to the smallest, any two can swap.
    place = pd.Series(order).groupby(cohort.units[order]).cumcount().to_numpy()
    scheme = f"whole groups swapped, each cut at random to the smallest size, {sizes.min()}"
    return cohort.rows(np.sort(order[place < sizes.min()])), scheme


def _least_p(cohort: Cohort, random: np.random.Generator) -> float:
    count = int(np.clip(_BATCH_CELLS // len(cohort.y), _N_PILOT, _N_FOR_DESIGN))
    unchanged = _same_outcome(cohort, shuffles(cohort.units, count, random))
    return float(unchanged.mean())


def _varies_within(cohort: Cohort) -> bool:
    return bool(pd.Series(cohort.y).groupby(cohort.units).nunique().max() > 1)


def _same_outcome(cohort: Cohort, orders: np.ndarray) -> np.ndarray:
    """Shuffles that change nothing, or only swap the names of classes."""
    shuffled = cohort.y[orders]
    if not cohort.classes:
        return (shuffled == cohort.y).all(axis=1)
    _, first, codes = np.unique(cohort.y, return_index=True, return_inverse=True)
    return (shuffled == shuffled[:, first[codes]]).all(axis=1)


class _Statistics:
    """Maps orders of the outcome to rows of statistics."""

    def __init__(self, seen: Screen, units: np.ndarray, random: np.random.Generator) -> None:
        self.X, self.units = seen.X, units
        self.targets = output_targets(seen.targets).astype(np.float32)
        if seen.targets.shape[1] == 1:
            self.targets = self.targets.clip(-_CLIP, _CLIP)
        self.rows = np.sort(random.permutation(len(units))[:_MOST_KERNEL_ROWS])
        sampled = self.X if len(self.rows) == len(units) else self.X[self.rows]
        self.smoothers = _held_out_smoothers(sampled, units[self.rows])
        # Under groups, some features correlate with any outcome more easily than others.
        pilot = sum(self._squares(orders).sum(axis=0) for orders in self.batches(_N_PILOT, random))
        self.scales = _N_PILOT / np.maximum(pilot, 1e-3)

    def batches(self, count: int, random: np.random.Generator) -> Iterator[np.ndarray]:
        size = max(1, _BATCH_CELLS // (max(self.X.shape) * self.targets.shape[1]))
        for start in range(0, count, size):
            yield shuffles(self.units, min(size, count - start), random)

    def __call__(self, orders: np.ndarray) -> np.ndarray:
        targets = self.targets[orders[:, self.rows].T]  # rows, orders, outputs
        columns = []
        for smoother in self.smoothers:
            predicted = (smoother @ targets.reshape(len(targets), -1)).reshape(targets.shape)
            size = np.sqrt(np.square(predicted).sum(axis=(0, 2)))
            columns.append((predicted * targets).sum(axis=(0, 2)) / np.maximum(size, 1e-20))
        squares = self._squares(orders) * self.scales
        if squares.shape[1] > _LARGEST[-1]:
            squares = np.partition(squares, -_LARGEST[-1], axis=1)[:, -_LARGEST[-1] :]
        largest = -np.sort(-squares, axis=1)
        columns += [np.sqrt(largest[:, :count].sum(axis=1)) for count in _LARGEST]
        return np.column_stack(columns).astype(np.float64)

    def _squares(self, orders: np.ndarray) -> np.ndarray:
        """Orders by features: squared products with the outcome, summed over its columns."""
        products = self.targets.T[:, orders].reshape(-1, len(self.X)) @ self.X
        shape = self.targets.shape[1], len(orders), self.X.shape[1]
        return np.square(products, out=products).reshape(shape).sum(axis=0)


def _held_out_smoothers(X: Any, units: np.ndarray) -> list[np.ndarray]:
    """Matrices that map an outcome to each unit's ridge prediction from the other units."""
    gram = (X @ X.T).astype(np.float64) / max(X.shape[1], 1)
    distances = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
    gaussian = np.exp(-distances / max(distances.mean(), 1e-12))
    gaussian -= gaussian.mean(axis=0)
    gaussian -= gaussian.mean(axis=1, keepdims=True)
    together, identity = units == units[:, None], np.eye(len(X))
    smoothers = []
    for kernel in (gram, gaussian):
        values, vectors = np.linalg.eigh(kernel)
        values = values.clip(0) / max(values.mean(), 1e-12)
        for penalty in _PENALTIES:
            inverse = vectors / (values + penalty) @ vectors.T
            smoothers.append(identity - np.linalg.solve(inverse * together, inverse))
    return [smoother.astype(np.float32) for smoother in smoothers]
