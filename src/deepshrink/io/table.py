"""The one table type that every format is read into."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from deepshrink.io import cells
from deepshrink.io.names import find, unknown_column


@dataclass
class Table:
    """Samples by features, with what is known about each.

    Attributes
    ----------
    features : DataFrame
        A row for each sample, indexed by its id as text. The column names are distinct.
    metadata : DataFrame
        The outcome, groups and other columns that are not features, on the same index.
    annotations : DataFrame
        Taxonomy, descriptions and coordinates, indexed by feature name.
    notes : list of str
        Each decision that was made in reading, and everything that was left out.

    Examples
    --------
    >>> table = Table(pd.DataFrame({"Age": [61, 47], "TP53": [0.5, 1.5]}, index=["a", "b"]))
    >>> table.column("age").tolist()
    [61, 47]
    >>> list(table.without(["age"]).features)
    ['TP53']
    """

    features: pd.DataFrame
    metadata: pd.DataFrame = field(default_factory=pd.DataFrame)
    annotations: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.metadata.columns.empty:
            self.metadata = pd.DataFrame(index=self.features.index)
        if self.annotations.columns.empty:
            self.annotations = pd.DataFrame(index=self.features.columns)

    def column(self, name: str) -> pd.Series:
        """A column of the metadata or else of the features, whatever its letter case."""
        name = self._spelling(name)
        return self.metadata[name] if name in self.metadata else _dense(self.features[name])

    def without(self, names: Iterable[str]) -> "Table":
        """The table with these columns moved from the features to the metadata."""
        moved = [name for name in map(self._spelling, names) if name in self.features]
        if not moved:
            return self
        metadata = self.metadata.copy()
        for name in moved:
            metadata[name] = self.column(name).array
        features = self.features.drop(columns=moved)
        return Table(features, metadata, self.annotations.drop(index=moved), list(self.notes))

    def including(self, names: Iterable[str]) -> "Table":
        """The table with these columns of the metadata added to the features, as covariates."""
        added, notes = {}, list(self.notes)
        for name in map(self._spelling, names):
            if name not in self.features:
                texts = cells.texts_of(self.metadata[name])
                numbers = cells.numbers_of(texts)
                added[name] = (
                    cells.labels_of(texts, notes, repr(name)) if numbers is None else numbers
                )
        if not added:
            return self
        features = pd.concat([self.features, pd.DataFrame(added, self.features.index)], axis=1)
        return Table(features, self.metadata, self.annotations.reindex(features.columns), notes)

    def _spelling(self, name: str) -> str:
        if name in self.metadata or name in self.features:
            return name
        for names in (list(self.metadata), list(self.features)):
            if (place := find(name, names)) is not None:
                return names[place]
        raise unknown_column(name, [*self.metadata, *self.features])


def _dense(column: pd.Series) -> pd.Series:
    return column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column


@dataclass
class Draft:
    """What a reader returns: a table whose numbers are still one array, and so cheap to cut."""

    values: Any  # samples by features; an array or a sparse matrix
    samples: list[str] | None  # None where the file has no ids
    features: list[str]
    metadata: dict[str, np.ndarray] = field(default_factory=dict)  # text
    annotations: dict[str, np.ndarray] = field(default_factory=dict)
    labels: dict[str, np.ndarray] = field(default_factory=dict)  # features that hold text
    notes: list[str] = field(default_factory=list)
    rank: str | None = None  # where the reader has chosen one itself

    def keep_samples(self, rows: Sequence[int] | np.ndarray) -> "Draft":
        if len(rows) == self.values.shape[0]:
            return self
        return replace(
            self,
            values=self.values[rows],
            samples=self.samples and [self.samples[row] for row in rows],
            metadata={name: cells[rows] for name, cells in self.metadata.items()},
            labels={name: cells[rows] for name, cells in self.labels.items()},
        )

    def keep_features(self, columns: Sequence[int] | np.ndarray) -> "Draft":
        if len(columns) == len(self.features):
            return self
        return replace(
            self,
            values=self.values[:, columns],
            features=[self.features[column] for column in columns],
            annotations={name: cells[columns] for name, cells in self.annotations.items()},
        )

    def table(self) -> Table:
        ids = self.samples or [str(row + 1) for row in range(self.values.shape[0])]
        index = pd.Index(ids, name="sample")
        features = _frame(self.values)
        features.columns = self.features
        if labels := {name: cells for name, cells in self.labels.items() if name in features}:
            parts = [features.drop(columns=list(labels)), pd.DataFrame(labels)]
            features = pd.concat(parts, axis=1)[self.features]
        features.index = index
        metadata = pd.DataFrame(self.metadata, index=index)
        annotations = pd.DataFrame(self.annotations, index=features.columns)
        return Table(features, metadata, annotations, self.notes)


def _frame(values: Any) -> pd.DataFrame:
    if not sparse.issparse(values):
        return pd.DataFrame(values, copy=False)
    # In pandas 3, `from_spmatrix` fills the gaps with zero only among integers, and else with NaN.
    values, columns = sparse.csc_matrix(values), []
    values.sum_duplicates()
    if (np.abs(values.data) < 2**53).all() and not (values.data % 1).any():
        return pd.DataFrame.sparse.from_spmatrix(values.astype(np.int64))
    step = 2**20 // values.shape[0] + 1
    for start in range(0, values.shape[1], step):
        block = values[:, start : start + step].toarray()
        columns += [pd.arrays.SparseArray(column, fill_value=0) for column in block.T]
    return pd.DataFrame(dict(enumerate(columns)), index=range(values.shape[0]), copy=False)
