"""Okut (2016): 500 inputs and 5 neurons, under Bayesian regularisation and early stopping."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

import deepshrink as ds
from papers.tables import beside, by_model, claim, claims, markdown, spread
from papers.trials import Case, compare

N_ROWS, N_INPUTS, N_NEURONS = 400, 500, 5
NEIGHBOURS_CORRELATION = 0.9
NOISE_SHARE = 0.2  # of the outcome's variance
DIGITS = {
    "training correlation": 3, "test correlation": 3, "test R²": 3, "effective parameters": 0,
    "squared weights": 2,
}  # fmt: skip
PUBLISHED = {"test correlation": 0.87, "effective parameters": 316, "squared weights": 4.24}


def draw(seed: int, n_rows: int, n_inputs: int, curved: bool) -> Case:
    """The outcome sums five tanh neurons, or five linear ones. Five times as many rows test."""
    random, places = np.random.default_rng(seed), np.arange(n_inputs)
    root = np.linalg.cholesky(NEIGHBOURS_CORRELATION ** np.abs(places - places[:, None]))
    X = random.normal(size=(6 * n_rows, n_inputs)) @ root.T
    sums = X @ random.normal(size=(n_inputs, N_NEURONS))
    sums /= sums.std(axis=0)
    signal = (np.tanh(2 * sums + random.normal(size=N_NEURONS)) if curved else sums).sum(axis=1)
    y = signal / signal.std() * np.sqrt(1 - NOISE_SHARE)
    y += random.normal(scale=np.sqrt(NOISE_SHARE), size=len(y))
    return Case(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def correlation(predicted: np.ndarray, y: np.ndarray) -> float:
    """0 for a network whose weights have all decayed away."""
    return np.corrcoef(predicted, y)[0, 1] if predicted.std() > 1e-6 else 0.0


def scores_of(model, case: Case) -> dict[str, float]:
    predicted = model.predict(case.X_test)
    one_network = getattr(model, "n_restarts", None) == 1
    return {
        "training correlation": correlation(model.predict(case.X), case.y),
        "test correlation": correlation(predicted, case.y_test),
        "test R²": r2_score(case.y_test, predicted),
        "effective parameters": model.effective_parameters_ if one_network else np.nan,
        "squared weights": model.sum_squared_weights_ if one_network else np.nan,
    }


def example(quick: bool, curved: bool) -> pd.DataFrame:
    n_rows, n_inputs, n_draws = (40, 50, 2) if quick else (N_ROWS, N_INPUTS, 8)
    net = partial(
        ds.BRANNRegressor, N_NEURONS, activation="tanh", scaling="minmax",
        max_iter=20 if quick else 1000, goal=0.0, min_gradient=1e-7,
    )  # fmt: skip
    bayesian = partial(net, regularization="textbook")
    stopped = partial(net, regularization="early_stopping", cv=4)
    every_row = np.arange(n_rows)
    models = {
        # Watching the training rows themselves never stops it early.
        "no regularisation": stopped(n_restarts=1, cv=[(every_row, every_row)]),
        "early stopping": stopped(n_restarts=1),
        "Bayesian": bayesian(n_restarts=1),
        "early stopping, 10 runs": stopped(n_restarts=10),
        "Bayesian, 10 runs": bayesian(n_restarts=10),
        "our default BRANN": ds.BRANNRegressor(),
        "our `auto`": ds.AutoRegressor(),
    }
    cases = (draw(seed, n_rows, n_inputs, curved) for seed in range(n_draws))
    return compare(models, cases, scores_of)


def show(scores: pd.DataFrame) -> list[str]:
    def row(name: str, own: pd.DataFrame) -> dict[str, str]:
        published = PUBLISHED if name == "Bayesian" else {}
        cells = {key: beside(spread(own[key], n), published.get(key)) for key, n in DIGITS.items()}
        return {"model": name, **cells}

    r2 = by_model(scores, "test R²")
    n_saturated = (by_model(scores, "effective parameters")["Bayesian"] > N_ROWS - 1).sum()
    pairs = [
        ("Bayesian", "no regularisation"),
        ("Bayesian", "early stopping"),
        ("Bayesian, 10 runs", "early stopping, 10 runs"),
        ("Bayesian, 10 runs", "Bayesian"),
    ]
    return [
        f"Over {len(r2)} draws. In {n_saturated}, the one Bayesian run ends with an effective "
        "parameter for every training row.",
        markdown(row(*group) for group in scores.groupby("model", sort=False)),
        "In test R²:",
        claims(claim(f"{a} beats {b}", r2[a] - r2[b], 0, digits=3) for a, b in pairs),
    ]


PARTS = {
    "curved": (partial(example, curved=True), show),
    "linear": (partial(example, curved=False), show),
}
