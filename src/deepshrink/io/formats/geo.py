"""GEO series matrix files."""

import re

import numpy as np

from deepshrink.errors import InputError
from deepshrink.io.formats.delimited import Lines
from deepshrink.io.grid import parse_grid
from deepshrink.io.measurements import measured
from deepshrink.io.source import Request, Source
from deepshrink.io.table import Draft

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"


def recognises(source: Source) -> bool:
    return source.start.startswith((b"!Series_", b"!Sample_"))


def read(source: Source, request: Request) -> Draft:
    # The summaries are free text, whose quotation marks need not be in pairs.
    lines = source.take_lines()
    linked = [line.split("\t")[-1].strip('" ') for line in lines if "!Series_supplementary" in line]
    rows = Lines(["" if line.startswith("!Series_") else line for line in lines], "\t")
    filled = rows.filled()
    marks = {rows.texts(row, 1)[0]: row for row in filled if lines[row].startswith(("!", '"!'))}
    if _BEGIN not in marks or _END not in marks:
        raise InputError(f"It lacks the line {_END}, so it is cut short. Download it again.")
    first, *body = (row for row in filled if marks[_BEGIN] < row < marks[_END])
    header = rows.texts(first)
    described = [rows.texts(row) for row in filled if rows.records[row].startswith("!Sample_")]
    metadata = _metadata(described, len(header) - 1)
    if not body and request.describes != "samples":
        raise InputError(
            f"This GEO series describes {len(header) - 1} samples, but its table is empty, as is "
            "usual for sequencing. Give the counts from its supplementary file "
            f"({', '.join(linked) or 'see its GEO page'}) as the table, and this as --metadata."
        )
    grid = parse_grid(rows, header, body, request)
    grid.notes.append("Read as a GEO series matrix, which has the samples in columns.")
    values = measured(grid, slice(1, None)).T
    return Draft(values, header[1:], grid.names(0), metadata, notes=grid.notes)


def _metadata(described: list[list[str]], count: int) -> dict[str, np.ndarray]:
    """Characteristics go by their keys, as a sample that lacks one moves the others up a line."""
    columns: dict[str, np.ndarray] = {}
    for field, *texts in described:
        field = field.removeprefix("!Sample_")
        for sample, text in enumerate(texts[:count]):
            pair = re.fullmatch(r"(.+?): ?(.*)", text) if "characteristics" in field else None
            key, value = pair.groups() if pair else (field, text)
            if value:
                column = columns.setdefault(key, np.full(count, "", dtype=object))
                column[sample] = f"{column[sample]}; {value}" if column[sample] else value
    return columns
