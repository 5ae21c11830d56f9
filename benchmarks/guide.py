"""GUIDE's selection bias, chessboards, accuracy and speed.

python benchmarks/guide.py [bias] [chessboard] [accuracy] [peer_accuracy] [speed]
"""

import sys
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from common import load_table, seconds, show
from deepshrink.trees.guide import GUIDEClassifier
from dnef import as_codes, mean_scores

cart = partial(DecisionTreeClassifier, max_depth=10, min_samples_leaf=5, random_state=0)


def bias(n_trials: int = 2000, n: int = 500) -> None:
    """Loh's (2009) six predictors, none related to the class."""
    random, chosen = np.random.default_rng(0), np.zeros((2, 6))
    for trial in range(n_trials):
        X = pd.DataFrame(
            {
                "2 levels": pd.Categorical(random.integers(0, 2, n)),
                "3 levels": pd.Categorical(random.choice(3, n, p=[1 / 6, 1 / 3, 1 / 2])),
                "6 levels": pd.Categorical(random.integers(0, 6, n)),
                "chi-squared": random.chisquare(1, n),
                "normal": random.normal(size=n),
                "uniform": random.random(n),
            }
        )
        y = random.integers(0, 2, n)
        stump = GUIDEClassifier(1, pruning=None, random_state=trial).fit(X, y)
        chosen[0] += X.columns.isin(stump.used_features_) / len(stump.used_features_)
        # Levels replaced by their class share let a numeric search find the best subset.
        by_share = {
            name: pd.Series(y).groupby(X[name].cat.codes).transform("mean")
            for name in X.columns[:3]
        }
        chosen[
            1, cart(max_depth=1, random_state=trial).fit(X.assign(**by_share), y).tree_.feature[0]
        ] += 1
    rows = [
        {"method": method, **dict(zip(X.columns, shares, strict=True))}
        for method, shares in zip(["GUIDE", "exhaustive"], chosen / n_trials, strict=True)
    ]
    show(f"How often each predictor splits the root, in {n_trials} trials", rows)


def chessboard(n_boards: int = 20) -> None:
    def board(random: np.random.Generator, n: int, squares: int) -> tuple[np.ndarray, np.ndarray]:
        X = random.uniform(0, squares, (n, 10))
        return X, (np.floor(X[:, 0]) + np.floor(X[:, 1])) % 2

    rows = []
    for squares in (3, 4, 5):
        for bins in (4, 3):
            model, scores, leaves = GUIDEClassifier(max_pair_bins=bins), [], []
            for seed in range(100, 100 + n_boards):
                random = np.random.default_rng(seed)
                leaves.append(model.fit(*board(random, 1000, squares)).n_leaves_)
                scores.append(model.score(*board(random, 20000, squares)))
            summary = {"mean": np.mean(scores), "worst": min(scores), "leaves": np.median(leaves)}
            rows.append({"squares": squares, "max_pair_bins": bins, **summary})
    show(f"Accuracy on new rows, over {n_boards} boards of 1,000 rows with 8 noise features", rows)


def accuracy() -> None:
    mean_scores({"default": GUIDEClassifier, "Brier": partial(GUIDEClassifier, pruning="brier")})


def peer_accuracy() -> None:
    tuned = partial(GridSearchCV, cart(), {"ccp_alpha": [0, 0.01, 0.03, 0.1]}, cv=3)
    mean_scores({"scikit-learn's tree, tuned": tuned})


def speed() -> None:
    """The peer grows the 11 trees that pruning on 10 folds needs, and is spared the pruning."""

    def eleven_trees(X: Any, y: np.ndarray, min_leaf: int) -> None:
        cross_val_score(cart(min_samples_leaf=min_leaf), X, y, cv=10)
        cart(min_samples_leaf=min_leaf).fit(X, y)

    random, tables = np.random.default_rng(0), {}
    for n, p in [(200, 4000), (200, 300), (5000, 50)]:
        X = random.normal(size=(n, p))
        tables[f"{n} x {p}"] = X, X, X[:, 0] + random.normal(size=n) > 0
    adult, imdb = load_table("adult"), load_table("imdb_5k")
    tables["adult"] = adult.X, as_codes(adult.X), adult.y
    words = sparse.csr_matrix(imdb.X.to_numpy(np.float32))
    tables["imdb_5k, sparse"] = words, words, imdb.y
    rows = []
    for name, (X, numbers, y) in tables.items():
        ours = seconds(GUIDEClassifier().fit, X, y, runs=2)
        peer = seconds(eleven_trees, numbers, y, max(5, len(y) // 2000), runs=1)
        rows.append({"table": name, "ours_s": ours, "scikit-learn_s": peer, "ratio": peer / ours})
    show("Fitting, with 10-fold pruning", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bias, chessboard, accuracy, peer_accuracy, speed)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
