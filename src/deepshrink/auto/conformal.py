"""CV+ intervals and sets (Barber et al., 2021), each group counting once (Lee et al., 2023)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deepshrink.errors import InputError

_HALVINGS = 50  # which find a quantile to within rounding


@dataclass(frozen=True)
class Misses:
    """How far each held-out row's fold model missed it: in the outcome's units, or by the
    probability that it did not give to the true class."""

    sizes: np.ndarray
    folds: np.ndarray
    weights: np.ndarray  # a group's rows share a weight of 1

    def intervals(self, by_fold: np.ndarray, level: float) -> np.ndarray:
        """Rows by (low, high), from each fold model's predictions (folds by rows)."""
        return np.column_stack(
            [-self._upper_bound(-by_fold, level), self._upper_bound(by_fold, level)]
        )

    def sets(self, by_fold: np.ndarray, level: float) -> np.ndarray:
        """Rows by classes, from each fold model's probabilities (folds by rows by classes)."""
        return self._weight_within(1 - 1e-12 - by_fold) < self._needed(level)

    def _upper_bound(self, by_fold: np.ndarray, level: float) -> np.ndarray:
        """The conformal quantile of prediction plus miss; infinite where groups are too few."""
        needed = self._needed(level)
        if needed > self.weights.sum():
            return np.full(by_fold.shape[1], np.inf)
        low, high = by_fold.min(axis=0) + self.sizes.min(), by_fold.max(axis=0) + self.sizes.max()
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            enough = self._weight_within(middle - by_fold) >= needed
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return high

    def _needed(self, level: float) -> float:
        if not 0 < level < 1:
            raise InputError(f"level is a share between 0 and 1, such as 0.9; got {level!r}.")
        return float(level * (self.weights.sum() + 1) - 1e-9)

    def _weight_within(self, limits: np.ndarray) -> np.ndarray:
        """Of the misses that are no larger than their own fold's limit."""
        total = np.zeros(limits.shape[1:])
        for fold, (sizes, weights) in self._by_size.items():
            total += weights[sizes.searchsorted(limits[fold], "right")]
        return total

    @cached_property
    def _by_size(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Each fold's sorted misses, and the weight of the first 0, 1, 2... of them."""
        order = np.argsort(self.sizes)
        rows = {fold: order[self.folds[order] == fold] for fold in np.unique(self.folds)}
        return {
            fold: (self.sizes[own], np.append(0, self.weights[own].cumsum()))
            for fold, own in rows.items()
        }
