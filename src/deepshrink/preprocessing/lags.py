"""The recent past of a series, as features."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from deepshrink.base import Estimator, check_numbers
from deepshrink.errors import InputError
from deepshrink.preprocessing.scaling import as_dense

_MOST_CELLS = 10**9


class LagWindow(TransformerMixin, Estimator):
    """Replace each row, in time order, by the `n_lags` rows before it, the latest first.

    A row never sees itself or a later one. What lies before the first row is NaN, so the rows
    still line up with their outcomes. Transform the whole series, then split it.

    Parameters
    ----------
    n_lags : int
    differences : bool
        Give the older rows as differences from the latest, which a trend does not carry out of
        the range that a model has seen.

    Examples
    --------
    >>> LagWindow(2).fit_transform([[1], [2], [4]]).tolist()
    [[nan, nan], [1.0, nan], [2.0, 1.0]]
    """

    def __init__(self, n_lags: int = 1, *, differences: bool = False) -> None:
        self.n_lags = n_lags
        self.differences = differences

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the columns; nothing is learned."""
        if not (isinstance(self.n_lags, Integral) and self.n_lags > 0):
            raise InputError(f"The number of lags must be at least 1; got {self.n_lags!r}.")
        check_numbers(self, X, fitting=True)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Rows by `n_lags` times the columns."""
        X = check_numbers(self, X, fitting=False)
        n_rows, n_columns = X.shape
        if n_rows * n_columns * self.n_lags > _MOST_CELLS:
            raise InputError(f"The windows would exceed {_MOST_CELLS:,} cells. Use fewer lags.")
        X = as_dense(X)
        windows = np.empty((n_rows, self.n_lags, n_columns))
        windows[: self.n_lags] = np.nan
        for lag in range(1, min(self.n_lags + 1, n_rows)):
            windows[lag:, lag - 1] = X[:-lag]
        if self.differences:
            windows[:, 1:] -= windows[:, :1]
        return windows.reshape(n_rows, -1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Each column's name with its lag, such as "price (t-2)"."""
        check_is_fitted(self)
        names = self._feature_names() if input_features is None else input_features
        steps = ["t-1"] + [
            f"t-{lag} less t-1" if self.differences else f"t-{lag}"
            for lag in range(2, self.n_lags + 1)
        ]
        return np.array([f"{name} ({step})" for step in steps for name in names], dtype=object)
