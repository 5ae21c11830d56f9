"""A study on one core, on two, and on a local Dask cluster; its memory; and `predict`'s start.

    python benchmarks/cluster.py [short] [memory] [estimate] [predict] [speed]

`speed` needs the extra `dask`, and `memory` and `estimate` need Linux. All tables are simulated.
"""

import multiprocessing
import re
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from scipy import sparse
from threadpoolctl import threadpool_limits

from common import seconds, show
from deepshrink import run_study, simulate_microbiome
from deepshrink.study.cohort import gather
from deepshrink.study.memory import job_bytes
from deepshrink.study.plan import make_plan
from deepshrink.study.settings import Settings

DEEPSHRINK = [sys.executable, "-m", "deepshrink"]


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def write_table(folder, n_rows, n_taxa):
    table = simulate_microbiome(n_rows // 2, n_taxa).table()
    table.to_csv(folder / "table.csv", index=False)
    return table


def fit(folder, out, *options):
    design = ["--target", "outcome", "--group", "subject", "--overwrite"]
    return [*DEEPSHRINK, "fit", folder / "table.csv", *design, "--out", folder / out, *options]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def speed(folder):
    """The whole command. The workers are new, so their imports count; starting them does not."""
    from distributed import LocalCluster

    write_table(folder, 300, 5000)
    repeats = ["--repeats", "17"]
    run(*fit(folder, "compiled", "--folds", "2", "--repeats", "1"))
    one, two = (seconds(run, *fit(folder, n, *repeats, "--jobs", n), runs=1) for n in "12")
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        on_cluster = fit(folder, "dask", *repeats, "--scheduler", cluster.scheduler_address)
        dask = seconds(run, *on_cluster, runs=1)
    same = contents(folder / "1") == contents(folder / "2") == contents(folder / "dask")
    row = {"one job": one, "two jobs": two, "gain": one / two, "two workers": dask}
    show("Seconds", [row | {"overhead": dask / two - 1, "identical": same}])


def short(folder):
    """The demo's study, of which starting Python is a large part."""
    table = write_table(folder, 160, 500)
    X, y, groups = table.iloc[:, 3:], table["outcome"], table["subject"]
    calls = {
        "deepshrink fit": lambda n: run(*fit(folder, "run", "--jobs", str(n))),
        "run_study": lambda n: run_study(X, y, groups, n_jobs=n, progress=False),
    }
    times = {name: [seconds(call, n, runs=2) for n in (1, 2)] for name, call in calls.items()}
    show("Seconds", [{"": k, "one job": a, "two": b, "gain": a / b} for k, (a, b) in times.items()])


def write_decimals(folder, n_rows, n_columns):
    random = np.random.default_rng(0)
    numerals = np.array([f"{k / 10_000:.4f}" for k in range(160_000)], dtype=object)
    with (folder / "table.csv").open("w") as file:
        print("sample,outcome,subject", *(f"g{k}" for k in range(n_columns)), sep=",", file=file)
        for row in range(n_rows):
            values = random.normal(8, 1, n_columns)
            values[:20] += row // 2 % 2
            cells = ",".join(numerals[(10_000 * values).astype(int)])
            print(f"S{row}", "ab"[row // 2 % 2], f"P{row // 2}", cells, sep=",", file=file)


def memory(folder):
    """The peak of the proportional set sizes, which count a shared page once, of all processes."""
    write_decimals(folder, 300, 100_000)
    command, peak, checked = fit(folder, "run", "--jobs", "2", "--repeats", "1"), 0, 0
    ticks = count()
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                tree = [process, *process.children(recursive=True)]
                # It takes long to read, so it is read each second, and at each new resident peak.
                plain = sum(member.memory_info().rss for member in tree)
                if plain > checked or next(ticks) % 20 == 0:
                    peak = max(peak, sum(member.memory_full_info().pss for member in tree))
                    checked = max(checked, plain)
            time.sleep(0.05)
    assert process.returncode == 0
    show("300 by 100,000 decimals, two jobs", [{"peak GB": peak / 1e9}])


def simulated(kind, n_rows, n_columns):
    random, shape = np.random.default_rng(0), (n_rows, n_columns)
    X = random.standard_normal(shape, dtype=np.float32)
    y = X[:, :10].sum(axis=1) > 0
    if kind == "decimals":
        return X.astype(np.float64), y
    if kind == "genotypes":
        return np.digitize(X, [0, 1]).astype(np.int8), y
    counts = np.exp(2 * X - (4 if kind == "sparse counts" else 0) + random.normal(size=n_columns))
    counts = counts.astype(np.int32)
    return sparse.csr_array(counts) if kind == "sparse counts" else counts, y


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def one_job(model, *table):
    settings = Settings([model])
    plan = make_plan(gather(*simulated(*table), None, None, settings), settings)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    with threadpool_limits(1):
        plan.tasks["split-0"](plan)
    peak, expected = (resident("VmHWM") - before) / 1e6, job_bytes(plan) / 1e6
    row = dict(zip(("model", "table", "rows", "columns"), (model, *table), strict=True))
    return row | {"peak MB": peak, "estimate MB": expected, "ratio": expected / peak}


def estimate(folder):
    """One job's estimate against the peak of its first split, each in a new process."""
    cases = [
        ("auto", "decimals", 300, 100_000),
        ("auto", "counts", 300, 100_000),
        ("auto", "genotypes", 1000, 20_000),
        ("auto", "sparse counts", 1000, 30_000),
        ("auto", "decimals", 50_000, 50),
        *((name, "decimals", 300, 100_000) for name in ("linear", "net", "brann")),
    ]
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        show("One job", pool.starmap(one_job, cases, chunksize=1))


def predict(folder):
    rows = []
    for n_taxa in (500, 20_000):
        write_table(folder, 160, n_taxa).head(1).to_csv(folder / "one.csv", index=False)
        run(*fit(folder, "run", "--folds", "2", "--repeats", "1"))
        ours = [*DEEPSHRINK, "predict", folder / "run/model.deepshrink", folder / "one.csv"]
        peer = [sys.executable, "-c", "import sklearn.ensemble, pandas"]
        times = [[seconds(run, *line, runs=1) for line in (ours, peer)] for _ in range(5)]
        own, bare = np.min(times, axis=0)
        rows.append({"features": n_taxa, "predict": own, "imports": bare, "ratio": own / bare})
    show("One sample, the least seconds of five", rows)


if __name__ == "__main__":
    # Dask leaves threads behind, with which a study cannot fork, so it comes last.
    parts = {part.__name__: part for part in (short, memory, estimate, predict, speed)}
    for name in sys.argv[1:] or parts:
        with TemporaryDirectory() as folder:
            parts[name](Path(folder))
