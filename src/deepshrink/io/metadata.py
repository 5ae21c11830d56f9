"""A metadata file, and its join to a table."""

from dataclasses import dataclass

import numpy as np

from deepshrink.errors import InputError, listing
from deepshrink.io import cells, layout, names
from deepshrink.io.grid import Grid
from deepshrink.io.matching import count_matches, match
from deepshrink.io.measurements import text_column
from deepshrink.io.orientation import Outline
from deepshrink.io.source import Request
from deepshrink.io.table import Draft


@dataclass
class Metadata:
    columns: dict[str, np.ndarray]  # text
    ids: dict[str, tuple[str, ...]]  # the columns that may hold the ids, the likeliest first
    notes: list[str]
    has_ids: bool = True  # False where the only candidate may as well be a measurement


def metadata_of(found: Grid | Draft, request: Request) -> Metadata:
    if isinstance(found, Draft):
        if not found.metadata:
            raise InputError(
                "It is a table of values, and says nothing else about the samples. Give it as the "
                "table, and the file with the outcome as --metadata."
            )
        # A GEO series' supplementary counts may name the samples by their titles.
        named = {
            name: tuple(map(names.tidy, texts))
            for name, texts in found.metadata.items()
            if name in ("title", request.id)
        }
        return Metadata(
            found.metadata, {"sample": tuple(found.samples or ()), **named}, found.notes
        )
    outline, header = Outline(found), names.distinct(found.header, found.notes)
    if names.FEATURE_ID.fullmatch(outline.key(0)) and "taxon" in list(outline.keys.values())[1:]:
        raise InputError("It describes features, not samples. Give it as --taxonomy.")
    layout.refuse_repeats(found.header, request)
    chosen = names.find(request.id, header) if request.id is not None else None
    target = names.find(request.target, header) if request.target else None
    likely = [chosen] if chosen is not None else outline.id_candidates()
    likely = [place for place in likely if place != target]
    # Where the samples are numbered, or some are listed twice, any leading column may name them.
    possible = [place for place in outline.leading if place != target and chosen is None]
    used = [place for place in range(len(header)) if place not in outline.empty]
    numeric = [place for place in used if place not in outline.worded and place not in likely]
    mark = found.decimal or cells.shown_mark(found.kinds[:, numeric])
    columns = {header[place]: text_column(found, place, mark) for place in used}
    if "iid" in outline.keys.values() and (absent := found.numbers == -9).any():
        columns = {header[p]: np.where(absent[:, p], "", columns[header[p]]) for p in used}
        found.notes.append("Counted -9 as missing, as PLINK does.")
    return Metadata(
        columns,
        {
            header[place]: tuple(found.names(place))
            for place in likely + possible
            if place in likely or place == outline.leading[0] or outline.is_distinct(place)
        },
        found.notes,
        has_ids=bool(likely),
    )


def join(draft: Draft, metadata: Metadata, request: Request) -> Draft:
    """The samples in both files, in the table's order; for a model, all of the table's."""
    counts = {name: count_matches(draft.samples or [], ids) for name, ids in metadata.ids.items()}
    if not metadata.has_ids:
        counts = {name: n for name, n in counts.items() if n > _by_chance(metadata.ids[name])}
    column = max(counts, key=counts.__getitem__) if any(counts.values()) else None
    if draft.samples is not None and column is not None:
        draft, rows = _by_id(draft, draft.samples, metadata, column, bool(request.expected))
    else:
        rows = _by_position(draft, metadata)
    wanted = {names.find(name, list(metadata.columns)) for name in request.wanted}
    for place, (name, texts) in enumerate(metadata.columns.items()):
        if name != column or place in wanted:
            if name in draft.metadata and place in wanted:
                draft.notes.append(f"Both files have {name!r}; the metadata's is used.")
            draft.metadata[name] = np.append(texts, "")[rows]
    return draft


def _by_chance(ids: tuple[str, ...]) -> float:
    """How many matches prove nothing. Small numbers that repeat will all match numbered samples."""
    return len(ids if "".join(ids).isdecimal() else set(ids)) / 2


def _by_id(
    draft: Draft, ids: list[str], metadata: Metadata, column: str, keep_all: bool
) -> tuple[Draft, list[int]]:
    """With each sample's row of the metadata, or -1."""
    known = metadata.ids[column]
    matches = match(ids, known, draft.notes)
    matched, row_of = set(matches.values()), dict[str, int]()
    for row, name in enumerate(known):
        first = row_of.setdefault(name, row)
        is_repeat = first != row and name in matched
        if is_repeat and any(texts[first] != texts[row] for texts in metadata.columns.values()):
            raise InputError(
                f"The metadata has different rows for the sample {name!r} in its column "
                f"{column!r}. Keep one row for each sample, such as the mean of its records, "
                "or name another column with --id."
            )
    rows = [row_of[matches[name]] if name in matches else -1 for name in ids]
    joined = [place for place, row in enumerate(rows) if row >= 0]
    called = "first column" if column == "unnamed 1" else f"column {column!r}"
    draft.notes.append(f"Joined {len(joined):,} samples to the metadata by its {called}.")
    unjoined = [name for name in ids if name not in matches]
    for absent, fate, what in (
        (unjoined, "Kept" if keep_all else "Left out", "the metadata"),
        ([name for name in row_of if name not in matched], "Left out", "the table"),
    ):
        if absent:
            everyone = listing(absent, most=len(absent))
            draft.notes.append(
                f"{fate} {len(absent):,} of the samples, which {what} lacks: {everyone}."
            )
    return (draft, rows) if keep_all else (draft.keep_samples(joined), [rows[k] for k in joined])


def _by_position(draft: Draft, metadata: Metadata) -> list[int]:
    ids = next(iter(metadata.ids.values()), ())
    if draft.samples is not None and metadata.has_ids:
        raise InputError(
            f"No sample is in both files: the table has {listing(draft.samples, 3)}, and the "
            f"metadata has {listing(ids, 3)}. Name the column of ids with --id, or, if these are "
            "the table's features, give --samples-in."
        )
    lacking = "table" if draft.samples is None else "metadata"
    count = draft.values.shape[0]
    length = max(map(len, metadata.columns.values()), default=0)
    if count != length:
        raise InputError(
            f"The {lacking} has no sample ids, and the table's {count:,} rows cannot be paired "
            f"with the metadata's {length:,}. Add a column of ids, or name it "
            "with --id."
        )
    draft.notes.append(
        f"The {lacking} has no sample ids, so the two files were joined by position: "
        "their rows must be in the same order."
    )
    if draft.samples is None and metadata.has_ids:
        draft.samples = list(ids)
    return list(range(count))
