"""What a cell says: a number in one of its spellings, a missing value, or a word."""

import datetime as dt
import math
import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.errors import InputError
from deepshrink.io.names import folded, tidy

# The kinds of cell. PLAIN is a whole or stored number, or a missing value. POINT and COMMA show
# the decimal mark. In 1.234 and 1,234 the mark may be that or may group thousands; until `settle`
# has been called they are read as decimals. UNMEASURED stands for a number that is not there.
PLAIN, POINT, COMMA, POINT_OR_GROUP, COMMA_OR_GROUP, UNMEASURED, WORD = range(7)

_MISSING = re.compile(
    r"|\.|\?+|<?na>?|#?n/a|n\.a\.?|nan|nat|null|unknown|unspecified|no data|k\.a\.?|"
    r"missing(:.*| data| value)?|restricted access|"
    r"not[ _](provided|applicable|available|collected|recorded|reported|specified|known)|"
    r"#(div/0!|value!|ref!|name\?|num!|null!|nv|wert!)"
)
# Among labels these may be classes, such as ND for a normal diet.
_UNMEASURED = re.compile(
    r"[-–—]+|none|n[./]?[dq]\.?|b[dq]l|<? ?[lu]?lo[dq]|not (detected|measured|determined)|"
    r"undetermined|filtered|[+-]?(inf|infinity|∞)|[<>≤≥]=? ?-?[\d.,]+(e[+-]?\d+)?"
)
# Most cells are one of these two, which are quick to tell.
_CODE = re.compile(r"[A-Za-z_]+\d[\w.-]*")
_CODES = re.compile(rf"(?:{_CODE.pattern}\t)*+")
_DECIMAL = re.compile(r"-?(?:([1-9]\d{0,2}\.\d{3})|\d{1,20}(\.\d+)?)")
_SIGNED = re.compile(r"([+-]?)([\d.,' ]*\d[.,]?)(e[+-]?\d+)?(-?) ?%?")
_SPELLINGS = [
    (re.compile(pattern), kind)
    for pattern, kind in (
        (r"\d+|\d{1,3}([ ']\d{3})+", PLAIN),
        (r"[1-9]\d{0,2}\.\d{3}", POINT_OR_GROUP),
        (r"[1-9]\d{0,2},\d{3}", COMMA_OR_GROUP),
        (r"\d*\.\d*|[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?", POINT),
        (r"\d*,\d*|[1-9]\d{0,2}([. ']\d{3})+(,\d*)?", COMMA),
    )
]
_MEASURE = re.compile(r"([-+\u2212]?[\d.,]{1,30}) ?((?<= )[^\d\s]\S{0,11}|[^\d\s.,]{2,8})")
_ABBREVIATIONS = ("m", "male"), ("f", "female"), ("y", "yes"), ("n", "no")
_LOOKALIKES = str.maketrans("\u2212\u2013\u2019", "--'")


def text_of(cell: Any) -> str:
    """A stored value as a person would have typed it."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, list | tuple | np.ndarray):
        return "; ".join(map(text_of, cell))
    if pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0")
    if isinstance(cell, dt.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)


def texts_of(values: Any) -> np.ndarray:
    cells = values.to_numpy() if isinstance(values, pd.DataFrame) else values
    if np.ndim(cells) == 2 and np.shape(cells)[1] == 1:
        cells = np.ravel(cells)
    if np.ndim(cells) != 1:
        raise InputError(f"Expected one value for each sample; got the shape {np.shape(cells)}.")
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "Uiu":
        return np.array(list(map(str, cells.tolist())), dtype=object)
    if isinstance(cells, np.ndarray | pd.Series) and cells.dtype.kind == "O":
        cells = np.asarray(cells, dtype=object).tolist()
    return np.array([cell if type(cell) is str else text_of(cell) for cell in cells], dtype=object)


def parse(cell: Any) -> tuple[float, int]:
    """The number in a cell, or NaN, and the cell's kind."""
    if not isinstance(cell, str):
        return (math.nan, UNMEASURED) if math.isinf(cell) else (cell, PLAIN)
    if _CODE.fullmatch(cell):
        return math.nan, WORD
    if decimal := _DECIMAL.fullmatch(cell):
        return float(cell), POINT_OR_GROUP if decimal[1] else POINT if decimal[2] else PLAIN
    text = unicodedata.normalize("NFKC", tidy(cell)).lower()
    number = text.translate(_LOOKALIKES)
    if number.startswith("(") and number.endswith(")"):
        number = f"-{number[1:-1]}"
    if len(number) < 400 and (signed := _SIGNED.fullmatch(number)):
        sign, digits, exponent, trailing_sign = signed.groups("")
        kind = next((kind for spelling, kind in _SPELLINGS if spelling.fullmatch(digits)), WORD)
        if kind == WORD or (sign and trailing_sign):
            return math.nan, WORD
        if exponent and kind >= POINT_OR_GROUP:
            kind -= POINT_OR_GROUP - POINT
        digits = with_point(digits, "," if kind in (COMMA, COMMA_OR_GROUP) else ".")
        value = float(sign + trailing_sign + digits + exponent)
        return (value, kind) if math.isfinite(value) else (math.nan, UNMEASURED)
    if _MISSING.fullmatch(text):
        return math.nan, PLAIN
    return math.nan, UNMEASURED if _UNMEASURED.fullmatch(text) else WORD


def with_point(number: str, mark: str) -> str:
    """A number whose decimal mark is `mark`, with a decimal point and no grouping."""
    for grouping in " '" + ("." if mark == "," else ","):
        number = number.replace(grouping, "")
    return number.replace(",", ".")


def parse_all(cells: Any) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and the kinds of an array of cells, each distinct cell being parsed once."""
    cells = np.asarray(cells, dtype=object)
    if _are_codes(cells.ravel()):
        return np.full(cells.shape, np.nan), np.full(cells.shape, WORD, np.int8)
    codes, unique = pd.factorize(cells.ravel(), use_na_sentinel=False)
    parsed = np.array([parse(cell) for cell in unique], dtype=float).reshape(-1, 2)
    codes = codes.reshape(cells.shape)
    return parsed[:, 0][codes], parsed[:, 1].astype(np.int8)[codes]


def _are_codes(cells: np.ndarray) -> bool:
    """Ids are all distinct, and quicker to tell together than one by one."""
    if (
        len(cells) < 100
        or parse(cells[0])[1] != WORD
        or pd.api.types.infer_dtype(cells) != "string"
    ):
        return False
    return bool(_CODES.fullmatch("\t".join(cells.tolist()) + "\t"))


def shown_mark(kinds: np.ndarray) -> str | None:
    """The decimal mark, where the cells that show one mostly agree."""
    if kinds.max(initial=PLAIN) == PLAIN:
        return None
    points, commas = np.count_nonzero(kinds == POINT), np.count_nonzero(kinds == COMMA)
    return "." if points > 4 * commas else "," if commas > 4 * points else None


def settle(numbers: np.ndarray, kinds: np.ndarray, mark: str | None) -> None:
    """Turn 1,234 or 1.234 into 1234, in place, where the decimal mark is the other one."""
    other = POINT_OR_GROUP if mark == "," else COMMA_OR_GROUP
    if kinds.max(initial=PLAIN) < other:
        return
    grouped = kinds == other
    if mark is None and grouped.any():
        raise unclear_number(f"{numbers[grouped][0]:.3f}".replace(".", ","))
    numbers[grouped] = np.round(numbers[grouped] * 1000)


def unclear_number(text: str, place: str = "") -> InputError:
    return InputError(
        f"The number {text!r}{place} may have decimals or thousands, and no other shows which. "
        "Give the decimal mark: --decimal . or --decimal ,"
    )


def is_numeric(numbers: np.ndarray, kinds: np.ndarray) -> bool:
    """Whether a column is one of numbers, perhaps with a few slips, and not one of labels."""
    present = numbers[~np.isnan(numbers)]
    words = np.count_nonzero(kinds == WORD)
    if not words:
        return bool(len(present)) or not np.any(kinds == UNMEASURED)
    # Stages 1, 2, 3a and 3b are labels; measurements take many values, or the word is rare.
    varied = len(np.unique(present)) > min(10, len(present) / 2)
    return bool(len(present) > words) and bool(varied or words <= len(present) / 20)


def numbers_of(texts: np.ndarray) -> np.ndarray | None:
    """A column as numbers, with NaN for whatever is not one; None for a column of labels."""
    numbers, kinds = parse_all(texts)
    if not is_numeric(numbers, kinds):
        # A few doses, such as 5 mg and 10 mg, stay labels.
        measures = without_unit(texts) if len(set(texts)) > 10 else None
        return None if measures is None else numbers_of(measures[0])
    settle(numbers, kinds, shown_mark(kinds))
    return numbers


def without_unit(texts: np.ndarray) -> tuple[np.ndarray, str] | None:
    """The numbers and the unit of a column such as 12.5 cm, 13 cm; None for any other column."""
    units, numbers = set(), {}
    for text in dict.fromkeys(texts):
        if parse(text)[1] != WORD:
            continue
        measure = _MEASURE.fullmatch(tidy(text))
        if not measure or parse(measure[1])[1] == WORD:
            return None
        numbers[text] = measure[1]
        units.add(measure[2])
    if len(units) != 1:
        return None
    return np.array([numbers.get(text, text) for text in texts], dtype=object), units.pop()


def label_key(text: str) -> str:
    """What two spellings of one label share."""
    key = folded(text)
    return key if _MISSING.fullmatch(key) else re.sub(r"^(\d+)\.0$|(?<=\w)\.$", r"\1", key)


def labels_of(texts: np.ndarray, notes: list[str], where: str) -> np.ndarray:
    """Each label in its commonest spelling, and None where it is missing."""
    keys = {text: label_key(text) for text in set(texts)}
    dash = set() if "+" in keys.values() else {"-", "--"}
    counts = Counter(
        text for text in texts if keys[text] not in dash and not _MISSING.fullmatch(keys[text])
    )
    # The genotypes AA, Aa and aa differ in nothing but case.
    if re.fullmatch(r"(\w)\1?", " ".join({keys[text] for text in counts})):
        keys = {text: tidy(text) for text in counts}
    spellings: dict[str, list[str]] = {}
    for text, _ in counts.most_common():
        spellings.setdefault(keys[text], []).append(text)
    chosen = {text: tidy(spellings[keys[text]][0]) for text in counts}
    for same in spellings.values():
        if len(same) > 1:
            notes.append(f"In {where}, {' and '.join(map(repr, same))} are one label.")
    for short, long in _ABBREVIATIONS:
        if short in spellings and long in spellings:
            both = f"{spellings[short][0]!r} and {spellings[long][0]!r}"
            notes.append(f"In {where}, {both} are two labels. If they are one, spell them alike.")
    return np.array([chosen.get(text) for text in texts], dtype=object)
