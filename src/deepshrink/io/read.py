"""Reading any supported file into a table."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy import sparse

from deepshrink.errors import InputError, check_choice, listing, suggest
from deepshrink.io import cells, names
from deepshrink.io.annotations import annotate
from deepshrink.io.grid import Grid
from deepshrink.io.layout import arrange
from deepshrink.io.metadata import Metadata, join, metadata_of
from deepshrink.io.ranks import one_rank
from deepshrink.io.source import Request, Source
from deepshrink.io.table import Draft, Table

# A reader is a module in `formats` with `recognises(source)` and `read(source, request)`. It
# returns a Draft where the format says which axis holds the samples, and else a Grid.
READERS = {
    "Excel": "excel",
    "a QIIME 2 artifact": "qiime",
    "Parquet": "parquet",
    "BIOM": "biom",
    "AnnData": "anndata",
    "PLINK": "plink",
    "VCF": "vcf",
    "HapMap": "hapmap",
    "a mothur shared file": "mothur",
    "a GEO series matrix": "geo",
    "GCT": "gct",
    "delimited text": "delimited",
}
_WHOLE_NUMBERS = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,14}),)++")


def read_table(
    path: str | os.PathLike[str],
    metadata: str | os.PathLike[str] | None = None,
    *,
    annotations: str | os.PathLike[str] | None = None,
    target: str | None = None,
    columns: Iterable[str] = (),
    id: str | None = None,
    samples_in: str | None = None,
    rank: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    expected_features: Iterable[str] = (),
    text_features: Iterable[str] | None = None,
) -> Table:
    """Read a table of samples and features, in whichever supported format it is.

    Parameters
    ----------
    path : path
        Delimited text, Excel, Parquet, BIOM, a QIIME 2 artifact, mothur, a GEO series matrix,
        GCT, PLINK, VCF, HapMap or AnnData; compressed or not.
    metadata : path, optional
        A second file with a row for each sample, joined by id as text.
    annotations : path, optional
        A file with a row for each feature, such as QIIME's taxonomy.qza, joined by name.
    target : str, optional
        The outcome's column. Until one is named, columns of text are taken for metadata.
    columns : list of str
        Other columns that are not features, such as groups and times. These and the target are
        put in `.metadata` as the text that the file holds.
    id : str, optional
        The column of sample ids, in either file.
    samples_in : {"rows", "columns"}, optional
        By default this is worked out, and the notes say how.
    rank : str, optional
        The taxonomic rank to read, or the label of a mothur file.
    sheet : str or int, optional
        The sheet of a workbook, by name or counting from 1.
    encoding : str, optional
        For text that is not in UTF-8, UTF-16 or Windows-1252.
    decimal : {".", ","}, optional
        The decimal mark, where the numbers do not show it.
    expected_features : list of str
        A fitted model's features. They show the orientation and the rank, and are never ids.
        With them, samples that the metadata lacks are kept.
    text_features : list of str, optional
        Which of those hold text; the others are then read as numbers.

    Returns
    -------
    Table
        With `.features`, `.metadata`, `.annotations` and `.notes`.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "counts.csv")
    ...     _ = path.write_text("gene;007;008\\nstatus;case;control\\nTP53;1,5;2\\n")
    ...     table = read_table(path, target="status")
    >>> table.features["TP53"].to_dict()
    {'007': 1.5, '008': 2.0}
    >>> table.column("status").tolist()
    ['case', 'control']
    """
    check_choice("--samples-in", samples_in, (None, "rows", "columns"))
    check_choice("--decimal", decimal, (None, ".", ","))
    asked = [target, *([columns] if isinstance(columns, str) else columns)]
    wanted = tuple(dict.fromkeys(name for name in asked if name is not None))
    expected = frozenset(map(str, expected_features))
    request = Request(target, wanted, id, samples_in, rank, sheet, encoding, decimal, expected)

    if text_features is not None:
        textual = set(text_features)
        request = replace(request, is_text={name.casefold(): name in textual for name in expected})

    described = None
    if metadata is not None:
        described = _read_metadata(
            Path(metadata), replace(request, sheet=None, describes="samples")
        )
        request = replace(request, metadata_ids=tuple(described.ids.values()) or ((),))
    with _reading(Path(path)):
        found = _read(Path(path), request)
        draft = arrange(found, request) if isinstance(found, Grid) else _tidied(found)
        del found  # and with it the text
        _check(draft)
        if described is not None:
            draft.notes += [f"Metadata: {note}" for note in described.notes]
            draft = join(draft, described, request)
    if annotations is not None:
        plainly = Request(encoding=encoding, describes="features")
        with _reading(Path(annotations)):
            annotate(draft, _read(Path(annotations), plainly))
    with _reading(Path(path)):
        return _finish(draft, request).table()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Name the file in every message about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__
    except FileNotFoundError as error:
        missing = Path(error.filename or path)
        beside = [other.name for other in missing.parent.glob("*")]
        near = suggest(missing.name, beside) if beside else ""
        mend = near if near.startswith("Did") else "Check the name and the folder."
        raise InputError(f"There is no file {missing}. {mend}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a readable file.") from error
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Leave out some features.") from None


def _read(path: Path, request: Request) -> Grid | Draft:
    kind = "an archive"
    try:
        source = Source(path, request.encoding)
        readers = ((k, import_module(f"deepshrink.io.formats.{m}")) for k, m in READERS.items())
        kind, reader = next(entry for entry in readers if entry[1].recognises(source))
        found: Grid | Draft = reader.read(source, request)
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    # The formats' libraries raise all sorts on damaged files; a Rust panic is not an Exception.
    except BaseException as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise InputError(
            f"It cannot be read as {kind} ({type(error).__name__}: {str(error)[:200]}). "
            "It may be damaged or cut short: export or download it again."
        ) from error
    found.notes[:0] = source.notes
    return found


def _read_metadata(path: Path, request: Request) -> Metadata:
    with _reading(path):
        return metadata_of(_read(path, request), request)


def _tidied(draft: Draft) -> Draft:
    """Treat a format's names and infinities as those of text are treated."""
    stored = draft.values.data if sparse.issparse(draft.values) else draft.values
    if stored.dtype.kind not in "biuf":
        raise InputError(f"Its values are {stored.dtype}, not numbers. Export it again.")
    if stored.dtype.kind == "f" and (infinite := np.isinf(stored)).any():
        stored[infinite] = np.nan
        draft.notes.append(f"Counted {infinite.sum():,} infinite values as missing.")
    draft.features = names.distinct(names.tidy_all(draft.features), draft.notes)
    draft.samples = draft.samples and names.tidy_all(draft.samples)
    return draft


def _check(draft: Draft) -> None:
    """Stop at a table that is empty or whose names do not fit its values."""
    count, width = draft.values.shape
    if not count:
        raise InputError("It holds no samples.")
    down: list[Sized] = [
        *draft.metadata.values(),
        *([] if draft.samples is None else [draft.samples]),
    ]
    across: list[Sized] = [draft.features, *draft.annotations.values()]
    if any(len(texts) != count for texts in down) or any(len(texts) != width for texts in across):
        raise InputError("Its names do not fit its values. It is damaged: export it again.")


def _finish(draft: Draft, request: Request) -> Draft:
    """Move the wanted columns to the metadata, give the others their types, and note the rest."""
    wanted = set()
    for name in request.wanted:
        known, feature = list(draft.metadata), names.find(name, draft.features)
        place = names.find(name, known)
        if place is None and feature is None:
            if name in request.others and names.find(name, list(draft.annotations)) is not None:
                continue  # a column that was excluded from a table with the samples in columns
            advice = "If another file has it, give that as --metadata." * (not request.metadata_ids)
            raise names.unknown_column(name, [*known, *draft.features], advice)
        wanted.add(known[place] if place is not None else draft.features[feature or 0])
        if feature is not None:
            values = draft.values[:, [feature]]
            texts = cells.texts_of(values.toarray() if sparse.issparse(values) else values)
            draft.metadata.setdefault(draft.features[feature], texts)
            draft = draft.keep_features(np.delete(np.arange(len(draft.features)), feature))
    draft = one_rank(draft, request)
    if not draft.features and not request.others:
        raise InputError(
            f"It has no features, only {listing(draft.metadata) or 'ids'}. "
            "If it describes the samples, give it as --metadata beside the table of values."
        )
    draft.metadata = {
        name: _present(texts) if name in wanted else _typed(texts)
        for name, texts in draft.metadata.items()
    }
    draft.annotations = {name: _typed(texts) for name, texts in draft.annotations.items()}
    if draft.annotations:
        draft.notes.append(f"Kept as annotations of the features: {listing(draft.annotations)}.")
    _note_ids(draft)
    return draft


def _present(texts: np.ndarray) -> np.ndarray:
    return np.array([text if text.strip() else None for text in texts.tolist()], dtype=object)


def _typed(texts: np.ndarray) -> np.ndarray:
    """A column as numbers where that loses nothing, and else as text."""
    if cells.parse(texts[0] if len(texts) else "")[1] == cells.WORD:
        return _present(texts)
    listed = ",".join(texts.tolist()) + ","
    if listed.count(",") == len(texts) and _WHOLE_NUMBERS.fullmatch(listed):
        return texts.astype(np.int64)  # such as the positions of a million markers
    numbers, kinds = cells.parse_all(texts)
    known = ~np.isnan(numbers)
    spelt = set(texts[known])
    if (kinds >= cells.COMMA_OR_GROUP).any() or len(spelt) > len(np.unique(numbers[known])):
        return _present(texts)
    if any(re.match(r"\s*0\d", text) for text in spelt):
        return _present(texts)
    is_whole = known.all() and (np.abs(numbers) < 2**53).all() and not (numbers % 1).any()
    return numbers.astype(np.int64) if is_whole else numbers


def _note_ids(draft: Draft) -> None:
    if draft.samples is None:
        draft.notes.append("No column holds ids, so the samples are numbered 1, 2, ...")
        return
    if blank := [row for row, name in enumerate(draft.samples) if not name]:
        for row in blank:
            draft.samples[row] = f"unnamed {row + 1}"
        draft.notes.append(
            f"Named the samples without ids {listing(draft.samples[r] for r in blank)}."
        )
    if len(set(draft.samples)) < len(draft.samples):
        repeated = [name for name, count in Counter(draft.samples).items() if count > 1]
        draft.notes.append(
            f"The ids {listing(repeated)} occur more than once, and each row is kept as a sample. "
            "If these are repeats of one subject, name a --group."
        )
