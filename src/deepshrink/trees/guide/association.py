"""GUIDE's chi-squared tests of the class against one variable, a pair, or a pair's discriminant."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, ndtri

from deepshrink.trees.guide import kernels
from deepshrink.trees.guide.sample import Sample, spans

_FEW_VALUES = 4
# A pair with a variable of more levels has too many cells for a test to find anything.
_MOST_LEVELS_IN_A_PAIR = 64
_MOST_LINEAR_TESTS = 50
_ROWS_A_CELL = 5  # of each class, on average
# For each number of bins, in standard deviations from the mean: the cuts that divide a uniform
# variable evenly. The nudge keeps a value that equals the mean on one side, whatever the rounding.
_EVEN_CUTS = {
    n_bins: np.sqrt(3) * (2 * np.minimum([1, 2, 3], n_bins - 1) / n_bins - 1) + 1e-9
    for n_bins in (2, 3, 4)
}


class Tally(NamedTuple):
    cells: np.ndarray  # columns by rows
    table: np.ndarray  # the cells of all the columns, by the node's classes
    edges: np.ndarray  # where each column's cells start in it, and last its length


@dataclass(frozen=True)
class Tests:
    """Pearson's statistic, and its degrees of freedom, for each of several tables."""

    chi_squared: np.ndarray
    freedom: np.ndarray

    def wilson_hilferty(self) -> np.ndarray:
        """Approximately the value with one degree of freedom that is as significant."""
        freedom = np.maximum(self.freedom, 1)
        root = 7 / 9 + np.sqrt(freedom) * (
            np.cbrt(self.chi_squared / freedom) - 1 + 2 / (9 * freedom)
        )
        converted = np.maximum(root * root * root, 0)
        return np.where(self.freedom > 1, converted, self.chi_squared * self.freedom)

    def exact(self) -> np.ndarray:
        """The same, by way of the p-value where a float can hold it."""
        p_values = chdtrc(np.maximum(self.freedom, 1), self.chi_squared * (self.freedom > 0))
        return np.where(p_values > 1e-300, critical_value(p_values), self.wilson_hilferty())


def critical_value(p_value: np.ndarray | float) -> np.ndarray:
    """The upper point of chi-squared with one degree of freedom."""
    return ndtri(p_value / 2) ** 2


def main_effects(node: Sample, quantile_bins: bool) -> Tests:
    """One test for each column. A column that is constant at the node has no freedom."""
    if sparse.issparse(node.X) and not quantile_bins:
        return Tests(*_sparse_tests(node).T)
    columns = np.arange(len(node.categorical))
    tests = np.empty((len(columns), 2))
    for span in spans(len(columns), len(node.rows)):
        values = node.values(columns[span]).T
        if quantile_bins:
            cuts = _quantile_cuts(values, 3 if node.size < 60 else 4)
        else:
            cuts = _even_cuts(_moments(values, node.weights), _main_bins(node))
        tests[span] = _pearson(node, *_tally(node, values, node.categorical[span], cuts)[1:])
    return Tests(*tests.T)


def interactions(node: Sample, columns: np.ndarray, most_bins: int, quantile_bins: bool) -> Tests:
    """For each of `all_pairs`: the class against all combinations of the two variables' bins."""
    cells, table, edges = pair_bins(node, columns, most_bins, quantile_bins)
    too_many = edges[1:] - edges[:-1] > _MOST_LEVELS_IN_A_PAIR + 1
    occupied_before = np.concatenate([[0], table.any(axis=1).cumsum()])
    places, edges = occupied_before.take(cells.T + edges[:-1]), occupied_before[edges]
    first, second = all_pairs(len(columns)).T
    tests = np.empty((len(first), 2))
    kernels.pair_tests(places, edges, node.ranks, node.weights, node.totals[node.present], tests)
    usable = (edges[1:] - edges[:-1] > 1) & ~too_many
    return Tests(tests[:, 0], tests[:, 1] * (usable[first] & usable[second]))


def linear_effects(node: Sample, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, Tests]:
    """Pairs of these ordered columns, the coefficients of their discriminants, and their tests.

    Only the pairs of the highest Fisher's ratio are tested, since each test reads every row.
    """
    values = node.values(columns).T
    centres, spreads = _moments(values, node.weights)
    spreads[spreads == 0] = 1
    values = (values - centres[:, None]) / spreads[:, None]
    pairs = all_pairs(len(columns))
    directions, ratios = _discriminants(node, values, pairs)
    if len(pairs) > _MOST_LINEAR_TESTS:
        best = np.sort(np.argpartition(-ratios, _MOST_LINEAR_TESTS)[:_MOST_LINEAR_TESTS])
        pairs, directions = pairs[best], directions[best]
    tests = np.empty((len(pairs), 2))
    for span in spans(len(pairs), len(node.rows)):
        projected = values[pairs[span, 0]] * directions[span, :1]
        projected += values[pairs[span, 1]] * directions[span, 1:]
        cuts = _even_cuts(_moments(projected, node.weights), _main_bins(node))
        _, table, edges = _tally(node, projected, np.zeros(len(projected), dtype=bool), cuts)
        tests[span] = _pearson(node, table, edges)
    return columns[pairs], directions / spreads[pairs], Tests(*tests.T)


@lru_cache(maxsize=8)
def all_pairs(n_columns: int) -> np.ndarray:
    return np.stack(np.triu_indices(n_columns, 1), axis=1)


def pair_bins(node: Sample, columns: np.ndarray, most_bins: int, quantile_bins: bool) -> Tally:
    """The coarse bins of an interaction test."""
    values = node.values(columns).T
    if quantile_bins:
        cuts = _quantile_cuts(values, 3)
    else:
        n_bins = int(np.sqrt(node.size / len(node.present) / _ROWS_A_CELL))
        cuts = _even_cuts(_moments(values, node.weights), max(2, min(n_bins, most_bins)))
    return _tally(node, values, node.categorical[columns], cuts)


def _main_bins(node: Sample) -> int:
    return 3 if node.size / len(node.present) < 4 * _ROWS_A_CELL else 4


def _moments(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    moments = np.empty((2, len(values)))
    kernels.dense_moments(values, weights, moments)
    return moments


def _even_cuts(moments: np.ndarray, n_bins: int) -> np.ndarray:
    return moments[0] + _EVEN_CUTS[n_bins][:, None] * moments[1]


def _quantile_cuts(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Missing values take the place of one bin, and a column of few values has a bin for each."""
    ascending = np.sort(values)
    ranks = np.zeros(ascending.shape, dtype=np.int32)
    np.cumsum(ascending[:, 1:] > ascending[:, :-1], axis=1, out=ranks[:, 1:])
    n_known = np.count_nonzero(ascending == ascending, axis=1)
    column, number = np.arange(len(ascending)), np.arange(_FEW_VALUES - 1)[:, None]
    bins = n_bins - (n_known < values.shape[1])
    places = np.maximum(np.ceil(n_known * np.minimum(number + 1, bins - 1) / bins) - 1, 0)
    top = ranks[:, -1]
    chosen = np.where(top < _FEW_VALUES, number, ranks[column, places.astype(np.intp)])
    chosen = np.clip(chosen, 0, np.maximum(top - 1, 0))
    return np.stack([ascending[column, (ranks == rank[:, None]).argmax(axis=1)] for rank in chosen])


def _tally(node: Sample, values: np.ndarray, categorical: np.ndarray, cuts: np.ndarray) -> Tally:
    cells, edges = np.empty(values.shape, np.uint8), np.zeros(len(values) + 1, np.intp)
    kernels.find_cells(values, categorical, cuts, cells, edges)
    table = np.zeros((edges[-1], len(node.present)))
    kernels.tally_dense(cells, edges, node.ranks, node.weights, table)
    return Tally(cells, table, edges)


def _sparse_tests(node: Sample) -> np.ndarray:
    X, width = (node.X.data, node.X.indices, node.X.indptr), node.X.shape[1]
    moments = np.repeat([[0.0], [0.0], [node.size], [node.size]], width, axis=1)
    kernels.sparse_moments(X, node.rows, node.weights, moments)
    cuts = _even_cuts(moments, _main_bins(node))
    edges = np.arange(width + 1) * kernels.ORDERED_CELLS
    table, totals = np.zeros((edges[-1], len(node.present))), node.totals[node.present]
    kernels.tally_sparse(X, node.rows, cuts, node.ranks, node.weights, totals, table)
    return _pearson(node, table, edges)


def _pearson(node: Sample, table: np.ndarray, edges: np.ndarray) -> np.ndarray:
    tests = np.empty((len(edges) - 1, 2))
    kernels.pearson(table.reshape(1, *table.shape), edges, node.totals[node.present], tests)
    return tests


def _discriminants(
    node: Sample, values: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's first discriminant and its ratio, from the rows within 2 sd of their class."""
    sizes, sums = np.empty((2, len(node.present), len(values), len(values)))
    squares, products = np.zeros((2, len(values), len(values)))
    for k in range(len(node.present)):
        own, weights = values.compress(node.ranks == k, axis=1), node.weights[node.ranks == k]
        means, spreads = _moments(own, weights)
        kept = np.abs(own - means[:, None]) <= 2 * spreads[:, None] + 1e-9
        own, weighted = np.where(kept, own, 0), kept * weights
        np.matmul(weighted, kept.T.astype(np.float64), out=sizes[k])
        np.matmul(weighted, own.T, out=sums[k])
        squares += weighted @ np.square(own).T
        products += (own * weights) @ own.T
    found = np.empty((len(pairs), 3))
    kernels.discriminants(sizes, sums, squares, products, 1e-9 * node.size, pairs, found)
    return found[:, :2], found[:, 2]
