"""How well the forests and the deep forest predict.

python benchmarks/trees_accuracy.py [parity] [boston] [paper] [pruning] [large] [wide]
    [in_arena] [unselected]

The last two may be followed by the names of some tables.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from arena import arena
from common import PEERS, load_table, show
from deepshrink.trees.deep_forest import DeepForestClassifier, DeepForestRegressor
from deepshrink.trees.pruned_forest import PrunedForestClassifier, PrunedForestRegressor
from deepshrink.trees.selection import SHRINKAGES


def random_splits(table: arena.Table, count: int) -> Iterator[list[np.ndarray]]:
    strata = None if table.is_regression else table.y
    X = table.X.to_numpy(float)
    for seed in range(count):
        yield train_test_split(X, table.y, test_size=0.195, stratify=strata, random_state=seed)


def tested(table: arena.Table, model: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each split, the RMSE or the Brier score, and the forests or trees that were kept."""
    losses, kept = [], []
    for seed, (X, X_test, y, y_test) in enumerate(random_splits(table, count)):
        fitted = clone(model).set_params(random_state=seed).fit(X, y)
        if table.is_regression:
            losses.append(np.sqrt(np.mean((fitted.predict(X_test) - y_test) ** 2)))
        else:
            errors = fitted.predict_proba(X_test) - (y_test[:, None] == fitted.classes_)
            losses.append(np.square(errors).sum(axis=1).mean())
        kept.append(getattr(fitted, "n_forests_kept_", getattr(fitted, "n_trees_", np.nan)))
    return np.array(losses), np.array(kept)


def compared(name: str, models: dict[str, Any], count: int) -> list[dict[str, Any]]:
    """Each model, and its paired difference from the first."""
    table, rows, first = load_table(name), [], None
    for label, model in models.items():
        losses, kept = tested(table, model, count)
        first = losses if first is None else first
        gap = {
            "difference": np.mean(losses - first),
            "SE": np.std(losses - first, ddof=1) / count**0.5,
        }
        rows.append(
            {"table": name, "model": label, "loss": losses.mean(), **gap, "kept": kept.mean()}
        )
    return rows


def parity() -> None:
    rows = []
    for name in (
        "boston", "real_estate", "sonar", "breast_cancer_wisconsin", "segmentation", "zeller_crc",
        "khan_srbct", "gevers_crohn_ileum",
    ):  # fmt: skip
        if name in ("boston", "real_estate"):
            peer, ours = RandomForestRegressor(200, max_features=1 / 3), PrunedForestRegressor
        else:
            peer, ours = RandomForestClassifier(200), PrunedForestClassifier
        rows += compared(name, {"scikit-learn": peer, "ours": ours(200, shrinkage=None)}, 15)
    show("A plain forest, 15 splits", rows)


def boston() -> None:
    models = {
        "scikit-learn's forest": RandomForestRegressor(500, max_features=1 / 3),
        "deep forest": DeepForestRegressor(),
        "no selection": DeepForestRegressor(shrinkage=None),
    }
    show("Boston, 30 splits", compared("boston", models, 30))


def paper() -> None:
    adefs = partial(DeepForestRegressor, 100, 101, recipe="paper", max_layers=2)
    models = {str(shrinkage): adefs(shrinkage=shrinkage) for shrinkage in SHRINKAGES}
    show("The paper's recipe, 100 forests, 10 splits", compared("boston", models, 10))


def pruning() -> None:
    recipes: dict[str, dict[str, Any]] = {
        "plain": {"shrinkage": None},
        "default (RARTEN)": {},
        "PBRF": {"shrinkage": "lasso", "combine": "weights"},
        "ECAPRAF": {"n_clusters": 2},
    }
    rows = []
    for name, kind in [
        ("boston", PrunedForestRegressor), ("real_estate", PrunedForestRegressor),
        ("sonar", PrunedForestClassifier), ("segmentation", PrunedForestClassifier),
    ]:  # fmt: skip
        rows += compared(name, {label: kind(**own) for label, own in recipes.items()}, 10)
    show("Pruned forests, 10 splits", rows)


def large() -> None:
    """The default layer on a large table, beside the layer that a small table gets."""
    rows = []
    for name, n_fitted in [("adult", 39_000), ("rejafada", 1200)]:
        table = load_table(name)
        X, X_test, y, y_test = train_test_split(
            table.X, table.y, train_size=n_fitted, stratify=table.y, random_state=0
        )
        for sizes in [(), (24, 100)]:
            started = time.process_time()
            model = DeepForestClassifier(*sizes).fit(X, y)
            rows.append(
                {
                    "table": name,
                    "layer": f"{model.n_forests_} x {model.n_trees_}",
                    "CPU s": time.process_time() - started,
                    "Brier": 2 * np.mean((model.predict_proba(X_test)[:, 1] - y_test) ** 2),
                    "accuracy": model.score(X_test, y_test),
                }
            )
    show("Large tables, one split", rows)


def wide() -> None:
    """The regressor's default search beside a third of the features. Classes count as 0 and 1."""
    rows = []
    for name in ("riboflavin", "kostic_crc_tumor", "golub_leukemia", "turnbaugh_twins_obesity"):
        table = replace(load_table(name, log=True), task="regression")
        for max_features in ("auto", 1 / 3):
            build = partial(PrunedForestRegressor, max_features=max_features)
            loss = arena.score(table, arena.out_of_fold(table, build))["loss"]
            rows.append({"table": name, "max_features": str(max_features)[:4], "MSE": loss})
    show("Pruned forests on wide tables, in the arena's folds", rows)


def in_arena(*names: str, shrinkage: str | None = "elasticnet") -> None:
    """The same as arena.py with --log, and also counts the layers and forests."""
    rows, scores = [], {}
    for name in names or PEERS:
        table, started = load_table(name, log=True), time.process_time()
        kind = DeepForestRegressor if table.is_regression else DeepForestClassifier
        models = [kind(shrinkage=shrinkage) for _ in range(arena.N_FOLDS)]
        scores[name] = arena.score(table, arena.out_of_fold(table, iter(models).__next__))
        rows.append(
            {
                "table": name,
                "loss ratio": arena.compare({name: scores[name]}, PEERS)["random forest"][
                    "loss_ratio"
                ],
                "layers": np.mean([model.n_layers_ for model in models]),
                "kept": np.mean([model.n_forests_kept_ for model in models]),
                "CPU s": time.process_time() - started,
            }
        )
    ratio = arena.compare(scores, PEERS)["random forest"]["loss_ratio"]
    show(f"The arena, shrinkage={shrinkage}: {ratio:.3f} of a random forest's loss", rows)


def unselected(*names: str) -> None:
    in_arena(*names, shrinkage=None)


if __name__ == "__main__":
    everything = parity, boston, paper, pruning, large, wide, in_arena, unselected
    parts = {part.__name__: part for part in everything}
    tables = [word for word in sys.argv[1:] if word in PEERS]
    with threadpool_limits(1):
        for part in [word for word in sys.argv[1:] if word not in PEERS] or parts:
            parts[part](*tables)
