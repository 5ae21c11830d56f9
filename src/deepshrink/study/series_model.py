"""The model that a study with lags saves: it takes a series, and predicts each next step."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.errors import InputError, listing
from deepshrink.io.outcome import read_groups
from deepshrink.io.times import read_times
from deepshrink.preprocessing.columns import split_columns
from deepshrink.study.cohort import sample_ids, take_columns
from deepshrink.study.model import TableModel, prediction_table
from deepshrink.study.series import lag_windows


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
