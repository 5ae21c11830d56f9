"""GCT 1.2 and 1.3, whose second line says how many rows and columns are annotations."""

import re

from deepshrink.errors import InputError
from deepshrink.io.formats.delimited import Lines, find_separator
from deepshrink.io.grid import parse_grid
from deepshrink.io.measurements import measured
from deepshrink.io.source import Request, Source
from deepshrink.io.table import Draft


def recognises(source: Source) -> bool:
    return bool(re.match(rb'#1\.[23][\s,;"]+\d', source.start))


def read(source: Source, request: Request) -> Draft:
    lines = source.take_lines()
    rows = Lines(lines, find_separator(lines[2:42]))
    _, sizes, first, *body = rows.filled()
    n_features, n_samples, *described = map(int, re.findall(r"\d+", lines[sizes]))
    n_annotations, n_metadata = described or (1, 0)
    header = rows.texts(first)
    if (len(body), len(header)) != (n_metadata + n_features, 1 + n_annotations + n_samples):
        raise InputError(
            f"Its second line promises {n_features:,} features and {n_samples:,} samples, but "
            f"there are {len(body) - n_metadata:,} and {len(header) - 1 - n_annotations:,}. "
            "Mend that line or, if the file is cut short, download it again."
        )
    samples = slice(1 + n_annotations, None)
    above, grid = (
        parse_grid(rows, header, part, request) for part in (body[:n_metadata], body[n_metadata:])
    )
    grid.notes.append("Read as GCT, which has the samples in columns.")
    return Draft(
        measured(grid, samples).T,
        header[samples],
        grid.names(0),
        metadata={name: above.row(row)[samples] for row, name in enumerate(above.names(0))},
        annotations={header[place]: grid.column(place) for place in range(1, samples.start)},
        notes=grid.notes,
    )
