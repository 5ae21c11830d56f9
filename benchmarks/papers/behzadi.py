"""Behzadi et al. (2025): five nets and GUIDE, on the simulation and on a real microbiome."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline

import deepshrink as ds
from common import load_table
from papers.tables import beside, by_model, claim, claims, markdown, spread
from papers.trials import Case, compare, holdouts

TEST_SIZE = 0.3
PENALTIES = {
    "no penalty": "none", "ridge": "ridge", "lasso": "lasso", "elastic net": "elasticnet",
    "ridge and bridge": "ridge_bridge",
}  # fmt: skip
COLUMNS = [
    f"{rows} {metric}"
    for rows in ("whole", "training", "test")
    for metric in ("accuracy", "sensitivity")
]
TABLE_1 = {
    "no penalty": (80.0, 78.9, 79.2, 78.2, 82.8, 81.5),
    "ridge": (82.5, 81.9, 80.8, 79.0, 83.8, 83.4),
    "lasso": (82.0, 81.5, 80.0, 78.3, 82.9, 82.4),
    "elastic net": (84.2, 83.5, 82.0, 80.8, 83.9, 83.4),
    "ridge and bridge": (84.0, 83.3, 81.8, 80.3, 83.6, 82.9),
    "GUIDE": (81.0, 82.0, 80.2, 79.6, 80.8, 80.2),
}
TABLE_2 = {
    "no penalty": (90.1, 90.1, 90.7, 90.9, 89.2, 89.1),
    "ridge": (90.5, 90.5, 91.9, 92.6, 90.3, 90.6),
    "lasso": (90.1, 90.1, 91.1, 91.2, 90.3, 90.6),
    "elastic net": (93.6, 94.8, 93.4, 93.5, 92.3, 92.6),
    "ridge and bridge": (92.1, 92.7, 92.9, 93.2, 91.9, 92.2),
    "GUIDE": (89.0, 91.4, 89.2, 91.6, 89.1, 91.4),
}


def models(quick: bool) -> dict:
    net = partial(
        ds.PenalizedNetClassifier, strength=1.0, l1_ratio=0.5, power=0.5,
        hidden_layer_sizes=(8, 8, 8), activation="tanh", solver="subgradient", learning_rate=0.1,
        max_iter=20 if quick else 100, calibrate=False,
    )  # fmt: skip
    return {name: net(penalty) for name, penalty in PENALTIES.items()} | {
        "GUIDE": ds.GUIDEClassifier(10, 5, pruning="cost", se_rule=0.25, max_pair_bins=3, cv=10),
        "our default net": ds.PenalizedNetClassifier(),
        "our `auto`": ds.AutoClassifier(),
    }


def log_ratios():
    return make_pipeline(ds.PrevalenceFilter(0.2), ds.ZeroReplacer("gbm"), ds.CLR())


def rates(model, X: np.ndarray, y: np.ndarray, rows: str) -> dict[str, float]:
    predicted = model.predict(X)
    return {
        f"{rows} accuracy": 100 * np.mean(predicted == y),
        f"{rows} sensitivity": 100 * recall_score(y, predicted),
    }


def protocol(counts: np.ndarray, labels: np.ndarray, groups, quick: bool) -> pd.DataFrame:
    def on_split(model, case: Case) -> dict[str, float]:
        test = rates(model, case.X_test, case.y_test, "test")
        return rates(model, case.X, case.y, "training") | test

    y = (labels == np.bincount(labels).argmin()).astype(int)
    cases = holdouts(counts, y, groups, 2 if quick else 30, TEST_SIZE)
    splits = compare(models(quick), (case.transformed(log_ratios()) for case in cases), on_split)
    whole = Case(counts, y, counts, y, groups).transformed(log_ratios())
    once = compare(models(quick), [whole], lambda model, case: rates(model, case.X, y, "whole"))
    return splits.merge(once, how="left").assign(n_rows=len(y), n_positive=y.sum())


def simulation(quick: bool) -> pd.DataFrame:
    data = ds.simulate_behzadi(0)
    counts = data.counts.to_numpy()[:, :: 25 if quick else 1]
    return protocol(counts, data.outcome.to_numpy(), None, quick)


def mice_clusters(quick: bool) -> pd.DataFrame:
    table = load_table("turnbaugh_mice_diet")
    counts = table.X.to_numpy()
    labels = ds.ward_labels(log_ratios().fit_transform(counts))
    n_as_diet = max(np.sum(labels == table.y), np.sum(labels != table.y))
    return protocol(counts, labels, None, quick).assign(n_as_diet=n_as_diet)


def mice_diet(quick: bool) -> pd.DataFrame:
    table = load_table("turnbaugh_mice_diet")
    return protocol(table.X.to_numpy(), table.y, table.groups, quick)


def show(scores: pd.DataFrame, published: dict[str, tuple]) -> list[str]:
    def row(name: str, own: pd.DataFrame) -> dict[str, str]:
        pairs = zip(COLUMNS, published.get(name, [None] * len(COLUMNS)), strict=True)
        return {"model": name} | {key: beside(spread(own[key]), theirs) for key, theirs in pairs}

    def beats(first: str, second: str) -> dict[str, str]:
        gains = accuracy[first] - accuracy[second]
        theirs = published[first][4] - published[second][4] if published is TABLE_1 else None
        return claim(f"{first} beats {second}", gains, TEST_SIZE, theirs, digits=1)

    accuracy, first = by_model(scores, "test accuracy"), scores.iloc[0]
    pairs = [(name, "no penalty") for name in ("elastic net", "ridge and bridge")]
    pairs += [("elastic net", name) for name in ("ridge", "lasso", "GUIDE")]
    diet = f" The clusters match the diet in {first['n_as_diet']}." if "n_as_diet" in first else ""
    return [
        f"Percent, over {len(accuracy)} splits. The smaller class, whose sensitivity is given, has "
        f"{first['n_positive']} of the {first['n_rows']} rows.{diet}",
        markdown(row(*group) for group in scores.groupby("model", sort=False)),
        "In points of test accuracy:",
        claims(beats(*pair) for pair in pairs),
    ]


PARTS = {
    "simulation": (simulation, partial(show, published=TABLE_1)),
    "mice_clusters": (mice_clusters, partial(show, published=TABLE_2)),
    "mice_diet": (mice_diet, partial(show, published={})),
}
