"""What a user can choose about a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from deepshrink.catalog import DEFAULT_MODEL
from deepshrink.errors import InputError, check_choice
from deepshrink.preprocessing.compositional import ZERO_METHODS
from deepshrink.preprocessing.kinds import KINDS
from deepshrink.splits import Splitter

_DEFAULT_REPEATS = {"kfold": 3, "holdout": 30}
_MANY_SAMPLES = 2000  # from here on, one pass of the folds already gives a steady score
_MOST_SPLITS = 100_000
_MOST_PERMUTATIONS = 1_000_000


@dataclass(frozen=True)
class Settings:
    """See `run_study` for their meaning."""

    models: Sequence[str] | Mapping[str, Any] = (DEFAULT_MODEL,)
    task: str | None = None
    positive: str | None = None
    kind: str | None = None
    zeros: str | None = None
    split: str | None = None
    n_folds: int = 5
    n_repeats: int | None = None
    test_size: float = 0.3
    n_lags: int = 0
    n_permutations: int = 999
    top_features: int | None = None
    random_state: int = 0
    n_jobs: int = -1
    progress: bool = True

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, (None, *KINDS))
        check_choice("zeros", self.zeros, (None, *ZERO_METHODS))
        if not 0 <= self.random_state < 2**32:
            raise InputError(f"The seed must be from 0 to {2**32 - 1}; got {self.random_state}.")
        if self.n_jobs == 0:
            raise InputError("The number of jobs cannot be 0. Use 1, or -1 for all cores.")
        if not 0 <= self.n_permutations <= _MOST_PERMUTATIONS:
            raise InputError(
                f"--permutations must be from 0 to {_MOST_PERMUTATIONS:,}; got {self.n_permutations}."
            )
        if self.top_features is not None and self.top_features < 1:
            raise InputError(f"--top-features must be at least 1; got {self.top_features}.")
        if self.n_folds * (self.n_repeats or 1) > _MOST_SPLITS:
            raise InputError(f"The limit is {_MOST_SPLITS:,} splits. Lower --folds or --repeats.")

    def splitter(self, n_samples: int, timed: bool) -> Splitter:
        scheme = self.split or ("forward" if timed else "kfold")
        if timed and scheme != "forward":
            raise InputError(f"--split {scheme} would train on the future. Drop it, or --time.")
        if scheme == "forward" and not timed:
            raise InputError("Forward splits need a time. Name its column with --time.")
        repeats = _DEFAULT_REPEATS.get(scheme, 1)
        if scheme == "kfold" and n_samples >= _MANY_SAMPLES:
            repeats = 1
        if self.n_repeats is not None:
            repeats = self.n_repeats
        return Splitter(scheme, self.n_folds, repeats, self.test_size, self.random_state)
