"""Measure steps in processes of their own, on one thread each. Needs Linux.

A cell is a function of the data that yields pairs of a step's name and its work.
"""

import ctypes
import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path

from threadpoolctl import threadpool_limits

LEAST_MB = 10


class Peak(float):
    """Megabytes, measured by the step itself."""


def megabytes(field, process="self"):
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0


def python(*arguments, folder):
    """Run Python. Its peak is read while it runs, since `getrusage` would count ours too."""
    seconds_left = int(signal.getitimer(signal.ITIMER_REAL)[0]) + 2
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            preexec_fn=partial(signal.alarm, seconds_left),
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        peak = 0.0
        while process.poll() is None:
            peak = max(peak, megabytes("VmHWM", process.pid))
            time.sleep(0.005)
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"{arguments} failed: {errors.read()}")
    return Peak(peak)


def measure(work):
    """The first call is cold. One of over two seconds is not repeated, and counts as warm too."""
    times = []
    while len(times) < 4 and max(times, default=0) < 2 and sum(times[1:]) < 1:
        ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed would be reused unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, started = megabytes("VmRSS"), time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
        peak = result if isinstance(result, Peak) else megabytes("VmHWM") - before
        del result
    return {"cold": times[0], "warm": min(times), "MB": max(peak, LEAST_MB)}


def apart(work, *arguments):
    process = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    process.start()
    return process


def _run_cell(cell, data, limit, log, kernel_cache):
    warnings.simplefilter("ignore")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    if kernel_cache:
        os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=kernel_cache)
    threadpool_limits(1)
    for name, work in cell(data):
        stopped = {"stopped": True, "warm": limit, "MB": 0}
        print(json.dumps([name, stopped]), file=log, flush=True)
        signal.setitimer(signal.ITIMER_REAL, limit)  # which ends the process
        print(json.dumps([name, measure(work)]), file=log, flush=True)


def run_cells(limits, data, n_jobs, uncompiled=False):
    """Each cell's figures, by step. `limits` holds the seconds that each of its steps may take."""
    started, figures = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for number, (cell, limit) in enumerate(limits.items()):
            running = [process.sentinel for process, _ in started.values() if process.is_alive()]
            if len(running) >= n_jobs:
                wait(running)
            path = Path(folder, str(number))
            with path.open("w") as log:
                started[cell] = (
                    apart(_run_cell, cell, data, limit, log, uncompiled and folder),
                    path,
                )
        for cell, (process, path) in started.items():
            process.join()
            figures[cell] = steps = dict(map(json.loads, path.read_text().splitlines()))
            if steps and process.exitcode not in (0, -signal.SIGALRM):
                steps.popitem()  # it failed, and has said why
    return figures
