"""A result in plain words."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from deepshrink.study.intervals import Estimate
from deepshrink.study.result import CHOICE, Result

METRIC_NAMES = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "brier": "Brier score",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "Mean absolute error",
    "skill": "Skill",
}
CHANCE = {"auc": 0.5, "r2": 0.0, "skill": 0.0}
INPUTS = {"covariates": "Covariates alone", "features": "Features alone", "both": "Both"}
LEVEL = 0.05
_MOST_NAMES = 5
_KINDS = {
    "counts": "The table holds counts, so each sample was taken relative to its own total.",
    "proportions": "The table holds proportions, so they were treated as parts of a whole.",
    "other": "The table was not taken for counts or proportions.",
}


@dataclass(frozen=True)
class Verdict:
    """`signal` is whether the features predict; `cautions` are reasons not to stop there."""

    signal: Literal["found", "unclear", "none"]
    claim: str
    evidence: str
    cautions: list[str]
    echoes_covariates: bool = False


def number(value: float, unlike: float | None = None) -> str:
    """Two decimals or two digits, and more where it would else pass for the bound `unlike`."""
    size = abs(value)
    if size >= 1e9:
        text = f"{value:.3g}"
    elif size >= 100:
        text = f"{value:,.0f}"
    else:
        text = f"{value:#.2g}" if 1e-12 < size < 0.1 else f"{value:z.2f}"
        if float(text) == unlike != value:
            text = f"{value:.4g}"
    return text.replace("-", "−")


def on_scale(value: float, metric: str) -> str:
    """A score. Those without a unit have two decimals however small they are."""
    if metric in ("rmse", "mae") or abs(value) >= 0.1:
        return number(value)
    return f"{value:z.2f}".replace("-", "−")


def bounds(estimate: Estimate, metric: str, chance: float | None = None) -> str:
    """A low end that clears `chance` is never rounded onto it."""
    low = on_scale(estimate.low, metric)
    if chance is not None and estimate.low > chance and low == on_scale(chance, metric):
        low = number(estimate.low, unlike=chance)
    return f"{low} to {on_scale(estimate.high, metric)}"


def with_interval(estimate: Estimate, metric: str, chance: float | None = None) -> str:
    return f"{on_scale(estimate.mean, metric)} (95% interval {bounds(estimate, metric, chance)})"


def p_text(p_value: float) -> str:
    text = f"{p_value:.2g}"
    return f"{p_value:.4g}" if float(text) == LEVEL else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def joined(names: Iterable[str], most: int = _MOST_NAMES) -> str:
    names = list(names)
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def main_metric(result: Result) -> str:
    """The score that the verdict both quotes and rests on."""
    if result.class_counts:
        return "auc"
    # In time order the mean of all samples is not a guess that anyone could have made.
    in_time = result.splitter.scheme == "forward"
    return "skill" if in_time or "r2" not in result.scores[result.headline] else "r2"


def verdict(result: Result) -> str:
    found = judge(result)
    return " ".join([found.claim, found.evidence, *found.cautions])


def judge(result: Result) -> Verdict:
    """A signal is claimed only where the interval, and the test if there is one, both show it."""
    metric, test, outcome = main_metric(result), result.permutation, result.outcome_name
    score = result.scores[result.headline].get(metric)
    clears = score is not None and score.low > CHANCE[metric]
    passes = clears if test is None else test.p_value < LEVEL
    predict = f"predict {outcome} better than {_rival(result)}"
    evidence, cautions = _evidence(result, metric, score), _cautions(result)
    rivals = result.covariates
    echoed = joined(rivals.names) if rivals and rivals.may_echo else ""
    if clears and passes:
        claim = f"The features {predict}"
        if echoed:
            claim += f", but add nothing detectable to {echoed}."
            return Verdict("found", claim, evidence, cautions, echoes_covariates=True)
        return Verdict("found", f"{claim}.", evidence, cautions)
    if not clears and not passes:
        return Verdict("none", f"The features were not shown to {predict}.", evidence, cautions)
    claim = f"It is unclear whether the features {predict}."
    evidence += f" {_disagreement(result, clears)}"
    if echoed:
        evidence += f" The features add nothing detectable to {echoed}."
    return Verdict("unclear", claim, evidence, cautions)


def _rival(result: Result) -> str:
    if result.class_counts:
        return "chance"
    return "repeating the last value" if result.settings.n_lags else "guessing the mean"


def _evidence(result: Result, metric: str, score: Estimate | None) -> str:
    chance = CHANCE[metric]
    if score is None:
        text = "The test samples all had one outcome, so there is no score."
    else:
        text = (
            f"On held-out samples, {'skill' if metric == 'skill' else METRIC_NAMES[metric]} is "
            f"{with_interval(score, metric, chance)}, where {_rival(result)} gives {chance:g}."
        )
    if result.permutation is None:
        return f"{text} No permutation test was run."
    return f"{text} The permutation test gives p = {p_text(result.permutation.p_value)}."


def _disagreement(result: Result, clears: bool) -> str:
    if not clears:
        return (
            f"So the test finds a link with {result.outcome_name}, but the interval does not show "
            "that this model can use it."
        )
    if result.permutation and result.permutation.smallest_p >= LEVEL:
        return (
            "The interval suggests a signal, but with so few ways to shuffle the outcome, or so "
            f"few shuffles, p could not fall below {p_text(result.permutation.smallest_p)}."
        )
    return (
        "The interval suggests a signal, but the test does not confirm it. Either the score is "
        "luck, or the signal is of a kind that the test's simpler model misses."
    )


def _cautions(result: Result) -> list[str]:
    cautions = []
    if columns := [giveaway.column for giveaway in result.giveaways]:
        one = len(columns) == 1
        cautions.append(
            f"The column {columns[0]} alone all but gives the outcome away. Check that it is not "
            "a copy or a consequence of it."
            if one
            else f"The columns {joined(columns)} each all but give the outcome away. Check that "
            "they are not copies or consequences of it."
        )
    if failed := dict.fromkeys(failure.model for failure in result.failures):
        cautions.append(
            f"{counted(len(result.failures), 'fit')} of {joined(failed)} failed. A split that "
            "failed is scored as a guess without features."
        )
    return cautions


def data_sentences(result: Result) -> list[str]:
    groups = f" in {result.n_groups:,} groups" if result.n_groups else ""
    sentences = [
        f"{result.n_samples:,} samples{groups}, with {counted(result.n_features, 'feature')}."
    ]
    if result.class_counts:
        counts = ", ".join(f"{name} ({count:,})" for name, count in result.class_counts.items())
        sentences.append(f"Classes: {counts}.")
    if result.task == "binary" and not any("positive class" in note for note in result.notes):
        sentences.append(f"The positive class is {list(result.class_counts)[1]}.")
    return [*sentences, f"{_KINDS[result.kind]} To change that, use --kind."]


def design(result: Result) -> str:
    splitter = result.splitter
    times = "" if splitter.n_repeats == 1 else f", repeated {splitter.n_repeats} times"
    return {
        "kfold": f"stratified {splitter.n_folds}-fold cross-validation{times}",
        "holdout": f"holding out {splitter.test_size:.0%} of the samples{times}",
        "leave-one-group-out": "leaving out one group at a time",
        "forward": "testing each period on a model of the earlier ones",
    }[splitter.scheme]


def design_sentence(result: Result) -> str:
    groups = " No group was on both sides of a split." if result.n_groups else ""
    return f"Scores come from {design(result)}.{groups} All tuning used the training samples alone."


def saved_sentence(result: Result) -> str:
    name = result.model_name
    sentence = f"The saved model is {name} ({result.titles[name]}), refitted on all samples."
    if result.headline == CHOICE:
        sentence += (
            f" It was chosen from {result.n_compared} models, so the score to quote is that of "
            f"{CHOICE}, which makes the choice anew inside each split."
        )
    elif result.n_compared > 1:
        sentence += f" It scored best of {result.n_compared}, so its score is a little optimistic."
    if result.covariates:
        sentence += " It uses the features alone, so new samples need no covariates."
    if result.panel_features is not None:
        sentence += f" It needs only {counted(len(result.panel_features), 'feature')}."
    return sentence


def ties_sentence(result: Result) -> str:
    tied = [name for name in result.tied if name != CHOICE]
    ahead = [name for name, gap in result.differences.items() if gap.mean > 0]
    better = [name for name in ahead if name not in (*tied, CHOICE)]
    sentences = [f"It was beaten by {joined(better, 12)}."] if better else []
    if tied:
        sentences.append(f"These samples cannot tell it apart from {joined(tied, 12)}.")
    elif result.differences and not better:
        sentences.append("It beat every other model.")
    return " ".join(sentences)


def permutation_sentences(result: Result) -> list[str]:
    if (test := result.permutation) is None:
        return []
    return [
        f"The outcome was shuffled {counted(test.n_permutations, 'time')}, which breaks any link "
        f"with the features: {test.scheme}. The same procedure was run on the real outcome and "
        f"on every shuffled one: {test.procedure}.",
        f"Chance alone would do as well as the real outcome with probability p = "
        f"{p_text(test.p_value)}. The smallest p that this test could give is "
        f"{p_text(test.smallest_p)}. A small p says that there is a link, not that it is strong "
        "or that it is a cause.",
    ]


def covariate_sentences(result: Result) -> list[str]:
    if (comparison := result.covariates) is None:
        return []
    names = joined(comparison.names)
    gains = [
        f"{'skill' if metric == 'skill' else METRIC_NAMES[metric]} by "
        f"{with_interval(gain, metric, 0.0)}"
        for metric, gain in sorted(comparison.gains.items(), key=lambda pair: pair[0] != "skill")
    ]
    evidence = f" Adding them changes {joined(gains)}. The answer rests on skill." * bool(gains)
    if comparison.features_add:
        return [f"The features add to what {names} can predict.{evidence}"]
    if not comparison.may_echo:
        return [
            f"Nothing is predicted by {names} alone, so the features' score is no echo of that.",
            f"The features' gain over {names} is too uncertain to confirm.{evidence}",
        ]
    return [
        f"The features add nothing detectable to {names}.{evidence}",
        f"Whatever they predict alone may only be an echo of {names}. A gain within that interval "
        "is not ruled out, but more samples would be needed to show it.",
    ]


def stable_sentence(result: Result) -> str:
    count, rule = int(result.features["stable"].sum()), result.stability
    found = {0: "No feature is", 1: "One feature is"}.get(count, f"{count} features are")
    return (
        f"{found} stable, which means chosen by an elastic net in at least {rule.threshold:.0%} "
        f"of {rule.n_halves} half-samples. The expected number of unrelated features that pass "
        f"this rule is at most {result.false_bound:.2g}."
    )


def coverage_sentence(result: Result) -> str:
    if result.coverage is None:
        return ""
    what = "set of likely classes" if result.class_counts else "interval"
    return (
        f"Each prediction comes with a 90% {what}, which held the truth for "
        f"{result.coverage:.0%} of the held-out samples."
    )
