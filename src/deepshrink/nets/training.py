"""Training of a stack of penalised networks, one for each fold, in float32.

Tables and weights stay on their device, and a step reads nothing back. Between strengths, NumPy
chooses the features in play from a few numbers for each.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, repeat

import numpy as np

from deepshrink.devices import Array, device_of, fetch, namespace, send
from deepshrink.nets.network import Stack, initial_stack, mirror
from deepshrink.preprocessing.scaling import as_dense
from deepshrink.solvers.links import mean_response, null_scores
from deepshrink.solvers.penalties import Penalty
from deepshrink.solvers.proximal import proximal_adam, proximal_adam_on_tensors

SOLVERS = ("proximal", "subgradient")
# A penalty's slope at this size of weight makes its strengths comparable with the lasso's.
TYPICAL_WEIGHT = 0.01
_FIRST_LAYER_SIZE = 0.1
_BLOCK_FEATURES = 8192
_BATCH_ROWS = 2048
_BATCHES_A_DRAW = 256
_SLOWING = 0.7  # how far the rate falls during each strength, so that the weights settle


def is_wide(n_rows: int, n_features: int) -> bool:
    """A wide table is fitted in a few steps, and has too few rows to support many nodes."""
    return 2 * n_features > n_rows


@dataclass(frozen=True)
class Task:
    features: Array  # features by samples; on the CPU, it may be a `Shifted`
    targets: Array  # outputs by samples
    shares: Array  # networks by samples: each network's row weights, summing to 1
    classifying: bool

    def loss_derivative(self, scores: Array) -> Array:
        """Of half the squared error, or the log loss, by the scores."""
        return (mean_response(scores.mT, self.classifying).mT - self.targets) * self.shares[:, None]

    def null_scores(self) -> np.ndarray:
        targets = fetch(self.targets).T
        scores = [null_scores(targets, shares, self.classifying) for shares in fetch(self.shares)]
        return np.array(scores, dtype=np.float32)[:, :, None]

    def pull(self, derivative: Array) -> np.ndarray:
        """Networks by features: the steepest slope of the loss among a feature's weights."""
        xp, (n_networks, width, n_samples) = namespace(derivative), derivative.shape
        pulls = [derivative[:, 0, :0]]
        for start in range(0, len(self.features), _BLOCK_FEATURES):
            block = self.features[start : start + _BLOCK_FEATURES]
            slopes = (derivative.reshape(-1, n_samples) @ block.T).reshape(n_networks, width, -1)
            pulls.append(xp.max(xp.abs(slopes, out=slopes), axis=1))
        return fetch(xp.concat(pulls, axis=1))


@dataclass(frozen=True)
class Recipe:
    hidden_layer_sizes: tuple[int, ...]
    activation: str
    solver: str
    learning_rate: float
    n_steps: int
    calibrate: bool
    max_active: int | None
    seed: int


@dataclass(frozen=True)
class _Block:
    """Weights that one update moves, and Adam's moments, as `proximal_adam` takes them."""

    weights: Array
    mean: Array
    square: Array
    gates: Array


class Trainer:
    """Holds the stack between strengths, and only for the features in play.

    Each network chooses those from its own rows. Where another's choice brings a feature into the
    shared matrix product, a gate keeps it out of this one, so no fold learns from another.
    """

    def __init__(self, task: Task, recipe: Recipe, penalty: Penalty) -> None:
        self.task, self.recipe, self.penalty = task, recipe, penalty
        self.screens = penalty.makes_zeros and recipe.solver == "proximal"
        self.n_updates = 0
        self.columns = np.zeros(0, dtype=np.intp)
        self._random = random = np.random.default_rng(recipe.seed)
        self._xp, self._device = namespace(task.shares), device_of(task.shares)
        sizes = [*recipe.hidden_layer_sizes, len(task.targets)]
        stack = initial_stack(sizes, recipe.activation, len(task.shares), random)
        stack.biases[-1] = task.null_scores()
        self._hold(stack.copy_to(self._device))

        pull = task.pull(task.loss_derivative(self.stack.biases[-1]))
        self.steepest_start = float(pull[-1].max(initial=0))
        self._open(self._strongest(pull + 1) if self.screens else pull > -1)
        start = random.standard_normal((sizes[0], len(task.features)), dtype=np.float32)
        start = start[:, self.columns]
        if recipe.activation == "relu":
            start = mirror(start[: (sizes[0] + 1) // 2], sizes[0])
        start *= _FIRST_LAYER_SIZE / np.sqrt(self._width())
        self.stack.weights[0] += self._send(start) * self._first.gates[:, None]

    def train(self, strengths: np.ndarray, n_steps: int) -> np.ndarray:
        """Continue at each layer's strength (per sample). Returns every network's scores."""
        if self.screens and self.n_updates:
            self._screen(strengths[0] * self.penalty.subgradient(TYPICAL_WEIGHT))
        by_input = np.full(len(self.columns), strengths[0], dtype=np.float32)
        by_layer = np.append(strengths[1:], np.zeros(len(strengths)))  # biases are free
        by_weight = by_layer.astype(np.float32).repeat(self._lengths)
        by_input, by_weight = self._send(by_input), self._send(by_weight)
        # Many inputs move a sum together, so each takes smaller steps.
        if self.recipe.solver == "proximal":
            update, caution = self._proximal_update, min(1, 3 / self._width() ** 0.5)
        else:
            update, caution = self._subgradient_update, min(1, 3 / self._width())
        for step, batch in enumerate(self._batches(n_steps)):
            outputs = self.stack.forward(batch.features)
            derivative = batch.loss_derivative(outputs[-1])
            first, *rest = self.stack.gradients(batch.features, outputs, derivative)
            self.n_updates += 1
            rate = self.recipe.learning_rate * (1 - _SLOWING * step / n_steps)
            update(self._first, first, by_input, rate * caution)
            update(self._rest, self._joined(rest), by_weight, rate)
        self._outputs = self.stack.forward(self._features)
        return fetch(self._outputs[-1])

    def _hold(self, stack: Stack) -> None:
        """All but the first layer's weights become views of one array, which one update moves."""
        xp, (first, *rest) = self._xp, stack.weights + stack.biases
        joined = self._joined(rest)
        self._lengths = [array.shape[1] * array.shape[2] for array in rest]
        views = [
            joined[:, 0, stop - length : stop].reshape(array.shape)
            for array, length, stop in zip(
                rest, self._lengths, accumulate(self._lengths), strict=True
            )
        ]
        n_deeper = len(stack.weights) - 1
        self.stack = Stack([first, *views[:n_deeper]], views[n_deeper:], stack.activation)
        self._first, self._rest = (
            _Block(array, xp.zeros_like(array), xp.zeros_like(array), xp.ones_like(array[:, 0]))
            for array in (first, joined)
        )

    def _joined(self, arrays: list[Array]) -> Array:
        return self._xp.concat([array.reshape(len(array), 1, -1) for array in arrays], axis=2)

    def _send(self, array: np.ndarray) -> Array:
        return send(array, self._device)

    def _batches(self, n_steps: int) -> Iterator[Task]:
        """All rows; or, where they are many and the features few, random samples of them."""
        task, n_rows = replace(self.task, features=self._features), self._features.shape[1]
        if n_rows < 2 * _BATCH_ROWS or is_wide(n_rows, len(self.task.features)):
            yield from repeat(task, n_steps)
            return
        arrays = task.features, task.targets, task.shares * (n_rows / _BATCH_ROWS)
        for start in range(0, n_steps, _BATCHES_A_DRAW):
            shape = min(_BATCHES_A_DRAW, n_steps - start), _BATCH_ROWS
            for rows in self._send(self._random.integers(n_rows, size=shape)):
                features, targets, shares = (self._xp.take(array, rows, axis=1) for array in arrays)
                yield Task(features, targets, shares, task.classifying)

    def _width(self) -> int:
        limit = self.recipe.max_active if self.screens else None
        return max(1, min(len(self.task.features), limit or len(self.task.features)))

    def _proximal_update(
        self, block: _Block, gradient: Array, strengths: Array, rate: float
    ) -> None:
        fused = proximal_adam if self._device == "cpu" else proximal_adam_on_tensors
        fused(
            block.weights, gradient, block.mean, block.square, block.gates, strengths,
            self.n_updates, rate, float(self.penalty.l1_ratio), float(self.penalty.power),
        )  # fmt: skip

    def _subgradient_update(
        self, block: _Block, gradient: Array, strengths: Array, rate: float
    ) -> None:
        block.weights[...] -= rate * (
            gradient + strengths * self.penalty.subgradient(block.weights)
        )

    def _screen(self, threshold: float) -> None:
        """Drop the features that died, and take back those whose slope beats the penalty's."""
        derivative = self.task.loss_derivative(self._outputs[-1])
        pull = self.task.pull(self.stack.backward(self._outputs, derivative)[0]) - threshold
        alive = fetch(self.stack.weights[0].any(axis=1))
        pull[:, self.columns] = np.where(alive, np.inf, pull[:, self.columns])
        self._open(self._strongest(pull))

    def _strongest(self, pull: np.ndarray) -> np.ndarray:
        wanted, room = pull > 0, self._width()
        for network in np.flatnonzero(wanted.sum(axis=1) > room):
            wanted[network, np.argpartition(-pull[network], room)[room:]] = False
        return wanted

    def _open(self, wanted: np.ndarray) -> None:
        """Put in play, for each network, the features marked in its row of `wanted`."""
        xp, old, columns = self._xp, self._first, np.flatnonzero(wanted.any(axis=0))
        gates = wanted.take(columns, axis=1).astype(np.float32)
        held = np.isin(columns, self.columns)
        places = self._send(np.searchsorted(self.columns, columns) * held)
        carried = self._send((gates * held)[:, None])
        weights, mean, square = (
            xp.take(array, places, axis=2) * carried
            if held.any()
            else xp.tile(carried, (1, array.shape[1], 1))
            for array in (old.weights, old.mean, old.square)
        )
        self._first = _Block(weights, mean, square, self._send(gates))
        self.stack.weights[0], self.columns = weights, columns
        whole = len(columns) == len(self.task.features)
        self._features = as_dense(self.task.features[slice(None) if whole else self._send(columns)])
