"""A study as a flat list of coarse tasks, none of which needs another's result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.devices import check_device
from deepshrink.errors import InputError, listing
from deepshrink.splits import Split, Splitter
from deepshrink.study.candidates import Candidate, build_candidates
from deepshrink.study.cohort import Cohort
from deepshrink.study.features import FeatureEvidence, weigh_features
from deepshrink.study.fitting import Fit, Fitter
from deepshrink.study.permutation import Share, count_shares, shuffle_share
from deepshrink.study.settings import Settings
from deepshrink.study.trial import Trial, choose_panel, explain, recalibrate, run_trial

_LEAST_EXPLORED = 5  # splits


@dataclass(frozen=True)
class Plan:
    """All that a task needs. It goes to each worker once."""

    cohort: Cohort
    settings: Settings
    candidates: dict[str, Candidate]
    splitter: Splitter
    repeats: list[list[Split]]

    @property
    def named(self) -> list[str]:
        return [name for name, candidate in self.candidates.items() if not candidate.is_baseline]

    @cached_property
    def splits(self) -> list[Split]:
        return list(chain(*self.repeats))

    @property
    def n_explored(self) -> int:
        """The repeats that also give importances and the top-k curve."""
        return _LEAST_EXPLORED if self.splitter.scheme == "holdout" else 1

    @property
    def is_ours(self) -> bool:
        return all(candidate.is_ours for candidate in self.candidates.values())

    @property
    def devices(self) -> list[str]:
        """Those other than the CPU that a model will use."""
        devices = (candidate.device for candidate in self.candidates.values())
        return [device for device in devices if device != "cpu"]

    @cached_property
    def tasks(self) -> dict[str, "Task"]:
        """By name, roughly the longest first, so that the workers finish together.

        The final fits lead, so that a mistaken argument is refused at once.
        """
        tasks: dict[str, Task] = {
            f"model-{k}": partial(_refit, name=name) for k, name in enumerate(self.named)
        }
        tasks["features"] = _weigh
        n_explored = sum(map(len, self.repeats[: self.n_explored]))
        for k in range(len(self.splits)):
            tasks[f"split-{k}"] = partial(_try_split, number=k, explore=k < n_explored)
        for k in range(self.n_shares):
            tasks[f"shuffles-{k}"] = partial(_shuffle, number=k)
        return tasks

    @property
    def n_shares(self) -> int:
        """The tasks of the permutation test."""
        return count_shares(self.cohort, self.settings) if self.cohort.times is None else 0

    def check_devices(self) -> None:
        """On the machine that will fit."""
        for device in (self.settings.device, *self.devices):
            check_device(device)


Task = Callable[[Plan], Any]


@dataclass(frozen=True)
class Refit:
    """A named model on all samples; or why it failed."""

    fit: Fit | None
    panel: np.ndarray | None
    failure: str = ""


def make_plan(cohort: Cohort, settings: Settings) -> Plan:
    candidates = build_candidates(settings, bool(cohort.classes))
    splitter = settings.splitter(len(cohort.y), timed=cohort.times is not None)
    repeats = splitter.repeats(cohort.y, cohort.groups, cohort.times)
    if (copies := cohort.copies) is not None:
        repeats = [
            [(train[~np.isin(copies[train], copies[test])], test) for train, test in splits]
            for splits in repeats
        ]
    _note_small_classes(cohort, splitter)
    if settings.device != "cpu" and not any(
        hasattr(c.estimator, "device") for c in candidates.values()
    ):
        cohort.notes.append(f"None of these models can use the device {settings.device!r}.")
    return Plan(cohort, settings, candidates, splitter, _learnable(repeats, cohort))


def _note_small_classes(cohort: Cohort, splitter: Splitter) -> None:
    if not cohort.classes or splitter.scheme != "kfold":
        return
    sizes = pd.Series(cohort.units).groupby(cohort.y).nunique()
    if len(small := sizes[sizes < splitter.n_folds]):
        noun = "samples" if cohort.groups is None else "groups"
        names = listing(cohort.classes[k] for k in small.index)
        cohort.notes.append(
            f"These classes have fewer {noun} than the {splitter.n_folds} folds, so some folds "
            f"test none and their scores are rough: {names}. "
            f"With --folds {small.min()}, every fold would test them."
        )


def _learnable(repeats: list[list[Split]], cohort: Cohort) -> list[list[Split]]:
    """Without the splits whose training rows all have one outcome, as an early period's may."""
    kept = [[s for s in splits if len(np.unique(cohort.y[s[0]])) > 1] for splits in repeats]
    if not any(kept):
        raise InputError(
            "Every training fold holds a single class or value. "
            "Use fewer --folds, or check that --group and --time do not follow the outcome."
        )
    if skipped := sum(map(len, repeats)) - sum(map(len, kept)):
        cohort.notes.append(
            f"Splits skipped as their training samples all had one outcome: {skipped}."
        )
    return [splits for splits in kept if splits]


def _refit(plan: Plan, name: str) -> Refit:
    panel = choose_panel(plan.cohort, plan.settings)
    cohort = plan.cohort if panel is None else plan.cohort.features(panel)
    try:
        fit = Fitter(cohort, plan.settings)(candidate := plan.candidates[name])
        if panel is not None:
            fit = replace(fit, recalibration=recalibrate(plan.cohort, candidate, plan.settings))
        return Refit(fit, panel)
    except InputError:
        raise
    except Exception as error:
        if len(plan.named) == 1:
            raise InputError(
                f"The model {name} failed ({explain(error)}). Choose another with --models."
            ) from error
        return Refit(None, panel, explain(error))


def _try_split(plan: Plan, number: int, explore: bool) -> Trial:
    return run_trial(plan.cohort, plan.candidates, plan.settings, plan.splits[number], explore)


def _weigh(plan: Plan) -> FeatureEvidence:
    return weigh_features(plan.cohort, plan.settings)


def _shuffle(plan: Plan, number: int) -> Share:
    return shuffle_share(plan.cohort, plan.settings, number, plan.n_shares)
