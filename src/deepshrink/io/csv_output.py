"""CSV in which a user's text stays text when a spreadsheet opens it."""

import re
from typing import Any

import pandas as pd

# Text that already starts with apostrophes gets one more, so that `unguard` is an exact inverse.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_STARTS = set("'=+-@\t\r")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def csv_text(frame: pd.DataFrame) -> str:
    """The frame without its index. A cell that a spreadsheet would run gets an apostrophe."""
    guarded = frame.set_axis([_guard(name) for name in frame.columns], axis=1)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = frame.iloc[:, position].tolist()
            if not _STARTS.isdisjoint([cell[:1] for cell in cells if isinstance(cell, str)]):
                guarded.isetitem(position, pd.array(list(map(_guard, cells)), dtype=object))
    return guarded.to_csv(index=False, lineterminator="\n")


def unguard(cell: str) -> str:
    """The text that `csv_text` was given."""
    return cell[1:] if cell.startswith("'") and _would_run(cell[1:]) else cell


def _guard(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _would_run(cell) else cell


def _would_run(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _SIGNED_NUMBER.fullmatch(text)
