"""Running one job on all workers that hold rows, and ending it everywhere if it fails anywhere."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import uuid4

from cgbm_lgb._utils import messages
from cgbm_lgb._utils.progress import progress
from cgbm_lgb.dask import _placement, _worker_job
from cgbm_lgb.dask._allreduce import Hub
from cgbm_lgb.dask._partitions import Table
from cgbm_lgb.dask._waiting import POLL, wait

#: Seconds that workers get to finish their tree: after Ctrl-C, and once one of them has failed.
_GRACE, _GRACE_AFTER_FAILURE = 30.0, 2.0


class Job(NamedTuple):
    """A function that all workers call together, with their own rows as keyword arguments."""

    function: Callable[..., Any]
    train: Table
    validation: Table
    #: Where LightGBM's ports begin, with 0 for any. None if the job grows no trees.
    first_port: int | None
    verbose: int | None


def run(client: Any, job: Job) -> Any:
    """The job's result, which is the same on all workers. Their warnings are given here."""
    wait(client, [], ())  # It refuses a cluster without workers.
    team = _placement.place(client, job.train, job.validation)
    hub = client.submit(Hub, len(team), actor=True, workers=[min(team)], pure=False)
    try:
        wait(client, [hub], team)
        with client.as_current():  # An actor looks for its client, which need not be the default.
            results = _together(client, job, hub.result(), team)
    finally:
        # A traceback in a notebook would keep these futures, and with them the rows, alive.
        client.cancel([hub, *(table for share in team.values() for table in share.tables)])
    for message, category in dict.fromkeys(said for _, own in results for said in own):
        messages.warn(message, category)
    return results[0][0]


def _together(client: Any, job: Job, hub: Any, team: Mapping[str, _placement.Share]) -> list[Any]:
    name, tasks = uuid4().hex, {}
    try:
        for rank, (worker, share) in enumerate(team.items()):
            seat = _worker_job.Seat(name, rank, len(team), share.worker_id, job.first_port)
            arguments = job.function, hub, seat, *share.tables
            tasks[worker] = client.submit(
                _worker_job.work, *arguments, workers=[worker], pure=False
            )
        with progress(f"Boosting on {len(team)} workers", job.verbose) as show:
            wait(client, list(tasks.values()), team, _Reporter(hub, show))
        return client.gather(list(tasks.values()))
    except BaseException as error:
        grace = _GRACE_AFTER_FAILURE if isinstance(error, Exception) else _GRACE
        _stop(client, hub, name, tasks, grace)
        raise


class _Reporter:
    """Shows the rounds that the workers have reached, without ever waiting for an answer."""

    def __init__(self, hub: Any, show: Callable[[int, str], None]) -> None:
        self._hub, self._show, self._answer = hub, show, hub.reached()

    def __call__(self) -> None:
        # If the hub's worker is gone, the next look at the workers tells.
        with suppress(OSError, RuntimeError):
            if self._answer.done():
                for j, k in sorted(self._answer.result().items(), key=lambda item: item[1]):
                    self._show(k, j)
                self._answer = self._hub.reached()


def _stop(client: Any, hub: Any, name: str, tasks: Mapping[str, Any], grace: float) -> None:
    """Let the workers end at their next sum, and then free any that wait inside LightGBM."""
    with suppress(RuntimeError):
        hub.stop()
    deadline = time.monotonic() + grace
    try:
        while time.monotonic() < deadline and not all(task.done() for task in tasks.values()):
            time.sleep(POLL / 4)
    finally:
        # Dask counts a task as done once it is cancelled, though its thread may still wait.
        if alive := [worker for worker in client.nthreads() if worker in tasks]:
            client.run(_worker_job.free, name, workers=alive, on_error="ignore")
