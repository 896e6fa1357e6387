"""A worker's side of a job: joining the others, calling the function, and being set free."""

from collections import ChainMap
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

from cgbm_lgb._utils import messages, workers
from cgbm_lgb.dask import _memory
from cgbm_lgb.dask._allreduce import Member, StoppedError
from cgbm_lgb.dask._network import Link
from cgbm_lgb.dask._partitions import Table


class Seat(NamedTuple):
    job: str
    rank: int
    n_workers: int
    worker_id: str
    first_port: int | None


#: In a worker's process: its part in each running job, for the client to stop.
running: dict[Seat, tuple[Member, Link]] = {}


def work(
    function: Callable[..., Any], hub: Any, seat: Seat, *tables: Table
) -> tuple[Any, list[messages.Said]]:
    """The result, from the first worker only, and this worker's warnings."""
    distributed = messages.extra("distributed", "dask")
    worker = distributed.get_worker()
    if worker.id != seat.worker_id:
        raise RuntimeError(f"The worker {worker.address} was restarted during the fit.")
    # Two jobs that each held one worker's only thread would wait for each other.
    distributed.secede()
    member = Member(hub, seat.rank, seat.n_workers, worker.state.nthreads)
    link = Link(seat.first_port or 0)
    with ExitStack() as stack:
        running[seat] = member, link
        stack.callback(running.pop, seat)
        said = stack.enter_context(messages.collected())
        stack.enter_context(_memory.reusing_chunks())
        stack.enter_context(workers.joined(member))
        try:
            if seat.first_port is not None and seat.n_workers > 1:
                stack.enter_context(link.opened(worker.ip, seat.rank))
            result = function(**ChainMap(*tables))
        except StoppedError:
            return None, []
        except ValueError as error:
            error.add_note(f"Counts of rows are those on the worker {worker.address}.")
            raise
    return None if seat.rank else result, said


def free(job: str) -> None:
    """End this process's part in a job, even if it waits for a lost hub or inside LightGBM."""
    for seat, (member, link) in list(running.items()):
        if seat.job == job:
            member.stopped.set()
            link.sever()
