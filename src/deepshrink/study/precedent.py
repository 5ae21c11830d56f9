"""What a saved model remembers of its training table, to say when a new one is not like it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deepshrink.errors import listing
from deepshrink.preprocessing.columns import Columns
from deepshrink.preprocessing.scaling import as_dense
from deepshrink.study.cohort import take_columns
from deepshrink.study.identity import row_prints

_N_WATCHED = 200
_REACH, _REACH_OF_A_SHARE = 2, 10  # in training ranges beyond the training range
_FACTOR_BELOW = 10  # for a feature that was always positive
_REACH_OF_A_LEVEL = 0.5  # for one sample
_LEAST_WEIGHT = 0.05
_FEWEST_TO_COMPARE = 10
_LARGEST_LOG, _LEAST_RAW = 40, 100


@dataclass(frozen=True)
class Precedent:
    """Of the features that the model leans on most."""

    watched: np.ndarray  # positions among the model's columns
    weights: np.ndarray  # this and the next four are of the numeric ones
    is_part: np.ndarray  # counts and proportions, which are compared as shares
    lows: np.ndarray
    highs: np.ndarray
    centres: np.ndarray
    levels: np.ndarray  # the least and the greatest of `_levels` in training
    least_dominance: float  # below it, a row is too even for raw values; 0 where they were not raw
    prints: np.ndarray  # a hash of each training row that is not empty

    def seen(self, columns: Columns) -> np.ndarray:
        """A mask of the training rows; empty where so few values would match by chance."""
        found = np.isin(_prints(take_columns(columns, self.watched)), self.prints)
        by_chance = pd.Series(self.prints).duplicated(keep=False).sum() / max(len(self.prints), 1)
        return found & (found.mean() > 3 * by_chance)

    def notes(self, columns: Columns, ids: np.ndarray) -> list[str]:
        watched, notes = take_columns(columns, self.watched), []
        values = _floats(watched)
        if self._looks_logged(values):
            notes.append(
                "These values look like logarithms, and the model was fitted to raw ones, so its "
                "predictions cannot be trusted. Give the table untransformed."
            )
        elif (far := self._far(values)).any():
            counts = far.sum(axis=0)
            worst = np.argsort(-counts * self.weights, kind="stable")[: np.count_nonzero(counts)]
            names = watched.names[~watched.is_text][worst]
            notes.append(
                f"Far outside the training values, in {listing(names, 4)}: "
                f"{listing(ids[far.any(axis=1)])}. Check the units; these predictions may be off."
            )
        elif direction := self._shift(values):
            notes.append(
                f"Across the model's leading features, these samples lie {direction} than any in "
                "training, so the predictions may be off. Normalise both tables in the same way."
            )
        if (seen := self.seen(columns)).any():
            notes.append(seen_note(seen))
        return notes

    def _looks_logged(self, values: np.ndarray) -> bool:
        values = np.nan_to_num(values[:, self.is_part] if self.is_part.any() else values)
        plausible = 1 < values.max(initial=0) < _LARGEST_LOG and (values % 1).any()
        return bool(plausible and np.median(_dominances(values)) < self.least_dominance)

    def _shift(self, values: np.ndarray) -> str:
        """Another batch or base of logarithm moves all features a little, and none of them far."""
        levels = _levels(values, self.centres, (self.highs - self.lows) * ~self.is_part)
        if not len(levels) or not len(self.levels):
            return ""
        (least, most), typical = self.levels, np.median(levels)
        margin = _REACH_OF_A_LEVEL * (most - least) / np.sqrt(len(levels))
        return "lower" if typical < least - margin else "higher" if typical > most + margin else ""

    def _far(self, values: np.ndarray) -> np.ndarray:
        """Where far values matter to a sample's prediction, or fill most of a column."""
        values = _as_shares(values, self.is_part)
        reach = np.where(self.is_part, _REACH_OF_A_SHARE, _REACH) * (self.highs - self.lows)
        far = (values > self.highs + reach) | (values < self.lows - reach)
        far |= (self.lows > 0) & ~self.is_part & (values < self.lows / _FACTOR_BELOW)
        far &= (self.weights > 0) & (reach > 0)
        in_column = far.sum(axis=0) > max(len(far) / 2, 2)
        return far & ((far @ self.weights >= _LEAST_WEIGHT)[:, None] | in_column)


def fit_precedent(columns: Columns, importances: np.ndarray, is_part: np.ndarray) -> Precedent:
    positions = np.sort(np.argsort(-importances, kind="stable")[:_N_WATCHED])
    watched = take_columns(columns, positions)
    numeric, values = positions[~watched.is_text], _floats(watched)
    # An estimator that gives no importances may lean on any feature.
    weights = importances[numeric] if importances.any() else np.ones(len(numeric))
    parts = is_part[numeric]
    raw = np.nan_to_num(values[:, parts] if parts.any() else values)
    least_dominance = 0.0
    if raw.shape[1] >= _FEWEST_TO_COMPARE and (parts.any() or np.median(raw.max(1)) > _LEAST_RAW):
        low, typical = np.quantile(_dominances(raw), [0.05, 0.5])
        least_dominance = float(min(low, typical / 2))
    filled = np.nan_to_num(values).any(axis=1) | (watched.text != "").any(axis=1)
    values = _as_shares(values, parts)
    lows, highs = np.fmin.reduce(values), np.fmax.reduce(values)
    centres = np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0).clip(min=1)
    levels = _levels(values, centres, (highs - lows) * ~parts)
    return Precedent(
        positions, weights / (weights.sum() or 1), parts, lows, highs, centres,
        np.sort(levels)[[0, -1]] if len(levels) else levels, least_dominance,
        _prints(watched)[filled],
    )  # fmt: skip


def seen_note(seen: np.ndarray) -> str:
    which = "this sample" if len(seen) == 1 else f"{seen.sum():,} of these {len(seen):,} samples"
    return (
        f"The model was trained on {which}, and fits its own samples better than it will new "
        "ones. The scores and predictions that `fit` wrote are held out."
    )


def _floats(columns: Columns) -> np.ndarray:
    return np.array(as_dense(columns.numbers), dtype=np.float64)


def _prints(columns: Columns) -> np.ndarray:
    """In single precision, which a table keeps on its way through any file."""
    with np.errstate(over="ignore"):
        return row_prints(_floats(columns).astype(np.float32), columns.text)


def _as_shares(values: np.ndarray, is_part: np.ndarray) -> np.ndarray:
    totals = np.nansum(values[:, is_part], axis=1, keepdims=True)
    return np.where(is_part, values / np.where(totals > 0, totals, np.nan), values)


def _levels(values: np.ndarray, centres: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Each row's mean offset from the centres, in ranges; only of rows with enough to go by."""
    offsets = ((values - centres) / np.where(ranges > 0, ranges, np.nan)).clip(-1, 1)
    return np.nanmean(offsets[(~np.isnan(offsets)).sum(axis=1) >= _FEWEST_TO_COMPARE], axis=1)


def _dominances(values: np.ndarray) -> np.ndarray:
    """Each row's largest value over its mean positive one. Logarithms bring that near 1."""
    means = values.sum(axis=1, where=values > 0) / (values > 0).sum(axis=1).clip(min=1)
    return values.max(axis=1) / np.maximum(means, 1e-300)
