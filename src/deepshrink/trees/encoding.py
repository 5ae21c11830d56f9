"""A user's table as the numbers that trees split on. Text and categories become level numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.utils import check_array

from deepshrink.base import check_columns, check_numbers
from deepshrink.errors import InputError
from deepshrink.frames import frame_to_numbers

# A split on categories is a 32-bit set: 31 levels, and one bit for all else, missing included.
OTHER_LEVEL = 31
_MOST_LEVELS = 8 * OTHER_LEVEL
MOST_FEATURES = 2**26


@dataclass(frozen=True)
class Encoding:
    """The numeric columns come first, then one column for each 31 levels of each category."""

    n_features: int
    levels: dict[int, np.ndarray]  # by position in the user's table; the commonest level first

    @property
    def sources(self) -> np.ndarray:
        """The position in the user's table of each encoded column."""
        parts = [position for position, _ in self._parts()]
        return np.concatenate([self._numeric(), np.array(parts, dtype=np.intp)])

    @property
    def categorical(self) -> np.ndarray:
        """Which encoded columns hold level numbers."""
        return np.arange(len(self.sources)) >= self.n_features - len(self.levels)

    def importances(self, gains: np.ndarray) -> np.ndarray:
        """The gains of the encoded columns, as shares for the user's columns."""
        totals = np.bincount(self.sources, gains, self.n_features)
        return totals / (totals.sum() or 1.0)

    def check_loaded(self) -> None:
        if type(self.n_features) is not int or not 0 <= self.n_features <= MOST_FEATURES:
            raise ValueError("an encoding has an impossible number of features")
        for position, levels in self.levels.items():
            if position not in range(self.n_features) or levels.ndim != 1:
                raise ValueError("an encoding has levels for a feature that does not exist")

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        if frame.shape[1] != self.n_features:
            raise InputError(
                f"The model takes {self.n_features:,} features; got {frame.shape[1]:,}."
            )
        numeric, parts = self._numeric(), self._parts()
        encoded = np.empty((len(frame), len(numeric) + len(parts)), order="F")
        if len(numeric):
            encoded[:, : len(numeric)] = check_array(
                frame_to_numbers(frame.iloc[:, numeric].reset_index(drop=True)),
                ensure_all_finite="allow-nan",
                input_name="X",
            )
        for column, (position, levels) in enumerate(parts, start=len(numeric)):
            codes, labels = _labelled(frame.iloc[:, position])
            found = np.append(pd.Index(levels, dtype=object).get_indexer(labels), -1)
            encoded[:, column] = np.where(found < 0, OTHER_LEVEL, found)[codes]
        return encoded

    def _numeric(self) -> np.ndarray:
        return np.delete(np.arange(self.n_features), list(self.levels))

    def _parts(self) -> list[tuple[int, np.ndarray]]:
        return [
            (position, levels[start : start + OTHER_LEVEL])
            for position, levels in self.levels.items()
            for start in range(0, max(len(levels), 1), OTHER_LEVEL)
        ]


def encode(estimator: Any, X: Any, *, fitting: bool) -> Any:
    """Check X and return it as an array or CSR matrix. Fitting sets `estimator.encoding_`."""
    if fitting:
        levels = _find_levels(X) if isinstance(X, pd.DataFrame) and len(X) else {}
    else:
        levels = estimator.encoding_.levels if hasattr(estimator, "encoding_") else {}
    if levels and sparse.issparse(X):
        raise InputError("The model was fitted on a table with text columns. Give a DataFrame.")
    if levels:
        X = check_columns(estimator, X, fitting=fitting)
    else:
        with config_context(assume_finite=_surely_finite(X) or None):
            X = check_numbers(estimator, X, fitting=fitting)
    if fitting and X.shape[1] > MOST_FEATURES:
        raise InputError(f"Trees take at most {MOST_FEATURES:,} features; got {X.shape[1]:,}.")
    if fitting:
        estimator.encoding_ = Encoding(estimator.n_features_in_, levels)
    return estimator.encoding_(pd.DataFrame(X)) if levels else X


def _surely_finite(X: Any) -> bool:
    """scikit-learn's own test takes longer than predicting from a wide table."""
    if type(X) is not np.ndarray or X.dtype.kind != "f" or not X.flags.forc:
        return False
    with np.errstate(all="ignore"):
        return bool(np.isfinite(np.dot(X.ravel("K"), X.ravel("K"))))


def _find_levels(frame: pd.DataFrame) -> dict[int, np.ndarray]:
    dtypes = frame.dtypes.to_numpy()
    textual = {dtype for dtype in set(dtypes) if dtype.kind in "OSU"}
    levels = {}
    for position, dtype in enumerate(dtypes if textual else []):
        if dtype in textual and not _holds_numbers(column := frame.iloc[:, position]):
            codes, labels = _labelled(column)
            counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(labels)), labels)
            commonest = counts.groupby(level=0).sum().sort_values(ascending=False, kind="stable")
            levels[position] = commonest.index[:_MOST_LEVELS].to_numpy(dtype=object)
    return levels


def _holds_numbers(column: pd.Series) -> bool:
    numbers = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
    return pd.api.types.infer_dtype(column) in numbers


def _labelled(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Codes (-1 where missing) and their labels as text. 2.0 is "2": a gap makes floats of ints."""
    codes, values = pd.factorize(column)
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
    return codes, pd.Index([str(value) for value in whole], dtype=object)
