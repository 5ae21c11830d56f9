"""Run a study's tasks on this machine's cores. The calling process is one of the workers."""

import multiprocessing
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from joblib.externals import loky
from joblib.externals.loky.backend.reduction import dumps
from scipy import sparse

from deepshrink.errors import InputError
from deepshrink.study import remote
from deepshrink.study.memory import jobs_that_fit
from deepshrink.study.plan import Plan
from deepshrink.study.progress import Ledger

# A forked worker is ready at once. Any other must import the libraries, which a short study skips.
_SPAWN_AFTER_SECONDS = 0.5


def run_here(plan: Plan, ledger: Ledger) -> None:
    """Each job takes the next task when it is free. A thread speaks for each other process."""
    queue = deque(ledger.waiting)
    emptied: futures.Future[None] = futures.Future()

    def drain(run: Callable[[str], Any]) -> None:
        try:
            while (name := _next(queue)) is not None:
                ledger.keep(name, run(name))
        finally:
            queue.clear()  # after an error, the other jobs stop too

    def assist() -> None:
        if pool is None:
            drain(partial(remote.run_task, plan))
        elif forking or _spawned(pool, emptied):
            drain(lambda name: pool.submit(remote.run_local, name).result())

    n_helpers, forking = _count_jobs(plan, len(queue)) - 1, _can_fork(plan)
    first = queue.popleft()  # a mistaken argument is met here, and not after another task
    threads = futures.ThreadPoolExecutor(n_helpers or 1)
    with threads, _processes(plan, n_helpers, forking) as pool:
        try:
            helpers = [threads.submit(assist) for _ in range(n_helpers)]
            ledger.keep(first, remote.run_task(plan, first))
            drain(partial(remote.run_task, plan))
        finally:
            queue.clear()
            emptied.set_result(None)
        for helper in futures.as_completed(helpers):
            helper.result()


def _next(queue: deque[str]) -> str | None:
    try:
        return queue.popleft()
    except IndexError:
        return None


def _count_jobs(plan: Plan, n_tasks: int) -> int:
    """By default one job has the GPU to itself."""
    asked = plan.settings.n_jobs
    by_default = asked is not None and asked < 0
    wanted = 1 if plan.devices and by_default else min(effective_n_jobs(asked), n_tasks)
    return jobs_that_fit(plan, wanted, insisting=not by_default)


def _can_fork(plan: Plan) -> bool:
    """Other threads' locks, and another library's OpenMP pool, do not survive a fork."""
    return sys.platform == "linux" and plan.is_ours and threading.active_count() == 1


def _spawned(pool: Any, emptied: futures.Future[None]) -> bool:
    """Whether a process got ready while there was still work."""
    if futures.wait([emptied], _SPAWN_AFTER_SECONDS).done:
        return False
    futures.wait([pool.submit(int), emptied], return_when=futures.FIRST_COMPLETED)
    return not emptied.done()


@contextmanager
def _processes(plan: Plan, count: int, forking: bool) -> Iterator[Any]:
    """None with a GPU: CUDA does not survive a fork, and each process would load it anew."""
    if not count or plan.devices:
        yield None
        return
    starting: AbstractContextManager[Any] = (_forked if forking else _mapped)(plan, count)
    try:
        with starting as pool:
            yield pool
    except futures.BrokenExecutor as error:
        raise InputError(
            "A worker process was killed, most likely for lack of memory. "
            "Run the same command with fewer --jobs."
        ) from error


@contextmanager
def _forked(plan: Plan, count: int) -> Iterator[Any]:
    """Copies of this process, which share its table."""
    others = set(multiprocessing.active_children())
    context, given = multiprocessing.get_context("fork"), (plan, os.getpid(), None)
    with futures.ProcessPoolExecutor(count, context, remote.start_local, given) as pool:
        try:
            pool.submit(int)  # forks them all, before there is a thread
            yield pool
        except BaseException:  # Ctrl-C should not wait for a long fit
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


@contextmanager
def _mapped(plan: Plan, count: int) -> Iterator[Any]:
    """New processes, which map the table from one temporary file."""
    with TemporaryDirectory(prefix="deepshrink-", ignore_cleanup_errors=True) as folder:
        columns = plan.cohort.columns
        columns = replace(columns, numbers=_on_disk(columns.numbers, Path(folder, "table.npy")))
        packed = bytes(dumps(replace(plan, cohort=replace(plan.cohort, columns=columns))))
        given = packed, os.getpid(), folder
        pool = loky.ProcessPoolExecutor(count, initializer=remote.start_local, initargs=given)
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)


@dataclass(frozen=True)
class _Call:
    """Is unpickled as the function's result."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def _on_disk(numbers: Any, path: Path) -> _Call:
    if sparse.issparse(numbers):
        names = ("data", "indices", "indptr")
        parts = tuple(_on_disk(getattr(numbers, name), path.with_stem(name)) for name in names)
        return _Call(type(numbers), (parts, numbers.shape))
    try:
        np.save(path, numbers)
    except OSError as error:
        raise InputError(
            f"Cannot write the table for the workers to {path.parent} ({error}). "
            "Set TMPDIR to a folder that has room, or use --jobs 1."
        ) from error
    # Copy-on-write, as numba would compile every kernel again for a read-only array.
    return _Call(np.asarray, (_Call(np.load, (str(path), "c")),))
