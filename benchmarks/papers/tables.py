"""Scores as Markdown tables, and the one rule that judges a claim."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats


def markdown(rows: Iterable[dict[str, Any]], text_columns: int = 1) -> str:
    frame = pd.DataFrame(list(rows)).fillna("")
    rule = ["---" if k < text_columns else "--:" for k in range(frame.shape[1])]
    lines = [frame.columns, rule, *frame.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def by_model(scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Splits by models, so that subtracting two columns pairs them."""
    return scores.pivot(index="split", columns="model", values=metric)


def spread(values: pd.Series, digits: int = 1) -> str:
    """The mean ± the standard deviation over splits."""
    values = values.dropna()
    figures = [values.mean(), values.std()][: min(len(values), 2)]
    return " ± ".join(f"{figure:.{digits}f}" for figure in figures)


def beside(ours: str, published: Any) -> str:
    return ours if published is None else f"{ours} *({published})*"


def half_width(gains: pd.Series, test_size: float) -> float:
    """Half the 95% interval of a mean gain. Splits of one table share training rows, for which
    Nadeau and Bengio (2003) correct; fresh draws share none, and pass a `test_size` of 0."""
    factor = 1 / len(gains) + test_size / (1 - test_size)
    return float(stats.t.ppf(0.975, len(gains) - 1) * gains.std() * np.sqrt(factor))


def verdict(low: float, high: float, published: float | None) -> str:
    if low > 0:
        return "holds"
    if high <= 0:
        return "tie" if low == 0 else "fails"
    return "fails in size" if published is not None and high < published else "within noise"


def claim(
    text: str, gains: pd.Series, test_size: float, published: float | None = None, digits: int = 2
) -> dict[str, str]:
    """A row that judges a claim. `gains` has one value a split, positive where the claim is met."""
    gains = gains.dropna()
    mean, half, signed = gains.mean(), half_width(gains, test_size), f"{{:+z.{digits}f}}".format
    return {
        "claim": text,
        "verdict": verdict(mean - half, mean + half, published),
        "published gain": "" if published is None else signed(published),
        "our gain [95%]": f"{signed(mean)} [{signed(mean - half)}, {signed(mean + half)}]",
        "ahead in": f"{(gains > 0).sum()} of {len(gains)}",
    }


def claims(rows: Iterable[dict[str, str]]) -> str:
    return markdown(rows, text_columns=2)
