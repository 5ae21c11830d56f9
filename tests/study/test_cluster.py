"""A real Dask cluster on the loopback address. Its workers have two threads each."""

import logging
import os
import socket
import sys
from collections import Counter

import pytest

import deepshrink
from deepshrink import InputError, simulate_microbiome
from deepshrink.cli import main
from deepshrink.study import cluster as on_cluster
from deepshrink.study import progress

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")

DATA = simulate_microbiome(24, 40, effect=2)
N_TASKS = 15


def study(**options):
    quick = {"models": ["linear"], "n_folds": 3, "n_repeats": 4, "n_jobs": 1}
    return deepshrink.run_study(DATA.counts, DATA.outcome, DATA.subjects, **quick | options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def local_cluster():
    """Dask's in-process protocol would look for a route to a public address; TCP does not."""
    return distributed.LocalCluster(
        n_workers=0, threads_per_worker=2, host="127.0.0.1", protocol="tcp://", scheduler_port=0,
        dashboard_address=None, memory_limit=0, silence_logs=logging.CRITICAL,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its status pages, on a free port
    )  # fmt: skip


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    study(out=(folder := tmp_path_factory.mktemp("local")))
    return contents(folder)


@pytest.fixture(scope="module")
def cluster():
    with local_cluster() as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    cluster.scale(2)
    with distributed.Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=100)
        yield client


@pytest.fixture
def half_way(monkeypatch):
    """Takes what is to happen when the sixth result has been kept; lists the tasks kept."""

    def arrange(action):
        keep, kept = progress.Ledger.keep, []

        def keeping(ledger, name, result):
            keep(ledger, name, result)
            kept.append(name)
            if len(kept) == 6:
                action()

        monkeypatch.setattr(progress.Ledger, "keep", keeping)
        return kept

    return arrange


def test_it_waits_for_workers_and_sends_each_the_table_once(
    cluster, expected, tmp_path, monkeypatch
):
    cluster.scale(0)
    cluster.sync(cluster._correct_state)
    told, counts, handlers = [], Counter(), cluster.scheduler.handlers
    hand_over = handlers["publish_get"]

    def counted(comm, **asked):
        counts["sent"] += 1
        return hand_over(**{key: asked[key] for key in asked.keys() & {"name", "names"}})

    monkeypatch.setitem(handlers, "publish_get", counted)
    monkeypatch.setattr(on_cluster, "_POLL_SECONDS", 0.1)
    monkeypatch.setattr(on_cluster, "tell", lambda line: (told.append(line), cluster.scale(2)))
    study(scheduler=cluster.scheduler_address, out=tmp_path)
    assert len(told) == 1 and f"dask worker {cluster.scheduler_address}" in told[0]
    assert 1 <= counts["sent"] <= 2
    assert contents(tmp_path) == expected


def test_a_stopped_study_leaves_nothing_there_and_resumes(client, expected, half_way, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    kept = half_way(interrupt)
    with pytest.raises(KeyboardInterrupt):
        study(scheduler=client, out=tmp_path)
    assert not client.list_datasets()
    study(scheduler=client, out=tmp_path)
    assert len(kept) == len(set(kept)) == N_TASKS
    assert contents(tmp_path) == expected
    held = client.run(
        lambda: len(getattr(sys.modules.get("deepshrink.study.remote"), "_plans", ()))
    )
    assert not any(held.values())


def test_the_command_takes_an_address_and_draws_the_bar(client, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    DATA.table().to_csv(tmp_path / "table.csv", index=False)
    command = ["fit", str(tmp_path / "table.csv"), "--target", "outcome", "--group", "subject"]
    command += ["--repeats", "1", "--out", str(tmp_path / "run")]
    command += ["--scheduler", client.scheduler.address, "--models"]
    assert main([*command, "linear:l1_ratio=7"]) == 2
    assert "l1_ratio must be" in capsys.readouterr().err
    assert main([*command, "linear"]) == 0
    assert "8/8" in capsys.readouterr().err


def test_workers_that_differ_are_refused(client, monkeypatch):
    with pytest.raises(InputError, match="device must be"):
        study(scheduler=client, device="abacus")
    own = on_cluster.environment()
    monkeypatch.setattr(on_cluster, "environment", lambda: own | {"deepshrink": "99"})
    with pytest.raises(InputError, match=r"A worker has deepshrink .* this machine has 99"):
        study(scheduler=client)
    monkeypatch.setattr(on_cluster, "import_module", lambda name: __import__("absent_deepshrink"))
    with pytest.raises(InputError, match=r"lacks a module .*absent_deepshrink"):
        study(scheduler=client)


def test_killing_a_worker_half_way_changes_nothing(client, cluster, expected, half_way, tmp_path):
    def kill_the_busiest():
        busiest = max(cluster.scheduler.workers.values(), key=lambda state: len(state.processing))
        killed.append(busiest.address)
        os.kill(busiest.pid, 9)

    killed = []
    half_way(kill_the_busiest)
    study(scheduler=client, out=tmp_path)
    assert killed[0] not in client.nthreads()
    assert contents(tmp_path) == expected


def test_a_scheduler_that_goes_away_is_explained(monkeypatch):
    monkeypatch.setattr(on_cluster, "_POLL_SECONDS", 0.1)
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}), local_cluster() as lone:
        monkeypatch.setattr(on_cluster, "tell", lambda line: lone.close())
        with pytest.raises(InputError, match="went away"):
            study(scheduler=lone.scheduler_address)


def test_what_is_no_scheduler_is_explained(monkeypatch):
    with socket.socket() as mute, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        mute.bind(("127.0.0.1", 0))  # ours, and not listening
        with pytest.raises(InputError, match="Cannot reach"):
            study(scheduler=f"127.0.0.1:{mute.getsockname()[1]}")
    for mistake in ("", 8786):
        with pytest.raises(InputError, match="an address such as"):
            study(scheduler=mistake)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"deepshrink\[dask\]"):
        study(scheduler="unused")
