"""Forests whose outputs become features. The training rows must get held-out outputs."""

from dataclasses import dataclass, replace

import numpy as np

from deepshrink.base import Outcome
from deepshrink.compiled import in_threads
from deepshrink.solvers.links import output_targets
from deepshrink.splits import Split
from deepshrink.trees.engine import Forest, RankedTable, TreeSettings, grow_forest


@dataclass(frozen=True)
class Member:
    forest: Forest
    settings: TreeSettings
    held_out: np.ndarray  # rows by outputs
    used: np.ndarray  # the columns that it splits on
    reliance: np.ndarray  # and their shares of its gains


def grow_members(
    table: RankedTable,
    outcome: Outcome,
    kinds: list[TreeSettings],
    n_trees: int,
    periods: list[Split],
    n_jobs: int | None,
) -> list[Member]:
    """A forest of each kind. Held-out outputs are out-of-bag, except that the test rows of
    `periods` get theirs from a forest of that split's training rows."""

    def grow(number: int) -> Member:
        own = replace(outcome, seed=int(seeds[number]))
        grown = grow_forest(table, own, kinds[number], n_trees)
        held_out, gains = grown.out_of_bag(), grown.gains()
        for past, present in periods:
            weights = outcome.weights * np.bincount(past, minlength=len(outcome.y))
            earlier = grow_forest(table, replace(own, weights=weights), kinds[number], n_trees)
            held_out[present] = earlier.forest.predict(table.X[present])
        used = np.flatnonzero(gains)
        return Member(grown.forest, kinds[number], held_out, used, gains[used] / gains.sum())

    seeds = np.random.SeedSequence(outcome.seed).generate_state(len(kinds))
    return in_threads(grow, range(len(kinds)), n_jobs)


def periods_of(splits: list[Split], outcome: Outcome) -> list[Split]:
    """The splits, if they run forward in time; else none. Out-of-bag outputs see the future."""
    usable = [(train, test) for train, test in splits if outcome.weights[train].any() and len(test)]
    return usable if all(train.max() < test.min() for train, test in usable) else []


def as_features(outputs: list[np.ndarray]) -> np.ndarray:
    """Rows by forests and classes. Of two classes, the first says nothing more."""
    return np.hstack([output_targets(own) for own in outputs])


def reliance(members: list[Member], weights: np.ndarray) -> np.ndarray:
    """How much a weighted sum of the members rests on each column of their table."""
    total = np.zeros(members[0].forest.n_columns)
    for member, weight in zip(members, weights, strict=True):
        total[member.used] += weight * member.reliance
    return total
