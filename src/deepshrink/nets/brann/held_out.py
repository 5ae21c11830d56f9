"""The evidence assumes independent rows and a Gaussian posterior. Held-out rows check its verdict.

They settle how far to trust the networks over the linear model, and that over the mean, and they
give the errors from which standard deviations and probabilities are calibrated.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import brentq

from deepshrink.compiled import in_threads
from deepshrink.nets.brann.coordinates import principal_coordinates
from deepshrink.nets.brann.descent import Rows
from deepshrink.nets.brann.network import Network
from deepshrink.nets.brann.predictor import assemble
from deepshrink.nets.brann.selection import (
    MOST_TRIAL_ROWS,
    Recipe,
    Selection,
    at_most,
    restarted,
    train_like,
)
from deepshrink.nets.brann.training import Fit, train_linear
from deepshrink.preprocessing.scaling import Scaling
from deepshrink.solvers.calibration import fit_calibration
from deepshrink.splits import Split, tested_rows

_ENOUGH_TEST_ROWS = 800
_SHARES = np.linspace(0, 1, 21)
# A fold's network is one start on fewer rows, so it understates the average of the final ones.
_FOLD_HANDICAP = 1.25
_LEAST_TRUST = 0.02  # a model at chance keeps its order
_CHI_SQUARED_90 = 2.7055


@dataclass(frozen=True)
class HeldOut:
    rows: np.ndarray
    scores: np.ndarray
    variances: np.ndarray


@dataclass(frozen=True)
class Verdict:
    """The fits to add up (the first leads), and what that sum predicted for held-out rows."""

    fits: list[Fit]
    shares: np.ndarray
    held_out: HeldOut | None = None


def average(selection: Selection) -> Verdict:
    return Verdict(selection.networks, np.ones(len(selection.networks)) / len(selection.networks))


def average_early_stopped(rows: Rows, selection: Selection, splits: list[Split]) -> Verdict:
    """Each restart is scored on the rows that stopped it."""
    tests = [splits[restart % len(splits)][1] for restart in range(len(selection.networks))]
    scores = np.vstack(
        [
            Network(fit.architecture, rows.take(test).inputs).scores(fit.weights)
            for fit, test in zip(selection.networks, tests, strict=True)
        ]
    )
    held_out = HeldOut(np.concatenate(tests), scores, np.ones_like(scores))
    return replace(average(selection), held_out=held_out)


def cross_check(
    rows: Rows, dimension: int, selection: Selection, recipe: Recipe, splits: list[Split]
) -> Verdict:
    assert selection.linear is not None
    # From the end, because in time order the last folds are most like the final fit.
    counts = np.cumsum([len(test) for _, test in splits[::-1]])
    splits = splits[::-1][: np.searchsorted(counts, _ENOUGH_TEST_ROWS) + 1]
    folds = in_threads(
        partial(_predict_fold, rows, dimension, selection, recipe), splits, recipe.n_jobs
    )
    mean, linear, linear_variances, *of_network = np.concatenate(folds, axis=1)
    tested = tested_rows(splits)
    unseen = rows.take(tested)

    share = _network_share(unseen, linear, of_network[0]) if selection.networks else 0.0
    # Only now, as most networks fail this check, and their restarts would be wasted.
    fits = restarted(selection.networks[0], rows, selection.linear, recipe) if share else []
    if fits:
        scores, variances = linear + share * (of_network[0] - linear), of_network[1]
    else:
        share, scores, variances = 0.0, linear, linear_variances
    # For classes, calibration does this.
    trust = (
        1.0 if rows.classifying else max(1 - _supported_move(unseen, scores, mean), _LEAST_TRUST)
    )

    shares = [share / len(fits) for _ in fits]
    if share < 1:
        fits, shares = [*fits, selection.linear], [*shares, 1 - share]
    scores = mean + trust * (scores - mean)
    return Verdict(fits, trust * np.array(shares), HeldOut(tested, scores, variances))


def fit_variances(rows: Rows, held_out: HeldOut) -> tuple[float, float]:
    """A factor for the posterior's variances and an amount to add, which fit the held-out errors.

    Variances that are too large are scaled down. What they fail to foresee is added evenly, as
    they cannot tell which rows it will strike.
    """
    unseen = rows.take(held_out.rows)
    errors, level = 2 * unseen.losses(held_out.scores), min(0.9 * (1 + 1 / len(unseen)), 1)

    def excess(extra: float) -> float:
        # Two estimates that agree for Gaussian errors. With heavy tails the mean alone would make
        # intervals too wide, and the ninth decile alone is unsteady on few rows.
        ratios = errors / (held_out.variances[:, 0] + extra)
        decile = np.quantile(ratios, level, weights=unseen.weights, method="inverted_cdf")
        return float(np.sqrt(np.average(ratios, weights=unseen.weights) * decile / _CHI_SQUARED_90))

    if excess(0) <= 1:
        return excess(0), 0.0
    return 1.0, brentq(lambda extra: excess(extra) - 1, 0, errors.max())


def _predict_fold(
    rows: Rows, dimension: int, selection: Selection, recipe: Recipe, split: Split
) -> np.ndarray:
    """The mean target, then the scores and variances of the linear model and of a network."""
    train, test = split
    seen = rows.take(at_most(MOST_TRIAL_ROWS, train, recipe))
    # Components are found anew: rows that helped to find them look unlike new rows.
    values, n_inputs = seen.inputs.values, rows.n_inputs
    centring = Scaling(np.arange(n_inputs), seen.weights @ values / len(seen), np.ones(n_inputs))
    coordinates = replace(
        principal_coordinates(seen.inputs.sent, centring, seen.weights), dimension=dimension
    )
    inputs = replace(seen.inputs, values=coordinates.values)
    seen = replace(seen, inputs=inputs, spreads=coordinates.spreads)
    fits = [train_linear(seen, recipe.stopping)]
    if selection.networks:
        fits.append(train_like(selection.networks[0].architecture, seen, fits[0], recipe, 0))
    mean = np.average(seen.targets, axis=0, weights=seen.weights)
    results = [np.tile(mean, (len(test), 1))]
    for fit in fits:
        predictor, _ = assemble(coordinates, seen, [fit], np.ones(1))
        inputs, lengths = predictor.project(rows.inputs.values[test])
        results += [predictor.scores(inputs), predictor.variances(inputs, lengths)]
    return np.array(results)


def _network_share(unseen: Rows, linear: np.ndarray, network: np.ndarray) -> float:
    slopes, rivals = [1.0, 1.0], [linear, network]
    if unseen.classifying:  # calibrated first, or the bolder would win for its boldness alone
        y = unseen.targets.argmax(axis=1) if unseen.n_outputs > 1 else unseen.targets[:, 0]
        for place, scores in enumerate(rivals):
            calibration = fit_calibration(scores, y.astype(int), unseen.weights)
            slopes[place] = calibration.slope
            rivals[place] = calibration.slope * scores + calibration.offsets
    share = min(_FOLD_HANDICAP * _supported_move(unseen, rivals[0], rivals[1], unseen.groups), 1)
    return share * slopes[1] / (share * slopes[1] + (1 - share) * slopes[0])


def _supported_move(
    unseen: Rows, start: np.ndarray, end: np.ndarray, groups: np.ndarray | None = None
) -> float:
    """The share of the way from one set of scores to another that has the least loss.

    It counts in full where the gain is two standard errors, and not at all under one, which is as
    much as a single outlier can give. With `groups`, each group counts as one observation.
    """
    losses = np.array([unseen.losses(start + share * (end - start)) for share in _SHARES])
    gains = (losses[0] - losses) * unseen.weights
    best = gains.sum(axis=1).argmax()
    deviations = gains[best] - gains[best].mean()
    by_unit = deviations if groups is None else np.bincount(groups, deviations)
    standard_error = np.linalg.norm(by_unit) / len(unseen)
    return float(_SHARES[best] * np.clip(gains[best].mean() / (standard_error + 1e-300) - 1, 0, 1))
