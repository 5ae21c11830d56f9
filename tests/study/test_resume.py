"""Runs that finish: checkpoints, failing models, and the output folder."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import deepshrink
from deepshrink import InputError, simulate_microbiome
from deepshrink.cli import main
from deepshrink.io.files import write_text
from deepshrink.study import environment, plan

DATA = simulate_microbiome(30, 40, effect=2)
run_study = partial(deepshrink.run_study, models=["linear"], n_repeats=1, n_jobs=1)


def study(X=DATA.counts, **settings):
    return run_study(X, DATA.outcome, DATA.subjects, **settings)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def trials(monkeypatch, tmp_path):
    """Leaves a study in tmp_path stopped after 3 of its 5 splits, and lists the later ones."""
    done, run_trial = [], plan.run_trial

    def counted(*arguments):
        done.append(arguments)
        if len(done) == 4 and stopping:
            raise KeyboardInterrupt
        return run_trial(*arguments)

    monkeypatch.setattr(plan, "run_trial", counted)
    stopping = True
    with pytest.raises(KeyboardInterrupt):
        study(out=tmp_path / "run")
    stopping = False
    done.clear()
    return done


def test_a_stopped_study_does_only_what_is_left_or_damaged(trials, tmp_path):
    (damaged,) = tmp_path.glob("run/checkpoints/*/split-0")
    damaged.write_bytes(damaged.read_bytes()[:100])
    study(out=tmp_path / "run")
    assert len(trials) == 3
    study(out=tmp_path / "whole")
    assert contents(tmp_path / "run") == contents(tmp_path / "whole")


@pytest.mark.parametrize("change", ["cell", "seed", "model", "version"])
def test_work_is_never_reused_by_another_study(trials, tmp_path, monkeypatch, change):
    X = DATA.counts.copy()
    X.iloc[17, 23] += change == "cell"
    if change == "version":
        monkeypatch.setattr(environment, "version", lambda name: "99")
    model = "linear=linear" if change != "model" else "mine=linear:l1_ratio=0.9"
    study(X, out=tmp_path / "run", random_state=int(change == "seed"), models=[model])
    assert len(trials) == 5


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_command_resumes_to_identical_files(tmp_path, capsys):
    DATA.table().to_csv(tmp_path / "table.csv", index=False)
    command = ["fit", str(tmp_path / "table.csv"), "--target", "outcome", "--group", "subject"]
    command += ["--models", "linear", "--repeats", "10", "--out"]
    launch = [sys.executable, "-m", "deepshrink", *command, tmp_path / "run", "--jobs", "2"]
    with subprocess.Popen(launch, stderr=subprocess.PIPE) as process:
        while process.poll() is None and len(list(tmp_path.glob("run/*/*/split-*"))) < 5:
            time.sleep(0.005)
        process.kill()
        process.communicate(timeout=30)  # ends once the workers have left too
    assert process.returncode == -signal.SIGKILL
    for folder in ("run", "whole"):
        assert main([*command, str(tmp_path / folder), "--jobs", "1"]) == 0
    assert capsys.readouterr().err.count("Resuming") == 1
    assert contents(tmp_path / "run") == contents(tmp_path / "whole")


class Fragile(LogisticRegression):
    """Fails without the one marked row, and so in one fold."""

    def fit(self, X, y):
        if X[:, 0].max() < 50:
            raise np.linalg.LinAlgError("singular")
        return super().fit(X, y)


class Broken(LogisticRegression):
    def fit(self, X, y):
        raise RuntimeError("always")


def test_a_failing_model_is_recorded_and_the_rest_goes_on():
    X, y = np.random.default_rng(0).normal(size=(60, 5)), np.arange(60) % 2
    X[:, 1] += 3 * y
    X[0, 0] = 60
    found = run_study(X, y, models={"fragile": Fragile()})
    (failure,) = found.summary()["failures"]
    assert (failure["model"], failure["message"]) == ("fragile", "LinAlgError: singular")
    assert (found.predictions["prob_1"] == 0.5).sum() == 12
    assert "singular" in found._repr_html_()

    found = run_study(X, y, models={"broken": Broken(), "linear": "linear"})
    assert found.model_name == "linear" and "broken" not in found.scores
    assert len(found.failures) == 6 and "always" in found._repr_html_()
    with pytest.raises(InputError, match="always"):
        run_study(X, y, models={"broken": Broken()})


def test_only_the_same_study_may_replace_results_unasked(tmp_path):
    study(out=tmp_path)
    before = contents(tmp_path)
    study(out=tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        study(out=tmp_path, random_state=1)
    assert contents(tmp_path) == before
    study(out=tmp_path, random_state=1, overwrite=True)
    assert json.loads((tmp_path / "summary.json").read_text())["settings"]["random_state"] == 1


def test_a_full_disk_is_explained_and_leaves_the_old_results_whole(tmp_path, monkeypatch):
    study(out=tmp_path)
    before, other, write_bytes = contents(tmp_path), study(random_state=1), Path.write_bytes

    def filling(path, data):
        if "features" in path.name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", filling)
    with pytest.raises(InputError, match=r"features\.csv: No space left"):
        other.write(tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_folder_that_cannot_be_made_is_refused_before_any_fit(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(plan, "Fitter", None)
    with pytest.raises(InputError, match="Cannot write"):
        study(out=tmp_path / "file" / "run")


def test_writing_through_a_link_keeps_the_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "file")
    write_text(tmp_path / "link", "text")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "file").read_text() == "text"
