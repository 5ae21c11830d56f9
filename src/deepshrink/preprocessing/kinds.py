"""Recognise what kind of numbers a table holds."""

from typing import Any

import numpy as np
from scipy import sparse

from deepshrink.preprocessing.columns import nan_as_zero
from deepshrink.preprocessing.scaling import as_dense, column_blocks

KINDS = ("counts", "proportions", "other")
_FEWEST_PARTS = 10
# A table of counts may carry a few clinical columns beside them.
_NEARLY_ALL = 0.95
_LEAST_TOP_COUNT = 20  # genotypes, ratings and indicators stay below
_MOST_READINGS, _STEADY = 200, 0.5  # columns; and a standard deviation over its mean
_FEWEST_CHANNELS = 50  # fewer columns are more likely a mix of units than one instrument's
_SAMPLED_COLUMNS, _SAMPLED_ROWS = 500, 2000


def recognise_kind(numbers: Any) -> str:
    """ "counts", "proportions" or "other"."""
    parts = find_parts(numbers)
    if not numbers.shape[0] or len(parts) < max(_FEWEST_PARTS, _NEARLY_ALL * numbers.shape[1]):
        return "other"
    filled = nan_as_zero(numbers if len(parts) == numbers.shape[1] else numbers[:, parts])
    totals, means = (filled.sum(axis=axis, dtype=np.float64) for axis in (1, 0))
    zeros = len(totals) * len(parts) - (numbers != 0).sum(axis=0)[parts].sum()
    # Abundances, unlike measurements, have absent parts and a few that dwarf the rest.
    skewed = means.mean() > 1.3 * np.median(means)
    abundances = skewed and zeros > 0.01 * len(totals) * len(parts)
    if _are_whole(filled).all():
        counted = abundances and filled.max() >= _LEAST_TOP_COUNT
        return "counts" if counted and not _are_readings(filled, means) else "other"
    low, high = np.quantile(totals, [0.05, 0.95])
    # Totals alone do not tell: those of any wide or normalised table of logs are equal too.
    is_unit = any(abs(high - one) <= 0.01 * one for one in (1, 100))
    closed = high - low <= 0.01 * high and (is_unit or skewed)
    filtered = abundances and any(0.05 * one < high <= 1.001 * one for one in (1, 100))
    return "proportions" if closed or filtered else "other"


def recognise_measurements(numbers: Any) -> str:
    """Of the kind "other": smooth "spectra", skewed "intensities", or "plain" numbers."""
    if numbers.shape[1] < _FEWEST_CHANNELS:
        return "plain"
    values = sample_columns(numbers)
    sizes = np.abs(values[values != 0])
    centred = values - values.mean(axis=0)
    spreads = centred.std(axis=0)
    if not spreads.any():
        return "plain"
    steps = sample_columns(numbers, shift=1) - values
    if (
        len(np.unique(sizes)) > 10
        and np.median((steps.std(axis=0) / np.maximum(spreads, 1e-300))[spreads > 0]) < 0.3
    ):
        return "spectra"
    skewness = np.mean((centred[:, spreads > 0] / spreads[spreads > 0]) ** 3, axis=0)
    heavy_tail = sizes.mean() > 1.3 * np.median(sizes)
    mostly_positive = (values < 0).mean() < 0.35
    return (
        "intensities" if heavy_tail and mostly_positive and np.median(skewness) > 0.3 else "plain"
    )


def sample_columns(numbers: Any, shift: int = 0) -> np.ndarray:
    """Evenly spaced rows and columns, or the columns' right-hand neighbours, with NaN as 0."""
    columns = np.unique(np.linspace(0, numbers.shape[1] - 2, _SAMPLED_COLUMNS).astype(int)) + shift
    step = -(-numbers.shape[0] // _SAMPLED_ROWS)
    return np.nan_to_num(as_dense(numbers[::step, columns]).astype(np.float64))


def find_parts(numbers: Any) -> np.ndarray:
    """The columns that can be parts of a whole: never negative, and whole if nearly all are."""
    usable = (numbers < 0).sum(axis=0) == 0
    if not usable.any():
        return np.flatnonzero(usable)
    counted = usable & _are_whole(numbers)
    return np.flatnonzero(counted if counted.sum() >= _NEARLY_ALL * usable.sum() else usable)


def _are_readings(whole: Any, totals: np.ndarray) -> bool:
    """A short table whose large columns are steady: pulses and platelets, and not abundances."""
    if whole.shape[1] > _MOST_READINGS:
        return False
    large = as_dense(whole[:, np.flatnonzero(totals >= np.quantile(totals[totals > 0], 0.6))])
    return bool(np.median(large.std(axis=0) / large.mean(axis=0)) < _STEADY)


def _are_whole(numbers: Any) -> np.ndarray:
    """For each column, ignoring NaN."""
    whole = np.ones(numbers.shape[1], dtype=bool)
    if numbers.dtype.kind != "f":
        return whole
    if sparse.issparse(numbers):
        whole[numbers.indices[numbers.data > np.floor(numbers.data)]] = False
        return whole
    for place, block in column_blocks(numbers):
        whole[place] = ~(block > np.floor(block)).any(axis=0)
    return whole
