"""Three ways to train a network: the textbook updates, corrected ones, and early stopping."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from deepshrink.nets.brann.descent import Descent, Laplace, Rows
from deepshrink.nets.brann.network import Architecture, Network
from deepshrink.solvers.levenberg_marquardt import MOST_DAMPING
from deepshrink.solvers.links import null_scores

HISTORY = (
    "effective_parameters", "alpha", "beta", "mean_error", "sum_squared_weights", "log_evidence",
    "damping", "validation_error",
)  # fmt: skip
ROWS_PER_WEIGHT = 10

_PATIENCE = 6
_TEXTBOOK_STALL = 1e-3
_MOST_RELAPSES = 12
_TINY = 1e-12

_WARM_UP = 8
_RAMP = 4
_WELL_DETERMINED = 0.7
_BIAS_PRECISION = 0.01
_MOST_PRECISION = 1e8
_VAGUE = 1e-3
_DECAYS = np.geomspace(1e-3, 1e4, 57)


@dataclass(frozen=True)
class Stopping:
    max_iter: int = 1000
    goal: float = 0.0  # E_D for each row
    min_gradient: float = 1e-7

    def reason(self, descent: Descent, error: float) -> str | None:
        """Three of the paper's four rules; the loops count the epochs themselves."""
        if error < self.goal * len(descent.rows):
            return "goal"
        if descent.gradient_size < self.min_gradient:
            return "gradient"
        return "damping" if descent.dampings.min() > MOST_DAMPING else None


@dataclass(frozen=True)
class Fit:
    architecture: Architecture
    weights: np.ndarray  # outputs by weights
    precisions: np.ndarray  # of each unit's weights
    noise: float  # its precision; 1 for classes
    merit: float  # what sizes and restarts are compared by: more is better
    history: dict[str, np.ndarray]
    kept_epoch: int  # the row of the history that describes the weights
    stop_reason: str


def train_textbook(
    rows: Rows, architecture: Architecture, start: np.ndarray, stopping: Stopping
) -> Fit:
    """One alpha and one beta, re-estimated after every step (Foresee and Hagan 1997)."""
    descent, n_rows = Descent(rows, architecture, start), len(rows)
    n_weights = start.size - (0 if architecture.output_bias else len(start))
    units = np.ones(len(architecture.unit_sizes))
    precision, noise = n_weights / np.sum(start**2), 1.0
    if not rows.classifying:
        noise = (n_rows - n_weights) / (descent.error + _TINY) if n_rows > n_weights else 2.0
    records, objectives, gammas, reason = [], [0.0], [], None
    for _ in range(stopping.max_iter):
        try:
            laplace = descent.epoch(precision * units, noise)
        except np.linalg.LinAlgError:
            reason = "interpolation"
            break
        error, squares = descent.error, np.sum(descent.weights**2)
        objectives.append((noise * error + precision * squares) / 2)
        gammas.append(gamma := laplace.determined.sum())
        precision = min(max(gamma, _TINY) / (squares + _TINY**2), 1 / _TINY)
        if not rows.classifying:
            noise = min(max(n_rows - gamma, _TINY) / (error + _TINY**2), 1 / _TINY)
        records.append(_record(descent, descent.weights, error, laplace, noise))
        if reason := _going_nowhere(objectives, gammas) or stopping.reason(descent, error):
            break
    return Fit(
        architecture, descent.weights, precision * units, float(noise), laplace.log_evidence,
        _history(records), len(records) - 1, reason or "max_iter",
    )  # fmt: skip


def _going_nowhere(objectives: list[float], gammas: list[float]) -> str | None:
    changes = np.abs(np.diff(objectives[-5:-1]))  # brnn's test, which lags by an epoch
    if len(changes) == 3 and changes.max() < _TEXTBOOK_STALL:
        return "stalled"
    # On very wide tables gamma can swing between 0 and n for ever.
    relapses = np.count_nonzero(np.diff(gammas) < -np.maximum(gammas[1:], 1))
    return "cycling" if relapses >= _MOST_RELAPSES else None


def train_early_stopping(
    rows: Rows, validation: Rows, architecture: Architecture, start: np.ndarray, stopping: Stopping
) -> Fit:
    """No decay. Keeps the weights with the least validation error, six epochs after it."""
    descent, watched = Descent(rows, architecture, start), Network(architecture, validation.inputs)
    no_decay = np.zeros(len(architecture.unit_sizes))
    records, least, kept, weights, reason = [], np.inf, 0, start, None
    for epoch in range(stopping.max_iter):
        descent.step(no_decay, 1.0)
        losses = validation.losses(watched.scores(descent.weights))
        error, unseen = descent.error, float(2 * validation.weights @ losses / len(losses))
        records.append(_record(descent, descent.weights, error) | {"validation_error": unseen})
        if unseen < least:
            least, kept, weights = unseen, epoch, descent.weights.copy()
        if reason := "validation" if epoch - kept >= _PATIENCE else stopping.reason(descent, error):
            break
    history = _history(records)
    return Fit(architecture, weights, no_decay, 1.0, -least, history, kept, reason or "max_iter")


def train_linear(rows: Rows, stopping: Stopping, first_decay: float | None = None) -> Fit:
    """The linear path alone: ridge, with the strength that has the most evidence."""
    architecture = Architecture(0, 0, n_linear=rows.n_inputs)
    weights = np.zeros((rows.n_outputs, rows.n_inputs + 1))
    weights[:, 0] = null_scores(rows.targets, rows.weights, rows.classifying)
    precisions = architecture.by_unit(0, _BIAS_PRECISION, 0, first_decay or _first_decay(rows))
    start = Fit(architecture, weights, precisions, 1.0 if rows.classifying else 2.0, 0, {}, 0, "")
    return train_corrected(rows, start, stopping, warm_up=1)


def _first_decay(rows: Rows) -> float:
    """For classes, the least decay with nearly the most evidence, under the curvature at no signal.

    Where the signal is weak that is close, and there MacKay's update would creep for 40 epochs.
    """
    if not rows.classifying or rows.spreads is None:  # a regression's epochs cost little
        return 1.0
    values, shares = rows.inputs.values, rows.weights @ rows.targets / len(rows)
    pulls = (rows.weights * (rows.targets - shares).T) @ values
    curvatures = np.outer(shares * (1 - shares), rows.spreads)
    evidence = np.array(
        [np.sum(pulls**2 / (d + curvatures) - np.log1p(curvatures / d)) / 2 for d in _DECAYS]
    )
    return float(_DECAYS[np.argmax(evidence >= evidence.max() - 0.1)])


def add_neurons(
    rows: Rows, linear: Fit, architecture: Architecture, random: np.random.Generator
) -> Fit:
    """A start for `train_corrected`: the linear fit, and random neurons that say little yet."""
    weights = random.normal(size=(rows.n_outputs, architecture.unit_sizes.sum()))
    outer, hidden, path = architecture.unpack(weights)
    outer *= 0.3 / np.sqrt(architecture.n_neurons)
    hidden[..., 0] *= 0.7
    outer[:, -1], path[:] = linear.weights[:, 0], linear.weights[:, 1:]
    # Log-odds are larger than a standardised outcome. Too little noise at first makes the neurons
    # look for structure before the evidence judges them.
    output, noise = (0.05, 1.0) if rows.classifying else (0.5, 3 * linear.noise)
    precisions = architecture.by_unit(output, _BIAS_PRECISION, 1, linear.precisions[-1])
    return replace(
        linear, architecture=architecture, weights=weights, precisions=precisions, noise=noise
    )


def train_corrected(rows: Rows, start: Fit, stopping: Stopping, warm_up: int = _WARM_UP) -> Fit:
    """Climb the evidence with a decay for each layer, and keep the epoch that had the most.

    The textbook step ignores that log det H grows with an output weight v: the larger v, the more
    of its neuron's input weights the data determine. That term has the slope gamma_k / v, which a
    surcharge of gamma_k / v^2 on v's precision restores. Without it, wide networks fit the noise.
    """
    architecture, precisions, noise = start.architecture, start.precisions, start.noise
    descent = Descent(
        rows, architecture, start.weights, rows_per_weight=ROWS_PER_WEIGHT, slack=_TINY
    )
    records = []
    for _ in range(min(warm_up, stopping.max_iter - 1)):
        records.append(_record(descent, descent.weights, descent.error))
        descent.step(precisions, noise)
    surcharges = np.zeros((rows.n_outputs, len(precisions)))
    least_gain = 0.05 + len(rows) / 1000 if architecture.n_neurons else 0.03 * rows.n_outputs
    best, bests, reason = replace(start, merit=-np.inf, kept_epoch=0), [], None
    for epoch in range(stopping.max_iter - len(records)):
        # The objective moves with the decays, so an extreme damping is not carried over.
        descent.dampings.clip(1e-2 * precisions[-1].clip(max=1), 1e4 * noise, out=descent.dampings)
        descent.centre_classes()
        weights, error = descent.weights.copy(), descent.error
        try:
            laplace = descent.epoch(precisions, noise, surcharges)
        except np.linalg.LinAlgError:
            records.append(_record(descent, weights, error))
            reason = "interpolation"
            break
        records.append(_record(descent, weights, error, laplace, noise))
        merit = laplace.log_evidence + _log_copies(architecture, laplace)
        if merit > best.merit:
            best = Fit(architecture, weights, precisions, noise, merit, {}, len(records) - 1, "")
        bests.append(best.merit)
        patience = _PATIENCE if architecture.n_neurons else 3
        stalled = epoch >= patience and best.merit - bests[-1 - patience] < least_gain
        if reason := "stalled" if stalled else stopping.reason(descent, error):
            break
        squares = architecture.sums_of_squares(descent.weights)
        precisions = _layer_precisions(architecture, laplace.determined, squares)
        gammas = laplace.determined[:, architecture.hidden_units].clip(min=0)
        owed = gammas / (squares[:, architecture.output_units] + 1e-9)
        surcharges[:, architecture.output_units] = min((epoch + 1) / _RAMP, 1) * owed
        if not rows.classifying:
            spare_rows = max(len(rows) - laplace.determined.sum(), 0)
            noise = min((spare_rows + _VAGUE) / (descent.error + 1e-4 * _VAGUE), _MOST_PRECISION)
    return replace(best, history=_history(records), stop_reason=reason or "max_iter")


def _layer_precisions(
    architecture: Architecture, determined: np.ndarray, squares: np.ndarray
) -> np.ndarray:
    """MacKay's gamma / w'w for each layer. The neurons' count one more weight, of about unit size,
    so that a layer which is idle for now is not shut for good."""

    def precision(units: slice, count: float, square: float) -> float:
        gamma = max(determined[:, units].sum(), 0)
        return (gamma + count) / (squares[:, units].sum() + square)

    return architecture.by_unit(
        precision(architecture.output_units, 1, 2),
        _BIAS_PRECISION,
        precision(architecture.hidden_units, 1, 1),
        precision(architecture.linear_units, _VAGUE, 1e-6 * _VAGUE),
    )


def _log_copies(architecture: Architecture, laplace: Laplace) -> float:
    """Swapping or negating k working neurons gives 2^k k! peaks, of which Laplace counts one.

    The peaks are distinct only for neurons whose output weight is well determined.
    """
    working = (laplace.determined[:, architecture.output_units] > _WELL_DETERMINED).sum(axis=1)
    return float((working * np.log(2) + gammaln(working + 1)).sum())


def _record(
    descent: Descent,
    weights: np.ndarray,
    error: float,
    laplace: Laplace | None = None,
    noise: float = np.nan,
) -> dict[str, float]:
    squares = np.sum(weights**2)
    record = {
        "mean_error": error / len(descent.rows),
        "sum_squared_weights": squares,
        "damping": descent.dampings.max(),
    }
    if laplace is None:
        return record
    gamma = laplace.determined.sum()
    return record | {
        "effective_parameters": gamma,
        "alpha": gamma / (2 * squares + _TINY**2),
        "beta": np.nan if descent.rows.classifying else noise / 2,
        "log_evidence": laplace.log_evidence,
    }


def _history(records: list[dict[str, float]]) -> dict[str, np.ndarray]:
    return {name: np.array([record.get(name, np.nan) for record in records]) for name in HISTORY}
