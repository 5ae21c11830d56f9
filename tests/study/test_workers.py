"""Jobs on this machine: processes, the shared table, the device, and the memory that they need."""

import os
import pickle
import signal
import sys
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import deepshrink
from deepshrink import InputError, simulate_microbiome
from deepshrink.study import memory, progress, remote, workers
from deepshrink.study.cohort import gather
from deepshrink.study.plan import make_plan
from deepshrink.study.settings import Settings

DATA = simulate_microbiome(20, 40, effect=2)
QUICK = {"models": ["linear"], "n_folds": 2, "n_repeats": 1, "n_permutations": 19}
N_TASKS = 5
study = partial(deepshrink.run_study, y=DATA.outcome.to_numpy(), **QUICK)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def plan_of(X=DATA.counts, **choices):
    settings = Settings(**QUICK | choices)
    return make_plan(gather(X, DATA.outcome.to_numpy(), None, None, settings), settings)


@pytest.mark.parametrize("forking", [pytest.param(True, marks=on_linux), False])
def test_other_processes_give_the_same_study(forking, monkeypatch):
    X = sparse.csr_array(DATA.counts.to_numpy())
    expected = study(X, n_jobs=1)
    here, others_done, parent = [], threading.Event(), os.getpid()
    run_task, keep = remote.run_task, progress.Ledger.keep

    def held_back(plan, name):
        if os.getpid() == parent:
            here.append(name)
            assert others_done.wait(100)
        return run_task(plan, name)

    def kept(ledger, name, result):
        keep(ledger, name, result)
        if len(ledger.results) == N_TASKS - 1:
            others_done.set()

    monkeypatch.setattr(remote, "run_task", held_back)
    monkeypatch.setattr(progress.Ledger, "keep", kept)
    monkeypatch.setattr(workers, "_can_fork", lambda plan: forking)
    found = study(X, n_jobs=2)
    assert here == ["model-0"] and found.summary() == expected.summary()
    pd.testing.assert_frame_equal(found.predictions, expected.predictions, check_exact=True)


@on_linux
def test_a_killed_worker_is_explained(monkeypatch):
    run_task, parent = remote.run_task, os.getpid()

    def dying(plan, name):
        if os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return run_task(plan, name)

    monkeypatch.setattr(remote, "run_task", dying)
    monkeypatch.setattr(workers, "_can_fork", lambda plan: True)
    with pytest.raises(InputError, match="fewer --jobs"):
        study(DATA.counts, n_jobs=2)


@pytest.mark.parametrize("storage", [np.asfortranarray, sparse.csr_array])
def test_a_new_process_maps_the_table_instead_of_receiving_it(storage, tmp_path):
    table = np.random.default_rng(0).poisson(1, (100, 100))
    sent = pickle.dumps(workers._on_disk(storage(table), tmp_path / "table.npy"))
    received = pickle.loads(sent)
    assert len(sent) < 2000 and (received == table).all()
    values = received.data if sparse.issparse(received) else received
    assert values.flags.writeable and values.flags.f_contiguous
    while not isinstance(values, np.memmap):
        values = values.base
    assert values.filename.startswith(str(tmp_path))


def test_the_device_reaches_the_models_that_have_one():
    own = deepshrink.BRANNClassifier()
    plan = plan_of(models={"a": "auto", "b": "net", "c": own, "d": "net:device=cpu"}, device="cuda")
    assert [c.device for c in plan.candidates.values()] == ["cuda"] * 3 + ["cpu"] * 3
    assert own.device == "cpu"
    assert "None of these models" in plan_of(device="cuda").cohort.notes[-1]
    assert workers._count_jobs(plan, N_TASKS) == 1


def test_jobs_on_a_device_share_one_process(monkeypatch):
    pytest.importorskip("torch")
    pytest.importorskip("array_api_compat")
    monkeypatch.setattr(workers, "_forked", None)
    monkeypatch.setattr(workers, "_mapped", None)
    net = ["net=net:strength=1,max_iter=20,hidden_layer_sizes=(3,)"]
    one, two = (study(DATA.counts, models=net, device="torch", n_jobs=n) for n in (1, 2))
    assert two.model.estimator.device == "torch" and not two.failures
    pd.testing.assert_frame_equal(one.predictions, two.predictions)


def test_jobs_are_cut_to_the_memory_unless_the_user_named_them(monkeypatch, capsys):
    each = memory.job_bytes(plan_of())
    monkeypatch.setattr(workers, "effective_n_jobs", lambda asked: 4)
    monkeypatch.setattr(memory, "free_bytes", lambda: 2.5 * each)
    assert workers._count_jobs(plan_of(), N_TASKS) == 2
    assert "2 of 4 cores" in capsys.readouterr().err
    assert workers._count_jobs(plan_of(n_jobs=4), N_TASKS) == 4
    assert "Use --jobs 2" in capsys.readouterr().err
    monkeypatch.setattr(memory, "free_bytes", lambda: 0.5 * each)
    monkeypatch.setattr(remote, "run_task", None)
    with pytest.raises(InputError, match=r"needs about .* GB .*--exclude"):
        study(DATA.counts)


@pytest.mark.parametrize(
    ("line", "folder", "limit", "held", "unlimited"),
    [
        ("0::/job/step", "", "memory.max", "anon", "max"),
        ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "total_rss", str(2**62)),
    ],
)
def test_the_limit_of_a_batch_job_counts(
    line, folder, limit, held, unlimited, tmp_path, monkeypatch
):
    for group, value in {"job": "5000", "job/step": unlimited}.items():
        (tmp_path / folder / group).mkdir(parents=True)
        (tmp_path / folder / group / limit).write_text(f"{value}\n")
        (tmp_path / folder / group / "memory.stat").write_text(f"file 3000\n{held} 1000\n")
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.free_bytes() == 4000
