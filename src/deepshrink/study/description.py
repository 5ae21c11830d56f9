"""A table of descriptive statistics, written as text, HTML, LaTeX or CSV."""

from dataclasses import dataclass
from html import escape

import pandas as pd

from deepshrink.errors import check_choice
from deepshrink.io.csv_output import csv_text

FORMATS = ("text", "html", "latex", "csv")

_ROWS_ON_SCREEN = 200
_ROWS_ON_A_PAGE = 45
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # after a row's \\ these would be its options
    | {sign: f"${sign}$" for sign in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"±": r"$\pm$"}
)

Row = list[str]


@dataclass(frozen=True, repr=False, eq=False)
class Description:
    """What `describe` returns. It prints as a table and shows itself in a notebook.

    Attributes
    ----------
    table : DataFrame
        The cells as text: variable, level, and a column for each class.
    statistics : DataFrame
        The numeric variables, unrounded: a row for each, a column for each class and statistic.
    note : str
        What the cells mean.

    Examples
    --------
    >>> from deepshrink import describe
    >>> float(describe({"age": [30, 50]}).statistics.loc["age", ("All", "mean")])
    40.0
    """

    table: pd.DataFrame
    statistics: pd.DataFrame
    note: str

    def render(self, format: str = "text") -> str:
        """The whole table as "text", "html", "latex" or "csv"."""
        check_choice("format", format, FORMATS)
        if format == "csv":
            return csv_text(self.table)
        writer = {"text": _text, "html": _html, "latex": _latex}[format]
        return writer(self._lines(self.table), self.note)

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return _text(*self._first_screens())

    def _repr_html_(self) -> str:
        return _html(*self._first_screens())

    def _first_screens(self) -> tuple[list[tuple[bool, Row]], str]:
        n_hidden = len(self.table) - _ROWS_ON_SCREEN
        hidden = f" {n_hidden:,} more rows are in render()." if n_hidden > 0 else ""
        return self._lines(self.table.head(_ROWS_ON_SCREEN)), self.note + hidden

    @staticmethod
    def _lines(table: pd.DataFrame) -> list[tuple[bool, Row]]:
        """The header and the rows with one label each, and whether it is that of a level."""
        lines, previous = [(False, ["", *map(_one_line, table.columns[2:])])], None
        for variable, level, *cells in table.to_numpy().tolist():
            if level and variable != previous:
                lines.append((False, [_one_line(variable), *[""] * len(cells)]))
            lines.append((bool(level), [_one_line(level or variable), *cells]))
            previous = variable
        return lines


def _one_line(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def _text(lines: list[tuple[bool, Row]], note: str) -> str:
    rows = [["  " * is_level + row[0], *row[1:]] for is_level, row in lines]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    write = "  ".join([f"{{:<{widths[0]}}}", *(f"{{:>{width}}}" for width in widths[1:])]).format
    return "\n".join([*(write(*row).rstrip() for row in rows), "", note, ""])


def _html(lines: list[tuple[bool, Row]], note: str) -> str:
    (_, header), *body = lines
    parts = ["<table>", f"<caption>{escape(note)}</caption>", "<thead><tr><td></td>"]
    parts += [f'<th scope="col">{escape(name)}</th>' for name in header[1:]]
    parts.append("</tr></thead><tbody>")
    for is_level, (label, *cells) in body:
        style = "text-align:left" + ";padding-left:1.5em;font-weight:normal" * is_level
        numbers = "".join(f"<td>{cell}</td>" for cell in cells)
        parts.append(f'<tr><th scope="row" style="{style}">{escape(label)}</th>{numbers}</tr>')
    # A character reference, so that the fragment reads the same in a page of any encoding.
    return "\n".join([*parts, "</tbody></table>", ""]).replace("±", "&plusmn;")


def _latex(lines: list[tuple[bool, Row]], note: str) -> str:
    header, *body = (
        "\\quad " * is_level + " & ".join(cell.translate(_LATEX) for cell in row) + r" \\"
        for is_level, row in lines
    )
    columns = "{l" + "r" * (len(lines[0][1]) - 1) + "}"
    caption, head = f"\\caption{{{note.translate(_LATEX)}}}", [r"\hline", header, r"\hline"]
    if len(body) > _ROWS_ON_A_PAGE:
        start = [
            r"% Needs \usepackage{longtable}",
            r"\begin{longtable}" + columns,
            caption + r" \\",
        ]
        start += [*head, r"\endfirsthead", *head, r"\endhead"]
        end = [r"\end{longtable}"]
    else:
        start = [r"\begin{table}[ht]", r"\centering", caption, r"\begin{tabular}" + columns, *head]
        end = [r"\end{tabular}", r"\end{table}"]
    return "\n".join([*start, *body, r"\hline", *end, ""])
