"""From a raw table to a model's input, by what the training rows alone have shown."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from deepshrink.catalog import View
from deepshrink.errors import InputError
from deepshrink.preprocessing.columns import Columns, nan_as_zero, stored_values
from deepshrink.preprocessing.compositional import CLR, PrevalenceFilter, ZeroReplacer
from deepshrink.preprocessing.kinds import find_parts
from deepshrink.preprocessing.scaling import as_dense

_MOST_LEVELS = 100
# Whole numbers that stand beside counts without being counts.
_CLINICAL = re.compile(r"(host.)?(age|sex|gender|bmi|weight|height|smok\w+)([ _(].*)?", re.I)
_PSEUDO_COUNT_PERCENTILE = 5
_MOST_CELLS_FOR_PSEUDO_COUNT = 10**7  # beyond, evenly spaced rows stand for all


@dataclass(frozen=True)
class Composition:
    """Counts or proportions, as shares of each sample's total or as centred log-ratios."""

    parts: np.ndarray  # the numeric columns that add up to the total
    kept: np.ndarray  # which of the parts are common enough to use
    pseudo_count: float
    zeros: ZeroReplacer | None

    def shares(self, numbers: Any) -> Any:
        """Sparse stays sparse, and missing stays missing."""
        parts = self._parts(numbers)
        totals = nan_as_zero(parts).sum(axis=1, dtype=np.float64)
        factors = (1 / np.where(totals > 0, totals, 1)).astype(np.float32)[:, None]
        shares = _take(parts.astype(np.float32), np.flatnonzero(self.kept))
        if sparse.issparse(shares):
            return (shares * factors).tocsr()
        shares *= factors
        return shares

    def log_ratios(self, numbers: Any) -> np.ndarray:
        if self.zeros:
            replaced = self.zeros.transform(self.kept_counts(numbers))
            return CLR().fit_transform(replaced).astype(np.float32)
        logs = as_dense(self.shares(numbers))
        logs += np.float32(self.pseudo_count)
        np.log(logs, out=logs)
        centre_rows(logs)
        return logs

    def kept_counts(self, numbers: Any) -> np.ndarray:
        return np.nan_to_num(as_dense(self._parts(numbers)[:, self.kept]).astype(np.float32))

    def _parts(self, numbers: Any) -> Any:
        parts = _take(numbers, self.parts)
        if (stored_values(parts) < 0).any():
            raise InputError(
                "The model was fitted to counts or proportions, and this table has negative "
                "values. Give it untransformed, as the training table was."
            )
        return parts


@dataclass(frozen=True)
class Preparation:
    """Its output has the composition's columns, then the other numbers, then the text columns."""

    composition: Composition | None
    others: np.ndarray
    levels: list[np.ndarray]  # of each text column
    view: View
    sources: np.ndarray  # for each output column, its position in the raw table

    def __call__(self, columns: Columns) -> Any:
        if self.view == "raw":
            return columns
        blocks, for_trees = [], self.view == "trees"
        if self.composition:
            view = self.composition.shares if for_trees else self.composition.log_ratios
            blocks.append(view(columns.numbers))
        if len(self.others) or not blocks:
            blocks.append(_take(columns.numbers, self.others))
        codes = [
            pd.Index(levels, dtype=object).get_indexer(labels)
            for levels, labels in zip(self.levels, columns.text.T, strict=True)
        ]
        if for_trees and codes:
            frame = pd.DataFrame(as_dense(_side_by_side(blocks)))
            for levels, code in zip(self.levels, codes, strict=True):
                frame[frame.shape[1]] = pd.Categorical.from_codes(code, levels)
            return frame
        for levels, code in zip(self.levels, codes, strict=True):
            blocks.append((code[:, None] == np.arange(len(levels))).astype(np.int8))
        return _side_by_side(blocks)

    def output_names(self, names: np.ndarray) -> np.ndarray:
        """The raw table's names, with the level added to each indicator's."""
        outputs = names[self.sources]
        if self.view == "numbers" and self.levels:
            levels = np.concatenate(self.levels)
            outputs[len(outputs) - len(levels) :] += " = " + levels
        return outputs


def fit_preparation(
    columns: Columns, kind: str, view: View = "numbers", zeros: str | None = None
) -> Preparation:
    """`zeros` names a `ZeroReplacer` method; by default a pseudo-count is added instead."""
    composition = None if kind == "other" else _fit_composition(columns, zeros)
    return arrange(columns, composition, view)


def arrange(columns: Columns, composition: Composition | None, view: View) -> Preparation:
    numeric, textual = np.flatnonzero(~columns.is_text), np.flatnonzero(columns.is_text)
    others, used = np.arange(len(numeric)), []
    if composition:
        others = np.delete(others, composition.parts)
        used.append(numeric[composition.parts[composition.kept]])
    levels = [_repeated_levels(labels) for labels in columns.text.T]
    widths = [1 if view == "trees" else len(found) for found in levels]
    sources = np.concatenate([*used, numeric[others], np.repeat(textual, widths)])
    if not len(sources):
        raise InputError("No column can serve as a feature: none holds numbers or repeated text.")
    if view == "raw":
        sources = np.arange(len(columns.names))
    return Preparation(composition, others, levels, view, sources)


def centre_rows(logs: np.ndarray) -> None:
    """In place, ignoring NaN."""
    means = logs.mean(axis=1, dtype=np.float64)
    for row in np.flatnonzero(np.isnan(means)):
        known = logs[row, ~np.isnan(logs[row])]
        means[row] = known.sum(dtype=np.float64) / max(len(known), 1)
    logs -= means[:, None].astype(logs.dtype)


def find_composition(columns: Columns) -> np.ndarray:
    """Which of the numeric columns add up to a sample's total."""
    names, parts = columns.names[~columns.is_text], find_parts(columns.numbers)
    parts = parts[np.array([not _CLINICAL.fullmatch(name) for name in names[parts]], dtype=bool)]
    if len(parts) < 2:
        raise InputError("Counts and proportions cannot be negative. Use --kind other.")
    return parts


def empty_samples(numbers: Any, parts: np.ndarray) -> np.ndarray:
    """A failed library has no composition."""
    return np.asarray((_take(numbers, parts) > 0).sum(axis=1)).ravel() == 0


def _fit_composition(columns: Columns, zeros: str | None) -> Composition:
    numbers, parts = columns.numbers, find_composition(columns)
    present = _take(numbers, parts) > 0
    kept = PrevalenceFilter().fit(present).kept_
    if kept.sum() < 2:
        kept[:] = True
    unfitted = Composition(parts, kept, 0.0, None)
    step = 1 + stored_values(numbers).size // _MOST_CELLS_FOR_PSEUDO_COUNT
    shares = stored_values(unfitted.shares(numbers[::step]))
    positive = shares[shares > 0]
    pseudo_count = np.percentile(positive, _PSEUDO_COUNT_PERCENTILE) if len(positive) else 1
    replacer = ZeroReplacer(zeros).fit(unfitted.kept_counts(numbers)) if zeros else None
    return Composition(parts, kept, float(pseudo_count), replacer)


def _repeated_levels(labels: np.ndarray) -> np.ndarray:
    """A level that one sample has cannot be learned from, so an id column yields none."""
    counts = pd.Series(labels[labels != ""], dtype=object).value_counts()
    return np.sort(counts[counts > 1].index[:_MOST_LEVELS].to_numpy(dtype=object))


def _take(numbers: Any, columns: np.ndarray) -> Any:
    return numbers if len(columns) == numbers.shape[1] else numbers[:, columns]


def _side_by_side(blocks: list[Any]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    if sparse.issparse(blocks[0]):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack([as_dense(block) for block in blocks])
