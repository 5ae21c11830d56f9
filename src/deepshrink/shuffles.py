"""The one way that outcomes are shuffled, for permutation tests that respect groups."""

import numpy as np


def shuffles(units: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` orders of the rows: units of one size swap whole, and rows move within each."""
    sizes, by_unit = np.bincount(units), np.argsort(units, kind="stable")
    orders = np.empty((count, len(units)), dtype=np.intp)
    for size in np.unique(sizes):
        rows = by_unit[sizes[units[by_unit]] == size].reshape(-1, size)
        swapped = rows[random.permuted(np.tile(np.arange(len(rows)), (count, 1)), axis=1)]
        orders[:, rows] = random.permuted(swapped, axis=2) if size > 1 else swapped
    return orders
