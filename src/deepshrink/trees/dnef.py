"""The deep network ensemble framework (Yang et al. 2023) as an estimator."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from deepshrink.base import Classifier, Outcome
from deepshrink.compiled import in_threads
from deepshrink.errors import InputError, check_count
from deepshrink.panels import Chart, Diagram, Panel
from deepshrink.solvers.calibration import Calibration, fit_calibration
from deepshrink.splits import Split, tested_rows
from deepshrink.trees.dnef_members import Learners, member_input, take_rows
from deepshrink.trees.dnef_network import Strategy, TrainedNetwork, train_networks
from deepshrink.trees.engine import MANY_TRIED, TreeSettings, encode

# Calibration has few parameters, so it needs only this many held-out rows, in all or of each class.
_ENOUGH_ROWS, _ENOUGH_OF_A_CLASS = 2000, 250
_MOST_ROWS_FOR_TRAINING_LOSS = 5000
_LAYERS_SHOWN = 5


@dataclass(repr=False, eq=False)
class DNEFClassifier(Classifier):
    """Layers of boosted classifiers that pass their mistakes sideways (Yang et al. 2023).

    The paper's equations are reconstructed from its prose. Its recipe is
    `DNEFClassifier(max_features=None, redraw=False, calibrate=False)`.

    Parameters
    ----------
    n_layers : int
        Rounds of boosting.
    n_nodes : int
        Classifiers in each layer.
    max_depth : int or None
        Of the built-in trees.
    estimator : classifier or list, optional
        Any classifier whose `fit` takes `sample_weight`, in place of the built-in tree. A list is
        dealt to the nodes in turn; None in it stands for the built-in tree.
    max_features : "auto", "sqrt", "log2", int, float or None
        The features that the built-in trees try at a split. Of p features, "auto" is the larger
        of 3 sqrt(p) and p / 10, and past 10,000 features falls with the node's rows; None is all.
    error_threshold : float
        γ. Below this error a classifier's vote grows along a straight line, and so stays finite.
    accuracy_threshold : float
        ε. A node that is less accurate than this sends its mistakes to the others.
    size_limit : float
        μ. A node accepts rows until it has this many times the training rows.
    transfer_share : float
        ρ. A row is sent with this share of its weight; 0 turns transfer off.
    redraw : bool
        Give a node a fresh bootstrap when it makes no mistake, or is no better than chance.
    calibrate : bool
        Turn votes into probabilities, by a fit on held-out rows. Otherwise `predict_proba`
        returns shares of the vote, and no rows are held out.
    class_weight : "balanced" or dict, optional
        Multiplies the weight of each class's rows.
    cv : int, splitter or list of splits, optional
        The folds for calibration. By default, as many of 5 folds as hold out 2,000 rows or 250 of
        each class; or none, if there are no groups and that many rows were drawn by no node.
    n_jobs : int, optional
        Threads, over the nodes of a layer.
    random_state : int or None
        The seed. The model does not depend on `n_jobs`.

    Attributes
    ----------
    votes_ : ndarray of shape (n_layers, n_nodes)
        The weight of each classifier.
    node_sizes_ : ndarray of shape (n_layers, n_nodes)
        The rows that each node trained on, repeats included.
    training_loss_, held_out_loss_ : ndarray of shape (n_layers,)
        The weighted share of rows that the vote gets wrong after each layer. `training_loss_` is
        of at most 5,000 rows; `held_out_loss_` is None without calibration.
    feature_importances_ : ndarray
        The members' importances, averaged by their votes.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(400, 4))
    >>> y = X[:, 0] * X[:, 1] > 0
    >>> model = DNEFClassifier().fit(X[:300], y[:300])
    >>> model.votes_.shape, bool(model.score(X[300:], y[300:]) > 0.9)
    ((20, 3), True)
    """

    n_layers: int = 20
    n_nodes: int = 3
    max_depth: int | None = 6
    estimator: Any = None
    _: KW_ONLY
    max_features: Any = "auto"
    error_threshold: float = 0.15
    accuracy_threshold: float = 0.9
    size_limit: float = 1.5
    transfer_share: float = 0.1
    redraw: bool = True
    calibrate: bool = True
    class_weight: Any = None
    cv: Any = None
    n_jobs: int | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Train the network, and calibrate it on held-out rows. `groups` stay whole."""
        check_count("n_layers", self.n_layers)
        check_count("n_nodes", self.n_nodes)
        strategy = self._strategy()
        encoded = encode(self, X, fitting=True)
        outcome = self._check_outcome(encoded, y, groups, sample_weight)
        learners = Learners(self, member_input(self, X, encoded), encoded, outcome, self._trees())
        splits = outcome.splits(self.cv) if self.calibrate else []

        def train(outcomes: list[Outcome]) -> list[TrainedNetwork]:
            shape = self.n_layers, self.n_nodes
            return train_networks(outcomes, learners, strategy, *shape, self.n_jobs)

        (network,) = train([outcome])
        layers = network.layers
        self.votes_ = np.array([[member.vote for member in layer] for layer in layers])
        self.node_sizes_ = np.array([[member.n_rows for member in layer] for layer in layers])
        self.senders_ = [[member.senders for member in layer] for layer in layers]
        members = [member for layer in layers for member in layer]
        self.committee_ = learners.committee(members, outcome)
        self.feature_importances_ = learners.importances(members)
        rows = _some_rows(outcome)
        self.training_loss_ = _count_votes(learners, network, rows)[1] / outcome.weights[rows].sum()

        independent = self.cv is None and outcome.groups is None
        if splits and independent and _can_calibrate(outcome, network.unseen):
            trials = [(network, network.unseen)]
        else:
            folds = self._folds(outcome, splits)
            others = train([_on_rows(outcome, rows) for rows, _ in folds])
            trials = [(other, test) for other, (_, test) in zip(others, folds, strict=True)]
        self.held_out_loss_: np.ndarray | None = None
        self.calibration_: Calibration | None = None
        if trials:
            counted = in_threads(lambda trial: _count_votes(learners, *trial), trials, self.n_jobs)
            shares, errors = zip(*counted, strict=True)
            rows = np.concatenate([test for _, test in trials])
            self.held_out_loss_ = np.sum(errors, axis=0) / outcome.weights[rows].sum()
            scores = _scores(np.concatenate(shares))
            self.calibration_ = fit_calibration(scores, outcome.y[rows], outcome.weights[rows])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each of `classes_`."""
        encoded = encode(self, X, fitting=False)
        shares = _shares(
            self.committee_.votes(member_input(self, X, encoded), encoded, self.n_jobs)
        )
        return shares if self.calibration_ is None else self.calibration_(_scores(shares))

    def panels(self) -> list[Panel]:
        """The error after each layer, and a diagram of the first layers."""
        check_is_fitted(self)
        n_layers, n_nodes = self.votes_.shape
        losses = pd.DataFrame({"Layer": range(1, n_layers + 1), "Training": self.training_loss_})
        caption = "The share of samples that the vote gets wrong, as layers are added."
        if self.held_out_loss_ is not None:
            losses["Held out"] = self.held_out_loss_
            caption += " The held-out line is the one that tells how new samples will fare."
        layout = (
            f"The first {min(n_layers, _LAYERS_SHOWN)} of {n_layers} layers, each with {n_nodes} "
            "classifiers. Each learns from the mistakes of the one above it, and a slanted line "
            "means that it was also passed mistakes from the side. The more accurate a classifier "
            "is, the larger its vote."
        )
        return [
            Chart("Error after each layer", caption, losses, "Share misclassified"),
            Diagram("The network", layout, *self._diagram()),
        ]

    def _strategy(self) -> Strategy:
        limits = {
            "error_threshold": (lambda value: 0 < value <= 0.5, "above 0 and at most 0.5"),
            "accuracy_threshold": (lambda value: 0 <= value <= 1, "between 0 and 1"),
            "size_limit": (lambda value: 1 <= value <= 100, "between 1 and 100"),
            "transfer_share": (lambda value: 0 <= value <= 1, "between 0 and 1"),
        }
        for argument, (is_allowed, allowed) in limits.items():
            value = getattr(self, argument)
            if not (isinstance(value, Real) and is_allowed(value)):
                raise InputError(f"{argument} must be {allowed}; got {value!r}.")
        return Strategy(**{name: getattr(self, name) for name in limits}, redraw=self.redraw)

    def _trees(self) -> TreeSettings:
        trees = TreeSettings(bootstrap=False, max_depth=self.max_depth)
        if not (isinstance(self.max_features, str) and self.max_features == "auto"):
            return replace(trees, max_features=self.max_features)
        n_columns = len(self.encoding_.sources)
        n_tried = int(max(3 * np.sqrt(n_columns), n_columns / 10))
        return replace(trees, max_features=n_tried, tapered=n_tried > MANY_TRIED)

    def _folds(self, outcome: Outcome, splits: list[Split]) -> list[Split]:
        """The splits that have two classes to learn from and some weight to test on."""
        folds: list[Split] = []
        for train, test in splits:
            classes = np.count_nonzero(np.bincount(outcome.y[train], outcome.weights[train]))
            if classes > 1 and outcome.weights[test].any():
                folds.append((train, test))
            if self.cv is None and folds and _can_calibrate(outcome, tested_rows(folds)):
                break
        return folds

    def _diagram(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        votes, sizes = self.votes_[:_LAYERS_SHOWN], self.node_sizes_[:_LAYERS_SHOWN]
        n_nodes = votes.shape[1]
        nodes = [
            (node, -layer, f"vote {vote:.2f}\n{sizes[layer, node]:,} rows")
            for (layer, node), vote in np.ndenumerate(votes)
        ]
        edges = [
            ((layer - 1) * n_nodes + source, layer * n_nodes + node, "")
            for layer in range(1, len(votes))
            for node, senders in enumerate(self.senders_[layer])
            for source in [node, *senders]
        ]
        return (
            pd.DataFrame(nodes, columns=["x", "y", "label"]),
            pd.DataFrame(edges, columns=["source", "target", "label"]),
        )


def _count_votes(
    learners: Learners, network: TrainedNetwork, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' final shares of the vote, and the weight of the wrong ones after each layer."""
    y, weights = learners.outcome.y[rows], learners.outcome.weights[rows]
    given = encoded = take_rows(learners.encoded, rows)
    if learners.given is not learners.encoded:
        given = take_rows(learners.given, rows)
    votes, errors = np.zeros((len(rows), network.outcome.n_classes)), []
    for layer in network.layers:
        votes += learners.committee(layer, network.outcome).votes(given, encoded, None)
        errors.append(weights[votes.argmax(axis=1) != y].sum())
    return _shares(votes), np.array(errors)


def _can_calibrate(outcome: Outcome, rows: np.ndarray) -> bool:
    counts = np.bincount(outcome.y[rows], outcome.weights[rows] > 0, outcome.n_classes)
    return bool(counts.sum() >= _ENOUGH_ROWS or counts.min() >= _ENOUGH_OF_A_CLASS)


def _some_rows(outcome: Outcome) -> np.ndarray:
    rows, random = np.flatnonzero(outcome.weights), np.random.default_rng(outcome.seed)
    return np.sort(random.permutation(rows)[:_MOST_ROWS_FOR_TRAINING_LOSS])


def _shares(votes: np.ndarray) -> np.ndarray:
    return votes / votes.sum(axis=1, keepdims=True)


def _on_rows(outcome: Outcome, rows: np.ndarray) -> Outcome:
    return replace(outcome, weights=outcome.weights * np.bincount(rows, minlength=len(outcome.y)))


def _scores(shares: np.ndarray) -> np.ndarray:
    """Boosting's margin estimates the log-odds, up to the scale that calibration finds."""
    return shares[:, 1:] - shares[:, :1] if shares.shape[1] == 2 else shares
