"""The samples as a reader looks at them: the top features by class, and scatter plots."""

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from deepshrink.preprocessing.columns import Columns
from deepshrink.preprocessing.scaling import as_dense
from deepshrink.study.cohort import Cohort, take_columns
from deepshrink.study.describe import MOST_CLASSES, describe
from deepshrink.study.description import Description
from deepshrink.study.result import SampleMap
from deepshrink.study.screening import Screen

_N_FEATURES = 10
_N_COMPONENTS = 3
_MOST_LEVELS = 8
_MOST_DIGITS = 8


def describe_top(cohort: Cohort, ranked: np.ndarray) -> Description | None:
    """The covariates and the first of the raw columns `ranked`, as they were read."""
    if len(cohort.classes) > MOST_CLASSES:
        return None
    top = ranked[:_N_FEATURES]
    table = _frame(take_columns(cohort.columns, top))[cohort.columns.names[top]]
    if cohort.covariates is not None:
        table = pd.concat([_frame(cohort.covariates), table], axis=1)
    y = pd.Categorical.from_codes(cohort.y, cohort.classes) if cohort.classes else cohort.y
    spreads = table.select_dtypes("number").std()
    least = spreads[spreads > 0].min() if (spreads > 0).any() else 1.0
    digits = int(np.clip(1 - np.floor(np.log10(least)), 1, _MOST_DIGITS))
    return describe(table, y, spread="Q1-Q3", digits=(digits, 1), max_levels=_MOST_LEVELS)


def map_samples(cohort: Cohort, seen: Screen, ranked: np.ndarray, rows: np.ndarray) -> SampleMap:
    """Principal components of the standardised features, and the top features, for these rows."""
    n_components = min(_N_COMPONENTS, len(seen.X) - 1, seen.X.shape[1])
    components, explained = np.zeros((len(seen.X), 0)), []
    if n_components:
        vectors, sizes, _ = randomized_svd(seen.X, n_components, random_state=0)
        components = (vectors * sizes).astype(np.float64)
        explained = (sizes**2 / np.einsum("ij,ij->j", seen.X, seen.X).sum()).clip(0, 1).tolist()
    numeric = ranked[~cohort.columns.is_text[ranked]]
    top = numeric[np.isin(numeric, seen.sources)][:_N_FEATURES]
    prepared = seen.preparation(cohort.columns)
    values = prepared[:, [int((seen.preparation.sources == at).argmax()) for at in top]]
    values = as_dense(values)
    return SampleMap(
        pd.DataFrame(components[rows], columns=[f"PC{k + 1}" for k in range(n_components)]),
        explained,
        pd.DataFrame(values[rows].astype(np.float64), columns=cohort.columns.names[top]),
        "value" if cohort.kind == "other" else "centred log-ratio",
    )


def _frame(columns: Columns) -> pd.DataFrame:
    numbers = as_dense(columns.numbers)
    parts = [
        pd.DataFrame(numbers, columns=columns.names[~columns.is_text]),
        pd.DataFrame(columns.text, columns=columns.names[columns.is_text]).mask(columns.text == ""),
    ]
    return pd.concat(parts, axis=1)
