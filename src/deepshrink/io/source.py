"""A user's file as bytes or lines, and what the user has said about it."""

import bz2
import gzip
import io
import lzma
import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from deepshrink.errors import InputError, listing
from deepshrink.io import limits

ZIP = b"PK\x03\x04"
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


@dataclass(frozen=True)
class Request:
    """The arguments of `read_table`, as the readers need them."""

    target: str | None = None
    wanted: tuple[str, ...] = ()  # the target and the other columns that will be asked for
    id: str | None = None
    samples_in: str | None = None
    rank: str | None = None
    sheet: str | int | None = None
    encoding: str | None = None
    decimal: str | None = None
    expected: frozenset[str] = frozenset()
    metadata_ids: tuple[tuple[str, ...], ...] = ()  # each metadata column that may hold the ids
    describes: str | None = None  # "samples" or "features", in a file beside the table
    is_text: dict[str, bool] = field(default_factory=dict)  # of expected features, by folded name

    @property
    def others(self) -> tuple[str, ...]:
        return tuple(name for name in self.wanted if name != self.target)


class Source:
    """The content of a file, unpacked. Formats are told apart by content, not by file name."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self.encoding = path, encoding
        self.notes: list[str] = []
        self.members: list[str] = []  # of a zip archive that is a format itself
        limits.check_bytes(path.stat().st_size, limits.MOST_BYTES)
        self.data = path.read_bytes()
        self.packed_size = len(self.data)
        self.lies_on_disk = path.is_file()  # as `data` has it: not packed, and not a pipe
        for magic, unpacker in _UNPACKERS.items():
            if self.data.startswith(magic):
                self.data, self.lies_on_disk = self._unpacked(unpacker), False
        if self.data.startswith(ZIP):
            self._list_members()
            if len(self.members) == 1:
                self.enter(self.members[0])
                if self.data.startswith(ZIP):
                    self._list_members()
        # Enough to recognise a format by its first words, in any of the encodings.
        self.start = self.data[:4096].replace(b"\0", b"").lstrip(b'\xef\xbb\xbf\xff\xfe \r\n"')

    def _unpacked(self, unpacker: Callable[[IO[bytes]], Any]) -> bytes:
        packed, unpacked = io.BytesIO(self.data), io.BytesIO()
        with unpacker(packed) as stream:
            while chunk := stream.read(2**22):
                unpacked.write(chunk)
                limits.check_bytes(unpacked.tell(), packed.tell())
        return unpacked.getvalue()

    def _list_members(self) -> None:
        with zipfile.ZipFile(io.BytesIO(self.data)) as archive:
            entries = archive.infolist()
        limits.check_bytes(sum(entry.file_size for entry in entries), self.packed_size)
        names = (entry.filename for entry in entries if not entry.is_dir())
        self.members = [name for name in names if not name.startswith("__MACOSX/")]

    def member(self, name: str) -> bytes:
        with zipfile.ZipFile(io.BytesIO(self.data)) as archive, archive.open(name) as stream:
            # Asking for the declared size stops there, even if the declaration is false.
            return stream.read(archive.getinfo(name).file_size)

    def enter(self, name: str) -> None:
        """Go on with this member in place of the archive."""
        self.data, self.members, self.lies_on_disk = self.member(name), [], False

    def take_lines(self) -> list[str]:
        """The text, line by line. The bytes are let go, so that a large file is held once."""
        if self.members:
            raise InputError(
                f"It is an archive of {listing(self.members)}, and not an .xlsx workbook or a "
                "QIIME 2 artifact. Give the table itself, as CSV or .xlsx."
            )
        text, self.data = self._decoded().lstrip("\ufeff"), b""
        if "\0" in text:
            text = text.replace("\0", "")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = text.split("\n", limits.MOST_NAMES)
        limits.check_shape((len(lines), 1))
        return lines

    def _decoded(self) -> str:
        if self.encoding:
            try:
                return self.data.decode(self.encoding)
            except (LookupError, UnicodeError) as error:
                raise InputError(f"{error}. Give another --encoding, such as cp1252.") from None
        # Tables are not prose, and judging a longer sample as such misnames valid UTF-8.
        match = charset_normalizer.from_bytes(
            self.data,
            cp_isolation=["utf_8", "utf_16", "cp1252"],
            steps=1,
            chunk_size=1,
            threshold=math.inf,
            preemptive_behaviour=False,
        ).best()
        if match is None:
            raise InputError(
                "It is not text in UTF-8, UTF-16 or Windows-1252, nor in a known format. "
                "If it is text, name its --encoding."
            )
        if match.encoding != "utf_8":
            self.notes.append(f"Read the text as {match.encoding}; --encoding overrides this.")
        return str(match)


def require(module: str, extra: str) -> Any:
    """Import the library of an optional format."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This format needs the extra {extra!r}: pip install 'deepshrink[{extra}]'"
        ) from error
