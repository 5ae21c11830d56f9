import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from deepshrink import CLR, InputError, LagWindow, ZeroReplacer, simulate_microbiome
from deepshrink.preprocessing.columns import split_columns
from deepshrink.preprocessing.kinds import recognise_kind
from deepshrink.preprocessing.preparation import fit_preparation

COUNTS = simulate_microbiome(20, 200).counts
RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (COUNTS, "counts"),
        (COUNTS.assign(bmi=RANDOM.normal(25, 3, 40)), "counts"),
        (COUNTS.div(COUNTS.sum(axis=1), axis=0), "proportions"),
        (100 * COUNTS.div(COUNTS.sum(axis=1), axis=0).iloc[:, :150], "proportions"),
        (1e6 * COUNTS.div(COUNTS.sum(axis=1), axis=0), "proportions"),
        (np.log1p(COUNTS), "other"),
        (RANDOM.normal(8, 1, (40, 5000)), "other"),
        (RANDOM.integers(0, 3, (40, 200)), "other"),
        (RANDOM.beta(0.5, 0.5, (40, 200)), "other"),
        (RANDOM.normal(size=(40, 200)), "other"),
    ],
)
def test_the_kind_is_recognised(table, kind):
    assert recognise_kind(split_columns(table).numbers) == kind


@pytest.mark.parametrize("view", ["numbers", "trees"])
def test_depth_and_sparse_storage_change_nothing(view):
    for_trees = view == "trees"
    preparation = fit_preparation(split_columns(COUNTS), "counts", view)
    expected = preparation(split_columns(COUNTS))
    np.testing.assert_allclose(preparation(split_columns(7 * COUNTS)), expected, atol=1e-5)
    stored = split_columns(sparse.csr_array(COUNTS.to_numpy()))
    again = fit_preparation(stored, "counts", view)(stored)
    assert sparse.issparse(again) == for_trees
    np.testing.assert_allclose(again.toarray() if for_trees else again, expected, atol=1e-5)


def test_a_named_zero_method_gives_the_papers_pipeline():
    columns, common = split_columns(COUNTS), COUNTS.loc[:, (COUNTS > 0).sum() >= 3]
    expected = CLR().fit_transform(ZeroReplacer("gbm").fit(common).transform(common))
    prepared = fit_preparation(columns, "counts", zeros="gbm")(columns)
    np.testing.assert_allclose(prepared, expected, atol=1e-5)


def test_text_becomes_indicators_of_the_training_levels_and_ids_yield_none():
    train = pd.DataFrame({"id": list("abcd"), "sex": ["F", "f ", "M", "m"], "age": [1, 2, 3, 4]})
    new = pd.DataFrame({"id": list("abz"), "sex": ["M", None, "x"], "age": [5, np.nan, 7]})
    columns = split_columns(train)
    preparation = fit_preparation(columns, "other")
    assert preparation.output_names(columns.names).tolist() == ["age", "sex = f", "sex = m"]
    expected = [[5, 0, 1], [np.nan, 0, 0], [7, 0, 0]]
    np.testing.assert_array_equal(preparation(split_columns(new, columns.is_text)), expected)


def test_an_infinite_value_is_refused_by_its_column():
    with pytest.raises(InputError, match=r"infinite.*'b'"):
        split_columns(pd.DataFrame({"a": [1.0, 2], "b": [np.inf, 2]}))


def test_lag_windows_match_shifted_frames():
    series = pd.DataFrame(RANDOM.normal(size=(9, 2)), columns=["open", "close"])
    window = LagWindow(3).set_output(transform="pandas")
    expected = pd.concat([series.shift(k).add_suffix(f" (t-{k})") for k in (1, 2, 3)], axis=1)
    pd.testing.assert_frame_equal(window.fit_transform(series), expected)
    differences = LagWindow(2, differences=True).fit_transform(series)
    np.testing.assert_allclose(differences[:, 2:], series.shift(2) - series.shift(1))


def test_whole_clinical_readings_are_not_counts():
    random = np.random.default_rng(0)
    means = np.array([250, 300, 600, 130, 80, 30, 12, 13, 1, 0.3, 0.4, 1, 2])
    assert recognise_kind(random.poisson(means * random.gamma(12, 1 / 12, (150, 13)))) == "other"
    assert recognise_kind(random.poisson(means * random.gamma(1, 1, (150, 13)))) == "counts"
