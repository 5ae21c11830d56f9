"""`run_study`, and the result that can write and show itself."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from deepshrink.errors import InputError
from deepshrink.io.csv_output import csv_text
from deepshrink.io.files import make_folder, write_together
from deepshrink.io.model_file import save
from deepshrink.report.page import render_page
from deepshrink.report.words import verdict
from deepshrink.study.checkpoints import Checkpoints, fingerprint
from deepshrink.study.cluster import run_on_cluster
from deepshrink.study.cohort import gather
from deepshrink.study.evaluate import evaluate
from deepshrink.study.plan import make_plan
from deepshrink.study.progress import Ledger
from deepshrink.study.result import Result
from deepshrink.study.series_model import as_series
from deepshrink.study.settings import Settings
from deepshrink.study.workers import run_here

OUTPUT_FILES = (
    "report.html",
    "summary.json",
    "predictions.csv",
    "features.csv",
    "model.deepshrink",
)


class Study(Result):
    """What `run_study` returns.

    Attributes
    ----------
    scores : dict
        `scores[model][metric]` has `mean`, `low` and `high`.
    permutation
        Has `p_value` and `smallest_p`.
    predictions, features : DataFrame
    model
        Preprocessing and the best named model, refitted on all samples.
    notes : list of str
        What was left out or decided on the way.

    Examples
    --------
    >>> from deepshrink import simulate_microbiome
    >>> data = simulate_microbiome(20, 30, effect=3)
    >>> study = run_study(data.counts, data.outcome, models=["linear"], n_repeats=1, n_jobs=1)
    >>> study.permutation.p_value, study.features["feature"][0] in data.planted
    (0.001, True)
    """

    def write(self, folder: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the five output files. Another study's are replaced only with `overwrite`."""
        if not overwrite:
            _refuse_other_results(Path(folder), self.fingerprint)
        make_folder(Path(folder))
        stable = self.features["stable"].map({True: "true", False: "false"})
        writers = [
            _writing(render_page(self)),
            _writing(json.dumps(self.summary(), indent=2, ensure_ascii=False) + "\n"),
            _writing(csv_text(self.predictions)),
            _writing(csv_text(self.features.assign(stable=stable))),
            lambda path: save(self.model, path),
        ]
        paths = (Path(folder, name) for name in OUTPUT_FILES)
        write_together(dict(zip(paths, writers, strict=True)))

    def __repr__(self) -> str:
        return verdict(self)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 80vh; border: 0"
        return f'<iframe srcdoc="{escape(render_page(self))}" style="{style}"></iframe>'


def run_study(
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    time: Any = None,
    covariates: Any = None,
    models: Sequence[str] | Mapping[str, Any] = Settings.models,
    task: str | None = None,
    positive: str | None = None,
    kind: str | None = None,
    zeros: str | None = None,
    split: str | None = None,
    n_folds: int = Settings.n_folds,
    n_repeats: int | None = None,
    test_size: float = Settings.test_size,
    n_lags: int = Settings.n_lags,
    n_permutations: int = Settings.n_permutations,
    top_features: int | None = None,
    random_state: int = Settings.random_state,
    n_jobs: int = Settings.n_jobs,
    device: str = Settings.device,
    scheduler: Any = None,
    progress: bool = Settings.progress,
    annotations: pd.DataFrame | None = None,
    notes: Sequence[str] = (),
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Study:
    """Cross-validate models on a raw table, as `deepshrink fit` does.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix
        Samples by features. Missing values, text and constant columns are handled in each fold.
    y : sequence
        Classes or numbers. Samples without one are left out, and named in `notes`.
    groups : sequence, optional
        Samples of one group (subject, family, batch) are never on both sides of a split.
    time : sequence, optional
        Numbers or dates. Models are then tested only on samples later than their own.
    covariates : DataFrame, or names of X's columns, optional
        Such as age and batch. The study then says whether the features add to them.
    models : list of str, or dict of name to estimator
        Such as `["net", "sparse=net:penalty=lasso"]`. `linear` and `dummy` always run.
    task : {"classification", "regression"}, optional
    positive : str, optional
        The positive one of two classes.
    kind : {"counts", "proportions", "other"}, optional
    zeros : {"czm", "gbm", "sq", "bl"}, optional
        Replace zeros by this method, instead of adding a pseudo-count.
    split : {"kfold", "holdout", "leave-one-group-out", "forward"}, optional
    n_folds : int
    n_repeats : int, optional
        3 by default; 1 from 2,000 samples on, and 30 for "holdout".
    test_size : float
        The share of samples that "holdout" tests on.
    n_lags : int
        With `time`, predict each row from this many rows before it.
    n_permutations : int
        How often the outcome is shuffled to test for a signal; 0 switches the test off.
    top_features : int, optional
        Use only this many features, chosen anew in each training fold.
    random_state : int
    n_jobs : int
        The cores to use; -1 is all that the memory has room for. It changes no result.
    device : str
        Such as "cuda", for every model that has a `device` argument.
    scheduler : str, or a Dask client or cluster, optional
        Run the fits on this cluster's workers, with the same results.
    progress : bool
        Draw a bar in a terminal or a notebook.
    annotations : DataFrame, optional
        Labels for the features, such as lineages, indexed by feature name.
    notes : list of str
        Shown in the report before the study's own.
    out : path, optional
        A folder to write the results to. The same call resumes there after an interruption.
    overwrite : bool
        Replace another study's results in `out`.

    Returns
    -------
    Study

    Examples
    --------
    >>> from deepshrink import simulate_microbiome
    >>> data = simulate_microbiome(40, 60, effect=2)
    >>> study = run_study(data.counts, data.outcome, data.subjects, models=["linear"], n_repeats=1)
    >>> study.scores["linear"]["auc"].low > 0.5
    True
    """
    given = locals()
    chosen = Settings(**{field.name: given[field.name] for field in fields(Settings)})
    plan = make_plan(gather(X, y, groups, time, chosen, covariates), chosen)
    if scheduler is None:
        plan.check_devices()
    key, checkpoints = fingerprint(plan), None
    if out is not None:
        if not overwrite:
            _refuse_other_results(Path(out), key)
        make_folder(Path(out))
        # Another library's estimator may change without its arguments showing it.
        if plan.is_ours:
            checkpoints = Checkpoints(Path(out), key)
    ledger = Ledger(plan, checkpoints)
    with threadpool_limits(1):  # so that the number of cores changes no last digit
        with ledger.bar:
            if ledger.waiting and scheduler is None:
                run_here(plan, ledger)
            elif ledger.waiting:
                run_on_cluster(plan, ledger, scheduler)
        result = evaluate(plan, ledger.results, annotations)
    model = (
        as_series(result.model, X, groups, time, chosen.n_lags) if chosen.n_lags else result.model
    )
    result = replace(result, model=model, notes=[*notes, *result.notes], fingerprint=key)
    study = Study(**vars(result))
    if out is not None:
        study.write(out, overwrite)
    if checkpoints:
        checkpoints.remove()
    return study


def _writing(text: str) -> Callable[[Path], object]:
    return lambda path: path.write_bytes(text.encode())


def _refuse_other_results(folder: Path, key: str) -> None:
    """The same study again would write the same files, so it may."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if json.loads((folder / "summary.json").read_bytes())["fingerprint"] == key:
            return
    if any(os.path.lexists(folder / name) for name in OUTPUT_FILES):
        raise InputError(
            f"{folder} already holds results, of other data, settings or versions. "
            "Choose another --out, or add --overwrite."
        )
