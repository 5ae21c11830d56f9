"""Delimited text: CSV, TSV and their kin, as most pipelines and spreadsheets write them."""

import csv
import io
import math
import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, compress, pairwise

import numpy as np
import pandas as pd

from deepshrink.errors import InputError
from deepshrink.io import cells, limits
from deepshrink.io.cells import WORD
from deepshrink.io.grid import BLOCK_CELLS, Grid, Rows, find_grid
from deepshrink.io.source import Request, Source

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_ONE_COLUMN = "\x1f"
_ROW_END = -918273645546372  # closes each row of a stream, to show that it has the right length
_QUICK_FROM = 20_000  # cells
_MOST_THREADS = 4
_MARGIN = 8  # columns


def recognises(source: Source) -> bool:
    return True


def read(source: Source, request: Request) -> Grid:
    lines = source.take_lines()
    if stated := re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0], re.IGNORECASE):
        lines[0] = ""
    rows = Lines(lines, stated[1] if stated else find_separator(lines))
    grid = find_grid(rows, request)
    if rows.separator in _SEPARATORS:
        grid.notes.insert(0, f"Read as text separated by {_SEPARATORS[rows.separator]}.")
    return grid


def find_separator(lines: list[str]) -> str:
    """The separator that cuts the most lines into equally many cells, and those into numbers."""
    some = [line for line in lines[:1000] if line.strip()]
    some = [line for line in some if not line.startswith("#")][:40] or some[:40]
    some = some[: max(4, 2**19 // max(map(len, some), default=1))]
    are_numbers = all(len(line) < 40 and cells.parse(line)[1] != WORD for line in some[1:])
    if are_numbers and not re.search(r"[\t;,|]", "".join(some[:1])):
        return _ONE_COLUMN  # in which a comma is a decimal mark
    unquoted = [re.sub(r'"[^"]*"', "x", line) for line in some]

    def merit(separator: str) -> float:
        split = separator != " "
        widths = [line.count(separator) + 1 if split else len(line.split()) for line in unquoted]
        common = Counter(width for width in widths if width > 1)
        if common.total() < len(some) / 3 or not common:
            return -math.inf
        width, agreeing = common.most_common(1)[0]
        numbers = cells.parse_all(some[len(some) // 2][:999].replace('"', "").split(separator))[0]
        bonus = {"\t": 1.5, " ": -1, "|": -0.5}.get(separator, 0) + (width - 1 in widths) / 2
        return agreeing + bonus + 2 * np.isfinite(numbers).mean()

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best] > -math.inf else _ONE_COLUMN


class Lines(Rows):
    """Lines of text as rows. A row with line breaks in a quoted cell leaves empty lines behind."""

    unit = "line"

    def __init__(self, lines: list[str], separator: str) -> None:
        super().__init__(lines)
        self.separator = separator
        self._content = re.compile(rf'[^\s"{re.escape(separator)}]')
        for row, line in enumerate(lines):
            if len(line) > limits.MOST_NAMES:
                limits.check_shape((1, line.count(separator) + 1))
            if '"' in line:
                if line.count('"') % 2 and not line.startswith("# "):
                    self._gather(row)
            elif separator == " " and ("  " in line or "\t" in line):
                line = lines[row] = " ".join(line.split())
            if separator == " ":
                lines[row] = lines[row].strip()

    def _gather(self, row: int) -> None:
        lines = self.records
        rest = (lines[place] for place in range(row, len(lines)))
        reader = csv.reader(rest, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            next(reader)
        except csv.Error:
            raise InputError(
                f"A quotation mark in {self.place(row)} is never closed. Close or delete it."
            ) from None
        end = row + reader.line_num
        lines[row:end] = ["\n".join(lines[row:end])] + [""] * (reader.line_num - 1)

    def cells(self, row: int, most: int | None = None) -> list[str]:
        # Names are seldom long, and a line may have a million cells.
        return self._split(self.records[row][: most and max(10_000, 100 * most)])[:most]

    def _split(self, line: str) -> list[str]:
        if '"' not in line:
            return line.split(self.separator)
        return next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))

    def is_empty(self, row: int) -> bool:
        return not self._content.search(self.records[row])

    def filled(self) -> list[int]:
        return list(compress(range(len(self.records)), map(self._content.search, self.records)))

    def is_comment(self, row: int) -> bool:
        return self.records[row].startswith(("#", '"#'))

    def fill_quickly(self, grid: Grid, body: list[int]) -> list[int]:
        """Hand the longest run of numeric columns to pandas' parser, as one stream of cells.

        A stream costs nothing for each column, and is parsed in the order in which it lies in
        memory, a block that fits the cache at a time.
        """
        run = self._numeric_run(grid) if grid.numbers.size >= _QUICK_FROM else None
        if run is None:
            return list(range(len(body)))
        width = len(grid.header)
        outer = [*range(run.start), *range(run.stop, width)]
        margins = np.empty((len(body), len(outer)), dtype=object)
        step = BLOCK_CELLS // width + 1

        def fill(first: int) -> range:
            """Fill a block, and return its rows if they need a closer look."""
            block, after = slice(first, first + step), width - run.stop
            lines = [self.records[row] for row in body[block]]
            if after or '"' in "".join(lines):
                cuts = [self._cut(line, run.start, after) for line in lines]
            else:  # the usual case, and a call for each line would be most of a tall table's time
                cuts = [line.split(self.separator, run.start) for line in lines]
            numbers = self._stream(list(map(list.pop, cuts)), len(run), grid.decimal)
            if numbers is None or set(map(len, cuts)) != {len(outer)}:
                return range(len(body))[block]
            grid.numbers[block, run.start : run.stop] = numbers
            margins[block].reshape(-1)[:] = list(chain.from_iterable(cuts))
            return range(0)

        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            rest = [place for left in pool.map(fill, range(0, len(body), step)) for place in left]
        for place in rest:
            margins[place] = grid.row(place)[outer]
        for some in slice(1), slice(1, None):  # the first column often holds ids
            found = cells.parse_all(margins[:, some])
            grid.numbers[:, outer[some]], grid.kinds[:, outer[some]] = found
        kept, split_again = dict(zip(outer, margins.T, strict=True)), grid.column
        grid.column = lambda place: kept[place] if place in kept else split_again(place)
        return rest

    def _cut(self, line: str, before: int, after: int) -> list[str]:
        """So many cells from each end of a line, and last the text between them."""
        if '"' not in line:
            *left, core = line.split(self.separator, before)
            core, *right = core.rsplit(self.separator, after)
            return [*left, *right, core]
        field = '(?: *"(?:[^"]|"")*+" *|[^{0}"]*+){0}'.format(re.escape(self.separator))
        start = re.match(f"(?:{field}){{{before}}}", line)
        end = re.match(f"(?:{field}){{{after}}}", line[::-1] if after else "")
        if not start or not end:
            return [""]
        stop = len(line) - end.end()
        found = self._split(line[: start.end()] + "0" + line[stop:])
        return [*found[:before], *found[before + 1 :], line[start.end() : stop]]

    def _numeric_run(self, grid: Grid) -> range | None:
        """The longest run of columns without words, going by a few rows. Sets the decimal mark."""
        count, width = grid.numbers.shape
        probes = np.array([grid.row(place) for place in (count // 3, count // 2, count - 1)])
        stops = [
            place
            for place, cell in enumerate(probes[1])
            if cell.strip("0123456789.,-") and (cells.parse_all(probes[:, place])[1] == WORD).any()
        ]
        # Ids and outcomes come first and may look like numbers; their text is cheap to keep.
        margin = min(_MARGIN, 1 + BLOCK_CELLS // (2 * count), width)
        edges = [margin - 1, *(stop for stop in stops if stop >= margin), width]
        run = max((range(left + 1, right) for left, right in pairwise(edges)), key=len)
        if len(run) < _MARGIN or self.separator not in _SEPARATORS:
            return None
        kinds = cells.parse_all(probes[:, run[:: len(run) // 1000 + 1]])[1]
        mark = grid.decimal or cells.shown_mark(kinds)
        is_unclear = mark is None and (grid.semicolons or (kinds == cells.COMMA_OR_GROUP).any())
        if mark == self.separator or (is_unclear and kinds.any()):
            return None
        grid.decimal = mark
        return run

    def _stream(self, cores: list[str], width: int, mark: str | None) -> np.ndarray | None:
        """The numbers in these pieces of lines, or None if any cell needs a closer look."""
        data = f"{self.separator}{_ROW_END}{self.separator}".join([*cores, ""]).encode()
        # Among semicolons, a mark that the first look did not meet may well group thousands.
        doubtful = _ONE_COLUMN + (".," if self.separator == ";" and mark is None else "")
        if any(byte in data for byte in doubtful.encode()):
            return None
        try:
            stream = pd.read_csv(
                io.BytesIO(data),
                sep=_ONE_COLUMN,
                lineterminator=self.separator,
                names=[0],
                dtype=np.float64,
                decimal=mark or ".",
                keep_default_na=False,
                na_values=["", "NA", "NaN", "nan", "null", "N/A"],
                skip_blank_lines=False,
                low_memory=False,
            )
            numbers = stream.to_numpy().reshape(len(cores), width + 1)
        except ValueError:
            return None
        is_sound = (numbers[:, -1] == _ROW_END).all() and not np.isinf(numbers).any()
        return numbers[:, :-1] if is_sound else None
