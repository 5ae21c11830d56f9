"""The inside of a model file: a model's state as JSON values and numbered arrays, and back."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from deepshrink.errors import InputError
from deepshrink.io.model_archive import ARRAY_KINDS, Arrays, check_shape

# Takes one stored object's bare class name and state, and returns them as the next format has them.
Migration = Callable[[str, dict[str, Any]], tuple[str, dict[str, Any]]]

_NUMBERS = {np.dtype(code).name: np.dtype(code).type for code in "bhiqBHIQefd"}
_INTEGERS = range(-(2**63), 2**64)


def encode(value: Any, arrays: Arrays) -> Any:
    def each(items: Any) -> list[Any]:
        return [encode(item, arrays) for item in items]

    if value is None or isinstance(value, str):
        return value
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, np.number) and value.dtype.name in _NUMBERS:
        # Its type decides the precision of whatever it multiplies.
        return {"number": encode(value.item(), arrays), "type": value.dtype.name}
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, int) and int(value) in _INTEGERS:
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return {"objects": each(value.ravel()), "shape": value.shape}
    if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
        return {"array": arrays.number(value)}
    return _encode_object(value, arrays)


def _encode_object(value: Any, arrays: Arrays) -> dict[str, Any]:
    kind = type(value)
    name = f"{kind.__module__}.{kind.__name__}"
    if not _is_storable(kind):
        raise InputError(
            f"Cannot save a {name}: a model file holds only deepshrink's own classes, arrays and "
            "plain values. Replace it with one of those."
        )
    # Caches and scikit-learn's private attributes vary with use and version, so they stay out.
    if isinstance(value, BaseEstimator):
        state = value.get_params(deep=False)
        state |= {key: item for key, item in vars(value).items() if _is_fitted(kind, key)}
    else:
        state = {field.name: getattr(value, field.name) for field in fields(kind) if field.init}
    stored = {"class": name, "state": {key: encode(state[key], arrays) for key in sorted(state)}}
    output = getattr(value, "_sklearn_output_config", {}).get("transform")  # from set_output
    return stored | {"output": output} if output else stored


@dataclass
class Decoder:
    arrays: list[np.ndarray]
    migrations: Sequence[Migration]
    allowance: int  # the bytes left to check; countless objects could name one large array

    def __call__(self, value: Any) -> Any:
        match value:
            case str():
                return value
            case list():
                return [self(item) for item in value]
            case {"array": int(number)} if 0 <= number < len(self.arrays):
                return self.arrays[number]
            case {"class": str(name), "state": dict(state)}:
                instance = self._instance(name, {key: self(item) for key, item in state.items()})
                if "output" in value:
                    instance.set_output(transform=value["output"])
                return instance
            case {"tuple": list(items)}:
                return tuple(self(items))
            case {"dict": list(pairs)}:
                return dict(self(pairs))
            case {"objects": list(items), "shape": list(shape)}:
                check_shape([int(length) for length in shape], len(items))
                return np.fromiter(self(items), dtype=object).reshape(shape)
            case {"number": number, "type": name}:
                return _NUMBERS[name](float(self(number)) if "float" in name else int(number))
            case {"float": str(text)}:
                return float(text)
            case dict():
                raise ValueError("it has an entry of an unknown kind")
            case int() if value not in _INTEGERS:
                raise ValueError("it has an integer of more than 64 bits")
        return value

    def _instance(self, name: str, state: dict[str, Any]) -> Any:
        module, _, name = name.rpartition(".")
        for migrate in self.migrations:
            name, state = migrate(name, state)
        kind = _stored_class(module, name, state)
        fitted = {key: item for key, item in state.items() if _is_fitted(kind, key)}
        # The constructor refuses an unknown argument, and gives one added since its default.
        instance = kind(**{key: item for key, item in state.items() if key not in fitted})
        vars(instance).update(fitted)
        names = fitted.get("feature_names_in_")
        if names is not None and len(names) != fitted.get("n_features_in_", len(names)):
            raise ValueError("its number of features does not match their names")
        # Kernels check no bounds, so a class that feeds one checks its own arrays here.
        if hasattr(kind, "check_loaded"):
            self.allowance -= sum(v.nbytes for v in state.values() if isinstance(v, np.ndarray))
            if self.allowance < 0:
                raise ValueError("it repeats its arrays past the limit")
            instance.check_loaded()
        return instance


def _is_fitted(kind: type, name: str) -> bool:
    return issubclass(kind, BaseEstimator) and name.endswith("_") and not name.startswith("_")


def _is_storable(kind: Any) -> bool:
    is_ours = isinstance(kind, type) and kind.__module__.startswith("deepshrink.")
    return is_ours and (is_dataclass(kind) or issubclass(kind, BaseEstimator))


def _stored_class(module: str, name: str, keys: Iterable[str]) -> Any:
    """The class in that module; or, as classes move between releases, the only one like it."""
    if module.startswith("deepshrink.") and "__" not in f"{module}.{name}" and name.isidentifier():
        with suppress(ModuleNotFoundError):
            if _is_storable(kind := getattr(import_module(module), name, None)):
                return kind
        if len(kinds := classes_like(name, keys)) == 1:
            return kinds[0]
    raise ValueError(f"it asks for {module}.{name}")


def classes_like(name: str, keys: Iterable[str]) -> list[type]:
    """The estimators of this name, and the dataclasses of this name that have these fields."""
    # Searching the source spares importing every module.
    package, defines = Path(__file__).parents[1], re.compile(rf"\nclass {name}\b".encode())
    paths = (path for path in sorted(package.rglob("*.py")) if defines.search(path.read_bytes()))
    modules = (".".join(path.relative_to(package.parent).with_suffix("").parts) for path in paths)
    kinds = (getattr(import_module(m.removesuffix(".__init__")), name, None) for m in modules)
    return [
        kind
        for kind in kinds
        if kind and _is_storable(kind)
        if not is_dataclass(kind) or {field.name for field in fields(kind)}.issuperset(keys)
    ]
