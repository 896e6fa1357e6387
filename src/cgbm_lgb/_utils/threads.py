"""How many threads to use."""

import os
from contextvars import ContextVar

import joblib

#: During a job on a Dask worker: the number of threads that the worker has.
worker_threads: ContextVar[int | None] = ContextVar("worker_threads", default=None)


def thread_count(n_jobs: int | None) -> int:
    """Threads for ``n_jobs``. None means every core, within a limit that joblib or the user set."""
    if n_jobs:
        return int(n_jobs) if n_jobs > 0 else max(joblib.cpu_count() + 1 + int(n_jobs), 1)
    if count := worker_threads.get():
        return count
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    return max(int(limit), 1) if limit else joblib.cpu_count(only_physical_cores=True)
