"""What a user can choose about a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from deepshrink.catalog import DEFAULT_MODEL
from deepshrink.errors import InputError, check_choice, check_count
from deepshrink.preprocessing.compositional import ZERO_METHODS
from deepshrink.preprocessing.kinds import KINDS
from deepshrink.splits import Splitter

_DEFAULT_REPEATS = {"kfold": 3, "holdout": 30}
_MANY_SAMPLES = 2000  # from here on, one pass of the folds already gives a steady score
_MOST_SPLITS = 100_000
_MOST_PERMUTATIONS = 1_000_000
_MOST_LAGS = 100_000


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
    device: str = "cpu"
    progress: bool = True

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, (None, *KINDS))
        check_choice("zeros", self.zeros, (None, *ZERO_METHODS))
        _check_range("The seed", self.random_state, 0, 2**32 - 1)
        _check_range("--permutations", self.n_permutations, 0, _MOST_PERMUTATIONS)
        _check_range("--folds", self.n_folds, 2, _MOST_SPLITS)
        _check_range("--lags", self.n_lags, 0, _MOST_LAGS)
        for option, count in {
            "--repeats": self.n_repeats,
            "--top-features": self.top_features,
        }.items():
            if count is not None:
                check_count(option, count)
        if self.n_jobs == 0:
            raise InputError("The number of jobs cannot be 0. Use 1, or -1 for all cores.")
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


def _check_range(name: str, value: Any, low: int, high: int) -> None:
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise InputError(f"{name} must be a whole number from {low} to {high:,}; got {value!r}.")
