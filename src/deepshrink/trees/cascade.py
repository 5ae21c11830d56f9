"""The cascade: layers of forests, each of which also sees the outputs of the layer before."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deepshrink.base import Outcome
from deepshrink.compiled import in_threads
from deepshrink.splits import Split
from deepshrink.trees.engine import Forest, RankedTable, TreeSettings
from deepshrink.trees.ranks import beside
from deepshrink.trees.recipes import Recipe
from deepshrink.trees.selection import Selection, Selector, held_out_loss
from deepshrink.trees.stacking import Member, as_features, grow_members, reliance

_EVIDENCE_OF_SIGNAL = 2.0  # standard errors by which the first layer must beat the mean
_MOST_COLUMNS_TO_STACK = 20_000  # among more, a split is seldom offered the last layer's outputs
_GAIN_WORTH_A_LAYER = 0.02  # with many rows, far smaller shares of the loss are significant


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
        while len(tried) < min(max_layers, depth + self.recipe.patience) and self._goes_on(tried):
            tried.append(self._grow(self._table_after(tried[-1]), len(tried), None))
            if self._beats(tried[-1].answer, tried[depth - 1].answer, self.recipe.margin):
                depth = len(tried)
        kept = tried[:depth]
        if not self.recipe.shrinks_every_layer:
            kept[-1] = self._shrink(kept[-1].members, None, self.selector)
        correctable = self.recipe.corrected and not self.outcome.n_classes
        if correctable and depth < max_layers and self._finds_signal(tried[0]):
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

    def _goes_on(self, tried: list[Trial]) -> bool:
        """Whether another layer is worth its time. A recipe with no margin always tries."""
        if not self.recipe.margin:
            return True
        if len(tried) > 1:
            return tried[-1].loss < (1 - _GAIN_WORTH_A_LAYER) * tried[-2].loss
        return self.table.X.shape[1] <= _MOST_COLUMNS_TO_STACK and self._finds_signal(tried[0])

    def _finds_signal(self, first: Trial) -> bool:
        """A row's outcome shapes other rows' outputs, so on noise a later layer seems to gain."""
        mean = np.average(self.judge.targets, axis=0, weights=self.judge.weights)
        return self._beats(first.answer, mean, _EVIDENCE_OF_SIGNAL)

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

    def _grow(self, table: RankedTable, number: int, so_far: np.ndarray | None) -> Trial:
        outcome = replace(self.outcome, seed=self.outcome.seed + number)
        if so_far is not None:
            outcome = replace(outcome, y=outcome.y - so_far[:, 0])
        kinds = self.recipe.kinds(self.n_forests, table.X.shape[1], outcome)
        members = grow_members(table, outcome, kinds, self.n_trees, self.periods, self.n_jobs)
        selector = self.selector if self.recipe.shrinks_every_layer else Selector(None)
        return self._shrink(members, so_far, selector)

    def _shrink(
        self, members: list[Member], so_far: np.ndarray | None, selector: Selector
    ) -> Trial:
        judge = self.judge
        target = judge if so_far is None else replace(judge, y=judge.y - so_far[:, 0])
        outputs = np.array([member.held_out for member in members])
        selection = selector.select(
            outputs, target, self.splits, self.recipe.blocks(self.n_forests)
        )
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
