"""The model that a study saves: it takes a raw table, and finds its features by name."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.errors import InputError, listing
from deepshrink.io.outcome import match_outcome, read_groups
from deepshrink.preprocessing.columns import Columns, nan_as_zero, split_columns, stored_values
from deepshrink.preprocessing.preparation import empty_samples
from deepshrink.study.cohort import aligned, sample_ids, take_columns
from deepshrink.study.fitting import Fit, Prediction
from deepshrink.study.intervals import Estimate, Reweighted
from deepshrink.study.metrics import Tested
from deepshrink.study.new_table import find_features, without_values
from deepshrink.study.precedent import Precedent, seen_note

_LEAST_OVERLAP = 0.5


class TrainingSamplesWarning(UserWarning):
    """A model was scored on samples that it was fitted to."""


@dataclass(frozen=True)
class TableModel:
    """Preprocessing and estimator, refitted on all of a study's samples.

    Its methods take a raw table `X`: a DataFrame, whose columns are matched by name, or an array
    or sparse matrix with the columns of training.

    Attributes
    ----------
    name : str
        As in the study's scores.
    feature_names_in_, feature_importances_ : array
    classes : list of str
        Empty for a numeric outcome.

    Examples
    --------
    >>> from deepshrink import run_study, simulate_microbiome
    >>> data = simulate_microbiome(40, 60, effect=2)
    >>> old, new = data.counts[:60], data.counts[60:]
    >>> model = run_study(old, data.outcome[:60], models=["linear"], n_repeats=1, n_jobs=1).model
    >>> list(model.predictions(new))
    ['sample', 'predicted', 'prob_control', 'prob_case']
    """

    name: str
    fit: Fit
    feature_names_in_: np.ndarray
    is_text: np.ndarray
    feature_importances_: np.ndarray
    kind: str
    outcome_name: str
    classes: list[str]
    guess: np.ndarray  # what the training samples suggest without features: shares, or the mean
    precedent: Precedent
    usual_shares: np.ndarray  # of the counts that training hardly ever lacked; 0 for other columns
    in_panel: np.ndarray | None = None  # with --top-features: which of the study's columns

    @property
    def classes_(self) -> np.ndarray:
        """The order of `predict_proba`'s columns. Of two, the second is the positive class."""
        return np.array(self.classes, dtype=object)

    @property
    def estimator(self) -> Any:
        """The fitted estimator alone, which takes the table after preprocessing."""
        return self.fit.named_estimator(self.feature_names_in_, self.classes)

    def predict(self, X: Any) -> np.ndarray:
        """Each sample's class or number."""
        return self.predictions(X)["predicted"].to_numpy()

    def predict_proba(self, X: Any) -> np.ndarray:
        """Samples by `classes_`; NaN for a sample without any values."""
        if not self.classes:
            raise InputError("This model predicts a number, not classes. Use predict.")
        columns = self._align(X)
        return np.where(self._empty(columns)[:, None], np.nan, self.fit.predict(columns))

    def predictions(self, X: Any) -> pd.DataFrame:
        """What `deepshrink predict` writes. A sample without any values is left blank."""
        columns = self._align(X)
        table = prediction_table(sample_ids(X), self.fit.prediction(columns), self.classes)
        table.loc[self._empty(columns), table.columns[1:]] = None
        return table

    def observed(self, y: pd.Series) -> pd.Series:
        """Another cohort's outcome, with the classes spelt as in training."""
        outcome, known = match_outcome(y, self.classes)
        values = self.classes_[outcome] if self.classes else outcome
        return pd.Series(values, np.flatnonzero(known)).reindex(range(len(y))).set_axis(y.index)

    def scores(self, X: Any, y: Any, groups: Any = None) -> dict[str, Estimate]:
        """Of another cohort's samples whose outcome is known, with 95% intervals.

        `groups` keeps subjects whole in the intervals. Training samples give a warning.
        """
        outcome, known = match_outcome(aligned(X, y, "y"), self.classes)
        columns = self._align(X)
        filled = ~self._empty(columns)
        outcome, known = outcome[filled[known]], known & filled
        if known.sum() < 2:
            raise InputError("Scoring needs at least 2 samples whose outcome is known.")
        if (seen := self.precedent.seen(columns)[known]).any():
            warnings.warn(seen_note(seen), TrainingSamplesWarning, stacklevel=2)
        rows = np.arange(len(outcome))
        units = rows
        if groups is not None:
            codes = read_groups(aligned(X, groups, "groups"))[0][known]
            units = pd.factorize(np.where(codes < 0, -1 - rows, codes))[0]
        found = self.fit.prediction(columns.rows(np.flatnonzero(known)))
        guesses = np.tile(self.guess, (len(rows), 1))
        tested = Tested(rows, np.zeros_like(rows), outcome, found.values, guesses, found.labels)
        return Reweighted([tested], units, overlap=1.0, seed=0).estimates()

    def overlap(self, X: pd.DataFrame) -> float:
        """The share of the model's importance that lies in features for which X has values."""
        places = find_features(X, self.feature_names_in_)
        if self._overlap(places) >= _LEAST_OVERLAP:
            places[without_values(self._align(X), axis=0)] = -1
        return self._overlap(places)

    def notes(self, X: pd.DataFrame) -> list[str]:
        """How the table differs from the model's own. Refuses where too much is absent."""
        columns, places = self._align(X), find_features(X, self.feature_names_in_)
        notes = [f"{self._lack(places)} {self._fate(places < 0)}"] if places.min() < 0 else []
        blank = without_values(columns, axis=0) & (places >= 0)
        if self.feature_importances_[blank].any():
            notes.append(self._lack(np.where(blank, -1, 0), "has no values for"))
        if len(unknown := X.columns.delete(places[places >= 0])):
            notes.append(f"The model does not use these columns: {listing(unknown.tolist())}.")
        if (empty := self._empty(columns)).any():
            lack = "values" if self.kind == "other" else "counts"
            notes.append(f"No prediction, for lack of {lack}: {listing(sample_ids(X)[empty], 50)}.")
        texts = zip(
            columns.names[columns.is_text], columns.text.T, self.fit.preparation.levels, strict=True
        )
        for name, labels, levels in texts:
            if len(levels) and (new := sorted(set(labels) - {"", *levels})):
                notes.append(f"Not learned in {name!r}, so taken as missing: {listing(new)}.")
        return notes + self.precedent.notes(columns, sample_ids(X))

    def check_loaded(self) -> None:
        """`load` calls this, to refuse a file whose parts disagree."""
        if self.fit.n_classes != len(self.classes):
            raise ValueError("its classes do not match their number")

    def _empty(self, columns: Columns) -> np.ndarray:
        composition = self.fit.preparation.composition
        if composition is None or self.in_panel is not None:  # a few taxa may well all be absent
            return without_values(columns, axis=1)
        return empty_samples(columns.numbers, composition.parts)

    def _overlap(self, places: np.ndarray) -> float:
        weights = self.feature_importances_ + 1e-12
        return float(weights[places >= 0].sum() / weights.sum())

    def _fate(self, absent: np.ndarray) -> str:
        if self.kind == "other":
            return "They are taken as missing."
        if not (n_usual := np.count_nonzero(self.usual_shares[absent])):
            return "They are taken as zero."
        return (
            f"The {n_usual:,} that nearly every training sample had are given their usual share, "
            "and any others are taken as zero."
        )

    def _lack(self, places: np.ndarray, verb: str = "lacks") -> str:
        absent, weights = places < 0, self.feature_importances_
        worst = self.feature_names_in_[absent][np.argsort(-weights[absent], kind="stable")]
        return (
            f"The table {verb} {absent.sum():,} of the model's {len(absent):,} features, "
            f"which carry {1 - self._overlap(places):.0%} of its importance: {listing(worst)}."
        )

    def _align(self, X: Any) -> Columns:
        if isinstance(X, pd.DataFrame):
            X = self._by_name(X)
        elif self.in_panel is not None and np.shape(X)[1:] == self.in_panel.shape:
            return self._checked(take_columns(split_columns(X), np.flatnonzero(self.in_panel)))
        elif np.ndim(X) != 2 or np.shape(X)[1] != len(self.is_text):
            raise InputError(
                f"The model needs {len(self.is_text):,} features in each row; got the shape "
                f"{np.shape(X)}. Give a DataFrame to have them matched by name."
            )
        return self._checked(split_columns(X, self.is_text))

    def _by_name(self, X: pd.DataFrame) -> pd.DataFrame:
        places = find_features(X, self.feature_names_in_)
        if self._overlap(places) < _LEAST_OVERLAP:
            others = X.columns.delete(places[places >= 0])
            raise InputError(
                f"{self._lack(places)} Give a table whose features are named as in training."
                + (f" This one has {listing(others.tolist(), 4)}." if len(others) else "")
            )
        if (absent := places < 0).any():
            filler = pd.DataFrame(
                self._stand_ins(X, places), X.index, self.feature_names_in_[absent]
            )
            places[absent] = X.shape[1] + np.arange(absent.sum())
            X = pd.concat([X, filler], axis=1)
        return X if np.array_equal(places, np.arange(X.shape[1])) else X.iloc[:, places]

    def _stand_ins(self, X: pd.DataFrame, places: np.ndarray) -> np.ndarray:
        """A rare taxon that a table does not list was not seen, but a gene that all samples have
        was not measured. Any feature other than a count is unknown."""
        is_part, absent, shares = self.fit.is_part(self.is_text), places < 0, self.usual_shares
        totals = np.zeros(len(X))
        if shares[absent].any() and (listed := is_part & ~absent).any():
            counts = split_columns(X.iloc[:, places[listed]], self.is_text[listed]).numbers
            totals = nan_as_zero(counts).sum(axis=1) / max(1 - shares[absent].sum(), 0.01)
        values = np.outer(totals, shares[absent])
        if (composition := self.fit.preparation.composition) and composition.zeros:
            values = values if composition.zeros.depth_ else values.round()  # it needs counts
        return np.where(is_part[absent], values, np.nan)

    def _checked(self, columns: Columns) -> Columns:
        composition = self.fit.preparation.composition
        if composition and composition.zeros and composition.zeros.depth_ is None:
            values = stored_values(columns.numbers[:, composition.parts])
            if (values % 1 > 0).any():
                raise InputError(
                    "The model replaces zeros by sequencing depth. Give it raw counts."
                )
        return columns


def prediction_table(ids: np.ndarray, prediction: Prediction, classes: list[str]) -> pd.DataFrame:
    values, ranges, names = prediction.values, prediction.ranges, np.array(classes, dtype=object)
    table = {"sample": ids, "predicted": names[prediction.decided] if classes else values[:, 0]}
    table |= {f"prob_{name}": values[:, k] for k, name in enumerate(classes)}
    if ranges is not None and classes:
        table["set"] = np.array([" | ".join(names[row > 0]) for row in ranges], dtype=object)
    elif ranges is not None:
        table |= {"low": ranges[:, 0], "high": ranges[:, 1]}
    return pd.DataFrame(table)
