"""The cascade: layers of forests, each of which also sees the outputs of the layer before."""

from dataclasses import dataclass, replace
from itertools import cycle, islice, product
from typing import Any

import numpy as np

from deepshrink.base import Outcome
from deepshrink.compiled import in_threads
from deepshrink.splits import Split
from deepshrink.trees.engine import Forest, RankedTable, TreeSettings
from deepshrink.trees.ranks import beside
from deepshrink.trees.selection import Selection, Selector, held_out_loss
from deepshrink.trees.stacking import (
    COMPLETELY_RANDOM,
    RANDOM,
    Member,
    as_features,
    grow_members,
    reliance,
)

_BREADTHS = (3, 1, 7, 0.5)  # the features tried at a split, in square roots of their number
_LEAF_SIZES = (1, 3, 8)
_ROWS_FOR_A_UNIT_OF_LEAF = 4000
_FORESTS_IN_A_BLOCK = 10
_EVIDENCE_OF_SIGNAL = 2.0  # standard errors by which the first layer must beat the mean


@dataclass(frozen=True)
class Recipe:
    varied: bool  # else half random and half completely random forests
    shrinks_every_layer: bool
    most_kept: float  # the largest share of a layer that the penalty may keep
    combine: str
    patience: int  # layers without a gain before growth stops
    margin: float  # a gain must exceed this many of its standard errors
    corrected: bool  # by a layer fitted to the residuals, or by calibrating probabilities


RECIPES = {
    "varied": Recipe(True, True, 0.3, "weights", patience=1, margin=1.0, corrected=True),
    "paper": Recipe(False, False, 1.0, "mean", patience=2, margin=0.0, corrected=False),
}


@dataclass(frozen=True)
class Layer:
    """The forests that were kept. A `residual` layer adds to the answer; another replaces it."""

    forests: list[Forest]
    kinds: list[TreeSettings]
    selection: Selection
    residual: bool


def cascade_outputs(layers: list[Layer], X: Any, n_jobs: int | None) -> np.ndarray:
    def outputs_of(layer: Layer, table: Any) -> list[np.ndarray]:
        return in_threads(lambda forest: forest.predict(table), layer.forests, n_jobs)

    outputs = outputs_of(layers[0], X)
    answer = layers[0].selection.combine(outputs)
    for layer in layers[1:]:
        outputs = outputs_of(layer, X if layer.residual else beside(X, as_features(outputs)))
        answer = layer.selection.combine(outputs) + (answer if layer.residual else 0)
    return answer


@dataclass(frozen=True)
class Trial:
    """A layer as grown, with the held-out answer of the cascade that it would end."""

    members: list[Member]
    selection: Selection
    residual: bool
    answer: np.ndarray
    loss: float

    def layer(self) -> Layer:
        forests, kinds = zip(*((m.forest, m.settings) for m in self.members), strict=True)
        return Layer(list(forests), list(kinds), self.selection, self.residual)


@dataclass(frozen=True)
class Builder:
    """Grows a cascade on one table. With `periods`, only their test rows judge it."""

    table: RankedTable
    outcome: Outcome
    splits: list[Split]
    periods: list[Split]
    recipe: Recipe
    selector: Selector
    n_forests: int
    n_trees: int
    n_jobs: int | None

    @property
    def judge(self) -> Outcome:
        tested = np.zeros(len(self.outcome.y))
        for _, present in self.periods:
            tested[present] = self.outcome.weights[present]
        return replace(self.outcome, weights=tested) if tested.any() else self.outcome

    def build(self, max_layers: int) -> tuple[list[Trial], list[Trial]]:
        """The layers to keep, and all that were tried."""
        tried, depth = [self._grow(self.table, 0, None)], 1
        # A row's outcome shapes the other rows' outputs, so on noise a later layer seems to gain.
        mean = np.average(self.judge.targets, axis=0, weights=self.judge.weights)
        if self.recipe.margin and not self._beats(tried[0].answer, mean, _EVIDENCE_OF_SIGNAL):
            max_layers = 1
        while len(tried) < min(max_layers, depth + self.recipe.patience):
            tried.append(self._grow(self._table_after(tried[-1]), len(tried), None))
            if self._beats(tried[-1].answer, tried[depth - 1].answer, self.recipe.margin):
                depth = len(tried)
        kept = tried[:depth]
        if not self.recipe.shrinks_every_layer:
            kept[-1] = self._shrink(kept[-1].members, None, self.selector)
        if self.recipe.corrected and not self.outcome.n_classes and depth < max_layers:
            tried.append(self._grow(self.table, len(tried), kept[-1].answer))
            kept += self._as_correction(tried[-1], kept[-1].answer)
        return kept, tried

    def importances(self, trials: list[Trial]) -> np.ndarray:
        """The importance of a forest's output passes back to the columns that the forest used."""
        n_columns, last = self.table.X.shape[1], trials[-1]
        total = reliance(last.members, last.selection.weights / last.selection.weights.sum())
        if last.residual:
            added = max(trials[-2].loss - last.loss, 0) / max(self.judge.scale**2, trials[-2].loss)
            return added * total + (1 - added) * self.importances(trials[:-1])
        for trial in reversed(trials[:-1]):
            weights = total[n_columns:].reshape(len(trial.members), -1).sum(axis=1)
            own, total = total[:n_columns], reliance(trial.members, weights)
            total[:n_columns] += own
        return total

    def _as_correction(self, trial: Trial, so_far: np.ndarray) -> list[Trial]:
        """A residual layer at full weight, or nothing if it does not point the right way.

        Out of bag it looks worse than it is: a row's own noise raises its neighbours' outputs,
        which lowers their residuals, from which its own is predicted.
        """
        judge, selection = self.judge, trial.selection
        step, residuals = (trial.answer - so_far)[:, 0], judge.y - so_far[:, 0]
        if judge.weights @ ((step - np.average(step, weights=judge.weights)) * residuals) <= 0:
            return []
        weights = selection.weights / min(selection.weights.sum(), 1)
        return [replace(trial, selection=replace(selection, weights=weights))]

    def _table_after(self, trial: Trial) -> RankedTable:
        return self.table.with_columns(as_features([member.held_out for member in trial.members]))

    def _kinds(self, n_columns: int) -> tuple[list[TreeSettings], np.ndarray]:
        """Each forest's settings, and its group for the group lasso."""
        numbers = np.arange(self.n_forests)
        if not self.recipe.varied:
            kinds = [(RANDOM, COMPLETELY_RANDOM)[number % 2] for number in numbers]
            return kinds, numbers // (2 * _FORESTS_IN_A_BLOCK) * 2 + numbers % 2
        unit = max(1, int(np.count_nonzero(self.outcome.weights)) // _ROWS_FOR_A_UNIT_OF_LEAF)
        kinds = [
            TreeSettings(max(1, int(breadth * n_columns**0.5)), cuts, min_samples_leaf=unit * size)
            for size, breadth, cuts in product(_LEAF_SIZES, _BREADTHS, (True, False))
        ]
        return list(islice(cycle(kinds), self.n_forests)), numbers % (2 * len(_BREADTHS))

    def _grow(self, table: RankedTable, number: int, so_far: np.ndarray | None) -> Trial:
        outcome = replace(self.outcome, seed=self.outcome.seed + number)
        if so_far is not None:
            outcome = replace(outcome, y=outcome.y - so_far[:, 0])
        kinds = self._kinds(table.X.shape[1])[0]
        members = grow_members(table, outcome, kinds, self.n_trees, self.periods, self.n_jobs)
        selector = self.selector if self.recipe.shrinks_every_layer else Selector(None)
        return self._shrink(members, so_far, selector)

    def _shrink(
        self, members: list[Member], so_far: np.ndarray | None, selector: Selector
    ) -> Trial:
        judge = self.judge
        target = judge if so_far is None else replace(judge, y=judge.y - so_far[:, 0])
        outputs = np.array([member.held_out for member in members])
        selection = selector.select(outputs, target, self.splits, self._kinds(1)[1])
        answer = selection.combine(outputs[selection.kept]) + (0 if so_far is None else so_far)
        kept = [members[number] for number in selection.kept]
        return Trial(kept, selection, so_far is not None, answer, held_out_loss(answer, judge))

    def _beats(self, new: np.ndarray, old: np.ndarray, standard_errors: float) -> bool:
        """The standard error is of the paired gain, with each group as one case."""
        judge = self.judge
        gains = (np.square(old - judge.targets) - np.square(new - judge.targets)).sum(axis=1)
        shares = judge.weights / judge.weights.sum()
        deviations = (gains - shares @ gains) * shares
        by_group = deviations if judge.groups is None else np.bincount(judge.groups, deviations)
        return bool(shares @ gains > standard_errors * np.linalg.norm(by_group))
