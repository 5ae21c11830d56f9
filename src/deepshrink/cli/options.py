"""What the commands share: the options for reading a table, and where their output goes."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from deepshrink.errors import InputError
from deepshrink.io.files import write_text

if TYPE_CHECKING:
    from deepshrink.io.table import Table

Task = Literal["classification", "regression"]
Several = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]


@Parameter(name="*", group="Reading the table")
@dataclass(frozen=True)
class Reading:
    """
    Parameters
    ----------
    metadata
        A second file, with the outcome and other facts about the samples; joined by id.
    annotations
        A file that describes the features, such as taxonomy.qza; joined by name.
    id
        The column of sample ids.
    samples_in
        Whether samples are the rows or the columns.
    rank
        The taxonomic rank to use, where a table holds several.
    sheet
        The sheet of a workbook.
    encoding
        The encoding of a text file, such as cp1250.
    decimal
        The decimal mark.
    """

    metadata: Path | None = None
    annotations: Annotated[Path | None, Parameter(name=["--annotations", "--taxonomy"])] = None
    id: str | None = None
    samples_in: Literal["rows", "columns"] | None = None
    rank: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None

    def read(self, path: Path, **wanted: Any) -> "Table":
        from deepshrink.io.read import read_table

        return read_table(path, **asdict(self), **wanted)

    def protect(self, inputs: list[Path], option: str, *outputs: Path | None) -> None:
        """Refuse outputs that would replace an input."""
        taken = {path.resolve() for path in (*inputs, self.metadata, self.annotations) if path}
        for path in outputs:
            if path and path.resolve() in taken:
                raise InputError(f"{path} is one of the inputs. Choose another {option}.")


AS_FOUND = Reading()


@contextmanager
def without_collecting() -> Iterator[None]:
    """Searching the libraries for garbage while they load costs a fifth of a command's start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def tell(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def deliver(text: str, out: Path | None) -> None:
    if out is None:
        sys.stdout.write(text)
    else:
        write_text(out, text)
        tell(f"Wrote {out}")
