"""Walk the HDF5 file on standard input, and read its texts. Run as a script by `hdf5`."""

import sys
from contextlib import suppress
from importlib import import_module
from typing import Any


def read_texts(name: str, node: Any) -> None:
    # An error that can be caught is reported when the file is read in earnest.
    for key in node.attrs:
        with suppress(Exception):
            node.attrs[key]
    with suppress(Exception):
        if node.dtype.hasobject and node.size < 10**8 and not (node.external or node.is_virtual):
            node[()]


if __name__ == "__main__":
    with suppress(Exception):
        file = import_module("h5py").File(sys.stdin.buffer)
        read_texts("/", file)
        file.visititems(read_texts)
