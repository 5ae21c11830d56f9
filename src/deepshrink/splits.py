"""The one splitter. It serves outer folds, tuning, early stopping, blending and calibration."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.metadata_routing import MetadataRequest

from deepshrink.errors import InputError, check_choice

Split = tuple[np.ndarray, np.ndarray]

SCHEMES = ("kfold", "holdout", "leave-one-group-out", "forward")
_OUTCOME_BINS = 4
_PARTS_OF_A_SHARED_PERIOD = 3


@dataclass(frozen=True)
class Splitter:
    """Training and test rows that respect classes, groups and time. Usable as any `cv`.

    Parameters
    ----------
    scheme : {"kfold", "holdout", "leave-one-group-out", "forward"}
        "kfold" and "holdout" are stratified by class, or by quartile of a numeric outcome.
        "forward" cuts the rows, in order, into `n_folds + 1` periods, and tests each period but
        the first on a model of the earlier ones. No scheme puts a group on both sides.
    n_folds : int
        For "kfold" and "forward".
    n_repeats : int
        For "kfold" and "holdout"; the other schemes have nothing to shuffle.
    test_size : float
        The share of rows that "holdout" tests on.
    random_state : int

    Examples
    --------
    >>> splits = Splitter(n_folds=2).split(None, [0, 0, 1, 1], groups=["a", "b", "a", "b"])
    >>> sorted(test.tolist() for train, test in splits)
    [[0, 2], [1, 3]]
    """

    scheme: str = "kfold"
    n_folds: int = 5
    n_repeats: int = 1
    test_size: float = 0.3
    random_state: int = 0

    def __post_init__(self) -> None:
        check_choice("scheme", self.scheme, SCHEMES)
        if self.n_folds < 2:
            raise InputError(f"Cross-validation needs at least 2 folds; got {self.n_folds}.")
        if self.n_repeats < 1:
            raise InputError(f"The number of repeats must be at least 1; got {self.n_repeats}.")
        if not 0 < self.test_size < 1:
            raise InputError(f"The test size is a share between 0 and 1; got {self.test_size}.")

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Training and test row numbers, for each fold of each repeat."""
        for repeat in self.repeats(np.zeros(X.shape[0]) if y is None else y, groups):
            yield from repeat

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """How many splits `split` gives."""
        if self.scheme == "kfold":
            return self.n_folds * self.n_repeats
        if self.scheme == "holdout":
            return self.n_repeats
        return sum(1 for _ in self.split(X, y, groups))

    def get_metadata_routing(self) -> MetadataRequest:
        """Asks for `groups`, which scikit-learn's metadata routing would otherwise withhold."""
        request = MetadataRequest(owner=type(self).__name__)
        request.split.add_request(param="groups", alias=True)
        return request

    def repeats(self, y: Any, groups: Any = None, time: Any = None) -> list[list[Split]]:
        """The splits of each repeat. Within a repeat no row is tested twice.

        `time` orders the rows for "forward" (by default their position does), and rows of equal
        time stay together.
        """
        y = np.asarray(y)
        units = None if groups is None else group_codes(groups, len(y))
        if self.scheme == "forward":
            moments = np.arange(len(y)) if time is None else np.asarray(time)
            return [_forward(moments, units, self.n_folds)]
        if self.scheme == "leave-one-group-out":
            if units is None:
                raise InputError("Leave-one-group-out needs groups. Name them with --group.")
            _require_units(len(y), units, 2)
            return [_splits_of(units, units.max() + 1)]

        holdout = self.scheme == "holdout"
        shares = np.array([self.test_size, 1 - self.test_size] if holdout else [1] * self.n_folds)
        _require_units(len(y), units, len(shares))
        strata, random = _strata(y), np.random.default_rng(self.random_state)
        repeats = []
        for _ in range(self.n_repeats):
            if units is None:
                part = _deal_rows(strata, shares, random)
            else:
                part = _deal_groups(strata, units, shares, random)
            repeats.append(_splits_of(part, 1 if holdout else self.n_folds))
        return repeats


def inner_splits(
    cv: Any, y: np.ndarray, groups: np.ndarray | None, seed: int, default_folds: int = 5
) -> list[Split]:
    """The splits that an estimator's `cv` argument stands for.

    `cv` is None, a number of folds, a splitter, or a list of (train, test) row numbers. A number
    of folds is lowered to what the rows allow. Rows need not all be tested, nor only once, and a
    rare class may be absent from a training part.
    """
    if cv is None or isinstance(cv, Integral):
        if len(y) < 2:
            raise InputError("Cannot cross-validate with 1 sample. Give more samples.")
        if groups is not None and len(np.unique(groups)) < 2:
            groups = None  # a lone group cannot be held out from itself
        n_units = len(y) if groups is None else len(np.unique(groups))
        n_folds = min(default_folds if cv is None else int(cv), n_units)
        cv = Splitter(n_folds=n_folds, random_state=seed)
    splits = cv.split(np.empty((len(y), 0)), y, groups) if hasattr(cv, "split") else cv
    return [(np.asarray(train), np.asarray(test)) for train, test in splits]


def tested_rows(splits: list[Split]) -> np.ndarray:
    return np.concatenate([test for _, test in splits])


def held_out_scores(scores: Any, splits: list[Split]) -> np.ndarray:
    """From each split's scores of all rows (the last axis but one), those of `tested_rows`."""
    return np.concatenate([scores[k][..., test, :] for k, (_, test) in enumerate(splits)], axis=-2)


def group_codes(groups: Any, n_rows: int) -> np.ndarray:
    """Groups as 0, 1, ..., in order of first appearance."""
    labels = np.asarray(groups)
    if labels.shape != (n_rows,):
        raise InputError(f"Give one group for each of the {n_rows} samples; got {labels.shape}.")
    codes = pd.factorize(labels)[0]
    if (codes < 0).any():
        raise InputError(f"{(codes < 0).sum()} samples have no group. Give each sample a group.")
    return codes


def _require_units(n_rows: int, units: np.ndarray | None, needed: int) -> None:
    count, noun = (n_rows, "samples") if units is None else (units.max() + 1, "groups")
    if count < needed:
        mend = f"Use --folds {count}" if count > 1 else f"Give at least 2 {noun}"
        raise InputError(f"Too few {noun}: {needed} folds need {needed}, not {count}. {mend}.")


def _strata(y: np.ndarray) -> np.ndarray:
    values, codes = np.unique(y, return_inverse=True)
    if y.dtype.kind == "f" and len(values) > 2 * _OUTCOME_BINS:
        return np.digitize(y, np.quantile(y, np.arange(1, _OUTCOME_BINS) / _OUTCOME_BINS))
    return codes


def _deal_rows(strata: np.ndarray, shares: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Deal the rows like cards, stratum after stratum, each part taking turns by its share."""
    n_rows = len(strata)
    sizes = np.diff(np.round(np.cumsum([0, *shares]) / shares.sum() * n_rows))
    sizes = np.clip(sizes, 1, n_rows - 1).astype(int)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    turn = np.concatenate([(np.arange(size) + 0.5) / size for size in sizes])
    part = np.empty(n_rows, dtype=int)
    part[np.lexsort((random.random(n_rows), strata))] = owner[np.argsort(turn, kind="stable")]
    return part


def _deal_groups(
    strata: np.ndarray, units: np.ndarray, shares: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Give each group, roughly the largest first, to the part that most lacks its strata."""
    counts = np.zeros((units.max() + 1, strata.max() + 2))
    np.add.at(counts, (units, strata), 1)
    counts[:, -1] = counts.sum(axis=1)
    portions = counts / np.maximum(counts.sum(axis=0), 1)
    order = np.argsort(-portions.max(axis=1) * random.uniform(0.5, 1, len(portions)))
    filled = np.zeros((len(shares), portions.shape[1]))
    part = np.empty(len(portions), dtype=int)
    for unit in order:
        part[unit] = chosen = (filled @ portions[unit]).argmin()
        filled[chosen] += portions[unit] / shares[chosen]
    return part[units]


def _splits_of(part: np.ndarray, n_tested: int) -> list[Split]:
    return [(np.flatnonzero(part != k), np.flatnonzero(part == k)) for k in range(n_tested)]


def _forward(time: np.ndarray, units: np.ndarray | None, n_folds: int) -> list[Split]:
    moments, rank = np.unique(time, return_inverse=True)
    n_periods = min(n_folds + 1, len(moments))
    period = rank * n_periods // len(moments)
    splits = []
    for now in range(1, n_periods):
        past, present = np.flatnonzero(period < now), np.flatnonzero(period == now)
        if units is None:
            splits.append((past, present))
            continue
        # Where the same groups run through time, testing all at once would leave no past.
        shared = np.isin(units[past], units[present]).mean() > 0.5
        n_parts = _PARTS_OF_A_SHARED_PERIOD if shared else 1
        part = np.unique(units[present], return_inverse=True)[1] % n_parts
        for test in (present[part == k] for k in range(part.max() + 1)):
            splits.append((past[~np.isin(units[past], units[test])], test))
    splits = [(train, test) for train, test in splits if len(train)]
    if not splits:
        raise InputError(
            "No sample has an earlier one from another group to learn from. "
            "Check the time and group columns."
        )
    return splits
