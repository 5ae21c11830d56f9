"""Finding a model's features in a new table, and what stands in for those that it lacks."""

import re

import numpy as np
import pandas as pd

from deepshrink.errors import InputError, listing
from deepshrink.preprocessing.columns import Columns, nan_as_zero
from deepshrink.preprocessing.scaling import as_dense

_NEARLY_ALL, _ROWS_FOR_SHARES = 0.95, 100
_ENSEMBL_VERSION = re.compile(r"(?<=^ens)([a-z]+\d{11})\.\d+$")


def usual_shares(columns: Columns, is_part: np.ndarray) -> np.ndarray:
    """The median share of each part that nearly every sample has."""
    shares, parts = np.zeros(len(is_part)), np.flatnonzero(is_part[~columns.is_text])
    if len(parts):
        is_usual = (columns.numbers > 0).mean(axis=0)[parts] >= _NEARLY_ALL
        some = nan_as_zero(columns.numbers[:: 1 + len(columns) // _ROWS_FOR_SHARES][:, parts])
        totals = some.sum(axis=1, dtype=np.float64).clip(min=1e-300)
        usual = as_dense(some[:, np.flatnonzero(is_usual)]) / totals[:, None]
        shares[np.flatnonzero(is_part)[is_usual]] = np.median(usual, axis=0)
    return shares


def without_values(columns: Columns, axis: int) -> np.ndarray:
    """Which columns (axis 0) or rows (axis 1) have no value at all."""
    no_number = (columns.numbers != columns.numbers).sum(axis=axis) == columns.numbers.shape[axis]
    no_text = (columns.text == "").all(axis=axis)
    if axis:
        return no_number & no_text
    blank = np.empty(len(columns.names), dtype=bool)
    blank[~columns.is_text], blank[columns.is_text] = no_number, no_text
    return blank


def find_features(frame: pd.DataFrame, names: np.ndarray) -> np.ndarray:
    """Each name's column, or -1. Another letter case or Ensembl version will do, if one to one."""
    given = pd.Index(list(map(str, frame.columns.tolist())), dtype=object)
    if not given.is_unique:
        raise InputError(f"These feature names repeat: {listing(given[given.duplicated()])}.")
    places: np.ndarray = given.get_indexer(pd.Index(names, dtype=object))
    absent, spare = (
        np.flatnonzero(places < 0),
        np.delete(np.arange(len(given)), places[places >= 0]),
    )
    if len(absent) and len(spare):
        ours, theirs = (
            pd.Series(at, [_ENSEMBL_VERSION.sub(r"\1", name.casefold()) for name in own[at]])
            for at, own in ((absent, names), (spare, given))
        )
        keys = ours.index.drop_duplicates(keep=False).intersection(
            theirs.index.drop_duplicates(keep=False)
        )
        places[ours[keys].to_numpy()] = theirs[keys].to_numpy()
    return places
