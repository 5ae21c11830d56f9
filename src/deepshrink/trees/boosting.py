"""Newton boosting on the tree engine, with the folds in step so that they stop it together."""

from dataclasses import dataclass, replace

import numpy as np

from deepshrink.base import Outcome
from deepshrink.solvers.links import mean_response, null_scores, output_targets
from deepshrink.splits import Split, held_out_scores, tested_rows
from deepshrink.trees.engine import Forest, RankedTable, TreeSettings, grow_forest
from deepshrink.trees.joining import join_forests

# A row that is confidently wrong would otherwise ask for an unbounded step (Friedman et al., 2000).
_MOST_STEP = 4.0
_LEAST_CURVATURE = 1e-3
_PATIENCE = 3.0  # rounds without a gain, times the rate


@dataclass(frozen=True)
class Boosted:
    forests: list[Forest]  # for each score column; its output is the sum of its trees' steps
    start: np.ndarray
    gains: np.ndarray


def boost(
    tables: list[RankedTable],
    outcome: Outcome,
    splits: list[Split],
    settings: TreeSettings,
    rate: float,
    n_rounds: int,
) -> list[Boosted]:
    """A model for each split and a last for all rows, each on its own table, and all cut at the
    round of least error."""
    classifying, targets = bool(outcome.n_classes), output_targets(outcome.centred_targets)
    folds, rows = outcome.fold_weights(splits), tested_rows(splits)
    starts = np.array([null_scores(targets, weights, classifying) for weights in folds])
    scores = np.repeat(starts[:, None], len(targets), axis=1)
    trees: dict[tuple[int, int], list[Forest]] = {}
    gains = np.zeros(tables[-1].X.shape[1])
    seeds = np.random.default_rng(outcome.seed)
    best_loss, best_round = np.inf, 0
    for done in range(1, n_rounds + 1):
        means = mean_response(scores, classifying)
        steps, curvatures = targets - means, np.ones_like(means)
        if classifying:
            curvatures = np.maximum(means * (1 - means), _LEAST_CURVATURE)
            steps = np.clip(steps / curvatures, -_MOST_STEP, _MOST_STEP)
        for fold, column in np.ndindex(starts.shape):
            weights = folds[fold] * curvatures[fold, :, column]
            task = Outcome(steps[fold, :, column], 0, weights, None, int(seeds.integers(2**31)))
            grown = grow_forest(tables[fold], task, settings, n_trees=1)
            scores[fold, :, column] += rate * grown.forest.predict(tables[fold].X)[:, 0]
            trees.setdefault((fold, column), []).append(grown.forest)
            if fold == len(splits):
                gains += grown.gains() * weights.mean()
        held_out = held_out_scores(scores, splits)
        errors = np.square(mean_response(held_out, classifying) - targets[rows]).sum(axis=1)
        if (loss := outcome.weights[rows] @ errors) < best_loss:
            best_loss, best_round = loss, done
        elif done - best_round >= _PATIENCE / rate:
            break
    return [
        Boosted(
            [_summed(trees[fold, column][:best_round], rate) for column in range(len(start))],
            start,
            gains,
        )
        for fold, start in enumerate(starts)
    ]


def _summed(trees: list[Forest], rate: float) -> Forest:
    def in_own_units(tree: Forest, leaves: np.ndarray) -> np.ndarray:
        outputs = tree.centre + tree.scale * leaves.view(np.float32)
        return outputs.astype(np.float32).view(np.uint32)

    return replace(join_forests(trees, in_own_units), centre=0.0, scale=rate * len(trees))
