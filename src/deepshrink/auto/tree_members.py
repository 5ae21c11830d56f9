"""The blend's forests and boosted trees."""

from dataclasses import dataclass, replace

import numpy as np

from deepshrink.auto.parts import Bench, ForestPart, Trial, one_setting
from deepshrink.nets.training import is_wide
from deepshrink.trees.boosting import boost
from deepshrink.trees.engine import Forest, RankedTable, TreeSettings, grow_forest, rank_columns

_MANY_ROWS = 5000
# Among more columns than this, a split that tries a random few hardly ever meets a useful one.
_MOST_COLUMNS, _SHORTLISTED = 10_000, 2000


@dataclass(frozen=True)
class _Shortlist:
    """The columns of the trees' view that one fold's trees may use."""

    table: RankedTable
    columns: np.ndarray
    n_columns: int

    def widened(self, forest: Forest) -> Forest:
        return replace(forest, columns=self.columns[forest.columns], n_columns=self.n_columns)

    def spread(self, gains: np.ndarray) -> np.ndarray:
        return np.bincount(self.columns, gains, self.n_columns)


def try_forest(bench: Bench, random_cuts: bool = True) -> Trial:
    shortlists, outcome = _shortlists(bench), bench.outcome
    n_rows, n_columns = shortlists[-1].table.X.shape
    settings = TreeSettings(
        min(max(n_columns // (2 if random_cuts else 3), 1), int(3 * np.sqrt(n_columns))),
        random_cuts=random_cuts,
        bootstrap=not random_cuts,
        min_samples_split=max(3 if random_cuts else 5, n_rows // 1000),
    )
    y = outcome.y if outcome.n_classes else bench.targets[:, 0]
    parts = []
    for fold, (weights, shortlist) in enumerate(zip(bench.folds, shortlists, strict=True)):
        n_trees = (60 if n_rows < _MANY_ROWS else 30) * (2 if fold == len(bench.splits) else 1)
        own = replace(outcome, y=y, weights=weights, seed=outcome.seed + fold)
        grown = grow_forest(shortlist.table, own, settings, n_trees)
        parts.append(ForestPart([shortlist.widened(grown.forest)], np.zeros(1), 1.0))
    return one_setting(bench, parts, bench.credit("trees", shortlist.spread(grown.gains())))


def try_boosting(bench: Bench) -> Trial:
    shortlists = _shortlists(bench)
    n_rows, n_columns = bench.viewed["trees"].shape
    depth, rate, n_rounds = (3, 0.2, 80) if is_wide(n_rows, n_columns) else (6, 0.1, 300)
    tried = min(max(n_columns // 2, 1), 100)
    settings = TreeSettings(tried, bootstrap=False, max_depth=depth, min_samples_leaf=10)
    tables = [shortlist.table for shortlist in shortlists]
    models = boost(tables, bench.outcome, bench.splits, settings, rate, n_rounds)
    parts = [
        ForestPart(list(map(shortlist.widened, model.forests)), model.start, 1.0)
        for model, shortlist in zip(models, shortlists, strict=True)
    ]
    return one_setting(bench, parts, bench.credit("trees", shortlists[-1].spread(models[-1].gains)))


def _shortlists(bench: Bench) -> list[_Shortlist]:
    X, views = bench.viewed["trees"], bench.viewed.views
    n_columns, categorical = X.shape[1], views.encoding.categorical

    def choose(fold: int) -> _Shortlist:
        sizes = bench.credit("main", bench.covariances("main", fold))[views.sources("trees")]
        columns = np.sort(np.argpartition(-sizes, _SHORTLISTED)[:_SHORTLISTED])
        return _Shortlist(rank_columns(X[:, columns], categorical[columns]), columns, n_columns)

    def choose_all() -> list[_Shortlist]:
        if n_columns > _MOST_COLUMNS:
            return list(map(choose, range(len(bench.folds))))
        whole = _Shortlist(rank_columns(X, categorical), np.arange(n_columns), n_columns)
        return [whole] * len(bench.folds)

    return bench.once("shortlists", choose_all)
