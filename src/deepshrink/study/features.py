"""The table of features: how much the model leans on each, in which direction, and how stably."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deepshrink.study.cohort import Cohort
from deepshrink.study.giveaways import Giveaway, find_giveaways
from deepshrink.study.screening import Screen, screen
from deepshrink.study.settings import Settings
from deepshrink.study.stability import THRESHOLD, Stability, select_stably

_N_WITH_PARTNERS = 50
_MOST_PARTNERS = 3
_STRONG_CORRELATION = 0.7


@dataclass(frozen=True)
class FeatureEvidence:
    """What needs no fitted model."""

    stability: Stability
    giveaways: list[Giveaway]


def weigh_features(cohort: Cohort, settings: Settings) -> FeatureEvidence:
    seen = screen(cohort, settings.zeros)
    return FeatureEvidence(
        select_stably(seen, cohort, settings.random_state), find_giveaways(cohort, seen)
    )


def rank_features(
    cohort: Cohort,
    seen: Screen,
    stability: Stability,
    importances: np.ndarray,
    held_out: np.ndarray,
) -> pd.DataFrame:
    """Best first, indexed by position in the raw table."""
    names = cohort.columns.names
    outputs = pd.DataFrame(
        {
            "direction": _directions(cohort, seen),
            "selection_frequency": stability.frequencies,
            "strength": seen.strengths,
            "column": np.arange(len(seen.sources)),
        },
        index=seen.sources,
    ).sort_values(["selection_frequency", "strength"], ascending=False)
    # A text column speaks through its strongest level; a filtered one has nothing to say.
    table = outputs[~outputs.index.duplicated()].reindex(range(len(names)))
    table = table.fillna({"direction": "", "selection_frequency": 0.0, "strength": 0.0})
    table.insert(0, "feature", names)
    table.insert(1, "importance", importances)
    table["stable"] = table["selection_frequency"] >= THRESHOLD
    table["held_out_importance"] = held_out
    table = table.iloc[
        np.lexsort((-table["strength"], -table["selection_frequency"], -importances))
    ]
    top = (np.arange(len(table)) < _N_WITH_PARTNERS) | table["stable"]
    columns = table["column"][top].dropna().astype(int)
    partners = pd.Series(_partners(seen, columns.to_numpy(), names), columns.index, dtype=object)
    table = table.assign(partners=partners.reindex(table.index, fill_value=""))
    return table.drop(columns=["strength", "column"])


def annotation_texts(annotations: pd.DataFrame | None, names: pd.Series) -> list[str]:
    """Each feature's annotations, such as the ranks of its lineage, as one text."""
    if annotations is None or annotations.empty:
        return [""] * len(names)
    known = annotations.set_axis(annotations.index.map(str))
    rows = known[~known.index.duplicated()].reindex(names).astype(object).fillna("").to_numpy()
    return ["; ".join(filter(None, map(str, row))) for row in rows]


def _directions(cohort: Cohort, seen: Screen) -> np.ndarray:
    if cohort.classes:
        phrases = np.array([f"higher in {name}" for name in cohort.classes], dtype=object)
        directions = phrases[seen.associations.argmax(axis=1)]
    else:
        phrases = np.array(["falls with the outcome", "rises with the outcome"], dtype=object)
        directions = phrases[(seen.associations[:, 0] > 0).astype(int)]
    levels = cohort.columns.is_text[seen.sources]
    names = seen.preparation.output_names(cohort.columns.names)[seen.scaling.columns]
    directions[levels] = names[levels] + ": " + directions[levels]
    return directions


def _partners(seen: Screen, columns: np.ndarray, names: np.ndarray) -> list[str]:
    """A sparse model takes one of several correlated features, and any might be the true one."""
    X, sources = seen.X, seen.sources
    means = X.mean(axis=0)  # not quite 0, as far values were clipped
    spreads = np.sqrt(np.maximum(np.einsum("ij,ij->j", X, X) / len(X) - means**2, 1e-12))
    covariances = X[:, columns].T @ X / len(X) - np.outer(means[columns], means)
    texts = []
    for column, row in zip(columns, covariances / np.outer(spreads[columns], spreads), strict=True):
        strong = np.flatnonzero((np.abs(row) >= _STRONG_CORRELATION) & (sources != sources[column]))
        strong = strong[np.argsort(-np.abs(row[strong]), kind="stable")]
        parts = [f"{names[sources[other]]} ({row[other]:.2f})" for other in strong[:_MOST_PARTNERS]]
        more = [f"{len(strong) - len(parts):,} more"] if len(strong) > len(parts) else []
        texts.append("; ".join(parts + more))
    return texts
