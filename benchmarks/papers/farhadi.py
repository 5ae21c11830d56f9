"""Farhadi et al. (2025): ADeFS against the deep forest and three pruned forests.

The published figures of Tables 4 to 10 are in farhadi.csv.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import deepshrink as ds
from common import load_table
from deepshrink.trees.selection import Selection, Selector
from papers.tables import beside, claim, claims, markdown, spread
from papers.trials import Case, fitted, holdouts

# A size is the trees in a scanning forest, and the forests in a layer.
SIZES = list(product((30, 100, 200), (200, 300, 500)))
LEAST, MOST_SCANNED, FULL = (30, 200), (200, 200), (200, 500)
SHRINKAGES = {
    "deep forest": None, "lasso": "lasso", "elastic net": "elasticnet",
    "group lasso": "group_lasso", "adaptive lasso": "adaptive_lasso",
}  # fmt: skip
PRUNED_FORESTS = ("PBRF", "RARTEN", "ECAPRAF")
L1_RATIO = 0.5
TEST_SIZE = 0.2
SLOPES = np.array([-5.5, 7.3, 9, 10.3, -7, 1.5, 0.9])
GOLD_TEST_DAYS, GOLD_BLOCKS = 140, 7
LAST_CLOSE = "the last close"

Answer = tuple[np.ndarray, float]  # the predictions, and the forests or trees kept


def cascade(size: tuple[int, int], window: int, quick: bool) -> ds.DeepForestRegressor:
    n_scan_trees, n_forests = np.array(size) // (25 if quick else 1)
    return ds.DeepForestRegressor(
        int(n_forests), 5 if quick else 101, shrinkage=None, l1_ratio=L1_RATIO, combine="mean",
        recipe="paper", max_layers=1 if quick else 2, window_sizes=window, window_stride=1,
        n_scan_trees=int(n_scan_trees), cv=5,
    )  # fmt: skip


def under_each_shrinkage(model, case: Case, seed: int) -> dict[str, Answer]:
    """What five fits would give, for the cost of one: they differ only in their last selection."""
    with (
        mock.patch.object(Selector, "select", autospec=True, side_effect=Selector.select) as select,
        mock.patch.object(
            Selection, "combine", autospec=True, side_effect=Selection.combine
        ) as mix,
    ):
        fitted(model, case, seed).predict(case.X_test)
    last_layer, outputs = select.call_args.args[1:], np.array(mix.call_args.args[1])
    answers = {}
    for name, shrinkage in SHRINKAGES.items():
        kept = Selector(shrinkage, L1_RATIO, "mean").select(*last_layer).kept
        answers[name] = outputs[kept].mean(axis=0)[:, 0], len(kept)
    return answers


def rivals(case: Case, seed: int, quick: bool, cv) -> dict[str, Answer]:
    forest = partial(
        ds.PrunedForestRegressor, 20 if quick else 500, max_features=1 / 3, l1_ratio=L1_RATIO, cv=5
    )
    models = {
        "PBRF": forest(shrinkage="lasso", combine="weights"),
        "RARTEN": forest(shrinkage="elasticnet", combine="mean"),
        "ECAPRAF": forest(shrinkage="elasticnet", combine="mean", n_clusters=2),
        "least squares": LinearRegression(),
        "our default deep forest": ds.DeepForestRegressor(cv=cv),
        "our `auto`": ds.AutoRegressor(cv=cv),
    }
    fits = {name: fitted(model, case, seed) for name, model in models.items()}
    return {
        name: (fit.predict(case.X_test), fit.n_trees_ if name in PRUNED_FORESTS else np.nan)
        for name, fit in fits.items()
    }


def errors(case: Case, answers: dict[str, Answer], size: tuple, blocks: int) -> Iterator[dict]:
    for name, (predicted, kept) in answers.items():
        for block, misses in enumerate(np.array_split(predicted - case.y_test, blocks)):
            scores = {"mse": np.mean(misses**2), "mae": np.abs(misses).mean(), "kept": kept}
            yield {
                "block": block,
                "scan_trees": size[0],
                "forests": size[1],
                "model": name,
            } | scores


def protocol(
    cases: Iterable[Case],
    window: int,
    quick: bool,
    *,
    sizes: tuple[list, list] = (SIZES, [LEAST, MOST_SCANNED, FULL]),
    series: bool = False,
    in_order: bool = False,
) -> pd.DataFrame:
    """`sizes` are those of the first split, and those of the others."""
    rows, blocks = [], GOLD_BLOCKS if in_order else 1
    for split, case in enumerate(cases):
        for size in sizes[split > 0]:
            answers = under_each_shrinkage(cascade(size, window, quick), case, split)
            if size == FULL:
                answers |= rivals(case, split, quick, ds.Splitter("forward") if in_order else None)
                answers |= {LAST_CLOSE: (case.X_test[:, -1], np.nan)} if series else {}
            rows += [{"split": split} | row for row in errors(case, answers, size, blocks)]
    return pd.DataFrame(rows)


def simulation(quick: bool) -> pd.DataFrame:
    def draw(seed: int) -> Case:
        random = np.random.default_rng(seed)
        X = random.normal(size=(100 if quick else 500, len(SLOPES)))
        signal = 3 + X @ SLOPES
        y = signal + random.normal(scale=np.sqrt(signal.std() / 3), size=len(X))
        n_train = round(len(X) * (1 - TEST_SIZE))
        return Case(X[:n_train], y[:n_train], X[n_train:], y[n_train:])

    return protocol(map(draw, range(2 if quick else 5)), 6, quick)


def boston(quick: bool) -> pd.DataFrame:
    table = load_table("boston")
    cases = holdouts(table.X.to_numpy(float), table.y, None, 2 if quick else 8, 99 / 506)
    return protocol(cases, 11, quick)


def real_estate(quick: bool) -> pd.DataFrame:
    table = load_table("real_estate")
    X = table.X.drop(columns="X1 transaction date").to_numpy(float)
    return protocol(holdouts(X, table.y, None, 2 if quick else 6, 82 / 414), 4, quick)


def gold_windows() -> tuple[np.ndarray, np.ndarray]:
    """In standard deviations of the whole series, which is the unit of the paper's errors."""
    table = load_table("gold_price_window20")
    centre, unit = table.y.mean(), table.y.std(ddof=1)
    return (table.X.to_numpy(float) - centre) / unit, (table.y - centre) / unit


def gold(quick: bool) -> pd.DataFrame:
    X, y = gold_windows()
    past, future = slice(-GOLD_TEST_DAYS), slice(-GOLD_TEST_DAYS, None)
    case = Case(X[past], y[past], X[future], y[future])
    return protocol([case], 11, quick, series=True, in_order=True)


def gold_shuffled(quick: bool) -> pd.DataFrame:
    X, y = gold_windows()
    cases = holdouts(X, y, None, 2 if quick else 3, GOLD_TEST_DAYS / len(y))
    return protocol(cases, 11, quick, sizes=([FULL], [FULL]), series=True)


def show(scores: pd.DataFrame, table: str, test_size: float, factor: int = 1) -> list[str]:
    """Errors are shown times `factor`."""
    keys, scaled = ["scan_trees", "forests", "model"], {"mse": factor, "mae": factor, "kept": 1}
    ours = scores.set_index([*keys, "split", "block"])[list(scaled)].mul(scaled).sort_index()
    published = pd.read_csv(Path(__file__).with_suffix(".csv"), index_col=["table", *keys])
    published = published.mul(scaled).sort_index().loc[table]

    def cell(values: pd.Series, key: tuple, digits: int = 2) -> str:
        theirs = published[values.name].get(key, np.nan)
        shown = spread(values, digits) if values.nunique() > 1 else spread(values[:1], digits)
        return beside(shown, None if np.isnan(theirs) else f"{theirs:.{digits}f}")

    def grid_row(size: tuple[int, int]) -> dict:
        first = {name: ours.loc[(*size, name, 0), "mse"].agg(["mean"]) for name in SHRINKAGES}
        cells = {name: cell(mse, (*size, name)) for name, mse in first.items()}
        return {"scanning trees": size[0], "forests": size[1], **cells}

    def full_row(name: str) -> dict:
        own, key = ours.loc[(*FULL, name)], (*FULL, name)
        cells = {"MSE": cell(own["mse"], key), "MAE": cell(own["mae"], key)}
        return {"model": name, **cells, "kept": cell(own["kept"], key, 0)}

    def beats(text: str, first: tuple, second: tuple) -> dict:
        better, worse = ours.loc[first, "mse"], ours.loc[second, "mse"]
        theirs = None
        if first in published.index and second in published.index:
            theirs = 100 * (1 - published.loc[first, "mse"] / published.loc[second, "mse"])
        return claim(text, 100 * (worse - better) / worse.mean(), test_size, theirs, digits=1)

    names = scores.query("scan_trees == @FULL[0] and forests == @FULL[1]")["model"].unique()
    others = [name for name in names if name in {*SHRINKAGES, *PRUNED_FORESTS, LAST_CLOSE}]
    others.remove("elastic net")
    judged = [beats(f"elastic net beats {n}", (*FULL, "elastic net"), (*FULL, n)) for n in others]
    text = []
    if scores["forests"].nunique() > 1:
        least, scanned, full = ((*size, "deep forest") for size in (LEAST, MOST_SCANNED, FULL))
        judged += [
            beats("200 scanning trees beat 30", scanned, least),
            beats("200 forests beat 500", scanned, full),
        ]
        text += ["Test MSE at each size, on one split:", markdown(map(grid_row, SIZES), 0)]
    n_splits, n_blocks = scores["split"].nunique(), scores["block"].nunique()
    over = f"{n_blocks} blocks of the test days" if n_blocks > 1 else f"{n_splits} splits"
    text += [f"At 200 scanning trees and 500 forests, over {over}:", markdown(map(full_row, names))]
    return [*text, "In percent of the second model's MSE:", claims(judged)]


PARTS = {
    "simulation": (simulation, partial(show, table="simulation", test_size=0)),
    "boston": (boston, partial(show, table="boston", test_size=TEST_SIZE)),
    "real_estate": (real_estate, partial(show, table="real_estate", test_size=TEST_SIZE)),
    "gold": (gold, partial(show, table="gold", test_size=0, factor=1000)),
    "gold_shuffled": (gold_shuffled, partial(show, table="gold", test_size=TEST_SIZE, factor=1000)),
}
