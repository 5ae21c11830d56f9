"""Fit several models to the same splits, and keep every split's scores."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from deepshrink import Splitter


@dataclass(frozen=True)
class Case:
    """One split of a table, or one draw of a simulation. `groups` are of the training rows."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    groups: np.ndarray | None = None

    def transformed(self, transformer: Any) -> "Case":
        X = transformer.fit_transform(self.X)
        return replace(self, X=X, X_test=transformer.transform(self.X_test))


def holdouts(X: Any, y: np.ndarray, groups: Any, count: int, test_size: float) -> Iterator[Case]:
    for train, test in Splitter("holdout", n_repeats=count, test_size=test_size).split(
        X, y, groups
    ):
        yield Case(X[train], y[train], X[test], y[test], None if groups is None else groups[train])


def fitted(model: Any, case: Case, seed: int) -> Any:
    model = clone(model)
    model.set_params(**{name: seed for name in model.get_params() if name.endswith("random_state")})
    groups = {"groups": case.groups} if has_fit_parameter(model, "groups") else {}
    return model.fit(case.X, case.y, **groups)


def compare(
    models: dict[str, Any], cases: Iterable[Case], score: Callable[[Any, Case], dict[str, float]]
) -> pd.DataFrame:
    """A row for each split and model. The split's number is the model's seed."""
    return pd.DataFrame(
        {"split": split, "model": name, **score(fitted(model, case, split), case)}
        for split, case in enumerate(cases)
        for name, model in models.items()
    )
