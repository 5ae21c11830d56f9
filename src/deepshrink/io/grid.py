"""Finding the table among the rows of a text file or a sheet, and parsing its cells."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from deepshrink.errors import InputError, listing
from deepshrink.io import cells, limits, names
from deepshrink.io.cells import WORD, text_of
from deepshrink.io.names import bare, tidy
from deepshrink.io.source import Request

_HEAD_ROWS, _HEAD_COLUMNS = 100, 100  # the corner in which the header is looked for
BLOCK_CELLS = 2**17


@dataclass
class Grid:
    """A header and the cells below it, before it is known which way round the table is."""

    header: list[str]
    numbers: np.ndarray
    kinds: np.ndarray
    column: Callable[[int], np.ndarray]  # the exact text of a column
    row: Callable[[int], np.ndarray]
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None  # where it is known already
    semicolons: bool = False
    _names: dict[int, list[str]] = field(default_factory=dict)

    def names(self, column: int) -> list[str]:
        if column not in self._names:
            self._names[column] = names.tidy_all(self.column(column).tolist())
        return self._names[column]

    def transposed(self, names: int, samples: Sequence[int] | np.ndarray) -> "Grid":
        """The columns `samples` as rows, with the column `names` as their header."""
        chosen = as_slice(samples)
        return Grid(
            self.names(names),
            self.numbers[:, chosen].T,
            self.kinds[:, chosen].T,
            column=lambda place: self.row(place)[chosen],
            row=lambda place: self.column(samples[place]),
            notes=self.notes,
            decimal=self.decimal,
            semicolons=self.semicolons,
        )


def as_slice(places: Sequence[int] | np.ndarray) -> Any:
    """Rising places as a slice where they have no gap, so that indexing copies nothing."""
    if len(places) and places[-1] - places[0] + 1 == len(places):
        return slice(places[0], places[-1] + 1)
    return np.asarray(places, dtype=int)


class Rows:
    """The rows of a sheet, which hold text and floats. Delimited text refines this."""

    unit = "row"
    separator = ""

    def __init__(self, records: list[Any]) -> None:
        self.records = records

    def cells(self, row: int, most: int | None = None) -> list[Any]:
        return self.records[row][:most]

    def is_empty(self, row: int) -> bool:
        return not any(text_of(cell).strip() for cell in self.records[row])

    def is_comment(self, row: int) -> bool:
        return text_of(self.records[row][0]).startswith("#")

    def filled(self) -> list[int]:
        return [row for row in range(len(self.records)) if not self.is_empty(row)]

    def place(self, row: int) -> str:
        return f"{self.unit} {row + 1}"

    def fill_quickly(self, grid: Grid, body: list[int]) -> list[int]:
        """Fill the rows of the grid that have a shortcut, and return the others."""
        return list(range(len(body)))

    def texts(self, row: int, most: int | None = None) -> list[str]:
        """The tidied cells of a row, up to the last that is not empty."""
        texts = [tidy(text_of(cell)) for cell in self.cells(row, most)]
        while texts and not texts[-1]:
            texts.pop()
        return texts

    def quoted(self, rows: Sequence[int]) -> str:
        return listing((" ".join(filter(None, self.texts(row, 9)))[:60] for row in rows), most=4)


def find_grid(rows: Rows, request: Request) -> Grid:
    """The table in the rows, without the titles, comments and footnotes around it."""
    filled = rows.filled()
    if len(filled) < 2:
        found = f"only {rows.quoted(filled)}" if filled else "nothing"
        raise InputError(f"It holds {found}. A table needs a header, and rows below it.")
    start = _header_place(rows, filled, request)
    header, body = rows.texts(filled[start]), filled[start + 1 :]
    notes = []
    if start:
        notes.append(f"Skipped what stands above the header: {rows.quoted(filled[:start])}.")
    remarks = _remarks(rows, body, len(header), request)
    # QIIME's row of types is part of its format, and needs no mention.
    if told := sorted(row for row in remarks if not text_of(rows.cells(row)[0]).startswith("#q2:")):
        notes.append(f"Skipped the comments and footnotes {rows.quoted(told)}.")
    body = [row for row in body if row not in remarks]
    if not body:
        raise InputError(f"It has no rows below the header {rows.quoted([filled[start]])}.")

    some = body[: max(3, min(_HEAD_ROWS, 20_000 // (len(header) + 1)))]
    if _lacks_corner(rows, filled[start], header, some):
        header = ["", *header]
        notes.append("The header is one name short, as R writes it: the first column names rows.")
    elif request.describes == "samples" and _is_pedigree(header, rows.separator):
        header = ["FID", "IID", *(f"PHENO{place + 1}" for place in range(len(header) - 2))]
        body = [filled[start], *body]
        notes.append(f"It has no header, so the columns are called as in PLINK: {listing(header)}.")
    elif _is_data(header):
        header, body = [f"V{place + 1}" for place in range(len(header))], [filled[start], *body]
        notes.append("The first row holds values, not names. The columns are called V1, V2, ...")
    else:
        header += [""] * (len(rows.cells(filled[start])) - len(header))
    grid = parse_grid(rows, header, body, request)
    grid.notes += notes
    return grid


def _header_place(rows: Rows, filled: list[int], request: Request) -> int:
    """Which of the rows that are not empty is the header."""
    first = next((i for i, row in enumerate(filled) if not rows.is_comment(row)), 0)
    skipped = max(0, first - _HEAD_ROWS // 2)
    filled = filled[skipped : skipped + _HEAD_ROWS]
    head = [rows.texts(row, _HEAD_COLUMNS) for row in filled]
    counts = [sum(map(bool, row)) for row in head]
    plain = [count for row, count in zip(filled, counts, strict=True) if not rows.is_comment(row)]
    width = sorted(plain or counts)[len(plain or counts) * 3 // 4]

    def numbers(place: int) -> int:
        return int(np.isfinite(cells.parse_all(head[place])[0]).sum())

    def is_all_names(place: int) -> bool:
        named = set(filter(None, head[place]))
        return len(named) == counts[place] >= width - 1 and not numbers(place)

    def names_any(place: int, wanted: Sequence[str], start: int = 0) -> bool:
        return any(names.find(name, head[place][start:]) is not None for name in wanted)

    def may_be_short(place: int) -> bool:
        """Whether a lone cell heads a table of two columns, and is not a title above it."""
        is_over_numbers = bool(rows.separator) and place == 0 and numbers(1) > 0
        return not head[place][0] or is_over_numbers or names_any(place, request.wanted)

    wide = [
        place
        for place, (row, count) in enumerate(zip(head, counts, strict=True))
        if (count > width / 2 or (count == width - 1 > 0 and may_be_short(place)))
        and not (rows.is_comment(filled[place]) and len(row) < width)
    ]
    has_numbers = any(numbers(place) for place in wide[-3:])
    header = wide[0] if wide else 0
    for below in wide[1:8]:
        corner = bare(head[header][0])
        if rows.is_comment(filled[below]) and not rows.is_comment(filled[header]):
            break
        if names_any(header, request.wanted[:1]):
            break
        is_known = any(kind.fullmatch(corner) for kind in (names.SAMPLE_ID, names.FEATURE_ID))
        is_remark = rows.is_comment(filled[header]) and not is_known
        is_partial = len(set(filter(None, head[header]))) < counts[below] - (not corner)
        is_apart = filled[below] - filled[below - 1] > 1 and not is_known
        holds_target = names_any(below, request.wanted, start=1)
        is_titled = bool(names.SAMPLE_ID.fullmatch(bare(head[below][0]))) and not is_known
        is_better = has_numbers and (is_remark or is_partial or is_apart)
        if is_all_names(below) and below != wide[-1] and (is_better or holds_target or is_titled):
            header = below
    return skipped + header


def _remarks(rows: Rows, body: list[int], width: int, request: Request) -> set[int]:
    """The comment lines within the table and the footnotes below it."""
    remarks = set()
    for row in filter(rows.is_comment, body):
        texts = rows.texts(row)
        if texts[0].startswith(("#q2:", "# ")) or len(texts) == 1 or len(rows.cells(row)) < width:
            remarks.add(row)
    footnotes = []
    for above, row in zip(body[-2:-50:-1], body[::-1], strict=False):
        texts = list(filter(None, rows.texts(row, _HEAD_COLUMNS)))
        is_short = len(rows.cells(row)) < width or len(texts) == 1
        if width == 1 or not is_short or np.isfinite(cells.parse_all(texts[1:])[0]).any():
            break
        footnotes.append(row)
        # A lone id is a sample without values, or a file cut short, unless a gap sets it apart.
        if row - above > 1 or (texts and re.search(r"^[*`]|[:=] | .* ", texts[0])):
            remarks.update(footnotes)
    return remarks


def _lacks_corner(rows: Rows, header_row: int, header: list[str], some: list[int]) -> bool:
    if not header or not header[0] or all(len(rows.cells(row)) <= len(header) for row in some):
        return False
    below = [rows.texts(row) if len(header) < 1000 else rows.cells(row) for row in some]
    beyond = [row[len(header) :] for row in below]
    if Counter(len(row) for row in beyond).most_common(1)[0][0] != 1 or not any(
        row and row[0] != "" for row in beyond
    ):
        return False
    if len(rows.cells(header_row)) == len(header):
        return True
    # Once a spreadsheet has padded such a header, only the kinds of the outer columns show it.
    corner = bare(header[0])
    if any(kind.fullmatch(corner) for kind in (names.SAMPLE_ID, names.PLAIN_ID, names.FEATURE_ID)):
        return False
    first, last = (cells.parse_all([row[end] for row in below if row])[1] for end in (0, -1))
    return bool((first == WORD).all() and (last != WORD).all())


def _is_pedigree(first: list[str], separator: str) -> bool:
    """Whether a row is a family, an id and values, as phenotype files for PLINK and GCTA start."""
    if separator not in (" ", "\t") or len(first) < 3 or not re.search(r"\d", first[1]):
        return False
    # A column may be named after a year or a day, but hardly after a decimal or a code.
    are_values = (re.fullmatch(r"-?\d*\.\d+(e.\d+)?|-\d+|[012]|NA", cell) for cell in first[2:])
    return all(are_values) and (first[0] == first[1] or not first[1].isdecimal())


def _is_data(header: list[str]) -> bool:
    """Numbers that name columns, such as wavelengths, are in order or are distinct codes."""
    if np.isnan(cells.parse_all(header[:9])[0]).any():
        return False
    numbers = cells.parse_all(header)[0]
    steps = np.diff(numbers)
    is_ordered = len(numbers) > 3 and bool((steps > 0).all() or (steps < 0).all())
    is_ordered |= header == list(map(str, range(len(header))))  # as pandas numbers them
    are_codes = len(set(header)) == len(header) > 9 and all(map(str.isdecimal, header))
    return bool(np.isfinite(numbers).all()) and not (is_ordered or are_codes)


def parse_grid(
    rows: Rows, header: list[str], body: list[int], request: Request, dtype: type = np.float64
) -> Grid:
    """Parse the rows `body`, each of which must have a cell for each name of the header."""
    width = len(header)
    limits.check_shape((len(body), width), np.dtype(dtype).itemsize)
    named = max((place + 1 for place, name in enumerate(header) if name), default=0)

    def fitted(row: int) -> list[Any]:
        found = rows.cells(row)
        if len(found) == width:
            return found
        # QIIME's metadata may leave out the empty cells at the end of a row.
        is_short = len(found) < named and not (request.describes and rows.separator == "\t")
        if is_short or any(text_of(cell).strip() for cell in found[width:]):
            raise InputError(
                f"There are {len(found):,} cells in {rows.place(row)}, {rows.quoted([row])}, "
                f"under a header of {width:,}. Is the file cut short, or does a cell hold the "
                "separator without quotes around it? Mend or delete that row."
            )
        return found[:width] + [""] * (width - len(found))

    def texts(found: list[Any]) -> np.ndarray:
        return np.array(found if rows.separator else list(map(text_of, found)), dtype=object)

    shape = (len(body), width)
    if len(body) * width < 16 * BLOCK_CELLS:
        fitted = cache(fitted)
    grid = Grid(
        header,
        np.empty(shape, dtype),
        np.zeros(shape, np.int8),
        column=lambda place: texts([fitted(row)[place] for row in body]),
        row=lambda place: texts(fitted(body[place])),
        decimal=request.decimal,
        semicolons=rows.separator == ";",
    )
    rest = rows.fill_quickly(grid, body)
    step = BLOCK_CELLS // max(width, 1) + 1
    for start in range(0, len(rest), step):
        block = rest[start : start + step]
        found = [fitted(body[place]) for place in block]
        grid.numbers[block], grid.kinds[block] = cells.parse_all(found)
    return grid
