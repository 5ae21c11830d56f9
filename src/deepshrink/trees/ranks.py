"""Rank each column once, into at most 255 bins, for all the trees that will be grown on it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from deepshrink.compiled import in_threads, index, inlined, kernel, signed
from deepshrink.trees.encoding import OTHER_LEVEL

MOST_BINS = 255
_MANY_COLUMNS, _FEWER_BINS = 20_000, 63  # or the bins' bounds would outweigh the table
PLAIN, GAPPED, CATEGORICAL = range(3)  # the kinds of column; a gapped one has missing values

_LAYOUT = np.dtype(
    [
        ("codes_at", "i8"),  # -1 where there is only a list
        ("list_at", "i8"),
        ("bounds_at", "i8"),
        ("list_length", "i4"),
        ("n_bins", "i2"),
        ("kind", "i2"),
    ]
)
_BLOCK_CELLS = 2**17
_CELLS_FOR_A_STORED_VALUE = 32  # a sparse column gets a code for each row if it is this full
_MISSING_KEY = 2**32 - 1


class Ranks(NamedTuple):
    """Each cell's bin number, its code. Missing values have a last bin, at infinity.

    A column that is mostly one value has a list of its other cells, in order of code. Among them,
    under the row number `n_rows`, stands the common value. A very sparse column has only the list.
    """

    layout: np.ndarray  # where to find each column in the arrays below
    codes: np.ndarray
    listed_rows: np.ndarray
    listed_codes: np.ndarray
    fills: np.ndarray  # each column's median, or -inf if it has missing values
    lows: np.ndarray  # the least value of each bin
    highs: np.ndarray  # and the greatest; the same array if rows are so few that no bin is shared


@dataclass(frozen=True)
class RankedTable:
    """What `rank_columns` returns. Any number of forests and threads may share one."""

    X: Any
    ranks: Ranks

    def with_columns(self, extra: np.ndarray) -> "RankedTable":
        """A table with more numeric columns on the right. Only those are ranked."""
        return RankedTable(beside(self.X, extra), _join([self.ranks, rank_columns(extra).ranks]))


def rank_columns(
    X: Any, categorical: np.ndarray | None = None, n_jobs: int | None = None
) -> RankedTable:
    """Rank an array or sparse matrix. `categorical` flags the columns that hold levels 0 to 31."""
    n_rows, n_columns = X.shape
    flags = np.zeros(n_columns, dtype=bool) if categorical is None else np.array(categorical, bool)
    most_bins = MOST_BINS if n_columns <= _MANY_COLUMNS else _FEWER_BINS
    if sparse.issparse(X):
        return RankedTable(X.tocsr(), _rank_sparse(X, flags, most_bins))

    def rank_block(start: int) -> Ranks:
        # Copying before transposing reads a wide table in runs.
        values = np.ascontiguousarray(single_precision(X[:, start : start + width], "K").T)
        keys = _sort_keys(values.ravel().view(np.uint32), np.tile(rows, len(values)))
        keys.reshape(values.shape).sort()
        starts = np.arange(len(values) + 1) * n_rows
        return _rank_sorted(keys, starts, n_rows, flags[start : start + width], most_bins)

    width, rows = max(1, _BLOCK_CELLS // n_rows), np.arange(n_rows, dtype=np.uint32)
    blocks = in_threads(rank_block, range(0, n_columns, width), n_jobs)
    return RankedTable(X, _join(blocks, n_jobs))


def beside(X: Any, extra: np.ndarray) -> Any:
    """X with more columns on the right, sparse if X is."""
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(extra)], format="csr")
    with np.errstate(over="ignore"):
        return np.concatenate([X, extra], axis=1, dtype=np.float32)


def single_precision(values: np.ndarray, order: Any = "C") -> np.ndarray:
    """A float32 copy. Values too large for it become infinite, which keeps order."""
    with np.errstate(over="ignore"):
        return np.array(values, dtype=np.float32, order=order)


def _rank_sparse(X: Any, categorical: np.ndarray, most_bins: int) -> Ranks:
    """One stored zero, in a row past the last, stands for all the zeros of its column."""
    n_rows = X.shape[0]
    X = X.tocsc(copy=True)
    X.sum_duplicates()
    X.data = single_precision(X.data)
    X.eliminate_zeros()
    gapped = np.diff(X.indptr) < n_rows
    values = np.insert(X.data, X.indptr[:-1][gapped], 0)
    rows = np.insert(X.indices.astype(np.uint32), X.indptr[:-1][gapped], n_rows)
    starts = X.indptr + np.append(0, np.cumsum(gapped))
    keys = _sort_keys(values.view(np.uint32), rows)
    for start, end in pairwise(starts.tolist()):
        keys[start:end].sort()
    return _rank_sorted(keys, starts, n_rows, categorical, most_bins)


def _rank_sorted(
    keys: np.ndarray, starts: np.ndarray, n_rows: int, categorical: np.ndarray, most_bins: int
) -> Ranks:
    lengths = np.diff(starts)
    coded = lengths * _CELLS_FOR_A_STORED_VALUE >= n_rows
    layout = np.zeros(len(lengths), dtype=_LAYOUT)
    layout["codes_at"] = np.where(coded, (np.cumsum(coded) - 1) * n_rows, -1)
    layout["kind"] = np.where(categorical, CATEGORICAL, PLAIN)
    room = np.where(categorical, OTHER_LEVEL + 1, np.minimum(lengths, most_bins + 1))
    lows = np.empty(room.sum(), dtype=np.float32)
    ranks = Ranks(
        layout,
        np.empty(coded.sum() * n_rows, dtype=np.uint8),
        np.empty(len(keys), dtype=np.uint32),
        np.empty(len(keys), dtype=np.uint8),
        np.empty(len(lengths), dtype=np.float32),
        lows,
        lows if n_rows <= most_bins else np.empty_like(lows),
    )
    code_of = np.empty(n_rows + 1, np.uint8)
    n_listed, n_bins = _number_bins(keys, starts, n_rows, most_bins, ranks, code_of)
    if n_bins < 0:
        raise ValueError(f"A categorical column must hold level numbers from 0 to {OTHER_LEVEL}.")
    return ranks._replace(
        listed_rows=ranks.listed_rows[:n_listed].copy(),
        listed_codes=ranks.listed_codes[:n_listed].copy(),
        lows=ranks.lows[:n_bins],
        highs=ranks.highs[:n_bins],
    )


def _join(parts: list[Ranks], n_jobs: int | None = None) -> Ranks:
    if len(parts) == 1:
        return parts[0]
    # numpy joins plain numbers much faster than records.
    plain = [part._replace(layout=part.layout.view(np.int64)) for part in parts]
    *fields, highs = zip(*plain, strict=True)
    if not all(np.may_share_memory(part.lows, part.highs) for part in parts):
        fields.append(highs)
    layout, *others = in_threads(np.concatenate, fields, n_jobs)
    joined = Ranks._make([layout.view(_LAYOUT), *others[:5], others[-1]])
    sizes = np.array([(len(part.codes), len(part.listed_rows), len(part.lows)) for part in parts])
    offsets = np.repeat(sizes.cumsum(axis=0) - sizes, [len(part.layout) for part in parts], axis=0)
    offsets[joined.layout["codes_at"] < 0, 0] = 0
    for field, offset in zip(("codes_at", "list_at", "bounds_at"), offsets.T, strict=True):
        joined.layout[field] += offset
    return joined


def _sort_keys(bits: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Integers that sort as the floats do, NaN last, each with its row in the low half."""
    keys = np.empty(len(bits), dtype=np.int64)
    _write_keys(bits, rows, keys)
    return keys.view(np.uint64)


@kernel(_nrt=False)
def _write_keys(bits: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(bits)):
        size = signed(bits[i]) & 0x7FFFFFFF
        key = 2**31 + (-1 if bits[i] >> 31 else 1) * min(size, 0x7F7FFFFF)  # infinity is clipped
        keys[i] = (_MISSING_KEY if size > 0x7F800000 else key) << 32 | rows[i]


@inlined
def _key(entry: np.uint64) -> np.int64:
    return signed(entry >> index(32))


@inlined
def _value(key: int) -> np.float32:
    return np.uint32(key - 2**31 if key >= 2**31 else 2**32 - key).view(np.float32)


@kernel(_nrt=False)
def _number_bins(
    keys: np.ndarray,
    starts: np.ndarray,
    n_rows: int,
    most_bins: int,
    ranks: Ranks,
    code_of: np.ndarray,
) -> tuple[int, int]:
    """Fill `ranks` from sorted keys. Returns how many listed cells and bins it used."""
    n_listed = n_bounds = 0
    for column in range(len(starts) - 1):
        entries, layout = keys[starts[column] : starts[column + 1]], ranks.layout[column]
        n_known = len(entries)
        while n_known > 0 and _key(entries[n_known - 1]) == _MISSING_KEY:
            n_known -= 1

        n_distinct = run = longest = seen = 0
        previous = common = median = -1
        for i in range(n_known):
            key = _key(entries[i])
            copies = n_rows + 1 - len(entries) if np.uint32(entries[i]) == n_rows else 1
            n_distinct += key != previous
            run = copies + run * (key == previous)
            common, longest = key if run > longest else common, max(run, longest)
            median = key if 2 * seen < n_rows else median
            previous, seen = key, seen + copies
        ranks.fills[column] = _value(median) if n_known == len(entries) else -np.inf

        # Too many values are shared out evenly; the commonest keeps a bin to itself.
        step = n_distinct if n_distinct <= most_bins else most_bins - 3
        code, previous, filled, zero_code = -1, -1, 0, -1
        low, categorical = np.float32(0), layout.kind == CATEGORICAL
        for i in range(n_known):
            key = _key(entries[i])
            value, new = _value(key), key != previous
            filled += step * new
            full = filled >= n_distinct
            filled -= n_distinct * full
            opens = new & (full | (key == common) | (previous == common) | (i == 0))
            code, low, previous = code + opens, value if opens else low, key
            if categorical:
                if not 0 <= value <= OTHER_LEVEL:
                    return 0, -1
                code = int(value)
            ranks.lows[index(n_bounds + code)] = low
            ranks.highs[index(n_bounds + code)] = value
            code_of[i] = code
            zero_code = code if np.uint32(entries[i]) == n_rows else zero_code
        if n_known < len(entries):
            if categorical:
                return 0, -1
            code, layout.kind = code + 1, GAPPED
            ranks.lows[n_bounds + code] = ranks.highs[n_bounds + code] = np.inf
            for i in range(n_known, len(entries)):
                code_of[i] = code
        layout.bounds_at, layout.n_bins, layout.list_at = n_bounds, code + 1, n_listed
        n_bounds += code + 1

        if layout.codes_at >= 0:
            codes = ranks.codes[layout.codes_at :]
            for row in range(n_rows if zero_code >= 0 else 0):
                codes[row] = zero_code
            for i in range(len(entries)):
                if np.uint32(entries[i]) < n_rows:
                    codes[np.uint32(entries[i])] = code_of[i]
        if 2 * longest > n_rows and (zero_code < 0 or _value(common) == 0):
            previous = -1
            for i in range(len(entries)):
                key = _key(entries[i])
                if key != common or previous != common:
                    ranks.listed_rows[n_listed] = n_rows if key == common else np.uint32(entries[i])
                    ranks.listed_codes[n_listed] = code_of[i]
                    n_listed += 1
                previous = key
            layout.list_length = n_listed - layout.list_at
    return n_listed, n_bounds
