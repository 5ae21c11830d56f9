"""How much held-out error grows when one feature takes another sample's values."""

from dataclasses import replace
from typing import Any

import numpy as np

from deepshrink.preprocessing.columns import Columns
from deepshrink.preprocessing.scaling import as_dense
from deepshrink.study.cohort import Cohort
from deepshrink.study.fitting import Fit

_N_TRIED = 20
_MOST_ROWS = 100
_BATCH_CELLS = 2**22


def added_errors(fit: Fit, train: Cohort, test: Cohort, seed: int) -> dict[int, float]:
    """The rise in mean squared error on `test`, by raw column.

    The columns tried are those that this model leans on most, so the test rows choose none.
    The stand-in values come from training rows, since a test fold may be a single subject.
    """
    weights = fit.importances(len(train.columns.names))
    tried = np.argsort(-weights, kind="stable")[:_N_TRIED]
    if len(weights) > _N_TRIED:
        tried = tried[weights[tried] > 0]
    random = np.random.default_rng(seed)
    if len(test.y) > _MOST_ROWS:
        test = test.rows(np.sort(random.permutation(len(test.y))[:_MOST_ROWS]))
    n_rows, is_text = len(test.y), test.columns.is_text
    columns = _as_floats(test.columns)
    donors = np.resize(random.permutation(len(train.y)), n_rows)
    stand_ins = _stand_ins(fit, _as_floats(train.columns.rows(donors)), columns, tried, train.kind)
    places = _places(is_text)

    def errors(stack: Columns) -> np.ndarray:
        predicted = fit.predict(stack).reshape(-1, *test.targets.shape)
        return np.square(predicted - test.targets).sum(axis=2).mean(axis=1)

    found: dict[int, float] = {}
    before = errors(columns)
    size = max(1, _BATCH_CELLS // (n_rows * len(is_text)))
    for batch in (tried[start : start + size].tolist() for start in range(0, len(tried), size)):
        stack = columns.rows(np.tile(np.arange(n_rows), len(batch)))
        for k, position in enumerate(batch):
            values = stack.text if is_text[position] else stack.numbers
            values[k * n_rows : (k + 1) * n_rows, places[position]] = stand_ins[position]
        found |= dict(zip(batch, (errors(stack) - before).tolist(), strict=True))
    return found


def _stand_ins(
    fit: Fit, donors: Columns, own: Columns, tried: np.ndarray, kind: str
) -> dict[int, np.ndarray]:
    """A count means its share of the donor's total, so it is brought to the new row's."""
    is_part, places = fit.is_part(own.is_text), _places(own.is_text)
    wanted, given = (
        rows.sum(axis=1, where=is_part[~own.is_text] & ~np.isnan(rows))
        for rows in (own.numbers, donors.numbers)
    )
    found = {}
    for position in tried.tolist():
        values = (donors.text if own.is_text[position] else donors.numbers)[:, places[position]]
        if is_part[position]:
            values = values * wanted / np.where(given > 0, given, 1)
        found[position] = (
            values.round() if is_part[position] and kind == "counts" else values.copy()
        )
    return found


def _places(is_text: np.ndarray) -> np.ndarray:
    """Of each raw column, among the text columns or among the numbers."""
    return np.where(is_text, is_text.cumsum(), (~is_text).cumsum()) - 1


def _as_floats(columns: Columns) -> Columns:
    numbers: Any = as_dense(columns.numbers)
    floats = numbers.astype(np.promote_types(numbers.dtype, np.float32), copy=False)
    return replace(columns, numbers=floats)
