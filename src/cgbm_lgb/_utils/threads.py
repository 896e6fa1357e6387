"""How many threads to use, and handing work to them."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Generic, TypeVar

import joblib

#: During a job on a Dask worker: the number of threads that the worker has.
worker_threads: ContextVar[int | None] = ContextVar("worker_threads", default=None)
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """Threads for ``n_jobs``. None means every core, within a limit that joblib or the user set."""
    if n_jobs:
        return int(n_jobs) if n_jobs > 0 else max(joblib.cpu_count() + 1 + int(n_jobs), 1)
    if count := worker_threads.get():
        return count
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    return max(int(limit), 1) if limit else joblib.cpu_count(only_physical_cores=True)


@contextmanager
def pool(count: int, prepare: Callable[[], object] | None = None) -> Iterator[None]:
    """Inside, so many threads do the jobs. Outside, whoever asks for a result does its job.

    Each thread calls ``prepare`` as it starts.
    """
    executor = ThreadPoolExecutor(count, initializer=prepare)
    token = _pool.set(executor if count > 1 else None)
    try:
        yield
    finally:
        _pool.reset(token)
        executor.shutdown(cancel_futures=True)


class Job(Generic[Result]):
    """Work that a free thread of the pool may start before its result is needed."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work, executor = work, _pool.get()
        self._future = executor.submit(copy_context().run, work) if executor else None

    def result(self) -> Result:
        """To be called once. It never waits for a job that has not begun, so jobs can have jobs."""
        if self._future is None or self._future.cancel():
            return self._work()
        return self._future.result()


def each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """As ``map``, in the threads of the pool."""
    executor = _pool.get()
    if executor is None:
        return [*map(work, items)]
    futures = [executor.submit(copy_context().run, work, item) for item in items]
    return [future.result() for future in futures]
