"""A grid's numbers: their decimal mark, and a note of the cells among them that are not numbers."""

from collections.abc import Sequence

import numpy as np

from deepshrink.io import cells
from deepshrink.io.grid import Grid, as_slice

_MOST_QUOTED = 300  # cells that are looked up for a note


def decimal_mark(grid: Grid, rows: np.ndarray, columns: list[int]) -> str | None:
    """The decimal mark of these cells. Stops where a number cannot be read without knowing it."""
    kinds = grid.kinds[as_slice(rows)][:, as_slice(columns)]
    mark = grid.decimal or cells.shown_mark(kinds)
    if mark is None and kinds.any():
        points, commas = kinds == cells.POINT_OR_GROUP, kinds == cells.COMMA_OR_GROUP
        is_mixed = (kinds == cells.COMMA).any()
        unclear = commas | (points & (grid.semicolons or is_mixed))
        if unclear.any():
            # Where every number has its three decimals, none is a count of thousands.
            others = np.isfinite(grid.numbers[np.ix_(rows, np.array(columns))]) & ~unclear
            if others.any() or not grid.semicolons or (points.any() and commas.any()):
                row, column = np.argwhere(unclear)[0]
                text = grid.row(rows[row])[columns[column]]
                raise cells.unclear_number(text, f" of {grid.header[columns[column]]!r}")
            mark = "," if commas.any() else "."
    if mark == ",":
        grid.notes.append("The decimal mark is a comma; --decimal overrides this.")
    return mark


def text_column(grid: Grid, place: int, mark: str | None) -> np.ndarray:
    """The exact text of a column, except that numbers are given a decimal point."""
    texts, kinds = grid.column(place), grid.kinds[:, place]
    mark = mark or cells.shown_mark(kinds)
    if mark is None or not cells.is_numeric(grid.numbers[:, place], kinds):
        return texts
    marks = {cells.COMMA: ",", cells.COMMA_OR_GROUP: mark, cells.POINT_OR_GROUP: mark}
    respelt = [
        cells.with_point(text, marks[kind]) if kind in marks else text
        for text, kind in zip(texts, kinds.tolist(), strict=True)
    ]
    return np.array(respelt, dtype=object)


def note_unread(grid: Grid, rows: np.ndarray, columns: Sequence[int]) -> None:
    """Report the words in these columns of numbers."""
    kinds = grid.kinds[np.ix_(rows, np.asarray(columns, int))]
    unread = np.argwhere(kinds >= cells.UNMEASURED)
    if not len(unread):
        return
    # Words come first: they may be slips, where "n.d." is meant.
    places = unread[np.argsort(-kinds[kinds >= cells.UNMEASURED], kind="stable")]
    spelt, texts = dict[tuple[str, str], None](), dict[int, np.ndarray]()
    for row, column in places[:_MOST_QUOTED].tolist():
        if row not in texts:
            texts = {row: grid.row(rows[row])}
        spelt[texts[row][columns[column]].strip()[:40], grid.header[columns[column]]] = None
    shown = ", ".join(f"{text!r} in {name!r}" for text, name in list(spelt)[:5])
    grid.notes.append(
        f"Counted as missing, as they are not numbers ({len(unread):,} in all): {shown}"
        + (" and others." if len(spelt) > 5 or len(unread) > _MOST_QUOTED else ".")
    )
    if any(text.startswith(tuple("<>≤≥")) for text, _ in spelt):
        grid.notes.append(
            "A value past a limit then looks like one that was not measured. To keep it low or "
            "high, write a number, such as half the lower limit, here and in new samples."
        )


def measured(grid: Grid, columns: slice) -> np.ndarray:
    """The numbers of a block that a format defines to hold nothing else."""
    down, across = np.arange(len(grid.numbers)), np.arange(len(grid.header))[columns]
    numbers, kinds = grid.numbers[:, columns], grid.kinds[:, columns]
    if kinds.any():
        cells.settle(numbers, kinds, decimal_mark(grid, down, across.tolist()) or ".")
        note_unread(grid, down, across.tolist())
    return numbers
