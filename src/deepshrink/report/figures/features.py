"""Figures of the features."""

import pandas as pd

from deepshrink.report import words
from deepshrink.report.figures import plotting as draw
from deepshrink.report.figures.plotting import Figure, Spec, needed
from deepshrink.study.result import Result

_TOP = 15


def importance(study: Result, n_features: int = _TOP) -> Figure:
    """The features that the saved model leans on most, coloured by their direction."""
    top = study.features.head(n_features)
    top = needed(top[top["importance"] > 0], "importances", "a model that uses some feature")
    colours = _direction_colours(study)
    directions = top["direction"].where(top["direction"].isin(colours), "other")
    traces = [
        _bars(rows, "importance", name, colours.get(name, draw.GREY))
        for name, rows in top.groupby(directions)
    ]
    x_axis = draw.axis("Share of importance", tickformat=".0%")
    layout = _bar_layout(top, x_axis, len(traces) if colours else 0)
    caption = "What the saved model leans on."
    caption += " Colour is each feature's own link with the outcome." * bool(colours)
    return Figure("Importance", caption, top, traces, layout)


def stability(study: Result, n_features: int = _TOP) -> Figure:
    """The features that were chosen in the most half-samples."""
    top = study.features.nlargest(n_features, "selection_frequency").reset_index(drop=True)
    top = needed(top[top["selection_frequency"] > 0], "chosen features", "features that vary")
    styles = {True: ("stable", draw.INK), False: ("not stable", "#b4bcc4")}
    traces = [
        _bars(rows, "selection_frequency", *styles[bool(stable)])
        for stable, rows in top.groupby("stable", sort=False)
    ]
    x_axis = draw.axis("Half-samples that chose it", tickformat=".0%", range=[0, 1.02])
    line = draw.guide([study.stability.threshold] * 2, None) | {"layer": "above"}
    layout = _bar_layout(top, x_axis, len(traces)) | {"shapes": [line]}
    caption = "A feature that reaches the dotted line is found again and again in other samples."
    return Figure("Stability", caption, top, traces, layout)


def top_k(study: Result) -> Figure:
    """The score of a linear model on the first few features, chosen inside each fold."""
    table = needed(study.top_k, "scores by number of features", "features to choose among")
    metric, sizes = table["metric"].iloc[0], table["n_features"]
    trace = {
        "x": sizes,
        "y": table["mean"],
        "error_y": draw.error_bars(table["mean"], table["low"], table["high"], thickness=1),
        "mode": "lines+markers",
        "hoverinfo": "x+y",
    }
    layout = draw.layout(
        draw.axis("Number of features", type="log", tickvals=sizes, tickformat=",d"),
        draw.axis(words.METRIC_NAMES[metric], hoverformat=".3f"),
        height=280,
        shapes=[draw.guide(None, [words.CHANCE[metric]] * 2)],
    )
    caption = (
        "A linear model on the first features that a lasso takes from the training samples, with "
        "95% intervals. Where the line levels off, a panel of that size is enough."
    )
    return Figure("How few are enough", caption, table, [trace], layout)


def _direction_colours(study: Result) -> dict[str, str]:
    if not study.class_counts:
        return {"rises with the outcome": draw.BLUE, "falls with the outcome": draw.VERMILION}
    if len(study.class_counts) > len(draw.COLOURS):
        return {}
    return {f"higher in {name}": code for name, code in draw.class_colours(study).items()}


def _bars(rows: pd.DataFrame, column: str, name: str, colour: str) -> Spec:
    return {
        "type": "bar",
        "orientation": "h",
        "x": rows[column],
        "y": rows.index,
        "width": 0.7,
        "name": draw.label(name),
        "marker": {"color": colour},
        "hovertext": rows["feature"].map(draw.as_text),
        "hoverinfo": "text+x",
    }


def _bar_layout(top: pd.DataFrame, x_axis: Spec, n_series: int) -> Spec:
    names = map(draw.known_as, top["feature"], top.get("annotation", [""] * len(top)))
    y_axis = draw.rows_axis(list(names), longest=30)
    return draw.layout(x_axis, y_axis, n_series, 110 + 20 * max(len(top), 3), barmode="overlay")
