"""Descriptive statistics by class, the "Table 1" of a paper: GMDH2's `Table`."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from deepshrink.errors import InputError, check_choice, suggest
from deepshrink.frames import frame_to_numbers
from deepshrink.preprocessing.scaling import column_blocks
from deepshrink.study.description import Description, Row

SPREADS = {"min-max": ("min", "max"), "Q1-Q3": ("q1", "q3")}
PERCENTAGES = {"column": "the class", "row": "the level", "total": "all samples"}
MOST_CLASSES = 50

_QUANTILES = {"min": 0, "q1": 0.25, "median": 0.5, "q3": 0.75, "max": 1}
_STATISTICS = ["n", "missing", "mean", "sd", *_QUANTILES]
_MISSING = "(missing)"
_MOST_NUMERIC_CLASSES = 10
_MOST_DIGITS = 15


def describe(
    X: Any,
    y: Any = None,
    *,
    spread: str = "min-max",
    percentages: str = "column",
    digits: int | tuple[int, int] = (2, 1),
    categorical: Collection[Any] = (),
    max_levels: int = 50,
) -> Description:
    """For each class: mean ± sd (median, range) of numbers, and count (percent) of categories.

    Missing values are counted in a row of their own, and left out of all other figures.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix
    y : sequence or column name, optional
        The classes. A numeric outcome of more than 10 values is cut at its quartiles.
    spread : {"min-max", "Q1-Q3"}
    percentages : {"column", "row", "total"}
        Percent of the class, of the level, or of all samples.
    digits : int or (int, int)
        Decimals of the numbers and of the percentages.
    categorical : column names
        Numeric columns whose values are codes.
    max_levels : int
        A variable with more levels shows the commonest, and the rest as one.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"age": [30, 40, 50, 70], "smokes": ["no", "no", "yes", "no"]})
    >>> describe(table, ["well", "well", "ill", "ill"], digits=0).table
           variable level                    ill                  well
    0  Observations                            2                     2
    1           age        60 ± 14 (60, 50 - 70)  35 ± 7 (35, 30 - 40)
    2        smokes    no                1 (50%)              2 (100%)
    3        smokes   yes                1 (50%)              0 (  0%)
    """
    check_choice("spread", spread, SPREADS)
    check_choice("percentages", percentages, PERCENTAGES)
    number_digits, percent_digits = _check_digits(digits)
    if max_levels < 1:
        raise InputError(f"max_levels must be at least 1; got {max_levels}.")
    X, names = _as_table(X)
    shown = np.ones(len(names), dtype=bool)
    if isinstance(y, str):
        shown = ~_named(names, [y])
        y = _column(X, int(shown.argmin()))
    codes, classes = _classes(y, X.shape[0])
    numeric = shown & _is_numeric(X) & ~_named(names, categorical)

    values = _numeric_statistics(X, np.flatnonzero(numeric), codes, len(classes))
    cells = iter(_numeric_cells(values, spread, number_digits))
    n_missing = iter(values[:, :, _STATISTICS.index("missing")].astype(int).tolist())
    rows = [["Observations", "", *map(str, np.bincount(codes))]]
    for position, name in zip(np.flatnonzero(shown), map(str, names[shown]), strict=True):
        if numeric[position]:
            rows.append([name, "", *next(cells)])
            missing = next(n_missing)
        else:
            levels, counts, missing = _level_counts(_column(X, int(position)), codes, max_levels)
            level_cells = _level_cells(counts, percentages, percent_digits)
            rows += [[name, *row] for row in zip(levels, *level_cells, strict=True)]
        if any(missing):
            rows.append([name, _MISSING, *map(str, missing)])

    columns = pd.MultiIndex.from_product([classes, _STATISTICS], names=["class", "statistic"])
    statistics = pd.DataFrame(values.reshape(-1, len(columns)), names[numeric], columns)
    notes = [f"Numbers: mean ± sd (median, {spread.replace('-', ' - ')})."] if numeric.any() else []
    if (shown & ~numeric).any():
        notes.append(f"Categories: count (percent of {PERCENTAGES[percentages]}).")
    table = pd.DataFrame(rows, columns=["variable", "level", *classes], dtype=object)
    return Description(table, statistics, " ".join(notes))


def _check_digits(digits: Any) -> tuple[int, int]:
    pair = (digits, digits) if np.ndim(digits) == 0 else tuple(digits)
    if len(pair) != 2 or not all(
        isinstance(n, Integral) and 0 <= int(n) <= _MOST_DIGITS for n in pair
    ):
        raise InputError(
            f"digits must be one or two whole numbers from 0 to {_MOST_DIGITS}; got {digits!r}."
        )
    return int(pair[0]), int(pair[1])


def _as_table(X: Any) -> tuple[Any, pd.Index]:
    if sparse.issparse(X):
        X, names = sparse.csc_array(X), None
    else:
        if getattr(X, "ndim", 2) > 2:
            raise InputError(f"X must be a table of samples by variables; got shape {X.shape}.")
        named = isinstance(X, pd.DataFrame | pd.Series | dict)
        X = pd.DataFrame(X).infer_objects()
        names = X.columns.to_flat_index() if named else None
    if not X.shape[0]:
        raise InputError("The table has no samples. Give at least one.")
    return X, pd.Index([f"x{k}" for k in range(X.shape[1])]) if names is None else names


def _named(names: pd.Index, wanted: Collection[Any]) -> np.ndarray:
    wanted = [wanted] if isinstance(wanted, str) else list(wanted)
    for name in wanted:
        if name not in names:
            raise InputError(f"There is no column {name!r}. {suggest(str(name), names)}")
    return np.asarray(names.isin(wanted))


def _column(X: Any, position: int) -> pd.Series:
    if sparse.issparse(X):
        return pd.Series(X[:, [position]].toarray().ravel())
    return X.iloc[:, position]


def _is_numeric(X: Any) -> np.ndarray:
    if sparse.issparse(X):
        return np.ones(X.shape[1], dtype=bool)
    return np.array([dtype.kind in "iuf" for dtype in X.dtypes], dtype=bool)


def _levels(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's level, or -1 where it is missing; and the levels in their own order, or sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, levels = column.array.codes, column.array.categories
    else:
        codes, levels = pd.factorize(column, sort=True)
    names = [f"{level:.15g}" if isinstance(level, float) else str(level) for level in levels]
    return codes.astype(np.intp), [name or "(empty)" for name in names]


def _classes(y: Any, n_rows: int) -> tuple[np.ndarray, list[str]]:
    if y is None:
        return np.zeros(n_rows, dtype=int), ["All"]
    if np.shape(y) != (n_rows,):
        raise InputError(f"Give one class for each of the {n_rows} samples; got {np.shape(y)}.")
    y = pd.Series(y).infer_objects()
    if y.dtype.kind in "iuf" and y.nunique() > _MOST_NUMERIC_CLASSES:
        y = _quartile_groups(y.to_numpy(dtype=float, na_value=np.nan))
    codes, names = _levels(y)
    present, codes = np.unique(np.where(codes < 0, len(names), codes), return_inverse=True)
    if len(present) > MOST_CLASSES:
        raise InputError(
            f"The outcome has {len(present):,} classes, and the limit is {MOST_CLASSES}. "
            "Check that it is not a column of ids."
        )
    return codes, [[*names, _MISSING][code] for code in present]


def _quartile_groups(y: np.ndarray) -> pd.Series:
    edges = np.nanquantile(y, [0.25, 0.5, 0.75], method="lower")
    group = np.where(np.isnan(y), -1, np.searchsorted(edges, y))
    parts = {k: y[group == k] for k in range(len(edges) + 1) if (group == k).any()}
    names = {k: f"{part.min():.6g} to {part.max():.6g}" for k, part in parts.items()}
    return (
        pd.Series(group).map(names).astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))
    )


def _numeric_statistics(
    X: Any, columns: np.ndarray, codes: np.ndarray, n_classes: int
) -> np.ndarray:
    """[variable, class, statistic]"""
    values = np.empty((len(columns), n_classes, len(_STATISTICS)))
    if not len(columns):
        return values
    if len(columns) < X.shape[1]:
        X = X[:, columns] if sparse.issparse(X) else X.iloc[:, columns]
    numbers = X if sparse.issparse(X) else frame_to_numbers(X)
    for place, block in column_blocks(numbers):
        for k in range(n_classes):
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                values[place, k] = _summarise(np.ascontiguousarray(block[codes == k].T))
    return values


def _summarise(values: np.ndarray) -> np.ndarray:
    """The statistics of each row. One sort gives all quantiles; nanquantile would loop."""
    values.sort(axis=1)
    present = ~np.isnan(values)
    n = present.sum(axis=1)
    mean = values.sum(axis=1, where=present) / n
    squares = np.square(values - mean[:, None]).sum(axis=1, where=present)
    sd = np.where(n > 1, np.sqrt(squares / (n - 1)), np.nan)
    places = np.outer(np.maximum(n - 1, 0), list(_QUANTILES.values()))
    below = np.take_along_axis(values, np.floor(places).astype(int), axis=1)
    above = np.take_along_axis(values, np.ceil(places).astype(int), axis=1)
    quantiles = np.where(below == above, below, below + (above - below) * (places % 1))
    return np.column_stack([n, values.shape[1] - n, mean, sd, quantiles])


def _numeric_cells(values: np.ndarray, spread: str, digits: int) -> list[Row]:
    shown = [_STATISTICS.index(name) for name in ("mean", "sd", "median", *SPREADS[spread])]
    write = "# ± # (#, # - #)".replace("#", f"{{:z.{digits}f}}").format
    return [
        [write(*figures).replace("nan", "NA") for figures in variable]
        for variable in values[:, :, shown].tolist()
    ]


def _level_counts(
    column: pd.Series, classes: np.ndarray, max_levels: int
) -> tuple[list[str], np.ndarray, list[int]]:
    """The levels, their counts in each class, and the counts of missing values."""
    codes, levels = _levels(column)
    n_classes = classes.max() + 1
    cells = np.bincount((codes + 1) * n_classes + classes, minlength=(len(levels) + 1) * n_classes)
    missing, counts = cells[:n_classes], cells[n_classes:].reshape(-1, n_classes)
    if len(levels) > max_levels:
        common = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[: max_levels - 1])
        levels = [*(levels[k] for k in common), f"({len(levels) - len(common):,} other levels)"]
        counts = np.vstack([counts[common], counts.sum(axis=0) - counts[common].sum(axis=0)])
    return levels, counts, missing.tolist()


def _level_cells(counts: np.ndarray, percentages: str, digits: int) -> list[Row]:
    """For each class, its cells, with the percentages padded so that they line up."""
    totals = counts.sum(axis={"column": 0, "row": 1, "total": None}[percentages], keepdims=True)
    shares = 100 * counts / np.maximum(totals, 1)
    cells = []
    for numbers, percents in zip(counts.T.tolist(), shares.T.tolist(), strict=True):
        width = len(f"{max(percents, default=0):.{digits}f}")
        cells.append(
            [f"{n} ({p:{width}.{digits}f}%)" for n, p in zip(numbers, percents, strict=True)]
        )
    return cells
