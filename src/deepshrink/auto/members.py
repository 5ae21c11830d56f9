"""The blend's members, and the rules for which tables each suits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral

import numpy as np

from deepshrink.auto.parts import (
    Bench,
    EstimatorPart,
    LinearPart,
    NetPart,
    Part,
    Trial,
    one_setting,
)
from deepshrink.auto.sample_space import try_kernel, try_ridge, try_views
from deepshrink.auto.tree_members import try_boosting, try_forest
from deepshrink.catalog import FAMILIES, Family
from deepshrink.devices import send
from deepshrink.errors import InputError
from deepshrink.linear import ElasticNetRegressor, tune_strength
from deepshrink.nets.network import prune, sensitivities
from deepshrink.nets.path import make_task, walk
from deepshrink.nets.penalized import PenalizedNetRegressor, net_recipe
from deepshrink.nets.training import is_wide
from deepshrink.preprocessing.scaling import as_dense
from deepshrink.solvers.linear_path import LinearFit, LinearProblem
from deepshrink.solvers.penalties import Penalty
from deepshrink.splits import held_out_scores

_MOST_ROWS_FOR_RIDGE = 5000
_MOST_ROWS_FOR_KERNEL = 1200
_MOST_CELLS_FOR_KERNEL = 2 * 10**7  # its model keeps the table
_FEWEST_ROWS_TO_BOOST = 500  # on a wide table; with fewer, it only adds noise to the blend


def try_net(bench: Bench) -> Trial:
    defaults, outcome = PenalizedNetRegressor(), bench.outcome
    task = make_task(bench.viewed["main"], outcome, bench.splits, bench.device)
    recipe = replace(net_recipe(defaults, bench.shape, outcome.seed), calibrate=False)
    stops = list(walk(task, recipe, Penalty(defaults.l1_ratio), None, outcome, bench.splits))

    def keep(fold: int, factors: np.ndarray) -> list[Part]:
        parts: list[Part] = []
        for number in np.flatnonzero(factors):
            network, kept = prune(stops[number].stack.network(fold))
            network.rescale_scores(factors[number], 0)
            parts.append(NetPart(network, stops[number].stack_columns[kept]))
        return parts

    def importances(factors: np.ndarray) -> np.ndarray:
        slopes = np.zeros(bench.shape[1])
        for number in np.flatnonzero(factors):
            network, columns = stops[number].network, stops[number].columns
            features = as_dense(task.features[send(columns, bench.device)])
            slopes[columns] += factors[number] * sensitivities(network, features)
        return bench.credit("main", slopes)

    held_out = [held_out_scores(stop.scores.mT, bench.splits) for stop in stops]
    return Trial(np.array(held_out), keep, importances)


def try_linear(bench: Bench) -> Trial:
    X, outcome = bench.viewed["main"], bench.outcome
    problem = LinearProblem(
        X, bench.targets, outcome.weights, bool(outcome.n_classes), ElasticNetRegressor().l1_ratio
    )
    *_, stops = tune_strength(problem, outcome, bench.splits, n_strengths=15)
    paths = list(zip(*stops, strict=True))

    def mixed(fold: int, factors: np.ndarray) -> LinearFit:
        fits = [(factors[number], paths[fold][number]) for number in np.flatnonzero(factors)]
        coef = np.sum([factor * fit.dense_coef(X.shape[1]) for factor, fit in fits], axis=0)
        intercepts = np.sum([factor * fit.intercepts for factor, fit in fits], axis=0)
        columns = np.flatnonzero(coef.any(axis=1))
        return LinearFit(columns, coef[columns], intercepts)

    def importances(factors: np.ndarray) -> np.ndarray:
        return bench.credit(
            "main", np.linalg.norm(mixed(-1, factors).dense_coef(X.shape[1]), axis=1)
        )

    scores = [np.array([fit.scores(X) for fit in path]) for path in paths[:-1]]
    return Trial(
        held_out_scores(scores, bench.splits),
        lambda fold, factors: [LinearPart("main", mixed(fold, factors))],
        importances,
    )


def try_family(family: Family, bench: Bench) -> Trial:
    """Any family, fitted afresh to each fold."""
    outcome, view = bench.outcome, "trees" if family.view == "trees" else "main"
    kind = family.estimator_class(bool(outcome.n_classes))
    if kind is None:
        raise InputError(f"The {family.title} only predicts classes. Take it out of models.")
    y = outcome.y if outcome.n_classes else bench.targets[:, 0]
    shared = {"random_state": outcome.seed, "device": bench.device}
    if isinstance(bench.cv, Integral) or hasattr(bench.cv, "split"):  # a list names other rows
        shared["cv"] = bench.cv
    parts = []
    for weights in bench.folds:
        rows = np.flatnonzero(weights)
        estimator = kind(**{name: shared[name] for name in shared.keys() & kind().get_params()})
        groups = None if outcome.groups is None else outcome.groups[rows]
        estimator.fit(bench.viewed.plain(view)[rows], y[rows], groups, weights[rows])
        parts.append(EstimatorPart(estimator, view, outcome.n_classes, 1.0))
    return one_setting(bench, parts, bench.credit(view, estimator.feature_importances_))


def _is_narrow(bench: Bench) -> bool:
    return not is_wide(*bench.shape)


def _suits_ridge(bench: Bench) -> bool:
    return is_wide(*bench.shape) and bench.shape[0] <= _MOST_ROWS_FOR_RIDGE


def _suits_views(bench: Bench) -> bool:
    return _suits_ridge(bench) and len(bench.viewed.views.scalings) > 1


def _suits_kernel(bench: Bench) -> bool:
    n_rows, n_columns = bench.shape
    return n_rows <= _MOST_ROWS_FOR_KERNEL and n_rows * n_columns <= _MOST_CELLS_FOR_KERNEL


def _suits_boosting(bench: Bench) -> bool:
    return _is_narrow(bench) or bench.shape[0] >= _FEWEST_ROWS_TO_BOOST


@dataclass(frozen=True)
class Member:
    title: str
    run: Callable[[Bench], Trial]
    suits: Callable[[Bench], bool] = lambda bench: True


DEFAULT_MEMBERS = {
    "net": Member(FAMILIES["net"].title, try_net),
    "linear": Member(FAMILIES["linear"].title, try_linear),
    "ridge": Member("relevance-weighted ridge", try_ridge, _suits_ridge),
    "views": Member("ridge on other views of the table", try_views, _suits_views),
    "kernel": Member("Gaussian kernel ridge", try_kernel, _suits_kernel),
    "forest": Member("extra trees", try_forest),
    "bagging": Member("random forest", partial(try_forest, random_cuts=False), _is_narrow),
    "boosting": Member("boosted trees", try_boosting, _suits_boosting),
}
MEMBERS = {
    name: Member(family.title, partial(try_family, family))
    for name, family in FAMILIES.items()
    if family.module not in ("auto", "baselines")
} | DEFAULT_MEMBERS
MEMBER_TITLES = {name: member.title for name, member in MEMBERS.items()}
