"""Waiting for tasks that are bound to workers. Dask would wait for a lost worker to return."""

import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from cgbm_lgb.dask._allreduce import BrokenError

#: Seconds between two looks at the workers.
POLL = 0.2
#: So many looks are spent on finding out why a connection broke.
_LOOKS_FOR_A_CAUSE = 10


def wait(
    client: Any,
    tasks: Sequence[Any],
    needed: Collection[str],
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Return once all tasks have finished. Raise if one fails, or if a needed worker is lost."""
    looks = 0
    while True:
        _wait_briefly(tasks)
        if lost := set(needed).difference(present := client.nthreads()):
            raise RuntimeError(
                f"The worker {min(lost)} was lost during the fit, perhaps for lack of memory. "
                "The other workers are free again, so you can fit once more."
            )
        if not present:
            raise RuntimeError("The cluster has no worker. Call client.wait_for_workers(n) first.")
        if all(task.status == "finished" for task in tasks):
            return
        if failed := [task for task in tasks if task.status in ("error", "cancelled")]:
            for task in failed:
                with suppress(BrokenError):
                    task.result()
            if (looks := looks + 1) == _LOOKS_FOR_A_CAUSE:
                failed[0].result()
            time.sleep(POLL)
        meanwhile()


def _wait_briefly(tasks: Sequence[Any]) -> None:
    """Not ``distributed.wait``, which works only with the default client."""
    deadline = time.monotonic() + POLL
    with suppress(TimeoutError, CancelledError):
        for task in tasks:
            if not task.done():
                task.exception(timeout=max(deadline - time.monotonic(), 1e-3))
