"""How much memory a study needs, and how many of its jobs this machine has room for."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from scipy import sparse

from deepshrink.errors import InputError
from deepshrink.preprocessing.preparation import fit_preparation
from deepshrink.study.plan import Plan
from deepshrink.study.progress import tell

# Fitted to the peaks that `benchmarks/cluster.py estimate` measures.
_BYTES_A_JOB = 150e6  # compiled kernels, and blocks of a fixed size
_BYTES_A_ROW = 2000  # held-out scores of each fold and setting, and trees
_BYTES_A_CELL = 16  # of the table once it is dense: a fold's views of it, and the models' arrays

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, "" being version 2: the file of the limit, and the statistic that cannot be freed.
_GROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def table_bytes(plan: Plan) -> int:
    numbers = plan.cohort.columns.numbers
    if sparse.issparse(numbers):
        return int(numbers.data.nbytes + numbers.indices.nbytes)
    return int(numbers.nbytes)


def job_bytes(plan: Plan) -> float:
    """The most that one task holds, beside the table that all share."""
    cohort = plan.cohort
    n_rows, n_columns = cohort.columns.shape
    if sparse.issparse(cohort.columns.numbers) and cohort.kind != "other":  # rare taxa never swell
        n_columns = len(fit_preparation(cohort.columns, cohort.kind).sources)
    return _BYTES_A_JOB + table_bytes(plan) + n_rows * (_BYTES_A_ROW + _BYTES_A_CELL * n_columns)


def jobs_that_fit(plan: Plan, wanted: int, insisting: bool) -> int:
    """A number that the user gave stands, since the estimate may err."""
    each, free = job_bytes(plan), free_bytes()
    fitting = int(free // each)
    if fitting >= wanted:
        return wanted
    needs = f"Each job needs about {gigabytes(each)} of memory, and {gigabytes(free)} are free"
    smaller = "Leave out features (with --rank or --exclude), or run it elsewhere with --scheduler"
    if insisting:
        mend = f"Use --jobs {fitting}" if fitting else smaller
        tell(f"{needs}, so the study may be killed. {mend}.")
        return wanted
    if not fitting:
        raise InputError(f"{needs}. {smaller}. With --jobs 1 it is tried anyway.")
    if plan.settings.progress:
        tell(f"{needs}, so the study uses {fitting} of {wanted} cores.")
    return fitting


def free_bytes() -> int:
    """What the machine has, or what a container or a batch job allows, if that is less."""
    return max(0, min([psutil.virtual_memory().available, *_room_in_groups()]))


def gigabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.{1 if n_bytes > 1e9 else 2}f} GB"


def _room_in_groups() -> Iterator[int]:
    """In each Linux control group around this process; SLURM sets its limit on an outer one."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        (limit, held), own = _GROUP_FILES[controller], Path(path.lstrip("/"))
        for folder in (_GROUPS / controller / group for group in (own, *own.parents)):
            with suppress(OSError, ValueError):  # absent, or "max"
                words = (folder / "memory.stat").read_text().split()
                yield int((folder / limit).read_text()) - int(words[words.index(held) + 1])
