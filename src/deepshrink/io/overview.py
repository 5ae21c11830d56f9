"""What was read, and how, as the text that `deepshrink inspect` prints."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.errors import listing
from deepshrink.frames import frame_to_numbers
from deepshrink.io.outcome import Target
from deepshrink.io.table import Table

_FEW = 5  # samples in a class: the usual number of folds


def overview(table: Table, target: Target | None = None) -> str:
    """The table's size and content, its outcome, and every decision made in reading them.

    Examples
    --------
    >>> print(overview(Table(pd.DataFrame({"TP53": [0, 7]}, index=["a", "b"]))))
    2 samples by 1 features
    Samples      'a', 'b'
    Features     'TP53'
    Values       whole numbers from 0 to 7; 50% zero; 0 missing
    """
    features = table.features
    is_numeric = np.array([dtype.kind in "biuf" for dtype in features.dtypes], dtype=bool)
    facts = {
        "Samples": _some(features.index),
        "Features": _some(features.columns),
        "Values": _values(features if is_numeric.all() else features.loc[:, is_numeric]),
        "As text": _some(features.columns[~is_numeric], 12),
        "Metadata": _some(table.metadata.columns, 30),
        "Annotations": _some(table.annotations.columns, 12),
        "Outcome": _outcome(target) if target else "",
    }
    lines = [f"{len(features):,} samples by {features.shape[1]:,} features"]
    lines += [f"{title:<12} {fact}" for title, fact in facts.items() if fact]
    if notes := table.notes + (target.notes + _small_classes(target) if target else []):
        lines += ["", "How it was read", *(f"- {note}" for note in notes)]
    return "\n".join(lines)


def _some(names: Iterable[object], most: int = 5) -> str:
    return listing(
        (text if len(text) < 60 else f"{text[:28]}...{text[-28:]}" for text in map(str, names)),
        most,
    )


def _values(numeric: pd.DataFrame) -> str:
    if numeric.empty:
        return ""
    numbers = frame_to_numbers(numeric)
    is_sparse = not isinstance(numbers, np.ndarray)
    stored = numbers.data if is_sparse else numbers
    missing = np.count_nonzero(np.isnan(stored))
    if missing == numeric.size:
        return "all missing"
    unstored: dict[str, Any] = {"initial": 0} if stored.size < numeric.size else {}
    low, high = (bound.reduce(stored, axis=None, **unstored) for bound in (np.fmin, np.fmax))
    kind = "numbers" if np.count_nonzero(np.floor(stored) != stored) > missing else "whole numbers"
    zeros = 1 - np.count_nonzero(stored) / numeric.size
    sparsely = "; stored sparse" if is_sparse else ""
    return f"{kind} from {low:,.6g} to {high:,.6g}; {zeros:.0%} zero; {missing:,} missing{sparsely}"


def _outcome(target: Target) -> str:
    start = f"{target.name!r}, {target.task}, known for {len(target.y):,} samples: "
    if not target.classes:
        low, median, high = np.quantile(target.y, [0, 0.5, 1])
        return f"{start}from {low:.6g} to {high:.6g}, median {median:.6g}"
    counts = zip(target.classes, np.bincount(target.y), strict=True)
    return start + ", ".join(f"{label!r} {count:,}" for label, count in counts)


def _small_classes(target: Target) -> list[str]:
    small = [
        label for place, label in enumerate(target.classes) if (target.y == place).sum() < _FEW
    ]
    if not small:
        return []
    return [
        f"Fewer than {_FEW} samples are in {listing(small)}, too few to be in each of {_FEW} "
        "folds. Use fewer --folds, merge classes, or empty these outcomes."
    ]
