"""Yang et al. (2023): DNEF against five baselines, and its loss with 1, 2 and 3 nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from warnings import catch_warnings

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, label_binarize
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import deepshrink as ds
from common import load_table
from papers.tables import beside, by_model, claim, claims, markdown, spread
from papers.trials import Case, compare, holdouts

TEST_SIZE = 0.2
N_NODES = 3
METRICS = ("accuracy", "AUC", "F1", "precision", "recall")
BASELINES = ("random forest", "AdaBoost", "deep AdaBoost", "voting", "linear SVM", "MLP")
# The log loss of a hard, wrong prediction, where probabilities are clipped at 1e-15.
LOSS_OF_A_MISTAKE = -np.log(1e-15)
PUBLISHED_LOSSES = {1: (4.92, 4.71), 2: (4.81, 4.66), 3: (4.77, 4.51)}


@dataclass(frozen=True)
class Setting:
    """All but `n_splits` and `n_epochs` are the paper's. `leads` are DNEF's, in accuracy."""

    n_splits: int
    n_epochs: int
    n_layers: int
    depth: int
    n_boosted: int
    n_bagged: int
    widths: tuple[int, int]
    accuracy: float | None = None
    leads: dict[str, float] = field(default_factory=dict)


SETTINGS = {
    "adult": Setting(5, 20, 20, 6, 50, 100, (30, 20), 86.18, {"AdaBoost": 0.09}),
    "rejafada": Setting(
        5, 10, 20, 5, 50, 100, (512, 256), 98.09, {"random forest": 0.35, "linear SVM": 0.65}
    ),
    "segmentation": Setting(10, 100, 20, 5, 150, 200, (256, 128), 97.32, {"random forest": 0.97}),
    "imdb_5k": Setting(
        3, 5, 50, 10, 150, 200, (1024, 512), None, {"random forest": 0.21, "AdaBoost": 0.98}
    ),
}
WIDE = ("rejafada", "imdb_5k")


def dnef(setting: Setting, n_nodes: int = N_NODES) -> ds.DNEFClassifier:
    return ds.DNEFClassifier(
        setting.n_layers, n_nodes, setting.depth, max_features=None, error_threshold=0.15,
        accuracy_threshold=0.9, size_limit=1.5, transfer_share=0.1, redraw=False, calibrate=False,
    )  # fmt: skip


def models(name: str) -> dict:
    setting, wide = SETTINGS[name], name in WIDE
    boosted = partial(AdaBoostClassifier, n_estimators=setting.n_boosted)
    # tf-idf is on one scale already, and sparse counts keep their zeros.
    scaler = "passthrough" if name == "imdb_5k" else StandardScaler(with_mean=not wide)
    found = {
        "DNEF": dnef(setting),
        "DNEF without transfer": dnef(setting).set_params(transfer_share=0),
        "random forest": RandomForestClassifier(setting.n_bagged),
        "AdaBoost": boosted(),
        "deep AdaBoost": boosted(DecisionTreeClassifier(max_depth=setting.depth)),
        "voting": ds.PrunedForestClassifier(
            setting.n_layers * N_NODES,
            max_features=None,
            max_depth=setting.depth,
            shrinkage=None,
            min_samples_leaf=1,
        ),
        "linear SVM": make_pipeline(scaler, LinearSVC()),
        "MLP": make_pipeline(scaler, MLPClassifier(setting.widths, max_iter=setting.n_epochs)),
        "our default DNEF": ds.DNEFClassifier(),
        "our `auto`": ds.AutoClassifier(),
    }
    slow = ("deep AdaBoost", "our `auto`") if wide else ()
    return {label: model for label, model in found.items() if label not in slow}


def cases(name: str, quick: bool, count: int) -> Iterator[Case]:
    table = load_table(name)
    text = table.X.select_dtypes(exclude="number")
    coded = table.X.assign(**{key: pd.factorize(text[key], sort=True)[0] for key in text})
    X, y = coded.to_numpy(np.float32), table.y
    if quick:
        X, y = X[:: len(y) // 150, :100], y[:: len(y) // 150]
    X = sparse.csr_matrix(X) if name in WIDE else X
    for case in holdouts(X, y, None, 2 if quick else count, TEST_SIZE):
        yield case.transformed(TfidfTransformer()) if name == "imdb_5k" else case


def scores_of(model, case: Case) -> dict[str, float]:
    y, predicted = case.y_test, model.predict(case.X_test)
    truth = label_binarize(y, classes=model.classes_)
    method = model.predict_proba if hasattr(model, "predict_proba") else model.decision_function
    ranks = method(case.X_test).reshape(len(y), -1)[:, -truth.shape[1] :]
    average = "binary" if truth.shape[1] == 1 else "macro"
    precision, recall, f1, _ = precision_recall_fscore_support(
        y, predicted, average=average, zero_division=0
    )
    values = np.mean(predicted == y), roc_auc_score(truth, ranks), f1, precision, recall
    return dict(zip(METRICS, 100 * np.array(values), strict=True))


def measure(quick: bool, name: str) -> pd.DataFrame:
    with catch_warnings(action="ignore", category=ConvergenceWarning):  # the epochs are fixed
        return compare(models(name), cases(name, quick, SETTINGS[name].n_splits), scores_of)


def show(scores: pd.DataFrame, name: str) -> list[str]:
    def row(model: str, own: pd.DataFrame) -> dict[str, str]:
        cells = {metric: spread(own[metric], 2) for metric in METRICS}
        if setting.accuracy and model in ("DNEF", *setting.leads):
            theirs = setting.accuracy - setting.leads.get(model, 0)
            cells["accuracy"] = beside(cells["accuracy"], f"{theirs:.2f}")
        return {"model": model, **cells}

    def beats(rival: str) -> dict[str, str]:
        gains = accuracy["DNEF"] - accuracy[rival]
        return claim(f"DNEF beats {rival}", gains, TEST_SIZE, setting.leads.get(rival))

    setting, accuracy = SETTINGS[name], by_model(scores, "accuracy")
    rivals = [rival for rival in (*BASELINES, "DNEF without transfer") if rival in accuracy]
    if name == "imdb_5k":  # where the paper concedes to these two
        rivals = [rival for rival in rivals if rival not in ("linear SVM", "MLP")]
    return [
        f"Percent, over {len(accuracy)} splits:",
        markdown(row(*group) for group in scores.groupby("model", sort=False)),
        "In points of accuracy:",
        claims(map(beats, rivals)),
    ]


def nodes(quick: bool) -> pd.DataFrame:
    def curve(model, case: Case) -> dict[str, float]:
        losses = LOSS_OF_A_MISTAKE * model.training_loss_
        return {
            "first layer": losses[0],
            "last layer": losses[-1],
            "sum of rises": np.diff(losses).clip(min=0).sum(),
            "test accuracy": 100 * model.score(case.X_test, case.y_test),
        }

    compared = {count: dnef(SETTINGS["adult"], count) for count in PUBLISHED_LOSSES}
    return compare(compared, cases("adult", quick, 30), curve)


def show_nodes(scores: pd.DataFrame) -> list[str]:
    def row(count: int, own: pd.DataFrame) -> dict:
        pairs = zip_longest(columns, PUBLISHED_LOSSES[count])
        return {"nodes": count} | {
            key: beside(spread(own[key], 2), theirs) for key, theirs in pairs
        }

    def lower(more: int, fewer: int) -> dict[str, str]:
        theirs = PUBLISHED_LOSSES[fewer][1] - PUBLISHED_LOSSES[more][1]
        return claim(
            f"{more} nodes end lower than {fewer}", last[fewer] - last[more], TEST_SIZE, theirs
        )

    columns = ("first layer", "last layer", "sum of rises", "test accuracy")
    last, rises = by_model(scores, "last layer"), by_model(scores, "sum of rises")
    smoother = claim("3 nodes rise less than 1", rises[1] - rises[3], TEST_SIZE)
    return [
        f"Training loss on Adult, over {len(last)} splits:",
        markdown(row(*group) for group in scores.groupby("model")),
        claims([lower(2, 1), lower(3, 2), lower(3, 1), smoother]),
    ]


PARTS = {name: (partial(measure, name=name), partial(show, name=name)) for name in SETTINGS}
PARTS["nodes"] = (nodes, show_nodes)
