"""Single columns that all but determine the outcome, as a leaked copy of it would."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln

from deepshrink.preprocessing.columns import Columns
from deepshrink.preprocessing.scaling import column_blocks
from deepshrink.study.cohort import Cohort, take_columns
from deepshrink.study.screening import Screen

_LEAST_AGREEMENT = 0.98  # of orders: an AUC of 0.99
_LEAST_EXPLAINED = 0.9
_N_SUSPECTS = 50
_MOST_NAMED = 10
_CHANCE = 0.01


@dataclass(frozen=True)
class Giveaway:
    """A single column that all but determines the outcome."""

    column: str
    role: str  # "feature" or "covariate"
    strength: float  # the share of the outcome that it accounts for, up to 1


def find_giveaways(cohort: Cohort, seen: Screen) -> list[Giveaway]:
    """By its values, its levels, or where it is missing. The strongest come first."""
    columns = cohort.columns
    tables = {} if cohort.covariates is None else {"covariate": cohort.covariates}
    if _beyond_chance(cohort, len(columns.names)):
        strongest = seen.sources[np.argsort(-seen.strengths, kind="stable")[:_N_SUSPECTS]]
        suspects = np.concatenate([strongest, np.flatnonzero(columns.is_text), _gapped(cohort)])
        tables["feature"] = take_columns(columns, suspects)
    found = [
        Giveaway(name, role, round(strength, 6))
        for role, table in tables.items()
        for name, strength in _strengths(table, cohort).items()
        if strength
    ]
    return sorted(found, key=lambda giveaway: -giveaway.strength)[:_MOST_NAMED]


def _beyond_chance(cohort: Cohort, n_columns: int) -> bool:
    """Among many columns, one will sort a few samples perfectly by luck."""
    pairs = pd.DataFrame({"unit": cohort.units, "y": cohort.y}).drop_duplicates()
    counts = pairs["y"].value_counts().to_numpy()
    log_orders = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
    return bool(log_orders - gammaln(max(len(cohort.classes), 2) + 1) > np.log(n_columns / _CHANCE))


def _gapped(cohort: Cohort) -> np.ndarray:
    """The numeric columns whose missing values most follow a class."""
    numbers = cohort.columns.numbers
    contrasts = np.zeros(numbers.shape[1])
    if cohort.classes and numbers.dtype.kind == "f" and not sparse.issparse(numbers):
        weights = cohort.targets / cohort.targets.sum(axis=0)
        for place, block in column_blocks(numbers):
            contrasts[place] = np.ptp(weights.T @ np.isnan(block), axis=0)
    return np.flatnonzero(~cohort.columns.is_text)[contrasts > 0.5][:_N_SUSPECTS]


def _strengths(columns: Columns, cohort: Cohort) -> dict[str, float]:
    """0 for a column that gives nothing away."""
    strengths = {
        name: max(_explained_by_levels(values, cohort) for values in (labels, labels == ""))
        for name, labels in zip(columns.names[columns.is_text], columns.text.T, strict=True)
    }
    for place, block in column_blocks(columns.numbers):
        for name, values in zip(columns.names[~columns.is_text][place], block.T, strict=True):
            missing = np.isnan(values)
            by_gaps = _explained_by_levels(missing, cohort) if missing.any() else 0.0
            strengths[name] = max(by_gaps, _agreement(values, cohort))
    return strengths


def _explained_by_levels(labels: np.ndarray, cohort: Cohort) -> float:
    """The skill of predicting each row from its level's rows in other units."""
    targets = cohort.targets - cohort.targets.mean(axis=0)
    frame = pd.DataFrame(np.column_stack([targets, np.ones(len(targets))]))
    others = frame.groupby(labels).transform("sum").to_numpy()
    others = others - frame.groupby([labels, cohort.units]).transform("sum").to_numpy()
    errors = targets - others[:, :-1] / np.maximum(others[:, -1:], 1)
    skill = 1 - np.square(errors).sum() / max(np.square(targets).sum(), 1e-300)
    return float(skill) if skill >= _LEAST_EXPLAINED else 0.0


def _agreement(values: np.ndarray, cohort: Cohort) -> float:
    """Somers' D with the classes in their best order, or Spearman's correlation squared."""
    known = ~np.isnan(values)
    values, y = values[known], (cohort.y if cohort.classes else cohort.targets[:, 0])[known]
    if known.mean() < 0.5 or not np.ptp(values) or not np.ptp(y):
        return 0.0
    if cohort.classes:
        ordered = sorted((values[y == k] for k in np.unique(y)), key=np.median)
        lead = pairs = 0
        for k in range(1, len(ordered)):
            lower = np.sort(np.concatenate(ordered[:k]))
            below, up_to = (np.searchsorted(lower, ordered[k], side) for side in ("left", "right"))
            lead += int((below - (len(lower) - up_to)).sum())
            pairs += len(lower) * len(ordered[k])
        agreement = abs(lead) / pairs
    else:
        agreement = np.corrcoef(pd.Series(values).rank(), pd.Series(y).rank())[0, 1] ** 2
    return float(agreement) if agreement >= _LEAST_AGREEMENT else 0.0
