"""What the formats stored in HDF5 share."""

import io
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from typing import Any

from scipy import sparse

from deepshrink.errors import InputError
from deepshrink.io import limits
from deepshrink.io.source import require

MAGIC = b"\x89HDF\r\n\x1a\n"
PATIENCE = 10.0  # seconds, and one more for each 2 MB


def open_checked(data: bytes, extra: str, parts: tuple[str, ...]) -> Any:
    """The file, once its `parts` are known to lie within it and within the limits."""
    h5py = require("h5py", extra)
    _try_apart(data)
    file = h5py.File(io.BytesIO(data))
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
    limits.check_bytes(size, len(data))
    return file


def _try_apart(data: bytes) -> None:
    """libhdf5 can loop for ever on damaged text, and only another process can be stopped then."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("hdf5_trial.py"))]
    with Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL) as trial:
        try:
            assert trial.stdin
            with trial.stdin:
                trial.stdin.write(data)  # `run` would send it 4 kB at a time
            trial.wait(PATIENCE + len(data) / 2e6)
        except (BrokenPipeError, TimeoutExpired):
            pass
        finally:
            trial.kill()
    if trial.returncode:
        raise ValueError("the HDF5 library hangs or crashes on it")


def sparse_matrix(group: Any, shape: Any, by_rows: bool) -> Any:
    """A compressed sparse matrix, checked here because SciPy's kernels trust its indices."""
    limits.check_shape(shape, item_bytes=1)
    parts = tuple(group[name][()] for name in ("data", "indices", "indptr"))
    matrix = (sparse.csr_matrix if by_rows else sparse.csc_matrix)(parts, shape=tuple(shape))
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
        raise ValueError("the matrix's offsets fall")
    matrix.check_format(full_check=True)
    return matrix
