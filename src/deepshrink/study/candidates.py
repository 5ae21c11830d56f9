"""From the model names that a user gives to estimators that a study can fit."""

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from deepshrink.catalog import FAMILIES, View
from deepshrink.errors import InputError, suggest
from deepshrink.study.settings import Settings

# A comma ends a model, unless it stands in brackets or leads to the next argument.
_BETWEEN_MODELS = re.compile(r",(?![^([{]*[)\]}])")
_ARGUMENT = re.compile(r"\s*\w+\s*=(?![\w-]+:)")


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

    @property
    def device(self) -> str:
        """Where its fits run. Another library's own setting is its own affair."""
        ours = type(self.estimator).__module__.startswith("deepshrink.")
        return getattr(self.estimator, "device", "cpu") if ours else "cpu"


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


def build_candidates(settings: Settings, classifying: bool) -> dict[str, Candidate]:
    """The named models, then the baselines that always run."""
    models, lagged = settings.models, bool(settings.n_lags)
    if isinstance(models, Mapping):
        named = dict(models)
    else:
        texts = models if isinstance(models, Iterable) and not isinstance(models, str) else [models]
        named = dict(_label(part) for text in texts for part in _split_at_commas(text))
    if not named:
        raise InputError("Name at least one model.")
    if not lagged and "last-value" in named.values():
        raise InputError("The model last-value needs --time and --lags.")
    baselines = ["linear", "dummy", *(["last-value"] if lagged else [])]
    for name in baselines:
        if named.get(name, name) != name:
            raise InputError(f"{name!r} is a baseline's name. Give your model another.")
    return {
        name: _candidate(named.get(name, name), classifying, name not in named, settings.device)
        for name in [*named, *baselines]
    }


def _split_at_commas(text: Any) -> list[str]:
    if not isinstance(text, str):
        raise InputError("Give estimators of your own by name, as in models={'mine': estimator}.")
    parts: list[str] = []
    for piece in filter(str.strip, _BETWEEN_MODELS.split(text)):
        if parts and ":" in parts[-1] and _ARGUMENT.match(piece):
            parts[-1] += f",{piece}"
        else:
            parts.append(piece.strip())
    return parts


def _label(text: str) -> tuple[str, str]:
    """The label of "sparse=net:penalty=lasso" is "sparse"; without one, it is all the text."""
    label, labelled, _ = text.partition(":")[0].partition("=")
    return (label, text.partition("=")[2]) if labelled else (text, text)


def _candidate(model: Any, classifying: bool, is_baseline: bool, device: str = "cpu") -> Candidate:
    needed = "classes" if classifying else "a numeric outcome"
    if not isinstance(model, str):
        kind = type(model).__name__
        if is_classifier(model) != classifying or (
            classifying and not hasattr(model, "predict_proba")
        ):
            raise InputError(f"{kind} cannot predict {needed}, with probabilities for classes.")
        ours = [f for f in FAMILIES.values() if kind in (f.classifier, f.regressor)]
        model = _on_device(clone(model), device)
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
    estimator = _on_device(estimator_class(), device)
    known = estimator.get_params()
    for argument, value in _parse_arguments(arguments).items():
        if argument not in known:
            raise InputError(f"{name} has no argument {argument!r}. {suggest(argument, known)}")
        estimator.set_params(**{argument: value})
    return Candidate(family.title, estimator, family.view, is_baseline)


def _on_device(estimator: Any, device: str) -> Any:
    if device != "cpu" and "device" in estimator.get_params(deep=False):
        estimator.set_params(device=device)
    return estimator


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
