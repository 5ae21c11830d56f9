import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from deepshrink import ElasticNetRegressor, InputError, Splitter
from deepshrink.splits import SCHEMES, inner_splits


@pytest.mark.parametrize("scheme", SCHEMES)
@given(sizes=st.lists(st.integers(1, 12), min_size=6, max_size=25), seed=st.integers(0, 99))
def test_no_group_is_on_both_sides_and_no_row_is_tested_twice(scheme, sizes, seed):
    random = np.random.default_rng(seed)
    groups = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    y, time = random.integers(3, size=len(groups)), random.permutation(len(groups)) // 2
    for repeat in Splitter(scheme, 3, 2, random_state=seed).repeats(y, groups, time):
        tested = np.concatenate([test for _, test in repeat])
        assert len(set(tested)) == len(tested)
        assert scheme in ("holdout", "forward") or len(tested) == len(y)
        for train, test in repeat:
            assert len(train) and len(test)
            assert not set(groups[train]) & set(groups[test])
            assert scheme != "forward" or time[train].max() < time[test].min()


@given(counts=st.lists(st.integers(2, 40), min_size=2, max_size=5), n_folds=st.integers(2, 4))
def test_every_fold_gets_its_share_of_every_class(counts, n_folds):
    y = np.repeat(np.arange(len(counts)), counts)
    for train, test in Splitter(n_folds=n_folds).split(None, y):
        assert (
            np.abs(np.bincount(y[test], minlength=len(counts)) - np.divide(counts, n_folds)).max()
            <= 1
        )
        assert len(set(y[train])) == len(counts)


@pytest.mark.parametrize("groups", [None, np.arange(200) // 2])
def test_the_papers_holdout_is_thirty_different_stratified_splits(groups):
    y = np.arange(200) >= 150
    tests = [test for _, test in Splitter("holdout", n_repeats=30).split(None, y, groups)]
    assert len({tuple(test) for test in tests}) == 30
    assert all(abs(len(test) - 60) <= 2 and abs(y[test].sum() - 15) <= 1 for test in tests)


def test_too_few_groups_names_the_mend_but_inner_folds_adapt():
    y, groups = np.arange(12) % 2, np.arange(12) % 3
    with pytest.raises(InputError, match=r"Too few groups.*--folds 3"):
        Splitter().repeats(y, groups)
    assert len(inner_splits(None, y, groups, 0)) == 3


def test_it_serves_as_scikit_learns_cv():
    X = np.random.default_rng(0).normal(size=(40, 3))
    scores = cross_val_score(ElasticNetRegressor(), X, X[:, 0], cv=Splitter(n_folds=4, n_repeats=2))
    assert len(scores) == 8 and scores.min() > 0.99


def test_metadata_routing_brings_groups_to_the_outer_and_the_inner_folds():
    seen = []

    class Watched(Splitter):
        def split(self, X, y=None, groups=None):
            seen.append(None if groups is None else len(groups))
            return super().split(X, y, groups)

    X, groups = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) // 2
    model = make_pipeline(StandardScaler(), ElasticNetRegressor(cv=Watched()))
    with config_context(enable_metadata_routing=True):
        cross_val_score(model, X, X[:, 0], cv=Watched(n_folds=2), params={"groups": groups})
    assert seen == [40, 20, 20]
