"""What GMDH and its ensemble share: the arguments, the growth, and the way to a prediction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted, column_or_1d

from deepshrink.base import Classifier, Estimator, Outcome, Regressor, check_numbers
from deepshrink.errors import InputError, check_choice, check_count, listing
from deepshrink.gmdh import display
from deepshrink.gmdh.committee import Grown
from deepshrink.gmdh.growth import Rules
from deepshrink.gmdh.pairs import Rows, Search
from deepshrink.gmdh.sample import Sample
from deepshrink.panels import Panel
from deepshrink.solvers.calibration import fit_calibration
from deepshrink.solvers.links import output_targets, probabilities

# The paper trains on 60% of the rows and validates on 20%: one fold of four.
_HOLDOUT_FOLDS = 4
_ROWS_FOR_SLOPES = 500


@dataclass(repr=False, eq=False, kw_only=True)
class GMDHBase(Estimator):
    """A subclass supplies the first layer's inputs, and `_input_names`, `input_centres_` and
    `input_scales_`, which say what they stand for. A score is `slope_ * output + offsets_`.

    Names are looked up when shown, since a study supplies the user's names after fitting.
    """

    selection_pressure: float = 0.6
    max_layers: int = 10
    max_neurons: int = 15
    criterion: str = "mse"
    standardize: bool = True
    neuron: str = "linear"
    validation: str = "folds"
    average: bool = True
    cv: Any = None
    n_jobs: int | None = None
    random_state: Any = 0

    @property
    def layers_(self) -> pd.DataFrame:
        """For each kept layer: its neurons, its survivors and its error on validation rows."""
        check_is_fitted(self)
        table = self._history_table().dropna().astype({"neurons": int, "survivors": int})
        table = table.reset_index(drop=True)
        return table if len(self.offsets_) > 1 else table.drop(columns="class")

    def formula(self, digits: int = 4) -> str:
        """The whole model as equations in the input units, to `digits` significant digits."""
        check_is_fitted(self)
        return display.formula(self._picture(), digits)

    def panels(self) -> list[Panel]:
        """The layers, their errors, the network's diagram and its formula."""
        return display.panels(self._picture(), self.layers_, self._history_table(), self.criterion)

    def _history_table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.history_)
        return table.assign(**{"class": np.array(self._output_names())[table["class"]]})

    def _input_names(self) -> list[str]:
        raise NotImplementedError

    def _inputs(self, X: Any) -> np.ndarray:
        """The inputs that the model uses, by rows."""
        raise NotImplementedError

    def _rules(self) -> Rules:
        check_choice("criterion", self.criterion, ("mse", "mae"))
        check_choice("neuron", self.neuron, ("linear", "quadratic"))
        check_choice("validation", self.validation, ("folds", "holdout"))
        if not 0 <= self.selection_pressure <= 1:
            raise InputError(
                f"selection_pressure must be between 0 and 1; got {self.selection_pressure}."
            )
        check_count("max_layers", self.max_layers)
        check_count("max_neurons", self.max_neurons)
        search = Search(self.neuron == "quadratic", self.criterion == "mae", self.n_jobs)
        return Rules(self.selection_pressure, self.max_layers, self.max_neurons, search)

    def _samples(
        self, X: Any, y: Any, groups: Any, sample_weight: Any, X_val: Any, y_val: Any
    ) -> tuple[Sample, Sample | None]:
        """The training rows, and the one validation set if there is to be one."""
        X = check_numbers(self, X, fitting=True)
        train = Sample(X, self._check_outcome(X, y, groups, sample_weight), self.cv)
        self.target_centre_, self.target_scale_ = 0.0, 1.0
        if self.standardize and not train.outcome.n_classes:
            self.target_centre_ = float(np.average(train.outcome.y, weights=train.outcome.weights))
            self.target_scale_ = train.outcome.scale
        if X_val is not None or y_val is not None:
            return train, self._check_validation(X_val, y_val, train.outcome)
        if self.validation == "folds":
            return train, None
        # Forward in time, the last split has the longest past.
        inside, outside = train.splits(_HOLDOUT_FOLDS)[-1]
        return train.take(inside), train.take(outside)

    def _check_validation(self, X_val: Any, y_val: Any, outcome: Outcome) -> Sample:
        if X_val is None or y_val is None:
            raise InputError("X_val and y_val go together. Give both, or neither.")
        X_val = check_numbers(self, X_val, fitting=False)
        dtype = None if outcome.n_classes else np.float64
        y_val = check_array(column_or_1d(y_val), ensure_2d=False, dtype=dtype, input_name="y_val")
        check_consistent_length(X_val, y_val)
        weights = np.ones(len(y_val))
        if outcome.n_classes:
            codes = pd.Index(self.classes_, dtype=object).get_indexer(y_val.astype(object))
            if (codes < 0).any():
                raise InputError(
                    f"y_val has classes that y lacks: {listing(np.unique(y_val[codes < 0]))}. "
                    "Put every class among the training rows."
                )
            class_weight = getattr(self, "class_weight", None)
            row_weights = compute_sample_weight(class_weight, self.classes_[outcome.y])
            by_class = np.empty(outcome.n_classes)
            by_class[outcome.y] = row_weights
            y_val, weights = codes, by_class[codes]
        return Sample(X_val, replace(outcome, y=y_val, weights=weights, groups=None))

    def _rows(self, inputs: np.ndarray, outcome: Outcome) -> Rows:
        targets = (output_targets(outcome.targets).T - self.target_centre_) / self.target_scale_
        weights = outcome.weights / outcome.weights.sum()
        return Rows(np.ascontiguousarray(inputs), np.ascontiguousarray(targets), weights)

    def _keep(self, grown: Grown, outcome: Outcome, rules: Rules) -> None:
        """Set the fitted state, for a table that holds only the inputs that were selected."""
        self.committee_ = grown.committee.reduced(linear=not rules.search.quadratic)
        self.link_ = "clip" if outcome.n_classes else "identity"
        self.history_ = self._history(grown, rules)
        if (held := grown.held_out) is None:
            self.slope_, self.offsets_ = 1.0, np.zeros(len(grown.layers))
        elif outcome.n_classes and not rules.stacked:  # an ensemble's outputs are probabilities
            fit = fit_calibration(held.outputs.T, outcome.y[held.rows], outcome.weights[held.rows])
            self.slope_, self.offsets_, self.link_ = fit.slope, fit.offsets, "logistic"
        else:
            self.slope_, self.offsets_ = held.slope, held.offsets

    def _history(self, grown: Grown, rules: Rules) -> list[dict[str, Any]]:
        unit = self.target_scale_ ** (1 if rules.search.absolute else 2)
        history = []
        outputs = zip(grown.layers, grown.errors, grown.committee.networks, strict=True)
        for output, (layers, errors, (network, *_)) in enumerate(outputs):
            survivors = [len(layer.pairs) for layer in (*layers[:-1], network.layers[-1])]
            for level, error in enumerate(errors):
                kept = level < len(layers)
                history.append(
                    {
                        "class": output,
                        "layer": level + (not rules.stacked),
                        "neurons": layers[level].n_candidates if kept else None,
                        "survivors": survivors[level] if kept else None,
                        "error": max(float(error * unit), 0.0),
                    }
                )
        return history

    def _effects(self, rows: Rows) -> np.ndarray:
        """How far each selected input moves the outputs: its spread times its typical slope."""
        inputs, weights = rows.inputs, rows.weights
        spreads = np.sqrt((inputs - (inputs @ weights)[:, None]) ** 2 @ weights)
        sample = inputs[:, :: 1 + len(weights) // _ROWS_FOR_SLOPES]
        return spreads * np.sqrt(np.square(self.committee_.slopes(sample)).mean(axis=(0, 2)))

    def _output_names(self) -> list[str]:
        names = [str(name) for name in getattr(self, "classes_", ["y"])]
        return names[1:] if len(names) == 2 else names

    def _picture(self) -> display.Picture:
        return display.Picture(
            self.committee_,
            self._input_names(),
            self.input_centres_,
            self.input_scales_,
            self._output_names(),
            self.slope_ * self.target_scale_,
            self.offsets_ * self.target_scale_ + self.target_centre_,
            self.link_,
            stacked=self.history_[0]["layer"] == 0,
        )

    def _scores(self, X: Any) -> np.ndarray:
        X = check_numbers(self, X, fitting=False)
        scores = self.slope_ * self.committee_(self._inputs(X)).T + self.offsets_
        return scores * self.target_scale_ + self.target_centre_


@dataclass(repr=False, eq=False, kw_only=True)
class GMDHClassifierBase(GMDHBase, Classifier):
    class_weight: Any = None

    def predict_proba(self, X: Any) -> np.ndarray:
        """One column for each class."""
        scores = self._scores(X)
        if self.link_ == "logistic":
            return probabilities(scores)
        shares = scores.clip(0, 1)
        if shares.shape[1] == 1:
            return np.hstack([1 - shares, shares])
        shares[shares.sum(axis=1) == 0] = 1
        return shares / shares.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row. As in GMDH2, a clipped 0.5 is the second class."""
        shares = self.predict_proba(X)
        if self.link_ == "clip" and shares.shape[1] == 2:
            return self.classes_[(shares[:, 1] >= 0.5).astype(int)]
        return self.classes_[shares.argmax(axis=1)]


class GMDHRegressorBase(GMDHBase, Regressor):
    def predict(self, X: Any) -> np.ndarray:
        """The predicted number for each row."""
        return self._scores(X)[:, 0]
