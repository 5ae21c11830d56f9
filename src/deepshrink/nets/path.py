"""Walk a stack of networks from weak to strong penalty, and score each stop on held-out rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from deepshrink.base import Outcome
from deepshrink.devices import Array, device_of, fetch, namespace, send
from deepshrink.errors import InputError
from deepshrink.nets.network import Stack, prune
from deepshrink.nets.training import TYPICAL_WEIGHT, Recipe, Task, Trainer, is_wide
from deepshrink.solvers.calibration import calibrate_many
from deepshrink.solvers.links import output_targets
from deepshrink.solvers.penalties import Penalty
from deepshrink.splits import Split, held_out_scores, tested_rows

_N_STRENGTHS = 7
_MOST_STRENGTHS = 12
# At the first layer's strength the deeper ones, with far fewer weights, would die first.
_DEEPER_SHARE = 0.01


@dataclass(frozen=True)
class Stop:
    """The network of all rows at one strength, and how its fold networks did. All in NumPy."""

    penalty: Penalty
    strengths: np.ndarray  # for each layer, on the paper's scale
    network: Stack
    columns: np.ndarray
    loss: float
    stack: Stack  # every fold's network, uncalibrated, as it was trained
    stack_columns: np.ndarray
    scores: np.ndarray  # the stack's: networks by outputs by samples
    n_steps: int  # from the start of the path


def make_task(scaled: Array, outcome: Outcome, splits: list[Split], device: str = "cpu") -> Task:
    """One network for each split, and a last one for all rows."""
    shares = outcome.fold_weights(splits)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-30)
    targets = output_targets(outcome.centred_targets)
    return Task(
        send(scaled.T, device),
        send(np.ascontiguousarray(targets.T, dtype=np.float32), device),
        send(shares.astype(np.float32), device),
        bool(outcome.n_classes),
    )


def walk(
    task: Task,
    recipe: Recipe,
    penalty: Penalty,
    final: np.ndarray | None,
    outcome: Outcome,
    splits: list[Split],
) -> Iterator[Stop]:
    """Every stop of the automatic path, or only the `final` strengths where those are given.

    All-zero weights are a local minimum, so the path starts weak: the usual order would stick.
    """
    n_features, n_rows = task.features.shape
    wide = is_wide(n_rows, n_features)
    ridge = penalty.l1_ratio == 0 and (final is None or final[0] > 0)
    to_features = None
    if n_features > n_rows and ridge and recipe.solver == "proximal":
        task, to_features = _in_row_space(task)
    trainer = Trainer(task, recipe, penalty)
    path = _strengths(trainer, n_features, None if final is None else final / n_rows)
    for number, strengths in enumerate(path):
        from_scratch = 1 if number else 2 if wide else 4
        with np.errstate(over="ignore", invalid="ignore"):
            scores = trainer.train(strengths, recipe.n_steps * from_scratch)
        if not np.isfinite(scores).all():
            raise InputError("Training diverged. Lower learning_rate or strength.")
        if final is not None and number < len(path) - 1:
            continue
        stack = trainer.stack.copy_to("cpu")
        network, columns = stack.network(-1), trainer.columns
        if to_features:
            network.weights[0], columns = to_features(network.weights[0]), np.arange(n_features)
        loss, slope, offsets = _judge(scores, outcome, splits) if splits else (np.nan, 1, 0)
        if recipe.calibrate:
            network.rescale_scores(slope, offsets)
        network, kept = prune(network)
        yield Stop(
            penalty, strengths * n_rows, network, columns[kept], loss,
            stack, trainer.columns, scores, trainer.n_updates,
        )  # fmt: skip
        if not len(kept):
            return


def _strengths(trainer: Trainer, n_features: int, final: np.ndarray | None) -> np.ndarray:
    """Stops by layers, per sample."""
    n_rows = trainer.task.features.shape[1]
    penalty, first_width = trainer.penalty, trainer.stack.weights[0].shape[1]
    # Ridge needs most on wide tables; a bridge part, about what would zero a linear model.
    ridge_limit = 10 * max(n_features / n_rows, 0.1)
    steepest = max(trainer.steepest_start, 1e-6) / np.sqrt(first_width)
    bridge_slope = penalty.l1_ratio * float(Penalty(1, penalty.power).subgradient(TYPICAL_WEIGHT))
    strongest = 1 / ((1 - penalty.l1_ratio) / ridge_limit + bridge_slope / steepest)
    weakest = strongest * (1e-2 if penalty.makes_zeros and is_wide(n_rows, n_features) else 1e-3)
    if final is None:
        layers = np.array([1] + [_DEEPER_SHARE] * (len(trainer.stack.weights) - 1))
        # Deeper layers grow to offset the penalty, so emptying a network can take far more.
        stops = np.arange(_MOST_STRENGTHS if trainer.screens else _N_STRENGTHS) / (_N_STRENGTHS - 1)
        return weakest * (strongest / weakest) ** stops[:, None] * layers
    start = weakest / np.maximum(final, weakest)
    return np.geomspace(start, 1, _N_STRENGTHS) * final


def _in_row_space(task: Task) -> tuple[Task, Callable[[np.ndarray], np.ndarray]]:
    """Ridge keeps the weights in the span of the rows, so n coordinates serve for p features."""
    xp, features = namespace(task.features), task.features
    values, vectors = xp.linalg.eigh(xp.astype(features.T @ features, xp.float64))
    kept = values > 1e-6 * values[-1]
    lengths, axes = xp.sqrt(values[kept])[:, None], vectors.T[kept]

    def to_features(weights: np.ndarray) -> np.ndarray:
        by_row = xp.astype(send(weights[0], device_of(features)) / lengths.T @ axes, xp.float32)
        return fetch(by_row @ features.T).astype(np.float64)[None]

    return replace(task, features=xp.astype(lengths * axes, xp.float32)), to_features


def _judge(
    scores: np.ndarray, outcome: Outcome, splits: list[Split]
) -> tuple[float, float, np.ndarray]:
    """The held-out squared error once calibrated, and that calibration's slope and offsets."""
    # The slope is learned from the folds' networks and used on the last, so they take its scale.
    scores = scores.astype(np.float64)
    centres = scores.mean(axis=2, keepdims=True)
    spreads = (scores - centres).std(axis=(1, 2), keepdims=True)
    stretch = np.divide(spreads[-1], spreads, out=np.zeros_like(spreads), where=spreads > 1e-5)
    scores = centres[-1] + (scores - centres) * stretch

    rows, held_out = tested_rows(splits), held_out_scores(scores.mT, splits)
    targets = outcome.centred_targets[rows]
    slopes, offsets, losses = calibrate_many(held_out[None], targets, outcome.weights[None, rows])
    return float(losses[0]), float(slopes[0]), offsets[0]
