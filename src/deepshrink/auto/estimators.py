"""`AutoClassifier` and `AutoRegressor`."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from deepshrink.auto.blend import Blend, Judge, Mix, Tuned
from deepshrink.auto.conformal import Misses
from deepshrink.auto.members import DEFAULT_MEMBERS, MEMBER_TITLES, MEMBERS
from deepshrink.auto.parts import Bench, Trial
from deepshrink.auto.views import OTHER_VIEWS, Viewed, fit_views
from deepshrink.base import Classifier, Estimator, Outcome, Regressor, check_columns, check_numbers
from deepshrink.compiled import in_threads
from deepshrink.devices import check_device
from deepshrink.errors import InputError, check_choice, suggest
from deepshrink.panels import Chart, Grid, Panel
from deepshrink.preprocessing.columns import Columns, split_columns
from deepshrink.solvers.links import probabilities
from deepshrink.splits import tested_rows

# More held-out rows than this no longer sharpen a handful of weights.
_MOST_JUDGED = 5000
_THRESHOLD_SOFTNESS = 0.3  # in log-odds; a hard count of errors would chase single samples


class _Auto(Estimator):
    is_text_: np.ndarray

    def __init__(
        self,
        models: Any = None,
        kind: str | None = None,
        *,
        zeros: str | None = None,
        prune: bool = True,
        cv: Any = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.models = models
        self.kind = kind
        self.zeros = zeros
        self.prune = prune
        self.cv = cv
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Fit every member to the inner folds, which keep `groups` whole, and to all rows."""
        check_choice("kind", self.kind, (None, "other", *OTHER_VIEWS))
        check_device(self.device)
        names = self._member_names()
        columns = self._columns(X, fitting=True)
        outcome = self._check_outcome(columns.text, y, groups, sample_weight)
        splits = outcome.splits(self.cv, outcome.tuning_folds)
        viewed = fit_views(columns, outcome.weights, self.kind, self.zeros, "views" in names)
        bench = Bench(viewed, outcome, splits, self.cv, self.device)
        names = [name for name in names if MEMBERS[name].suits(bench)] or ["linear"]
        trials = in_threads(lambda name: MEMBERS[name].run(bench), names, self.n_jobs)
        self.views_, self.kind_ = viewed.views, viewed.views.kind
        self.centre_, self.scale_ = outcome.centre, outcome.scale
        self._blend(bench, dict(zip(names, trials, strict=True)))
        return self

    @property
    def members_(self) -> pd.DataFrame:
        """Each member's held-out squared error, and its weight in the blend."""
        return pd.DataFrame({"loss": self.member_losses_, "weight": self.member_weights_})

    def member_predictions(self, X: Any) -> dict[str, np.ndarray]:
        """What each member alone predicts, as rows by outputs. Needs `prune=False`."""
        if self.prune:
            raise InputError("A pruned blend has no separate members. Fit with prune=False.")
        viewed = self._viewed(X)
        return {name: self._outputs(blend, viewed) for name, blend in self.alone_.items()}

    def panels(self) -> list[Panel]:
        """The members' weights and errors."""
        members = self.members_.sort_values("weight", ascending=False)
        binary = len(getattr(self, "classes_", ())) == 2  # its Brier score counts one class
        table = pd.DataFrame(
            {
                "Member": [f"{name} ({MEMBER_TITLES[name]})" for name in members.index],
                "Held-out squared error": members["loss"].to_numpy() / (2 if binary else 1),
                "Weight": members["weight"].round(2).to_numpy(),
            }
        )
        weights = pd.DataFrame({"Member": members.index, "Weight": members["weight"].to_numpy()})
        views = ", ".join(view for view in self.views_.scalings if view != "main")
        read_as = f"The table was taken as {self.kind_}" + (
            f"; other views: {views}." if views else "."
        )
        return [
            Chart(
                "Weights in the blend",
                "A member of no weight leaves the model.",
                weights,
                "Weight",
                "bar",
            ),
            Grid("Members", f"Errors are from the inner folds, after tuning. {read_as}", table),
        ]

    def _blend(self, bench: Bench, trials: dict[str, Trial]) -> None:
        outcome, n_folds = bench.outcome, len(bench.splits)
        rows = tested_rows(bench.splits)
        folds = np.repeat(np.arange(n_folds), [len(test) for _, test in bench.splits])
        judged = np.random.default_rng(outcome.seed).permutation(len(rows))[:_MOST_JUDGED]
        rows, folds = rows[judged], folds[judged]
        units = pd.factorize(rows if outcome.groups is None else outcome.groups[rows])[0]
        unseen = folds != np.arange(n_folds + 1)[:, None]
        judge = Judge(
            outcome.centred_targets[rows], unseen * outcome.weights[rows] + 1e-12, units.max() + 1
        )
        mixes = {
            name: judge.mix_settings(trial.held_out[:, judged]) for name, trial in trials.items()
        }
        whole = judge.mix_members(list(mixes.values()))

        names = list(trials)

        def tuned(fold: int, number: int) -> Tuned:
            trial, mix = trials[names[number]], mixes[names[number]]
            return Tuned(trial.keep(fold, mix.factors(fold)), mix.offsets[fold])

        self.blends_ = [
            whole.blend(fold, partial(tuned, fold), judge.classifying)
            for fold in range(n_folds + 1)
        ]
        self.alone_ = {name: tuned(n_folds, k) for k, name in enumerate(names) if not self.prune}
        self.member_weights_ = dict(zip(trials, whole.weights[-1].tolist(), strict=True))
        self.member_losses_ = {
            name: float(mix.losses[-1]) * self.scale_**2 for name, mix in mixes.items()
        }
        self.feature_importances_ = _importances(trials, mixes, self.member_weights_)

        held_out = judge.predictions(whole.scores[folds, np.arange(len(rows))])
        errors = np.abs(held_out - judge.targets)
        sizes = (
            (errors * judge.targets).sum(axis=1)
            if outcome.n_classes
            else errors[:, 0] * self.scale_
        )
        self.misses_ = Misses(sizes, folds, 1 / np.bincount(units)[units])
        self._tune_decision(held_out, outcome, rows)

    def _tune_decision(self, held_out: np.ndarray, outcome: Outcome, rows: np.ndarray) -> None:
        pass

    def _member_names(self) -> list[str]:
        given = [self.models] if isinstance(self.models, str) else self.models
        names = list(dict.fromkeys(DEFAULT_MEMBERS if given is None else given))
        for name in names or [""]:
            if name not in MEMBERS:
                raise InputError(
                    f"models names members, and {name!r} is none. {suggest(str(name), MEMBERS)}"
                )
        return names

    def _columns(self, X: Any, *, fitting: bool) -> Columns:
        if isinstance(X, Columns):
            if fitting:
                self.n_features_in_ = X.shape[1]
        elif isinstance(X, pd.DataFrame) and X.size:
            X = split_columns(
                check_columns(self, X, fitting=fitting), None if fitting else self.is_text_
            )
        else:
            X = check_numbers(self, X, fitting=fitting)
            X = split_columns(X.astype(np.int8) if X.dtype == bool else X)
        if fitting:
            self.is_text_ = X.is_text
        return X

    def _viewed(self, X: Any) -> Viewed:
        """Takes its own result back, so that several predictions can share the views."""
        if isinstance(X, Viewed):
            return X
        columns = self._columns(X, fitting=False)
        return Viewed(self.views_, columns)

    def _outputs(self, blend: Blend | Tuned, viewed: Viewed) -> np.ndarray:
        scores = blend.scores(viewed)
        return (
            probabilities(scores)
            if hasattr(self, "classes_")
            else self.centre_ + self.scale_ * scores
        )

    def _by_fold(self, X: Any) -> np.ndarray:
        """Each fold's outputs, and last those of the model of all rows."""
        viewed = self._viewed(X)
        return np.array([self._outputs(blend, viewed) for blend in self.blends_])


def _importances(
    trials: dict[str, Trial], mixes: dict[str, Mix], weights: dict[str, float]
) -> np.ndarray:
    own = {
        name: trials[name].importances(mixes[name].factors(-1)) for name in trials if weights[name]
    }
    total = np.sum(
        [weights[name] * sizes / (sizes.sum() or 1) for name, sizes in own.items()], axis=0
    )
    return total / (total.sum() or 1)


class AutoClassifier(_Auto, Classifier):
    """Tune several learners on a raw table, blend those that help, and drop the rest.

    The table may hold counts, intensities, text and missing values.

    Parameters
    ----------
    models : list of str, optional
        The members. By default "net", "linear", "ridge", "views", "kernel", "forest", "bagging"
        and "boosting", less those that do not suit the table's size. Any other family, such as
        "brann" or "deep-forest", may be named too.
    kind : {"counts", "proportions", "intensities", "spectra", "plain"}, optional
        Overrides the guess, which decides the views. "other" rules out only the first two.
    zeros : {"czm", "gbm", "sq", "bl"}, optional
        Replace zero counts by this method, instead of adding a pseudo-count.
    threshold : float or "balanced", optional
        The probability of the second of two classes from which `predict` names it. "balanced"
        tunes it for balanced accuracy on the inner folds, or, with more classes, divides each
        probability by its class's share. By default the most probable class is named.
    class_weight : dict or "balanced", optional
    prune : bool
        False also keeps each member alone, for `member_predictions`.
    cv : int, splitter or list of splits, optional
        The inner folds: 5 by default, and 3 from 2,000 rows on.
    device : str
        "cuda" trains the members "net" and "brann" on a GPU.
    n_jobs : int, optional
        Threads, each fitting one member.
    random_state : int or None

    Attributes
    ----------
    members_ : DataFrame
        Each member's held-out `loss`, and its `weight`.
    kind_ : str
    thresholds_ : array
        `predict` names the class whose probability is the greatest multiple of its threshold.

    Examples
    --------
    >>> from deepshrink import simulate_microbiome
    >>> data = simulate_microbiome(40, 60, effect=2)
    >>> model = AutoClassifier().fit(data.counts, data.outcome, groups=data.subjects)
    >>> model.kind_, model.predict_set(data.counts.head(3), level=0.9).shape
    ('counts', (3, 2))
    """

    def __init__(
        self,
        models: Any = None,
        kind: str | None = None,
        *,
        zeros: str | None = None,
        threshold: float | str | None = None,
        class_weight: Any = None,
        prune: bool = True,
        cv: Any = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.threshold = threshold
        self.class_weight = class_weight
        super().__init__(
            models,
            kind,
            zeros=zeros,
            prune=prune,
            cv=cv,
            device=device,
            n_jobs=n_jobs,
            random_state=random_state,
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, as rows by `classes_`."""
        viewed = self._viewed(X)
        return self._outputs(self.blends_[-1], viewed)

    def predict(self, X: Any) -> np.ndarray:
        """The class whose probability is the greatest multiple of its threshold."""
        chosen = (self.predict_proba(X) / self.thresholds_).argmax(axis=1)
        return self.classes_[chosen]

    def predict_set(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Rows by `classes_`: true for the classes that cannot be ruled out at this level.

        The set always holds the predicted class.
        """
        outputs = self._by_fold(X)
        sets = self.misses_.sets(outputs[:-1], level)
        sets[np.arange(len(sets)), (outputs[-1] / self.thresholds_).argmax(axis=1)] = True
        return sets

    def _tune_decision(self, held_out: np.ndarray, outcome: Outcome, rows: np.ndarray) -> None:
        binary, threshold = outcome.n_classes == 2, self.threshold
        shares = np.average(outcome.targets, axis=0, weights=outcome.weights).clip(min=1e-12)
        if threshold == "balanced" and binary:
            threshold = _balanced_threshold(
                held_out, outcome.y[rows], outcome.weights[rows], shares
            )
        if threshold is None:
            self.thresholds_ = np.full(outcome.n_classes, 1 / outcome.n_classes)
        elif threshold == "balanced":
            self.thresholds_ = shares
        elif binary and isinstance(threshold, float) and 0 < threshold < 1:
            self.thresholds_ = np.array([1 - threshold, threshold])
        else:
            raise InputError(
                "threshold must be None, 'balanced' or, for two classes, a probability between "
                f"0 and 1; got {threshold!r}."
            )


def _balanced_threshold(
    held_out: np.ndarray, y: np.ndarray, weights: np.ndarray, shares: np.ndarray
) -> float:
    """Calibrated probabilities would put it at the class's share, so the search stays near."""
    log_odds = np.log(held_out[:, 1] + 1e-12) - np.log(held_out[:, 0] + 1e-12)
    cuts = np.log(shares[1] / shares[0]) + np.linspace(-1, 1, 41)
    right = expit((2 * y - 1) * (log_odds - cuts[:, None]) / _THRESHOLD_SOFTNESS)
    return float(expit(cuts[(right @ (weights / shares[y])).argmax()]))


class AutoRegressor(_Auto, Regressor):
    """`AutoClassifier` for a numeric outcome, without `threshold` and `class_weight`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 100))
    >>> low, high = AutoRegressor().fit(X, 2 * X[:, 7]).predict_interval(X[:1], level=0.9)[0]
    >>> bool(low < 2 * X[0, 7] < high)
    True
    """

    def predict(self, X: Any) -> np.ndarray:
        """The expected outcome of each row."""
        viewed = self._viewed(X)
        return self._outputs(self.blends_[-1], viewed)[:, 0]

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Rows by (low, high): where the outcome lies at this level. It holds the prediction."""
        outputs = self._by_fold(X)[:, :, 0]
        low, high = self.misses_.intervals(outputs[:-1], level).T
        return np.column_stack([np.minimum(low, outputs[-1]), np.maximum(high, outputs[-1])])
