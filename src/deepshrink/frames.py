"""A DataFrame's numbers. pandas and scikit-learn go column by column, which can outlast a fit."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from deepshrink.errors import InputError, listing


def frame_to_numbers(frame: pd.DataFrame) -> Any:
    """An array of the frame's own type; or a CSC matrix, if all its columns are sparse."""
    dtypes = frame.dtypes.to_numpy()
    if len(dtypes) and all(map(_omits_zeros, dtypes)):
        return _sparse_matrix(frame)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(dtypes)):
        return frame.to_numpy()
    try:
        return frame.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        text = frame.select_dtypes(exclude=["number", "bool"]).columns
        raise InputError(
            f"These columns hold text, not numbers: {listing(text)}. "
            "Encode them, or use run_study, which does."
        ) from error


def _omits_zeros(dtype: Any) -> bool:
    """pandas 3 gives the zeros of a matrix of floats the fill value NaN."""
    return isinstance(dtype, pd.SparseDtype) and (pd.isna(fill := dtype.fill_value) or fill == 0)


def _sparse_matrix(frame: pd.DataFrame) -> Any:
    columns = list(frame._iter_column_arrays())  # the public routes build a Series for each
    rows = [column.sp_index.to_int_index().indices for column in columns]
    values = np.concatenate([column.sp_values for column in columns])
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_matrix((values, np.concatenate(rows), starts), shape=frame.shape)
