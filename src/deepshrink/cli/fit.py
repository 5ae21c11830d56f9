"""`deepshrink fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from deepshrink.catalog import DEFAULT_MODEL, FAMILIES
from deepshrink.cli.options import AS_FOUND, Reading, Several, Task, tell, without_collecting
from deepshrink.errors import InputError

if TYPE_CHECKING:
    from deepshrink.io.table import Table

_MODELS_HELP = (
    f"Any of {', '.join(FAMILIES)}; by default {DEFAULT_MODEL}. "
    'A variant has a label and arguments, as in "sparse=net:penalty=lasso".'
)
ROW_ORDER = "row"


def fit(
    table: Path,
    /,
    *,
    target: str,
    out: Path,
    group: str | None = None,
    time: str | None = None,
    lags: int = 0,
    covariates: Several = (),
    exclude: Several = (),
    models: Annotated[Several, Parameter(help=_MODELS_HELP)] = (DEFAULT_MODEL,),
    task: Task | None = None,
    positive: str | None = None,
    kind: Literal["counts", "proportions", "other"] | None = None,
    zeros: Literal["czm", "gbm", "sq", "bl"] | None = None,
    split: Literal["kfold", "holdout", "leave-one-group-out", "forward"] | None = None,
    folds: int = 5,
    repeats: int | None = None,
    test_size: float = 0.3,
    permutations: int = 999,
    top_features: int | None = None,
    seed: int = 0,
    jobs: int = -1,
    scheduler: str | None = None,
    device: str = "cpu",
    overwrite: bool = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Test how well a table predicts an outcome; write a report and a model.

    Parameters
    ----------
    table
        The file of samples and features.
    target
        The column to predict.
    out
        The folder for the results. A stopped run goes on from where it was.
    group
        The column of subjects, families or batches, which are never split; or "none".
    time
        The column of sampling times, or "row" for the file's order. Models are tested on later
        samples. It is not a survival time.
    lags
        With --time, predict each row from this many rows before it.
    covariates
        Columns such as age and batch. The report says whether the features add to them.
    exclude
        Columns that are not features.
    task
        Overrides the guess from the outcome's values.
    positive
        The positive one of two classes.
    kind
        Overrides the guess from the table's values.
    zeros
        Replace zero counts by this method, instead of adding a pseudo-count.
    split
        How samples are held out: kfold by default, and forward with --time.
    folds
        The number of folds.
    repeats
        3 for kfold (1 from 2,000 samples on), and 30 for holdout.
    test_size
        The share of samples that holdout tests on.
    permutations
        How often the outcome is shuffled to test for a signal; 0 for no test.
    top_features
        Use only this many features, chosen anew in each training fold.
    seed
        The same seed gives the same results.
    jobs
        How many cores to use; -1 is all that the memory has room for.
    scheduler
        The address of a Dask scheduler, whose workers then do the fitting.
    device
        Such as cuda, to fit the nets on a GPU.
    overwrite
        Replace another study's results in the folder.
    """
    group_column = None if group == "none" else group
    time_column = None if time == ROW_ORDER else time
    asked = [name for name in (group_column, time_column, *covariates, *exclude) if name]
    with without_collecting():
        from deepshrink.cli.design import ask_about_subjects, refuse_survival_time
        from deepshrink.devices import check_device

        refuse_survival_time(time_column or "")
        if scheduler is None:
            check_device(device)
        data = reading.read(table, target=target, columns=asked)
        tell(*data.notes)
        outcome = data.column(target)
        if group is None:
            ask_about_subjects(data, target, [name for name in (time_column, *covariates) if name])

        # Only now, so that a mistyped name does not wait for scikit-learn.
        from deepshrink.report import words
        from deepshrink.report.study import OUTPUT_FILES, run_study

    reading.protect([table], "--out", *(out / name for name in OUTPUT_FILES))
    times: Any = data.column(time_column) if time_column else None
    study = run_study(
        data.features, outcome, data.column(group_column) if group_column else None,
        time=range(len(data.features)) if time == ROW_ORDER else times,
        covariates=_covariates(data, covariates, outcome.name), annotations=data.annotations,
        notes=data.notes, out=out, overwrite=overwrite,
        models=models, task=task, positive=positive, kind=kind, zeros=zeros, split=split,
        n_folds=folds, n_repeats=repeats, test_size=test_size, n_lags=lags,
        n_permutations=permutations, top_features=top_features, random_state=seed, n_jobs=jobs,
        device=device, scheduler=scheduler,
    )  # fmt: skip
    tell(*study.notes[len(data.notes) :], " ".join(words.data_sentences(study)))
    tell(*(f"{fault.model} failed on {fault.where}: {fault.message}" for fault in study.failures))
    tell("", words.verdict(study), words.saved_sentence(study))
    tell(*(words.covariate_sentences(study) if study.covariates else ()))
    tell(f"Report: {out / 'report.html'}")


def _covariates(data: "Table", names: tuple[str, ...], target: str) -> Any:
    from deepshrink.io.table import Table

    if not names:
        return None
    covariates = Table(data.features.iloc[:, :0], data.metadata).including(names).features
    if target in covariates:
        raise InputError(f"{target!r} is the outcome. Take it out of --covariates.")
    return covariates
