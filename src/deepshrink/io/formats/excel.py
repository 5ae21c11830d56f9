"""Excel workbooks."""

import io
import re
from typing import Any

import numpy as np
from python_calamine import CalamineWorkbook, SheetTypeEnum

from deepshrink.errors import InputError, listing, suggest
from deepshrink.io import limits, names
from deepshrink.io.cells import text_of
from deepshrink.io.grid import Grid, Rows, find_grid
from deepshrink.io.source import Request, Source

_SHARED_TEXTS = "xl/sharedStrings.xml"
_XLS = b"\xd0\xcf\x11\xe0"


def recognises(source: Source) -> bool:
    return "xl/workbook.xml" in source.members or source.data.startswith(_XLS)


def read(source: Source, request: Request) -> Grid:
    _check_sizes(source)
    book = CalamineWorkbook.from_filelike(io.BytesIO(source.data))
    titles = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    candidates = titles if request.sheet is None else [_named(str(request.sheet), titles)]
    sheets = {
        title: _rows(book.get_sheet_by_name(title, load_merged_cells=False)) for title in candidates
    }
    title = _choose(sheets, request)
    grid = find_grid(Rows(sheets[title]), request)
    others = [other for other in titles if other != title]
    left = f", and not {listing(others)}" if others else ""
    mend = "; --sheet chooses another" if others and not request.describes else ""
    grid.notes.insert(0, f"Read the sheet {title!r}{left}{mend}.")
    return grid


def _check_sizes(source: Source) -> None:
    """A text is stored once however many cells hold it, but is loaded once for each of them."""
    shared = source.member(_SHARED_TEXTS) if _SHARED_TEXTS in source.members else b""
    lengths = dict(enumerate(map(len, re.split(rb"<(?:\w+:)?si\b", shared)[1:])))
    for member in source.members:
        if member.startswith("xl/") and member.endswith(".xml"):
            xml = source.member(member)
            _check_extent(xml)
            if xml.count(b't="s"') * max(lengths.values(), default=0) < limits.ANY_EXPANSION_BELOW:
                continue
            used = re.findall(rb'\st="s"[^>]*>\s*<(?:\w+:)?v>(\d+)', xml)
            limits.check_bytes(sum(lengths.get(int(text), 0) for text in used), source.packed_size)


def _check_extent(xml: bytes) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell far away would fill the memory."""
    # The quick pattern also finds empty cells, which are not loaded.
    for places in (rb"""r=["']%s""", rb"""<(?:\w+:)?c\s(?:[^>]*?\s)?r=["']%s["'][^>]*(?<!/)>"""):
        columns = set(re.findall(places % rb"([A-Za-z]+)\d+", xml))
        letters = max(columns, key=_column_number, default=b"")
        rows = max(map(int, set(re.findall(places % rb"[A-Za-z]+(\d+)", xml))), default=0)
        if rows * _column_number(letters) <= limits.MOST_SHEET_CELLS:
            return
    raise InputError(
        f"A sheet reaches row {rows:,} and column {letters.decode()}, past the limit of "
        f"{limits.MOST_SHEET_CELLS:,} cells. Delete stray cells, or save the table as CSV."
    )


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters[:9].upper():
        number = 26 * number + letter - 64
    return number


def _rows(sheet: Any) -> list[list[Any]]:
    _, left = sheet.start or (0, 0)
    rows = sheet.to_python(skip_empty_area=False)
    return [[cell if type(cell) is float else text_of(cell) for cell in row[left:]] for row in rows]


def _named(sheet: str, titles: list[str]) -> str:
    if (place := names.find(sheet, titles)) is not None:
        return titles[place]
    if sheet.isdecimal() and 1 <= int(sheet) <= len(titles):
        return titles[int(sheet) - 1]
    raise InputError(f"There is no sheet {sheet!r} for --sheet. {suggest(sheet, titles)}")


def _choose(sheets: dict[str, list[list[Any]]], request: Request) -> str:
    """The sheet that names the target; of several, the one that is much the largest."""

    def names_target(rows: list[list[Any]]) -> bool:
        edges = [*rows[:20], [row[0] for row in rows if row]]
        texts = {names.bare(cell) for row in edges for cell in row if isinstance(cell, str)}
        return request.target is not None and names.bare(request.target) in texts

    sizes = {
        title: int(np.sum([len(row) - row.count("") for row in rows]))
        for title, rows in sheets.items()
    }
    if not request.metadata_ids:
        sizes = {
            title: size for title, size in sizes.items() if names_target(sheets[title])
        } or sizes
    largest = max(sizes.values())
    rivals = [title for title, size in sizes.items() if size >= largest / 2]
    if len(rivals) > 1 and largest:
        mend = "Save it as a file of its own" if request.describes else "Name one with --sheet"
        raise InputError(f"The table could be any of the sheets {listing(rivals)}. {mend}.")
    return rivals[0]
