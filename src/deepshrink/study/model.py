"""The model that a study saves: it takes a raw table, and finds its features by name."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.errors import InputError, listing
from deepshrink.io.outcome import match_outcome, read_groups
from deepshrink.io.times import read_times
from deepshrink.preprocessing.columns import Columns, split_columns, stored_values
from deepshrink.preprocessing.preparation import empty_samples
from deepshrink.study.cohort import aligned, sample_ids, take_columns
from deepshrink.study.fitting import Fit, Prediction
from deepshrink.study.intervals import Estimate, Reweighted
from deepshrink.study.metrics import Tested
from deepshrink.study.precedent import Precedent, seen_note
from deepshrink.study.series import lag_windows

_LEAST_OVERLAP = 0.5


class TrainingSamplesWarning(UserWarning):
    """A model was scored on samples that it was fitted to."""


@dataclass(frozen=True)
class TableModel:
    """Preprocessing and estimator, refitted on all of a study's samples."""

    name: str
    fit: Fit
    feature_names_in_: np.ndarray
    is_text: np.ndarray
    feature_importances_: np.ndarray
    kind: str
    outcome_name: str
    classes: list[str]
    guess: np.ndarray  # what the training samples suggest without features: shares, or the mean
    precedent: Precedent
    in_panel: np.ndarray | None = None  # with --top-features: which of the study's columns

    @property
    def classes_(self) -> np.ndarray:
        """The order of `predict_proba`'s columns. Of two, the second is the positive class."""
        return np.array(self.classes, dtype=object)

    @property
    def estimator(self) -> Any:
        return self.fit.named_estimator(self.feature_names_in_, self.classes)

    def predict(self, X: Any) -> np.ndarray:
        return self.predictions(X)["predicted"].to_numpy()

    def predict_proba(self, X: Any) -> np.ndarray:
        if not self.classes:
            raise InputError("This model predicts a number, not classes. Use predict.")
        columns = self._align(X)
        return np.where(self._empty(columns)[:, None], np.nan, self.fit.predict(columns))

    def predictions(self, X: Any) -> pd.DataFrame:
        """What `deepshrink predict` writes. A sample without any counts is left blank."""
        columns = self._align(X)
        table = prediction_table(sample_ids(X), self.fit.prediction(columns), self.classes)
        table.loc[self._empty(columns), table.columns[1:]] = None
        return table

    def observed(self, y: pd.Series) -> pd.Series:
        """Another cohort's outcome, with the classes spelt as in training."""
        outcome, known = match_outcome(y, self.classes)
        values = self.classes_[outcome] if self.classes else outcome
        return pd.Series(values, np.flatnonzero(known)).reindex(range(len(y))).set_axis(y.index)

    def scores(self, X: Any, y: Any, groups: Any = None) -> dict[str, Estimate]:
        """Of another cohort's samples whose outcome is known, with 95% intervals."""
        outcome, known = match_outcome(aligned(X, y, "y"), self.classes)
        columns = self._align(X)
        filled = ~self._empty(columns)
        outcome, known = outcome[filled[known]], known & filled
        if known.sum() < 2:
            raise InputError("Scoring needs at least 2 samples whose outcome is known.")
        if (seen := self.precedent.seen(columns)[known]).any():
            warnings.warn(seen_note(seen), TrainingSamplesWarning, stacklevel=2)
        rows = np.arange(len(outcome))
        units = rows
        if groups is not None:
            codes = read_groups(aligned(X, groups, "groups"))[0][known]
            units = pd.factorize(np.where(codes < 0, -1 - rows, codes))[0]
        found = self.fit.prediction(columns.rows(np.flatnonzero(known)))
        guesses = np.tile(self.guess, (len(rows), 1))
        tested = Tested(rows, np.zeros_like(rows), outcome, found.values, guesses, found.labels)
        return Reweighted([tested], units, overlap=1.0, seed=0).estimates()

    def overlap(self, X: pd.DataFrame) -> float:
        """The share of the model's importance that lies in features which the table has."""
        weights = self.feature_importances_ + 1e-12
        return float(weights[~self._absent(self._respelt(X))].sum() / weights.sum())

    def notes(self, X: pd.DataFrame) -> list[str]:
        """How the table differs from the model's own. Refuses where too much is absent."""
        notes, columns = self._compare_names(self._respelt(X)), self._align(X)
        if (empty := self._empty(columns)).any():
            notes.append(f"No prediction, for lack of counts: {listing(sample_ids(X)[empty], 50)}.")
        texts = zip(
            columns.names[columns.is_text], columns.text.T, self.fit.preparation.levels, strict=True
        )
        for name, labels, levels in texts:
            if len(levels) and (new := sorted(set(labels) - {"", *levels})):
                notes.append(f"Not learned in {name!r}, so taken as missing: {listing(new)}.")
        return notes + self.precedent.notes(columns, sample_ids(X))

    def check_loaded(self) -> None:
        if self.fit.n_classes != len(self.classes):
            raise ValueError("its classes do not match their number")

    def _empty(self, columns: Columns) -> np.ndarray:
        composition = self.fit.preparation.composition
        if composition is None or self.in_panel is not None:  # a few taxa may well all be absent
            return np.zeros(len(columns), dtype=bool)
        return empty_samples(columns.numbers, composition.parts)

    def _respelt(self, X: pd.DataFrame) -> pd.DataFrame:
        """Names in another letter case take the model's, where only one can be meant."""
        given, own = _names(X), pd.Index(self.feature_names_in_, dtype=object)
        unknown, absent = given[~given.isin(own)], own[~own.isin(given)]
        if not (len(unknown) and len(absent)):
            return X
        theirs, ours = (pd.Series(names, names.str.casefold()) for names in (unknown, absent))
        keys = theirs.index.drop_duplicates(keep=False).intersection(
            ours.index.drop_duplicates(keep=False)
        )
        return X.rename(columns=dict(zip(theirs[keys], ours[keys], strict=True)))

    def _compare_names(self, X: pd.DataFrame) -> list[str]:
        given, absent, overlap = _names(X), self._absent(X), self.overlap(X)
        weights = self.feature_importances_
        worst = self.feature_names_in_[absent][np.argsort(-weights[absent], kind="stable")]
        lack = (
            f"The table lacks {absent.sum():,} of the model's {len(absent):,} features, which "
            f"carry {1 - overlap:.0%} of its importance: {listing(worst)}."
        )
        if overlap < _LEAST_OVERLAP:
            raise InputError(f"{lack} Give a table whose features are named as in training.")
        taken_as = "missing" if self.kind == "other" else "zero"
        notes = [f"{lack} They are taken as {taken_as}."] if absent.any() else []
        unknown = given[~given.isin(self.feature_names_in_)]
        if len(unknown):
            notes.append(f"The model does not use these columns: {listing(unknown)}.")
        return notes

    def _absent(self, X: pd.DataFrame) -> np.ndarray:
        return ~pd.Index(self.feature_names_in_, dtype=object).isin(_names(X))

    def _align(self, X: Any) -> Columns:
        if isinstance(X, pd.DataFrame):
            X = self._respelt(X)
            self._compare_names(X)
            X = by_name(X, self.feature_names_in_, self._fill_values())
        elif self.in_panel is not None and np.shape(X)[1:] == self.in_panel.shape:
            return self._checked(take_columns(split_columns(X), np.flatnonzero(self.in_panel)))
        elif np.ndim(X) != 2 or np.shape(X)[1] != len(self.is_text):
            raise InputError(
                f"The model needs {len(self.is_text):,} features in each row; got the shape "
                f"{np.shape(X)}. Give a DataFrame to have them matched by name."
            )
        return self._checked(split_columns(X, self.is_text))

    def _fill_values(self) -> np.ndarray:
        """A taxon that a table does not list was not seen; any other feature is unknown."""
        return np.where(self.fit.is_part(self.is_text), 0, np.nan)

    def _checked(self, columns: Columns) -> Columns:
        composition = self.fit.preparation.composition
        if composition and composition.zeros and composition.zeros.depth_ is None:
            values = stored_values(columns.numbers[:, composition.parts])
            if (values % 1 > 0).any():
                raise InputError(
                    "The model replaces zeros by sequencing depth. Give it raw counts."
                )
        return columns


@dataclass(frozen=True)
class SeriesModel:
    """A `TableModel` of the change since the last value, from windows of earlier rows."""

    model: TableModel
    n_lags: int
    feature_names_in_: np.ndarray
    time_name: str | None
    group_name: str | None

    def predictions(
        self, X: pd.DataFrame, y: Any, time: Any = None, groups: Any = None
    ) -> pd.DataFrame:
        """For each row with a whole window before it, and for the step after each series."""
        absent = [name for name in self.feature_names_in_ if name not in X.columns]
        if absent:
            raise InputError(f"The table lacks {listing(absent)}. Give the columns of training.")
        times = np.arange(len(X)) if time is None else read_times(time)
        codes, grouped = read_groups(np.zeros(len(X)) if groups is None else groups)
        if np.isnan(times).any() or not grouped.all():
            raise InputError("Every row of a series needs its time and its group.")
        order = np.argsort(times, kind="stable")
        ends = order[~pd.Series(codes[order]).duplicated(keep="last").to_numpy()]
        rows = np.concatenate([order, ends])  # a row never sees itself, so a copy serves as "next"
        ids = np.concatenate([sample_ids(X)[order], "after " + sample_ids(X)[ends]])
        names = self.feature_names_in_
        columns = split_columns(X[names].iloc[rows], np.zeros(len(names), dtype=bool))
        past = pd.to_numeric(pd.Series(y), errors="coerce").to_numpy(dtype=float)[rows]
        windows = lag_windows(columns, past, self.model.outcome_name, codes[rows], self.n_lags)
        ready = np.flatnonzero(windows.complete)
        if not len(ready):
            raise InputError(f"Give at least {self.n_lags} rows, the last with a known outcome.")
        used = pd.Index(windows.columns.names).get_indexer(self.model.feature_names_in_)
        change = self.model.fit.prediction(take_columns(windows.columns, used).rows(ready))
        return prediction_table(ids[ready], change.shifted(windows.last_values[ready]), [])


def as_series(model: Any, X: Any, groups: Any, time: Any, n_lags: int) -> SeriesModel:
    raw = split_columns(X)
    time_name, group_name = (getattr(values, "name", None) for values in (time, groups))
    return SeriesModel(model, n_lags, raw.names[~raw.is_text], time_name, group_name)


def _names(frame: pd.DataFrame) -> pd.Index:
    return pd.Index([str(name) for name in frame.columns], dtype=object)


def by_name(frame: pd.DataFrame, names: np.ndarray, fill_values: np.ndarray) -> pd.DataFrame:
    given = _names(frame)
    if not given.is_unique:
        raise InputError(f"These feature names repeat: {listing(given[given.duplicated()])}.")
    places = given.get_indexer(names)
    absent = places < 0
    if absent.any():
        filler = pd.DataFrame(
            np.tile(fill_values[absent], (len(frame), 1)), frame.index, names[absent]
        )
        frame = pd.concat([frame, filler], axis=1)
        places[absent] = len(given) + np.arange(absent.sum())
    return frame.iloc[:, places]


def prediction_table(ids: np.ndarray, prediction: Prediction, classes: list[str]) -> pd.DataFrame:
    values, ranges, names = prediction.values, prediction.ranges, np.array(classes, dtype=object)
    table = {"sample": ids, "predicted": names[prediction.decided] if classes else values[:, 0]}
    table |= {f"prob_{name}": values[:, k] for k, name in enumerate(classes)}
    if ranges is not None and classes:
        table["set"] = np.array([" | ".join(names[row > 0]) for row in ranges], dtype=object)
    elif ranges is not None:
        table |= {"low": ranges[:, 0], "high": ranges[:, 1]}
    return pd.DataFrame(table)
