"""Running one job on all workers that hold rows, and ending it everywhere if it fails anywhere."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple
from uuid import uuid4

from cgbm_lgb import messages, workers
from cgbm_lgb.dask import memory, shares
from cgbm_lgb.dask.ports import Link
from cgbm_lgb.dask.sums import BrokenError, Hub, Member, StoppedError
from cgbm_lgb.messages import extra
from cgbm_lgb.progress import progress

#: Seconds between two looks at the workers.
_POLL = 0.2
#: Seconds that workers get to finish their tree: after Ctrl-C, and once one of them has failed.
_GRACE, _GRACE_AFTER_FAILURE = 30.0, 2.0

#: In a worker's process: its part in each running job, for the client to stop.
_running: dict[tuple[str, int], tuple[Member, Link]] = {}


class Job(NamedTuple):
    """A function that all workers call together, with their own rows as keyword arguments."""

    function: Callable[..., Any]
    #: By argument: X, y and the weights, and the same for any validation rows.
    train: Mapping[str, Any]
    validation: Mapping[str, Any]
    #: Where LightGBM's ports begin, with 0 for any. None if the job grows no trees.
    first_port: int | None
    verbose: int | None


def run(client: Any, job: Job) -> Any:
    """The job's result, which is the same on all workers. Their warnings are given here."""
    if not (n_workers := len(client.nthreads())):
        raise RuntimeError("The cluster has no worker. Call client.wait_for_workers(n) first.")
    tables, identities = _place_rows(client, job, n_workers)
    team, name = list(tables), uuid4().hex
    hub = client.submit(Hub, len(team), actor=True, workers=team[:1], pure=False)
    tasks = []
    (actor,) = _results(client, [hub], team)
    names = [[k for k, v in own.items() if v is not None] for own in (job.train, job.validation)]
    try:
        for rank, worker in enumerate(team):
            seat = _Seat(name, rank, len(team), identities[worker], job.first_port, names)
            arguments = job.function, actor, seat, *tables[worker]
            tasks.append(client.submit(_work, *arguments, workers=[worker], pure=False))
        with progress(f"Boosting on {len(team)} workers", job.verbose) as show:
            results = _results(client, tasks, team, _Reporter(actor, show))
    except BaseException as error:
        grace = _GRACE_AFTER_FAILURE if isinstance(error, Exception) else _GRACE
        _stop(client, actor, name, dict(zip(team, tasks, strict=False)), grace)
        raise
    finally:
        # A traceback in a notebook would keep these futures, and with them the rows, alive.
        client.cancel([hub, *tasks, *(table for own in tables.values() for table in own)])
    for message, category in dict.fromkeys(said for _, own in results for said in own):
        messages.warn(message, category)
    return results[0][0]


def _place_rows(
    client: Any, job: Job, n_workers: int
) -> tuple[dict[str, list[Any]], dict[str, str]]:
    """For each worker with rows: futures of its training and validation tables, and its id."""

    def stack(table: Mapping[str, Any], among: Sequence[str]) -> dict[str, Any]:
        parts = shares.partitions(client, table, n_workers)
        extra("distributed", "dask").wait(parts)
        for failed in (part for part in parts if part.status != "finished"):
            failed.result()
        return {
            worker: client.submit(shares.stacked, own, workers=[worker], pure=False)
            for worker, own in shares.by_worker(client, parts, among).items()
        }

    train = stack(job.train, ())
    counts = [client.submit(_count, own, workers=[w], pure=False) for w, own in train.items()]
    found = dict(zip(train, _results(client, counts, list(train)), strict=True))
    # Without any row, one worker gets to say so.
    team = [worker for worker, (n_rows, _) in found.items() if n_rows] or list(train)[:1]
    tables = {worker: [train[worker]] for worker in team}
    if any(values is not None for values in job.validation.values()):
        validation = stack(job.validation, team)
        holder, example = next(iter(validation.items()))
        empty = client.submit(_emptied, example, workers=[holder], pure=False)
        for worker in team:
            tables[worker].append(validation.get(worker, empty))
    return tables, {worker: identity for worker, (_, identity) in found.items()}


def _count(table: shares.Table) -> tuple[int, str]:
    return len(table[0]), extra("distributed", "dask").get_worker().id


def _emptied(table: shares.Table) -> shares.Table:
    return tuple(own.iloc[:0].copy() for own in table)


def _results(
    client: Any, tasks: Sequence[Any], team: Sequence[str], look: Callable[[], None] | None = None
) -> list[Any]:
    """Wait for tasks that are bound to workers. Dask would wait for a lost worker to return."""
    looks_for_a_cause = 10
    while True:
        with suppress(TimeoutError, CancelledError):
            extra("distributed", "dask").wait(tasks, timeout=_POLL)
        if lost := set(team) - set(client.nthreads()):
            raise RuntimeError(
                f"The worker {min(lost)} was lost during the fit, perhaps for lack of memory. "
                "The other workers are free again, so you can fit once more."
            )
        failed = [task for task in tasks if task.status in ("error", "cancelled")]
        for task in failed:
            with suppress(BrokenError):
                task.result()
        if failed and not (looks_for_a_cause := looks_for_a_cause - 1):
            failed[0].result()
        time.sleep(_POLL if failed else 0)
        if all(task.status == "finished" for task in tasks):
            return client.gather(tasks)
        if look:
            look()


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
            time.sleep(_POLL / 4)
    finally:
        # Dask counts a task as done once it is cancelled, though its thread may still wait.
        if alive := [worker for worker in client.nthreads() if worker in tasks]:
            client.run(_free, name, workers=alive, on_error="ignore")


def _free(name: str) -> None:
    for (job, _), (member, link) in list(_running.items()):
        if job == name:
            member.stopped.set()
            link.sever()


class _Seat(NamedTuple):
    job: str
    rank: int
    n_workers: int
    worker_id: str
    first_port: int | None
    #: For each table, the arguments that its parts are.
    names: list[list[str]]


def _work(
    function: Callable[..., Any], hub: Any, seat: _Seat, *tables: shares.Table
) -> tuple[Any, list[messages.Said]]:
    distributed = extra("distributed", "dask")
    worker = distributed.get_worker()
    if worker.id != seat.worker_id:
        raise RuntimeError(f"The worker {worker.address} was restarted during the fit.")
    # Two jobs that each held one worker's only thread would wait for each other.
    distributed.secede()
    rows = {
        k: v for pair in zip(seat.names, tables, strict=False) for k, v in zip(*pair, strict=True)
    }
    member = Member(hub, seat.rank, seat.n_workers, worker.state.nthreads)
    link = Link(seat.first_port or 0)
    with ExitStack() as stack:
        _running[seat.job, seat.rank] = member, link
        stack.callback(_running.pop, (seat.job, seat.rank))
        said = stack.enter_context(messages.collected())
        stack.enter_context(memory.reusing_chunks())
        stack.enter_context(workers.joined(member))
        try:
            if seat.first_port is not None and seat.n_workers > 1:
                stack.enter_context(link.opened(worker.ip, seat.rank))
            result = function(**rows)
        except StoppedError:
            return None, []
        except ValueError as error:
            error.add_note(f"Counts of rows are those on the worker {worker.address}.")
            raise
    return None if seat.rank else result, said
