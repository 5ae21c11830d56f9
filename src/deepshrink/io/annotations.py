"""A file that describes the features, such as a taxonomy, and its join to a table."""

import numpy as np

from deepshrink.errors import InputError, listing
from deepshrink.io import names
from deepshrink.io.grid import Grid
from deepshrink.io.table import Draft

_MOST_TRIED = 10  # leading columns that may name the features


def annotate(draft: Draft, found: Grid | Draft) -> None:
    """Add the file's columns to the annotations, by the column that names the most features."""
    if isinstance(found, Draft):
        raise InputError("It is a table of values. Give a file with a row for each feature.")
    header, features = names.distinct(found.header, []), set(draft.features)
    tried = range(min(len(header), _MOST_TRIED))
    key = max(tried, key=lambda place: len(features.intersection(found.names(place))))
    row_of = {name: row for row, name in reversed(list(enumerate(found.names(key))))}
    rows = np.array([row_of.get(name, -1) for name in draft.features], dtype=int)
    if (rows < 0).all():
        raise InputError(
            f"It names none of the table's features: it has {listing(row_of, 3)}, and the table "
            f"has {listing(draft.features, 3)}. Spell them alike in both files."
        )
    for place, name in enumerate(header):
        is_score = names.bare(name) in ("confidence", "consensus")  # of QIIME's classifiers
        if (
            place != key
            and not is_score
            and (texts := np.array([*found.names(place), ""], object)[rows]).any()
        ):
            draft.annotations[name] = texts
    draft.notes.append(f"Found annotations for {(rows >= 0).sum():,} of {len(rows):,} features.")
