"""Run a study's tasks on the user's Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

from deepshrink.errors import InputError
from deepshrink.study.environment import environment
from deepshrink.study.memory import gigabytes, job_bytes, table_bytes
from deepshrink.study.plan import Plan
from deepshrink.study.progress import Ledger, tell

_POLL_SECONDS = 2.0


def run_on_cluster(plan: Plan, ledger: Ledger, scheduler: Any) -> None:
    """The scheduler holds the plan, so no worker's death can lose it, and a task is only a name."""
    study = f"deepshrink-{uuid4().hex}"
    run = _remotely("run_on_cluster", study, environment())
    with _connected(scheduler) as client, _explaining(plan, client), ExitStack() as cleaning:
        _warn_of_small_workers(plan, client)
        cleaning.callback(_withdraw, client, study, futures := {})
        client.publish_dataset(plan, name=study)
        finished: SimpleQueue[Any] = SimpleQueue()
        for place, name in enumerate(ledger.waiting):
            future = client.submit(run, name, key=(study, place), priority=-place)
            future.add_done_callback(finished.put)
            futures[future] = name
        while futures:
            future = _next_finished(finished, client)
            ledger.keep(futures.pop(future), future.result())
            future.release()


def _remotely(function: str, *given: Any) -> Callable[..., Any]:
    """A closure travels as code: the scheduler needs no deepshrink, and a worker can miss it."""

    def deepshrink_task(*more: Any) -> Any:
        return getattr(import_module("deepshrink.study.remote"), function)(*given, *more)

    return deepshrink_task


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    """A client that the user gave stays open."""
    try:
        from distributed import Client
        from distributed.deploy import Cluster
    except ImportError as error:
        raise InputError(
            "--scheduler needs the extra 'dask': pip install 'deepshrink[dask]'"
        ) from error
    if isinstance(scheduler, Client):
        if scheduler.asynchronous or scheduler.status != "running":
            raise InputError("The Dask client is closed or asynchronous. Give its address instead.")
        yield scheduler
        return
    if not isinstance(scheduler, str | Cluster) or not scheduler:
        raise InputError(
            "The scheduler is an address such as tcp://127.0.0.1:8786, or a Dask client or "
            f"cluster; got {scheduler!r}."
        )
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler} ({error}). "
            "Give the address that `dask scheduler` printed, and check that it still runs."
        ) from error
    with client:
        yield client


@contextmanager
def _explaining(plan: Plan, client: Any) -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(
            f"A worker lacks a module ({error}). Start the workers from this environment."
        ) from error
    except KilledWorker as error:
        raise InputError(
            "Several workers died on one task, most likely for lack of memory or at their time "
            f"limit. {_worker_needs(plan, 1)} Give them more, and run the same command."
        ) from error
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | OSError):
            raise
        raise InputError(
            "The Dask scheduler went away, or dropped the study's tasks. "
            "Start it again; with the same --out the study goes on from where it was."
        ) from error


def _next_finished(finished: SimpleQueue[Any], client: Any) -> Any:
    """A batch queue may hold the workers for hours, so their absence is told, and not refused."""
    told = False
    while True:
        try:
            return finished.get(timeout=_POLL_SECONDS)
        except Empty:
            if not client.nthreads() and not told:
                told = True
                tell(
                    "The cluster has no workers, so the study waits. Start some with "
                    f"`dask worker {client.scheduler.address}`, or stop with Ctrl-C."
                )


def _withdraw(client: Any, study: str, unfinished: dict[Any, str]) -> None:
    """Leave nothing on the cluster. A lost scheduler must not hide the error that says so."""
    if client.status == "running":
        with suppress(Exception):
            client.cancel(list(unfinished))
            client.unpublish_dataset(study)
            client.run(_remotely("forget", study), on_error="ignore")


def _warn_of_small_workers(plan: Plan, client: Any) -> None:
    for worker in client.scheduler_info()["workers"].values():
        limit, n_threads = worker["memory_limit"], worker["nthreads"]
        if limit and limit < _worker_bytes(plan, n_threads):
            tell(
                f"{_worker_needs(plan, n_threads)} One has {gigabytes(limit)}: "
                "give the workers more memory, or fewer threads."
            )
            return


def _worker_bytes(plan: Plan, n_threads: int) -> float:
    return table_bytes(plan) + n_threads * job_bytes(plan)


def _worker_needs(plan: Plan, n_threads: int) -> str:
    threads = "one thread" if n_threads == 1 else f"{n_threads} threads"
    return f"A worker of {threads} needs about {gigabytes(_worker_bytes(plan, n_threads))}."
