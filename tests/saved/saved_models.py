"""Writes one small model of every kind, with what it predicts, for later releases to open.

python tests/saved/saved_models.py [--replace]

It adds the files that the current format's folder lacks. --replace writes them all again, which
is only right while that format is unreleased.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from threadpoolctl import threadpool_limits

import deepshrink
from deepshrink.gmdh.base_models import (
    NaiveBayesClassifier,
    NaiveBayesRegressor,
    SupportVectorClassifier,
    SupportVectorRegressor,
)
from deepshrink.io.model_file import current_format

HERE = Path(__file__).parent
NUMBERS = [f"gene{number}" for number in range(5)]
COUNTS = [f"taxon{number}" for number in range(6)]
TEXT = ["site"]
N_TRAINED, N_NEW = 48, 12

SMALL = {  # the first stem that starts the name counts
    "AutoClassifier": {"cv": 2, "prune": False, "models": ["linear", "ridge", "kernel"]},
    "AutoRegressor": {"cv": 2, "prune": False, "models": ["net", "gmdh"]},
    "BRANN": {"n_neurons": 2, "n_restarts": 1, "cv": 2},
    "DeepForest": {"n_forests": 2, "n_trees": 4, "max_layers": 2, "cv": 2},
    "DNEF": {"n_layers": 2, "n_nodes": 3, "cv": 2},
    "GMDHEnsembleClassifier": {"estimators": [SupportVectorClassifier(), NaiveBayesClassifier()]},
    "GMDHEnsembleRegressor": {"estimators": [SupportVectorRegressor(), NaiveBayesRegressor()]},
    "GMDH": {"cv": 2, "max_layers": 2, "max_neurons": 3},
    "GUIDE": {"cv": 3},
    "PenalizedNet": {"cv": 2, "hidden_layer_sizes": (4, 3)},
    "PrunedForest": {"n_estimators": 12, "cv": 2},
}
READ_TEXT = ("Auto", "DeepForest", "DNEF", "GUIDE", "PrunedForest")
READ_COUNTS = ("CLR", "PrevalenceFilter", "ZeroReplacer")
BOOSTED = deepshrink.AutoRegressor(models=["linear", "boosting"], cv=2, prune=False)
STUDIES = {
    "study_classes": ("label", COUNTS + TEXT, {"models": ["linear"], "kind": "counts"}),
    "study_number": ("level", NUMBERS + TEXT, {"models": {"blend": BOOSTED}}),
    "study_lags": ("level", NUMBERS, {"models": ["linear"], "n_lags": 2}),
}


def public_estimators():
    kinds = {name: getattr(deepshrink, name) for name in deepshrink.__all__}
    return {n: k for n, k in kinds.items() if isinstance(k, type) and issubclass(k, BaseEstimator)}


def new_samples(folder):
    return pd.read_csv(folder / "samples.csv")


def outputs(model, samples):
    """All that the model says of the samples, as plain lists."""
    X = samples[list(model.feature_names_in_)]
    if hasattr(model, "predictions"):
        past = [samples["level"]] if hasattr(model, "n_lags") else []
        return model.predictions(X, *past).to_dict("list")
    methods = ("predict", "predict_proba", "predict_set", "predict_interval", "transform")
    found = {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
    if hasattr(model, "predict"):
        found["feature_importances_"] = model.feature_importances_
    return {name: np.asarray(values).tolist() for name, values in found.items()}


def invented_table():
    random, n_rows = np.random.default_rng(0), N_TRAINED + N_NEW
    table = pd.DataFrame(random.normal(size=(n_rows, len(NUMBERS))).round(3), columns=NUMBERS)
    table["site"] = random.choice(["gut", "skin", "mouth"], n_rows)
    level = 2 * table["gene1"] + table["gene3"] ** 2 + 2 * (table["site"] == "gut")
    table["level"] = (level + 0.3 * random.normal(size=n_rows)).round(3)
    table["label"] = pd.qcut(table["level"], 3, ["low", "mid", "high"]).astype(str)
    means = np.outer(np.ones(n_rows), [40, 25, 12, 3, 1.5, 0.02])
    means[:, 1] *= np.exp(level.to_numpy() / 3)
    table[COUNTS] = random.poisson(means)
    table.loc[[5, n_rows - 3], "gene2"] = np.nan
    return table


def fitted(name, table):
    if name in STUDIES:
        target, columns, settings = STUDIES[name]
        time = np.arange(len(table)) if "n_lags" in settings else None
        quick = {"n_folds": 2, "n_repeats": 1, "n_permutations": 0, "n_jobs": 1, "progress": False}
        study = deepshrink.run_study(table[columns], table[target], time=time, **quick, **settings)
        return study.model
    arguments = next((given for stem, given in SMALL.items() if name.startswith(stem)), {})
    model = public_estimators()[name](**arguments)
    if name in READ_COUNTS:
        return model.fit(table[COUNTS] + (name == "CLR"))
    columns = NUMBERS + TEXT if name.startswith(READ_TEXT) else NUMBERS
    return model.fit(table[columns], table["label" if is_classifier(model) else "level"])


def main(replace):
    folder, table = HERE / f"format-{current_format()}", invented_table()
    if replace and folder.exists():
        shutil.rmtree(folder)
    if not folder.exists():
        folder.mkdir()
        new = table[N_TRAINED:]
        new.assign(**(new[COUNTS] + 1)).to_csv(folder / "samples.csv", index=False)
    for name in [*public_estimators(), *STUDIES]:
        path = folder / f"{name}.deepshrink"
        if not path.exists():
            model = fitted(name, table[:N_TRAINED])
            expected = outputs(model, new_samples(folder))
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
            deepshrink.save(model, path)
            print(f"{path.name}: {path.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(replace="--replace" in sys.argv[1:])
