"""Covariates, give-away columns, importances, panels, groups, sets and the choice of model."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import deepshrink
from deepshrink import InputError, simulate_microbiome
from deepshrink.study.fitting import Fitter

run_study = partial(
    deepshrink.run_study, models=["linear"], n_repeats=1, n_permutations=99, n_jobs=1
)


def table(n_rows=100, n_columns=40, effects=(), seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    y = np.arange(n_rows) % 2
    X[:, : len(effects)] += np.outer(y, effects)
    return pd.DataFrame(X).add_prefix("f"), y


@pytest.fixture(scope="module")
def study():
    X, y = table(160, effects=[2, -1.2])
    return run_study(X.assign(twin=X["f0"] + 0.5 * X.pop("f39")), y)


@pytest.mark.parametrize("effect", [0, 1.2])
def test_features_add_to_a_batch_only_with_a_signal_of_their_own(effect):
    random = np.random.default_rng(0)
    batch = random.integers(4, size=160)
    y = random.random(160) < np.array([0.1, 0.9, 0.2, 0.8])[batch]
    X = pd.DataFrame(random.normal(size=(160, 60)) + random.normal(size=(4, 60))[batch])
    X.iloc[:, :5] += effect * y[:, None]
    study = run_study(X.assign(batch=batch), y, covariates=["batch"])
    found = study.covariates
    assert study.n_features == 60 and study.permutation.p_value == 0.01
    assert min(found.scores[part]["auc"].low for part in found.scores) > 0.6
    assert found.features_add == bool(effect)
    assert study.description.table["variable"][1] == "batch"


def test_features_that_mirror_a_bent_effect_of_age_add_nothing():
    random = np.random.default_rng(0)
    age = random.uniform(20, 80, 150)
    risk = np.abs(age - 50) / 10
    X = random.normal(size=(150, 30)) + risk[:, None]
    covariates = pd.DataFrame({"age": age, "sex": ["f", "m", None] * 50})
    found = run_study(X, risk + 0.5 * random.normal(size=150), covariates=covariates).covariates
    assert found.scores["features"]["r2"].low > 0.4 and not found.features_add


def test_columns_that_give_the_outcome_away_are_named(study):
    X, y = table()
    leaks = {
        "dose": y * 10 + X["f0"],
        "ward": np.where(y, "oncology", "general"),
        "stage": np.where(y, X["f1"], np.nan),
    }
    found = run_study(X.assign(**leaks), y, covariates=pd.DataFrame({"site": y})).giveaways
    roles = dict.fromkeys(leaks, "feature") | {"site": "covariate"}
    assert {giveaway.column: giveaway.role for giveaway in found} == roles
    assert not study.giveaways
    assert not run_study(*table(10, 3000)).giveaways  # some column sorts ten samples by luck


def test_ids_are_never_features():
    X, y = table()
    ids = {
        "n": np.arange(100),
        "Patient ID": np.arange(100) * 7,
        "tube": list(map(hex, range(100))),
    }
    study = run_study(X.assign(**ids), np.sort(y))
    assert study.n_features == 40 and study.scores["linear"]["auc"].low < 0.5
    assert any(all(name in note for name in ids) for note in study.notes)


def test_each_feature_has_its_evidence(study):
    features = study.features.set_index("feature")
    assert set(features.index[features["stable"]]) == {"f0", "f1", "twin"}
    assert features.loc["f0", "partners"].startswith("twin (0.9")
    held_out = features["held_out_importance"]
    assert min(held_out["f0"], held_out["f1"]) > 0.1 > held_out.drop(["f0", "f1", "twin"]).max()
    curve = study.top_k.set_index("n_features")["mean"]
    assert list(curve.index) == [1, 2, 3, 5, 10, 20, 40] and 0.85 < curve[1] < curve[3]


def test_the_tables_for_the_report_agree_with_the_predictions(study):
    predictions, auc = study.predictions, study.scores["linear"]["auc"].mean
    assert study.confusion["accuracy"] == pytest.approx(study.scores["linear"]["accuracy"].mean)
    area = metrics.auc(study.roc["false_positive_rate"], study.roc["sensitivity"])
    assert area == pytest.approx(auc, abs=0.02)
    assert study.precision_recall.iloc[-1].tolist()[1] == 1
    bins = study.calibration
    assert bins["n_samples"] @ bins["predicted"] == pytest.approx(predictions["prob_1"].sum())
    assert bins["n_samples"] @ bins["observed"] == pytest.approx(80)
    assert study.sample_map.components.shape == (160, 3)
    assert list(study.sample_map.features) == study.features["feature"][:10].tolist()
    assert study.tied == [] and study.differences["dummy"].high < 0


def test_text_that_only_the_cases_have_gives_the_outcome_away():
    X, y = table()
    cause = [f"cause {k}" if case else None for k, case in enumerate(y)]
    assert [found.column for found in run_study(X.assign(cause=cause), y).giveaways] == ["cause"]


def test_features_chosen_from_noise_score_at_chance():
    studies = [
        run_study(*table(60, 1500, seed=seed), top_features=5, n_folds=3) for seed in range(5)
    ]
    assert np.mean([s.scores["linear"]["auc"].mean for s in studies]) < 0.6
    assert np.mean([s.top_k["mean"].mean() for s in studies]) < 0.6
    assert np.mean([s.features["stable"].sum() for s in studies]) <= 1


def test_a_panel_chosen_from_noise_is_not_confident():
    errors, coverages = [], []
    for seed in range(3):
        X, y = table(460, 800, seed=seed)
        model = run_study(X[:60], y[:60], top_features=8, n_folds=2).model
        errors.append(np.mean((model.predict_proba(X[60:])[:, 1] - y[60:]) ** 2))
        level = X.pop("f0")
        blend = {"blend": deepshrink.AutoRegressor(["linear"], cv=2)}
        study = run_study(X[:60], level[:60], top_features=8, n_folds=2, models=blend)
        found = study.model.predictions(X[60:])
        coverages.append(np.mean(level[60:].reset_index(drop=True).between(found.low, found.high)))
    assert np.mean(errors) < 0.27  # chance is 0.25
    assert np.mean(coverages) > 0.85


@pytest.mark.parametrize("count", [1, 4])
def test_a_panel_needs_only_its_own_features(count):
    data = simulate_microbiome(40, 80, effect=2.5)
    study = run_study(data.counts, data.outcome, data.subjects, top_features=count)
    panel = study.panel_features
    assert len(panel) == count and set(panel) <= set(data.planted)
    assert study.scores["linear"]["auc"].mean > 0.75
    whole, alone = (study.model.predict_proba(X) for X in (data.counts, data.counts[panel]))
    np.testing.assert_array_equal(whole, alone)
    np.testing.assert_array_equal(whole, study.model.predict_proba(data.counts.to_numpy()))


def test_each_left_out_study_gets_its_score():
    X, y = table(120, effects=[2.5])
    sites = np.repeat(["Lyon", "Oslo", "Pune", "Quito"], 30)
    X.loc[sites == "Oslo", "f0"] = X.pop("f1") + 1.25
    study = run_study(X, y, sites, split="leave-one-group-out")
    scores, oslo = study.group_scores.set_index("group")["auc"], study.predictions[30:60]
    assert scores["Oslo"] == pytest.approx(metrics.roc_auc_score(y[30:60], oslo["prob_1"]))
    assert scores["Oslo"] < 0.75 < scores.drop("Oslo").min()


def test_another_cohort_is_scored(study):
    X, y = table(300, effects=[2, -1.2], seed=1)
    X = X.assign(twin=X["f0"]).drop(columns="f39")
    auc = study.model.scores(X, y)["auc"]
    assert auc.mean == pytest.approx(metrics.roc_auc_score(y, study.model.predict_proba(X)[:, 1]))
    assert auc.low < auc.mean < auc.high
    weight = study.features.set_index("feature")["importance"]["f1"]
    assert study.model.overlap(X.drop(columns="f1")) == pytest.approx(1 - weight)


def test_choosing_among_models_of_noise_gains_nothing():
    class OneColumn(KNeighborsClassifier):
        def fit(self, X, y):
            return super().fit(X[:, [self.leaf_size]], y)

        def predict_proba(self, X):
            return super().predict_proba(X[:, [self.leaf_size]])

        def predict(self, X):
            return self.predict_proba(X).argmax(axis=1)

    models = {f"m{k}": OneColumn(leaf_size=k) for k in range(1, 13)}
    studies = [run_study(*table(40, 13, seed=seed), models=models, n_folds=3) for seed in range(5)]
    assert np.mean([s.scores[s.model_name]["auc"].mean for s in studies]) > 0.63
    assert np.mean([s.scores[s.headline]["auc"].mean for s in studies]) < 0.58


def test_the_inner_folds_choose_the_better_model_and_twins_are_tied():
    models = {"near": KNeighborsClassifier(1), "linear": "linear", "lasso": "linear:l1_ratio=0.6"}
    study = run_study(*table(effects=[2]), models=models)
    assert "near" not in study.wins and sum(study.wins.values()) == 5
    assert set(study.tied) == {"linear", "lasso"} - {study.model_name}


class Cautious(ClassifierMixin, BaseEstimator):
    """Always names the second class, and rules out neither where it is unsure."""

    def fit(self, X, y):
        self.inner_, self.classes_ = LogisticRegression().fit(X, y), np.unique(y)
        return self

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)

    def predict(self, X):
        return np.ones(len(X), dtype=int)

    def predict_set(self, X, level):
        return self.predict_proba(X) > 1 - level


def test_an_estimators_own_decisions_and_sets_are_used():
    X, y = table(effects=[2])
    study = run_study(X, y, models={"mine": Cautious()})
    assert study.scores["mine"]["sensitivity"].mean == 1
    for found in (study.predictions, study.model.predictions(X)):
        assert set(found["predicted"]) == {"1"}
        assert set(found["set"]) == {"0", "1", "0 | 1"}
        assert ((found["set"] == "0 | 1") == found["prob_1"].between(0.1, 0.9)).all()
    inside = [str(truth) in found for truth, found in zip(y, study.predictions["set"], strict=True)]
    assert study.coverage == np.mean(inside)


def test_autos_members_and_the_linear_baseline_come_from_its_own_fits(monkeypatch):
    fitted, fit = [], Fitter.__call__

    def counted(fitter, candidate):
        fitted.append(candidate.view if len(fitter.cohort.columns.names) > 50 else "top k")
        return fit(fitter, candidate)

    monkeypatch.setattr(Fitter, "__call__", counted)
    study = run_study(*table(80, 60, effects=[2.5]), models=["auto"], n_folds=3)
    assert [view for view in fitted if view != "top k"] == ["raw"] * 4
    assert study.scores["linear"]["auc"].mean > 0.9 and "linear" in study.tied
    assert study.members and set(study.members) < set(study.scores) == set(study.titles)
    assert "set" in study.predictions and study.coverage > 0.85


def test_a_standard_deviation_becomes_an_interval():
    X, _ = table(150, 4)
    study = run_study(X, X.pop("f0") + 2 * X["f1"], models=["brann"], n_folds=3)
    assert list(study.predictions)[-2:] == ["low", "high"]
    assert study.coverage == pytest.approx(0.9, abs=0.06)


def test_time_gives_no_p_value_and_skips_a_period_of_one_class():
    X, y = table(120)
    y[:20] = 0
    study = run_study(X, y, time=np.arange(120))
    assert study.summary()["p_value"] is None and len(study.predictions) == 80
    assert all(words in " ".join(study.notes) for words in ("time order", "skipped"))


def test_small_classes_get_a_clear_message():
    X, y = table(40)
    y[:2] = 2
    assert "--folds 2" in " ".join(run_study(X, y).notes)
    y[0] = 0
    with pytest.raises(InputError, match=r"at least 2 samples.*'2'"):
        run_study(X, y)


def test_replicates_share_a_fold_but_rows_equal_by_chance_need_not():
    X, y = table(20)
    assert run_study(np.tile(X, (5, 1)), np.tile(y, 5)).n_groups == 20
    X, y = table(100, 3)
    assert run_study(X > 0, y).n_groups is None
