"""Fitted trees as flat arrays, 12 bytes a node, and the walk that predicts from them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse

from deepshrink.compiled import in_threads, index, inlined, kernel
from deepshrink.trees.ranks import single_precision

# A leaf has no child (0), and holds its output in place of the cut.
SLOT, CHILD, CUT = range(3)
NODE = np.dtype([("slot", "u4"), ("child", "u4"), ("cut", "u4")])  # a row, as kernels see it

_MOST_SWEPT = 95  # deeper nodes see too few of the rows to test them all
_LANES = 16
_BLOCK_CELLS = 2**21
_WORTH_A_THREAD = 2**17  # rows times trees
_BLOCK_ROWS = (64, 4096)


@dataclass(frozen=True)
class Forest:
    """Outputs are rows by classes (probabilities), or rows by 1 in regression.

    A node reads a slot: a column of X, with `fills` in place of missing values. A row goes to the
    child, counted from the node itself, or to the node after that if its value is above the cut
    (the bits of a float32) or, in a categorical slot, if its level's bit is set in the cut.
    """

    nodes: np.ndarray
    roots: np.ndarray  # where each tree starts, and the last one ends
    columns: np.ndarray  # by slot
    fills: np.ndarray  # by slot
    categorical: np.ndarray  # by slot
    shares: np.ndarray  # past two classes, a leaf names its row of this: shares of the classes
    n_classes: int
    n_columns: int
    centre: float = 0.0  # a regression leaf holds (mean - centre) / scale
    scale: float = 1.0

    @property
    def n_trees(self) -> int:
        return len(self.roots) - 1

    @property
    def nbytes(self) -> int:
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))

    def predict(
        self,
        X: Any,
        n_jobs: int | None = None,
        *,
        tree_weights: np.ndarray | None = None,
        skip: np.ndarray | None = None,
    ) -> np.ndarray:
        """The trees' mean output, weighted if asked. `skip` (trees by rows) hides rows from trees;
        a row that is hidden from all gets NaN."""
        return self._outputs(X, n_jobs, tree_weights, skip, apart=False)[0]

    def predict_trees(
        self, X: Any, n_jobs: int | None = None, *, skip: np.ndarray | None = None
    ) -> np.ndarray:
        """Trees by rows by outputs; NaN where `skip` hides a row from a tree."""
        return self._outputs(X, n_jobs, None, skip, apart=True)

    def select(self, trees: np.ndarray) -> "Forest":
        """A forest of only these trees, which stores nothing of the others."""
        nodes = np.concatenate([self.nodes[self.roots[t] : self.roots[t + 1]] for t in trees])
        shares, leaves = self.shares, nodes[:, CHILD] == 0
        if self.n_classes > 2:
            used, nodes[leaves, CUT] = np.unique(nodes[leaves, CUT], return_inverse=True)
            shares = shares[used]
        slots = renumber_slots(nodes, len(self.columns))
        return replace(
            self,
            nodes=nodes,
            roots=np.append(0, np.cumsum(np.diff(self.roots)[trees])),
            columns=self.columns[slots],
            fills=self.fills[slots],
            categorical=self.categorical[slots],
            shares=shares,
        )

    def check_loaded(self) -> None:
        n_slots = len(self.columns)
        expected = [
            (self.nodes, np.uint32, (len(self.nodes), 3)),
            (self.roots, np.int64, (len(self.roots),)),
            (self.columns, np.signedinteger, (n_slots,)),
            (self.fills, np.float32, (n_slots,)),
            (self.categorical, np.bool_, (n_slots,)),
            (self.shares, np.float32, (len(self.shares), self.n_classes)),
        ]
        if any(
            not np.issubdtype(array.dtype, kind) or array.shape != shape
            for array, kind, shape in expected
        ):
            raise ValueError("a forest's arrays have the wrong type or shape")
        sizes = np.diff(self.roots)
        inside = (self.roots >= 0) & (self.roots <= len(self.nodes))
        if not (inside.all() and len(sizes) and sizes.min() > 0 and sizes.sum() == len(self.nodes)):
            raise ValueError("a forest's trees do not add up to its nodes")
        place = np.arange(len(self.nodes)) - np.repeat(self.roots[:-1], sizes)
        slot, child, cut = self.nodes.T
        forward = (child > 0) & (place + child < np.repeat(sizes, sizes) - 1)
        leaf = (child == 0) & ((cut < len(self.shares)) | (self.n_classes <= 2))
        if not ((forward | leaf) & (slot < n_slots)).all():
            raise ValueError("a tree's node points outside the tree")
        if not ((self.columns >= 0) & (self.columns < self.n_columns)).all():
            raise ValueError("a tree reads a column that does not exist")

    def _outputs(
        self, X: Any, n_jobs: int | None, tree_weights: Any, skip: Any, apart: bool
    ) -> np.ndarray:
        n_rows = X.shape[0]
        weights = np.ones(self.n_trees) if tree_weights is None else np.array(tree_weights, float)
        if X.shape[1] != self.n_columns or weights.shape != (self.n_trees,):
            raise ValueError(f"Expected {self.n_columns} columns and {self.n_trees} tree weights.")
        if skip is not None and skip.shape != (self.n_trees, n_rows):
            raise ValueError(f"skip must be {self.n_trees} trees by {n_rows} rows.")
        hidden = np.zeros((0, 0), bool) if skip is None else np.ascontiguousarray(skip, bool)
        X = X.tocsr() if sparse.issparse(X) else X
        nodes = self.nodes.ravel().view(NODE)
        n_outputs = self.n_classes if self.n_classes > 2 else 1

        def walk_block(start: int) -> np.ndarray:
            rows = slice(start, min(start + height, n_rows))
            values = self._slot_values(X, rows)
            sums = np.zeros((self.n_trees if apart else 1, rows.stop - start, n_outputs + 1))
            n_swept = min(_MOST_SWEPT, rows.stop - start) // (1 if skip is None else 2)
            _walk(
                nodes, self.roots, self.categorical, self.shares, weights, values, hidden, start,
                n_swept, np.zeros((2, values.shape[1]), np.uint32), sums,
            )  # fmt: skip
            with np.errstate(invalid="ignore"):
                return sums[..., :-1] / sums[..., -1:]

        fewest, most = _BLOCK_ROWS
        for_a_thread = max(-(-n_rows // effective_n_jobs(n_jobs)), _WORTH_A_THREAD // self.n_trees)
        height = max(fewest, min(most, for_a_thread, _BLOCK_CELLS // len(self.columns)))
        means = np.concatenate(in_threads(walk_block, range(0, n_rows, height), n_jobs), axis=1)
        if self.n_classes == 2:
            return np.concatenate([1 - means, means], axis=2)
        if self.n_classes:
            return means / means.sum(axis=2, keepdims=True)  # shares are single precision
        return self.centre + self.scale * means

    def _slot_values(self, X: Any, rows: slice) -> np.ndarray:
        """Slots by rows, padded to an odd number of cache lines so that slots do not collide."""
        columns, n_rows = self.columns.astype(np.int64), rows.stop - rows.start
        values = np.zeros((len(columns), (-(-n_rows // _LANES) | 1) * _LANES), dtype=np.float32)
        if sparse.issparse(X):
            block = X[rows][:, columns].tocsc()
            block.sum_duplicates()
            cells, stored = block.tocoo(), single_precision(block.data)
            values[cells.col, cells.row] = np.where(np.isnan(stored), self.fills[cells.col], stored)
            return values
        if X.dtype not in (np.float32, np.float64) or not X.flags.forc:
            X = single_precision(X[rows][:, columns])
            rows, columns = slice(0, n_rows), np.arange(len(columns))
        row_step, column_step = (X.shape[1], 1) if X.flags.c_contiguous else (1, X.shape[0])
        cells = X.ravel("K")[rows.start * row_step :]
        cells.flags.writeable = False  # one compiled version serves read-only arrays too
        _gather(cells, columns * column_step, row_step, n_rows, self.fills, values)
        return values


def renumber_slots(nodes: np.ndarray, n_slots: int) -> np.ndarray:
    """Number the slots in use from 0, in place, and return their old numbers."""
    used, new_numbers = np.zeros(n_slots, dtype=bool), np.empty(n_slots, dtype=np.uint32)
    _renumber(nodes, used, new_numbers)
    return np.flatnonzero(used)


@kernel(_nrt=False)
def _renumber(nodes: np.ndarray, used: np.ndarray, new_numbers: np.ndarray) -> None:
    for node in range(len(nodes)):
        used[nodes[node, SLOT]] = True
    count = 0
    for slot in range(len(used)):
        new_numbers[slot] = count
        count += used[slot]
    for node in range(len(nodes)):
        nodes[node, SLOT] = new_numbers[nodes[node, SLOT]]


@kernel(_nrt=False)
def _gather(
    cells: np.ndarray,
    starts: np.ndarray,
    step: int,
    n_rows: int,
    fills: np.ndarray,
    values: np.ndarray,
) -> None:
    for slot in range(len(starts)):
        start, fill = starts[slot], fills[slot]
        for row in range(n_rows):
            value = np.float32(cells[index(start + row * step)])
            values[slot, row] = fill if np.isnan(value) else value


@inlined
def _goes_right(value: np.float32, cut: np.uint32, categorical: bool) -> np.uint32:
    level = np.float32(value + np.float32(1 << 23)).view(np.uint32)  # its last bits are the level
    chosen = np.uint32(cut & np.uint32(1 << (level & 31))) != 0
    return np.uint32(
        (chosen & categorical) | ((value > np.uint32(cut).view(np.float32)) & ~categorical)
    )


@kernel(_nrt=False)
def _walk(
    nodes: np.ndarray,
    roots: np.ndarray,
    categorical: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    hidden: np.ndarray,
    first_row: int,
    n_swept: int,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each tree's weighted output, and last its weight, to `sums`.

    Each of a tree's first `n_swept` nodes tests all rows at once, in a loop that vectorises. The
    rows still short of a leaf then step together, with no branch, so that their steps overlap.
    """
    positions, walking = scratch[0], scratch[1]
    n_rows, n_outputs, any_categorical = sums.shape[1], sums.shape[2] - 1, False
    for slot in range(len(categorical)):
        any_categorical |= categorical[slot]
    for tree in range(len(roots) - 1):
        own = nodes[roots[tree] : roots[tree + 1]]
        for row in range(len(positions)):
            positions[row] = 0
        for number in range(min(n_swept, len(own))):
            slot, child, cut = own[number].slot, own[number].child, own[number].cut
            here, left, is_category = (
                np.uint32(number),
                np.uint32(number + child),
                categorical[slot],
            )
            for row in range(len(positions) if child else 0):
                if is_category:
                    to = np.uint32(left + _goes_right(values[slot, row], cut, np.bool_(True)))
                else:
                    to = np.uint32(left + _goes_right(values[slot, row], cut, np.bool_(False)))
                positions[row] = to if positions[row] == here else positions[row]
        n_walking = 0
        for row in range(n_rows if n_swept < len(own) else 0):
            walking[index(n_walking)] = row
            n_walking += len(hidden) == 0 or not hidden[tree, index(first_row + row)]
        while n_walking:
            n_left = 0
            for i in range(n_walking):
                walking[index(n_left)] = row = walking[i]
                n_left += own[positions[row]].child != 0
            n_walking = n_left
            for i in range(n_walking):
                row = walking[i]
                node = own[positions[row]]
                value = values[node.slot, row]
                if any_categorical:
                    right = _goes_right(value, node.cut, categorical[node.slot])
                else:
                    right = _goes_right(value, node.cut, np.bool_(False))
                positions[row] += node.child + right
        total, weight = sums[tree if len(sums) > 1 else 0], weights[tree]
        for row in range(n_rows):
            share = weight * (len(hidden) == 0 or not hidden[tree, index(first_row + row)])
            stored = own[positions[row]].cut * (share != 0)  # a hidden row stopped short of a leaf
            if n_outputs == 1:
                total[row, 0] += share * np.uint32(stored).view(np.float32)
            else:
                for output in range(n_outputs):
                    total[row, output] += share * shares[stored, output]
            total[row, index(n_outputs)] += share
