"""A new sample's prediction depends on that sample alone."""

import io

import numpy as np
import pandas as pd
import pytest

from deepshrink import InputError, run_study, save, simulate_microbiome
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


def test_an_unlisted_gene_gets_its_usual_share_and_an_unlisted_rare_one_zero():
    random, y = np.random.default_rng(0), np.arange(80) % 2
    means = np.r_[np.geomspace(50, 5000, 250), np.full(50, 0.5)] * random.uniform(1, 3, (80, 1))
    means[:, :100:10] *= 1 + y[:, None]
    names = [f"ENSG{k:011}" for k in range(300)]
    table = pd.DataFrame(random.poisson(means), columns=[f"{name}.3" for name in names])
    model = run_study(table[:60], y[:60], **QUICK).model
    new, gone = table[60:].set_axis(names, axis=1), [*names[1:250:10], names[0], names[-1]]
    expected = model.predict_proba(table[60:])
    np.testing.assert_allclose(model.predict_proba(new), expected)
    np.testing.assert_allclose(model.predict_proba(new.drop(columns=gone)), expected, atol=0.1)
    filled = model._by_name(new.drop(columns=gone))
    np.testing.assert_allclose(filled.iloc[:, 241], new.iloc[:, 241], rtol=0.1)
    assert not filled.iloc[:, -1].any()
    assert "The 26 that nearly every" in model.notes(new.drop(columns=gone))[0]


@pytest.fixture(scope="module")
def expression():
    table = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (160, 60))).add_prefix("g")
    y = 2 * table["g0"] + table["g1"]
    return run_study(table[:80], y[:80], **QUICK).model, table[80:]


def test_empty_columns_count_as_absent_and_empty_samples_get_no_prediction(expression):
    model, new = expression
    assert model.overlap(new.assign(g0=np.nan)) == pytest.approx(1 - model.feature_importances_[0])
    assert "has no values for 1 of" in model.notes(new.assign(g0=np.nan))[0]
    new = new.mask(np.broadcast_to(new.index.to_numpy()[:, None] == 81, new.shape))
    assert model.predictions(new)["predicted"].isna().tolist() == (new.index == 81).tolist()
    assert model.notes(new) == ["No prediction, for lack of values: '81'."]


def test_a_shifted_cohort_is_told_from_ordinary_samples(expression):
    model, new = expression
    assert "lie higher" in model.notes(new + 1)[0]
    assert "lie lower" in model.notes(new * np.log(2))[0]
    assert not any(model.notes(rows) for rows in (new, *(new[k : k + 1] for k in range(40))))


def test_samples_without_an_outcome_are_still_predicted(expression, tmp_path, capsys):
    model, new = expression
    new = new.rename("S{}".format).rename_axis("sample")
    save(model, tmp_path / "model")
    new.to_csv(tmp_path / "new.csv")
    new["g0"][:30:-1].rename("level").to_csv(tmp_path / "facts.csv")
    files = [str(tmp_path / name) for name in ("model", "new.csv", "facts.csv")]
    assert main(["predict", *files[:2], "--metadata", files[2], "--target", "level"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col="sample")
    np.testing.assert_allclose(table["observed"], new["g0"].where(np.arange(80) > 30), rtol=1e-5)
    np.testing.assert_allclose(table["predicted"], model.predict(new), rtol=1e-5)
