"""What every estimator shares: the checks on its input, its seed, and the scikit-learn contract."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from deepshrink.errors import InputError, listing
from deepshrink.frames import frame_to_numbers
from deepshrink.panels import Panel
from deepshrink.splits import Split, group_codes, inner_splits


@dataclass(frozen=True)
class Outcome:
    """The checked arguments of `fit`, other than X. `y` holds class numbers, or floats."""

    y: np.ndarray
    n_classes: int  # 0 in regression
    weights: np.ndarray  # sample weight times class weight, with a mean of 1
    groups: np.ndarray | None
    seed: int

    @property
    def targets(self) -> np.ndarray:
        """Rows by outputs: an indicator for each class, or the one numeric column."""
        return np.eye(self.n_classes)[self.y] if self.n_classes else self.y[:, None]

    @property
    def scale(self) -> float:
        """The standard deviation of a numeric outcome; 1 for classes and for a constant."""
        centred = self.y - np.average(self.y, weights=self.weights)
        spread = float(np.sqrt(np.average(centred**2, weights=self.weights)))
        return 1.0 if self.n_classes or np.ptp(self.y[self.weights > 0]) == 0 else spread

    @property
    def centre(self) -> float:
        return 0.0 if self.n_classes else float(np.average(self.y, weights=self.weights))

    @property
    def centred_targets(self) -> np.ndarray:
        """`targets`, with a numeric outcome standardised."""
        return (self.targets - self.centre) / self.scale

    @property
    def tuning_folds(self) -> int:
        """With many rows, fewer folds tune as well."""
        return 5 if len(self.y) < 2000 else 3

    def fold_weights(self, splits: list[Split]) -> np.ndarray:
        """The row weights of each split's training part, and last those of all rows."""
        counts = [np.bincount(train, minlength=len(self.y)) for train, _ in splits]
        return np.array([*counts, np.ones(len(self.y))]) * self.weights

    def splits(self, cv: Any, default_folds: int = 5) -> list[Split]:
        splits = inner_splits(cv, self.y, self.groups, self.seed, default_folds)
        usable = [(train, test) for train, test in splits if self.weights[train].any()]
        if not usable:
            raise InputError("No training fold has a sample of positive weight. Check cv.")
        return usable


class Estimator(BaseEstimator):
    """Fitted state is arrays, plain values and dataclasses of them, so that `save` can store it."""

    def panels(self) -> list[Panel]:
        """The model's own pictures, for the report."""
        return []

    def _check_outcome(self, X: Any, y: Any, groups: Any, sample_weight: Any) -> Outcome:
        """Check what `fit` got beside X, and set `classes_`."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        classifying = is_classifier(self)
        y = check_array(
            column_or_1d(y, warn=True),
            ensure_2d=False,
            dtype=None if classifying else np.float64,
            input_name="y",
        )
        check_consistent_length(X, y)
        weights = _check_weights(sample_weight, len(y))
        n_classes = 0
        if classifying:
            check_classification_targets(y)
            weights = weights * compute_sample_weight(getattr(self, "class_weight", None), y)
            self.classes_, y = np.unique(y, return_inverse=True)
            n_classes = len(self.classes_)
            if n_classes < 2:
                raise InputError(
                    f"The outcome has only one class, {listing(self.classes_)}. "
                    "A classifier needs at least two."
                )
        if not weights.any():
            raise InputError("Every sample weight is zero. Give some samples a positive weight.")
        seed = int(check_random_state(getattr(self, "random_state", 0)).randint(2**31 - 1))
        codes = None if groups is None else group_codes(groups, len(y))
        return Outcome(y, n_classes, weights / weights.mean(), codes, seed)

    def _feature_names(self) -> np.ndarray:
        unnamed = [f"x{column}" for column in range(self.n_features_in_)]
        return np.asarray(getattr(self, "feature_names_in_", unnamed), dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags


class _Model(Estimator):
    # With metadata routing on, a search or a pipeline hands `groups` to the inner folds unasked.
    __metadata_request__fit: ClassVar = {"groups": True}


class Classifier(ClassifierMixin, _Model):
    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]


class Regressor(RegressorMixin, _Model):
    pass


def check_columns(estimator: Any, X: Any, *, fitting: bool) -> Any:
    """Record X's columns when fitting; afterwards, put them in the recorded order, or refuse."""
    if not fitting:
        check_is_fitted(estimator)
    if isinstance(X, pd.DataFrame) and not fitting and hasattr(estimator, "feature_names_in_"):
        names = pd.Index(estimator.feature_names_in_, dtype=object)
        given = X.columns.astype(object)
        if names.equals(given):
            return X
        if len(names) == len(given) and names.is_unique and names.isin(given).all():
            return X.iloc[:, given.get_indexer(names)]
    return validate_data(estimator, X, reset=fitting, skip_check_array=True)


def check_numbers(estimator: Any, X: Any, *, fitting: bool) -> Any:
    """X as an array or CSR matrix of its own numeric type. NaN passes where the tags allow it."""
    allow_nan = estimator.__sklearn_tags__().input_tags.allow_nan
    if isinstance(X, pd.DataFrame):
        X = frame_to_numbers(check_columns(estimator, X, fitting=fitting))
        return _check_array(estimator, X, allow_nan)
    return check_columns(estimator, _check_array(estimator, X, allow_nan), fitting=fitting)


def _check_array(estimator: Any, X: Any, allow_nan: bool) -> Any:
    finite = "allow-nan" if allow_nan else True
    return check_array(
        X, accept_sparse="csr", ensure_all_finite=finite, estimator=estimator, input_name="X"
    )


def _check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (n_rows,) or not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError(f"sample_weight must be {n_rows} finite numbers, none of them negative.")
    return weights
