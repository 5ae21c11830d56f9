"""Mistakes in a study's design that would inflate or void its scores without showing."""

import re
import shlex
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from deepshrink.errors import InputError
from deepshrink.io import names
from deepshrink.io.outcome import read_groups
from deepshrink.io.table import Table

# These are matched against the whole of `names.bare(name)`.
_OTHER_SUBJECTS = re.compile(
    r"(host)?(subj|person|volunteer|child|infant|rat|twinpair|(?P<vague>family|group))"
    r"(id|no|nr|number|code|name)?|(host|pat|pt|p)id"
)
_SURVIVAL_TIME = re.compile(
    r"(os|pfs|dfs|rfs|efs|dss|(overall)?surv(ival)?|fu|(time|days|months)to(event|death))"
    r"(time)?(in)?(days|weeks|months|years)?|followup(time|days|weeks|months|years)"
)
_FEWEST_FAMILIES = 6  # a column such as "group" with fewer values names treatments
_FEWEST_UNNAMED, _CHANCE = 8, 1e-3
_LEADING = 8  # numeric features that may be subjects' numbers


def ask_about_subjects(data: Table, target: str, explained: Collection[str] = ()) -> None:
    """One subject on both sides of a split inflates every score, and nothing would show it.

    `explained` are columns that the user has given another role.
    """
    outcome = data.column(target)
    for name in (*data.metadata.columns, *data.features.columns.tolist()):
        if name != outcome.name and _is_named_as_subjects(data, name):
            _ask(name, "looks like subjects, and some have several samples")
    skipped = {data.column(name).name for name in (target, *explained)}
    y, _ = read_groups(outcome)
    nested = {
        str(column.name): column.nunique()
        for column in _possible_labels(data)
        if column.name not in skipped and _fixes_outcome(column, y)
    }
    if nested:
        finest = max(nested, key=nested.__getitem__)
        _ask(finest, "may name subjects: samples that share a value always share their outcome")


def refuse_survival_time(name: str) -> None:
    if _SURVIVAL_TIME.fullmatch(names.bare(name)):
        raise InputError(
            f"{name!r} looks like a survival time, which deepshrink does not model. --time is for "
            "when each sample was taken: if that is what the column holds, rename it. Otherwise "
            f"use --exclude {shlex.quote(name)}, and predict the status at one fixed time."
        )


def _ask(name: str, reason: str) -> None:
    raise InputError(
        f"The column {name!r} {reason}. Add --group {shlex.quote(name)} to keep them together, "
        "or --group none if they are unrelated."
    )


def _is_named_as_subjects(data: Table, name: str) -> bool:
    key = names.bare(name)
    other = _OTHER_SUBJECTS.fullmatch(key)
    if not other and (key == "runid" or not names.SUBJECT_ID.fullmatch(key)):
        return False
    codes, known = read_groups(data.column(name))
    # Two values are "yes" and "no", or 0 and 1, unless they are numbered names.
    fewest = 2 if data.column(name)[known].astype(str).str.contains(r"[A-Za-z].*\d").all() else 3
    fewest = _FEWEST_FAMILIES if other and other["vague"] else fewest
    return bool(fewest <= codes.max() + 1 < known.sum())


def _possible_labels(data: Table) -> Iterator[pd.Series]:
    """Text; and numbers only if all are equally common, as a measurement's are not."""
    worded = [name for name, dtype in data.features.dtypes.items() if dtype.kind == "O"]
    for name in dict.fromkeys([*data.metadata, *data.features.columns[:_LEADING], *worded]):
        column = data.column(name)
        if column.nunique() < _FEWEST_UNNAMED:
            continue
        is_text = pd.to_numeric(column, errors="coerce").count() < column.count() / 2
        if is_text or column.value_counts().nunique() == 1:
            yield column


def _fixes_outcome(column: pd.Series, y: np.ndarray) -> bool:
    codes, labelled = read_groups(column)
    pairs = pd.DataFrame({"code": codes, "y": y})[labelled & (y >= 0)]
    n_levels = pairs["code"].nunique()
    if n_levels < _FEWEST_UNNAMED or len(pairs.drop_duplicates()) > n_levels:
        return False
    same_by_chance = np.square(pairs["y"].value_counts(normalize=True)).sum()
    return bool(same_by_chance ** (len(pairs) - n_levels) < _CHANCE)
