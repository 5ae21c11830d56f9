"""Shrinkage-penalised deep networks (Behzadi et al., 2025)."""

from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from deepshrink.base import Classifier, Estimator, Regressor, check_numbers
from deepshrink.devices import check_device, send
from deepshrink.errors import InputError, check_choice, check_count
from deepshrink.nets.network import ACTIVATIONS, sensitivities
from deepshrink.nets.path import Stop, make_task, walk
from deepshrink.nets.training import SOLVERS, Recipe, is_wide
from deepshrink.panels import Chart, Grid, Panel
from deepshrink.preprocessing.scaling import CLIP, as_dense, fit_scaling
from deepshrink.solvers.links import probabilities
from deepshrink.solvers.penalties import candidate_penalties

_CELLS_FOR_SLOPES = 10**7
_CLASS_WEIGHT = '\n    class_weight : dict or "balanced", optional'
_REFERENCE = """It minimises the mean loss plus, with m rows, `strength` / m times the sum over
    the weights of ``(1 - l1_ratio) / 2 * w**2 + l1_ratio * |w|**power``. Features are standardised
    and held within 5 deviations; a missing value counts as the mean.

    Parameters
    ----------
    penalty : {"elasticnet", "none", "ridge", "lasso", "bridge", "ridge_bridge"}
    strength : "auto", float, or one float for each layer of weights
        "auto" tunes it by inner cross-validation.
    l1_ratio : float, list of floats to choose from, or "auto"
        For "elasticnet" and "ridge_bridge".
    power : float, list of floats to choose from, or "auto"
        For "bridge" and "ridge_bridge". Above 1 it shrinks weights but zeroes none.
    hidden_layer_sizes : "auto" or tuple of int
        "auto" is (8, 8) on a wide table (under two rows a feature), and (32, 16) elsewhere.
    activation : {"relu", "tanh"}
    solver : {"proximal", "subgradient"}
        "subgradient" is the paper's plain descent, which makes no weight exactly zero.
    learning_rate : float, optional
        0.03 for "proximal" and 0.1 for "subgradient"; the first layer's falls with its width.
    max_iter : int, optional
        Steps at each strength of the path: 12 on a wide table, 35 elsewhere, and 100 for
        "subgradient". The first strength takes two to four times as many. Raise it to
        approach the exact minimum.
    max_active : int or None
        The most features that a penalty with zeros trains at a time, the steepest first.
    calibrate : bool
        Rescale the output on the inner folds' held-out rows.
    cv : int, splitter or list of splits, optional
        The inner folds: 5 by default, and 3 from 2,000 rows on.
    device : {"cpu", "cuda", "cuda:N", "torch"}
        Where to train. "cpu" is NumPy; the others use torch, and "torch" does so on the CPU.
        Prediction never needs torch.
    random_state : int or None%s

    Attributes
    ----------
    strength_, l1_ratio_, power_
        What was chosen; `strength_` has one value for each layer.
    n_iter_ : int
        The steps taken along the path, up to the chosen strength.
    path_ : dict of arrays
        Each candidate's held-out squared error and number of features."""


class _PenalizedNet(Estimator):
    def __init__(
        self,
        penalty: str = "elasticnet",
        strength: Any = "auto",
        *,
        l1_ratio: Any = 0.2,
        power: Any = 0.5,
        hidden_layer_sizes: Any = "auto",
        activation: str = "relu",
        solver: str = "proximal",
        learning_rate: float | None = None,
        max_iter: int | None = None,
        max_active: int | None = 2000,
        calibrate: bool = True,
        cv: Any = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.penalty = penalty
        self.strength = strength
        self.l1_ratio = l1_ratio
        self.power = power
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_active = max_active
        self.calibrate = calibrate
        self.cv = cv
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Train on all rows, beside one network for each inner fold; folds keep `groups` whole."""
        penalties = candidate_penalties(self.penalty, self.l1_ratio, self.power)
        check_device(self.device)
        X = check_numbers(self, X, fitting=True)
        outcome = self._check_outcome(X, y, groups, sample_weight)
        recipe = net_recipe(self, X.shape, outcome.seed)
        final = self._final_strengths(len(recipe.hidden_layer_sizes) + 1)
        needs_folds = self.calibrate or final is None or len(penalties) > 1
        splits = outcome.splits(self.cv, outcome.tuning_folds) if needs_folds else []
        X = send(X, self.device)
        scaling = fit_scaling(X, outcome.weights, CLIP)
        task = make_task(scaling.sparse(X, np.float32), outcome, splits, self.device)

        best: Stop | None = None
        path = []
        for penalty in penalties:
            for stop in walk(task, recipe, penalty, final, outcome, splits):
                strength, n_features = stop.strengths[0], len(stop.columns)
                path.append((penalty.l1_ratio, penalty.power, strength, stop.loss, n_features))
                if best is None or stop.loss <= best.loss:
                    best = stop
        assert best is not None

        names = ("l1_ratio", "power", "strength", "loss", "n_features")
        self.path_ = dict(zip(names, map(np.array, zip(*path, strict=True)), strict=True))
        self.path_["loss"] *= outcome.scale**2
        self.l1_ratio_, self.power_ = best.penalty.l1_ratio, best.penalty.power
        self.strength_, self.n_iter_ = best.strengths, best.n_steps
        self.hidden_layer_sizes_ = recipe.hidden_layer_sizes
        self.scaling_ = scaling.subset(best.columns)
        self.network_ = best.network
        sample = task.features[:, :: 1 + len(best.columns) * len(outcome.y) // _CELLS_FOR_SLOPES]
        sample = as_dense(sample[send(best.columns, self.device)])
        self.sensitivities_ = sensitivities(best.network, sample)
        if not outcome.n_classes:
            self.network_.rescale_scores(outcome.scale, outcome.centre)
        return self

    @property
    def selected_features_(self) -> np.ndarray:
        """The numbers of the columns that survive."""
        return self.scaling_.columns

    @property
    def n_surviving_(self) -> list[int]:
        """How many features survive, then how many nodes in each hidden layer."""
        return [layer.shape[2] for layer in self.network_.weights]

    @property
    def coefs_(self) -> list[np.ndarray]:
        """Each layer's weights, surviving inputs by surviving outputs."""
        return [layer[0].T for layer in self.network_.weights]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """Each layer's biases, for its surviving outputs."""
        return [layer[0, :, 0] for layer in self.network_.biases]

    @property
    def feature_importances_(self) -> np.ndarray:
        """The root mean square of the scores' slope along each scaled feature, summing to 1."""
        importances = np.zeros(self.n_features_in_)
        importances[self.selected_features_] = self.sensitivities_
        return importances / (importances.sum() or 1.0)

    def panels(self) -> list[Panel]:
        """The penalty path, and what survives in each layer."""
        sizes = self.hidden_layer_sizes_
        survivors = pd.DataFrame(
            {
                "Layer": ["Features", *(f"Hidden layer {k + 1}" for k in range(len(sizes)))],
                "At the start": [self.n_features_in_, *sizes],
                "Surviving": self.n_surviving_,
            }
        )
        caption = "A feature or node whose weights all reach zero leaves the model."
        panels: list[Panel] = [Grid("What survives", caption, survivors)]
        path = pd.DataFrame(self.path_).rename(columns={"strength": "Strength"})
        path = path[(path["l1_ratio"] == self.l1_ratio_) & (path["power"] == self.power_)]
        if len(path) == 1:
            return panels
        chosen = f"The error on held-out samples is least at a strength of {self.strength_[0]:.3g}."
        fewer = "How many features the network still uses as the penalty grows."
        errors, counts = path[["Strength", "loss"]], path[["Strength", "n_features"]]
        return [
            Chart("Penalty path", chosen, errors, "Held-out squared error", log_x=True),
            Chart("Features along the path", fewer, counts, "Features in use", log_x=True),
            *panels,
        ]

    def _scores(self, X: Any) -> np.ndarray:
        X = check_numbers(self, X, fitting=False)
        return self.network_.forward(self.scaling_(X).T)[-1][0].T

    def _final_strengths(self, n_layers: int) -> np.ndarray | None:
        if self.penalty == "none":
            return np.zeros(n_layers)
        given = np.atleast_1d(self.strength)
        if given.tolist() == ["auto"]:
            return None
        numeric = given.dtype.kind in "iuf" and np.isfinite(given).all() and (given >= 0).all()
        if not numeric or given.shape not in ((1,), (n_layers,)):
            raise InputError(
                f"strength must be 'auto', a number that is not negative, or {n_layers} of them "
                f"(one for each layer of weights); got {self.strength!r}."
            )
        return given * np.ones(n_layers)


def net_recipe(net: _PenalizedNet, shape: tuple[int, int], seed: int) -> Recipe:
    """The net's settings for a table of this shape, checked and with defaults filled in."""
    check_choice("activation", net.activation, ACTIVATIONS)
    check_choice("solver", net.solver, SOLVERS)
    for name, count in (("max_iter", net.max_iter), ("max_active", net.max_active)):
        if count is not None:
            check_count(name, count)
    rate = net.learning_rate
    if rate is not None and not (isinstance(rate, Real) and 0 < rate < np.inf):
        raise InputError(f"learning_rate must be a positive number or None; got {rate!r}.")
    sizes, wide = np.atleast_1d(net.hidden_layer_sizes).tolist(), is_wide(*shape)
    if sizes == ["auto"]:
        sizes = [8, 8] if wide else [32, 16]
    if not all(isinstance(size, int) and size > 0 for size in sizes):
        raise InputError(
            "hidden_layer_sizes must be 'auto' or positive whole numbers, such as (16, 8); "
            f"got {net.hidden_layer_sizes!r}."
        )
    usual_rate, n_steps = (0.03, 12 if wide else 35) if net.solver == "proximal" else (0.1, 100)
    return Recipe(
        hidden_layer_sizes=tuple(sizes),
        activation=net.activation,
        solver=net.solver,
        learning_rate=float(rate or usual_rate),
        n_steps=int(net.max_iter or n_steps),
        calibrate=net.calibrate,
        max_active=net.max_active and int(net.max_active),
        seed=seed,
    )


class PenalizedNetClassifier(_PenalizedNet, Classifier):
    __doc__ = f"""A deep network whose penalty removes features and nodes.

    {_REFERENCE % _CLASS_WEIGHT}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 300))
    >>> net = PenalizedNetClassifier().fit(X, X[:, 7] > 0)
    >>> int(net.feature_importances_.argmax()), net.n_surviving_[0] < 30
    (7, True)
    """

    def __init__(
        self,
        penalty: str = "elasticnet",
        strength: Any = "auto",
        *,
        l1_ratio: Any = 0.2,
        power: Any = 0.5,
        hidden_layer_sizes: Any = "auto",
        activation: str = "relu",
        solver: str = "proximal",
        learning_rate: float | None = None,
        max_iter: int | None = None,
        max_active: int | None = 2000,
        calibrate: bool = True,
        class_weight: Any = None,
        cv: Any = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.class_weight = class_weight
        super().__init__(
            penalty, strength, l1_ratio=l1_ratio, power=power,
            hidden_layer_sizes=hidden_layer_sizes, activation=activation, solver=solver,
            learning_rate=learning_rate, max_iter=max_iter, max_active=max_active,
            calibrate=calibrate, cv=cv, device=device, random_state=random_state,
        )  # fmt: skip

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows by classes, in the order of `classes_`."""
        return probabilities(self._scores(X))


class PenalizedNetRegressor(_PenalizedNet, Regressor):
    __doc__ = f"""`PenalizedNetClassifier` for a numeric outcome, which it standardises inside.

    {_REFERENCE % ""}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 10))
    >>> y = X[:, 0] * X[:, 1]
    >>> bool(PenalizedNetRegressor().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.8)
    True
    """

    def predict(self, X: Any) -> np.ndarray:
        """The outcome of each row, on its own scale."""
        return self._scores(X)[:, 0]
