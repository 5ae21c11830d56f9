"""What all figures share: their type, their look, and the escaping of a user's text.

Figures are written as Plotly's JSON, which spares a report the time that Plotly's classes take to
load and to check each property.
"""

import re
from dataclasses import dataclass, field
from html import escape
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from deepshrink.errors import InputError
from deepshrink.study.result import Result

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
BLUE, VERMILION = COLOURS[:2]
INK, GREY, PALE = "#1d2733", "#7b8590", "#e6e9ec"
FONT = "Helvetica, Arial, sans-serif"  # an exported figure looks the same in any editor
MOST_POINTS = 3000
# The ranks above, and a last name that is long enough to say something.
LINEAGE = re.compile(r"([^|;]*[|;].*)[|;]\s*(.{8,})")
_CODE = re.compile(r"[\da-f]{32,}|[ACGTN]{32,}|(?i:z?otu|asv|ens[a-z]+|ilmn|cg)?_?[\d.]+|\w+_at")
_KINGDOMS = ("Bacteria", "Archaea", "Eukaryota", "Fungi", "Viruses")
_DASHES = ["solid", "dash", "dot", "dashdot"]
_LONGEST_LABEL = 34
_MOST_IN_A_ROW = 3  # of a legend

Spec = dict[str, Any]


class NoSuchFigure(InputError):
    """The study has nothing to draw this figure from."""


@dataclass(frozen=True, eq=False)
class Figure:
    """A figure and the table that it was drawn from. It shows itself in a notebook.

    Attributes
    ----------
    title, caption : str
    data : DataFrame
    plot : plotly.graph_objects.Figure
        A fresh copy, to restyle or save.
    """

    title: str
    caption: str
    data: pd.DataFrame = field(repr=False)
    traces: list[Spec] = field(repr=False)
    layout: Spec = field(repr=False)
    wide: bool = field(default=False, repr=False)  # whether it takes the page's whole width
    widths: tuple[int, int] | None = field(default=None, repr=False)  # least and most pixels
    choices: Spec | None = field(default=None, repr=False)  # what a reader may put on the axes

    @property
    def plot(self) -> Any:
        import plotly.graph_objects as go

        layout = {"template": "none", **self.layout}
        return go.Figure(plain(self.traces), plain(layout))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """Jupyter and VS Code draw the first with no network; the second serves the others."""
        return {
            "application/vnd.plotly.v1+json": plain({"data": self.traces, "layout": self.layout}),
            "text/html": self.plot.to_html(full_html=False, include_plotlyjs="cdn"),
        }


def needed(part: Any, what: str, when: str) -> Any:
    """A part of a result that a figure cannot do without."""
    if part is None or (hasattr(part, "__len__") and not len(part)):
        raise NoSuchFigure(f"This study has no {what}. That needs {when}.")
    return part


def plain(value: Any) -> Any:
    """Nested arrays as JSON's own types, to seven digits, with None for what is not finite."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | pd.Series) and value.ndim == 1 and value.dtype == float:
        return [number if isfinite(number) else None for number in rounded(value).tolist()]
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(rounded(value)) if isfinite(value) else None
    return None if value is pd.NA else value


def rounded(values: Any) -> np.ndarray:
    """To seven significant digits. Whole powers of ten are exact, so the results print short."""
    values = np.asarray(values, dtype=float)
    with np.errstate(all="ignore"):
        places = np.nan_to_num(6 - np.floor(np.log10(np.abs(values)))).clip(-300, 300)
        up, down = 10 ** places.clip(min=0), 10 ** (-places).clip(min=0)
        return np.asarray(np.round(values * up / down) / up * down)


def as_text(value: Any) -> str:
    """Plotly reads tags in labels, and a notebook reads dollars as LaTeX."""
    return escape(str(value), quote=False).replace("$", "&#36;")


def shortened(name: Any, longest: int = _LONGEST_LABEL) -> str:
    """A lineage keeps its last ranks, and any other name both its ends."""
    text, head = str(name), longest // 3
    if len(text) <= longest:
        return text
    if LINEAGE.fullmatch(text):
        tail = text[1 - longest :]
        return "…" + re.sub(r"^[^|;]*[|;](?=.{8})", "", tail)
    return f"{text[:head]}…{text[head + 1 - longest :]}"


def known_as(name: str, annotation: str) -> str:
    """A code, such as a sequence's hash or an Ensembl id, goes by its taxon or its gene's name."""
    parts = (part.strip() for part in re.split("[;|]", annotation))
    named = [part for part in parts if re.match(r"(?!chr\w\w?$).*([^\W\d_]{2}|[A-Z]\d)", part)]
    if not named or not _CODE.fullmatch(name):
        return name
    ranks = [part for part in named if re.match(r"(?!s__)(\w|D_\d)__", part)]
    word = ranks[-1].partition("__")[2] if ranks else named[-1 if named[0] in _KINGDOMS else 0]
    return f"{word} ({name[:6] if len(name) >= 32 else name})"


def label(name: Any, longest: int = _LONGEST_LABEL) -> str:
    return as_text(shortened(name, longest))


def axis(title: str = "", **settings: Any) -> Spec:
    return {
        "title": {"text": label(title, 48), "standoff": 10, "font": {"size": 13}},
        "gridcolor": PALE,
        "zeroline": False,
        "ticks": "",
        "automargin": True,
        "exponentformat": "power",
        **settings,
    }


def share_axis(title: str) -> Spec:
    return axis(title, range=[-0.02, 1.02], dtick=0.2, hoverformat=".2f")


def named_axis(names: Any, title: str = "", longest: int = _LONGEST_LABEL, **settings: Any) -> Spec:
    """Names at 0, 1, 2 and so on. Plotly's own categories would merge names, or read numbers."""
    ticks = [label(name, longest) for name in names]
    places = {"tickvals": list(range(len(ticks))), "ticktext": ticks, "showgrid": False}
    return axis(title, **places | settings)


def rows_axis(names: Any, title: str = "", longest: int = _LONGEST_LABEL) -> Spec:
    """The first name on top."""
    return named_axis(names, title, longest, range=[len(names) - 0.5, -0.5], ticklabelstandoff=6)


def log_scale(values: Any) -> Spec:
    """Ticks at powers of ten, and at 2 and 5 too where those are few."""
    values = np.asarray(values, dtype=float)
    values = values[np.isfinite(values) & (values > 0)]
    decades = np.ptp(np.log10(values)) if len(values) else 0
    if decades >= 2:
        in_full = {"tickformat": ",~g"} if values.min() >= 1e-4 and values.max() < 1e6 else {}
        return {"type": "log", "dtick": int(decades // 7) + 1, **in_full}
    return {"type": "log", "dtick": "D2" if decades > 0.7 else "D1", "tickformat": "~g"}


def layout(x: Spec, y: Spec, n_series: int = 0, height: int = 340, **settings: Any) -> Spec:
    """With a legend of `n_series` entries above the plot, or none."""
    return {
        "height": height + 20 * (n_series // _MOST_IN_A_ROW),
        "colorway": COLOURS,
        "font": {"family": FONT, "size": 12, "color": INK},
        "margin": {"l": 50, "r": 12, "t": 30 if n_series else 12, "b": 45},
        "showlegend": n_series > 0,
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "tracegroupgap": 0},
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
        "xaxis": x,
        "yaxis": y,
        **settings,
    }


def colour(series: int) -> str:
    return COLOURS[series % len(COLOURS)]


def class_colours(study: Result) -> dict[str, str]:
    """Of two classes, the positive one takes the first colour, as its curves do."""
    names = list(study.class_counts)[:: -1 if study.task == "binary" else 1]
    return {name: colour(k) for k, name in enumerate(names)}


def line_style(series: int) -> Spec:
    """Dashes keep lines apart in black and white, and beyond the seventh colour."""
    return {"color": colour(series), "dash": _DASHES[series % len(_DASHES)], "width": 2}


def guide(x: Any, y: Any) -> Spec:
    """A dotted line between two points. None for a pair spans that axis."""
    line = {"color": GREY, "dash": "dot", "width": 1.5}
    shape: Spec = {"type": "line", "layer": "below", "line": line}
    for name, ends in (("x", x), ("y", y)):
        start, end = (0, 1) if ends is None else ends
        shape |= {f"{name}0": start, f"{name}1": end, f"{name}ref": name if ends else "paper"}
    return shape


def error_bars(mean: Any, low: Any, high: Any, **settings: Any) -> Spec:
    mean = np.asarray(mean, dtype=float)
    above, below = np.asarray(high, dtype=float) - mean, mean - np.asarray(low, dtype=float)
    return {"array": above, "arrayminus": below, "thickness": 1.5, "width": 0, **settings}


def thinned(table: pd.DataFrame, most: int = MOST_POINTS) -> pd.DataFrame:
    """Evenly spaced rows, with the first and the last."""
    if len(table) <= most:
        return table
    return table.iloc[np.linspace(0, len(table) - 1, most).round().astype(int)]


def thinning_note(shown: pd.DataFrame, table: pd.DataFrame) -> str:
    return f" {len(shown):,} of {len(table):,} samples are drawn." * (len(shown) < len(table))
