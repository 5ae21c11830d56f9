"""The tree engine's speed, beside scikit-learn and, if it is installed, scikit-learn-intelex.

python benchmarks/trees_speed.py [forests] [adult] [cascade] [threads] [compiling]
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from common import load_table, seconds, show
from deepshrink.trees.deep_forest import DeepForestRegressor
from deepshrink.trees.pruned_forest import PrunedForestClassifier, PrunedForestRegressor

PEERS = {
    label: import_module(f"{package}.ensemble")
    for label, package in [("intelex", "sklearnex"), ("sklearn", "sklearn")]
    if find_spec(package)
}
FIRST_RUN = """
import numpy as np, time
from deepshrink.trees.deep_forest import DeepForestRegressor
X = np.random.default_rng(0).normal(size=(40, 3))
started = time.perf_counter()
DeepForestRegressor(4, 10).fit(X, X[:, 0]).predict(X)
print(time.perf_counter() - started)
"""


def numbers(name: str, n_rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled rows, with text as integer codes, so that every library gets the same array."""
    table = load_table(name)
    text = table.X.select_dtypes(exclude="number")
    X = table.X.assign(**{column: pd.factorize(text[column])[0] for column in text})
    rows = np.random.default_rng(0).permutation(len(X))[:n_rows]
    return X.to_numpy(np.float32)[rows], table.y[rows]


def race(work: dict[str, Callable[[], Any]], rounds: int, slow_rounds: int = 1) -> dict[str, float]:
    """Our best time, and each peer's over ours. Taking turns evens out the machine's moods."""
    best = dict.fromkeys(work, np.inf)
    for turn in range(rounds):
        for label in work:
            if label != "sklearn" or turn < slow_rounds:
                best[label] = min(best[label], seconds(work[label], runs=1))
    ours = best.pop("ours")
    return {"ours, ms": 1000 * ours} | {f"× {label}": time / ours for label, time in best.items()}


def one_forest(name: str, n_rows: int | None, rounds: int) -> None:
    """500 trees with out-of-bag outputs, then predictions for the same number of rows."""
    X, y = numbers(name, n_rows)
    kind = "Regressor" if y.dtype.kind == "f" else "Classifier"
    ours = PrunedForestRegressor if kind == "Regressor" else PrunedForestClassifier
    models = {"ours": ours(shrinkage=None, max_features="sqrt", min_samples_leaf=1)}
    for label, module in PEERS.items():
        forest = getattr(module, f"RandomForest{kind}")
        models[label] = forest(500, max_features="sqrt", oob_score=True, n_jobs=1, random_state=0)
    ours(5, shrinkage=None).fit(X[:50], y[:50])  # loads the compiled code
    fits = race({label: partial(model.fit, X, y) for label, model in models.items()}, rounds)
    method = "predict" if kind == "Regressor" else "predict_proba"
    calls = {label: partial(getattr(model, method), X) for label, model in models.items()}
    predictions = race(calls, 2 * rounds, rounds)
    forest = models["ours"].forests_[0]
    title = (
        f"{name}, {X.shape[0]} x {X.shape[1]}: {forest.nbytes / len(forest.nodes):.1f} bytes a node"
    )
    show(title, [{"step": "fit"} | fits, {"step": "predict"} | predictions])


def forests() -> None:
    one_forest("boston", 407, rounds=5)
    for name in ("kostic_crc_tumor", "golub_leukemia", "singh_prostate", "arcene", "segmentation"):
        one_forest(name, None, rounds=4)


def adult() -> None:
    one_forest("adult", 40_000, rounds=1)


def peer_cascade(module: Any, X: np.ndarray, y: np.ndarray, n_forests: int) -> None:
    shared = {"bootstrap": True, "oob_score": True, "n_jobs": 1}
    kinds = [
        partial(module.RandomForestRegressor, 101, max_features="sqrt", **shared),
        partial(module.ExtraTreesRegressor, 101, max_features=1, **shared),
    ]
    table = X
    for _ in range(2):
        layer = (kinds[k % 2](random_state=k).fit(table, y) for k in range(n_forests))
        table = np.column_stack([X, *(forest.oob_prediction_ for forest in layer)]).astype(X.dtype)


def cascade() -> None:
    """Two layers of the paper's forests. scikit-learn runs only the narrower cascade."""
    X, y = numbers("boston", 407)
    DeepForestRegressor(2, 5).fit(X, y)
    rows = []
    for n_forests, rounds in [(20, 4), (200, 1)]:
        ours = DeepForestRegressor(n_forests, 101, recipe="paper", shrinkage=None, max_layers=2)
        work = {"ours": partial(ours.fit, X, y)}
        for label, module in PEERS.items():
            if label != "sklearn" or n_forests == 20:
                work[label] = partial(peer_cascade, module, X, y, n_forests)
        rows.append({"forests a layer": n_forests} | race(work, rounds))
    show("A cascade on Boston, without selection", rows)


def threads() -> None:
    rows = []
    for name, n_rows, model in [
        ("boston", 407, DeepForestRegressor()),
        ("singh_prostate", None, PrunedForestClassifier(shrinkage=None)),
        ("segmentation", None, PrunedForestClassifier(shrinkage=None)),
        ("adult", 40_000, PrunedForestClassifier(100, shrinkage=None, min_samples_leaf=1)),
    ]:
        X, y = numbers(name, n_rows)
        times = [
            [seconds(model.set_params(n_jobs=n).fit, X, y, runs=1) for n in (1, 2)]
            for _ in range(5)
        ]
        one, two = np.min(times, axis=0)
        rows.append(
            {"table": name, "model": type(model).__name__, "one, s": one, "gain": one / two}
        )
    show("Two threads", rows)


def compiling() -> None:
    with tempfile.TemporaryDirectory() as cache:
        command, settings = (
            [sys.executable, "-c", FIRST_RUN],
            os.environ | {"NUMBA_CACHE_DIR": cache},
        )
        first, second = (float(subprocess.check_output(command, env=settings)) for _ in range(2))
    show("A first deep forest", [{"first run, s": first, "next run, s": second}])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (forests, adult, cascade, threads, compiling)}
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            parts[part]()
