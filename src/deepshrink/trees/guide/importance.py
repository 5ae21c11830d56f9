"""Importance scores with a permutation threshold (Loh and Zhou 2021)."""

from dataclasses import replace

import numpy as np

from deepshrink.compiled import in_threads
from deepshrink.shuffles import shuffles
from deepshrink.trees.guide.sample import Sample
from deepshrink.trees.guide.tree import IMPORTANCE_LEVELS, Recipe, grow


def permutation_scores(
    sample: Sample,
    recipe: Recipe,
    groups: np.ndarray | None,
    n_permutations: int,
    alpha: float,
    seed: int,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's raw score over its mean under permutation, and whether it is important."""
    recipe = replace(recipe, max_depth=IMPORTANCE_LEVELS, linear_splits=False, for_importance=True)

    def raw_scores(number: int) -> np.ndarray:
        y = sample.y.copy()
        if number:
            units = sample.rows if groups is None else groups[sample.rows]
            random = np.random.default_rng([seed, number])
            y[sample.rows] = _shuffled(y[sample.rows], units, random)
        return grow(replace(sample, y=y), recipe, seed + number).importance

    observed, *permuted = in_threads(raw_scores, range(n_permutations + 1), n_jobs)
    mean, maxima = np.mean(permuted, axis=0), np.max(permuted, axis=1)
    scores = np.divide(observed, mean, out=np.zeros(len(mean)), where=mean > 0)
    n_important = (observed > np.quantile(maxima, 1 - alpha, method="higher")).sum()
    important = np.zeros(len(scores), dtype=bool)
    important[np.argsort(-scores, kind="stable")[:n_important]] = True
    return scores, important


def _shuffled(y: np.ndarray, groups: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A group of one class counts as one row, so that groups of any sizes can swap."""
    _, first, units = np.unique(groups, return_index=True, return_inverse=True)
    if (y == y[first][units]).all():
        return random.permutation(y[first])[units]
    return y[shuffles(units, 1, random)[0]]
