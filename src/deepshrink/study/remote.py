"""What runs in a worker, on this machine or on a cluster.

It imports little, so that a new process takes its plan without keeping the sender waiting, and so
that a worker with other libraries can say so before it opens anything.
"""

import ctypes
import logging
import os
import pickle
import platform
import shutil
import signal
import threading
import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from deepshrink.errors import InputError
from deepshrink.study.environment import environment

if TYPE_CHECKING:
    from deepshrink.study.plan import Plan

_WATCH_SECONDS = 0.2
_LOCAL = ""  # the key of a local worker's one study
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings
_SMALLEST_MAPPED, _LARGEST_REUSED = 128 * 2**10, 32 * 2**20  # the ends of its own range

_plans: dict[str, "Plan"] = {}
_fetching = threading.Lock()


def start_local(plan: "Plan | bytes", parent: int, folder: str | None) -> None:
    """`folder` holds the table that a pickled plan maps."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_leave_with, args=(parent, folder), daemon=True).start()
    logging.getLogger("deepshrink").setLevel(logging.WARNING)  # the parent tells of compiling
    _plans[_LOCAL] = pickle.loads(plan) if isinstance(plan, bytes) else plan


def run_local(name: str) -> Any:
    return run_task(_plans[_LOCAL], name)


def run_on_cluster(study: str, expected: dict[str, str], name: str) -> Any:
    """A worker's first task fetches the plan from the scheduler, however late the worker came."""
    from distributed import get_client

    with _fetching:
        if study not in _plans:
            _refuse_other_environment(expected)
            import_module("deepshrink.study.plan")  # or unpickling would, in Dask's event loop
            plan = get_client().get_dataset(study)
            plan.check_devices()
            _plans[study] = plan
            _reuse_memory(True)
        plan = _plans[study]
    return run_task(plan, name)


def forget(study: str) -> None:
    _plans.pop(study, None)
    _reuse_memory(bool(_plans))


def run_task(plan: "Plan", name: str) -> Any:
    """With one BLAS thread. Lifting that limit afterwards would lift it for the other threads."""
    threadpool_limits(1)
    return plan.tasks[name](plan)


def _reuse_memory(reusing: bool) -> None:
    """Dask has glibc hand back freed memory at once. Fetching it again slows a fit by a third."""
    given = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if given.isdigit() and platform.libc_ver()[0] == "glibc":
        configure = ctypes.CDLL(None).mallopt
        configure(_TRIM_THRESHOLD, 2 * _LARGEST_REUSED if reusing else int(given))
        configure(_MMAP_THRESHOLD, _LARGEST_REUSED if reusing else _SMALLEST_MAPPED)


def _refuse_other_environment(expected: dict[str, str]) -> None:
    found = environment()
    differences = [
        f"{name} {found.get(name)} where this machine has {wanted}"
        for name, wanted in expected.items()
        if found.get(name) != wanted
    ]
    if differences:
        raise InputError(
            f"A worker has {'; '.join(differences)}. Start the workers from this environment."
        )


def _leave_with(parent: int, folder: str | None) -> None:
    """A study that is killed cannot stop its workers, or remove its files, itself."""
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
