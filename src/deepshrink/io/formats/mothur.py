"""mothur's shared files, which may stack one table for each OTU cutoff."""

import re

from deepshrink.errors import InputError, listing, suggest
from deepshrink.io.formats.delimited import Lines
from deepshrink.io.grid import parse_grid
from deepshrink.io.measurements import measured
from deepshrink.io.source import Request, Source
from deepshrink.io.table import Draft

_HEADER = re.compile(rb'label"?([\t,; ]) *"?group"?\1 *"?num(otus|asvs)', re.IGNORECASE)


def recognises(source: Source) -> bool:
    return bool(_HEADER.match(source.start))


def read(source: Source, request: Request) -> Draft:
    separator = _HEADER.findall(source.start)[0][0].decode()
    rows = Lines(source.take_lines(), separator)
    first, *body = rows.filled()
    tables: dict[str, list[int]] = {}
    for row in body:
        label = rows.records[row].partition(separator)[0].strip('" ')
        if label.lower() != "label":
            tables.setdefault(label, []).append(row)
    if not tables:
        raise InputError("It has no rows below the header. Export it again.")

    def width(label: str) -> int:
        return int(float(rows.cells(tables[label][0])[2]))

    # A model's number of features shows the label that it was fitted on.
    fitting = (label for label in tables if width(label) == len(request.expected))
    label = request.rank or next(fitting, next(iter(tables)))
    if label not in tables:
        raise InputError(f"--rank {label!r} is not one of its labels. {suggest(label, tables)}")
    # Each table has its own header in new files, and the start of the first one in old files.
    above = tables[label][0] - 1
    header = rows.texts(above if rows.records[above].lower().startswith("label") else first)
    if len(tables) > 1:
        header = header[: 3 + width(label)]
    grid = parse_grid(rows, header, tables[label], request)
    grid.notes.append("Read as a mothur shared file, which has the samples in rows.")
    if others := [other for other in tables if other != label]:
        grid.notes.append(
            f"Read the table labelled {label!r}, and not {listing(others, 20)}; "
            "--rank chooses another."
        )
    values = measured(grid, slice(3, None))
    return Draft(values, grid.names(1), header[3:], notes=grid.notes, rank=label)
