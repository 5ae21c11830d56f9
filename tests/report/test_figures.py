import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from deepshrink import InputError
from deepshrink.report import figures
from deepshrink.report.figures.plotting import known_as, plain

FOR_CLASSES = ["roc", "precision_recall", "calibration", "confusion"]
FOR_NUMBERS = ["predicted", "residuals"]
FOR_ALL = ["models", "permutations", "importance", "stability", "top_k", "scatter", "scatter_3d"]


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_figures_are_valid_plotly_and_show_themselves(studies, task):
    study = studies[task]
    names = FOR_ALL + (FOR_NUMBERS if task == "regression" else FOR_CLASSES)
    names += ["covariates", "groups"] if task == "binary" else []
    for figure in [*(getattr(figures, name)(study) for name in names), *figures.inside(study)]:
        assert len(figure.data)
        assert len(figure.plot.data) == len(figure.traces)
        bundle = json.dumps(figure._repr_mimebundle_(), allow_nan=False)
        assert "application/vnd.plotly.v1+json" in bundle
        assert "<img" not in bundle


def test_a_figure_that_the_study_lacks_says_what_it_needs(studies):
    with pytest.raises(InputError, match="needs an outcome of classes"):
        figures.roc(studies["regression"])
    with pytest.raises(InputError, match="needs a numeric outcome"):
        figures.residuals(studies["binary"])
    with pytest.raises(InputError, match="leave-one-group-out"):
        figures.groups(studies["multiclass"])
    with pytest.raises(InputError, match="cannot be plotted on 'PC9'"):
        figures.scatter(studies["binary"], "PC9")
    with pytest.raises(InputError, match="linear"):
        figures.inside(studies["binary"], "net")


def test_crosses_mark_exactly_the_wrong_predictions(studies):
    study = studies["multiclass"]
    feature = study.sample_map.features.columns[1]
    traces = figures.scatter(study, y=feature).plot.data
    crosses = [t for t in traces if t.marker.symbol == "x" and t.customdata]
    wrong = (study.predictions["observed"] != study.predictions["predicted"]).to_numpy()
    assert wrong.any()
    np.testing.assert_allclose(
        sorted(y for trace in crosses for y in trace.y),
        sorted(study.sample_map.features[feature][wrong]),
        rtol=1e-5,
    )


def test_the_confusion_matrix_has_observed_classes_in_columns(studies):
    study = studies["multiclass"]
    figure = figures.confusion(study)
    truth = pd.crosstab(study.predictions["predicted"], study.predictions["observed"])
    order = figure.data["predicted"]
    expected = truth.reindex(index=order, columns=order, fill_value=0)
    np.testing.assert_array_equal(figure.plot.data[0].text, expected)
    assert figure.plot.layout.xaxis.title.text == "Observed"


def test_values_outside_their_interval_are_marked(studies):
    table = studies["regression"].predictions
    table = table.assign(low=table["predicted"] - 2, high=table["predicted"] + 2)
    *_, outside = figures.intervals(replace(studies["regression"], predictions=table)).plot.data
    missed = table["observed"][(table["observed"] - table["predicted"]).abs() > 2]
    assert sorted(outside.y) == pytest.approx(sorted(missed))


@pytest.mark.parametrize(
    ("name", "annotation", "shown"),
    [
        ("6edca9" + "0" * 26, "k__Bacteria; g__Blautia; s__obeum", "Blautia (6edca9)"),
        ("Otu0007", "k__Bacteria; f__Lachnospiraceae; g__; s__", "Lachnospiraceae (Otu0007)"),
        ("ACGT" * 60, "Bacteria; Firmicutes; Dorea", "Dorea (ACGTAC)"),
        ("ENSG00000141510.9", "17; TP53; protein_coding", "TP53 (ENSG00000141510.9)"),
        ("ENSG00000141510.9", "17; 7661779; +", "ENSG00000141510.9"),
        ("TP53", "tumour protein", "TP53"),
    ],
)
def test_a_code_goes_by_its_taxon_or_gene(name, annotation, shown):
    assert known_as(name, annotation) == shown


def test_numbers_are_cut_to_seven_digits_as_python_would_cut_them():
    values = np.random.default_rng(0).normal(size=2000) * 10.0 ** np.arange(-10, 15).repeat(80)
    assert plain(values) == [float(f"{value:.7g}") for value in values]
    assert plain([np.array([0, np.nan, -np.inf]), 1 / 3]) == [[0, None, None], 0.3333333]
