"""A result's tables: the text of each cell, and the numbers behind it."""

import re
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.panels import Grid
from deepshrink.report import words
from deepshrink.report.figures.plotting import LINEAGE, known_as, shortened
from deepshrink.study.confusion import TITLES
from deepshrink.study.intervals import Estimate
from deepshrink.study.result import CHOICE, Result, Scores

_MOST_ROWS = 50
_DIGITS = 3
_TOP_FEATURES = 20
_MOST_NARROW_COLUMNS = 5
_LONGEST_NAME, _LONGEST_NOTE = 40, 56
_CONFUSION_FIGURES = [name for name in TITLES if name not in ("precision", "recall")]


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # in small print underneath


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    caption: str
    data: pd.DataFrame
    header: list[str]
    rows: list[list[Cell]]
    text_columns: tuple[int, ...] = (0,)  # set flush left, and free to wrap
    marked: int | None = None  # a row to stand out
    wide: bool = True


def models(result: Result) -> Table:
    rows, metrics = [], _metrics(result)
    for name, scores in result.scores.items():
        role = result.titles[name]
        if name in result.wins:
            role += f"; chosen in {result.wins[name]} of {sum(result.wins.values())} splits"
        rows.append([Cell(name, role), *(_score(scores.get(metric), metric) for metric in metrics)])
    header = ["Model", *(words.METRIC_NAMES[name] for name in metrics)]
    caption = f"Under each score is its 95% interval. {_metric_meanings(result)}"
    if result.members:
        caption += " A name with a slash is one member of that blend, scored alone."
    if result.differences:
        header.append(f"Against {result.model_name}")
        for name, row in zip(result.scores, rows, strict=True):
            row.append(_comparison(result, name))
        caption += " The last column is the difference in skill, with a paired interval."
    marked = list(result.scores).index(result.headline)
    return Table("Scores", caption, _long(result.scores), header, rows, marked=marked)


def covariates(result: Result) -> Table | None:
    if (comparison := result.covariates) is None:
        return None
    scores = {title: comparison.scores[key] for key, title in words.INPUTS.items()}
    scores["Gain from the features"] = comparison.gains
    metrics = [metric for metric in _metrics(result) if metric in comparison.gains]
    rows = [
        [Cell(name), *(_score(estimates.get(metric), metric) for metric in metrics)]
        for name, estimates in scores.items()
    ]
    header = ["Inputs", *(words.METRIC_NAMES[name] for name in metrics)]
    caption = "The gain is the third row less the first, with a paired 95% interval."
    title = "What the features add"
    return Table(title, caption, _long(scores), header, rows, marked=len(rows) - 1, wide=False)


def description(result: Result) -> Table | None:
    if result.description is None:
        return None
    table, best = result.description.table, result.features.head(_MOST_ROWS)
    known = dict(zip(best["feature"], best.get("annotation", ()), strict=False))
    rows = [
        [
            Cell(f"{variable}: {level}")
            if level
            else _name(known_as(variable, known.get(variable, ""))),
            *map(_summary, cells),
        ]
        for variable, level, *cells in table.head(_MOST_ROWS).to_numpy().tolist()
    ]
    by = "class" if result.class_counts else "quarter of the outcome"
    caption = (
        f"{result.description.note}{_cut_note(table)} The features are the model's best, so they "
        "differ more here than they would in new samples."
    )
    header = ["", *map(str, table.columns[2:])]
    return Table(f"The samples, by {by}", caption, table, header, rows, wide=len(header) > 3)


def confusion(result: Result) -> Table | None:
    if (statistics := result.confusion) is None:
        return None
    table = pd.DataFrame({"Value": statistics.figures})
    caption = "From the counts in the confusion matrix."
    if result.splitter.n_repeats > 1:
        caption += " Those are of each sample's mean prediction, so the scores above may differ."
    if statistics.positive is None:
        table = pd.concat([table.set_axis(["Overall"], axis=1), statistics.by_class.T], axis=1)
        caption += " Each class is taken against all others."
    shown = table.loc[_CONFUSION_FIGURES]
    rows = [
        [Cell(TITLES[name]), *(Cell(_blank_or(value, "{:z.2f}")) for value in values)]
        for name, values in zip(shown.index, shown.to_numpy().tolist(), strict=True)
    ]
    header = ["Statistic", *map(str, table.columns)]
    if statistics.positive is not None:  # one short column would leave the page empty beside it
        half = len(rows) // 2
        rows = [left + right for left, right in zip(rows[:half], rows[half:], strict=True)]
        header *= 2
        caption += f" The positive class is {statistics.positive}."
    data = table.rename(index=TITLES).reset_index(names="statistic", allow_duplicates=True)
    text_columns = (0,) if statistics.positive is None else (0, 2)
    return Table("Statistics of the confusion matrix", caption, data, header, rows, text_columns)


def groups(result: Result) -> Table | None:
    if (table := result.group_scores) is None:
        return None
    metrics = [name for name in _metrics(result) if name in table and table[name].notna().any()]
    rows = [
        [Cell(str(row["group"])), Cell(f"{row['n_samples']:,}")]
        + [Cell("" if pd.isna(row[name]) else words.on_scale(row[name], name)) for name in metrics]
        for row in table.head(_MOST_ROWS).to_dict("records")
    ]
    header = ["Group", "Samples", *(words.METRIC_NAMES[name] for name in metrics)]
    caption = "A score is blank where the group cannot give it, as when it has only one class."
    return Table("Scores by group", caption + _cut_note(table), table, header, rows)


def features(result: Result) -> Table:
    """The top features, and any stable one further down."""
    table = result.features
    top = (np.arange(len(table)) < _TOP_FEATURES) & (
        (table["importance"] > 0) | (table["selection_frequency"] > 0)
    )
    table = table[top | table["stable"]]
    held_out = "held_out_importance" in table and table["held_out_importance"].notna().any()
    partners = "partners" in table and (table["partners"] != "").any()
    rows = []
    for row in table.head(_MOST_ROWS).to_dict("records"):
        chosen = f"{row['selection_frequency']:.0%}"
        cells = [
            _name(str(row["feature"]), row.get("annotation", "")),
            Cell(row["direction"]),
            Cell(f"{row['importance']:.1%}"),
            *([Cell(_blank_or(row["held_out_importance"], "{:z.3f}"))] if held_out else []),
            Cell(chosen),
            Cell("yes" if row["stable"] else "no"),
        ]
        if partners:
            cells.append(
                Cell("", "\n".join(map(shortened, re.split(r"(?<=\d\)); ", row["partners"]))))
            )
        rows.append(cells)
    header = ["Feature", "Direction", "Importance", *["Skill lost if shuffled"] * int(held_out)]
    header += ["Chosen in half-samples", "Stable", *["Moves with"] * int(partners)]
    caption = f"All {words.counted(result.n_features, 'feature')} are in features.csv."
    if held_out:
        caption += (
            " Skill lost is measured on held-out samples; near zero, the model can do without."
        )
    if partners:
        caption += (
            " A feature that moves with another (correlation in brackets) may stand in for it."
        )
    return Table("Top features", caption, table, header, rows, (0, 1, 5 + int(held_out)))


def from_grid(grid: Grid) -> Table:
    shown = grid.data.head(_MOST_ROWS)
    columns = [_column_texts(column) for _, column in shown.items()]
    rows = [list(map(Cell, row)) for row in zip(*columns, strict=True)]
    text_columns = tuple(k for k, (_, column) in enumerate(shown.items()) if _is_text(column))
    header = [str(name) for name in shown.columns]
    caption, wide = grid.caption + _cut_note(grid.data), len(header) > _MOST_NARROW_COLUMNS
    return Table(grid.title, caption, grid.data, header, rows, text_columns, wide=wide)


def _metrics(result: Result) -> list[str]:
    repeated = {"multiclass": "sensitivity", "binary": "balanced_accuracy"}.get(result.task)
    scores = result.scores[result.headline]
    return [name for name in words.METRIC_NAMES if name in scores and name != repeated]


def _metric_meanings(result: Result) -> str:
    meanings = (
        "R² is the share of the outcome's variance that is predicted; errors are in its units."
    )
    if result.class_counts:
        meanings = (
            "AUC is the chance that a sample of a class is ranked above one that is not. The Brier "
            "score is the squared error of the probabilities; lower is better."
        )
    baseline = "last-value" if result.settings.n_lags else "dummy"
    return f"{meanings} Skill is the share of the squared error of {baseline} that a model removes."


def _score(estimate: Estimate | None, metric: str) -> Cell:
    if estimate is None:
        return Cell("")
    bounds = words.bounds(estimate, metric, words.CHANCE.get(metric))
    return Cell(words.on_scale(estimate.mean, metric), bounds)


def _comparison(result: Result, name: str) -> Cell:
    if name == result.model_name:
        return Cell("saved")
    if name == CHOICE or (difference := result.differences.get(name)) is None:
        return Cell("")
    word = "tie" if name in result.tied else "better" if difference.mean > 0 else "worse"
    return Cell(word, words.bounds(difference, "skill", 0.0))


def _long(scores: dict[str, Scores]) -> pd.DataFrame:
    return pd.DataFrame(
        {"model": name, "metric": metric, **asdict(estimate)}
        for name, estimates in scores.items()
        for metric, estimate in estimates.items()
    )


def _name(name: str, annotation: str = "") -> Cell:
    """A long lineage goes by its last rank, with those above it in small print."""
    if len(name) > _LONGEST_NAME and (ranks := LINEAGE.fullmatch(name)):
        name, annotation = ranks[2], annotation or ranks[1]
    return Cell(known_as(name, annotation), shortened(annotation, _LONGEST_NOTE))


def _summary(text: str) -> Cell:
    """The median and range go under the mean, which keeps the columns narrow."""
    mean, bracket, rest = text.partition(" (")
    return Cell(mean, f"({rest}") if bracket and "±" in mean else Cell(text.replace("( ", "("))


def _is_text(column: pd.Series) -> bool:
    as_numbers = pd.to_numeric(column.astype(str).str.replace(",", ""), errors="coerce")
    return bool(as_numbers.isna().mean() > 0.5) and column.dtype.kind != "f"


def _column_texts(column: pd.Series) -> list[str]:
    """Numbers of one column share their decimals, so that they line up."""
    if column.dtype.kind != "f":
        return [_text(value) for value in column]
    sizes = column[np.isfinite(column)].abs()
    largest = sizes.max() if sizes.any() else 1
    if not 1e-4 <= largest < 1e9:
        return [_blank_or(value, "{:.3g}") for value in column]
    most = max(_DIGITS - int(np.ceil(np.log10(largest))), 1 if largest < 1000 else 0)
    decimals = next((k for k in range(most) if (sizes.round(k) == sizes).all()), most)
    return [_blank_or(value, f"{{:z,.{decimals}f}}") for value in column]


def _text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return _blank_or(value, "{:,.0f}" if float(value) % 1 == 0 else "{:.4g}")
    return "" if value is None or value is pd.NA else str(value)


def _blank_or(value: Any, form: str) -> str:
    return "" if pd.isna(value) else form.format(value).replace("-", "−")


def _cut_note(table: pd.DataFrame) -> str:
    return f" The first {_MOST_ROWS} of {len(table):,} rows are shown." * (len(table) > _MOST_ROWS)
