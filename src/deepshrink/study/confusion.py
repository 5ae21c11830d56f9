"""A confusion matrix and the sixteen figures that GMDH2's `confMat` draws from it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.errors import InputError, listing, suggest

# A numeric outcome passed by mistake would make a matrix with a row for each sample.
MOST_CLASSES = 1000

TITLES = {
    "accuracy": "Accuracy",
    "no_information_rate": "No-information rate",
    "kappa": "Kappa",
    "mcc": "Matthews correlation",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "prevalence": "Prevalence",
    "balanced_accuracy": "Balanced accuracy",
    "youden": "Youden index",
    "detection_rate": "Detection rate",
    "detection_prevalence": "Detection prevalence",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}


@dataclass(frozen=True, eq=False, repr=False)
class ConfusionStatistics(Mapping[str, float]):
    """The sixteen figures, by name. It prints as a table and shows itself in a notebook.

    Attributes
    ----------
    matrix : DataFrame
        Counts, with predictions in rows and the truth in columns. The positive class is first.
    positive : label or None
        None where the figures summarise three or more classes.
    by_class : DataFrame
        A row for each class: the figures of that class against the rest.

    Examples
    --------
    >>> confusion_statistics([1, 1, 0], [1, 0, 0]).matrix.to_numpy().tolist()
    [[1, 0], [1, 1]]
    """

    matrix: pd.DataFrame
    positive: Any
    figures: dict[str, float]
    by_class: pd.DataFrame

    def __getitem__(self, name: str) -> float:
        return self.figures[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.figures)

    def __len__(self) -> int:
        return len(self.figures)

    def __repr__(self) -> str:
        figures = self._shown().to_string(float_format="{:.4f}".format)
        return f"{self.matrix.to_string()}\n\n{figures}"

    def _repr_html_(self) -> str:
        return str(self.matrix.to_html() + self._shown().to_html(float_format="{:.4f}".format))

    def _shown(self) -> pd.DataFrame:
        if self.positive is not None:
            return pd.DataFrame({f"Positive: {self.positive}": self.figures}).rename(index=TITLES)
        overall = pd.Series(self.figures, name="Overall")
        return pd.concat([overall, self.by_class.T], axis=1).rename(index=TITLES)


def confusion_statistics(
    y_true: Any, y_pred: Any, positive: Any = None, *, labels: Any = None
) -> ConfusionStatistics:
    """Accuracy, kappa, sensitivity, specificity and twelve more, from true and predicted classes.

    Parameters
    ----------
    y_true, y_pred : sequences of labels
        The truth comes first, as in scikit-learn; `confMat` takes the predictions first.
    positive : label, optional
        The class to detect, against all others. Of two classes it is the second by default (1,
        True). Of more it is none: accuracy, the no-information rate, kappa and the Matthews
        correlation are then those of the whole matrix, balanced accuracy is the mean sensitivity,
        and the rest are plain means over the classes for which they are defined.
    labels : sequence, optional
        The classes in order, including any that do not occur. By default they are sorted.

    Returns
    -------
    ConfusionStatistics
        A mapping from names to figures. 0/0 is NaN.

    Examples
    --------
    >>> truth, predicted = ["ill", "ill", "ill", "well"], ["ill", "ill", "well", "well"]
    >>> figures = confusion_statistics(truth, predicted, positive="ill")
    >>> figures["accuracy"], figures["specificity"], figures["f1"]
    (0.75, 1.0, 0.8)
    """
    classes, counts = _count(y_true, y_pred, labels)
    if positive is None and len(classes) <= 2:
        positive = classes[-1]
    if positive is not None:
        if positive not in classes:
            raise InputError(
                f"The positive class {positive!r} is not among the classes. "
                f"{suggest(str(positive), classes)} If it is just absent here, name it in labels."
            )
        order = np.argsort([label != positive for label in classes], kind="stable")
        classes, counts = [classes[k] for k in order], counts[np.ix_(order, order)]
    index = pd.Index(classes)
    with np.errstate(divide="ignore", invalid="ignore"):
        by_class = pd.DataFrame(_against_the_rest(counts.astype(float)), index=index)[list(TITLES)]
        figures = by_class.iloc[0].to_dict()
        if positive is None:
            figures = by_class.mean().to_dict() | _agreement(counts.astype(float))
            figures["balanced_accuracy"] = figures["sensitivity"]
    matrix = pd.DataFrame(counts, index.rename("Predicted"), index.rename("Observed"))
    return ConfusionStatistics(matrix, positive, {k: float(figures[k]) for k in TITLES}, by_class)


def _count(y_true: Any, y_pred: Any, labels: Any) -> tuple[list[Any], np.ndarray]:
    truth, predicted = np.asarray(y_true, dtype=object), np.asarray(y_pred, dtype=object)
    if truth.ndim != 1 or truth.shape != predicted.shape or not len(truth):
        raise InputError(
            "Give one true and one predicted class for each sample; "
            f"got shapes {truth.shape} and {predicted.shape}."
        )
    codes, seen = pd.factorize(np.concatenate([truth, predicted]))
    if (codes < 0).any():
        raise InputError(f"{(codes < 0).sum()} labels are missing. Leave those samples out.")
    if len(seen) > MOST_CLASSES:
        raise InputError(
            f"There are {len(seen):,} different labels, and the limit is {MOST_CLASSES:,}. "
            "Give classes, not probabilities or measurements."
        )
    classes = _ordered(list(seen), y_true, labels)
    place = {label: k for k, label in enumerate(classes)}
    true_codes, predicted_codes = np.array([place[label] for label in seen])[codes].reshape(2, -1)
    cells = np.bincount(predicted_codes * len(classes) + true_codes, minlength=len(classes) ** 2)
    return classes, cells.reshape(len(classes), -1)


def _ordered(seen: list[Any], y_true: Any, labels: Any) -> list[Any]:
    if labels is not None:
        classes = list(dict.fromkeys(labels))
        if unknown := set(seen).difference(classes):
            raise InputError(f"labels lacks {listing(unknown)}. List every class that occurs.")
        return classes
    if isinstance(getattr(y_true, "dtype", None), pd.CategoricalDtype):
        return list(dict.fromkeys([*y_true.dtype.categories, *seen]))
    try:
        classes = sorted(seen)
    except TypeError as error:
        raise InputError(
            f"The labels mix numbers and text: {listing(seen)}. Write both in the same way."
        ) from error
    if any(isinstance(label, float | np.floating) and label % 1 for label in classes):
        raise InputError(
            "Some labels are fractions. Give classes, not probabilities; "
            "if these are classes, list them in labels."
        )
    # Where only 0 or False occurs, the class to detect is still 1 or True.
    if len(classes) == 1 and classes[0] in (0, 1):
        return [type(classes[0])(0), type(classes[0])(1)]
    return classes


def _agreement(counts: np.ndarray) -> dict[str, Any]:
    """The figures of a whole matrix, or of each in a stack of them."""
    predicted, observed = counts.sum(axis=-1), counts.sum(axis=-2)
    total, right = observed.sum(axis=-1), np.trace(counts, axis1=-2, axis2=-1)
    by_chance = (predicted * observed).sum(axis=-1)
    spreads = [total**2 - (margin**2).sum(axis=-1) for margin in (predicted, observed)]
    return {
        "accuracy": right / total,
        "no_information_rate": observed.max(axis=-1) / total,
        "kappa": (total * right - by_chance) / (total**2 - by_chance),
        "mcc": (total * right - by_chance) / np.sqrt(spreads[0] * spreads[1]),
    }


def _against_the_rest(counts: np.ndarray) -> dict[str, Any]:
    total, tp = counts.sum(), counts.diagonal()
    fp, fn = counts.sum(axis=1) - tp, counts.sum(axis=0) - tp
    tn = total - tp - fp - fn
    sensitivity, specificity, precision = tp / (tp + fn), tn / (tn + fp), tp / (tp + fp)
    return _agreement(np.stack([tp, fp, fn, tn], axis=1).reshape(-1, 2, 2)) | {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": precision,
        "npv": tn / (tn + fn),
        "prevalence": (tp + fn) / total,
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "youden": sensitivity + specificity - 1,
        "detection_rate": tp / total,
        "detection_prevalence": (tp + fp) / total,
        "precision": precision,
        "recall": sensitivity,
        "f1": np.where(np.isnan(precision + sensitivity), np.nan, 2 * tp / (2 * tp + fp + fn)),
    }
