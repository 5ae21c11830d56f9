"""One split: all that is learned from its training rows, and predicted for its test rows."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from deepshrink.errors import InputError
from deepshrink.splits import Split, Splitter, inner_splits
from deepshrink.study.candidates import Candidate, linear_candidate, reference_name
from deepshrink.study.cohort import Cohort
from deepshrink.study.covariates import predict_with_covariates
from deepshrink.study.fitting import Fit, Fitter, Prediction
from deepshrink.study.importance import added_errors
from deepshrink.study.recalibration import Recalibration, departures, fit_recalibration
from deepshrink.study.screening import best_features
from deepshrink.study.settings import Settings

MEMBER_MARK = "/"
_INNER_FOLDS = 3
_GUESSES = ("dummy", "last-value")
_PANEL_SIZES = (1, 2, 3, 5, 10, 20, 50)
_MOST_PANEL_ROWS = 2000


@dataclass
class Trial:
    """What a split gives. A model that failed has the guess without features as its prediction."""

    predictions: dict[str, Prediction] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    chosen: str = ""  # the named model that the inner folds preferred
    with_covariates: dict[str, Prediction] = field(default_factory=dict)
    top_k: dict[int, Prediction] = field(default_factory=dict)
    added_errors: dict[int, float] = field(default_factory=dict)  # by raw column


def run_trial(
    cohort: Cohort,
    candidates: dict[str, Candidate],
    settings: Settings,
    split: Split,
    explore: bool,
) -> Trial:
    """With `explore`, also the importances and the top-k curve."""
    train, test = (cohort.rows(rows) for rows in split)
    panel = choose_panel(train, settings)
    trial, fits = _attempt(train, test, panel, candidates, settings)
    named = {name: model for name, model in candidates.items() if not model.is_baseline}
    trial.chosen = next(iter(named))
    if panel is not None or len(named) > 1 or cohort.covariates is not None:
        inner = _inner_predictions(train, named if panel is None else candidates, settings)
        truth, reference = train.targets + train.offsets[:, None], reference_name(settings)
        errors = {name: np.nansum(np.square(inner[name] - truth)) for name in named}
        trial.chosen = min(named, key=lambda name: (name in trial.failures, errors[name]))
        if cohort.covariates is not None:
            outer = trial.predictions[trial.chosen], trial.predictions[reference]
            scores = [
                departures(inner[trial.chosen], inner[reference]),
                departures(outer[0].values, outer[1].values),
            ]
            trial.with_covariates = predict_with_covariates(
                train, test, np.vstack(scores), settings
            )
        if panel is not None:
            for key in inner.keys() & trial.predictions.keys() - {*trial.failures, *_GUESSES}:
                own = trial.predictions[key].shifted(-test.offsets)
                own = own.recalibrated(_recalibration(train, inner, key, settings))
                trial.predictions[key] = own.shifted(test.offsets)
    if explore:
        order = best_features(train, max(_PANEL_SIZES), settings.zeros)
        trial.top_k = _top_k(train, test, order, settings)
        if trial.chosen in fits:
            trial.added_errors = _importances(
                fits[trial.chosen], train, test, panel, settings.random_state
            )
    return trial


def choose_panel(cohort: Cohort, settings: Settings) -> np.ndarray | None:
    """The raw columns that --top-features leaves, in the table's order."""
    if settings.top_features is None or settings.top_features >= len(cohort.columns.names):
        return None
    return np.sort(best_features(cohort, settings.top_features, settings.zeros))


def recalibrate(cohort: Cohort, candidate: Candidate, settings: Settings) -> Recalibration | None:
    """For a model of the panel that was chosen from all these rows."""
    inner = _inner_predictions(cohort, {"model": candidate}, settings)
    return _recalibration(cohort, inner, "model", settings)


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _attempt(
    train: Cohort,
    test: Cohort,
    panel: np.ndarray | None,
    candidates: dict[str, Candidate],
    settings: Settings,
) -> tuple[Trial, dict[str, Fit]]:
    guess = _guess(train, settings)
    fallback = Prediction(np.tile(guess, (len(test.y), 1))).shifted(test.offsets)
    trial, fits = Trial({reference_name(settings): fallback}), {}
    if panel is not None:
        train, test = train.features(panel), test.features(panel)
    fitter = Fitter(train, settings, keep_members="linear" in candidates)
    for name, candidate in candidates.items():
        if name in trial.predictions:
            continue
        try:
            fit = fitter(candidate)
            if fitter.keep_members:
                prediction, members = fit.with_members(test.columns)
            else:
                prediction, members = fit.prediction(test.columns), {}
            if not np.isfinite(prediction.values).all():
                raise FloatingPointError("some predictions are not finite")
        except Exception as error:  # the other models, and the other splits, still count
            trial.predictions[name], trial.failures[name] = fallback, explain(error)
            continue
        found = {name: prediction}
        if "linear" in members.keys() - trial.predictions and candidates["linear"].is_baseline:
            found["linear"] = members.pop("linear")
        found |= {f"{name}{MEMBER_MARK}{member}": members[member] for member in members}
        trial.predictions |= {key: found[key].shifted(test.offsets) for key in found}
        fits[name] = fit
    return trial, fits


def _guess(train: Cohort, settings: Settings) -> np.ndarray:
    return np.zeros(1) if settings.n_lags else train.targets.mean(axis=0)


def _inner_predictions(
    train: Cohort, candidates: dict[str, Candidate], settings: Settings
) -> dict[str, np.ndarray]:
    """Out-of-fold values for the training rows, by the keys of a trial. NaN is never tested.

    The other outer folds' scores would cost nothing, but their models saw this fold's test rows.
    """
    values: dict[str, np.ndarray] = defaultdict(lambda: np.full(train.targets.shape, np.nan))
    for rows, held in _inner_splits(train, settings.random_state):
        part = train.rows(rows)
        panel = choose_panel(part, settings)
        trial, _ = _attempt(part, train.rows(held), panel, candidates, settings)
        for key, prediction in trial.predictions.items():
            values[key][held] = prediction.values
    return values


def _recalibration(
    train: Cohort, inner: dict[str, np.ndarray], key: str, settings: Settings
) -> Recalibration | None:
    scores = departures(inner[key], inner[reference_name(settings)])
    return fit_recalibration(train, scores, _guess(train, settings))


def _inner_splits(train: Cohort, seed: int) -> list[Split]:
    try:
        if train.times is None:
            return inner_splits(_INNER_FOLDS, train.y, train.groups, seed)
        return Splitter("forward", _INNER_FOLDS).repeats(train.y, train.groups, train.times)[0]
    except InputError:  # too little past to split again
        return []


def _top_k(
    train: Cohort, test: Cohort, order: np.ndarray, settings: Settings
) -> dict[int, Prediction]:
    n_columns = len(train.columns.names)
    sizes = sorted({min(size, n_columns) for size in _PANEL_SIZES})
    train, test = train.features(order), test.features(order)
    places = pd.Index(np.sort(order)).get_indexer(order)
    if len(train.y) > _MOST_PANEL_ROWS:
        drawn = np.random.default_rng(settings.random_state).permutation(len(train.y))[
            :_MOST_PANEL_ROWS
        ]
        train = train.rows(np.sort(drawn))
    linear = {"panel": linear_candidate(bool(train.classes), cv=_INNER_FOLDS)}
    return {
        size: _attempt(train, test, places[:size], linear, settings)[0].predictions["panel"]
        for size in sizes
    }


def _importances(
    fit: Fit, train: Cohort, test: Cohort, panel: np.ndarray | None, seed: int
) -> dict[int, float]:
    if panel is None:
        return added_errors(fit, train, test, seed)
    errors = added_errors(fit, train.features(panel), test.features(panel), seed)
    return {int(panel[position]): error for position, error in errors.items()}
