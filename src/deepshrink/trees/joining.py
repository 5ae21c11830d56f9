"""Many small forests as one, so that one walk serves them all."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from deepshrink.trees.forest import CHILD, CUT, SLOT, Forest


def join_forests(
    forests: list[Forest], rewrite_leaves: Callable[[Forest, np.ndarray], np.ndarray]
) -> Forest:
    """A leaf's output depends on its own forest, so `rewrite_leaves` gives it a common meaning.

    They were grown on one table. Whatever is not a node or a slot comes from the first forest.
    """
    columns, fills, categorical = (
        np.concatenate([getattr(own, field) for own in forests])
        for field in ("columns", "fills", "categorical")
    )
    keys = 2 * columns.astype(np.int64) + (fills == np.inf)  # a column has two fills at most
    _, slots, new_numbers = np.unique(keys, return_index=True, return_inverse=True)
    parts, first_slot = [], 0
    for forest in forests:
        nodes = forest.nodes.copy()
        nodes[:, SLOT] = new_numbers[first_slot + nodes[:, SLOT]]
        leaves = nodes[:, CHILD] == 0
        nodes[leaves, CUT] = rewrite_leaves(forest, nodes[leaves, CUT])
        parts.append(nodes)
        first_slot += len(forest.columns)
    return replace(
        forests[0],
        nodes=np.concatenate(parts),
        roots=np.cumsum(np.concatenate([[0], *(np.diff(own.roots) for own in forests)])),
        columns=columns[slots],
        fills=fills[slots],
        categorical=categorical[slots],
    )
