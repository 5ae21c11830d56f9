"""Layered models that shrink themselves, for tables with few samples and very many features."""

from importlib import import_module
from typing import Any

from deepshrink.catalog import FAMILIES

__version__ = "0.1.0"

# Names load on first use, so that `deepshrink --help` does not wait for scikit-learn or numba.
_PUBLIC = {
    "CLR": "preprocessing.compositional",
    "InputError": "errors",
    "LagWindow": "preprocessing.lags",
    "Penalty": "solvers.penalties",
    "PrevalenceFilter": "preprocessing.compositional",
    "Splitter": "splits",
    "ZeroReplacer": "preprocessing.compositional",
    "confusion_statistics": "study.confusion",
    "describe": "study.describe",
    "load": "io.model_file",
    "read_table": "io.read",
    "run_study": "report.study",
    "save": "io.model_file",
    "simulate_behzadi": "simulate",
    "simulate_microbiome": "simulate",
    "ward_labels": "preprocessing.compositional",
} | {
    name: family.module
    for family in FAMILIES.values()
    for name in (family.classifier, family.regressor)
    if name and family.module != "baselines"
}

__all__ = sorted(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'deepshrink' has no attribute {name!r}")
    return getattr(import_module(f"deepshrink.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    return __all__
