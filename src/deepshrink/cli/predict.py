"""`deepshrink predict`."""

import json
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deepshrink.cli.options import AS_FOUND, Reading, deliver, tell, without_collecting
from deepshrink.errors import InputError

if TYPE_CHECKING:
    from deepshrink.study.model import TableModel

_MEANINGS = {
    "set": "The column set holds the classes that cannot be ruled out at 90%.",
    "low": "From low to high is a 90% interval for the outcome.",
}


@without_collecting()
def predict(
    model: Path,
    table: Path,
    /,
    *,
    target: str | None = None,
    group: str | None = None,
    out: Path | None = None,
    scores: Path | None = None,
    reading: Reading = AS_FOUND,
) -> None:
    """Predict new samples with a saved model. Features are matched by name.

    Parameters
    ----------
    model
        The model.deepshrink that fit wrote.
    table
        The file of new samples.
    target
        The column of known outcomes. The predictions are then scored against them.
    group
        The column of subjects, for the scores' intervals; or "none".
    out
        The CSV file to write; by default, standard output.
    scores
        A JSON file to write the scores to.
    """
    from deepshrink.cli.design import ask_about_subjects
    from deepshrink.io.csv_output import csv_text
    from deepshrink.io.model_file import load
    from deepshrink.study.model import TableModel
    from deepshrink.study.series_model import SeriesModel

    reading.protect([model, table], "--out", out)
    reading.protect([model, table], "--scores", scores)
    ungrouped, group = group == "none", None if group == "none" else group
    if (scores or group) and not target:
        raise InputError("--scores and --group need known outcomes. Name them with --target.")
    fitted = load(model)
    if not isinstance(fitted, TableModel | SeriesModel):
        raise InputError(
            f"{model} holds a bare {type(fitted).__name__}, with no preprocessing. "
            "Use it from Python with deepshrink.load, or give a model that `deepshrink fit` wrote."
        )
    names = list(fitted.feature_names_in_)
    if isinstance(fitted, SeriesModel):
        if scores or group:
            raise InputError("A model with lags is not scored here. Drop --scores and --group.")
        outcome, keys = target or fitted.model.outcome_name, (fitted.time_name, fitted.group_name)
        data = reading.read(
            table, target=outcome, columns=[key for key in keys if key], expected_features=names
        )
        time, groups = (data.column(key) if key else None for key in keys)
        tell(*data.notes)
        predictions = fitted.predictions(data.features, data.column(outcome), time, groups)
    else:
        asked = [group] if group else []
        textual = fitted.feature_names_in_[fitted.is_text]
        data = reading.read(
            table, target=target, columns=asked, expected_features=names, text_features=textual
        )
        tell(*data.notes, *fitted.notes(data.features))
        if target and not (group or ungrouped):
            ask_about_subjects(data, target)
        predictions = fitted.predictions(data.features)
        if target:
            observed = fitted.observed(data.column(target))
            predictions.insert(1, "observed", observed.to_numpy())
            overlap = fitted.overlap(data.features)
            tell(f"The table has {overlap:.0%} of the model's features, weighted by importance.")
            if scores or observed.count() > 1:
                groups = data.column(group) if group else None
                _score(fitted, data.features, observed, groups, overlap, scores)
    tell(*(meaning for column, meaning in _MEANINGS.items() if column in predictions))
    deliver(csv_text(predictions), out)


def _score(
    model: "TableModel", X: Any, y: Any, groups: Any, overlap: float, out: Path | None
) -> None:
    from deepshrink.study.model import TrainingSamplesWarning

    with warnings.catch_warnings(record=True) as caught:  # the notes have told of it
        warnings.simplefilter("always", TrainingSamplesWarning)
        found = model.scores(X, y, groups)
    trained_on = any(warning.category is TrainingSamplesWarning for warning in caught)
    tell(f"Scores on the {y.count():,} samples whose outcome is known, with 95% intervals:")
    tell(*(f"  {name:<18}{s.mean:.3g} ({s.low:.3g} to {s.high:.3g})" for name, s in found.items()))
    if out:
        scores = {name: asdict(estimate) for name, estimate in found.items()}
        summary = {
            "n_samples": int(y.count()),
            "overlap": overlap,
            "includes_training_samples": trained_on,
            "scores": scores,
        }
        deliver(json.dumps(summary, indent=2) + "\n", out)
