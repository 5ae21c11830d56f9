"""One epoch of training: the Laplace approximation where the weights stand, and a step downhill.

Prior and noise are given as precisions, which are twice the paper's alpha and beta. With more than
two classes each class has a network, and they take turns under the one softmax likelihood.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from deepshrink.nets.brann.network import Architecture, Network
from deepshrink.solvers.levenberg_marquardt import (
    FIRST_DAMPING,
    Inputs,
    damped_step,
    smallest_space,
)
from deepshrink.solvers.links import mean_response

_LEAST_CURVATURE = 1e-9


@dataclass(frozen=True)
class Rows:
    """`targets` are laid out as in `links`, and `weights` have a mean of 1.

    `spreads` are the inputs' weighted sums of squares, where the inputs are known to be orthogonal.
    """

    inputs: Inputs
    targets: np.ndarray
    weights: np.ndarray
    classifying: bool
    spreads: np.ndarray | None = None
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def n_inputs(self) -> int:
        return self.inputs.values.shape[1]

    @property
    def n_outputs(self) -> int:
        return self.targets.shape[1]

    def take(self, rows: np.ndarray) -> "Rows":
        inputs, weights = replace(self.inputs, values=self.inputs.values[rows]), self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        weights /= weights.mean()
        return Rows(inputs, self.targets[rows], weights, self.classifying, None, groups)

    def losses(self, scores: np.ndarray) -> np.ndarray:
        """Each row's negative log-likelihood; for numbers, half its squared error."""
        if not self.classifying:
            return (scores[:, 0] - self.targets[:, 0]) ** 2 / 2
        log_totals = _softplus(scores[:, 0]) if self.n_outputs == 1 else _log_sum_exp(scores)
        return log_totals - np.vecdot(scores, self.targets)

    def curvatures(self, scores: np.ndarray) -> np.ndarray:
        """The second derivative of the weighted loss by each score."""
        if not self.classifying:
            return self.weights[:, None]
        return self.weights[:, None] * _bernoulli_variance(mean_response(scores, True))


@dataclass(frozen=True)
class Laplace:
    """What the curvature says of the weights that an epoch began with."""

    determined: np.ndarray  # effective parameters, outputs by units
    log_evidence: float


class Descent:
    """Weights (outputs by weights) on their way downhill.

    With `rows_per_weight`, the curvature of a tall table is estimated from a sample of its rows.
    `slack` is the share by which a step may raise the objective, to allow for rounding.
    """

    def __init__(
        self,
        rows: Rows,
        architecture: Architecture,
        weights: np.ndarray,
        *,
        rows_per_weight: int | None = None,
        slack: float = 0.0,
    ) -> None:
        self.rows = rows
        self.network = Network(architecture, rows.inputs)
        self.weights = weights.copy()
        self.scores = np.asfortranarray(self.network.scores(weights))
        self.dampings = np.full(len(weights), FIRST_DAMPING)
        self.gradient_size = np.inf
        self.slack = slack
        self.most_rows = rows_per_weight and rows_per_weight * max(weights.shape[1], 250)

    @property
    def error(self) -> float:
        """The paper's E_D: the sum of squared errors, or for classes the deviance."""
        return float(2 * self.rows.weights @ self.rows.losses(self.scores))

    def epoch(
        self, precisions: np.ndarray, noise: float, surcharges: np.ndarray | None = None
    ) -> Laplace:
        """Measure the evidence, then step. `surcharges` add to the precisions in the step alone."""
        architecture = self.network.architecture
        squares = architecture.sums_of_squares(self.weights)
        deviance = noise * self.error + (squares @ precisions).sum()
        if not self.rows.classifying:
            deviance += np.log(2 * np.pi / (noise * self.rows.weights)).sum()
        determined, gradients = np.empty_like(squares), []
        for output in range(len(self.weights)):
            turn = _Turn(self, output, noise)
            determined[output], log_ratio = turn.space.determined(precisions)
            deviance += log_ratio
            surcharge = 0 if surcharges is None else surcharges[output]
            gradients.append(turn.step(precisions + surcharge))
        self.gradient_size = float(np.linalg.norm(gradients))
        return Laplace(determined, float(-deviance / 2))

    def step(self, precisions: np.ndarray, noise: float) -> None:
        """An epoch without the measurement."""
        outputs = range(len(self.weights))
        gradients = [_Turn(self, output, noise).step(precisions) for output in outputs]
        self.gradient_size = float(np.linalg.norm(gradients))

    def centre_classes(self) -> None:
        """Remove the linear part that all classes share: only the prior sees it, and classes that
        take turns would shed it slowly."""
        if len(self.weights) > 1:
            outer, _, linear = self.network.architecture.unpack(self.weights)
            bias, shared = outer[:, -1].mean(), linear.mean(axis=0)
            outer[:, -1] -= bias
            linear -= shared
            self.scores -= (bias + self.rows.inputs.values[:, : len(shared)] @ shared)[:, None]


class _Turn:
    """One output's problem while the others stand still."""

    def __init__(self, descent: Descent, output: int, noise: float) -> None:
        rows = descent.rows
        self._descent, self._output = descent, output
        self._importance, self._target = noise * rows.weights, rows.targets[:, output]
        # Against fixed rivals, a class's softmax loss is a logistic loss with an offset.
        self._rivals: np.ndarray | float = 0.0
        if rows.n_outputs > 1:
            self._rivals = _log_sum_exp(np.delete(descent.scores, output, axis=1))
        self._mean = descent.scores[:, output] - self._rivals
        curvatures, diagonal = self._importance, None
        if rows.classifying:
            self._mean = expit(self._mean)
            curvatures = curvatures * _bernoulli_variance(self._mean)
        elif rows.spreads is not None and descent.network.architecture.n_linear:
            diagonal = noise * rows.spreads
        self._jacobian = descent.network.jacobian(descent.weights[output])
        self.space = smallest_space(self._jacobian, curvatures, descent.most_rows, diagonal)

    def step(self, precisions: np.ndarray) -> float:
        """Move the output's weights. Returns the size of the gradient before the move."""
        descent, output = self._descent, self._output
        weights, by_weight = descent.weights[output], precisions.repeat(self._jacobian.unit_sizes)
        pull = self._jacobian.transposed_times(self._importance * (self._target - self._mean))
        downhill = pull - by_weight * weights
        bar = self._loss(descent.scores[:, output]) + by_weight @ weights**2 / 2

        def improves(step: np.ndarray) -> bool:
            scores = descent.network.output(weights + step)
            objective = self._loss(scores) + by_weight @ (weights + step) ** 2 / 2
            if better := objective < bar * (1 + descent.slack):
                descent.scores[:, output] = scores
            return better

        damping = descent.dampings[output]
        step, descent.dampings[output] = damped_step(
            self.space, precisions, downhill, damping, improves
        )
        weights += step
        return float(np.linalg.norm(downhill))

    def _loss(self, scores: np.ndarray) -> float:
        if not self._descent.rows.classifying:
            return self._importance @ (scores - self._target) ** 2 / 2
        return self._importance @ _softplus((scores - self._rivals) * (1 - 2 * self._target))


def _softplus(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))


def _log_sum_exp(scores: np.ndarray) -> np.ndarray:
    """scipy's takes several times as long, and this runs once a class an epoch."""
    largest = scores.max(axis=1)
    return largest + np.log(np.exp(scores - largest[:, None]).sum(axis=1))


def _bernoulli_variance(probabilities: np.ndarray) -> np.ndarray:
    return probabilities * (1 - probabilities) + _LEAST_CURVATURE
