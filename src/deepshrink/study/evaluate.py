"""From the results of a plan's tasks to the study's result."""

from collections import Counter
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.errors import InputError
from deepshrink.panels import Panel
from deepshrink.preprocessing.scaling import as_dense
from deepshrink.study import curves
from deepshrink.study.candidates import member_title
from deepshrink.study.cohort import Cohort
from deepshrink.study.confusion import confusion_statistics
from deepshrink.study.features import annotation_texts, rank_features
from deepshrink.study.fitting import Prediction
from deepshrink.study.held_out import HeldOut
from deepshrink.study.intervals import Reweighted
from deepshrink.study.model import TableModel, prediction_table
from deepshrink.study.new_table import usual_shares
from deepshrink.study.permutation import PermutationTest, permutation_test
from deepshrink.study.plan import Plan, Refit
from deepshrink.study.portrait import describe_top, map_samples
from deepshrink.study.precedent import fit_precedent
from deepshrink.study.result import CHOICE, CovariateComparison, Failure, Result, StabilityRule
from deepshrink.study.screening import screen
from deepshrink.study.stability import N_PAIRS, THRESHOLD
from deepshrink.study.trial import MEMBER_MARK, Trial

# Where a covariate settles the outcome, a tiny gain in confidence can be a very steady one.
_LEAST_GAIN = 0.005


def evaluate(plan: Plan, results: dict[str, Any], annotations: pd.DataFrame | None) -> Result:
    cohort, notes = plan.cohort, list(plan.cohort.notes)
    trials: list[Trial] = [results[f"split-{k}"] for k in range(len(plan.splits))]
    refits: dict[str, Refit] = {name: results[f"model-{k}"] for k, name in enumerate(plan.named)}
    held_out, failures = HeldOut(plan, trials), _failures(plan, trials, refits)
    series, titles = _series(plan, trials)
    scored = {name: held_out.scored(predictions) for name, predictions in series.items()}
    scores = {name: scored[name].estimates() for name in scored}

    usable = [name for name in plan.named if name in scores and refits[name].fit]
    if not usable:
        first = next(failure for failure in failures if failure.model in plan.named)
        raise InputError(
            f"No model could be both tested and fitted. {first.model} failed on {first.where} "
            f"({first.message}). Choose another with --models."
        )
    best = min(usable, key=lambda name: scores[name]["brier" if cohort.classes else "rmse"].mean)
    headline = CHOICE if CHOICE in series else best
    differences = {
        name: gain
        for name in scored
        if name not in (best, CHOICE) and (gain := scored[name].gain_over(scored[best], "skill"))
    }

    if headline == CHOICE:  # so that the file has the columns that `predict` will write
        series[CHOICE] = list(map(Prediction.with_ranges_of, series[CHOICE], series[best]))
    rows, means = held_out.by_sample(series[headline])
    if untested := len(cohort.y) - len(rows):
        notes.append(f"{untested:,} samples served only for training, and have no prediction.")
    models = {name: _table_model(name, refits[name], cohort) for name in usable}
    model, names = models[best], cohort.columns.names
    importances = pd.Series(model.feature_importances_, model.feature_names_in_)
    seen, evidence = screen(cohort, plan.settings.zeros), results["features"]
    seen = replace(seen, X=as_dense(seen.X))  # for the partners and the map
    features = rank_features(
        cohort, seen, evidence.stability,
        importances.reindex(names, fill_value=0.0).to_numpy(), held_out.importances(trials),
    )  # fmt: skip
    features["annotation"] = annotation_texts(annotations, features["feature"])
    ranked = features.index.to_numpy()
    return Result(
        outcome_name=cohort.outcome_name,
        task=cohort.task,
        class_counts={name: int((cohort.y == k).sum()) for k, name in enumerate(cohort.classes)},
        kind=cohort.kind,
        n_samples=len(cohort.y),
        n_features=len(names),
        n_groups=None if cohort.groups is None else int(cohort.groups.max() + 1),
        settings=plan.settings,
        splitter=plan.splitter,
        titles=titles,
        scores=scores,
        model_name=best,
        n_compared=len(plan.named),
        model=model,
        features=features.reset_index(drop=True),
        false_bound=evidence.stability.false_bound,
        stability=StabilityRule(THRESHOLD, 2 * N_PAIRS, evidence.stability.n_selected),
        giveaways=evidence.giveaways,
        panels={name: _panels(models[name]) for name in models},
        permutation=_permutation(plan, results, notes),
        covariates=_compare_covariates(held_out, trials, scored[headline]),
        failures=failures,
        differences=differences,
        tied=[name for name, gain in differences.items() if gain.low <= 0 <= gain.high],
        members=[name for name in series if name not in plan.candidates and name != CHOICE],
        wins=dict(Counter(trial.chosen for trial in trials)) if headline == CHOICE else {},
        top_k=_top_k(held_out, trials),
        description=describe_top(cohort, ranked),
        sample_map=map_samples(cohort, seen, ranked, rows),
        panel_features=None if refits[best].panel is None else list(model.feature_names_in_),
        notes=notes,
        **_prediction_tables(held_out, series[headline], rows, means),
    )


def _series(plan: Plan, trials: list[Trial]) -> tuple[dict[str, list[Prediction]], dict[str, str]]:
    """The predictions and titles of all that gets a score. What always failed gets none."""
    titles = {
        name: candidate.title
        for name, candidate in plan.candidates.items()
        if not all(name in trial.failures for trial in trials)
    }
    for key in trials[0].predictions:
        if key not in plan.candidates and all(key in trial.predictions for trial in trials):
            titles[key] = member_title(key.rpartition(MEMBER_MARK)[2])
    series = {name: [trial.predictions[name] for trial in trials] for name in titles}
    if len(plan.named) > 1:
        titles[CHOICE] = "model chosen within each training fold"
        series[CHOICE] = [trial.predictions[trial.chosen] for trial in trials]
    return series, titles


def _failures(plan: Plan, trials: list[Trial], refits: dict[str, Refit]) -> list[Failure]:
    places = [
        f"repeat {repeat + 1}, fold {fold + 1}"
        for repeat, splits in enumerate(plan.repeats)
        for fold in range(len(splits))
    ]
    return [
        Failure(name, "all samples", refit.failure)
        for name, refit in refits.items()
        if refit.failure
    ] + [
        Failure(name, place, message)
        for place, trial in zip(places, trials, strict=True)
        for name, message in trial.failures.items()
    ]


def _table_model(name: str, refit: Refit, cohort: Cohort) -> TableModel:
    assert refit.fit is not None
    in_panel = None
    if refit.panel is not None:
        in_panel = np.isin(np.arange(len(cohort.columns.names)), refit.panel)
        cohort = cohort.features(refit.panel)
    columns, fit = cohort.columns, refit.fit
    importances = fit.importances(len(columns.names))
    is_part = fit.is_part(columns.is_text)
    return TableModel(
        name, fit, columns.names, columns.is_text, importances, cohort.kind, cohort.outcome_name,
        cohort.classes, cohort.targets.mean(axis=0), fit_precedent(columns, importances, is_part),
        usual_shares(columns, is_part), in_panel,
    )  # fmt: skip


def _panels(model: TableModel) -> list[Panel]:
    estimator = model.estimator
    return estimator.panels() if hasattr(estimator, "panels") else []


def _permutation(plan: Plan, results: dict[str, Any], notes: list[str]) -> PermutationTest | None:
    shares = [results[f"shuffles-{k}"] for k in range(plan.n_shares)]
    test = permutation_test(shares) if shares else None
    if test is not None and test.smallest_p < 1:
        return test
    if test is not None:
        reason = "no shuffle that respects the groups changes the outcome"
    elif plan.settings.n_permutations:
        reason = "samples in time order cannot be shuffled fairly"
    else:
        reason = "it was switched off"
    notes.append(f"There is no permutation test, as {reason}.")
    return None


def _main_metric(plan: Plan) -> str:
    return "auc" if plan.cohort.classes else "skill" if plan.settings.n_lags else "r2"


def _compare_covariates(
    held_out: HeldOut, trials: list[Trial], features: Reweighted
) -> CovariateComparison | None:
    if (covariates := held_out.cohort.covariates) is None:
        return None
    alone, both = (
        held_out.scored([trial.with_covariates[name] for trial in trials])
        for name in ("covariates", "both")
    )
    metrics = ("skill", _main_metric(held_out.plan))
    gains = {metric: gain for metric in metrics if (gain := both.gain_over(alone, metric))}
    scored = {"covariates": alone, "features": features, "both": both}
    return CovariateComparison(
        list(covariates.names),
        {name: scores.estimates() for name, scores in scored.items()},
        gains,
        "skill" in gains and gains["skill"].low > _LEAST_GAIN,
    )


def _top_k(held_out: HeldOut, trials: list[Trial]) -> pd.DataFrame | None:
    metric, rows = _main_metric(held_out.plan), []
    for size in trials[0].top_k:
        scores = held_out.scored([trial.top_k[size] for trial in trials if trial.top_k]).estimates()
        if metric in scores:
            rows.append({"n_features": size, "metric": metric, **asdict(scores[metric])})
    return pd.DataFrame(rows) if rows else None


def _prediction_tables(
    held_out: HeldOut, predictions: list[Prediction], rows: np.ndarray, means: Prediction
) -> dict[str, Any]:
    """The result's fields that are drawn from the headline model's predictions."""
    cohort, repeats = held_out.cohort, held_out.by_repeat(predictions)
    y, classes = cohort.y[rows], cohort.classes
    table = prediction_table(cohort.ids[rows], means, classes)
    table.insert(1, "observed", np.array(classes, dtype=object)[y] if classes else y)
    fields: dict[str, Any] = {"predictions": table, "roc": None, "coverage": means.coverage(y)}
    if held_out.plan.splitter.scheme == "leave-one-group-out":
        fields["group_scores"] = curves.group_table(repeats[0], cohort)
    if classes:
        fields |= {
            "roc": curves.roc_table(repeats, classes),
            "precision_recall": curves.precision_recall_table(repeats, classes),
            "calibration": curves.calibration_table(y, means.values, classes),
            "confusion": confusion_statistics(
                table["observed"], table["predicted"], labels=classes
            ),
        }
    return fields
