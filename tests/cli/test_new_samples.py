"""A new sample's prediction depends on that sample alone."""

import io

import numpy as np
import pandas as pd
import pytest

from deepshrink import InputError, run_study, simulate_microbiome
from deepshrink.cli import main

QUICK = {"models": ["linear"], "n_folds": 2, "n_repeats": 1, "n_permutations": 0, "n_jobs": 1}


def predict(folder, table, capsys):
    table.to_csv(folder / "new.csv")
    assert main(["predict", str(folder / "model.deepshrink"), str(folder / "new.csv")]) == 0
    printed = capsys.readouterr()
    return pd.read_csv(io.StringIO(printed.out), index_col="sample"), printed.err


def test_columns_keep_their_training_types_in_any_letter_case(tmp_path, capsys):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"Grade": ["1", "2", "3", "4+"] * 15, "CRP": random.normal(5, 1, 60).round(2)},
        pd.Index([f"P{k}" for k in range(60)], name="sample"),
    )
    y = 3 * (table["Grade"] == "4+") + table["CRP"]
    run_study(table, y, **QUICK).write(tmp_path)
    table = table.astype(object)
    table.loc["P0", "CRP"] = "<1"
    whole, _ = predict(tmp_path, table, capsys)
    for rows in (["P0"], ["P1", "P2", "P3"]):
        few, _ = predict(tmp_path, table.loc[rows].rename(columns=str.lower), capsys)
        np.testing.assert_allclose(few["predicted"], whole.loc[rows, "predicted"])
    assert "'5'" in predict(tmp_path, table.assign(Grade="5"), capsys)[1]


def test_a_failed_library_is_named_and_gets_no_prediction(tmp_path, capsys):
    data = simulate_microbiome(20, 60, effect=2)
    table = data.counts.assign(age=np.arange(40) % 7 + 30)
    table.iloc[3, :-1] = 0
    study = run_study(table, data.outcome, data.subjects, **QUICK)
    assert study.n_samples == 39 and any("S004" in note for note in study.notes)
    study.write(tmp_path)
    predictions, notes = predict(tmp_path, table, capsys)
    assert predictions.index[predictions["prob_case"].isna()].tolist() == ["S004"]
    assert "S004" in notes


@pytest.fixture(scope="module")
def counts():
    """A model of the first 60 samples, those samples and their outcome, and 100 new ones."""
    data = simulate_microbiome(80, 120, effect=2)
    old, y = data.counts[:60], data.outcome[:60]
    return run_study(old, y, **QUICK), old, y, data.counts[60:]


def test_logged_counts_are_told_from_counts_and_shares(counts):
    study, _, _, new = counts
    shares = new.div(new.sum(axis=1), axis=0)
    for rows in (slice(None), slice(1)):
        for logged in (np.log1p(new), np.log2(new + 1), np.log10(1e6 * shares + 1)):
            assert "logarithms" in "".join(study.model.notes(logged[rows]))
        for honest in (new, shares, 100 * shares, 1e6 * shares):
            assert "logarithms" not in "".join(study.model.notes(honest[rows]))


def test_training_samples_are_recognised_under_other_ids(counts, tmp_path, capsys):
    study, old, y, new = counts
    study.write(tmp_path)
    mixed = pd.concat([new[:5], old[:3].rename(index=str.lower).astype(float)])
    assert "trained on 3 of these 8" in predict(tmp_path, mixed, capsys)[1]
    assert "trained on" not in predict(tmp_path, new, capsys)[1]
    with pytest.warns(UserWarning, match="trained on 60 of these 60"):
        study.model.scores(old, y)


def test_rows_that_match_by_chance_are_not_called_training_samples():
    X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(120, 3)))
    assert not run_study(X[:60], X[0][:60] + X[1][:60] > 0, **QUICK).model.notes(X[60:])


def test_other_units_are_named_and_ordinary_samples_are_not():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(90, 8, (260, 3)), columns=["glucose", "weight", "pulse"])
    model = run_study(X[:60], (X["glucose"] + X["weight"])[:60], **QUICK).model
    new = X[60:].copy()
    assert not model.notes(new)
    new.loc[70, "glucose"] /= 18
    new.loc[80, "weight"] *= 2.2
    (note,) = model.notes(new)
    assert (
        all(word in note for word in ("glucose", "weight", "'70', '80'.")) and "pulse" not in note
    )


def test_row_numbers_that_disagree_are_not_guessed_at():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3))).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="by position"):
        run_study(X, pd.Series(X[0].to_numpy()), **QUICK)
