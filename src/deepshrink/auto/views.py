"""Several views of one raw table. Which suits the outcome is for the blend to find."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.ndimage import correlate1d

from deepshrink.preprocessing.columns import Columns
from deepshrink.preprocessing.compositional import row_blocks
from deepshrink.preprocessing.kinds import recognise_kind, recognise_measurements, sample_columns
from deepshrink.preprocessing.preparation import Preparation, arrange, centre_rows, fit_preparation
from deepshrink.preprocessing.scaling import CLIP, Scaling, as_dense, fit_scaling
from deepshrink.trees.encoding import Encoding

# Beside the main view, which is standardised, and logged where the kind calls for it.
OTHER_VIEWS = {
    "counts": ("presence", "ranks"),
    "proportions": ("presence", "ranks"),
    "intensities": ("unscaled", "ranks"),
    "spectra": ("unscaled", "differences"),
    "plain": (),
}
_WINDOW = np.arange(-4, 5)  # the channels that a spectrum's slope is fitted to


@dataclass(frozen=True)
class Views:
    """What the training rows taught about each view."""

    kind: str
    numbers: Preparation
    trees: Preparation
    noise_floor: float  # of intensities: they are linear below it, and logged above
    scalings: dict[str, Scaling]

    def sources(self, view: str) -> np.ndarray:
        """For each column of a view, its position in the raw table."""
        if view == "trees":
            return self.trees.sources[self.encoding.sources]
        return self.numbers.sources[self.scalings[view].columns]

    @property
    def encoding(self) -> Encoding:
        width, levels = len(self.trees.sources), self.trees.levels
        return Encoding(width, dict(enumerate(levels, start=width - len(levels))))


class Viewed:
    """A table's views, each made on first use."""

    def __init__(self, views: Views, columns: Columns, dtype: type = np.float64) -> None:
        self.views, self.columns, self.dtype = views, columns, dtype
        self.made: dict[str, Any] = {}

    def __getitem__(self, view: str) -> Any:
        if view not in self.made:
            if view == "trees":
                table = self.views.trees(self.columns)
                self.made[view] = (
                    self.views.encoding(table) if isinstance(table, pd.DataFrame) else table
                )
            else:
                self.made[view] = self.views.scalings[view].sparse(self.unscaled(view), self.dtype)
        return self.made[view]

    def plain(self, view: str) -> Any:
        """As any estimator takes it."""
        return self[view] if view == "trees" else as_dense(self[view])

    def learn(self, view: str, weights: np.ndarray) -> None:
        table = self.unscaled(view)
        scaling = fit_scaling(table, weights, CLIP)
        if view in ("unscaled", "presence", "ranks") and len(scaling.columns):
            typical = np.sqrt(np.mean(scaling.scales**2))
            scaling = replace(scaling, scales=np.full_like(scaling.scales, typical), limit=np.inf)
        self.views.scalings[view] = scaling
        self.made[view] = scaling.sparse(table, self.dtype)

    def unscaled(self, view: str) -> Any:
        if view in ("main", "unscaled"):
            return self.logged
        composition, values = self.views.numbers.composition, self.columns.numbers
        if composition:
            shares_only = len(self.views.trees.sources) == composition.kept.sum()
            values = self["trees"] if shares_only else composition.shares(values)
        if view == "presence":
            return values.sign() if sparse.issparse(values) else np.sign(values)
        return _ranks(values) if view == "ranks" else _slopes(as_dense(values))

    @cached_property
    def logged(self) -> Any:
        table = self.views.numbers(self.columns)
        if self.views.kind != "intensities":
            return table
        table = as_dense(table.astype(np.float32))
        logs = table[:, : self.columns.numbers.shape[1]]
        logs /= np.float32(self.views.noise_floor)
        np.arcsinh(logs, out=logs)
        centre_rows(logs)
        return table


def fit_views(
    columns: Columns, weights: np.ndarray, kind: str | None, zeros: str | None, with_others: bool
) -> Viewed:
    kind = kind or recognise_kind(columns.numbers)
    kind = recognise_measurements(columns.numbers) if kind == "other" else kind
    whole = kind if kind in ("counts", "proportions") else "other"
    numbers = fit_preparation(columns, whole, "numbers", zeros)
    floor = _noise_floor(columns.numbers) if kind == "intensities" else 1.0
    views = Views(kind, numbers, arrange(columns, numbers.composition, "trees"), floor, {})
    viewed = Viewed(views, columns, np.float32)
    for view in ("main", *(OTHER_VIEWS[kind] if with_others else ())):
        viewed.learn(view, weights)
    del viewed.logged  # as large as the table, and no longer needed
    return viewed


def _ranks(values: Any) -> np.ndarray:
    """Within each row, over its number of known values. Ties share their mean rank."""
    ranks = np.empty(values.shape, dtype=np.float32)
    for rows, block in row_blocks(values):
        for row, out in zip(block, ranks[rows], strict=True):
            # Zeros are often most of a row, so they are counted instead of sorted.
            others = np.flatnonzero(row != 0)
            levels, codes, counts = np.unique(row[others], return_inverse=True, return_counts=True)
            n_zeros, n_known = len(row) - len(others), max(np.count_nonzero(row == row), 1)
            middles = counts.cumsum() - (counts - 1) / 2 + n_zeros * (levels > 0)
            out[:] = (counts[levels < 0].sum() + (n_zeros + 1) / 2) / n_known
            out[others] = np.where(np.isnan(levels), np.nan, middles / n_known)[codes]
    return ranks


def _slopes(values: np.ndarray) -> np.ndarray:
    """Slopes along a spectrum, over its own spread, are free of baseline and of scatter."""
    if np.isnan(values := values.astype(float)).any():
        filled = pd.DataFrame(values).interpolate(axis=1, limit_direction="both")
        values = filled.fillna(0).to_numpy()
    slopes = correlate1d(values, _WINDOW / (_WINDOW @ _WINDOW), axis=1, mode="nearest")
    return slopes / np.maximum(values.std(axis=1, keepdims=True), 1e-300)


def _noise_floor(numbers: Any) -> float:
    """Where background was subtracted, some values are negative, and most are noise."""
    values = sample_columns(numbers)
    sizes = np.abs(values[np.abs(values) > 0])
    return float(np.percentile(sizes, 50 if (values < 0).any() else 5)) if len(sizes) else 1.0
