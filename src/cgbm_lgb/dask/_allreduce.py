"""The sum over workers, as Dask carries it: each sends its term to a hub, and waits for the sum."""

import asyncio
import inspect
import operator
import pickle
import threading
import traceback
from contextlib import suppress
from functools import reduce
from itertools import islice
from typing import Any, TypeVar

from cgbm_lgb._utils.messages import extra

T = TypeVar("T")


class StoppedError(Exception):
    """Ends a worker's part in a fit that has failed elsewhere, or has been interrupted."""


class BrokenError(ConnectionError):
    """A worker could not reach another. The cause is usually there."""


class Hub:
    """A Dask actor. Its methods all run on one event loop, so they need no lock."""

    def __init__(self, n_workers: int) -> None:
        self._n_workers = n_workers
        self._terms: dict[int, tuple[Any, Any]] = {}
        self._sum: asyncio.Future[bytes | None] | None = None
        self._stopped = False
        self._reached: dict[str, int] = {}

    async def add(self, message: bytes) -> bytes | None:
        """The sum, once all terms are in. After ``stop`` it is None, for all workers alike."""
        rank, place, term, self._reached = pickle.loads(message)
        if self._stopped:
            return None
        pending = self._sum = self._sum or asyncio.get_running_loop().create_future()
        self._terms[rank] = place, term
        if len(self._terms) == self._n_workers:
            # In the order of ranks, so that rounding repeats.
            places, terms = zip(*(own for _, own in sorted(self._terms.items())), strict=True)
            if len(set(places)) > 1:
                raise RuntimeError(
                    "The workers have reached different steps of the fit. All of them need the "
                    "same version of cgbm-lgb."
                )
            pending.set_result(_dumps(reduce(operator.add, terms)))
            self._terms, self._sum = {}, None
        return await pending

    async def stop(self) -> None:
        self._stopped = True
        if self._sum:
            self._sum.set_result(None)
            self._sum = None

    async def reached(self) -> dict[str, int]:
        """The last round of each parameter."""
        return self._reached


class Member:
    """One worker's end of the hub."""

    def __init__(self, hub: Any, rank: int, n_workers: int, n_threads: int) -> None:
        self._hub, self.rank, self.n_workers, self.n_threads = hub, rank, n_workers, n_threads
        self._reached: dict[str, int] = {}
        #: Set from outside, in case the hub itself is gone.
        self.stopped = threading.Event()

    def allreduce_sum(self, value: T) -> T:
        term = _dumps((self.rank, _place(), value, self._reached))
        try:
            message = self._wait(self._hub.add(term))
        except (OSError, RuntimeError) as error:
            raise BrokenError(f"The sum over workers failed: {error}") from error
        if message is None:
            raise StoppedError
        return pickle.loads(message)

    def _wait(self, answer: Any) -> bytes | None:
        while not self.stopped.is_set():
            with suppress(TimeoutError):
                return answer.result(timeout=1)
        return None

    def report(self, k: int, j: str) -> None:
        self._reached[j] = k


def _dumps(value: Any) -> bytes:
    """pickle cannot write a family that the user has defined in a script or a notebook."""
    return extra("cloudpickle", "dask").dumps(value)


def _place() -> tuple[int, ...]:
    """The lines that led to a sum. Terms from different places would add up to a wrong model."""
    return tuple(line for _, line in islice(traceback.walk_stack(inspect.currentframe()), 7))
