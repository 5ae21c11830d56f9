"""What the formats stored in HDF5 share."""

import io
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from scipy import sparse

from deepshrink.errors import InputError
from deepshrink.io import limits
from deepshrink.io.source import Source, require

MAGIC = b"\x89HDF\r\n\x1a\n"
PATIENCE = 10.0  # seconds, and one more for each 2 MB


def open_checked(source: Source, extra: str, parts: tuple[str, ...]) -> Any:
    """The file, once its `parts` are known to lie within it and within the limits."""
    h5py = require("h5py", extra)
    _try_apart(source)
    file = h5py.File(io.BytesIO(source.data))
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    size = 0
    for name, link in links.items():
        if name.split("/")[0] not in parts:
            continue
        node = file[name] if isinstance(link, h5py.HardLink) else None
        is_array = isinstance(node, h5py.Dataset)
        if node is None or (is_array and (node.external or node.is_virtual)):
            raise InputError(f"Its {name!r} is a link to data elsewhere. Save it as one file.")
        size += node.nbytes if is_array else 0
    limits.check_bytes(size, len(source.data))
    return file


def _try_apart(source: Source) -> None:
    """libhdf5 can loop for ever on damaged text, and only another process can be stopped then."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("hdf5_trial.py"))]
    with source.path.open("rb") if source.lies_on_disk else TemporaryFile() as file:
        if not source.lies_on_disk:
            file.write(source.data)
            file.flush()
        try:
            limit = PATIENCE + len(source.data) / 2e6
            subprocess.run(command, stdin=file, capture_output=True, timeout=limit, check=True)
        except subprocess.SubprocessError:
            raise ValueError("the HDF5 library hangs or crashes on it") from None


def sparse_matrix(group: Any, shape: Any, by_rows: bool) -> Any:
    """A compressed sparse matrix, checked here because SciPy's kernels trust its indices."""
    limits.check_shape(shape, item_bytes=1)
    parts = tuple(group[name][()] for name in ("data", "indices", "indptr"))
    matrix = (sparse.csr_matrix if by_rows else sparse.csc_matrix)(parts, shape=tuple(shape))
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
        raise ValueError("the matrix's offsets fall")
    matrix.check_format(full_check=True)
    return matrix
