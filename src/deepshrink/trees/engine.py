"""The tree engine: rank a table once, then grow any number of forests on it.

In an estimator, `X = encode(self, X, fitting=True)` checks a user's table and numbers its
categories, `rank_columns(X, self.encoding_.categorical)` ranks it, and
`self.encoding_.importances(grown.gains())` credits the user's columns. Store `grown.forest`.

Examples
--------
>>> X = np.random.default_rng(0).normal(size=(200, 5))
>>> outcome = Outcome((X[:, 3] > 0).astype(int), 2, np.ones(200), groups=None, seed=0)
>>> table = rank_columns(X)
>>> grown = grow_forest(table, outcome, TreeSettings(random_cuts=True), n_trees=50)
>>> grown.out_of_bag().shape, int(grown.gains().argmax())
((200, 2), 3)

One shallow tree, on all rows and features, with other weights and the same ranks:

>>> from dataclasses import replace
>>> weighted = replace(outcome, weights=np.linspace(0, 1, 200))
>>> shallow = TreeSettings(max_features=None, max_depth=2, bootstrap=False)
>>> grow_forest(table, weighted, shallow, n_trees=1).forest.predict(X[:1])
array([[0., 1.]])
"""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from deepshrink.base import Outcome
from deepshrink.compiled import in_threads, kernel
from deepshrink.errors import InputError, check_count
from deepshrink.trees.encoding import encode
from deepshrink.trees.forest import CHILD, CUT, NODE, SLOT, Forest, renumber_slots
from deepshrink.trees.growth import grow_trees
from deepshrink.trees.ranks import CATEGORICAL, RankedTable, rank_columns
from deepshrink.trees.tallies import tallies_shape
from deepshrink.trees.workspace import Grown, Task, new_scratch

__all__ = [
    "Forest", "GrownForest", "RankedTable", "TreeSettings", "encode", "grow_forest",
    "rank_columns",
]  # fmt: skip

MOST_ROWS = 2**26
MANY_TRIED = 1000  # columns at a split; past it, the estimators' defaults taper
_BATCH_BYTES = 2**24
_FEWEST_TRIED = 64
_FEWEST_DRAWS = 100  # so that a share of a few large groups is not just one or two


@dataclass(frozen=True)
class TreeSettings:
    """The defaults give a random forest. With `random_cuts` they give extra trees, and with
    `max_features=1` as well, completely random trees.

    Parameters
    ----------
    max_features : "sqrt", "log2", int, float or None
        The columns tried at a split: a rule, a count, a share, or all.
    random_cuts : bool
        Try one random cut of each column, not all of them.
    bootstrap : bool
        Grow each tree on rows, or whole groups, drawn with replacement.
    max_depth : int, optional
        The most splits from the root to a leaf.
    min_samples_split : int
        A node of fewer distinct rows is a leaf.
    min_samples_leaf : int
        The least weight of a leaf, in rows of average weight. A row drawn twice counts twice.
    tapered : bool
        Try `max_features` at the root, and in a smaller node its share of them by rows, though
        at least 64. Most nodes are small, and there a wide search mostly fits noise.
    bag_share : float
        The draws of a bootstrap, as a share of the rows or groups.
    """

    max_features: Any = "sqrt"
    random_cuts: bool = False
    bootstrap: bool = True
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    tapered: bool = False
    bag_share: float = 1.0

    def __post_init__(self) -> None:
        check_count("min_samples_split", self.min_samples_split)
        check_count("min_samples_leaf", self.min_samples_leaf)
        if self.max_depth is not None:
            check_count("max_depth", self.max_depth)
        self.n_tried(1)

    def n_tried(self, n_columns: int) -> int:
        match self.max_features:
            case None:
                return n_columns
            case "sqrt":
                return int(np.sqrt(n_columns))
            case "log2":
                return max(1, int(np.log2(n_columns)))
            case Integral() as count if int(count) >= 1:
                return min(int(count), n_columns)
            case Real() as share if 0 < float(share) <= 1:
                return max(1, int(float(share) * n_columns))
        raise InputError(
            "max_features must be 'sqrt', 'log2', None, a count of at least 1, or a share above 0 "
            f"and up to 1; got {self.max_features!r}."
        )


@dataclass(frozen=True)
class GrownForest:
    """A forest with what is known only while fitting. An estimator stores just `forest`."""

    forest: Forest
    table: RankedTable
    outcome: Outcome
    in_bag: np.ndarray  # trees by rows
    node_gains: np.ndarray
    reached: np.ndarray  # of a lone tree: what the leaf of each row in its bag stores

    def out_of_bag(self, n_jobs: int | None = None) -> np.ndarray:
        """Each row's mean output from the trees that drew neither it nor its group.

        A row of zero weight is out of every bag, so weights can mark a fold. A row that is in
        every bag gets the outcome's mean.
        """
        outputs = self.forest.predict(self.table.X, n_jobs, skip=self.in_bag)
        if (unseen := np.isnan(outputs[:, 0])).any():
            outputs[unseen] = np.average(self.outcome.targets, axis=0, weights=self.outcome.weights)
        return outputs

    def gains(self, tree_weights: np.ndarray | None = None) -> np.ndarray:
        """For each column, the fall in impurity at its splits, averaged over trees and rows."""
        forest = self.forest
        weights = np.ones(forest.n_trees) if tree_weights is None else tree_weights
        if len(weights) != forest.n_trees:
            raise ValueError(f"Expected {forest.n_trees} tree weights.")
        by_slot = np.zeros(len(forest.columns))
        _add_gains(forest.nodes, forest.roots, self.node_gains, weights / weights.sum(), by_slot)
        by_slot *= forest.scale**2 / np.count_nonzero(self.outcome.weights)
        return np.bincount(forest.columns, by_slot, forest.n_columns)


def grow_forest(
    table: RankedTable,
    outcome: Outcome,
    settings: TreeSettings,
    n_trees: int,
    n_jobs: int | None = None,
) -> GrownForest:
    """Grow trees from `outcome.seed`; they are the same whatever `n_jobs` is.

    Weights may have any scale, and rows of zero weight take no part. To change the weights, the
    target or the seed, pass `dataclasses.replace(outcome, ...)`.
    """
    check_count("The number of trees", n_trees)
    n_rows, n_columns = table.X.shape
    task, centre, scale = _prepare(outcome, settings, n_rows, n_columns)
    seeds = np.random.SeedSequence(outcome.seed).generate_state(n_trees, np.uint64)
    in_bag = np.empty((n_trees, n_rows), dtype=bool)
    reached = task.pure_leaves[: n_rows if n_trees == 1 else 0].copy()

    def grow_batch(start: int) -> Grown:
        own = seeds[start : start + batch]
        room = len(own) * task.most_leaves
        out = Grown(
            np.empty(2 * room, dtype=NODE),
            np.empty(2 * room, dtype=np.float32),
            np.empty((room if task.n_classes > 2 else 0, task.n_classes), dtype=np.float32),
            np.empty(len(own), dtype=np.int64),
            in_bag[start : start + batch],
            reached,
        )
        scratch = new_scratch(task, n_columns, tallies_shape(table.ranks, task))
        n_shares = grow_trees(table.ranks, task, own, scratch, out)
        n_nodes = out.sizes.sum()
        return out._replace(
            nodes=out.nodes[:n_nodes].view(np.uint32).reshape(-1, 3),
            gains=out.gains[:n_nodes],
            shares=out.shares[:n_shares].copy(),
        )

    affordable = _BATCH_BYTES // (task.most_leaves * (32 + 4 * task.n_classes))
    batch = max(1, min(-(-n_trees // effective_n_jobs(n_jobs)), affordable))
    batches = in_threads(grow_batch, range(0, n_trees, batch), n_jobs)
    forest = _assemble(batches, table, task.n_classes, centre, scale)
    gains = np.concatenate([part.gains for part in batches])
    return GrownForest(forest, table, outcome, in_bag, gains, reached)


def _prepare(
    outcome: Outcome, settings: TreeSettings, n_rows: int, n_columns: int
) -> tuple[Task, float, float]:
    """The kernel's task, and the centre and scale that it took out of a numeric target."""
    y, weights = np.array(outcome.y, dtype=np.float64), np.array(outcome.weights, dtype=np.float64)
    if n_rows > MOST_ROWS:
        raise InputError(f"Trees take at most {MOST_ROWS:,} rows; got {n_rows:,}. Use a sample.")
    if y.shape != (n_rows,) or weights.shape != (n_rows,):
        raise ValueError(f"The table has {n_rows} rows, and the outcome must have as many.")
    if not (np.isfinite(y).all() and weights.min() >= 0 and 0 < weights.max() < np.inf):
        raise ValueError("Targets must be finite, and weights finite, not negative, not all zero.")
    if outcome.n_classes and not 0 <= y.min() <= y.max() < outcome.n_classes:
        raise ValueError(f"Classes must be numbered from 0 to {outcome.n_classes - 1}.")
    weights /= weights.max()
    live = weights > 0
    n_live = int(np.count_nonzero(live))
    centre, scale = 0.0, 1.0
    if not outcome.n_classes:
        centre = float(np.median(y[live]))
        scale = float(np.abs(y[live] - centre).max()) or 1.0
        y = np.where(live, y - centre, 0) / scale

    units, n_units = _units(live, outcome.groups, settings.bootstrap)
    weighted = bool(np.count_nonzero(weights == 1) < n_live)
    weights *= n_live / weights.sum()
    max_depth = int(min(settings.max_depth or n_rows, n_rows))
    n_tried = settings.n_tried(n_columns)
    n_draws = max(int(settings.bag_share * n_units), min(n_units, _FEWEST_DRAWS))
    task = Task(
        y,
        y.astype(np.uint32) if outcome.n_classes > 2 else y.astype(np.float32).view(np.uint32),
        weights,
        units,
        n_units,
        n_draws if settings.bootstrap else 0,
        int(outcome.n_classes),
        weighted=weighted,
        random_cuts=bool(settings.random_cuts),
        n_tried=n_tried,
        fewest_tried=min(n_tried, _FEWEST_TRIED) if settings.tapered else n_tried,
        max_depth=max_depth,
        most_leaves=min(n_rows, 2 ** min(max_depth, 32)),
        min_split=int(min(settings.min_samples_split, n_rows + 1)),
        min_leaf=float(min(settings.min_samples_leaf, n_rows)),
    )
    return task, centre, scale


def _units(live: np.ndarray, groups: np.ndarray | None, bootstrap: bool) -> tuple[np.ndarray, int]:
    """The number of the unit that a bag takes each row with, and how many have any weight."""
    if not bootstrap:
        return (~live).astype(np.uint32), 1
    units, n_units = np.cumsum(live) - 1, int(np.count_nonzero(live))
    if groups is not None:
        distinct, numbers = np.unique(groups[live], return_inverse=True)
        if len(distinct) > 1:  # a lone group cannot be held out from itself
            units[live], n_units = numbers, len(distinct)
    return np.where(live, units, n_units).astype(np.uint32), n_units


def _assemble(
    batches: list[Grown], table: RankedTable, n_classes: int, centre: float, scale: float
) -> Forest:
    shares = [np.eye(n_classes if n_classes > 2 else 0, n_classes, dtype=np.float32)]
    n_earlier = 0
    for part in batches:
        if n_earlier:
            mixed = (part.nodes[:, CHILD] == 0) & (part.nodes[:, CUT] >= n_classes)
            part.nodes[mixed, CUT] += n_earlier
        shares.append(part.shares)
        n_earlier += len(part.shares)
    nodes = np.concatenate([part.nodes for part in batches])
    columns, missing_right = np.divmod(renumber_slots(nodes, 2 * table.X.shape[1]), 2)
    return Forest(
        nodes,
        np.cumsum(np.concatenate([[0], *(part.sizes for part in batches)])),
        columns.astype(np.int32),
        np.where(missing_right, np.float32(np.inf), table.ranks.fills[columns]),
        table.ranks.layout["kind"][columns] == CATEGORICAL,
        np.concatenate(shares),
        n_classes,
        table.X.shape[1],
        centre,
        scale,
    )


@kernel(_nrt=False)
def _add_gains(
    nodes: np.ndarray, roots: np.ndarray, gains: np.ndarray, weights: np.ndarray, totals: np.ndarray
) -> None:
    for tree in range(len(weights)):
        own, own_gains = nodes[roots[tree] : roots[tree + 1]], gains[roots[tree] :]
        for node in range(len(own)):
            totals[own[node, SLOT]] += weights[tree] * own_gains[node]
