"""`deepshrink inspect` and `deepshrink describe`, which fit nothing."""

from pathlib import Path
from typing import Literal

from deepshrink.cli.options import (
    AS_FOUND,
    Reading,
    Several,
    Task,
    deliver,
    tell,
    without_collecting,
)


@without_collecting()
def inspect(
    table: Path,
    /,
    *,
    target: str | None = None,
    task: Task | None = None,
    positive: str | None = None,
    reading: Reading = AS_FOUND,
) -> None:
    """Show what is read from a table, and how.

    Parameters
    ----------
    table
        The file of samples and features.
    target
        The column to predict.
    task
        Overrides the guess from the outcome's values.
    positive
        The positive one of two classes.
    """
    from deepshrink.io.outcome import read_outcome
    from deepshrink.io.overview import overview

    data = reading.read(table, target=target)
    outcome = read_outcome(data.column(target), task, positive) if target else None
    deliver(overview(data, outcome).rstrip("\n") + "\n", None)


@without_collecting()
def describe(
    table: Path,
    /,
    *,
    target: str | None = None,
    format: Literal["text", "html", "latex", "csv"] = "text",
    spread: Literal["min-max", "Q1-Q3"] = "min-max",
    percentages: Literal["column", "row", "total"] = "column",
    digits: tuple[int, int] = (2, 1),
    categorical: Several = (),
    exclude: Several = (),
    out: Path | None = None,
    reading: Reading = AS_FOUND,
) -> None:
    """Summarise each feature by class, as a paper's first table does.

    Parameters
    ----------
    table
        The file of samples and features.
    target
        The column of classes.
    format
        How to write the summary.
    spread
        The range given beside each median.
    percentages
        Percent of the class, of the level, or of all samples.
    digits
        Decimals of the numbers, and of the percentages.
    categorical
        Numeric columns whose values are codes.
    exclude
        Columns to leave out.
    out
        The file to write; by default, standard output.
    """
    import pandas as pd

    from deepshrink.io.outcome import read_outcome
    from deepshrink.study.describe import describe as summarise

    reading.protect([table], "--out", out)
    data = reading.read(table, target=target, columns=exclude).including(categorical)
    tell(*data.notes)
    features, y = data.features, None
    if target:
        outcome = read_outcome(data.column(target))
        tell(*outcome.notes)
        features = features[outcome.known]
        y = pd.Categorical.from_codes(outcome.y, outcome.classes) if outcome.classes else outcome.y
    summary = summarise(
        features, y, spread=spread, percentages=percentages, digits=digits, categorical=categorical
    )
    deliver(summary.render(format).rstrip("\n") + "\n", out)
