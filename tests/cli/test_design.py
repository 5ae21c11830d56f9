"""The commands stop before a mistake that would not show afterwards."""

import io
import sys

import numpy as np
import pandas as pd
import pytest

from deepshrink import InputError
from deepshrink.cli import main
from deepshrink.cli.design import ask_about_subjects, refuse_survival_time
from deepshrink.io.table import Table

SUBJECTS = np.arange(60) // 3
NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 12))).add_prefix("g")


@pytest.mark.parametrize("in_features", [False, True])
@pytest.mark.parametrize("labels", [SUBJECTS + 100, [f"A{k}" for k in SUBJECTS]])
@pytest.mark.parametrize("name", ["record_id", "USUBJID", "Patient name", "cow"])
def test_repeated_subjects_are_found_by_name_or_by_their_outcome(name, labels, in_features):
    features, facts = NOISE.copy(), pd.DataFrame({"y": SUBJECTS % 2})
    (features if in_features else facts).insert(0, name, labels)
    with pytest.raises(InputError, match=f"--group '?{name}"):
        ask_about_subjects(Table(features, facts), "y")


def test_visits_sites_and_measurements_are_not_taken_for_subjects():
    random = np.random.default_rng(0)
    weight = random.integers(20, 40, 60)
    facts = {
        "y": weight > 30,
        "bmi": weight,
        "visit": np.arange(60) % 10,
        "site": [f"H{k}" for k in random.integers(0, 12, 60)],
        "grade": [f"class {k}" for k in (weight - 1) // 5],
        "remark": [f"text {k}" for k in range(60)],
    }
    assert ask_about_subjects(Table(NOISE, pd.DataFrame(facts)), "y") is None


def test_a_survival_time_is_not_a_sampling_time():
    for name in ("OS months", "PFS", "survival_time", "Follow-up (days)", "days_to_death"):
        with pytest.raises(InputError, match="survival time"):
            refuse_survival_time(name)
    assert not any(map(refuse_survival_time, ["", "time", "day", "follow-up", "visit date"]))


@pytest.mark.parametrize(
    "command",
    [
        "describe {0}/features.csv --out {0}/features.csv",
        "fit {0}/features.csv --target y --out {0} --overwrite",
    ],
)
def test_an_input_is_never_overwritten(command, tmp_path, capsys):
    NOISE.assign(y=np.arange(60) % 2).to_csv(path := tmp_path / "features.csv", index=False)
    before = path.read_bytes()
    assert main(command.format(tmp_path).split()) == 2
    assert "one of the inputs" in capsys.readouterr().err
    assert path.read_bytes() == before


def test_output_is_utf8_whatever_the_stream_was(tmp_path, monkeypatch):
    NOISE.rename(columns={"g0": "IL-1β"}).to_csv(tmp_path / "table.csv", index=False)
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["describe", str(tmp_path / "table.csv"), "--samples-in", "rows"]) == 0
    stream.flush()
    assert "IL-1β" in stream.buffer.getvalue().decode()
