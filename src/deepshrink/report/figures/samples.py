"""Scatter plots of the samples that mark wrong predictions: GMDH2's `cplot2d` and `cplot3d`."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.errors import InputError, suggest
from deepshrink.report.figures import plotting as draw
from deepshrink.report.figures.plotting import Figure, Spec, needed
from deepshrink.report.figures.predictions import is_wrong
from deepshrink.study.result import Result

_AXES = "xyz"
_SYMBOLS = ["circle", "square", "diamond"]  # for classes beyond the last colour
_CAMERA = {"eye": {"x": 1.5, "y": 1.5, "z": 0.6}, "center": {"x": 0, "y": 0, "z": -0.22}}
_NUMBER_WORDS = {2: "two", 3: "three"}


def scatter(study: Result, x: str | None = None, y: str | None = None) -> Figure:
    """The samples on two axes: "PC1", "PC2", "PC3", or any of the ten best numeric features."""
    return _scatter(study, [x, y])


def scatter_3d(
    study: Result, x: str | None = None, y: str | None = None, z: str | None = None
) -> Figure:
    """The samples on three axes, named as for `scatter`."""
    return _scatter(study, [x, y, z])


def _scatter(study: Result, asked: list[str | None]) -> Figure:
    coordinates, titles = _coordinates(study)
    names = _axis_names(list(coordinates.columns), asked)
    table = study.predictions.reset_index(drop=True)
    shown = draw.thinned(table)
    values = coordinates.loc[shown.index]
    in_3d = len(names) == len(_AXES)
    traces = _markers(study, shown, in_3d)
    for trace in traces:
        trace |= zip(_AXES, values[names].to_numpy()[trace["customdata"]].T, strict=False)
    traces += _legend(study, table, in_3d)
    axes = [draw.axis(titles[name]) for name in names]
    layout = draw.layout(axes[0], axes[1], len(study.class_counts) + 1, 400, dragmode="zoom")
    if in_3d:
        del layout["xaxis"], layout["yaxis"]
        layout |= {"scene": _scene(axes), "margin": {"l": 0, "r": 0, "t": 30, "b": 0}}
        layout["legend"]["itemsizing"] = "constant"
    if not study.class_counts:
        bar = {"thickness": 10, "outlinewidth": 0, "len": 0.8}
        heading = {"text": draw.label(study.outcome_name), "side": "right"}
        layout["coloraxis"] = {"colorscale": "Viridis", "colorbar": bar | {"title": heading}}
    choices = {
        "chosen": [coordinates.columns.get_loc(name) for name in names],
        "options": [
            {"name": draw.shortened(name), "title": draw.axis(titles[name])["title"]["text"]}
            | {"values": column}
            for name, column in values.items()
        ],
    }
    data = pd.concat([table[["sample", "observed", "predicted"]], coordinates], axis=1)
    caption = "Drag to turn." if in_3d else "Drag to zoom, and double-click to go back."
    caption = f"Colour is the observed outcome. {caption}{draw.thinning_note(shown, table)}"
    title = f"Samples in {_NUMBER_WORDS[len(names)]} dimensions"
    return Figure(title, caption, data, traces, layout, choices=choices)


def _coordinates(study: Result) -> tuple[pd.DataFrame, dict[str, str]]:
    """The components and the features, and the axis title of each."""
    places = needed(study.sample_map, "map of the samples", "numeric features")
    scale = "" if places.scale == "value" else " (log-ratio)"
    titles = {name: draw.shortened(name, 28) + scale for name in places.features.columns}
    shares = zip(places.components.columns, places.explained, strict=False)
    titles |= {name: f"{name} ({share:.0%} of variance)" for name, share in shares}
    parts = [part.reset_index(drop=True) for part in (places.components, places.features)]
    table = pd.concat(parts, axis=1).astype(float)
    return table.loc[:, ~table.columns.duplicated()], titles


def _axis_names(known: list[str], asked: list[str | None]) -> list[str]:
    for name in asked:
        if name is not None and name not in known:
            raise InputError(f"The samples cannot be plotted on {name!r}. {suggest(name, known)}")
    needed(known[len(asked) - 1 :], "such scatter plot", f"{len(asked)} numeric dimensions")
    spare = (name for name in known if name not in asked)
    return [next(spare) if name is None else name for name in asked]


def _markers(study: Result, shown: pd.DataFrame, in_3d: bool) -> list[Spec]:
    """Traces without coordinates. `customdata` holds their rows, for the page to swap axes by."""
    observed, wrong = shown["observed"].to_numpy(), is_wrong(shown)
    write = cache(draw.as_text) if study.class_counts else "{:.4g}".format
    text = np.array(
        [
            f"{draw.as_text(sample)}<br>observed {write(truth)}<br>predicted {write(guess)}"
            for sample, truth, guess in shown[["sample", "observed", "predicted"]].to_numpy()
        ],
        dtype=object,
    )
    parts = [(observed == name, code) for name, code in draw.class_colours(study).items()]
    traces = []
    for crossed in (False, True):
        for k, (members, colour) in enumerate(parts or [(np.ones_like(wrong), "")]):
            rows = np.flatnonzero(members & (wrong == crossed))
            paint = {"color": colour or observed[rows]}
            paint |= {} if colour else {"coloraxis": "coloraxis"}
            place = {"customdata": rows, "text": text[rows], "legendgroup": str(k)}
            if len(rows):
                traces.append(_trace(in_3d, crossed, k, **paint) | place | {"showlegend": False})
    return traces


def _legend(study: Result, table: pd.DataFrame, in_3d: bool) -> list[Spec]:
    """Entries with no points, so that a class is listed even if all its samples are crosses."""
    entries = [
        _trace(in_3d, False, k, color=colour)
        | {"name": draw.label(name, 24), "legendgroup": str(k)}
        for k, (name, colour) in enumerate(draw.class_colours(study).items())
    ]
    if is_wrong(table).any():
        name = "predicted wrongly" if study.class_counts else "outside its 90% interval"
        entries.append(_trace(in_3d, True, color=draw.INK) | {"name": name})
    return [entry | {axis: [None] for axis in _AXES[: 2 + in_3d]} for entry in entries]


def _trace(in_3d: bool, crossed: bool, series: int = 0, **paint: Any) -> Spec:
    # In 3-D a symbol is a letter, and many machines have no font with Plotly's "x".
    cross, sizes = ("cross", (4, 11)) if in_3d else ("x", (7, 10))
    symbol = cross if crossed else _SYMBOLS[series // len(draw.COLOURS) % len(_SYMBOLS)]
    marker = {"symbol": symbol, "size": sizes[crossed], "line": {"width": 0}}
    return {
        "type": "scatter3d" if in_3d else "scatter",
        "mode": "markers",
        "marker": marker | {"opacity": 1 if crossed else 0.7} | paint,
        "hoverinfo": "text",
    }


def _scene(axes: list[Spec]) -> Spec:
    scene: Spec = {"aspectmode": "cube", "camera": _CAMERA}
    for name, axis in zip(_AXES, axes, strict=True):
        title = {"text": axis["title"]["text"], "font": {"size": 11}}
        look = {"gridcolor": "#ccd2d8", "zeroline": False, "tickfont": {"size": 10}, "nticks": 5}
        scene[f"{name}axis"] = look | {"title": title}
    return scene | {"dragmode": "turntable"}
