"""From the model names that a user gives to estimators that a study can fit."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from deepshrink.catalog import FAMILIES, View
from deepshrink.errors import InputError, suggest
from deepshrink.study.settings import Settings


@dataclass(frozen=True)
class Candidate:
    title: str
    estimator: Any
    view: View
    is_baseline: bool = False

    @property
    def is_ours(self) -> bool:
        """Whether it and its arguments are plain values and deepshrink's own classes."""
        return _is_ours(self.estimator)


def _is_ours(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_ours, value.values() if isinstance(value, dict) else value))
    if type(value).__module__.startswith("deepshrink."):
        return _is_ours(vars(value))
    return value is None or isinstance(value, str | int | float | np.generic | np.ndarray)


def reference_name(settings: Settings) -> str:
    """The guess without features, against which skill is measured."""
    return "last-value" if settings.n_lags else "dummy"


def linear_candidate(classifying: bool, cv: int | None = None) -> Candidate:
    return _candidate(f"linear:cv={cv}", classifying, is_baseline=False)


def member_title(member: str) -> str:
    return str(import_module("deepshrink.auto").MEMBER_TITLES.get(member, member))


def build_candidates(
    models: Sequence[str] | Mapping[str, Any], classifying: bool, lagged: bool
) -> dict[str, Candidate]:
    """The named models, then the baselines that always run."""
    if isinstance(models, str):
        models = [models]
    named = dict(models) if isinstance(models, Mapping) else dict(map(_label, models))
    if not named:
        raise InputError("Name at least one model.")
    if not lagged and "last-value" in named.values():
        raise InputError("The model last-value needs --time and --lags.")
    baselines = ["linear", "dummy", *(["last-value"] if lagged else [])]
    for name in baselines:
        if named.get(name, name) != name:
            raise InputError(f"{name!r} is a baseline's name. Give your model another.")
    return {
        name: _candidate(named.get(name, name), classifying, name not in named)
        for name in [*named, *baselines]
    }


def _label(text: str) -> tuple[str, str]:
    """ "sparse=net:penalty=lasso" is called "sparse"; without a label, it is called as written."""
    if not isinstance(text, str):
        raise InputError("Give estimators of your own by name, as in models={'mine': estimator}.")
    label, labelled, _ = text.partition(":")[0].partition("=")
    return (label, text.partition("=")[2]) if labelled else (text, text)


def _candidate(model: Any, classifying: bool, is_baseline: bool) -> Candidate:
    needed = "classes" if classifying else "a numeric outcome"
    if not isinstance(model, str):
        kind = type(model).__name__
        if is_classifier(model) != classifying or (
            classifying and not hasattr(model, "predict_proba")
        ):
            raise InputError(f"{kind} cannot predict {needed}, with probabilities for classes.")
        ours = [f for f in FAMILIES.values() if kind in (f.classifier, f.regressor)]
        return (
            Candidate(ours[0].title, model, ours[0].view)
            if ours
            else Candidate(kind, model, "numbers")
        )
    name, _, arguments = model.partition(":")
    if name not in FAMILIES:
        raise InputError(f"There is no model called {name!r}. {suggest(name, FAMILIES)}")
    family = FAMILIES[name]
    estimator_class = family.estimator_class(classifying)
    if estimator_class is None:
        raise InputError(f"The model {name} cannot predict {needed}. Choose another.")
    estimator = estimator_class()
    known = estimator.get_params()
    for argument, value in _parse_arguments(arguments).items():
        if argument not in known:
            raise InputError(f"{name} has no argument {argument!r}. {suggest(argument, known)}")
        estimator.set_params(**{argument: value})
    return Candidate(family.title, estimator, family.view, is_baseline)


def _parse_arguments(text: str) -> dict[str, Any]:
    """Python literals, where a bare word is text. Nothing is run."""
    try:
        match ast.parse(f"model({text})", mode="eval").body:
            case ast.Call(func=ast.Name(), args=[], keywords=keywords):
                return {
                    str(keyword.arg): keyword.value.id
                    if isinstance(keyword.value, ast.Name)
                    else ast.literal_eval(keyword.value)
                    for keyword in keywords
                }
    except (SyntaxError, ValueError):
        pass
    raise InputError(
        f"Cannot read the model arguments {text!r}. "
        'Write them as in "net:penalty=lasso,hidden_layer_sizes=(8,4)".'
    )
