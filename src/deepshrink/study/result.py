"""Everything that a study found, as plain data. The report and the files are drawn from it.

Intervals are 95%. "Skill" is the share of the squared error of the guess without features
(`dummy`, or `last-value` with lags) that a model removes: 0 is chance and 1 is perfect.
"""

from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from deepshrink.panels import Panel
from deepshrink.splits import Splitter
from deepshrink.study.confusion import ConfusionStatistics
from deepshrink.study.description import Description
from deepshrink.study.environment import versions
from deepshrink.study.giveaways import Giveaway
from deepshrink.study.intervals import Estimate
from deepshrink.study.model import TableModel
from deepshrink.study.permutation import PermutationTest
from deepshrink.study.series_model import SeriesModel
from deepshrink.study.settings import Settings

CHOICE = "best-of-named"

Scores = dict[str, Estimate]  # by metric; one that is undefined for the data is absent


@dataclass(frozen=True)
class CovariateComparison:
    """Do the features add to the covariates? The saved model uses the features alone."""

    names: list[str]
    scores: dict[str, Scores]  # of "covariates", "features" and "both"
    gains: Scores  # paired: both less covariates, for "skill" and for "auc" or "r2"
    features_add: bool  # the verdict, from the interval of the gain in skill

    @property
    def may_echo(self) -> bool:
        """Whether the covariates could account for what the features predict."""
        alone = self.scores.get("covariates", {}).get("skill")
        return not self.features_add and (alone is None or alone.mean > 0)


@dataclass(frozen=True)
class Failure:
    """A model that raised an error. In that split it is scored as the guess without features."""

    model: str
    where: str  # such as "repeat 1, fold 3" or "all samples"
    message: str


@dataclass(frozen=True)
class StabilityRule:
    """A feature is stable if an elastic net takes it among its first `n_selected` in at
    least `threshold` of `n_halves` complementary half-samples of whole groups."""

    threshold: float = 0.6
    n_halves: int = 50
    n_selected: int = 0


@dataclass(frozen=True)
class SampleMap:
    """Coordinates for scatter plots. Both tables have the rows of `Result.predictions`."""

    components: pd.DataFrame  # PC1, PC2, PC3; fewer where the table has fewer dimensions
    explained: list[float]  # each component's share of the variance
    features: pd.DataFrame  # up to 10 numeric features, best first, by name
    scale: str  # of `features`: "centred log-ratio" or "value"


@dataclass(frozen=True)
class Result:
    """
    Attributes
    ----------
    class_counts
        Empty in regression. Of two classes, the second is the positive one.
    scores, titles
        By model: those named, the baselines, then `members`, and `CHOICE` if several were named.
    model_name, n_compared
        The saved model, and how many named models it was chosen from.
    predictions
        Out-of-fold, of the `headline` model: sample, observed, predicted, then prob_<class> and,
        where the model gives them, set (classes joined by " | ") or low and high, at 90%.
    roc
        class, false_positive_rate, sensitivity. Of two classes, only the positive one.
    features
        Best first: feature; importance (the saved model's, summing to 1); direction;
        selection_frequency; stable; held_out_importance (the skill lost when it is shuffled among
        held-out rows; NaN where it was not tried); partners (the features most correlated with
        it, as "name (0.93); name (-0.85)", for the top rows); annotation (such as a lineage).
        Text is "" where there is none.
    false_bound
        On the expected number of stable features that carry no signal.
    permutation
        None where it was switched off or the design allows none; `notes` then says which.
    tied
        The other models in `scores` that cannot be told apart from the saved one.
    differences
        Each other model's skill less the saved model's, with a paired interval.
    members
        The keys of `scores` that are members of `auto`, scored from its own fits.
    wins
        Where several were named: in how many splits the inner folds chose each.
    precision_recall
        class, recall, precision; for the classes of `roc`.
    calibration
        class, predicted (a bin's mean probability), observed (its share), low, high, n_samples.
    confusion
        Of `predictions`.
    coverage
        The share of held-out samples inside their 90% set or interval.
    top_k
        n_features, metric ("auc" or "r2", or "skill" with lags), mean, low, high: a linear model
        on the first features that a lasso takes in each training fold.
    group_scores
        With leave-one-group-out: group, n_samples, and a column for each metric (NaN where a
        group leaves it undefined).
    description
        The covariates and the top features, by class or by quartile of the outcome.
    """

    outcome_name: str
    task: str  # "binary", "multiclass" or "regression"
    class_counts: dict[str, int]
    kind: str
    n_samples: int
    n_features: int
    n_groups: int | None
    settings: Settings
    splitter: Splitter
    titles: dict[str, str]
    scores: dict[str, Scores]
    model_name: str
    n_compared: int
    model: TableModel | SeriesModel
    predictions: pd.DataFrame
    roc: pd.DataFrame | None
    features: pd.DataFrame
    false_bound: float
    panels: dict[str, list[Panel]]
    notes: list[str]
    permutation: PermutationTest | None = None
    covariates: CovariateComparison | None = None
    giveaways: list[Giveaway] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    stability: StabilityRule = StabilityRule()
    tied: list[str] = field(default_factory=list)
    differences: dict[str, Estimate] = field(default_factory=dict)
    members: list[str] = field(default_factory=list)
    wins: dict[str, int] = field(default_factory=dict)
    precision_recall: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    confusion: ConfusionStatistics | None = None
    coverage: float | None = None
    top_k: pd.DataFrame | None = None
    group_scores: pd.DataFrame | None = None
    description: Description | None = None
    sample_map: SampleMap | None = None
    panel_features: list[str] | None = None  # with --top-features, all that the saved model needs
    fingerprint: str = ""  # of the data, the settings and the versions

    @property
    def headline(self) -> str:
        """The key of `scores` to quote. Of several named models, the choosing is scored too."""
        return CHOICE if CHOICE in self.scores else self.model_name

    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        classes, test, by_group = list(self.class_counts), self.permutation, self.group_scores
        return {
            "n_samples": self.n_samples,
            "n_features": self.n_features,
            "n_groups": self.n_groups,
            "outcome": self.outcome_name,
            "task": self.task,
            "classes": classes,
            "positive_class": classes[1] if self.task == "binary" else None,
            "kind": self.kind,
            "model": self.model_name,
            "scores": {
                name: {metric: asdict(estimate) for metric, estimate in scores.items()}
                for name, scores in self.scores.items()
            },
            "headline": self.headline,
            "p_value": test and test.p_value,
            "permutation": test and {k: v for k, v in vars(test).items() if k != "shuffled"},
            "tied": self.tied,
            "wins": self.wins,
            "coverage": self.coverage,
            "covariates": self.covariates and asdict(self.covariates),
            "giveaways": list(map(asdict, self.giveaways)),
            "stability": asdict(self.stability)
            | {"n_stable": int(self.features["stable"].sum()), "false_bound": self.false_bound},
            "top_k": _records(self.top_k),
            "panel_features": self.panel_features,
            "group_scores": _records(by_group),
            "failures": list(map(asdict, self.failures)),
            "notes": self.notes,
            "settings": {
                "models": [name for name in self.scores if name not in (*self.members, CHOICE)],
                "split": self.splitter.scheme,
                "n_folds": self.splitter.n_folds,
                "n_repeats": self.splitter.n_repeats,
                "test_size": self.splitter.test_size,
                "zeros": self.settings.zeros,
                "n_lags": self.settings.n_lags,
                "n_permutations": self.settings.n_permutations,
                "top_features": self.settings.top_features,
                "random_state": self.settings.random_state,
                "device": self.settings.device,
            },
            "versions": versions(),
            "fingerprint": self.fingerprint,
        }


def _records(table: pd.DataFrame | None) -> list[dict[str, Any]] | None:
    """JSON has no NaN."""
    if table is None:
        return None
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))
