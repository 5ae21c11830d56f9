from dataclasses import replace

import numpy as np
import pytest

from deepshrink.report import words
from deepshrink.report.methods import REFERENCES, methods_paragraph, references
from deepshrink.study.intervals import Estimate
from deepshrink.study.result import (
    CHOICE,
    CovariateComparison,
    Failure,
    Giveaway,
    PermutationTest,
)


@pytest.fixture
def study_with(studies):
    def study_with(low, p_value=None, smallest_p=0.005, task="binary", **changes):
        study = studies[task]
        score = {words.main_metric(study): Estimate(0.7, low, 0.9)}
        test = p_value and PermutationTest(p_value, 199, smallest_p, "a", "b", 1.0, np.zeros(199))
        scores = study.scores | {"linear": study.scores["linear"] | score}
        plain = {"outcome_name": "y", "giveaways": [], "scores": scores, "permutation": test}
        return replace(study, **plain | changes)

    return study_with


@pytest.mark.parametrize(
    ("low", "p_value", "smallest_p", "signal", "said"),
    [
        (0.6, 0.005, 0.005, "found", "The features predict y better than chance."),
        (0.6, None, None, "found", "No permutation test was run."),
        (0.4, 0.3, 0.005, "none", "were not shown to predict"),
        (0.4, None, None, "none", "were not shown to predict"),
        (0.5, None, None, "none", "were not shown to predict"),
        (0.6, 0.3, 0.005, "unclear", "the test does not confirm it"),
        (0.6, 0.05, 0.005, "unclear", "the test does not confirm it"),
        (0.6, 0.1, 0.1, "unclear", "p could not fall below 0.1"),
        (0.4, 0.01, 0.005, "unclear", "the interval does not show"),
    ],
)
def test_a_signal_needs_both_the_interval_and_the_test(
    study_with, low, p_value, smallest_p, signal, said
):
    study = study_with(low, p_value, smallest_p)
    assert words.judge(study).signal == signal
    assert said in words.verdict(study)
    assert words.verdict(study).startswith("The features predict") == (signal == "found")


@pytest.mark.parametrize(("low", "signal"), [(0.1, "found"), (-0.1, "none")])
def test_a_regression_verdict_rests_on_the_score_that_it_quotes(study_with, low, signal):
    verdict = words.judge(study_with(low, task="regression"))
    assert verdict.signal == signal
    assert "R² is 0.70" in verdict.evidence


def test_rounding_never_contradicts_the_verdict(study_with):
    text = words.verdict(study_with(0.503, 0.04975))
    assert "0.503 to 0.90" in text
    assert "p = 0.04975" in text
    assert "0.0030 to" in words.verdict(study_with(0.003, task="regression"))


def test_the_verdict_quotes_the_choice_and_not_its_winner(study_with):
    study = study_with(0.6)
    study = replace(study, scores=study.scores | {CHOICE: {"auc": Estimate(0.6, 0.45, 0.8)}})
    assert words.judge(study).signal == "none"


def test_the_verdict_names_what_undermines_it(study_with):
    study = study_with(
        0.6,
        0.005,
        covariates=CovariateComparison(["age", "batch"], {}, {}, features_add=False),
        giveaways=[Giveaway("diagnosis", "feature", 1.0)],
        failures=[Failure("net", "fold 1", "no memory")],
    )
    for part in ("add nothing detectable to age and batch", "column diagnosis", "1 fit of net"):
        assert part in words.verdict(study)


def test_covariates_that_predict_nothing_cast_no_doubt(study_with):
    alone = {"covariates": {"skill": Estimate(-0.01, -0.1, 0.1)}}
    study = study_with(0.6, 0.005, covariates=CovariateComparison(["age"], alone, {}, False))
    assert "age" not in words.judge(study).claim
    assert "Nothing is predicted by age" in words.covariate_sentences(study)[0]


def test_a_baseline_that_wins_is_named(study_with):
    gaps = {"forest": Estimate(0.2, 0.1, 0.3), "net": Estimate(0.1, -0.1, 0.3)}
    sentence = words.ties_sentence(study_with(0.6, differences=gaps, tied=["net"]))
    assert sentence == "It was beaten by forest. These samples cannot tell it apart from net."


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0.00"), (0.00123, "0.0012"), (-0.5, "−0.50"), (12345.6, "12,346"), (3e12, "3e+12")],
)
def test_numbers(value, text):
    assert words.number(value) == text


def test_methods_cite_what_was_used_and_nothing_else(study_with):
    paragraph = methods_paragraph(study_with(0.6, 0.005))
    for part in (
        "48 samples from 4 groups",
        "one group at a time",
        "199 permutations",
        "seed 0",
        "numpy",
    ):
        assert part in paragraph
    assert REFERENCES["Phipson and Smyth, 2010"] in references(paragraph)
    cited = references(methods_paragraph(study_with(0.6, kind="other")))
    assert [text.split()[0] for text in cited] == ["Nadeau", "Shah", "Tibshirani", "Zou"]
