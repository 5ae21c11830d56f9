"""BIOM tables, in HDF5 or JSON. Their text export is ordinary delimited text."""

import json
from typing import Any

import numpy as np
from scipy import sparse

from deepshrink.io import limits
from deepshrink.io.cells import text_of, texts_of
from deepshrink.io.formats import hdf5
from deepshrink.io.source import Request, Source
from deepshrink.io.table import Draft


def recognises(source: Source) -> bool:
    is_hdf5 = source.data.startswith(hdf5.MAGIC) and b"format-url" in source.data
    return is_hdf5 or (source.start.startswith(b"{") and b'"matrix_element_type"' in source.data)


def read(source: Source, request: Request) -> Draft:
    draft = _from_hdf5(source) if source.data.startswith(hdf5.MAGIC) else _from_json(source)
    draft.notes.append("Read as BIOM, which stores the samples in columns.")
    return draft


def _from_hdf5(source: Source) -> Draft:
    with hdf5.open_checked(source, "biom", ("sample", "observation")) as file:
        axes = file["sample"], file["observation"]
        samples, features = (list(texts_of(axis["ids"][()])) for axis in axes)
        shape = len(samples), len(features)
        values = hdf5.sparse_matrix(file["observation/matrix"], shape, by_rows=False)
        metadata, annotations = (_stored(axis.get("metadata", {})) for axis in axes)
    return Draft(values.astype(float, copy=False), samples, features, metadata, annotations)


def _stored(group: Any) -> dict[str, np.ndarray]:
    if hasattr(group, "dtype"):  # version 2.0 has one JSON text
        return _columns(json.loads(group[0]))
    # Lineages are padded to one length, and HDF5 allows no slash in a name.
    return {
        name.replace("@@SLASH@@", "/"): texts_of(node[()])
        if node.ndim == 1
        else np.array([text_of(list(filter(None, row))) for row in node[()].tolist()], object)
        for name, node in group.items()
    }


def _from_json(source: Source) -> Draft:
    content = json.loads(source.data)
    limits.check_shape(content["shape"], item_bytes=1)
    axes = content["columns"], content["rows"]
    samples, features = ([text_of(record["id"]) for record in axis] for axis in axes)
    limits.check_shape((len(samples), len(features)), item_bytes=1)
    stored = np.array(content["data"], dtype=float)
    if content.get("matrix_type") == "dense":
        values = sparse.csc_matrix(stored.T)
    else:
        rows, columns, counts = stored.reshape(len(stored), 3).T
        places = columns.astype(int), rows.astype(int)
        values = sparse.csc_matrix((counts, places), shape=(len(samples), len(features)))
    metadata, annotations = (_columns([record.get("metadata") for record in axis]) for axis in axes)
    return Draft(values, samples, features, metadata, annotations)


def _columns(records: Any) -> dict[str, np.ndarray]:
    records = [record or {} for record in records or ()]
    keys = dict.fromkeys(key for record in records for key in record)
    return {
        key: np.array([text_of(record.get(key)) for record in records], dtype=object)
        for key in keys
    }
