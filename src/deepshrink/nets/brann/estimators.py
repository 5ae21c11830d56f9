"""Bayesian regularised networks as scikit-learn estimators."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from deepshrink.base import Classifier, Estimator, Outcome, Regressor, check_numbers
from deepshrink.devices import check_device, send
from deepshrink.errors import InputError, check_choice
from deepshrink.nets.brann.coordinates import fit_min_max, principal_coordinates
from deepshrink.nets.brann.descent import Rows
from deepshrink.nets.brann.held_out import (
    Verdict,
    average,
    average_early_stopped,
    cross_check,
    fit_variances,
)
from deepshrink.nets.brann.pictures import draw
from deepshrink.nets.brann.predictor import assemble
from deepshrink.nets.brann.selection import (
    MOST_CELLS,
    Recipe,
    Selection,
    select_as_published,
    select_by_evidence,
)
from deepshrink.nets.brann.training import Stopping
from deepshrink.panels import Panel
from deepshrink.preprocessing.scaling import fit_scaling
from deepshrink.solvers.calibration import Calibration, fit_calibration
from deepshrink.solvers.levenberg_marquardt import Inputs, blas_threads_for
from deepshrink.solvers.links import output_targets
from deepshrink.splits import Split

REGULARIZATIONS = ("evidence", "textbook", "early_stopping")
_MOST_DRAWN_ROWS = 500
_MOST_NEURONS = 200
_CLASS_WEIGHT = '\n    class_weight : dict or "balanced", optional'
_REFERENCE = """Parameters
    ----------
    n_neurons : int or "auto"
        Under "evidence" this is the most that are used: idle neurons die out, and where none
        helps, the model is its linear path alone, which 0 asks for outright.
    n_restarts : int or "auto"
        Random starts to average. "auto" is 5, falling to 1 on large tables.
    regularization : {"evidence", "textbook", "early_stopping"}
        "evidence" has a linear path beside the neurons, a decay for each layer, updates that hold
        on wide tables, and a check on held-out rows. "textbook" is the paper's one decay, which
        overfits when weights outnumber rows. "early_stopping" has no decay.
    activation : {"tanh", "linear"}
    scaling : {"auto", "standard", "minmax"}
        For the features and the outcome. "auto" is "standard" under "evidence", and otherwise the
        paper's "minmax", from -1 to 1.
    n_components : int, optional
        Keep only this many principal components. By default all are kept, and under "evidence"
        the evidence chooses how many of them the neurons read.
    max_iter : int
        The most epochs for one network.
    goal : float
        Stop once the mean squared error of the scaled outcome, or the mean deviance, is under this.
    min_gradient : float
        Stop once the gradient is shorter than this.
    cv : int, splitter or list of splits, optional
        The inner folds; 5 by default. "textbook" has none.
    n_jobs : int, optional
        Threads for restarts and folds.
    device : {"cpu", "cuda", "cuda:N", "torch"}
        Where to train. "cpu" is NumPy; the others use torch, and "torch" does so on the CPU.
        Prediction never needs torch.
    random_state : int or None%s

    Attributes
    ----------
    effective_parameters_, alpha_, beta_, sum_squared_weights_, log_evidence_ : float
        Of the leading network, on the scaled data. NaN where the training has no such figure.
    history_ : dict of arrays
        The same, the error and the damping, by epoch.
    layer_alphas_ : dict
        The decay of each layer, of which `alpha_` is the pooled estimate.
    n_iter_ : int
    stop_reason_ : str
    n_neurons_, n_components_ : int
        The neurons of the leading network, and the components that they read.
    network_share_ : float
        How much of a prediction comes from networks; the rest is the linear model's.
    trials_ : dict of arrays
        The architectures that were compared.
    feature_importances_ : array
        The root mean square of the prediction's slope along each scaled feature, summing to 1."""


class _BRANN(Estimator):
    def __init__(
        self,
        n_neurons: int | str = "auto",
        *,
        n_restarts: int | str = "auto",
        regularization: str = "evidence",
        activation: str = "tanh",
        scaling: str = "auto",
        n_components: int | None = None,
        max_iter: int = 1000,
        goal: float = 0.0,
        min_gradient: float = 1e-7,
        cv: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.n_neurons = n_neurons
        self.n_restarts = n_restarts
        self.regularization = regularization
        self.activation = activation
        self.scaling = scaling
        self.n_components = n_components
        self.max_iter = max_iter
        self.goal = goal
        self.min_gradient = min_gradient
        self.cv = cv
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Train on all rows. Whatever is held out inside keeps `groups` whole."""
        self._check_arguments()
        X = check_numbers(self, X, fitting=True)
        _check_size(*X.shape)
        outcome = self._check_outcome(X, y, groups, sample_weight)
        splits = None if self.regularization == "textbook" else outcome.splits(self.cv)
        X, outcome, splits = _without_weightless_rows(X, outcome, splits)

        table = send(X, self.device)
        scaling = fit_min_max(X) if self._min_max else fit_scaling(table, outcome.weights)
        coordinates = principal_coordinates(table, scaling, outcome.weights, self.n_components)
        if self.regularization == "evidence":
            coordinates = coordinates.with_unit_variance()
        targets = self._scale_targets(outcome)
        inputs, classifying = Inputs(coordinates.values, self.device), bool(outcome.n_classes)
        rows = Rows(
            inputs, targets, outcome.weights, classifying, coordinates.spreads, outcome.groups
        )

        with blas_threads_for(rows.n_inputs):
            selection, verdict = self._train(rows, coordinates.dimension, outcome.seed, splits)
            self._calibrate(outcome, rows, verdict)
        self.predictor_, inputs = assemble(coordinates, rows, verdict.fits, verdict.shares)
        self._describe(selection, verdict)
        sizes = np.zeros(self.n_features_in_)
        sizes[scaling.columns] = self.predictor_.sensitivities(inputs)
        self.feature_importances_ = sizes / (sizes.sum() or 1.0)
        return self

    def panels(self) -> list[Panel]:
        """The network, its training by epoch, its weights, and the sizes that were tried."""
        return draw(self)

    @property
    def _min_max(self) -> bool:
        if self.scaling == "auto":
            return self.regularization != "evidence"
        return self.scaling == "minmax"

    def _scale_targets(self, outcome: Outcome) -> np.ndarray:
        raise NotImplementedError

    def _calibrate(self, outcome: Outcome, rows: Rows, verdict: Verdict) -> None:
        raise NotImplementedError

    def _check_arguments(self) -> None:
        check_device(self.device)
        check_choice("regularization", self.regularization, REGULARIZATIONS)
        check_choice("activation", self.activation, ("tanh", "linear"))
        check_choice("scaling", self.scaling, ("auto", "standard", "minmax"))
        fewest = 0 if self.regularization == "evidence" else 1
        _check_count("n_neurons", self.n_neurons, fewest, "auto")
        _check_count("n_restarts", self.n_restarts, 1, "auto")
        _check_count("n_components", self.n_components, 1, None)
        _check_count("max_iter", self.max_iter, 1)
        if self.n_neurons != "auto" and int(self.n_neurons) > _MOST_NEURONS:
            raise InputError(f"n_neurons must be at most {_MOST_NEURONS}; got {self.n_neurons}.")
        for name, value in (("goal", self.goal), ("min_gradient", self.min_gradient)):
            if not (isinstance(value, Real) and value >= 0):
                raise InputError(f"{name} must be a number, 0 or more; got {value!r}.")

    def _recipe(self, seed: int) -> Recipe:
        return Recipe(
            n_neurons=None if self.n_neurons == "auto" else int(self.n_neurons),
            n_restarts=None if self.n_restarts == "auto" else int(self.n_restarts),
            tanh=self.activation == "tanh",
            reads_all=self.n_components is not None,
            stopping=Stopping(self.max_iter, self.goal, self.min_gradient),
            seed=seed,
            n_jobs=self.n_jobs,
        )

    def _train(
        self, rows: Rows, dimension: int, seed: int, splits: list[Split] | None
    ) -> tuple[Selection, Verdict]:
        recipe = self._recipe(seed)
        if splits is None:
            selection = select_as_published(rows, recipe, None)
            return selection, average(selection)
        if self.regularization == "early_stopping":
            selection = select_as_published(rows, recipe, splits[::-1])
            return selection, average_early_stopped(rows, selection, splits[::-1])
        selection = select_by_evidence(rows, recipe)
        return selection, cross_check(rows, dimension, selection, recipe, splits)

    def _describe(self, selection: Selection, verdict: Verdict) -> None:
        lead = verdict.fits[0]
        kept = {name: float(values[lead.kept_epoch]) for name, values in lead.history.items()}
        self.history_ = lead.history
        self.n_iter_ = len(lead.history["mean_error"])
        self.stop_reason_ = lead.stop_reason
        self.effective_parameters_ = kept["effective_parameters"]
        self.alpha_, self.beta_ = kept["alpha"], kept["beta"]
        shape = lead.architecture
        layers = {
            "output": shape.output_units,
            "hidden": shape.hidden_units,
            "linear": shape.linear_units,
        }
        self.layer_alphas_ = {
            name: float(lead.precisions[units][0] / 2)
            for name, units in layers.items()
            if lead.precisions[units].size
        }
        self.sum_squared_weights_ = kept["sum_squared_weights"]
        self.log_evidence_ = kept["log_evidence"]
        self.n_neurons_ = shape.n_neurons
        self.n_components_ = shape.reach
        has_neurons = [fit.architecture.n_neurons > 0 for fit in verdict.fits]
        self.network_share_ = float(np.average(has_neurons, weights=verdict.shares))
        self.trials_ = {
            "n_neurons": np.array([fit.architecture.n_neurons for fit in selection.trials]),
            "n_components": np.array([fit.architecture.reach for fit in selection.trials]),
        } | {
            name: np.array([fit.history[name][fit.kept_epoch] for fit in selection.trials])
            for name in ("effective_parameters", "log_evidence", "validation_error")
        }

    def _project(self, X: Any) -> tuple[Inputs, np.ndarray]:
        X = check_numbers(self, X, fitting=False)
        return self.predictor_.project(X)


class BRANNRegressor(_BRANN, Regressor):
    __doc__ = f"""A Bayesian regularised network: one hidden layer, whose weight decay is learned.

    Levenberg-Marquardt steps alternate with re-estimates of the decay and the noise (Okut 2016).
    The cost of an epoch does not grow with the features once they outnumber the rows.

    {_REFERENCE % ""}

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-2, 2, size=(100, 2))
    >>> model = BRANNRegressor(n_restarts=1).fit(X, np.sin(2 * X[:, 0]))
    >>> mean, std = model.predict([[0.785, 0.0]], return_std=True)
    >>> round(float(mean[0]), 1), bool(std[0] < 0.1)
    (1.0, True)
    """

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predictions and, with `return_std`, the standard deviation of each new outcome."""
        inputs, lengths = self._project(X)
        mean = self.target_centre_ + self.target_scale_ * self.predictor_.scores(inputs)[:, 0]
        if not return_std:
            return mean
        variances = self.variance_factor_ * self.predictor_.variances(inputs, lengths)[:, 0]
        return mean, self.target_scale_ * np.sqrt(variances + self.extra_variance_)

    def _scale_targets(self, outcome: Outcome) -> np.ndarray:
        self.target_centre_ = float(np.average(outcome.y, weights=outcome.weights))
        self.target_scale_ = outcome.scale
        if self._min_max and (span := float(np.ptp(outcome.y))):
            self.target_centre_, self.target_scale_ = float(outcome.y.min()) + span / 2, span / 2
        return (outcome.targets - self.target_centre_) / self.target_scale_

    def _calibrate(self, outcome: Outcome, rows: Rows, verdict: Verdict) -> None:
        self.variance_factor_, self.extra_variance_ = 1.0, 0.0
        self.held_out_pairs_ = np.empty((0, 2))
        if verdict.held_out is not None:
            self.variance_factor_, self.extra_variance_ = fit_variances(rows, verdict.held_out)
            pairs = np.column_stack([rows.targets[verdict.held_out.rows], verdict.held_out.scores])
            self.held_out_pairs_ = pairs[:: -(-len(pairs) // _MOST_DRAWN_ROWS)]


class BRANNClassifier(_BRANN, Classifier):
    __doc__ = f"""A Bayesian regularised network with a logistic or softmax likelihood.

    Each of more than two classes has a network. Probabilities allow for the posterior's
    uncertainty, and unless the training is "textbook" they are calibrated on held-out rows.

    {_REFERENCE % _CLASS_WEIGHT}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(150, 2))
    >>> model = BRANNClassifier(n_restarts=1).fit(X, X[:, 0] * X[:, 1] > 0)
    >>> model.predict([[1, 1], [1, -1], [-1, -1]]).tolist()
    [True, False, True]
    """

    def __init__(
        self,
        n_neurons: int | str = "auto",
        *,
        n_restarts: int | str = "auto",
        regularization: str = "evidence",
        activation: str = "tanh",
        scaling: str = "auto",
        n_components: int | None = None,
        max_iter: int = 1000,
        goal: float = 0.0,
        min_gradient: float = 1e-7,
        class_weight: Any = None,
        cv: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            n_neurons, n_restarts=n_restarts, regularization=regularization, activation=activation,
            scaling=scaling, n_components=n_components, max_iter=max_iter, goal=goal,
            min_gradient=min_gradient, cv=cv, n_jobs=n_jobs, device=device,
            random_state=random_state,
        )  # fmt: skip
        self.class_weight = class_weight

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows by classes, in the order of `classes_`."""
        inputs, lengths = self._project(X)
        scores = self.predictor_.scores(inputs)
        return self.calibration_(_moderated(scores, self.predictor_.variances(inputs, lengths)))

    def _scale_targets(self, outcome: Outcome) -> np.ndarray:
        return output_targets(outcome.targets)

    def _calibrate(self, outcome: Outcome, rows: Rows, verdict: Verdict) -> None:
        self.calibration_ = Calibration(1.0, np.zeros(rows.n_outputs))
        if (held_out := verdict.held_out) is not None:
            scores, tested = _moderated(held_out.scores, held_out.variances), held_out.rows
            self.calibration_ = fit_calibration(scores, outcome.y[tested], rows.weights[tested])


def _moderated(scores: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """MacKay's approximation to the mean probability over the posterior. A row's classes share
    one factor, so their order stays."""
    return scores / np.sqrt(1 + np.pi / 8 * variances.mean(axis=1, keepdims=True))


def _check_count(name: str, value: Any, least: int, *others: Any) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (int(value) >= least if whole else any(value == other for other in others)):
        alternatives = "".join(f" or {other!r}" for other in others)
        raise InputError(
            f"{name} must be a whole number from {least} up{alternatives}; got {value!r}."
        )


def _check_size(n_rows: int, n_features: int) -> None:
    if n_rows * min(n_rows, n_features) > MOST_CELLS:
        raise InputError(
            f"{n_rows:,} samples by {n_features:,} features is too large for BRANN: the samples "
            f"times the smaller of the two must be at most {MOST_CELLS:,}. "
            "Use fewer samples, or the penalised net."
        )


def _without_weightless_rows(
    X: Any, outcome: Outcome, splits: list[Split] | None
) -> tuple[Any, Outcome, list[Split] | None]:
    """The evidence counts rows, so those of no weight must go."""
    kept = outcome.weights > 0
    if not kept.all():
        weights = outcome.weights[kept]
        X, groups = X[kept], None if outcome.groups is None else outcome.groups[kept]
        outcome = Outcome(
            outcome.y[kept], outcome.n_classes, weights / weights.mean(), groups, outcome.seed
        )
    if splits is None:
        return X, outcome, None
    places = np.cumsum(kept) - 1
    splits = [(places[train[kept[train]]], places[test[kept[test]]]) for train, test in splits]
    splits = [(train, test) for train, test in splits if len(train) and len(test)]
    if not splits:
        raise InputError(
            "No inner fold has weighted samples both to train and to test on. "
            "Give more samples a positive weight, or change cv."
        )
    return X, outcome, splits
