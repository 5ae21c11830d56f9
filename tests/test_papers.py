"""The scripts behind docs/reproduction.md, at a tiny size and on simulated data."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return lambda name: import_module(f"papers.{name}")


def run(script, paper, part):
    """The scores, and each table as a frame of text."""
    measure, show = script(paper).PARTS[part]
    scores, tables = measure(True), []
    for text in show(scores):
        if text.startswith("|"):
            header, _, *rows = (line[2:-2].split(" | ") for line in text.splitlines())
            tables.append(pd.DataFrame(rows, columns=header).set_index(header[0]))
            assert "nan" not in text
    return scores, tables


def test_behzadis_nets_learn_the_clusters(script):
    scores, (table, claims) = run(script, "behzadi", "simulation")
    accuracy = scores.groupby("model")["test accuracy"].agg(["mean", "std"])
    assert (accuracy["mean"] > 80).all()
    expected = "{:.1f} ± {:.1f} *(80.8)*".format(*accuracy.loc["GUIDE"])
    assert table.loc["GUIDE", "test accuracy"] == expected
    assert claims.loc["elastic net beats no penalty", "published gain"] == "+1.1"


def test_okuts_example_overfits_without_regularisation(script):
    scores, (table, _) = run(script, "okut", "linear")
    means = scores.groupby("model").mean()
    assert means.loc["no regularisation", "training correlation"] > 0.999
    assert means.loc["Bayesian, 10 runs", "test R²"] > means.loc["no regularisation", "test R²"]
    assert table.loc["Bayesian", "effective parameters"].endswith("*(316)*")


def test_farhadis_simulation_has_its_noise_and_its_grid(script):
    scores, (grid, table, claims) = run(script, "farhadi", "simulation")
    farhadi, mse = script("farhadi"), scores.groupby("model")["mse"].mean()
    variance = np.square(farhadi.SLOPES).sum()
    assert mse["least squares"] == pytest.approx(np.sqrt(variance) / 3, rel=0.6)
    assert (mse < variance).all()
    assert grid.shape == (9, 6)
    assert table.loc["elastic net", "MSE"].endswith("*(54.18)*")
    assert claims.loc["elastic net beats deep forest", "published gain"] == "+0.2"


def test_one_cascade_stands_for_a_fit_under_each_shrinkage(script):
    farhadi, trials = script("farhadi"), script("trials")
    X = np.random.default_rng(0).uniform(-2, 2, size=(120, 3))
    y = X.sum(axis=1)
    case = trials.Case(X[:100], y[:100], X[100:], y[100:])
    model = farhadi.cascade((100, 500), 2, quick=True).set_params(max_layers=2, n_trees=15)
    answers = farhadi.under_each_shrinkage(model, case, 3)
    for name, shrinkage in farhadi.SHRINKAGES.items():
        alone = trials.fitted(model.set_params(shrinkage=shrinkage), case, 3)
        np.testing.assert_allclose(answers[name][0], alone.predict(case.X_test), atol=1e-5)
        assert answers[name][1] == alone.n_forests_kept_
    assert alone.n_layers_ == 2


def test_intervals_are_students_and_widen_for_shared_rows(script):
    tables, gains = script("tables"), pd.Series([0.3, -0.1, 0.8, 0.4, 0.2, 0.5])
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    assert tables.half_width(gains, 0) == pytest.approx((high - low) / 2)
    assert tables.half_width(gains, 0.25) == pytest.approx((high - low) / 2 * np.sqrt(3))


@pytest.mark.parametrize(
    ("gains", "published", "expected"),
    [
        ([1.0, 1.1, 0.9], 5, "holds"),
        ([1.0, -1.0, 0.5], 1, "within noise"),
        ([0.1, -0.1, 0.05], 1, "fails in size"),
        ([-1.0, -1.1, -0.9], None, "fails"),
    ],
)
def test_verdicts(script, gains, published, expected):
    assert script("tables").claim("", pd.Series(gains), 0, published)["verdict"] == expected


def test_the_page_has_a_place_for_every_part(script):
    command = script("__main__")
    page = command.PAGE.read_text("utf-8")
    names = [f"{paper} {part}" for paper in command.PAPERS for part in script(paper).PARTS]
    for name in names:
        assert f"`python benchmarks/papers {name}`" in page
        page = command.with_block(page, name, "")
    assert "*(" not in page.split("## Behzadi")[1]


def test_the_command_says_when_there_is_no_real_data(tmp_path):
    command = [sys.executable, BENCHMARKS / "papers", "dag", "--quick"]
    environment = os.environ | {"DEEPSHRINK_SHARED": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "Set DEEPSHRINK_SHARED" in done.stderr
