from dataclasses import MISSING, fields, replace

import numpy as np
import pandas as pd
import pytest

from deepshrink import run_study, simulate_microbiome
from deepshrink.panels import Grid
from deepshrink.report import tables
from deepshrink.report.page import render_page

TEN_MEGABYTES = 10_000_000
QUICK = {"models": ["linear"], "n_folds": 2, "n_repeats": 1, "n_jobs": 1, "progress": False}


def test_a_report_of_100000_features_is_small():
    X = np.random.default_rng(0).normal(size=(20, 100_000)).astype(np.float32)
    page = render_page(run_study(X, np.arange(20) % 2, **QUICK))
    assert "100,000 features" in page
    assert len(page.encode()) < TEN_MEGABYTES


def test_a_report_of_100000_samples_is_small_and_says_what_it_left_out(studies):
    study = studies["regression"]
    rows, places = np.arange(100_000) % len(study.predictions), study.sample_map
    places = replace(
        places, components=places.components.iloc[rows], features=places.features.iloc[rows]
    )
    page = render_page(replace(study, predictions=study.predictions.iloc[rows], sample_map=places))
    assert len(page.encode()) < TEN_MEGABYTES
    assert "3,000 of 100,000 samples are drawn" in page
    assert "5,000 of 100,000 rows" in page


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_parts_that_a_study_lacks_are_left_out(studies, task):
    study = studies[task]
    required = [f.name for f in fields(study) if f.default is f.default_factory is MISSING]
    bare = type(study)(**{name: getattr(study, name) for name in required})
    unused = bare.features.assign(importance=0.0, selection_frequency=0.0, stable=False)
    page = render_page(replace(bare, features=unused, panels={}))
    assert "No feature is stable" in page
    for title in ("Could it be chance?", "How do the samples lie?", "Top features", "Inside"):
        assert f">{title}" not in page


def test_one_feature_is_enough():
    x = np.random.default_rng(0).normal(size=40)
    page = render_page(run_study(pd.DataFrame({"dose": x}), x + x**2 > 0.5, **QUICK))
    assert "with 1 feature." in page
    assert "three dimensions" not in page


def test_the_default_model_describes_its_blend():
    data = simulate_microbiome(20, 30, task="regression")
    quick = QUICK | {"models": ["auto"]}
    page = render_page(run_study(data.counts, data.outcome, data.subjects, **quick))
    for part in ("Inside auto", "Prediction intervals", "Barber RF", "presence/absence"):
        assert part in page


def test_a_stable_feature_is_listed_however_unimportant(studies):
    features = studies["binary"].features
    features = features.assign(stable=features.index == features.index[-1])
    table = tables.features(replace(studies["binary"], features=features))
    assert table.rows[-1][0].text == features["feature"].iloc[-1]


def test_a_lineage_goes_by_its_last_telling_rank(studies):
    lineage = "k__Bacteria; p__Firmicutes; c__Clostridia; f__Lachnospiraceae; g__Blautia; s__"
    features = studies["binary"].features.assign(feature=lineage)
    cell = tables.features(replace(studies["binary"], features=features)).rows[0][0]
    assert cell.text == "g__Blautia; s__"
    assert cell.note.endswith("f__Lachnospiraceae")


def test_a_grid_lines_up_its_numbers():
    data = pd.DataFrame(
        {
            "Model": ["a", "b"],
            "Weight": [0.12345, np.nan],
            "Trees": [1200, 3],
            "Kept": [True, False],
        }
    )
    table = tables.from_grid(Grid("", "", data))
    cells = [[cell.text for cell in row] for row in table.rows]
    assert cells == [["a", "0.123", "1,200", "yes"], ["b", "", "3", "no"]]
    assert table.text_columns == (0, 3)
