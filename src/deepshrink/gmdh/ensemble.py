"""dce-GMDH (Dag et al. 2019): a GMDH network whose inputs are the predictions of diverse models."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from deepshrink.errors import InputError
from deepshrink.gmdh.committee import grow_on_folds, grow_on_holdout
from deepshrink.gmdh.core import GMDHBase, GMDHClassifierBase, GMDHRegressorBase
from deepshrink.gmdh.growth import mean_error
from deepshrink.gmdh.members import (
    cross_fit,
    default_models,
    fit_members,
    named_models,
    predictions,
)
from deepshrink.gmdh.moments import standardised_sums
from deepshrink.gmdh.pairs import Rows
from deepshrink.gmdh.sample import Sample
from deepshrink.panels import Grid, Panel
from deepshrink.preprocessing.scaling import fit_scaling


@dataclass(repr=False, eq=False, kw_only=True)
class _GMDHEnsemble(GMDHBase):
    estimators: Any = None
    cross_fit: bool = True

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Fit the base models, then grow a network on their predictions."""
        rules = replace(self._rules(), stacked=True)
        train, valid = self._samples(X, y, groups, sample_weight, X_val, y_val)
        if valid is None and not self.cross_fit:
            raise InputError(
                "With cross_fit=False the base models have seen every row, so none can validate. "
                'Give X_val and y_val, or set validation="holdout".'
            )
        models = self._models(train)
        members = {} if valid is None else fit_members(models, train, self.n_jobs)
        if self.cross_fit:
            seen, predicted = cross_fit(models, train, self.n_jobs)
        else:
            seen, predicted = train, predictions(members, train.X)
        rows = judged = self._stacked_rows(predicted, seen)
        if valid is None:
            grown = grow_on_folds(rows, seen.splits(), rules, self.average)
        else:
            judged = self._stacked_rows(predictions(members, valid.X), valid)
            grown = grow_on_holdout(rows, judged, rules)
        self._keep(grown, seen.outcome, rules)

        used, names = grown.committee.inputs, list(models)
        outputs, sources = np.divmod(used, len(names))
        assembled, places = np.unique(sources, return_inverse=True)
        chosen = {names[k]: models[names[k]] for k in assembled}
        members = members or fit_members(chosen, train, self.n_jobs)
        self.members_ = {name: members[name] for name in chosen}
        self.input_places_ = outputs * len(chosen) + places
        self._name_inputs([names[k] for k in sources], outputs)
        effects = self._effects(rows.with_inputs(rows.inputs[used]))
        self._judge_members(names, judged, np.bincount(sources, effects, len(names)))
        self.feature_importances_ = self._importances(seen, predicted[:, assembled])
        return self

    @property
    def assembled_(self) -> list[str]:
        """The names of the base models that reach the output."""
        return list(self.members_)

    @property
    def estimators_(self) -> dict[str, Any]:
        """The assembled base models, fitted, by name. They know the classes as 0, 1, ..."""
        return {name: member.model for name, member in self.members_.items()}

    @property
    def base_models_(self) -> pd.DataFrame:
        """Each base model's error on rows that it did not see, and its share of the output."""
        table = pd.DataFrame(self.member_scores_)
        return table.assign(assembled=table["model"].isin(self.assembled_))

    def panels(self) -> list[Panel]:
        """The table of base models, then the network's pictures."""
        caption = (
            f"The network assembles {len(self.members_)} of {len(self.base_models_)} models. Each "
            "error is on samples that the model had not seen; the share is its pull on the output."
        )
        table = self.base_models_.rename(columns=str.capitalize)
        return [Grid("Base models", caption, table), *super().panels()]

    def _models(self, sample: Sample) -> dict[str, Any]:
        if self.estimators is None:
            return default_models(sample.X.shape, is_classifier(self), sample.outcome.seed)
        return named_models(self.estimators, is_classifier(self))

    def _stacked_rows(self, predicted: np.ndarray, sample: Sample) -> Rows:
        return self._rows(self._stack(predicted), sample.outcome)

    def _stack(self, predicted: np.ndarray) -> np.ndarray:
        """From [output, model, row] to inputs by rows, in the units of the targets."""
        inputs = predicted.reshape(-1, predicted.shape[-1])
        return (inputs - self.target_centre_) / self.target_scale_

    def _inputs(self, X: Any) -> np.ndarray:
        return self._stack(predictions(self.members_, X))[self.input_places_]

    def _input_names(self) -> list[str]:
        classes = self._output_names()
        return [
            f"{name}({classes[k]})" if is_classifier(self) else name for name, k in self.inputs_
        ]

    def _name_inputs(self, names: list[str], outputs: np.ndarray) -> None:
        self.inputs_ = list(zip(names, outputs.tolist(), strict=True))
        self.input_centres_ = np.full(len(names), self.target_centre_)
        self.input_scales_ = np.full(len(names), self.target_scale_)

    def _judge_members(self, names: list[str], rows: Rows, effects: np.ndarray) -> None:
        absolute = self.criterion == "mae"
        residuals = rows.inputs.reshape(len(rows.targets), len(names), -1) - rows.targets[:, None]
        errors = mean_error(residuals * self.target_scale_, rows.weights, absolute).sum(axis=0)
        shares = effects / (effects.sum() or 1.0)
        self.member_scores_ = {"model": names, "error": errors, "share": shares}

    def _importances(self, sample: Sample, predicted: np.ndarray) -> np.ndarray:
        """The members' importances, weighted by their shares."""
        shares = self.base_models_.set_index("model")["share"]
        total = np.zeros(self.n_features_in_)
        for k, (name, member) in enumerate(self.members_.items()):
            own = getattr(member.model, "feature_importances_", None)
            if own is None or np.shape(own) != total.shape:
                own = _squared_covariances(sample, predicted[:, k])
            total += shares[name] * own / (own.sum() or 1.0)
        return total / (total.sum() or 1.0)


@dataclass(repr=False, eq=False, kw_only=True)
class GMDHEnsembleClassifier(_GMDHEnsemble, GMDHClassifierBase):
    """dce-GMDH: a GMDH network that assembles diverse classifiers (Dag et al. 2019).

    Parameters
    ----------
    estimators : list of classifiers or of (name, classifier), or dict, optional
        By default the paper's five: a support vector machine, a random forest, naive Bayes, an
        elastic net and a neural net. A model from another library cannot be saved with `save`.
    cross_fit : bool
        Grow the network on held-out predictions. False, as in the paper, grows it on the base
        models' own training rows, and needs `X_val` or `validation="holdout"`.
    selection_pressure, max_layers, max_neurons, criterion, neuron, validation, average
        As in `GMDHClassifier`, for the network over the base models.
    standardize : bool
        Whether the network sees a numeric outcome standardised.
    class_weight : dict or "balanced", optional
    cv : int, splitter or list of splits, optional
        By default 5 folds, or 3 from ten million cells, and only as many of them as it takes to
        hold out 250 rows of each class, or 500 numbers.
    n_jobs : int, optional
        Threads, over folds and base models.
    random_state : int or None

    Attributes
    ----------
    assembled_ : list of str
        The base models that reach the output.
    base_models_ : DataFrame
        Each base model's held-out error and share of the output.
    estimators_ : dict
        The assembled models, fitted, by name.
    layers_ : DataFrame
        Layer 0 is the base models.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(80, 5))
    >>> from deepshrink import ElasticNetClassifier
    >>> models = {"lasso": ElasticNetClassifier(1.0), "ridge": ElasticNetClassifier(0.0)}
    >>> model = GMDHEnsembleClassifier(estimators=models, cv=3).fit(X, X[:, 2] > 0)
    >>> "lasso" in model.assembled_
    True
    """


@dataclass(repr=False, eq=False, kw_only=True)
class GMDHEnsembleRegressor(_GMDHEnsemble, GMDHRegressorBase):
    """dce-GMDH for a numeric outcome: `GMDHEnsembleClassifier`, with regressors as base models.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(80, 5))
    >>> from deepshrink import ElasticNetRegressor
    >>> models = {"lasso": ElasticNetRegressor(1.0), "ridge": ElasticNetRegressor(0.0)}
    >>> model = GMDHEnsembleRegressor(estimators=models, cv=3).fit(X, 2 * X[:, 2])
    >>> round(float(model.score(X, 2 * X[:, 2])), 2)
    1.0
    """


def _squared_covariances(sample: Sample, predicted: np.ndarray) -> np.ndarray:
    """For a model with no importances: how closely its predictions follow each feature."""
    scaling = fit_scaling(sample.X, sample.outcome.weights)
    factors = predicted * sample.outcome.weights
    covariances, _ = standardised_sums(scaling, sample.X, factors, factors[:0])
    return np.bincount(scaling.columns, np.square(covariances).sum(axis=0), sample.X.shape[1])
