"""Sorting the rows and columns of a grid into ids, features, metadata and annotations."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deepshrink.errors import InputError, listing
from deepshrink.io import cells, names
from deepshrink.io.grid import Grid, as_slice
from deepshrink.io.matching import count_matches
from deepshrink.io.measurements import decimal_mark, note_unread, text_column
from deepshrink.io.names import bare
from deepshrink.io.orientation import Outline, orient
from deepshrink.io.source import Request
from deepshrink.io.table import Draft

_MOST_EXAMINED = 50  # columns of text; a table with more holds genotypes or the like
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([./])\d\d?\3(\d\d){1,2}|"
    r"(\d\d?[- ][A-Za-z]{3,9}|[A-Za-z]{3,9} \d\d?,)[- ](\d\d){1,2})([ T]\d.*)?"
)


def arrange(grid: Grid, request: Request) -> Draft:
    outline = Outline(grid)
    if not outline.leading:
        raise InputError("It holds no values.")
    samples_in, reason = orient(outline, request)
    mend = "" if request.samples_in else "; --samples-in overrides this"
    grid.notes.append(f"The samples are in {samples_in}, {reason}{mend}.")
    if samples_in == "columns":
        return _from_columns(outline, request)
    place = _id_column(outline, request)
    if place is None:
        return _from_rows(outline, None, request)
    grid.notes.append(f"The ids are in {_called(grid, place)}; --id chooses another.")
    return _from_rows(outline, grid.names(place), request, place)


def _called(grid: Grid, place: int) -> str:
    return f"the column {grid.header[place]!r}" if grid.header[place] else "the unnamed column"


def _wanted(header: list[str], request: Request) -> set[int]:
    places = (names.find(name, header) for name in request.wanted)
    return {place for place in places if place is not None}


def _id_column(outline: Outline, request: Request) -> int | None:
    grid = outline.grid
    if request.id is not None:
        place = names.find(request.id, grid.header)
        if place is not None:
            return place
        if not request.metadata_ids:
            raise names.unknown_column(request.id, grid.header)
    target = names.find(request.target, grid.header) if request.target else None

    def free(places: Sequence[int]) -> list[int]:
        return [p for p in places if p != target and grid.header[p] not in request.expected]

    wanted = _wanted(grid.header, request)
    candidates = sorted(free(outline.id_candidates()), key=wanted.__contains__)
    if request.metadata_ids:
        # The first column may hold numbered ids under any name; counts seldom match so well.
        first = [p for p in free(outline.leading[:1]) if outline.is_distinct(p)]
        matched = {
            place: max(count_matches(grid.names(place), known) for known in request.metadata_ids)
            for place in candidates + first
        }
        named = [p for p in candidates if matched[p] and not outline.is_row_number(p)]
        others = [p for p in first if matched[p] > len(grid.numbers) / 2]
        if named or (others and not candidates):
            return max(named or others, key=matched.__getitem__)
    return candidates[0] if candidates else None


def _from_columns(outline: Outline, request: Request) -> Draft:
    grid, place = outline.grid, outline.name_column()
    if request.id is not None and (chosen := names.find(request.id, grid.header)) is not None:
        place = chosen
    # A row of labels puts a word into every sample's column; an annotation has hardly a number.
    worded = [p for p in outline.worded if outline.numbers[p] <= outline.numbers.max() / 4]
    counters = [other for other in outline.leading if outline.is_row_number(other)]
    known = {name for ids in request.metadata_ids for name in ids}
    excluded = _wanted(grid.header, replace(request, wanted=request.others))
    described = {*worded, *counters, *outline.named(names.ANNOTATION)} - {place}
    described = {other for other in described if grid.header[other] not in known}
    described |= excluded - {place}
    skipped = described | outline.empty | {place}
    samples = [other for other in range(len(grid.header)) if other not in skipped]
    if not samples:
        raise InputError(
            "No column holds numbers. If the samples are rows, give --samples-in rows."
        )
    annotations = {
        grid.header[other] or "unnamed": grid.column(other) for other in sorted(described)
    }
    turned = Outline(grid.transposed(place, samples))
    ids = [grid.header[other] for other in samples]
    return _from_rows(turned, ids, request, annotations=annotations)


def _from_rows(
    outline: Outline,
    ids: list[str] | None,
    request: Request,
    id_column: int | None = None,
    annotations: dict[str, np.ndarray] | None = None,
) -> Draft:
    """The table of a grid with a row for each sample. `annotations` marks one that was turned."""
    grid, notes = outline.grid, outline.grid.notes
    is_turned, annotations = annotations is not None, dict(annotations or {})
    rows = _sample_rows(outline, ids, id_column, annotations)
    header = names.distinct(grid.header, notes)
    wanted = _wanted(header, request)
    refuse_repeats(grid.header, request)
    # A model's features keep their types, or one row's reading would depend on the other rows.
    is_text = {
        p: request.is_text[key]
        for p, name in enumerate(header)
        if (key := name.casefold()) in request.is_text
    }
    labelled = {place for place in is_text if is_text[place]}
    _strip_units(grid, [p for p in outline.worded if p not in {id_column, *wanted, *labelled}])
    numbers, kinds = grid.numbers[as_slice(rows)], grid.kinds[as_slice(rows)]
    doubtful = np.flatnonzero(kinds.max(axis=0, initial=0) >= cells.UNMEASURED).tolist()
    worded = {p for p in doubtful if not cells.is_numeric(numbers[:, p], kinds[:, p])}
    if is_turned:  # where a feature was never detected, it is still not a label
        worded = {place for place in worded if (kinds[:, place] == cells.WORD).any()}
    worded = (worded - is_text.keys()) | labelled

    aside = _not_features(outline, worded, request, is_turned) - wanted - {id_column}
    aside = {place for place in aside if header[place] not in request.expected} - is_text.keys()
    if aside:
        notes.append(
            f"Kept as metadata, not as features: {listing(header[p] for p in sorted(aside))}."
        )
    skipped = aside | wanted | outline.empty | {id_column}
    if is_turned and bare(header[-1]) in ("total", "totals", "sum", "grandtotal"):
        skipped.add(len(header) - 1)
        notes.append(f"Skipped {header[-1]!r}, which sums up the features.")
    columns = [place for place in range(len(header)) if place not in skipped]
    mark = decimal_mark(grid, rows, sorted({*columns, *wanted} - worded - {id_column}))
    chosen = as_slice(columns)
    draft = Draft(
        numbers[:, chosen],
        ids and [ids[row] for row in rows],
        [header[place] for place in columns],
        {header[p]: text_column(grid, p, mark)[rows] for p in sorted(aside | wanted)},
        {name: texts[columns] for name, texts in annotations.items()},
        notes=notes,
    )
    cells.settle(draft.values, kinds[:, chosen], mark or ".")
    for place in sorted(worded - skipped):
        where = repr(header[place])
        draft.labels[header[place]] = cells.labels_of(grid.column(place)[rows], notes, where)
    note_unread(grid, rows, sorted(set(doubtful) - worded - skipped))
    return draft


def _strip_units(grid: Grid, columns: list[int]) -> None:
    for place in columns[:_MOST_EXAMINED]:
        if measures := cells.without_unit(grid.column(place)):
            grid.numbers[:, place], grid.kinds[:, place] = cells.parse_all(measures[0])
            grid.notes.append(f"Read {grid.header[place]!r} as numbers, in {measures[1]}.")


def refuse_repeats(header: list[str], request: Request) -> None:
    """The second copy of an outcome would be a feature that gives it away."""
    for place in _wanted(header, request):
        if header[place] and header.count(header[place]) > 1:
            raise InputError(f"Several columns are called {header[place]!r}. Rename all but one.")


def _not_features(outline: Outline, worded: set[int], request: Request, turned: bool) -> set[int]:
    """Columns that describe the study or name the samples, and so would only mislead a model."""
    aside = set(outline.named(names.SAMPLE_ID, names.SUBJECT_ID, names.DESIGN))
    if not turned:
        aside |= set(outline.named(names.PLAIN_ID))
        aside |= set(filter(outline.is_row_number, outline.leading))
    is_all_text = len(aside | worded | outline.empty) == len(outline.grid.header)
    if request.target is None and not is_all_text:  # any of them may be the outcome
        return aside | worded
    if len(outline.grid.numbers) < 10:
        return aside
    examined = sorted(worded)[:_MOST_EXAMINED]
    return aside | {p for p in examined if outline.is_distinct(p) or _are_dates(outline.grid, p)}


def _are_dates(grid: Grid, place: int) -> bool:
    """As labels, days would only tell samples apart, and no new sample would have a known one."""
    texts = set(filter(None, grid.names(place)))
    return len(texts) > 2 and sum(bool(_DATE.fullmatch(text)) for text in texts) > 0.8 * len(texts)


def _sample_rows(
    outline: Outline,
    ids: list[str] | None,
    id_column: int | None,
    annotations: dict[str, np.ndarray],
) -> np.ndarray:
    """The rows that are samples. Those that describe the features are added to `annotations`."""
    grid = outline.grid
    numeric = outline.numbers > outline.words
    if id_column is not None:
        numeric[id_column] = False
    is_sample = np.ones(len(grid.numbers), dtype=bool)
    has_word = (grid.kinds[:, numeric & (outline.words > 0)] == cells.WORD).any(axis=1)
    for row in np.flatnonzero(has_word).tolist():
        words = np.count_nonzero(grid.kinds[row, numeric] == cells.WORD)
        is_unnamed = ids is not None and not ids[row]
        if np.isnan(grid.numbers[row, numeric]).all() and (
            is_unnamed or words >= max(2, numeric.sum() / 2)
        ):
            is_sample[row] = False
            texts = grid.row(row)
            if [names.tidy(text) for text in texts] == grid.header:
                grid.notes.append("Skipped a repeat of the header.")
            else:
                annotations[(ids[row] if ids else "") or f"row {row + 1}"] = texts
    for row in np.flatnonzero(is_sample)[:0:-1]:
        label = (ids and ids[row]) or _unique_label(outline, row)
        if not names.SUMMARY.fullmatch(bare(label)):
            break
        is_sample[row] = False
        grid.notes.append(f"Skipped {label!r}, which sums up the samples.")
    return np.flatnonzero(is_sample)


def _unique_label(outline: Outline, row: int) -> str:
    """The word that starts a row, unless it is also found higher up, as a class "average" is."""
    for place in outline.leading:
        if outline.grid.kinds[row, place] == cells.WORD:
            column = outline.grid.names(place)
            return column[row] if column.count(column[row]) == 1 else ""
    return ""
