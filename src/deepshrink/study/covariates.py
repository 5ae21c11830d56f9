"""Predictions from the covariates alone, and from them together with the features.

A few covariates would drown among thousands of features. So the features enter as one predictor,
the study's own model, pre-validated on inner folds (Tibshirani and Efron, 2002).
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from deepshrink.preprocessing.columns import Columns, split_columns
from deepshrink.preprocessing.scaling import column_blocks, fit_scaling
from deepshrink.study.candidates import linear_candidate
from deepshrink.study.cohort import Cohort
from deepshrink.study.fitting import Fitter, Prediction
from deepshrink.study.settings import Settings

_MOST_CODES = 20
_KNOTS = (-0.7, 0.0, 0.7)  # in standard deviations


def predict_with_covariates(
    train: Cohort, test: Cohort, scores: np.ndarray, settings: Settings
) -> dict[str, Prediction]:
    """`scores` has the training rows, NaN where no inner fold tested one, then the test rows."""
    assert train.covariates is not None and test.covariates is not None
    alone = _design(train.covariates, test.covariates)
    both = pd.concat([alone, pd.DataFrame(scores).add_prefix("score ")], axis=1)
    rows, predictions = np.arange(len(both)), {}
    for name, design in {"covariates": alone, "both": both}.items():
        columns = split_columns(design)
        known = replace(train, columns=columns.rows(rows[: len(train.y)]), kind="other")
        fit = Fitter(known, settings)(linear_candidate(bool(train.classes)))
        values = fit.predict(columns.rows(rows[len(train.y) :]))
        predictions[name] = Prediction(values).shifted(test.offsets)
    return predictions


def _design(train: Columns, test: Columns) -> pd.DataFrame:
    """Both parts' rows. What a straight line misses of a covariate, the features would claim, so
    a number also gets bends, or levels where it may be a batch's code."""
    parts: list[np.ndarray] = [np.zeros(len(train) + len(test))]  # so that there is always one
    parts += list(np.vstack([train.text, test.text]).T)
    scaling = fit_scaling(train.numbers, np.ones(len(train)))
    scaled = np.vstack([scaling(train.numbers), scaling(test.numbers)])
    for place, block in column_blocks(train.numbers, scaling.columns):
        for raw, values in zip(block.T, scaled[:, place].T, strict=True):
            parts.append(values)
            distinct = np.unique(raw[~np.isnan(raw)])
            if len(distinct) > _MOST_CODES or (distinct % 1).any():
                parts += [np.maximum(values - knot, 0) for knot in _KNOTS]
            elif len(distinct) > 2:
                parts.append(values.astype(str).astype(object))
    return pd.DataFrame(dict(enumerate(parts)))
