"""AnnData files, read with h5py: the anndata package holds pandas back and loads every layer."""

from typing import Any

import numpy as np

from deepshrink.errors import InputError, listing
from deepshrink.io import limits
from deepshrink.io.cells import texts_of
from deepshrink.io.formats import hdf5
from deepshrink.io.source import Request, Source
from deepshrink.io.table import Draft


def recognises(source: Source) -> bool:
    return source.data.startswith(hdf5.MAGIC)


def read(source: Source, request: Request) -> Draft:
    with hdf5.open_checked(source, "anndata", ("X", "obs", "var")) as file:
        if not all(part in file for part in ("X", "obs", "var")):
            raise InputError(
                f"It is HDF5 with {listing(file) or 'nothing in it'}, and neither BIOM nor AnnData "
                "with a matrix X. Save the values as X of an .h5ad file, or as CSV."
            )
        (samples, metadata), (features, annotations) = _frame(file["obs"]), _frame(file["var"])
        notes = ["Read the matrix X of an AnnData file, which stores the samples in rows."]
        if others := [*file.get("layers", ()), *(["raw"] if "raw" in file else [])]:
            notes.append(f"Did not read its other matrices, {listing(others)}.")
        return Draft(_matrix(file["X"]), samples, features, metadata, annotations, notes=notes)


def _matrix(node: Any) -> Any:
    if hasattr(node, "dtype"):
        limits.check_shape(node.shape, item_bytes=node.dtype.itemsize)
        return node[()]
    layout = node.attrs.get("encoding-type") or node.attrs["h5sparse_format"]
    shape = node.attrs["shape" if "shape" in node.attrs else "h5sparse_shape"]
    return hdf5.sparse_matrix(node, shape, by_rows="csr" in str(layout))


def _frame(node: Any) -> tuple[list[str], dict[str, np.ndarray]]:
    """The names along an axis, and the columns that describe them."""
    if hasattr(node, "dtype"):  # before version 0.7: one array of records, the names first
        records, categories = node[()], node.file.get("uns", {})
        index, *fields = records.dtype.names
        columns = {
            name: _decoded(records[name], categories[f"{name}_categories"])
            if f"{name}_categories" in categories
            else texts_of(records[name])
            for name in fields
        }
        return list(texts_of(records[index])), columns
    index = texts_of([node.attrs["_index"]])[0]
    order = texts_of(node.attrs["column-order"])
    return list(_column(node[index])), {name: _column(node[name]) for name in order}


def _column(node: Any) -> np.ndarray:
    if hasattr(node, "dtype"):
        if "categories" in node.attrs:  # version 0.7
            return _decoded(node[()], node.file[node.attrs["categories"]])
        return texts_of(node[()])
    if "codes" in node:
        return _decoded(node["codes"][()], node["categories"])
    return np.where(node["mask"][()], "", _column(node["values"]))


def _decoded(codes: np.ndarray, categories: Any) -> np.ndarray:
    return np.append(_column(categories), "")[codes]  # the code -1 is a missing value
