"""The deep forest (Zhou & Feng, 2017), thinned by a penalty as in ADeFS (Farhadi et al., 2025)."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from deepshrink.base import Classifier, Estimator, Regressor
from deepshrink.errors import check_choice, check_count
from deepshrink.panels import Chart, Grid, Panel
from deepshrink.solvers.calibration import fit_calibration
from deepshrink.solvers.links import output_targets
from deepshrink.trees.cascade import Builder, cascade_outputs
from deepshrink.trees.engine import encode, rank_columns
from deepshrink.trees.ranks import beside
from deepshrink.trees.recipes import RECIPES, default_sizes
from deepshrink.trees.scanning import plan_windows, scan
from deepshrink.trees.selection import Selector
from deepshrink.trees.stacking import periods_of

_MOST_ROWS_SHOWN = 40


@dataclass(repr=False, eq=False)
class _DeepForest(Estimator):
    n_forests: int | None = None
    n_trees: int | None = None
    _: KW_ONLY
    shrinkage: str | None = "elasticnet"
    l1_ratio: float = 0.5
    combine: str | None = None
    recipe: str = "varied"
    max_layers: int = 8
    window_sizes: Any = None
    window_stride: int = 1
    n_scan_trees: int = 30
    cv: Any = None
    n_jobs: int | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Scan, then grow layers while the held-out error falls. `groups` stay whole throughout."""
        for name in ("max_layers", "window_stride", "n_scan_trees"):
            check_count(name, getattr(self, name))
        check_choice("recipe", self.recipe, RECIPES)
        X = encode(self, X, fitting=True)
        outcome = self._check_outcome(X, y, groups, sample_weight)
        categorical, n_columns = self.encoding_.categorical, X.shape[1]
        n_forests, n_trees = default_sizes(n_columns, outcome)
        self.n_forests_ = n_forests if self.n_forests is None else self.n_forests
        self.n_trees_ = n_trees if self.n_trees is None else self.n_trees
        check_count("n_forests", self.n_forests_)
        check_count("n_trees", self.n_trees_)
        plans = plan_windows(
            self.window_sizes, self.window_stride, X.shape[0], (~categorical).sum()
        )
        splits = outcome.splits(self.cv)
        periods = [] if self.cv is None else periods_of(splits, outcome)
        recipe = RECIPES[self.recipe]
        if periods and not outcome.n_classes:
            # Forests of the past lag behind a drift. A correction for that would skew the last.
            recipe = replace(recipe, combine="mean", corrected=False)
        combine = recipe.combine if self.combine is None else self.combine
        selector = Selector(self.shrinkage, self.l1_ratio, combine, recipe.most_kept)

        table, scans = rank_columns(X, categorical, self.n_jobs), []
        for number, windows in enumerate(plans):
            own = replace(outcome, seed=outcome.seed + 2**31 + number)
            scans.append(scan(X, windows, own, self.n_scan_trees, periods, self.n_jobs))
            table = table.with_columns(scans[-1].features)
        builder = Builder(
            table, outcome, splits, periods, recipe, selector, self.n_forests_, self.n_trees_,
            self.n_jobs,
        )  # fmt: skip
        trials, tried = builder.build(self.max_layers)
        self.history_ = [(trial.residual, trial.loss) for trial in tried]
        self.scanners_ = [own.scanner for own in scans]
        self.layers_ = [trial.layer() for trial in trials]
        self.n_layers_, self.n_forests_kept_ = len(trials), len(trials[-1].members)
        self.held_out_loss_ = trials[-1].loss

        ends = np.cumsum([n_columns, *(own.features.shape[1] for own in scans)])
        gains, *scanned = np.split(builder.importances(trials), ends[:-1])
        for done, demand in zip(scans, scanned, strict=True):
            gains += done.credit(demand, n_columns)
        self.feature_importances_ = self.encoding_.importances(gains)
        self.calibration_ = None
        if outcome.n_classes and recipe.corrected:
            rows = builder.judge.weights > 0
            scores = output_targets(trials[-1].answer[rows])
            self.calibration_ = fit_calibration(scores, outcome.y[rows], outcome.weights[rows])
        return self

    def panels(self) -> list[Panel]:
        """The error of each layer, the forests kept, and the path that chose them."""
        names = [
            "Residuals" if residual else f"Layer {k}"
            for k, (residual, _) in enumerate(self.history_, 1)
        ]
        errors = pd.DataFrame({"Layer": names, "Error": [loss for _, loss in self.history_]})
        depth = (
            "Each layer sees the features and the answers of the layer before. The cascade ends at "
            "the last layer that lowers the error on held-out rows"
        )
        depth += " by more than chance might." if RECIPES[self.recipe].margin else "."
        if "Residuals" in names:
            depth += (
                " The residual layer learns the remaining errors instead, and is kept if its "
                "corrections point the right way."
            )
        depth += f" Kept: {self.n_layers_} of the {len(names)} tried."
        forests = pd.DataFrame(
            {
                "Layer": "Residuals" if layer.residual else str(number),
                "Cuts": "random" if kind.random_cuts else "best",
                "Features tried": kind.n_tried(forest.n_columns),
                "Smallest leaf": kind.min_samples_leaf,
                "Weight": round(float(weight), 3),
            }
            for number, layer in enumerate(self.layers_, 1)
            for forest, kind, weight in zip(
                layer.forests, layer.kinds, layer.selection.weights, strict=True
            )
        )
        kept = f"The last layer keeps {self.n_forests_kept_} of its {self.n_forests_} forests."
        if len(forests) > _MOST_ROWS_SHOWN:
            kept += f" These are the last {_MOST_ROWS_SHOWN} of {len(forests):,} in all layers."
        return [
            Chart("Depth of the cascade", depth, errors, "Held-out squared error", "bar"),
            Grid("Forests kept", kept, forests.tail(_MOST_ROWS_SHOWN)),
            *self.layers_[-1].selection.charts("forests"),
        ]

    def _outputs(self, X: Any) -> np.ndarray:
        X = encode(self, X, fitting=False)
        if self.scanners_:
            X = beside(X, np.hstack([scanner(X, self.n_jobs) for scanner in self.scanners_]))
        return cascade_outputs(self.layers_, X, self.n_jobs)


class DeepForestRegressor(_DeepForest, Regressor):
    """A cascade of forests that finds its own depth, and keeps only the forests that help.

    Text and category columns of a DataFrame, missing values and sparse matrices are taken as
    they are.

    Parameters
    ----------
    n_forests : int, optional
        Forests grown in each layer. By default 24, or 8 on a large table.
    n_trees : int, optional
        Trees in each forest. By default 100, or 50 on a very large table.
    shrinkage : {"elasticnet", "lasso", "group_lasso", "adaptive_lasso", None}
        The penalty that chooses the forests, from their held-out outputs. None keeps all.
    l1_ratio : float
        The lasso's part of the elastic net.
    combine : {"mean", "weights"}, optional
        Average the forests that are kept equally, or by their fitted coefficients. By default
        the recipe decides.
    recipe : {"varied", "paper"}
        "varied" grows forests of many settings, keeps at most 30% of every layer, weights them,
        and corrects the answer with a layer fitted to the residuals. "paper" is ADeFS: random and
        completely random forests, of which only the last layer is thinned, then averaged.
    max_layers : int
        The most layers, the residual one included.
    window_sizes : int or list of int, optional
        Scan windows of this many adjacent numeric features. For columns whose order has a meaning.
    window_stride : int
        The step from one window to the next.
    n_scan_trees : int
        Trees in each of the four forests of a window size.
    cv : int, splitter or list of splits, optional
        The folds that tune the penalty; 5 by default. If they run forward in time, they also
        give the held-out outputs, which are otherwise out-of-bag; "varied" then averages its
        forests equally, and has no residual layer.
    n_jobs : int, optional
        Threads, over the forests of a layer.
    random_state : int or None
        The seed. The model does not depend on `n_jobs`.

    Attributes
    ----------
    n_layers_ : int
        Layers kept.
    n_forests_, n_trees_ : int
        Forests grown in each layer, and trees in each forest.
    n_forests_kept_ : int
        In the last layer.
    held_out_loss_ : float
        The squared error that guided the fit. It is no substitute for cross-validation.
    feature_importances_ : ndarray
        Shares of the fall in impurity, traced back through the layers and windows.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 6))
    >>> model = DeepForestRegressor(n_trees=30).fit(X, X[:, 2] ** 2)
    >>> int(model.feature_importances_.argmax()), model.n_forests_kept_ <= 7
    (2, True)
    """

    def predict(self, X: Any) -> np.ndarray:
        """The predicted number for each row."""
        return self._outputs(X)[:, 0]


@dataclass(repr=False, eq=False, kw_only=True)
class DeepForestClassifier(_DeepForest, Classifier):
    """A cascade of forests for classes, which keeps only the forests that lower the Brier score.

    Text and category columns of a DataFrame, missing values and sparse matrices are taken as
    they are.

    Parameters
    ----------
    n_forests : int, optional
        Forests grown in each layer. By default 24, or 8 on a large table.
    n_trees : int, optional
        Trees in each forest. By default 100, or 50 on a very large table.
    shrinkage : {"elasticnet", "lasso", "group_lasso", "adaptive_lasso", None}
        The penalty that chooses the forests, from their held-out outputs. None keeps all.
    l1_ratio : float
        The lasso's part of the elastic net.
    combine : {"mean", "weights"}, optional
        Average the forests that are kept equally, or by their fitted coefficients. By default
        the recipe decides.
    recipe : {"varied", "paper"}
        "varied" grows forests of many settings, keeps at most 30% of every layer, weights them,
        and calibrates the probabilities on the held-out outputs. "paper" is ADeFS: random and
        completely random forests, of which only the last layer is thinned, then averaged.
    max_layers : int
        The most layers.
    window_sizes : int or list of int, optional
        Scan windows of this many adjacent numeric features. For columns whose order has a meaning.
    window_stride : int
        The step from one window to the next.
    n_scan_trees : int
        Trees in each of the four forests of a window size.
    class_weight : "balanced" or dict, optional
        Multiplies the weight of each class's rows.
    cv : int, splitter or list of splits, optional
        The folds that tune the penalty; 5 by default. If they run forward in time, they also
        give the held-out outputs, which are otherwise out-of-bag.
    n_jobs : int, optional
        Threads, over the forests of a layer.
    random_state : int or None
        The seed. The model does not depend on `n_jobs`.

    Attributes
    ----------
    n_layers_ : int
        Layers kept.
    n_forests_, n_trees_ : int
        Forests grown in each layer, and trees in each forest.
    n_forests_kept_ : int
        In the last layer.
    held_out_loss_ : float
        The Brier score that guided the fit. It is no substitute for cross-validation.
    feature_importances_ : ndarray
        Shares of the fall in impurity, traced back through the layers and windows.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 6))
    >>> DeepForestClassifier(n_trees=30).fit(X, X[:, 2] > 0).predict(3 * np.eye(6)[[2]]).tolist()
    [True]
    """

    class_weight: Any = None

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each of `classes_`."""
        shares = self._outputs(X)
        return shares if self.calibration_ is None else self.calibration_(output_targets(shares))
