"""The report's figures. Each function takes a study and returns a `Figure`.

A figure shows itself in a notebook; its `data` is the table behind it, and its `plot` is a Plotly
figure. Asking for one that the study has nothing for raises an `InputError`.

Examples
--------
>>> from deepshrink import run_study, simulate_microbiome
>>> from deepshrink.report import figures
>>> data = simulate_microbiome(20, 30)
>>> study = run_study(data.counts, data.outcome, data.subjects, models=["linear"], n_repeats=1)
>>> figure = figures.roc(study)
>>> figure.title, list(figure.data.columns)
('ROC curve', ['class', 'false_positive_rate', 'sensitivity'])
>>> figure.plot.layout.yaxis.title.text
'Sensitivity'
"""

from deepshrink.report.figures.evidence import covariates, groups, models, permutations
from deepshrink.report.figures.features import importance, stability, top_k
from deepshrink.report.figures.panels import drawn, inside
from deepshrink.report.figures.plotting import Figure
from deepshrink.report.figures.predictions import (
    calibration,
    confusion,
    intervals,
    precision_recall,
    predicted,
    residuals,
    roc,
)
from deepshrink.report.figures.samples import scatter, scatter_3d

__all__ = [
    "Figure",
    "calibration",
    "confusion",
    "covariates",
    "drawn",
    "groups",
    "importance",
    "inside",
    "intervals",
    "models",
    "permutations",
    "precision_recall",
    "predicted",
    "residuals",
    "roc",
    "scatter",
    "scatter_3d",
    "stability",
    "top_k",
]
