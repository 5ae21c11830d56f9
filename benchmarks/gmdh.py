"""GMDH's speed, memory and accuracy, and the speed of `describe`, on one thread.

python benchmarks/gmdh.py memory speed describe wide narrow noise wisconsin ionosphere sonar
"""

import resource
import sys
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg.blas import dsyrk
from threadpoolctl import threadpool_limits

from arena import arena
from common import load_table, seconds, show
from deepshrink.gmdh.ensemble import GMDHEnsembleClassifier
from deepshrink.gmdh.estimators import GMDHClassifier, GMDHRegressor
from deepshrink.linear import ElasticNetClassifier, ElasticNetRegressor
from deepshrink.splits import Splitter
from deepshrink.study.describe import describe

# GMDH2 took 11.0 s for the pairs of 400 features on this kind of machine.
GMDH2_SECONDS_A_PAIR = 11.0 / (400 * 399 / 2)
WIDE = [
    "alon_colon", "gevers_crohn_ileum", "kostic_crc_tumor", "zeller_crc", "eyedata_trim32",
    "gasoline_nir", "wheat_yield",
]  # fmt: skip
NARROW = ["breast_cancer_wisconsin", "ionosphere", "sonar", "boston", "real_estate"]


def planted(n_features: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    X = random.normal(size=(200, n_features))
    return X, X[:, :5].sum(axis=1) + random.normal(size=200) > 0


def fit_with_validation_set(X: np.ndarray, y: np.ndarray, **settings: Any) -> None:
    GMDHClassifier(**settings).fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:])


def speed() -> None:
    X, y = planted(10_000)
    product = seconds(lambda: X.T @ X)
    out = np.zeros((X.shape[1], X.shape[1]), order="F")
    triangle = seconds(lambda: dsyrk(1.0, X.T, c=out, overwrite_c=True))
    fits = {
        "one validation set": fit_with_validation_set,
        "the same, standardize=False": partial(fit_with_validation_set, standardize=False),
        "the same, MAE": partial(fit_with_validation_set, criterion="mae"),
        "the same, quadratic": partial(fit_with_validation_set, neuron="quadratic"),
        "folds, top_features=None": GMDHClassifier(top_features=None).fit,
        "default": GMDHClassifier().fit,
    }
    rows = []
    for name, fit in fits.items():
        taken = seconds(fit, X, y, runs=2)
        ratios = {"to X.T @ X": taken / product, "to dsyrk": taken / triangle}
        gmdh2 = GMDH2_SECONDS_A_PAIR * X.shape[1] * (X.shape[1] - 1) / 2 / taken
        rows.append({"fit": name, "seconds": taken, **ratios, "times GMDH2's speed": gmdh2})
    show(f"200 by 10,000; X.T @ X takes {product:.3f} s, dsyrk in place {triangle:.3f} s", rows)


def memory() -> None:
    """Run it first: the peak is that of the whole process."""
    X, y = planted(50_000)
    rows = []
    for name, fit in (
        ("default", GMDHClassifier().fit),
        ("one validation set", fit_with_validation_set),
    ):
        started = time.process_time()
        fit(X, y)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        rows.append({"fit": name, "CPU seconds": time.process_time() - started, "peak MiB": peak})
    show("200 by 50,000", rows)


def describe_speed() -> None:
    X, y = planted(50_000)
    frame = pd.DataFrame(X)
    ours = seconds(lambda: describe(frame, y, spread="Q1-Q3").render(), runs=2)

    def with_pandas() -> None:
        classes = frame.groupby(y)
        classes.mean(), classes.std(), classes.quantile([0.25, 0.5, 0.75])

    theirs = seconds(with_pandas, runs=2)
    show("describe, 200 by 50,000", [{"seconds": ours, "pandas, figures only": theirs}])


def tables(names: list[str]) -> None:
    rows = []
    for name in names:
        table = load_table(name, log=True)
        gmdh = GMDHRegressor if table.is_regression else GMDHClassifier
        models = {
            "holdout": partial(gmdh, validation="holdout"),
            "default": gmdh,
            "top_features=None": partial(gmdh, top_features=None),
            "average=False": partial(gmdh, average=False),
            "quadratic": partial(gmdh, neuron="quadratic"),
            "elastic net": ElasticNetRegressor if table.is_regression else ElasticNetClassifier,
        }
        scores = {k: arena.score(table, arena.out_of_fold(table, m)) for k, m in models.items()}
        rows.append({"table": name} | {k: s["loss"] / s["null_loss"] for k, s in scores.items()})
    show("Loss as a share of the loss of predicting the mean", rows)


def noise() -> None:
    rows, y = [], np.arange(600) % 2
    for validation in ("holdout", "folds"):
        losses = []
        for seed in range(30):
            X = np.random.default_rng(seed).normal(size=(600, 2000))
            model = GMDHClassifier(validation=validation).fit(X[:100], y[:100])
            losses.append(np.mean((model.predict_proba(X[100:])[:, 1] - y[100:]) ** 2) / y.var())
        rows.append({"validation": validation, "mean": np.mean(losses), "worst": max(losses)})
    show("Noise, 100 by 2,000: Brier score on new rows as a share of chance's", rows)


def ensemble(name: str) -> None:
    table = load_table(name)
    X, y = table.X.to_numpy(float), table.y
    models = {
        "GMDH, holdout": GMDHClassifier(validation="holdout"),
        "GMDH": GMDHClassifier(),
        "dce, paper's recipe": GMDHEnsembleClassifier(validation="holdout", cross_fit=False),
        "dce": GMDHEnsembleClassifier(),
    }
    accuracies: dict[str, list[float]] = {model: [] for model in models}
    for train, test in Splitter("holdout", n_repeats=30, test_size=0.2).split(X, y, table.groups):
        groups = None if table.groups is None else table.groups[train]
        for label, model in models.items():
            accuracies[label].append(model.fit(X[train], y[train], groups).score(X[test], y[test]))
    frame = pd.DataFrame(accuracies)
    error = (frame["dce"] - frame["GMDH"]).sem()
    show(f"{name}: mean accuracy, 30 splits", [{**frame.mean(), "s.e. of dce - GMDH": error}])


PARTS = {
    "memory": memory,
    "speed": speed,
    "describe": describe_speed,
    "wide": partial(tables, WIDE),
    "narrow": partial(tables, NARROW),
    "noise": noise,
    "wisconsin": partial(ensemble, "breast_cancer_wisconsin"),
    "ionosphere": partial(ensemble, "ionosphere"),
    "sonar": partial(ensemble, "sonar"),
}

if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[1:] or PARTS:
            PARTS[part]()
