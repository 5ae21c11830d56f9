"""Are a study's p-values, intervals, stable features and covariate verdicts what they claim?

python benchmarks/inference.py null power coverage stable batch panel cost [--model NAME] [--runs N]
"""

import argparse
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import lars_path
from sklearn.metrics import r2_score, roc_auc_score
from threadpoolctl import threadpool_limits

from common import load_table, seconds, show
from deepshrink import run_study, simulate_microbiome
from deepshrink.study.cohort import gather
from deepshrink.study.fitting import Fitter
from deepshrink.study.held_out import HeldOut
from deepshrink.study.permutation import permutation_test, shuffle_share
from deepshrink.study.plan import make_plan
from deepshrink.study.screening import screen
from deepshrink.study.settings import Settings
from deepshrink.study.stability import THRESHOLD, select_stably
from deepshrink.study.trial import run_trial


def draw(random, n_rows=60, n_columns=50, *, planted=0, effect=0.0, size=1, outcome="binary"):
    """Normal features. With `size`, subjects have that many samples, which are much alike."""
    subjects = np.arange(n_rows) // size
    n_subjects = subjects[-1] + 1
    X = random.normal(size=(n_subjects, n_columns))[subjects]
    if size > 1:
        X = 0.9 * X + np.sqrt(1 - 0.9**2) * random.normal(size=X.shape)
    if outcome == "numeric":
        y = random.normal(size=n_subjects)[subjects] / 2
    elif outcome == "within":
        y = np.arange(n_rows) % 2
    else:
        y = random.permutation(n_subjects)[subjects] % (3 if outcome == "three classes" else 2)
    X[:, :planted] += effect * y[:, None]
    return X, y, subjects if size > 1 else None


def ragged(random, sizes):
    """Subjects of unequal size."""
    X, y, subjects = draw(random, len(sizes) * max(sizes), size=max(sizes))
    kept = np.arange(len(y)) % max(sizes) < np.array(sizes)[subjects]
    return X[kept], y[kept], subjects[kept]


def p_values(simulate, runs):
    found = []
    for seed in range(runs):
        settings = Settings(random_state=seed)
        cohort = gather(*simulate(np.random.default_rng([1, seed])), None, settings)
        found.append(permutation_test([shuffle_share(cohort, settings, 0, 1)]).p_value)
    return np.array(found)


def null(model, runs):
    designs = {
        "no groups": draw,
        "no groups, numeric": partial(draw, outcome="numeric"),
        "no groups, three classes": partial(draw, outcome="three classes"),
        "20 subjects of 3": partial(draw, size=3),
        "20 subjects of 3, numeric": partial(draw, size=3, outcome="numeric"),
        "30 case-control pairs": partial(draw, size=2, outcome="within"),
        "24 subjects of 1 to 4": partial(ragged, sizes=[1, 2, 3, 4] * 6),
        "10 subjects of 2 to 11": partial(ragged, sizes=range(2, 12)),
    }
    rows = []
    for name, design in designs.items():
        found = p_values(design, runs or 400)
        rows.append(
            {"design": name, "p<0.05": np.mean(found < 0.05), "p<0.01": np.mean(found < 0.01)}
        )
    show(f"Noise, 60 by 50, {runs or 400} simulations each", rows)


def power(model, runs):
    rows = []
    for planted, effect in [(1, 1.5), (6, 1.0), (200, 0.3)]:
        design = partial(draw, n_rows=80, n_columns=5000, planted=planted, effect=effect)
        found = p_values(design, runs or 40)
        rows.append({"planted": planted, "effect": effect, "p<0.05": np.mean(found < 0.05)})
    show(f"Power, 80 by 5,000, {runs or 40} simulations each", rows)


def coverage(model, runs):
    settings, runs = Settings(models=[model]), runs or 300
    design = partial(draw, planted=5, effect=0.8)
    designs = {
        "no groups": design,
        "30 subjects of 2": partial(design, size=2),
        "numeric": partial(design, effect=1.2, outcome="numeric"),
    }
    rows = []
    for name, simulate in designs.items():
        results = [one_study(simulate, settings, seed) for seed in range(runs)]
        estimated, true = zip(*results, strict=True)
        for metric, expected in pd.DataFrame(true).mean().items():
            low, high = np.array([(s[metric].low, s[metric].high) for s in estimated]).T
            covered = np.mean((low <= expected) & (expected <= high))
            found = {"expected": expected, "covered": covered, "width": np.mean(high - low)}
            rows.append({"design": name, "metric": metric} | found)
    show(f"95% intervals of {model}, 60 by 50, {runs} simulations each", rows)


def one_study(simulate, settings, seed):
    """A table's intervals, and one independent draw of the score that they should cover."""
    random, (model,) = np.random.default_rng([2, seed]), settings.models
    plan = make_plan(gather(*simulate(random), None, settings), settings)
    only = {model: plan.candidates[model]}
    trials = [run_trial(plan.cohort, only, settings, split, False) for split in plan.splits]
    scored = HeldOut(plan, trials).scored([trial.predictions[model] for trial in trials])
    return scored.estimates(), score_on_new_samples(simulate, only[model], settings, random)


def score_on_new_samples(simulate, candidate, settings, random):
    """Of one model fitted to a new table of a training fold's size."""
    fit = Fitter(gather(*simulate(random, 48), None, settings), settings)(candidate)
    test = gather(*simulate(random, 1000), None, settings)
    predicted = fit.predict(test.columns)[:, -1]
    error = np.mean((predicted - test.y) ** 2)
    if test.classes:
        return {"auc": roc_auc_score(test.y, predicted), "brier": error}
    return {"r2": r2_score(test.y, predicted), "rmse": np.sqrt(error)}


def normal_table(seed, effect=1.0, correlation=0.0, block=20):
    """160 by 2,000. Correlated blocks each hold one planted feature, or with `block` 6 all six."""
    random = np.random.default_rng([3, seed])
    X, y, _ = draw(random, 160, 2000)
    shared = random.normal(size=(160, 2000))[:, np.arange(2000) // block]
    X = np.sqrt(1 - correlation) * X + np.sqrt(correlation) * shared
    planted = np.arange(6) * (1 if block == 6 else block)
    X[:, planted] += effect * y[:, None]
    return X, y, None, planted if effect else []


def count_table(seed, effect=1.0, size=1):
    data = simulate_microbiome(
        160 // size, 2000, samples_per_subject=size, effect=effect, random_state=seed
    )
    planted = data.counts.columns.get_indexer(data.planted) if effect else []
    return data.counts.to_numpy(), data.outcome.to_numpy(), data.subjects.to_numpy(), planted


def lasso_stability(X, y, random):
    """Meinshausen and Bühlmann's, as the stabs package runs it, bounded at one false selection."""
    count, chosen = int(np.sqrt(0.2 * X.shape[1])), np.zeros(X.shape[1])
    for _ in range(50):
        half = random.permutation(len(y))[: len(y) // 2]
        centred = X[half] - X[half].mean(axis=0)
        chosen[lars_path(centred, y[half] - y[half].mean(), method="lasso", max_iter=count)[1]] += 1
    return np.flatnonzero(chosen >= 0.6 * 50)


def forest_top(X, y, random):
    """A forest has no rule for how many to take, so it is told the true number."""
    forest = RandomForestClassifier(300, random_state=int(random.integers(1000))).fit(X, y)
    return np.argsort(-forest.feature_importances_)[:6]


def stable(model, runs, peers=(lasso_stability, forest_top)):
    designs = {
        "independent": normal_table,
        "independent, noise": partial(normal_table, effect=0),
        "correlated 0.6 with nulls": partial(normal_table, correlation=0.6),
        "correlated 0.6 with each other": partial(normal_table, correlation=0.6, block=6),
        "counts": count_table,
        "counts, 80 subjects of 2": partial(count_table, size=2),
        "counts, 80 subjects of 2, noise": partial(count_table, size=2, effect=0),
    }
    rows = []
    for name, simulate in designs.items():
        for seed in range(runs or 10):
            X, y, groups, planted = simulate(seed)
            cohort = gather(X, y, groups, None, Settings())
            seen, random = screen(cohort, None), np.random.default_rng(seed)
            found = {"ours": select_stably(seen, cohort, 0).frequencies >= THRESHOLD}
            found |= {peer.__name__: peer(seen.X.astype(float), cohort.y, random) for peer in peers}
            for method, columns in found.items():
                true = np.isin(seen.sources[columns], planted)
                rows.append(
                    {"design": name, "method": method, "true": true.sum(), "false": (~true).sum()}
                )
    means = pd.DataFrame(rows).groupby(["design", "method"], sort=False).mean().reset_index()
    show(f"6 planted among 2,000, 160 rows, {runs or 10} simulations", means.to_dict("records"))


def batch(model, runs):
    rows = []
    for name, effect in {"batch alone": 0.0, "batch, and 5 features of effect 1": 1.0}.items():
        studies = []
        for seed in range(runs or 30):
            random = np.random.default_rng([4, seed])
            plate = random.integers(4, size=120)
            y = (random.random(120) < expit(np.array([-2, 2, -1, 1])[plate])).astype(int)
            X = random.normal(size=(120, 200)) + random.normal(size=(4, 200))[plate]
            X[:, :5] += effect * y[:, None]
            covariates = pd.DataFrame({"plate": plate})
            studies.append(run_study(X, y, covariates=covariates, models=[model], n_jobs=1))
        row = {"outcome from": name}
        for part in ("covariates", "features", "both"):
            row[f"AUC {part}"] = np.mean([s.covariates.scores[part]["auc"].mean for s in studies])
        rows.append(row | {"said to add": np.mean([s.covariates.features_add for s in studies])})
    show(f"{model}, 120 by 200, {runs or 30} simulations each", rows)


def panel(model, runs):
    """The saved model of --top-features on new samples, without and with its recalibration."""
    settings, rows = Settings(models=[model], top_features=10), []
    for outcome, effect in [
        ("binary", 0),
        ("binary", 1),
        ("binary", 2),
        ("numeric", 0),
        ("numeric", 2),
    ]:
        found = []
        for seed in range(runs or 10):
            random = np.random.default_rng([5, seed])
            X, y, _ = draw(random, 580, 1000, planted=5, effect=effect, outcome=outcome)
            plan = make_plan(gather(X[:80], y[:80], None, None, settings), settings)
            refit = plan.tasks["model-0"](plan)
            new = gather(X[80:], y[80:], None, None, settings).features(refit.panel)
            for fit in (replace(refit.fit, recalibration=None), refit.fit):
                prediction = fit.prediction(new.columns)
                error = (
                    np.square(prediction.values - new.targets).mean() / new.targets.var(0).mean()
                )
                found.append([error, prediction.coverage(new.y) or np.nan])
        names = ["error, plain", "coverage, plain", "error", "coverage"]
        means = np.reshape(found, (-1, 4)).mean(axis=0)
        rows.append({"outcome": outcome, "effect": effect} | dict(zip(names, means, strict=True)))
    show(f"{model}, 10 of 1,000 features from 80 rows; squared error over that of chance", rows)


def cost(model, runs):
    """Start-up and reading are left out of both times, which can only raise the ratio."""
    settings, rows = Settings(models=[model], n_jobs=1), []

    def scores_alone(table):
        plan = make_plan(gather(table.X, table.y, table.groups, None, settings), settings)
        plan.tasks["model-0"](plan)
        for split in plan.splits:
            run_trial(plan.cohort, plan.candidates, settings, split, explore=False)

    def whole(table):
        with TemporaryDirectory() as out:
            run_study(table.X, table.y, table.groups, models=[model], n_jobs=1, out=out)

    whole(load_table("gasoline_nir"))  # loads the kernels
    for name in ("kostic_crc_tumor", "golub_leukemia", "zeller_crc", "gasoline_nir", "boston"):
        table = load_table(name)
        bare, full = (seconds(work, table, runs=runs or 1) for work in (scores_alone, whole))
        rows.append({"table": name, "fits alone": bare, "whole": full, "ratio": full / bare})
    show(f"Seconds of a study of {model}, on one core", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (null, power, coverage, stable, batch, panel, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--model", default="linear")
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in arguments.parts:
            parts[name](arguments.model, arguments.runs)
