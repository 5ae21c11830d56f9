"""Which networks to train, and which of them to average."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from deepshrink.compiled import in_threads
from deepshrink.errors import InputError
from deepshrink.nets.brann.descent import Rows
from deepshrink.nets.brann.network import Architecture, nguyen_widrow
from deepshrink.nets.brann.training import (
    ROWS_PER_WEIGHT,
    Fit,
    Stopping,
    add_neurons,
    train_corrected,
    train_early_stopping,
    train_linear,
    train_textbook,
)
from deepshrink.splits import Split

MOST_TRIAL_ROWS = 8_000
MOST_CELLS = 2 * 10**8
_MOST_WIDE_TRIAL_ROWS = 1_000
_PAPER_SIZES = (1, 2, 4, 8, 16)
_SIZES = (4, 8, 16)
_REACHES = (4, 8, 16, 32, 64)
# Multiplications in an epoch, past which a search tries no more neurons, or no more components.
_GROWTH_BUDGET = 4e9
_REACH_BUDGET = 1e10
_LONG_SHOT_BUDGET = 5e8  # for reading as many components as there are rows
_LEAST_GAIN = 1.0  # in log evidence, for each output


@dataclass(frozen=True)
class Recipe:
    """An estimator's arguments, checked. None stands for "auto"."""

    n_neurons: int | None
    n_restarts: int | None
    tanh: bool
    reads_all: bool
    stopping: Stopping
    seed: int
    n_jobs: int | None

    def random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])

    def restarts(self, rows: Rows) -> int:
        """Several where a start matters and costs little; one on a large table."""
        return self.n_restarts or int(np.clip(10_000 // rows.targets.size, 1, 5))


@dataclass(frozen=True)
class Selection:
    """`networks` are to be averaged, the best first. `trials` are all that were compared."""

    networks: list[Fit]
    trials: list[Fit]
    linear: Fit | None = None


def select_as_published(rows: Rows, recipe: Recipe, splits: list[Split] | None) -> Selection:
    """Add neurons while that helps, and average the restarts. `splits` mean early stopping, and
    restart k then watches the test rows of split k."""

    def train(n_neurons: int, restart: int) -> Fit:
        architecture = Architecture(n_neurons, rows.n_inputs, tanh=recipe.tanh)
        _refuse_if_too_large(architecture, rows)
        start = nguyen_widrow(architecture, rows.n_outputs, recipe.random(0, restart))
        if splits is None:
            return train_textbook(rows, architecture, start, recipe.stopping)
        seen, watched = map(rows.take, splits[restart % len(splits)])
        return train_early_stopping(seen, watched, architecture, start, recipe.stopping)

    sizes = [recipe.n_neurons] if recipe.n_neurons else _PAPER_SIZES
    sizes = [sizes[0], *(size for size in sizes[1:] if _can_grow(size, rows.n_inputs, rows))]
    trials = _while_improving((train(size, 0) for size in sizes), patience=2)
    first = max(trials, key=_merit)
    size = first.architecture.n_neurons
    restarts = range(1, recipe.restarts(rows))
    others = in_threads(lambda restart: train(size, restart), restarts, recipe.n_jobs)
    return Selection([first, *others], trials)


def select_by_evidence(rows: Rows, recipe: Recipe) -> Selection:
    """The linear model, and the best trial if it has clearly more evidence than that has."""
    linear = train_linear(rows, recipe.stopping)
    if recipe.n_neurons == 0 or not rows.n_inputs:
        return Selection([], [linear], linear)
    most_rows = _most_trial_rows(rows)
    sampled = len(rows) > most_rows
    some = rows.take(at_most(most_rows, np.arange(len(rows)), recipe)) if sampled else rows
    baseline = train_linear(some, recipe.stopping, linear.precisions[-1]) if sampled else linear
    trials = _try_architectures(some, baseline, recipe)
    first = max(trials, key=_merit)
    promising = first.merit >= _bar(baseline)
    return Selection([first] if promising else [], [baseline, *trials], linear)


def restarted(first: Fit, rows: Rows, linear: Fit, recipe: Recipe) -> list[Fit]:
    """The networks to average, the best first: a trial, trained on all rows, and its restarts."""
    if sampled := len(rows) > _most_trial_rows(rows):
        _refuse_if_too_large(first.architecture, rows)
        first = train_corrected(rows, first, recipe.stopping, warm_up=2)
    others = in_threads(
        lambda restart: train_like(first.architecture, rows, linear, recipe, restart),
        range(1, (recipe.n_restarts or 1) if sampled else recipe.restarts(rows)),
        recipe.n_jobs,
    )
    fits = sorted([first, *others], key=_merit, reverse=True)
    # A start that found little would only dilute the others.
    bar = max((fits[0].merit + linear.merit) / 2, _bar(linear))
    return [fit for fit in fits if fit.merit >= bar]


def train_like(model: Architecture, rows: Rows, linear: Fit, recipe: Recipe, restart: int) -> Fit:
    """A network with `model`'s neurons and reach, grown from the linear fit of these rows."""
    reached = rows.inputs.values[:, : model.reach]
    gain = float(np.sqrt(len(rows) / (np.sum(reached**2) or 1.0)))
    architecture = replace(model, reach=reached.shape[1], gain=gain, n_linear=rows.n_inputs)
    _refuse_if_too_large(architecture, rows)
    start = add_neurons(rows, linear, architecture, recipe.random(0, restart))
    return train_corrected(rows, start, recipe.stopping)


def at_most(count: int, rows: np.ndarray, recipe: Recipe) -> np.ndarray:
    return rows if len(rows) <= count else np.sort(recipe.random(1).choice(rows, count, False))


def _try_architectures(rows: Rows, linear: Fit, recipe: Recipe) -> list[Fit]:
    """First how many leading components the neurons read, then how many neurons there are."""

    def train(n_neurons: int, reach: int) -> Fit:
        return train_like(Architecture(n_neurons, reach, tanh=recipe.tanh), rows, linear, recipe, 0)

    size, bar, trials = recipe.n_neurons or _SIZES[0], _bar(linear), []
    if not recipe.reads_all:
        reaches = [reach for reach in _REACHES if 3 * reach <= 2 * rows.n_inputs]
        fits = (train(size, reach) for reach in reaches)
        trials = _while_improving(fits, patience=2, bar=bar)
    # With too few rows to learn all weights, reading everything seldom beats a few components.
    wide = 2 * rows.n_inputs > len(rows)
    if wide:
        budget = _LONG_SHOT_BUDGET if rows.n_inputs >= len(rows) - 1 else _GROWTH_BUDGET
        is_cheap = rows.n_outputs * _epoch_cost(size, rows.n_inputs, rows) <= budget
        worth_it = is_cheap and all(fit.merit <= bar for fit in trials)
    else:
        worth_it = _epoch_cost(size, rows.n_inputs, rows) <= _REACH_BUDGET
    if worth_it or not trials:
        trials.append(train(size, rows.n_inputs))
    if recipe.n_neurons:
        return trials
    # One small network can miss a curve by bad luck, so a larger gets a try where rows allow.
    if not wide and _can_grow(_SIZES[1], rows.n_inputs, rows):
        trials.append(train(_SIZES[1], rows.n_inputs))
    best = max(trials, key=_merit)
    reach = best.architecture.reach
    tried = max(fit.architecture.n_neurons for fit in trials if fit.architecture.reach == reach)
    if best.merit < bar or tried > best.architecture.n_neurons:
        return trials
    sizes = [size for size in _SIZES if size > tried and _can_grow(size, reach, rows)]
    return trials + _while_improving((train(size, reach) for size in sizes), 1, best.merit)


def _while_improving(fits: Iterable[Fit], patience: int, bar: float = -np.inf) -> list[Fit]:
    tried, failures = [], 0
    for fit in fits:
        tried.append(fit)
        failures, bar = (0, fit.merit) if fit.merit > bar else (failures + 1, bar)
        if failures == patience:
            break
    return tried


def _merit(fit: Fit) -> float:
    return fit.merit


def _bar(linear: Fit) -> float:
    """The merit that a network needs, to be worth more work."""
    return linear.merit + _LEAST_GAIN * len(linear.weights)


def _can_grow(n_neurons: int, reach: int, rows: Rows) -> bool:
    return rows.n_outputs * _epoch_cost(n_neurons, reach, rows) <= _GROWTH_BUDGET


def _epoch_cost(n_neurons: int, reach: int, rows: Rows) -> float:
    """For one output. In regression the linear path is eliminated, and costs little."""
    n_weights = n_neurons * (reach + 2) + rows.classifying * rows.n_inputs
    return float(min(len(rows), n_weights)) ** 2 * min(len(rows), ROWS_PER_WEIGHT * n_weights)


def _most_trial_rows(rows: Rows) -> int:
    if rows.n_inputs < _MOST_WIDE_TRIAL_ROWS:
        return MOST_TRIAL_ROWS
    # A sample's components are not orthogonal, so a wide regression is quicker on all its rows.
    return _MOST_WIDE_TRIAL_ROWS if rows.classifying else len(rows)


def _refuse_if_too_large(architecture: Architecture, rows: Rows) -> None:
    n_weights = int(architecture.unit_sizes.sum())
    if min(n_weights, len(rows)) ** 2 > MOST_CELLS:
        raise InputError(
            f"A network of {n_weights:,} weights on {len(rows):,} samples is too large: one of the "
            f"two must be under {MOST_CELLS**0.5:,.0f}. Lower n_neurons, or set n_components."
        )
