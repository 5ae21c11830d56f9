import csv
import inspect
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from deepshrink import read_table, run_study, simulate_microbiome
from deepshrink.cli import main
from deepshrink.cli.fit import fit
from deepshrink.io.outcome import read_outcome

FILES = {"report.html", "summary.json", "predictions.csv", "features.csv", "model.deepshrink"}
QUICK = ["--models", "net", "--folds", "3", "--repeats", "1", "--jobs", "1"]


def run(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    table = simulate_microbiome(24, 40, effect=2).table()
    table["sample"] = [f"{number:03}" for number in range(48)]
    table.to_csv(folder / "table.csv", index=False)
    table.drop(columns=["outcome", "subject"]).to_csv(
        folder / "counts.tsv.gz", sep="\t", index=False
    )
    facts = table[["sample", "outcome", "subject"]].assign(ward="A", site=["x", "y"] * 24)
    facts[::-1].to_csv(folder / "facts.csv", index=False)
    design = ["--target", "outcome", "--group", "subject", *QUICK]
    assert run("fit", folder / "table.csv", *design, "--out", folder / "run") == 0
    return folder


def test_fit_writes_the_five_files(folder):
    assert {path.name for path in (folder / "run").iterdir() if path.is_file()} == FILES
    summary = json.loads((folder / "run/summary.json").read_text())
    assert [summary[key] for key in ("n_samples", "n_features", "task", "model")] == [
        48,
        40,
        "binary",
        "net",
    ]
    auc = summary["scores"]["net"]["auc"]
    assert 0.5 < auc["low"] < auc["mean"] <= auc["high"]
    predictions = pd.read_csv(folder / "run/predictions.csv", dtype={"sample": str})
    assert list(predictions)[:5] == ["sample", "observed", "predicted", "prob_control", "prob_case"]
    assert predictions["sample"][:2].tolist() == ["000", "001"]
    features = pd.read_csv(folder / "run/features.csv")
    assert list(features)[:5] == [
        "feature",
        "importance",
        "direction",
        "selection_frequency",
        "stable",
    ]
    assert features["importance"].is_monotonic_decreasing and features["stable"].dtype == bool


def test_metadata_in_another_order_gives_the_same_predictions(folder, tmp_path):
    design = ["--metadata", folder / "facts.csv", "--target", "outcome", "--group", "subject"]
    assert run("fit", folder / "counts.tsv.gz", *design, *QUICK, "--out", tmp_path) == 0
    assert (tmp_path / "predictions.csv").read_text() == (
        folder / "run/predictions.csv"
    ).read_text()


def test_predict_matches_features_by_name(folder, tmp_path, capsys):
    def predicted(table):
        assert run("predict", folder / "run/model.deepshrink", table) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"sample": str})

    whole = predicted(folder / "table.csv")
    table = pd.read_csv(folder / "counts.tsv.gz", sep="\t", dtype={"sample": str}, index_col=0)
    table.iloc[[7], ::-1].to_csv(tmp_path / "one.csv")
    one = predicted(tmp_path / "one.csv")
    assert "observed" not in one and one["sample"].tolist() == ["007"]
    np.testing.assert_allclose(one["prob_case"], whole["prob_case"][7], atol=1e-12)


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        ("absent.csv", "--target outcome", ["absent.csv"]),
        ("counts.tsv.gz", "--target outcom", ["'outcom'", "Did you mean 'outcome'"]),
        ("counts.tsv.gz", "--target ward --group subject", ["class", "'A'"]),
        ("counts.tsv.gz", "--target outcome --group site", ["Too few groups", "--folds 2"]),
        ("counts.tsv.gz", "--target outcome", ["--group subject", "--group none"]),
        ("counts.tsv.gz", "--target outcome --group none --models nett", ["Did you mean 'net'"]),
        ("counts.tsv.gz", "--target outcome --group none --models net:penalti=1", ["'penalty'"]),
        ("counts.tsv.gz", "--target outcome --exclude subject", ["--group subject"]),
        ("counts.tsv.gz", "--target outcome --group none --covariates Outcome", ["the outcome"]),
        ("counts.tsv.gz", "--target outcome --group none --top-features 0", ["at least 1"]),
        ("absent.csv", "--target outcome --device abacus", ["device", "'cuda'"]),
        ("counts.tsv.gz", "--target outcome --group none --models net,nett", ["'nett'"]),
        ("counts.tsv.gz", "--target outcome --group none --taxonomy absent.tsv", ["absent.tsv"]),
        ("counts.tsv.gz", "--target outcome --folds many", ["--folds", "many"]),
    ],
)
def test_a_mistake_exits_2_with_the_cause_and_the_mend(
    folder, tmp_path, capsys, table, options, words
):
    arguments = [folder / table, "--metadata", folder / "facts.csv", *options.split()]
    assert run("fit", *arguments, "--out", tmp_path / "run") == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert all(word in message for word in words), message


def test_the_command_has_the_defaults_of_run_study():
    """It cannot import them, as help would then wait for scikit-learn."""
    command, function = (inspect.signature(entry).parameters for entry in (fit, run_study))
    spelling = {"seed": "random_state"} | {name.removeprefix("n_"): name for name in function}
    for option in command.keys() & spelling.keys() - {"out", "covariates"}:
        assert command[option].default == function[spelling[option]].default, option


def test_a_series_is_fitted_and_continued(tmp_path, capsys):
    level = np.sin(np.arange(120) / 3) + 0.01 * np.random.default_rng(0).normal(size=120)
    table = pd.DataFrame({"day": np.arange(120), "level": level, "rain": np.arange(120) % 3})
    table[:-1].to_csv(path := tmp_path / "series.csv", index=False)
    design = ["--target", "level", "--time", "day", "--lags", 3, "--models", "linear", "--jobs", 1]
    assert run("fit", path, *design, "--out", tmp_path / "run") == 0
    model = tmp_path / "run/model.deepshrink"
    assert run("predict", model, path, "--out", tmp_path / "next.csv") == 0
    last = pd.read_csv(tmp_path / "next.csv").iloc[-1]
    assert last["sample"].startswith("after") and abs(last["predicted"] - level[-1]) < 0.1
    for options, words in [
        (["--out", path], "one of the inputs"),
        (["--group", "rain"], "--target"),
        (["--group", "rain", "--target", "level"], "not scored"),
    ]:
        assert run("predict", model, path, *options) == 2
        assert words in capsys.readouterr().err


def test_results_are_not_overwritten_unasked(folder, capsys):
    design = ["--target", "outcome", "--group", "none", "--seed", "1"]
    assert run("fit", folder / "table.csv", *design, "--out", folder / "run") == 2
    assert "--overwrite" in capsys.readouterr().err


def test_predict_scores_a_cohort_and_refuses_one_with_other_features(folder, tmp_path, capsys):
    model, scores = folder / "run/model.deepshrink", tmp_path / "scores.json"
    known = ["--target", "outcome", "--group", "subject", "--scores", scores]
    assert run("predict", model, folder / "table.csv", *known) == 0
    printed, summary = capsys.readouterr(), json.loads(scores.read_text())
    assert "100% of the model's features" in printed.err and "auc" in printed.err
    predictions = pd.read_csv(io.StringIO(printed.out))
    right = (predictions["observed"] == predictions["predicted"]).mean()
    assert summary["scores"]["accuracy"]["mean"] == pytest.approx(right)
    top = pd.read_csv(folder / "run/features.csv")["feature"][:30]
    pd.read_csv(folder / "table.csv").drop(columns=top).to_csv(tmp_path / "few.csv", index=False)
    assert run("predict", model, tmp_path / "few.csv", *known) == 2
    assert "of its importance" in capsys.readouterr().err


def test_covariates_a_panel_and_permutations(folder, tmp_path):
    design = ["--metadata", folder / "facts.csv", "--target", "outcome", "--group", "subject"]
    design += ["--covariates", "site", "ward", "--top-features", 4, "--permutations", 49]
    assert run("fit", folder / "counts.tsv.gz", *design, *QUICK, "--out", tmp_path) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["p_value"] == 1 / 50 and len(summary["panel_features"]) == 4
    assert summary["covariates"]["names"] == ["site", "ward"]
    assert summary["covariates"]["gains"]["auc"]["low"] > 0


def test_names_that_a_spreadsheet_would_run_stay_text(folder, tmp_path, capsys):
    table = pd.read_csv(folder / "table.csv", dtype={"sample": str})
    table = table.rename(columns={"taxon_0001": "=1+1"}).replace({"case": "@case", "003": "-a+1"})
    table.to_csv(tmp_path / "table.csv", index=False)
    design = ["--target", "outcome", "--group", "subject", *QUICK, "--out", tmp_path / "run"]
    assert run("fit", tmp_path / "table.csv", *design) == 0
    assert run("predict", tmp_path / "run/model.deepshrink", tmp_path / "table.csv") == 0
    texts = [path.read_text() for path in tmp_path.glob("run/*.csv")] + [capsys.readouterr().out]
    cells = {cell for text in texts for row in csv.reader(io.StringIO(text)) for cell in row}
    assert {"'=1+1", "'@case", "'-a+1"} <= cells
    assert not any(cell.startswith(("=", "@", "-a")) for cell in cells)
    again = read_table(tmp_path / "run/predictions.csv", target="observed")
    assert "-a+1" in again.features.index
    assert "@case" in read_outcome(again.column("observed")).classes


def test_describe_and_inspect_print_the_classes(folder, capsys):
    for command in ("describe", "inspect"):
        assert run(command, folder / "table.csv", "--target", "outcome") == 0
        printed = capsys.readouterr().out
        assert "control" in printed and "24" in printed


def test_the_demo_finds_its_signal(tmp_path, capsys):
    assert run("demo", "--out", tmp_path) == 0
    assert "The features predict outcome better than chance" in capsys.readouterr().err


def test_help_imports_no_heavy_library():
    script = (
        "import sys; from deepshrink.cli import main; main(['--help']); main(['fit', '--help']);"
        "print({'sklearn', 'numba', 'pandas', 'numpy'} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "--target" in printed and printed.endswith("set()\n")


@pytest.mark.parametrize(
    ("name", "options", "task", "metric", "least"),
    [
        ("kostic_crc_tumor", ["--group", "group"], "binary", "auc", 0.8),
        ("khan_srbct", [], "multiclass", "accuracy", 0.85),
        ("gasoline_nir", [], "regression", "r2", 0.9),
    ],
)
def test_real_tables(shared, tmp_path, name, options, task, metric, least):
    table = shared / "data" / f"{name}.csv.gz"
    assert run("fit", table, "--target", "target", *options, *QUICK, "--out", tmp_path) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["task"] == task and summary["scores"]["net"][metric]["mean"] > least
