"""A raw table split once into numbers and text, so that taking a fold's rows is cheap."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from deepshrink.errors import InputError, listing
from deepshrink.frames import frame_to_numbers

_NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


@dataclass(frozen=True)
class Columns:
    numbers: Any  # an array or CSR matrix
    text: np.ndarray  # tidied labels; "" is missing
    names: np.ndarray  # of all columns, in the table's order
    is_text: np.ndarray

    def __len__(self) -> int:
        return len(self.text)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.text), len(self.names)

    def rows(self, rows: np.ndarray) -> "Columns":
        return replace(self, numbers=self.numbers[rows], text=self.text[rows])


def split_columns(X: Any, is_text: np.ndarray | None = None) -> Columns:
    """`is_text` is the training table's, so that a new table's columns take the same roles."""
    if not isinstance(X, pd.DataFrame) and not sparse.issparse(X):
        X = np.asarray(X)
        if X.ndim != 2:
            raise InputError(f"The table must be samples by features; got the shape {X.shape}.")
        if X.dtype.kind not in "iuf":
            X = pd.DataFrame(X).add_prefix("x")
    if isinstance(X, pd.DataFrame):
        names = np.array([str(name) for name in X.columns], dtype=object)
        is_text = _find_text(X) if is_text is None else is_text
        numbers = frame_to_numbers(X.iloc[:, ~is_text] if is_text.any() else X)
        labels = [_labels(X.iloc[:, position]) for position in np.flatnonzero(is_text)]
    else:
        names = np.array([f"x{column}" for column in range(X.shape[1])], dtype=object)
        is_text, numbers, labels = np.zeros(X.shape[1], dtype=bool), X, []
    numbers = sparse.csr_array(numbers) if sparse.issparse(numbers) else numbers
    if numbers.dtype.kind == "f" and np.isinf(stored_values(numbers)).any():
        infinite = np.unique((abs(numbers) == np.inf).nonzero()[1])
        raise InputError(
            f"These columns hold an infinite value: {listing(names[~is_text][infinite])}. "
            "Replace it, or leave the cell empty."
        )
    text = np.array(labels, dtype=object).reshape(len(labels), X.shape[0]).T
    return Columns(numbers, text, names, is_text)


def stored_values(numbers: Any) -> np.ndarray:
    return numbers.data if sparse.issparse(numbers) else numbers


def nan_as_zero(numbers: Any) -> Any:
    """Copied only if there is any."""
    if numbers.dtype.kind == "f" and np.isnan(stored_values(numbers)).any():
        numbers = numbers.copy()
        np.nan_to_num(stored_values(numbers), copy=False)
    return numbers


def _find_text(frame: pd.DataFrame) -> np.ndarray:
    is_text = np.array([dtype.kind not in "iufb" for dtype in frame.dtypes.to_numpy()], dtype=bool)
    for position in np.flatnonzero(is_text):
        is_text[position] = pd.api.types.infer_dtype(frame.iloc[:, position]) not in _NUMBER_TYPES
    return is_text


def _labels(column: pd.Series) -> np.ndarray:
    """ "Male " and "male" are one level, and so are 2 and the 2.0 that a gap makes of it."""
    codes, values = pd.factorize(column)
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
    return np.array([*(str(value).strip().casefold() for value in whole), ""], dtype=object)[codes]
