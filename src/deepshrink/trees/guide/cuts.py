"""Where to cut a variable that the tests have chosen: the search for the least Gini impurity."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from deepshrink.trees.guide.association import pair_bins
from deepshrink.trees.guide.kernels import EMPTY
from deepshrink.trees.guide.sample import Sample

_MOST_LEVELS_TO_ENUMERATE = 11
_FEWEST_LEVELS_TO_MERGE = 21


@dataclass(frozen=True)
class Rule:
    """Which rows go left.

    With `levels` (numbered as by `level_cells`), those in one of the levels. They are the smaller
    side, so a level that the node never saw goes to the larger. Otherwise, those whose sum of
    `columns` times `coefficients` is at most `threshold`, and the missing ones if `missing_left`.
    """

    columns: tuple[int, ...]
    coefficients: tuple[float, ...] = (1.0,)
    threshold: float = 0.0
    missing_left: bool = False
    saw_missing: bool = False
    levels: tuple[int, ...] = ()

    def project(self, values: np.ndarray) -> np.ndarray:
        # Not a matrix product, whose rounding depends on the number of rows.
        return (values * self.coefficients).sum(axis=1)

    def goes_left(self, values: np.ndarray) -> np.ndarray:
        """`values` holds the rule's own columns."""
        if self.levels:
            return np.isin(level_cells(values[:, 0]), self.levels, kind="sort")
        projected = self.project(values)
        return ~(projected > self.threshold) if self.missing_left else projected <= self.threshold


def level_cells(values: np.ndarray) -> np.ndarray:
    """Categories counted from 1, with 0 for missing."""
    return np.fmax(values + 1, 0).astype(np.intp)


def cut_one(node: Sample, column: int, min_leaf: float) -> Rule | None:
    """The best rule on one variable that leaves `min_leaf` samples on each side, if any does."""
    if node.categorical[column]:
        return _cut_levels(node, column, min_leaf)
    return cut_ordered(node, Rule((column,)), min_leaf)


def cut_ordered(node: Sample, rule: Rule, min_leaf: float) -> Rule | None:
    """Complete a rule that has its columns and coefficients."""
    projected = rule.project(node.values(rule.columns))
    distinct, ranks = np.unique(projected, return_inverse=True)
    table = node.table(ranks, len(distinct))
    saw_missing = bool(np.isnan(distinct[-1]))
    left = np.cumsum(table[:, :-1], axis=1)
    if saw_missing:  # missing rows go right (at the last cut, alone), or else left
        left = np.concatenate([left, left + table[:, -1:]], axis=1)
    best = _best(node, left, min_leaf)
    if best is None:
        return None
    missing_left, place = divmod(best, len(distinct) - 1)
    if not saw_missing:
        missing_left = 2 * left[:, best].sum() >= node.size
    threshold = float(_between(distinct[place], distinct[place + 1]))
    return replace(
        rule, threshold=threshold, missing_left=bool(missing_left), saw_missing=saw_missing
    )


def cut_pair(node: Sample, pair: np.ndarray, min_leaf: float, n_training: float) -> Rule | None:
    """The first cut of the best two-level tree that cuts one of the pair, then the other."""
    n_cuts = min(max(int(node.size * min(100 / n_training, 1)), 9), node.size - 2 * min_leaf + 1)
    steps = np.arange(1, int(n_cuts) + 1) / (int(n_cuts) + 1)
    ranks = min_leaf + np.floor(steps * (node.size - 2 * min_leaf))
    axes = [
        _level_axis(node, one, other) if node.categorical[one] else _ordered_axis(node, one, ranks)
        for one, other in (pair.tolist(), pair[::-1].tolist())
    ]
    height, width = (axis.cells.max() + 1 for axis in axes)
    table = node.table(axes[0].cells * width + axes[1].cells, height * width)
    corner = table.reshape(-1, height, width).cumsum(axis=1).cumsum(axis=2)
    purities = []
    for left in (corner, corner.transpose(0, 2, 1)):
        purity = np.zeros(left.shape[1])
        for child in (left, left[:, -1:] - left):
            whole = child[:, :, -1:]
            divided = _split_purity(node, child, whole, min_leaf).max(axis=1)
            purity += np.maximum(divided, _purity(node, whole[:, :, 0]))
        legal = np.isfinite(_split_purity(node, left[:, :, -1], node.totals[:, None], min_leaf))
        purities.append(np.where(legal, purity, -np.inf))
    best = _first_best(np.concatenate(purities))
    if best is None:
        return None
    return axes[0].rule_after(best) if best < height else axes[1].rule_after(best - height)


@dataclass(frozen=True)
class _Axis:
    """A variable as ordered cells, and the rule that sends the cells up to a given one left."""

    cells: np.ndarray
    rule_after: Callable[[int], Rule]


def _ordered_axis(node: Sample, column: int, ranks: np.ndarray) -> _Axis:
    values = node.values([column])[:, 0]
    missing = np.isnan(values)
    distinct, places = np.unique(values[~missing], return_inverse=True)
    below = np.cumsum(np.bincount(places, node.weights[~missing]))
    places = np.unique(np.searchsorted(below, ranks * below[-1] / node.size - EMPTY))
    places = np.unique(np.minimum(places, len(distinct) - 2)) if len(distinct) > 1 else places[:0]
    thresholds = np.concatenate([[-np.inf], _between(distinct[places], distinct[places + 1])])
    cells = np.where(missing, 0, np.searchsorted(thresholds, values))

    def rule_after(cell: int) -> Rule:
        saw_missing = bool(missing.any())
        if cell == 0:
            return Rule((column,), threshold=np.inf, saw_missing=True)
        missing_left = saw_missing or bool(2 * node.weights[cells <= cell].sum() >= node.size)
        return Rule((column,), (1.0,), float(thresholds[cell]), missing_left, saw_missing)

    return _Axis(cells, rule_after)


def _level_axis(node: Sample, column: int, other: int) -> _Axis:
    """Levels in the order that best tells the classes apart within the other variable's bins."""
    levels, places = _levels(node, column)
    bins = pair_bins(node, np.array([other]), most_bins=4, quantile_bins=False).cells[0]
    bins = bins.astype(np.intp)
    n_bins = bins.max() + 1
    table = node.table(bins * len(levels) + places, n_bins * len(levels))
    table = table.reshape(-1, n_bins, len(levels))
    order, sizes = _discriminant_order(node, table), table.sum(axis=(0, 1))
    return _Axis(
        np.argsort(order)[places],
        lambda cell: _level_rule(column, levels, sizes, order[: cell + 1]),
    )


def _cut_levels(node: Sample, column: int, min_leaf: float) -> Rule | None:
    levels, places = _levels(node, column)
    table = node.table(places, len(levels))
    merged = None
    if len(levels) <= _MOST_LEVELS_TO_ENUMERATE:
        merged = np.arange(len(levels))
    elif (
        2 < len(node.present) <= _MOST_LEVELS_TO_ENUMERATE
        and len(levels) >= _FEWEST_LEVELS_TO_MERGE
    ):
        costs = (table.T * node.class_factors) @ node.costs[:, node.present]
        merged = np.unique(costs.argmin(axis=1), return_inverse=True)[1]

    if merged is not None and merged.any():
        subsets = (np.arange(1, 2 ** merged.max())[:, None] >> merged) & 1
        best = _best(node, table @ subsets.T, min_leaf)
        chosen = None if best is None else np.flatnonzero(subsets[best])
    else:
        order = _discriminant_order(node, table[:, None])
        best = _best(node, np.cumsum(table[:, order], axis=1), min_leaf)
        chosen = None if best is None else order[: best + 1]
    return None if chosen is None else _level_rule(column, levels, table.sum(axis=0), chosen)


def _levels(node: Sample, column: int) -> tuple[np.ndarray, np.ndarray]:
    """The levels that occur, and each row's place among them."""
    cells = level_cells(node.values([column])[:, 0])
    occurs = np.bincount(cells) > 0
    return occurs.nonzero()[0], (occurs.cumsum() - 1)[cells]


def _level_rule(column: int, levels: np.ndarray, sizes: np.ndarray, chosen: np.ndarray) -> Rule:
    if 2 * sizes[chosen].sum() > sizes.sum():
        chosen = np.delete(np.arange(len(levels)), chosen)
    return Rule((column,), levels=tuple(sorted(levels[chosen].tolist())))


def _discriminant_order(node: Sample, table: np.ndarray) -> np.ndarray:
    """The levels of a table (classes by bins by levels), along its first correspondence axis.

    With one bin this is the first discriminant of the levels' dummy coding, which for two classes
    sorts the levels by their share of one class.
    """
    shares = node.totals[node.present, None, None] / node.size
    table, roots = table[node.present], np.sqrt(table.sum(axis=(0, 1)))
    residuals = (table - shares * table.sum(axis=0)) / np.sqrt(shares) / roots
    axis = np.linalg.svd(residuals.reshape(-1, len(roots)), full_matrices=False).Vh[0]
    return np.argsort(axis / roots, kind="stable")


def _between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The midpoint, if a float lies between; infinity where `high` is the missing value."""
    middle = low / 2 + high / 2
    return np.where(np.isnan(high), np.inf, np.where(middle < high, middle, low))


def _purity(node: Sample, table: np.ndarray) -> np.ndarray:
    """Mass times one minus the Gini impurity, for counts whose first axis is the class."""
    flat = table.reshape(len(table), -1)
    factors = node.class_factors
    purity = np.square(factors) @ np.square(flat) / np.maximum(factors @ flat, EMPTY)
    return purity.reshape(table.shape[1:])


def _split_purity(node: Sample, left: np.ndarray, whole: np.ndarray, min_leaf: float) -> np.ndarray:
    right = whole - left
    legal = np.minimum(left.sum(axis=0), right.sum(axis=0)) >= min_leaf - EMPTY
    return np.where(legal, _purity(node, left) + _purity(node, right), -np.inf)


def _best(node: Sample, left: np.ndarray, min_leaf: float) -> int | None:
    return _first_best(_split_purity(node, left, node.totals[:, None], min_leaf))


def _first_best(purities: np.ndarray) -> int | None:
    """Rounding error does not settle a tie."""
    most = purities.max(initial=-np.inf)
    return int((purities >= most * (1 - 1e-12)).argmax()) if most > -np.inf else None
