"""The samples of a study: checked, in order, and with every omission noted."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.errors import InputError, listing, suggest
from deepshrink.io.outcome import read_groups, read_outcome
from deepshrink.io.times import read_times
from deepshrink.preprocessing.columns import Columns, split_columns
from deepshrink.preprocessing.kinds import find_parts, recognise_kind
from deepshrink.preprocessing.preparation import empty_samples, find_composition
from deepshrink.study.identity import find_copies, id_columns, merged_units
from deepshrink.study.series import lag_windows
from deepshrink.study.settings import Settings

_FEWEST_SAMPLES = 6


@dataclass(frozen=True)
class Cohort:
    ids: np.ndarray
    columns: Columns
    y: np.ndarray  # class numbers, or floats
    outcome_name: str
    classes: list[str]  # empty in regression; of two, the second is the positive one
    groups: np.ndarray | None
    times: np.ndarray | None  # where given, the rows are in this order
    offsets: np.ndarray  # what is known of y beforehand: with lags, its last value
    kind: str = "other"
    notes: list[str] = field(default_factory=list)
    covariates: Columns | None = None
    group_names: np.ndarray | None = None  # of each row
    copies: np.ndarray | None = None  # a number shared by rows with identical features

    @property
    def task(self) -> str:
        return {0: "regression", 2: "binary"}.get(len(self.classes), "multiclass")

    @property
    def targets(self) -> np.ndarray:
        """What models are fitted to: an indicator for each class, or one numeric column."""
        if self.classes:
            return np.eye(len(self.classes))[self.y]
        return (self.y - self.offsets)[:, None]

    @property
    def units(self) -> np.ndarray:
        """The parts that count as independent: groups, stretches of time, or samples."""
        if self.groups is not None:
            return self.groups
        rows = np.arange(len(self.y))
        return rows if self.times is None else rows // int(np.cbrt(len(rows)) + 1)

    def rows(self, rows: np.ndarray) -> "Cohort":
        return replace(
            self,
            ids=self.ids[rows],
            columns=self.columns.rows(rows),
            y=self.y[rows],
            groups=None if self.groups is None else pd.factorize(self.groups[rows])[0],
            times=None if self.times is None else self.times[rows],
            offsets=self.offsets[rows],
            covariates=None if self.covariates is None else self.covariates.rows(rows),
            group_names=None if self.group_names is None else self.group_names[rows],
            copies=None if self.copies is None else self.copies[rows],
        )

    def features(self, positions: np.ndarray) -> "Cohort":
        """With these raw columns alone. Counts then become ratios among those that remain."""
        columns = take_columns(self.columns, positions)
        parts = self.kind != "other" and len(find_parts(columns.numbers)) > 1
        return replace(self, columns=columns, kind=self.kind if parts else "other")

    def keeping(self, kept: np.ndarray, lack: str) -> "Cohort":
        if kept.all():
            return self
        self.notes.append(
            f"Left out for lack of {lack} ({(~kept).sum():,}): {listing(self.ids[~kept], 50)}."
        )
        return self.rows(np.flatnonzero(kept))


def gather(
    X: Any, y: Any, groups: Any, time: Any, settings: Settings, covariates: Any = None
) -> Cohort:
    X, covariates = _set_apart(X, covariates)
    columns = split_columns(X)
    repeated = pd.Index(columns.names).duplicated()
    if repeated.any():
        raise InputError(
            f"These feature names repeat: {listing(columns.names[repeated])}. Rename them."
        )
    y, groups, time = (
        aligned(X, values, name) for values, name in ((y, "y"), (groups, "groups"), (time, "time"))
    )
    if settings.n_lags and time is None:
        raise InputError("--lags needs --time: a column of times, or row for the file's order.")
    task = settings.task or ("regression" if settings.n_lags else None)
    target = read_outcome(y, task, settings.positive)
    outcome = np.full(len(columns), 0 if target.classes else np.nan)
    outcome[target.known] = target.y
    grouped: Any
    codes, grouped = (None, True) if groups is None else read_groups(groups)
    times = None if time is None else read_times(time)
    cohort = Cohort(
        sample_ids(X), columns, outcome, target.name, target.classes,
        codes, times, np.zeros(len(columns)), notes=list(target.notes), covariates=covariates,
        group_names=None if groups is None else np.array(list(map(str, groups)), dtype=object),
    )  # fmt: skip
    if isinstance(X, pd.DataFrame) and not settings.n_lags:
        cohort = _without_ids(cohort)
    if settings.n_lags:
        cohort = _lagged(cohort, grouped, settings.n_lags)
    else:
        grouped = np.broadcast_to(grouped, len(columns))[target.known]
        cohort = _with_outcome(cohort, target.known)
        cohort = _in_time_order(cohort.keeping(grouped, "a group"))
    kind = "other" if settings.n_lags else settings.kind or recognise_kind(cohort.columns.numbers)
    if kind != "other":
        empty = empty_samples(cohort.columns.numbers, find_composition(cohort.columns))
        cohort = cohort.keeping(~empty, "any counts")
    if not settings.n_lags and len(cohort.y):
        cohort = _duplicates_together(cohort)
    _check_sizes(cohort)
    if settings.zeros and kind == "other":
        raise InputError("--zeros is for counts or proportions. Drop it, or set --kind.")
    return replace(cohort, kind=kind)


def sample_ids(X: Any) -> np.ndarray:
    ids = X.index if isinstance(X, pd.DataFrame) else range(np.shape(X)[0])
    return np.array([str(name) for name in ids], dtype=object)


def take_columns(columns: Columns, positions: np.ndarray) -> Columns:
    """In the table's own order."""
    kept = np.isin(np.arange(len(columns.names)), positions)
    return Columns(
        columns.numbers[:, np.flatnonzero(kept[~columns.is_text])],
        columns.text[:, kept[columns.is_text]],
        columns.names[kept],
        columns.is_text[kept],
    )


def _set_apart(X: Any, covariates: Any) -> tuple[Any, Columns | None]:
    """Covariates are a table of their own or names of X's columns, and are never features."""
    if covariates is None or not len(covariates):
        return X, None
    known = X.columns if isinstance(X, pd.DataFrame) else pd.Index([])
    covariates = [covariates] if isinstance(covariates, str) else covariates
    if isinstance(covariates, list | tuple) and len(covariates) < np.shape(X)[0]:
        for name in covariates:
            if name not in known:
                raise InputError(f"There is no covariate {name!r}. {suggest(str(name), known)}")
        covariates = X[list(covariates)]
    covariates = aligned(X, covariates, "covariates")
    if getattr(covariates, "name", None) is None and not isinstance(covariates, pd.DataFrame):
        covariates = pd.DataFrame(np.asarray(covariates)).infer_objects().add_prefix("covariate ")
    frame = pd.DataFrame(covariates)
    if known.isin(frame.columns).any():
        X = X.loc[:, ~known.isin(frame.columns)]
    return X, split_columns(frame)


def _without_ids(cohort: Cohort) -> Cohort:
    """A table sorted by class would otherwise be predicted from its row numbers."""
    ids = id_columns(cohort.columns)
    if not ids.any() or ids.all():
        return cohort
    cohort.notes.append(
        f"Not features, as they look like ids: {listing(cohort.columns.names[ids])}."
    )
    return cohort.features(np.flatnonzero(~ids))


def aligned(X: Any, values: Any, name: str) -> Any:
    """A Series or frame with the table's own ids, in another order, is matched by id."""
    if values is None:
        return None
    if isinstance(X, pd.DataFrame) and isinstance(values, pd.Series | pd.DataFrame):
        by_id = values.index.is_unique and X.index.isin(values.index).all()
        if by_id and not X.index.equals(values.index):
            if any(index.equals(pd.RangeIndex(len(index))) for index in (X.index, values.index)):
                raise InputError(
                    f"The table and {name} number their rows differently, and such numbers may be "
                    f"ids or mere positions. Give {name}.loc[X.index] to match by id, or "
                    f"{name}.to_numpy() to match by position."
                )
            return values.loc[X.index]
    if len(values) != np.shape(X)[0]:
        raise InputError(
            f"The table has {np.shape(X)[0]} rows and {name} has {len(values)}. "
            "Give one value for each sample, with samples in rows."
        )
    return values


def _with_outcome(cohort: Cohort, known: np.ndarray) -> Cohort:
    """The outcome's own note names the others. A whole table is used where it lies."""
    numbers = cohort.columns.numbers
    # Workers receive a strided view row by row. Another order could move a last digit.
    plain = isinstance(numbers, np.ndarray) and (numbers.flags.forc or numbers[:1].flags.forc)
    if plain and known.all():
        return cohort
    return cohort.rows(np.flatnonzero(known))


def _in_time_order(cohort: Cohort) -> Cohort:
    if cohort.times is None:
        return cohort
    cohort = cohort.keeping(~np.isnan(cohort.times), "a time")
    return cohort.rows(np.argsort(np.asarray(cohort.times), kind="stable"))


def _lagged(cohort: Cohort, grouped: Any, n_lags: int) -> Cohort:
    if cohort.covariates is not None:
        raise InputError("With --lags every column is a past value. Drop --covariates.")
    if cohort.classes:
        raise InputError("--lags needs a numeric outcome.")
    cohort = _in_time_order(cohort.keeping(np.broadcast_to(grouped, len(cohort.y)), "a group"))
    if pd.DataFrame({"group": cohort.groups, "time": cohort.times}).duplicated().any():
        raise InputError(
            "Two rows share a time, so neither is the other's past. Name the column that tells "
            "the series apart with --group, or use --time row for the order of the file."
        )
    if cohort.columns.is_text.any():
        text = cohort.columns.names[cohort.columns.is_text]
        cohort.notes.append(f"Windows hold numbers only, so these are not used: {listing(text)}.")
    windows = lag_windows(cohort.columns, cohort.y, cohort.outcome_name, cohort.groups, n_lags)
    cohort = replace(cohort, columns=windows.columns, offsets=windows.last_values)
    cohort = cohort.keeping(windows.complete, "a whole window of earlier rows")
    return cohort.keeping(~np.isnan(cohort.y), "an outcome")


def _check_sizes(cohort: Cohort) -> None:
    if len(cohort.y) < _FEWEST_SAMPLES:
        raise InputError(
            f"Only {len(cohort.y)} samples can be used, and a study needs {_FEWEST_SAMPLES}. "
            "Check that samples are in rows and that they have an outcome."
        )
    noun = "samples" if cohort.groups is None else "groups"
    units = np.arange(len(cohort.y)) if cohort.groups is None else cohort.groups
    if units.max() == 0:
        raise InputError("Too few groups: all samples are in one. Check --group, or drop it.")
    scarce = [k for k in range(len(cohort.classes)) if len(set(units[cohort.y == k])) < 2]
    if scarce:
        names, samples = (cohort.classes[k] for k in scarce), cohort.ids[np.isin(cohort.y, scarce)]
        raise InputError(
            f"A class needs at least 2 {noun}, one to learn from and one to test on; these have "
            f"fewer: {listing(names)} (the samples: {listing(samples) or 'none left'}). "
            "Merge or remove them, or check --target and --group."
        )


def _duplicates_together(cohort: Cohort) -> Cohort:
    """A sample entered twice would otherwise be tested on its own copy."""
    copies = find_copies(cohort.columns)
    if copies is None:
        return cohort
    twins = listing(cohort.ids[np.bincount(copies)[copies] > 1])
    if cohort.times is not None:
        cohort.notes.append(f"No sample is tested on a model of an identical one: {twins}.")
        return replace(cohort, copies=copies)
    merged = merged_units(cohort.units, copies)
    if merged.max() == cohort.units.max():
        return cohort
    if merged.max() == 0:
        raise InputError(
            f"Identical samples link all groups, so none can be held out: {twins}. "
            "Remove the copies."
        )
    cohort.notes.append(f"Samples with identical features always share a fold: {twins}.")
    return replace(cohort, groups=merged)
