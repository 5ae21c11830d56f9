import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

from deepshrink.study import permutation
from deepshrink.study.cohort import gather
from deepshrink.study.settings import Settings


def run(X, y, groups=None, **choices):
    settings = Settings(**choices)
    cohort = gather(X, y, groups, None, settings)
    return permutation.permutation_test([permutation.shuffle_share(cohort, settings, 0, 1)])


def test_a_smoother_equals_ridge_refitted_without_each_unit():
    random = np.random.default_rng(0)
    X, y, units = random.normal(size=(18, 30)), random.normal(size=18), np.arange(18) // 3
    gram = X @ X.T / np.mean(np.square(X).sum(axis=1))
    found = permutation._held_out_smoothers(X, units)[1] @ y
    for unit in range(6):
        test = units == unit
        ridge = KernelRidge(alpha=1, kernel="precomputed").fit(gram[~test][:, ~test], y[~test])
        np.testing.assert_allclose(found[test], ridge.predict(gram[test][:, ~test]), atol=1e-5)


def test_near_copies_give_uniform_p_values_only_under_groups():
    subjects = np.arange(60) // 3

    def p_value(seed, groups):
        random = np.random.default_rng(seed)
        X = random.normal(size=(20, 50))[subjects] + 0.2 * random.normal(size=(60, 50))
        return run(X, subjects % 2, groups, n_permutations=99, random_state=seed).p_value

    found = np.array([p_value(seed, subjects) for seed in range(100)])
    assert (found <= 0.05).mean() <= 0.1 and found.mean() == pytest.approx(0.5, abs=0.09)
    assert p_value(0, None) == 0.01


@pytest.mark.parametrize(("n_planted", "effect"), [(1, 2.0), (1000, 0.2)])
def test_it_finds_signal_in_one_feature_or_in_many(n_planted, effect):
    X, y = np.random.default_rng(0).normal(size=(80, 3000)), np.arange(80) % 2
    X[:, :n_planted] += effect * y[:, None]
    test = run(X, y)
    assert test.p_value == ((test.shuffled >= test.observed).sum() + 1) / 1000 < 0.01
    assert test.smallest_p == 0.001


def test_shares_draw_different_shuffles_of_one_statistic(monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(40, 30)), np.arange(40) % 2
    monkeypatch.setattr(permutation, "_PRODUCTS_IN_A_SHARE", 1)
    settings = Settings(n_permutations=1000)
    cohort = gather(X, y, None, None, settings)
    assert permutation.count_shares(cohort, settings) == 3
    shares = [permutation.shuffle_share(cohort, settings, k, 3) for k in range(3)]
    assert len({share.statistics[0].tobytes() for share in shares}) == 1
    test = permutation.permutation_test(shares)
    assert test.n_permutations == len(np.unique(test.shuffled)) == 1000
    assert test.p_value == pytest.approx(run(X, y).p_value, abs=0.07)


def test_six_subjects_cannot_give_a_small_p():
    subjects = np.arange(60) // 10
    X = np.random.default_rng(0).normal(size=(60, 20)) + 5 * (subjects % 2)[:, None]
    test = run(X, subjects % 2, subjects)
    assert test.p_value == test.smallest_p == pytest.approx(2 / 20, abs=0.03)


def test_subjects_who_all_differ_in_size_are_cut_to_one_size():
    subjects = np.repeat(np.arange(14), np.arange(2, 16))
    X = np.random.default_rng(0).normal(size=(len(subjects), 20)) + (subjects % 2)[:, None]
    test = run(X, subjects % 2, subjects)
    assert test.p_value < 0.01 and "smallest size, 2" in test.scheme
