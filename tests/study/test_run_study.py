from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin

import deepshrink
from deepshrink import ElasticNetRegressor, InputError, simulate_microbiome
from deepshrink.catalog import FAMILIES
from deepshrink.study.candidates import build_candidates
from deepshrink.study.settings import Settings

run_study = partial(deepshrink.run_study, n_repeats=1, n_folds=3, n_jobs=1)


@pytest.fixture(scope="module")
def data():
    return simulate_microbiome(40, 80, effect=2)


@pytest.fixture(scope="module")
def table(data):
    table = data.counts.assign(site=np.where(np.arange(80) % 3, "gut", "skin"), constant=1)
    return table.astype({"taxon_0001": float}).mask(np.eye(80, 82, dtype=bool))


@pytest.fixture(scope="module")
def study(data, table):
    return run_study(table, data.outcome, data.subjects, models=["net"])


def near_copies(seed):
    random = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(40), 3)
    X = random.normal(size=(40, 150))[subjects] + 0.05 * random.normal(size=(120, 150))
    return X, subjects % 2, subjects


def test_noise_with_near_copies_scores_at_chance_only_under_groups():
    studies = [run_study(*near_copies(seed), models=["net"]) for seed in range(8)]
    for name in ("net", "linear", "dummy"):
        # One AUC on 40 subjects has a standard error of about 0.1.
        mean = np.mean([study.scores[name]["auc"].mean for study in studies])
        assert mean == pytest.approx(0.5, abs=0.08)
    assert sum(study.scores["net"]["auc"].low > 0.5 for study in studies) <= 1
    assert run_study(*near_copies(0)[:2], models=["net"]).scores["net"]["auc"].mean > 0.8


def test_a_planted_signal_is_found_through_missing_text_and_constant_columns(study, data):
    assert (study.kind, study.task, list(study.class_counts)) == (
        "counts",
        "binary",
        ["control", "case"],
    )
    assert study.scores["net"]["auc"].low > 0.75
    stable = set(study.features["feature"][study.features["stable"]])
    assert len(stable & set(data.planted)) >= 3 and len(stable - set(data.planted)) <= 1
    directions = study.features.set_index("feature")["direction"]
    assert directions[data.planted].tolist() == ["higher in case", "higher in control"] * 3


def test_a_prediction_is_the_same_alone_shuffled_and_reloaded(study, table, tmp_path):
    batch = study.model.predict_proba(table)
    deepshrink.save(study.model, tmp_path / "model")
    for row in (0, 9, 41):
        alone = study.model.predict_proba(table.iloc[[row]])
        np.testing.assert_allclose(alone, batch[[row]], atol=1e-12)
    np.testing.assert_array_equal(study.model.predict_proba(table.sample(frac=1, axis=1)), batch)
    np.testing.assert_array_equal(deepshrink.load(tmp_path / "model").predict_proba(table), batch)


def test_an_absent_taxon_counts_as_zero_unless_the_model_rests_on_it(study, table, data):
    minor = study.features["feature"][study.features["feature"].str.startswith("taxon")].iloc[-1]
    absent, zero = table.drop(columns=minor), table.assign(**{minor: 0})
    np.testing.assert_allclose(study.model.predict_proba(absent), study.model.predict_proba(zero))
    assert minor in study.model.notes(absent)[0]
    with pytest.raises(InputError, match="lacks"):
        study.model.predict(table.drop(columns=study.features["feature"][:40]))


def test_sparse_storage_and_the_outcomes_order_change_nothing(data):
    def probabilities(X, y, **settings):
        return run_study(X, y, data.subjects, models=["net"], **settings).predictions["prob_case"]

    expected = probabilities(data.counts, data.outcome)
    np.testing.assert_array_equal(probabilities(data.counts, data.outcome[::-1]), expected)
    stored = sparse.csr_array(data.counts.to_numpy())
    np.testing.assert_allclose(probabilities(stored, data.outcome), expected, atol=0.02)


def test_a_mostly_empty_table_gives_the_same_evidence_sparse_as_dense():
    random = np.random.default_rng(0)
    X = random.normal(size=(120, 200)) * (random.random((120, 200)) < 0.05)
    X[:, 0] = random.normal(size=120)
    dense, kept = (
        run_study(own, X[:, 0] > 0, models=["linear"]) for own in (X, sparse.csr_array(X))
    )
    np.testing.assert_allclose(kept.permutation.shuffled, dense.permutation.shuffled, atol=1e-2)
    ours, theirs = (s.features.set_index("feature")["selection_frequency"] for s in (kept, dense))
    np.testing.assert_allclose(ours[theirs.index], theirs, atol=0.03)


@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in ("dummy", "last-value")])
def test_every_family_runs_saves_and_shows_itself(name, task, tmp_path):
    if task == "regression" and not FAMILIES[name].regressor:
        pytest.skip(f"{name} only classifies")
    data = simulate_microbiome(45, 12, n_planted=4, effect=3, task=task)
    table = data.counts.assign(site=["gut", "skin"] * 45)
    study = run_study(table, data.outcome, data.subjects, models=[name], n_folds=2)
    study.write(tmp_path)
    assert study.scores[name]["skill"].mean > 0.1
    assert study.panels[name]
    reloaded = deepshrink.load(tmp_path / "model.deepshrink")
    pd.testing.assert_frame_equal(reloaded.predictions(table), study.model.predictions(table))


def test_variants_take_labels_and_arguments(data):
    models = ["tiny=net:penalty=lasso,hidden_layer_sizes=(3,)", "linear:l1_ratio=1"]
    study = run_study(data.counts, data.outcome, data.subjects, models=models)
    assert list(study.scores) == ["tiny", "linear:l1_ratio=1", "linear", "dummy", "best-of-named"]
    assert len(study.panels["tiny"][-1].data) == 2


@pytest.mark.parametrize(
    ("models", "names"),
    [
        (["net,brann"], ["net", "brann"]),
        (["net,", "brann"], ["net", "brann"]),
        ("a=net:hidden_layer_sizes=(3,2), l1_ratio=1,b=linear:cv=3,brann", ["a", "b", "brann"]),
        (["a=auto:models=['net','linear','ridge'],class_weight={0:1,1:2},gmdh"], ["a", "gmdh"]),
        (["a=net,b=brann"], ["a", "b"]),
    ],
)
def test_commas_part_models_but_not_their_arguments(models, names):
    assert list(build_candidates(Settings(models), True)) == [*names, "linear", "dummy"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"random_state": None}, "seed must be a whole number"),
        ({"n_folds": 2.5}, "--folds must be a whole number"),
        ({"n_folds": 1000, "n_repeats": 1000}, "100,000 splits"),
        ({"n_jobs": 0}, "cannot be 0"),
        ({"models": []}, "at least one"),
        ({"models": ElasticNetRegressor()}, "by name"),
        ({"models": ["last-value"]}, "--lags"),
        ({"models": ["dummy=net"]}, "baseline's name"),
        ({"models": ["net:1+"]}, "Cannot read"),
        ({"models": {"mine": ElasticNetRegressor()}}, "cannot predict classes"),
        ({"split": "forward"}, "--time"),
        ({"split": "kfold", "time": range(80)}, "the future"),
        ({"n_lags": 2}, "needs --time"),
        ({"n_lags": 2, "time": range(80), "task": "classification"}, "numeric"),
        ({"zeros": "czm", "kind": "other"}, "--zeros"),
        ({"covariates": ["agee"]}, "no covariate"),
        ({"groups": [1, 2]}, "80 rows and groups has 2"),
        ({"groups": [1] * 80}, "all samples are in one"),
        ({"device": "cuda:99"}, "cuda:99"),
    ],
)
def test_a_bad_argument_is_explained(data, arguments, words):
    with pytest.raises(InputError, match=words):
        run_study(data.counts, data.outcome, **arguments)


def test_identical_samples_share_a_fold():
    X, y, _ = near_copies(0)
    study = run_study(np.tile(X[::3], (2, 1)), np.tile(y[::3], 2), models=["linear"])
    assert study.n_groups == 40 and "identical" in study.notes[-1]


class Clock(RegressorMixin, BaseEstimator):
    """Predicts the latest time that it has seen, which is its only feature."""

    def fit(self, X, y):
        self.latest_ = X.max()
        return self

    def predict(self, X):
        return np.full(len(X), self.latest_)


def test_with_time_no_model_sees_the_present_or_the_future():
    time = np.random.default_rng(0).permutation(60) // 3 + 0.5
    predictions = run_study(time[:, None], time, time=time, models={"clock": Clock()}).predictions
    assert (predictions["predicted"] < predictions["observed"]).all()


def test_lags_learn_momentum_and_do_not_beat_the_last_value_on_a_random_walk():
    steps = np.random.default_rng(0).normal(size=400)

    def study_of(series, **options):
        X = pd.DataFrame({"today": series})  # the outcome itself, which a row must not see
        return run_study(
            X, series, time=range(len(series)), n_lags=3, models=["linear"], **options
        ), X

    walk, _ = study_of(steps.cumsum())
    assert walk.scores["last-value"]["rmse"].mean == pytest.approx(1, abs=0.1)
    assert walk.scores["linear"]["skill"].mean < 0.03

    series = np.convolve(steps, 0.8 ** np.arange(30))[:400].cumsum()
    momentum, X = study_of(series)
    assert momentum.scores["linear"]["skill"].low > 0.3
    panel, _ = study_of(series, top_features=4)
    assert panel.scores["linear"]["skill"].low > 0.3
    steps_ahead = panel.model.predictions(X, series)["predicted"][:-1]
    assert np.std(steps_ahead - series[3:]) < 0.8 * np.diff(series).std()
    whole, early = (
        momentum.model.predictions(X, series),
        momentum.model.predictions(X[:-1], series[:-1]),
    )
    assert early["predicted"].iloc[-1] == pytest.approx(whole["predicted"].iloc[-2])
    assert whole["sample"].iloc[-1] == "after 399"
