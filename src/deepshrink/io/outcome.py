"""Outcomes and groups, from a column of a file or from Python."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.errors import InputError, check_choice, listing, suggest
from deepshrink.io import cells
from deepshrink.io.names import folded, tidy

MOST_CODES = 10  # whole numbers with more distinct values than this are a quantity
_MISSING_CODES = (-9999, -999, -99, -9, 999, 9999)

_NEGATIVE = re.compile(
    r"(controls?|ctrl?|ctl|con|hc|healthy|normal|benign|negative|neg|false|absent|none|never|"
    r"baseline|before|pre|wt|wild.?type|placebo|vehicle|sham|mock|lean|alive|low|reference|"
    r"un(treated|affected|exposed|infected)|no|not|gesund|kontrolle|nein)\b.*|non.*|[-n]|<.*"
)
_TECHNICAL = re.compile(r"(pooled )?qc|blank|pool", re.IGNORECASE)
_POSITIVE = re.compile(
    r"(cases?|yes|true|positive|pos|present|diseased?|sick|ill|patients?|affected|infected|"
    r"tumou?r|cancer|malignant|treated|dead|died|high|bad|krank|ja)\b.*|[+y]|>.*"
)


@dataclass
class Target:
    """An outcome, ready to be fitted.

    Attributes
    ----------
    name : str
    task : {"binary", "multiclass", "regression"}
    y : ndarray
        Values, or places in `classes`, for the known rows only.
    known : ndarray of bool
        Which of all the rows have an outcome.
    classes : list of str
        Empty in regression. In a binary task the positive class is the second.
    notes : list of str
    """

    name: str
    task: str
    y: np.ndarray
    known: np.ndarray
    classes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_outcome(values: Any, task: str | None = None, positive: object = None) -> Target:
    """Decide what kind of outcome a column is, and which of its values are missing.

    Examples
    --------
    >>> target = read_outcome(["case", "Control ", "control", "control", "not provided"])
    >>> target.task, target.classes, target.y.tolist()
    ('binary', ['control', 'case'], [1, 0, 0, 0])
    """
    check_choice("--task", task, (None, "classification", "regression"))
    name = "outcome" if getattr(values, "name", None) is None else str(values.name)
    texts, notes = cells.texts_of(values), list[str]()
    numbers = cells.numbers_of(texts)
    if numbers is None and task == "regression":
        words = dict.fromkeys(texts[cells.parse_all(texts)[1] >= cells.UNMEASURED])
        raise InputError(
            f"Regression needs numbers, but {name!r} holds {listing(words)}. "
            "Mend these cells, or leave out --task."
        )
    labels = _labels(texts, numbers, notes, name)
    known = pd.notna(labels)
    classes = list(dict.fromkeys(labels[known]))
    if len(classes) < 2:
        found = f"a single class or value, {classes[0]!r}" if classes else "only missing values"
        raise InputError(
            f"The outcome {name!r} has {found}, so there is nothing to predict. "
            "Choose another --target, or add samples with other outcomes."
        )
    _note_missing(values, texts, known, notes, name)

    if numbers is not None:
        is_labelled = isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)
        if task is None and not is_labelled and len(classes) > 2:
            are_codes = len(classes) <= min(MOST_CODES, known.sum() / 2)
            are_whole = not (numbers[known] % 1).any()
            task = "classification" if are_codes and are_whole else "regression"
            if are_codes and are_whole:
                notes.append(
                    f"{name!r} has only {len(classes)} whole values, which are taken for classes; "
                    "--task regression overrides this."
                )
        if task == "regression":
            _refuse_positive(positive, f"{name!r} is a quantity")
            _refuse_missing_codes(numbers[known], f"The outcome {name!r}")
            return Target(name, "regression", numbers[known], known, notes=notes)
    if len(classes) > max(MOST_CODES, known.sum() / 2):
        raise InputError(
            f"The outcome {name!r} has {len(classes):,} classes in {known.sum():,} samples "
            f"({listing(classes, 3)}). Choose a --target whose classes repeat, or one of numbers."
        )
    classes.sort(key=_natural_order if numbers is None else float)
    if len(classes) == 2:
        classes = _negative_first(classes, positive, name)
        notes.append(f"The positive class is {classes[1]!r}; --positive chooses the other.")
    else:
        _refuse_positive(positive, f"{name!r} has {len(classes)} classes")
    if technical := [label for label in classes if _TECHNICAL.fullmatch(label)]:
        notes.append(
            f"{listing(technical)} may be quality controls, and not subjects. "
            f"To leave such samples out, empty their {name!r}."
        )
    y = pd.Index(classes).get_indexer(labels[known])
    return Target(name, "binary" if len(classes) == 2 else "multiclass", y, known, classes, notes)


def _labels(texts: np.ndarray, numbers: np.ndarray | None, notes: list[str], name: str) -> Any:
    """One spelling for each value, so that 1 and 1.0 are one class; None where it is missing."""
    if numbers is None:
        return cells.labels_of(texts, notes, repr(name))
    distinct, codes = np.unique(numbers + 0.0, return_inverse=True)
    return np.array([cells.text_of(number) or None for number in distinct], dtype=object)[codes]


def _note_missing(
    values: Any, texts: np.ndarray, known: np.ndarray, notes: list[str], name: str
) -> None:
    if known.all():
        return
    ids = values.index if isinstance(values, pd.Series) else np.arange(1, len(known) + 1)
    spellings = listing(dict.fromkeys(tidy(text) or "empty" for text in texts[~known]))
    notes.append(
        f"Left out {(~known).sum():,} whose {name!r} is missing ({spellings}): "
        f"{listing(ids[~known], most=len(known))}."
    )


def _refuse_missing_codes(numbers: np.ndarray, subject: str) -> None:
    """Stop at a code such as -999 that lies too far from a quantity's other values to be one."""
    rest = numbers[~np.isin(numbers, _MISSING_CODES)]
    if len(rest) < 4 or (low := rest.min()) == (high := rest.max()):
        return
    for code in _MISSING_CODES:
        count = int((numbers == code).sum())
        # A real extreme is seldom repeated, or alone below zero; with each, a smaller gap will do.
        hints = (count > 1) + bool(code < 0 <= low and len(rest) >= 20)
        if count and max(low - code, code - high) > (3 * (high - low), 2 * rest.std(), 0)[hints]:
            raise InputError(
                f"{subject} is {code} in {count:,} of {len(numbers):,} samples, and otherwise "
                f"from {low:g} to {high:g}, so {code} looks like a code for a missing value. "
                f"Empty those cells, or write {code}.01 if it was measured."
            )


def _natural_order(label: str) -> list[Any]:
    """Stage 2 comes before stage 10."""
    parts = re.split(r"(\d{1,18})", folded(label))
    return [[int(part) if place % 2 else part for place, part in enumerate(parts)], label]


def _negative_first(classes: list[str], positive: object, name: str) -> list[str]:
    if positive is None:

        def meaning(label: str) -> int:
            text = folded(label).replace("_", " ")
            return -1 if _NEGATIVE.fullmatch(text) else bool(_POSITIVE.fullmatch(text))

        return sorted(classes, key=meaning)
    place = _class_number(cells.text_of(positive), classes)
    if place < 0:
        raise InputError(
            f"--positive {positive!r} is not a class of {name!r}. {suggest(str(positive), classes)}"
        )
    return [classes[1 - place], classes[place]]


def _refuse_positive(positive: object, reason: str) -> None:
    if positive is not None:
        raise InputError(
            f"--positive is for an outcome of two classes, but {reason}. Leave it out."
        )


def _class_number(text: str, classes: list[str]) -> int:
    """The place of the class that a label spells, or -1."""
    for key in (tidy, cells.label_key, lambda label: cells.parse(label)[0]):
        places = [place for place, label in enumerate(classes) if key(label) == key(text)]
        if len(places) == 1:
            return places[0]
    return -1


def match_outcome(values: Any, classes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """A new cohort's outcome in a fitted model's terms: `y` for the known rows, and their mask.

    Examples
    --------
    >>> y, known = match_outcome(["CASE", "NA", "case"], ["control", "case"])
    >>> y.tolist(), known.tolist()
    ([1, 1], [True, False, True])
    """
    texts, classes = cells.texts_of(values), list(map(cells.text_of, classes))
    if not classes:
        numbers = cells.numbers_of(texts)
        if numbers is None:
            raise InputError(
                f"The model predicts a number, but the outcome holds {listing(set(texts), 4)}. "
                "Choose another --target."
            )
        known = ~np.isnan(numbers)
        _refuse_missing_codes(numbers[known], "The outcome")
        return numbers[known], known
    places = {text: _class_number(text, classes) for text in dict.fromkeys(texts)}
    y = np.array([places[text] for text in texts], dtype=int)
    if strangers := dict.fromkeys(filter(None, cells.labels_of(texts[y < 0], [], ""))):
        raise InputError(
            f"The outcome has {listing(strangers)}, but the model knows only {listing(classes)}. "
            "Rename these labels, or empty their cells."
        )
    return y[y >= 0], y >= 0


def read_groups(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """A whole number for each row's group, -1 where it is missing, and the mask of known rows.

    Examples
    --------
    >>> read_groups(["010", "10", "P1 ", "p1", "NA"])[0].tolist()
    [0, 1, 2, 2, -1]
    """
    codes = pd.factorize(cells.labels_of(cells.texts_of(values), [], ""))[0]
    return codes, codes >= 0
