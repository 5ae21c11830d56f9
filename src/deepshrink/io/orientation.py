"""Which axis of a grid holds the samples, and which column holds the names of its rows."""

import re
from collections.abc import Sequence

import numpy as np

from deepshrink.errors import InputError, listing
from deepshrink.io import cells, names
from deepshrink.io.grid import Grid
from deepshrink.io.matching import count_matches
from deepshrink.io.names import bare
from deepshrink.io.source import Request

_LEADING = 3  # columns that may hold ids without a name or words to show it


class Outline:
    """A grid, with what both orientations need to know of its columns."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        # Of the names that mean something to us, only pandas' "Unnamed: 0" ends in a digit.
        self.keys = {
            place: bare(name)
            for place, name in enumerate(grid.header)
            if not name[-1:].isdigit() or name.startswith("Unnamed")
        }
        # A column that starts with a number and has no word is not worth counting through.
        counted = np.isnan(grid.numbers[0]) | (grid.kinds.max(axis=0) == cells.WORD)
        self.numbers = np.full(len(counted), len(grid.numbers))
        self.numbers[counted] -= np.isnan(grid.numbers[:, counted]).sum(axis=0)
        self.words = np.zeros_like(self.numbers)
        self.words[counted] = (grid.kinds[:, counted] == cells.WORD).sum(axis=0)
        self.worded: list[int] = np.flatnonzero(self.words > self.numbers).tolist()
        unnamed = [place for place, name in enumerate(grid.header) if not name]
        self.empty = {place for place in unnamed if not self.numbers[place] + self.words[place]}
        used = (place for place in range(len(grid.header)) if place not in self.empty)
        self.leading = [place for place, _ in zip(used, range(_LEADING), strict=False)]

    def named(self, *patterns: re.Pattern[str]) -> list[int]:
        """The columns whose names are of these kinds, the first kind first."""
        return [
            place
            for pattern in patterns
            for place, key in self.keys.items()
            if pattern.fullmatch(key) and place not in self.empty
        ]

    def key(self, place: int) -> str:
        return bare(self.grid.header[place])

    def is_row_number(self, place: int) -> bool:
        # A measurement may well be called x or n, and count up in a few rows by chance.
        column = self.grid.numbers[:, place]
        if len(self.key(place)) == 1 and len(column) < 5:
            return False
        present = column[~np.isnan(column)]  # a row of units or totals has no number
        is_counting = present[:1].tolist() in ([0], [1]) and (np.diff(present) == 1).all()
        return bool(is_counting and names.COUNTER.fullmatch(self.key(place)))

    def is_distinct(self, place: int) -> bool:
        """Whether hardly any value repeats. A row of units or totals may lack one."""
        present = list(filter(None, self.grid.names(place)))
        return len(set(present)) >= max(0.9 * len(present), len(self.grid.numbers) * 0.9 - 2, 1)

    def id_candidates(self) -> list[int]:
        """The columns that may name the samples, the likeliest first."""
        first = self.leading[:1]
        numbered = list(filter(self.is_row_number, first))
        unnamed = [place for place in first if re.fullmatch(r"|unnamed\d+", self.key(place))]
        likely = [
            *(place for place in unnamed if place not in numbered),
            *self.named(names.SUBJECT_ID),
            *filter(self._holds_codes, first),
            *self.worded[:20],
            *numbered,
        ]
        titled = self.named(names.SAMPLE_ID, names.PLAIN_ID)
        ordered = sorted(titled, key=lambda place: not self.is_distinct(place))
        return list(dict.fromkeys([*ordered, *filter(self.is_distinct, likely)]))

    def _holds_codes(self, place: int) -> bool:
        """Whether a column of whole numbers names things, such as tubes, and measures nothing."""
        column, name = self.grid.numbers[:, place], self.grid.header[place]
        if place in self.worded or (column % 1 > 0).any() or self.is_row_number(place):
            return False
        is_series = (
            (np.diff(column) == 1).all() and len(self.grid.header) > 4 and place in self.keys
        )
        is_titled = re.search(r"(\b|_|(?<=[a-z])(?=[A-Z]))(?i:id|no|nr|number|code)\.?$", name)
        is_padded = any(re.fullmatch(r"0\d+", text) for text in self.grid.names(place))
        return is_padded or bool(len(column) >= 10 and (is_series or is_titled))

    def name_column(self) -> int:
        """The column that names the features, were the samples in columns."""
        first = self.leading[0]
        if not self.is_row_number(first) and (first in self.worded or not self.key(first)):
            return first
        return next(iter(self.named(names.FEATURE_ID) + self.worded), first)


def orient(outline: Outline, request: Request) -> tuple[str, str]:
    """Whether the samples are in "rows" or "columns", and the reason to think so."""
    if request.samples_in:
        return request.samples_in, "as --samples-in says"
    place = outline.name_column()
    down = outline.grid.names(place)
    across = [name for other, name in enumerate(outline.grid.header) if other != place]
    found = _by_known_names(outline, request, across, down) or _by_look(outline, across, down)
    if found:
        return found
    if request.wanted and not request.metadata_ids:
        raise names.unknown_column(request.wanted[0], [*outline.grid.header, *down])
    raise InputError(
        f"The samples could be the rows ({listing(down, 3)}) or the columns "
        f"({listing(across, 3)}). Give --samples-in rows or --samples-in columns."
    )


def _side(for_rows: float, for_columns: float, reason: str) -> tuple[str, str] | None:
    if for_rows == for_columns:
        return None
    return "rows" if for_rows > for_columns else "columns", reason


def _by_known_names(
    outline: Outline, request: Request, across: list[str], down: list[str]
) -> tuple[str, str] | None:
    header = outline.grid.header
    in_header, in_column = (len(request.expected.intersection(axis)) for axis in (header, down))
    if found := _side(in_header, in_column, "going by the model's features"):
        return found
    known = request.metadata_ids
    if known and (found := _by_metadata(outline, known, across, down)):
        return found
    for name in request.wanted:
        in_header, in_column = (names.find(name, axis) is not None for axis in (header, down))
        if found := _side(in_header, in_column, f"going by where {name!r} is"):
            return found
    return None


def _by_metadata(
    outline: Outline, metadata_ids: Sequence[Sequence[str]], across: list[str], down: list[str]
) -> tuple[str, str] | None:
    def share(ids: list[str]) -> float:
        return max(count_matches(ids, known) / max(len(ids), 1) for known in metadata_ids)

    for_rows = max(map(share, [down, *map(outline.grid.names, outline.id_candidates())]))
    # Repairing all the ids of a tall table, to try them against its header, would be slow.
    is_tall = for_rows == 1 and len(down) > 20 * len(across)
    settled = is_tall and all(map(set(across).isdisjoint, metadata_ids))
    # Features that are numbered 1, 2, ... match numbered samples too, but less completely.
    return _side(for_rows, 0 if settled else share(across), "going by the ids in the metadata")


def _by_look(outline: Outline, across: list[str], down: list[str]) -> tuple[str, str] | None:
    grid, place = outline.grid, outline.name_column()
    corner = outline.key(place)
    is_measured = (grid.numbers[:, place] % 1 > 0).mean() > 0.5 and not corner.endswith("id")
    # Breeders call their lines taxa.
    are_lines = corner == "taxa" and names.sample_likeness(across) < -0.5
    is_feature_corner = names.FEATURE_ID.fullmatch(corner) and not (is_measured or are_lines)
    ids = outline.id_candidates()
    titled = outline.named(names.SAMPLE_ID, names.SUBJECT_ID)
    if is_feature_corner and not titled and (ids or place == outline.leading[0]):
        return "columns", f"as the rows are headed {grid.header[place]!r}"
    if not ids and not (place in outline.worded and len(set(down)) > len(down) / 2):
        return "rows", "as the rows have no names"
    if ids:
        down = grid.names(ids[0])
    likeness = names.sample_likeness(down) - names.sample_likeness(across)
    if abs(likeness) >= 0.5:
        return _side(likeness, 0, "going by the look of the names")
    if ids and outline.is_row_number(ids[0]):
        return "rows", "as the rows are only numbered"

    words = (grid.kinds == cells.WORD).sum(axis=1)
    worded_rows = words > max(len(across) * 0.9, len(outline.worded))
    if worded_rows.any() and len(outline.worded) <= 1 and all(np.array(down)[worded_rows]):
        return "columns", "as there are rows of labels"
    if titled or outline.named(names.DESIGN, names.CLINICAL) or not outline.numbers.any():
        return "rows", "going by the names of the columns"
    described = [other for other in outline.named(names.ANNOTATION) if other in outline.worded]
    if set(described) - {place}:
        return "columns", f"as {grid.header[described[-1]]!r} describes the rows"
    if any(not outline.is_distinct(other) for other in outline.worded[:20] if other != place):
        return "rows", "as there are columns of labels"
    return _by_shape(outline, across, down)


def _by_shape(outline: Outline, across: list[str], down: list[str]) -> tuple[str, str] | None:
    grid, place = outline.grid, outline.name_column()
    measured = [other for other in np.flatnonzero(outline.numbers) if other != place]
    sums = (np.nansum(grid.numbers[:, measured], axis=axis) for axis in (1, 0))
    whole = [len(axis) > 1 and axis[0] > 0 and np.ptp(axis) < 1e-3 * axis[0] for axis in sums]
    if found := _side(whole[0], whole[1], "as each has the same total"):
        return found
    seriality = names.seriality(down) - names.seriality(across)
    if abs(seriality) >= 0.6:
        return _side(seriality, 0, "as their names are serial codes")
    short, long = sorted([len(across), len(down)])
    if long >= max(500, 5 * short) or len(across) >= max(50, 2 * len(down)):
        return _side(len(across), len(down), "as features usually far outnumber samples")
    if names.PLAIN_ID.fullmatch(outline.key(place)):
        return "rows", f"as they are headed {grid.header[place]!r}"
    return None
