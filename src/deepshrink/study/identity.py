"""What tells samples apart without describing them: id columns, and rows entered twice."""

import hashlib
import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from deepshrink.preprocessing.columns import Columns
from deepshrink.preprocessing.scaling import as_dense, column_blocks

_ID_NAME = re.compile(
    r"id|idx|index|row|unnamed: 0|"
    r"(sample|subject|patient|participant|record|case|row).?(id|no|nr|number)?|.*[ _.]id",
    re.I,
)
_FEWEST_COUNTED = 10
# Rows are equal by chance unless the columns' values could make far more rows than there are.
_ROOM_TO_DIFFER = 100


def id_columns(columns: Columns) -> np.ndarray:
    """A mask: text that never repeats, row counters, and distinct whole numbers named as ids."""
    n_rows = len(columns)
    found = np.zeros(len(columns.names), dtype=bool)
    found[columns.is_text] = [len(set(labels)) == n_rows for labels in columns.text.T]
    numeric = np.flatnonzero(~columns.is_text)
    named = np.array([bool(_ID_NAME.fullmatch(name)) for name in columns.names[numeric]], bool)
    first, second = (_row(columns.numbers, row) for row in (0, min(1, n_rows - 1)))
    counting = np.isin(first, (0, 1)) & (second == first + 1) & (n_rows >= _FEWEST_COUNTED)
    suspects = np.flatnonzero(named | counting)
    for place, block in column_blocks(columns.numbers[:, suspects]):
        counter = (np.diff(block, axis=0) == 1).all(axis=0)
        distinct = (np.diff(np.sort(block, axis=0), axis=0) > 0).all(axis=0)
        whole = (block % 1 == 0).all(axis=0)
        found[numeric[suspects[place]]] = counter | (named[suspects[place]] & distinct & whole)
    return found


def find_copies(columns: Columns) -> np.ndarray | None:
    """A number for each row, shared by identical ones. None where none is more than chance."""
    copies = pd.factorize(row_prints(columns.numbers, columns.text))[0]
    n_distinct = copies.max() + 1
    if n_distinct == len(copies):
        return None
    room = sum(np.log(len(set(labels))) for labels in columns.text.T)
    for _, block in column_blocks(columns.numbers):
        room += np.log1p((np.diff(np.sort(block, axis=0), axis=0) > 0).sum(axis=0)).sum()
        if room >= np.log(_ROOM_TO_DIFFER * n_distinct):
            break
    return copies if room >= np.log(_ROOM_TO_DIFFER * n_distinct) else None


def merged_units(units: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Units that hold copies of one row become one."""
    n_rows = len(units)
    links = sparse.coo_array((np.ones(n_rows), (units, n_rows + copies)), shape=(2 * n_rows,) * 2)
    return pd.factorize(connected_components(links, directed=False)[1][units])[0]


def row_prints(numbers: Any, text: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row. Two empty rows are not one sample, so theirs differ."""
    digests = []
    for row, labels in enumerate(text.tolist()):
        values = _row(numbers, row) + 0  # makes -0 into 0
        filled = any(labels) or (values > 0).any() or (values < 0).any()
        content = values.tobytes() + repr(labels).encode() if filled else str(row).encode()
        digests.append(hashlib.sha256(content).digest()[:8])
    return np.frombuffer(b"".join(digests), dtype="<i8").copy()


def _row(numbers: Any, row: int) -> np.ndarray:
    return as_dense(numbers[row : row + 1])[0]
