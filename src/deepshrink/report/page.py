"""The report: one HTML file that needs no network."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from plotly.offline import get_plotlyjs

from deepshrink.io.csv_output import csv_text
from deepshrink.panels import Grid, Listing, Panel
from deepshrink.report import figures, tables, words
from deepshrink.report.figures.plotting import Figure, NoSuchFigure, plain, rounded, thinned
from deepshrink.report.methods import methods_paragraph, references
from deepshrink.report.tables import Table
from deepshrink.study.result import Result

_MOST_ROWS_TO_DOWNLOAD = 5000
_MOST_LETTERS_LISTED = 100_000
_MOST_NOTES = 40
_DOUBTS = {
    "found": "",
    "unclear": "The signal is in doubt, so take this ranking with care.",
    "none": "No signal was shown, so this ranking may be noise.",
}

Item = Figure | Table | Listing


@dataclass(frozen=True)
class Section:
    link: str  # its name in the list of contents
    title: str
    paragraphs: list[str]
    items: list[Item]
    notes: list[str] = field(default_factory=list)


def render_page(result: Result) -> str:
    methods = methods_paragraph(result)
    return _template().render(
        outcome=result.outcome_name,
        verdict=words.judge(result),
        key_figures=_key_figures(result),
        sections=[part for part in _sections(result) if part.items or part.paragraphs],
        methods=methods,
        references=references(methods),
        plotly=get_plotlyjs(),
    )


@cache
def _template() -> Template:
    loader = PackageLoader("deepshrink.report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"payload": _payload}
    return environment.get_template("report.html")


def _key_figures(result: Result) -> list[tuple[str, str, str]]:
    """Each has a name, a value and a note."""
    metric, found = words.main_metric(result), []
    if score := result.scores[result.headline].get(metric):
        note = f"95% interval {words.bounds(score, metric, words.CHANCE[metric])}"
        found.append((words.METRIC_NAMES[metric], words.on_scale(score.mean, metric), note))
    if test := result.permutation:
        note = words.counted(test.n_permutations, "shuffle")
        found.append(("Permutation test", f"p = {words.p_text(test.p_value)}", note))
    n_stable = int(result.features["stable"].sum())
    found.append(("Stable features", f"{n_stable:,}", f"of {result.n_features:,}"))
    groups = f"in {result.n_groups:,} groups" if result.n_groups else ""
    return [*found, ("Samples", f"{result.n_samples:,}", groups)]


def _sections(result: Result) -> list[Section]:
    def items(*makers: Callable[[Result], Item | None]) -> list[Item]:
        return [item for make in makers if (item := _if_possible(make, result))]

    doubt = _DOUBTS[words.judge(result).signal]
    saved = f"{words.saved_sentence(result)} {words.ties_sentence(result)}"
    scatters = items(figures.scatter, figures.scatter_3d)
    mapped = (
        "Principal components (PC) show the largest differences between samples, whatever the "
        "outcome. The features on offer were picked for their link with the outcome, so they "
        "separate these samples better than they would new ones."
    )
    return [
        Section(
            "Data", "What was read", [" ".join(words.data_sentences(result))],
            items(tables.description), _notes(result),
        ),
        Section(
            "Models", "How well does it predict?",
            [words.design_sentence(result), saved],
            items(tables.models, figures.models),
        ),
        Section(
            "Signal", "Could it be chance?", words.permutation_sentences(result),
            items(figures.permutations),
        ),
        Section(
            "Covariates", "Is it more than the covariates?", words.covariate_sentences(result),
            items(tables.covariates, figures.covariates),
        ),
        Section(
            "Groups", "Does it travel between groups?", [], items(tables.groups, figures.groups)
        ),
        Section(
            "Errors", "Where is it right, and where wrong?", [words.coverage_sentence(result)],
            items(
                figures.roc, figures.precision_recall, figures.calibration, figures.confusion,
                tables.confusion, figures.predicted, figures.residuals, figures.intervals,
            ),
        ),
        Section("Samples", "How do the samples lie?", [mapped] if scatters else [], scatters),
        Section(
            "Features", "Which features carry it?", [f"{words.stable_sentence(result)} {doubt}"],
            items(figures.importance, figures.stability, tables.features, figures.top_k),
        ),
        *(
            Section(name, f"Inside {name}: {result.titles[name]}", [], _panel_items(panels))
            for name, panels in result.panels.items()
        ),
    ]  # fmt: skip


def _if_possible(make: Callable[[Result], Item | None], result: Result) -> Item | None:
    try:
        item = make(result)
    except NoSuchFigure:
        return None
    return None if isinstance(item, Table) and not item.rows else item


def _notes(result: Result) -> list[str]:
    notes = result.notes + [
        f"{failure.model} failed on {failure.where}: {failure.message}"
        for failure in result.failures
    ]
    if len(notes) > _MOST_NOTES:
        return [*notes[:_MOST_NOTES], f"And {len(notes) - _MOST_NOTES:,} more."]
    return notes


def _panel_items(panels: list[Panel]) -> list[Item]:
    """Those of half the page's width come first, so that they pair up."""
    items: list[Item] = []
    for panel in panels:
        if isinstance(panel, Listing):
            cut = "\n…" * (len(panel.text) > _MOST_LETTERS_LISTED)
            items.append(
                Listing(panel.title, panel.caption, panel.text[:_MOST_LETTERS_LISTED] + cut)
            )
        elif isinstance(panel, Grid):
            items += [tables.from_grid(panel)] * bool(len(panel.data))
        elif len(panel.data if hasattr(panel, "data") else panel.nodes):
            items.append(figures.drawn(panel))
    return sorted(items, key=lambda item: isinstance(item, Listing) or item.wide)


def _payload(item: Figure | Table) -> dict[str, Any]:
    """What the page's script needs to draw an item and to offer its table."""
    rows = thinned(item.data, _MOST_ROWS_TO_DOWNLOAD)
    part = f" ({len(rows):,} of {len(item.data):,} rows)" * (len(rows) < len(item.data))
    payload = {"title": item.title, "csv": csv_text(_rounded(rows)), "csvLabel": f"CSV{part}"}
    if isinstance(item, Figure):
        drawing = {"traces": item.traces, "layout": item.layout, "choices": item.choices}
        payload |= plain(drawing | {"widths": item.widths})
    return payload


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    table = table.copy()
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind == "f":
            table.isetitem(position, rounded(table.iloc[:, position]))
    return table
