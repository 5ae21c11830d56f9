import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from deepshrink import AutoClassifier, AutoRegressor, InputError, Splitter, simulate_microbiome
from deepshrink.auto.members import DEFAULT_MEMBERS

FAST = ["linear", "ridge", "kernel"]


def spectra(n_rows, random):
    """Two overlapping peaks under a random gain and baseline; the outcome is their ratio."""
    channel, share = np.linspace(0, 1, 120), random.uniform(0.2, 0.8, (n_rows, 1))
    peaks = [np.exp(-((channel - centre) ** 2) / 0.01) for centre in (0.4, 0.6)]
    clean = share * peaks[0] + (1 - share) * peaks[1]
    return random.uniform(0.5, 2, (n_rows, 1)) * clean + random.normal(size=(n_rows, 1)), share[
        :, 0
    ]


def test_the_kind_is_worked_out_and_can_be_overridden():
    random = np.random.default_rng(0)
    tables = {
        "counts": simulate_microbiome(20, 80).counts,
        "intensities": random.lognormal(random.normal(5, 1, 80), 0.7, (40, 80)),
        "spectra": spectra(40, random)[0],
        "plain": random.integers(0, 3, (40, 80)),
    }
    for kind, X in tables.items():
        assert AutoRegressor("views").fit(X, np.arange(40.0)).kind_ == kind
    assert AutoRegressor("ridge", "plain").fit(tables["counts"], np.arange(40.0)).kind_ == "plain"


def test_differences_undo_a_spectrums_gain_and_baseline():
    X, y = spectra(240, np.random.default_rng(0))
    viewed, plain = (
        AutoRegressor(["ridge", "views"], kind).fit(X[:40], y[:40]) for kind in (None, "plain")
    )
    assert 1 - viewed.score(X[40:], y[40:]) < 0.1 * (1 - plain.score(X[40:], y[40:]))


def test_the_blend_follows_the_signal_and_drops_the_rest():
    X = np.random.default_rng(0).uniform(-1, 1, (700, 6))
    y = np.sign(X[:, 0] * X[:, 1])
    model = AutoRegressor().fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.7
    assert model.members_["weight"].sum() == pytest.approx(1)
    assert model.members_.loc["linear", "weight"] == 0
    assert len(model.blends_[-1].members) == (model.members_["weight"] > 0).sum()
    assert "ridge" not in model.members_.index  # the table is narrow


@pytest.mark.parametrize("name", [*DEFAULT_MEMBERS, "gmdh", "pruned-forest"])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_stored_fold_model_repeats_its_held_out_misses(name, n_classes):
    """The parts that are kept must be the very models that the blend and the intervals judged."""
    data = simulate_microbiome(
        30, 12 if name in ("bagging", "boosting") else 40, effect=2, task="regression"
    )
    X, y = data.counts, data.outcome.to_numpy()
    if n_classes:
        y = pd.qcut(y, n_classes, labels=False)
    splits = list(Splitter(n_folds=3).split(X, y))
    model = (AutoClassifier if n_classes else AutoRegressor)(name, cv=splits).fit(X, y)
    assert list(model.members_.index) == [name]
    for fold, ((_, test), outputs) in enumerate(zip(splits, model._by_fold(X), strict=False)):
        misses = 1 - outputs[test, y[test]] if n_classes else np.abs(outputs[test, 0] - y[test])
        stored = model.misses_.sizes[model.misses_.folds == fold]
        np.testing.assert_allclose(np.sort(misses), np.sort(stored), atol=5e-3)


def test_a_fold_model_and_its_blend_ignore_the_folds_outcomes():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 80)), np.arange(60) % 2
    X[:, :4] += y[:, None]
    splits = [(np.arange(20, 60), np.arange(20)), (np.arange(40, 60), np.arange(20, 40))]
    flipped = np.where(np.arange(60) < 20, 1 - y, y)
    one, other = (
        AutoClassifier(["ridge", "kernel", "forest"], cv=splits).fit(X, labels)._by_fold(X)
        for labels in (y, flipped)
    )
    np.testing.assert_allclose(one[0], other[0], atol=0.02)
    assert np.abs(one[-1] - other[-1]).max() > 0.3


@pytest.mark.parametrize("copies", [1, 3])
def test_noise_scores_at_chance_and_intervals_cover_new_groups(copies):
    aucs, coverage = [], []
    for seed in range(12):
        random, units = np.random.default_rng(seed), np.arange(390) // copies
        X = random.normal(size=(390, 60))[units] + 0.05 * random.normal(size=(390, 60))
        y = random.normal(size=390)[units]
        model = AutoClassifier(FAST).fit(X[:90], y[:90] > 0, groups=units[:90])
        aucs.append(roc_auc_score(y[90:] > 0, model.predict_proba(X[90:])[:, 1]))
        model = AutoRegressor(FAST).fit(X[:90], y[:90], groups=units[:90])
        low, high = model.predict_interval(X[90:], 0.8).T
        coverage.append(np.mean((low < y[90:]) & (y[90:] < high)))
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.04)
    assert np.mean(coverage) == pytest.approx(0.8, abs=0.06)


def test_sets_cover_and_a_tuned_threshold_helps_the_rare_class():
    random = np.random.default_rng(0)
    X = random.normal(size=(2300, 5))
    y = X[:, 0] + random.normal(size=2300) > 1.6
    plain, tuned = (
        AutoClassifier("linear", threshold=t).fit(X[:300], y[:300]) for t in (None, "balanced")
    )
    balanced = [balanced_accuracy_score(y[300:], m.predict(X[300:])) for m in (plain, tuned)]
    assert balanced[1] > balanced[0] + 0.08
    sets = plain.predict_set(X[300:], 0.95)
    assert sets.any(axis=1).all() and not sets.all(axis=1).all()
    assert sets[np.arange(2000), y[300:] * 1].mean() == pytest.approx(0.95, abs=0.025)


def test_text_gaps_and_threads():
    random = np.random.default_rng(0)
    X = (
        pd.DataFrame(random.normal(size=(150, 3)))
        .add_prefix("x")
        .mask(random.random((150, 3)) < 0.1)
    )
    X["site"] = random.choice(["gut", "skin", "mouth", None], 150)
    y = X["site"] == "gut"
    one, two = (AutoClassifier(cv=2, n_jobs=n, prune=False).fit(X, y) for n in (1, 2))
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))
    assert X.columns[one.feature_importances_.argmax()] == "site"
    for name, outputs in one.member_predictions(X).items():
        assert (outputs.argmax(axis=1) == y).mean() > 0.95, name


def test_constant_features_give_the_class_shares():
    X, y = np.ones((40, 60)), np.arange(40) % 4 == 0
    np.testing.assert_allclose(AutoClassifier().fit(X, y).predict_proba(X)[:, 1], 0.25, atol=0.03)


@pytest.mark.parametrize("settings", [{"models": ["nett"]}, {"kind": "rna"}, {"threshold": 2}])
def test_a_bad_argument_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        AutoClassifier(**{"models": "linear"} | settings).fit(np.eye(20), np.arange(20) % 2)


@pytest.mark.parametrize("member", ["forest", "ridge"])
def test_a_very_wide_table_is_shortlisted_inside_the_folds(member):
    random = np.random.default_rng(0)
    X, noise = random.normal(size=(160, 10_500)).astype(np.float32), random.normal(size=80)
    model = AutoRegressor([member], cv=2).fit(X[:80], X[:80, 9000])
    assert model.feature_importances_.argmax() == 9000
    assert model.score(X[80:], X[80:, 9000]) > 0.3
    assert (
        AutoRegressor([member], cv=2).fit(X[:80], noise).members_.loss.iloc[0] > 0.9 * noise.var()
    )


def test_a_mostly_empty_table_gives_the_dense_tables_predictions():
    random = np.random.default_rng(0)
    X = sparse.csr_array(random.normal(size=(90, 200)) * (random.random((90, 200)) < 0.05))
    y, options = X[:, :20].sum(axis=1), {"models": ["linear", "ridge", "kernel"], "kind": "plain"}
    expected = AutoRegressor(**options).fit(X.toarray(), y).predict(X.toarray())
    np.testing.assert_allclose(AutoRegressor(**options).fit(X, y).predict(X), expected, atol=2e-3)
    for member in ("net", "forest", "brann"):
        assert AutoRegressor([member], "plain", cv=2).fit(X, y).score(X, y) > 0.2
