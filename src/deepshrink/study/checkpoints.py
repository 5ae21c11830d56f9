"""Finished tasks on disk, in the format of model files, so that a stopped study can go on."""

import hashlib
import shutil
from contextlib import suppress
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from deepshrink.errors import InputError
from deepshrink.io.files import make_folder
from deepshrink.io.model_file import load, save
from deepshrink.study.environment import source_digest, versions
from deepshrink.study.plan import Plan

_FOLDER = "checkpoints"


def fingerprint(plan: Plan) -> str:
    """Differs with the data, any setting that moves a result, the libraries and our own code."""
    digest = hashlib.sha256()
    settings = replace(plan.settings, models=(), n_jobs=1, progress=False)
    cohort = replace(plan.cohort, notes=[])
    _feed(digest, [cohort, settings, plan.candidates, plan.repeats, versions(), source_digest()])
    return digest.hexdigest()[:24]


def _feed(digest: Any, value: Any) -> None:
    digest.update(type(value).__qualname__.encode())
    if sparse.issparse(value):
        _feed(digest, [value.shape, value.indptr, value.indices, value.data])
    elif isinstance(value, np.ndarray) and value.dtype == object:
        digest.update(repr(value.tolist()).encode())
    elif isinstance(value, np.ndarray):
        by_column = value.flags.f_contiguous  # hashed where it lies, as a copy may not fit
        digest.update(repr((value.shape, value.dtype.str, by_column)).encode())
        lines = np.atleast_1d(value.T if by_column else value)
        for part in [lines] if lines.flags.c_contiguous else lines:
            digest.update(np.ascontiguousarray(part).data)
    elif isinstance(value, BaseEstimator):
        _feed(digest, value.get_params(deep=False))
    elif is_dataclass(value) or isinstance(value, dict):
        _feed(digest, list((value if isinstance(value, dict) else vars(value)).items()))
    elif isinstance(value, list | tuple):
        digest.update(str(len(value)).encode())
        for item in value:
            _feed(digest, item)
    else:
        digest.update(repr(value).encode())


class Checkpoints:
    """One study's, under `out`. Another study's lie in another folder, and are never read."""

    def __init__(self, out: Path, key: str) -> None:
        self.folder = out / _FOLDER / key

    def finished(self, names: list[str]) -> dict[str, Any]:
        results = {}
        for name in names:
            with suppress(InputError):  # absent or damaged, so done again
                results[name] = load(self.folder / name)
        return results

    def keep(self, name: str, result: Any) -> Any:
        """Returns the result as read back, so that a resumed run cannot differ in a last digit."""
        make_folder(self.folder)
        try:
            save(result, self.folder / name)
        except InputError as error:
            if isinstance(error.__cause__, OSError):
                raise
            return result  # it holds another library's estimator
        return load(self.folder / name)

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):
            self.folder.parent.rmdir()
