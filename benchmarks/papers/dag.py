"""Dag et al. (2019): GMDH against dce-GMDH, on the paper's own split and on 30 others."""

from functools import partial

import numpy as np
import pandas as pd

import deepshrink as ds
from common import SHARED, load_table
from deepshrink.gmdh.base_models import NaiveBayesClassifier, SupportVectorClassifier
from deepshrink.study.confusion import TITLES
from papers.tables import beside, by_model, claim, claims, markdown, spread
from papers.trials import Case, compare, holdouts

TEST_SIZE = 0.2
# The file of the paper's split, the table, and the positive class: malignant, bad and metal.
TABLES = {
    "wisconsin": ("breastcancer", "breast_cancer_wisconsin", 1),
    "ionosphere": ("ionosphere", "ionosphere", 0),
    "sonar": ("sonar", "sonar", 0),
}
METRICS = ("accuracy", "kappa", "mcc", "sensitivity", "specificity", "ppv", "npv", "f1")
PUBLISHED = {
    "wisconsin": {
        "GMDH": (0.9559, 0.9079, 0.9097, 0.9107, 0.9875, 0.9808, 0.9405, 0.9444),
        "dce-GMDH": (0.9779, 0.9543, 0.9545, 0.9643, 0.9875, 0.9818, 0.9753, 0.9730),
    }
}


def models() -> dict:
    """Without a validation set, four folds leave 60% of all rows to train and 20% to validate."""
    settings = {
        "selection_pressure": 0.6, "max_layers": 10, "max_neurons": 15, "criterion": "mse",
        "standardize": False, "neuron": "linear", "validation": "holdout", "cv": 4,
    }  # fmt: skip
    base_models = {
        "svm": SupportVectorClassifier(),
        "forest": ds.PrunedForestClassifier(500, max_features="sqrt", shrinkage=None),
        "naive_bayes": NaiveBayesClassifier(),
        "elastic_net": ds.ElasticNetClassifier(0.5, cv=10),
        "net": ds.PenalizedNetClassifier(),
    }
    return {
        "GMDH": ds.GMDHClassifier(**settings),
        "dce-GMDH": ds.GMDHEnsembleClassifier(**settings, estimators=base_models, cross_fit=False),
    }


def statistics(model, case: Case, positive: int) -> dict[str, float]:
    return dict(ds.confusion_statistics(case.y_test, model.predict(case.X_test), positive))


def on_the_papers_split(file: str, positive: int) -> pd.DataFrame:
    def part(name: str) -> tuple[np.ndarray, np.ndarray]:
        frame = pd.read_csv(SHARED / "reference" / "gmdh" / f"{file}_{name}.csv")
        return frame.drop(columns=["row", "y"]).to_numpy(float), frame["y"].to_numpy()

    case, (X_val, y_val) = Case(*part("train"), *part("test")), part("valid")
    fits = {n: m.fit(case.X, case.y, X_val=X_val, y_val=y_val) for n, m in models().items()}
    return pd.DataFrame({"model": n, **statistics(fit, case, positive)} for n, fit in fits.items())


def measure(quick: bool, name: str) -> pd.DataFrame:
    file, table_name, positive = TABLES[name]
    table = load_table(table_name)
    rows = table.X.notna().all(axis=1).to_numpy()
    groups = None if table.groups is None else table.groups[rows]
    X, y = table.X[rows].to_numpy(float), table.y[rows]
    cases = holdouts(X, y, groups, 2 if quick else 30, TEST_SIZE)
    compared = models() | {"our `auto`": ds.AutoClassifier()}
    scores = compare(compared, cases, partial(statistics, positive=positive))
    return pd.concat([scores, on_the_papers_split(file, positive)], ignore_index=True)


def show(scores: pd.DataFrame, name: str) -> list[str]:
    def row(place: int, metric: str) -> dict[str, str]:
        cells = {"statistic": TITLES[metric]}
        for model, value in theirs[metric].items():
            printed = f"{published[model][place]:.4f}" if published else None
            cells[f"{model}, paper's split"] = beside(f"{value:.4f}", printed)
        return cells | {model: spread(own[metric], 3) for model, own in by_name}

    published, is_theirs = PUBLISHED.get(name), scores["split"].isna()
    theirs, ours = scores[is_theirs].set_index("model"), scores[~is_theirs]
    by_name, accuracy = ours.groupby("model", sort=False), 100 * by_model(ours, "accuracy")
    gain = published and 100 * (published["dce-GMDH"][0] - published["GMDH"][0])
    gains = accuracy["dce-GMDH"] - accuracy["GMDH"]
    return [
        f"The last three columns are over {len(accuracy)} other splits.",
        markdown(row(*numbered) for numbered in enumerate(METRICS)),
        "In points of accuracy:",
        claims([claim("dce-GMDH beats GMDH", gains, TEST_SIZE, gain, digits=1)]),
    ]


PARTS = {name: (partial(measure, name=name), partial(show, name=name)) for name in TABLES}
