import numpy as np
import pandas as pd
import pytest

from deepshrink import InputError, read_table
from deepshrink.io.outcome import match_outcome, read_groups, read_outcome
from deepshrink.io.overview import overview
from deepshrink.io.times import read_times


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        (["case", "control"], ["control", "case"]),
        (["Healthy", "Cirrhosis"], ["Healthy", "Cirrhosis"]),
        (["responder", "non-responder"], ["non-responder", "responder"]),
        (["tumor", "wild"], ["wild", "tumor"]),
        (["+", "-"], ["-", "+"]),
        (["ND", "HFD"], ["HFD", "ND"]),
        (["none", "drug"], ["none", "drug"]),
        ([True, False], ["False", "True"]),
        ([1.0, -1.0, np.nan], ["-1", "1"]),
        (["1", "1.0", "0"], ["0", "1"]),
        ([10, 0, 5] * 2, ["0", "5", "10"]),
        (["T10", "T2", "T1"], ["T1", "T2", "T10"]),
        (["1", "2", "3a", "3b"] * 3, ["1", "2", "3a", "3b"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["yes", "Yes ", "YES.", "no", "Missing: Not provided", None, "n/a"], ["no", "yes"]),
        (pd.Categorical([0.5, 1.5, 2.5]), ["0.5", "1.5", "2.5"]),
        ([0.5, 1, 2] * 3, []),
        (list(range(11)) * 5, []),
        (["1,5", "2,25", "Not applicable", "3"], []),
        ([f"{number}.5 kg" for number in range(12)], []),
    ],
)
def test_classes_and_their_order(values, classes):
    target = read_outcome(values)
    assert target.classes == classes
    assert target.task == {0: "regression", 2: "binary"}.get(len(classes), "multiclass")
    assert len(target.y) == target.known.sum()


YIELDS = np.random.default_rng(0).normal(6, 2.7, 100).tolist()  # from -0.3 to 11.4


@pytest.mark.parametrize(
    ("values", "code"),
    [
        *(([*YIELDS, code], code) for code in (-99, -999, -9999, 999, 9999)),
        (YIELDS + [-9] * 5, -9),
        ([*YIELDS, -999, 9999], -999),
        ([*range(18, 40), -9], -9),
        ([*range(0, 5000, 100), -9, -9], -9),
    ],
)
def test_a_code_for_missing_is_refused(values, code):
    for read in read_outcome, lambda values: match_outcome(values, []):
        with pytest.raises(InputError, match=rf"is {code} in .* Empty those cells"):
            read(values)


@pytest.mark.parametrize(
    "values",
    [
        [*np.linspace(-4, 4, 50), -9],
        [*range(-12, 12), -9, -9],
        [*range(0, 400, 10), 999],
        [*range(0, 50_000, 1000), 999, 999, 9999],
        [*YIELDS, 999.01],
    ],
)
def test_a_real_value_is_not_taken_for_a_code(values):
    np.testing.assert_allclose(read_outcome(values).y, values)
    np.testing.assert_allclose(match_outcome(values, [])[0], values)


def test_a_class_is_not_taken_for_a_code():
    assert read_outcome([1, 2, 999] * 9).classes == ["1", "2", "999"]
    assert match_outcome([1, 2, 999] * 9, ["1", "2", "999"])[0].tolist() == [0, 1, 2] * 9


def test_task_and_positive_override():
    assert read_outcome([0, 1, 5] * 2, "regression").y.tolist() == [0, 1, 5] * 2
    assert read_outcome([0.5, 1, 2], "classification").classes == ["0.5", "1", "2"]
    assert read_outcome(["case", "control"], positive="CONTROL").y.tolist() == [0, 1]
    assert read_outcome([0, 1], positive=0.0).classes == ["1", "0"]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["a", "a", "NA"], {}, "single class"),
        (["case", "Case "], {}, "single class"),
        ([2.5, 2.5], {"task": "regression"}, "single class or value"),
        ([None, np.nan], {}, "only missing"),
        (["a", "b"], {"task": "regression"}, "needs numbers"),
        (["a", "b"], {"positive": "c"}, "not a class"),
        (["a", "b", "c"], {"positive": "c"}, "two classes"),
        ([f"S{number}" for number in range(30)], {}, "30 classes in 30 samples"),
        (["1,200", "7", "35"], {}, "--decimal"),
        (np.ones((3, 2)), {}, "one value for each sample"),
    ],
)
def test_an_unusable_outcome(values, options, message):
    with pytest.raises(InputError, match=message):
        read_outcome(values, **options)


def test_a_new_cohort_keeps_the_models_classes():
    assert match_outcome([1.0, np.nan, "1"], ["0", "1"])[0].tolist() == [1, 1]
    assert match_outcome(["2,5", ""], [])[0].tolist() == [2.5]
    with pytest.raises(InputError, match=r"'adenoma'.*knows only"):
        match_outcome(["case", "adenoma"], ["control", "case"])


def test_groups():
    codes, known = read_groups(["12", "12.0", "012", "not provided", "1.10", "1.1"])
    assert codes.tolist() == [0, 0, 1, -1, 2, 3]
    assert known.tolist() == [True, True, True, False, True, True]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y"),
        *("%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"),
    ],
)
def test_dates_sort_in_time_order(spelling):
    days = np.random.default_rng(0).permutation(900)[:60]
    dates = pd.Timestamp("1999-01-01") + pd.to_timedelta(days, "D")
    times = read_times([*dates.strftime(spelling), "NA"])
    np.testing.assert_array_equal(np.argsort(times[:-1]), np.argsort(days))
    assert np.isnan(times[-1])
    np.testing.assert_array_equal(np.diff(read_times(pd.Series(dates))), np.diff(days))


def test_dates_that_could_go_either_way():
    assert np.diff(read_times(["01/02/2024", "01/03/2024"])) > 0
    assert np.diff(read_times(["01.02.2024", "02.01.2024"])) < 0
    for dates, message in (
        (["01/02/2024", "02/01/2024"], "order of the samples depends"),
        (["13/01/2024", "01/13/2024"], "day first, but"),
        (["2024-01-01", "soon"], "'soon' cannot be read"),
        (["March", "April"], "cannot be read"),
    ):
        with pytest.raises(InputError, match=message):
            read_times(dates)


def test_the_overview_shows_every_decision(made):
    paths = made / "made_ids_numeric.csv", made / "made_ids_numeric.meta.tsv"
    table = read_table(*paths, target="status")
    text = overview(table, read_outcome(table.column("status")))
    for words in (
        "7 samples by 3 features",
        "'control' 3, 'case' 2",
        "lacks: '10317.00001'",
        "'control' and 'Control ' are one label",
        "'10317.000001', '1E5'",
        "The positive class is 'case'",
        "Fewer than 5 samples",
    ):
        assert words in text
