"""The sum over workers, which on one machine does nothing.

On a cluster, every worker runs the same fit on its own rows. Whatever depends on all rows goes
through ``allreduce_sum``, so all workers take the same decisions. They must reach each sum
together: a branch that has a sum in it may only test what is the same everywhere.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

import numpy as np

from cgbm_lgb._utils.arrays import Array, Float32Array, IntArray
from cgbm_lgb._utils.threads import worker_threads

T = TypeVar("T")

_QUANTILES = 4096
#: No worker knows all groups, so they are numbered by a hash below this.
GROUP_NUMBERS = 2**18


class Member(Protocol):
    """One worker's place in a fit on a cluster."""

    rank: int
    n_workers: int
    n_threads: int

    def allreduce_sum(self, value: T) -> T: ...

    def report(self, k: int, j: str) -> None: ...


_member: ContextVar[Member | None] = ContextVar("member", default=None)


def member() -> Member | None:
    """None on one machine."""
    return _member.get()


@contextmanager
def joined(own: Member) -> Iterator[None]:
    token, threads = _member.set(own), worker_threads.set(own.n_threads)
    try:
        yield
    finally:
        _member.reset(token)
        worker_threads.reset(threads)


def allreduce_sum(value: T) -> T:
    """The sum over workers of a number or an array. Lists add up too, by being joined."""
    own = _member.get()
    return value if own is None else own.allreduce_sum(value)


def anywhere(condition: Any) -> bool:
    return allreduce_sum(int(bool(condition))) > 0


def ratio(numerator: float, denominator: float) -> float:
    """One sum over workers, divided by another."""
    return np.divide(*allreduce_sum(np.array([numerator, denominator], dtype=float)))


def mean(values: Array | Float32Array, weights: Array | None = None) -> float:
    if weights is None:
        return ratio(values.sum(dtype=float), len(values))
    return ratio((values * weights).sum(), weights.sum())


def largest(values: Array | IntArray) -> Any:
    return max(allreduce_sum([values.max()] if values.size else []), default=0)


def bincount(numbers: IntArray, weights: Array | None = None) -> Array:
    return allreduce_sum(np.bincount(numbers, weights, largest(numbers) + 1).astype(float))


def median(values: Array) -> float:
    """On a cluster, the median of the workers' medians."""
    return float(np.median(allreduce_sum([np.median(values)] if len(values) else [])))


def pooled(values: Array, weights: Array | None = None, exactly: bool = False) -> Array:
    """A column's values on all workers, and below them their weights.

    A worker with many different values sends only quantiles, each with the weight since the last.
    """
    if weights is None:
        distinct, totals = np.unique(values, return_counts=True)
    else:
        distinct, positions = np.unique(values, return_inverse=True)
        totals = np.bincount(positions, weights)
    reached = np.cumsum(totals)
    if len(distinct) > _QUANTILES and not exactly:
        kept = np.unique(np.searchsorted(reached, np.linspace(0, reached[-1], _QUANTILES)))
        distinct, reached = distinct[kept], reached[kept]
    return np.hstack(allreduce_sum([np.array([distinct, np.diff(reached, prepend=0)])]))


def agreed(value: T, what: str) -> T:
    """Something that each worker has worked out from its own rows, checked to be the same."""
    if any(other != value for other in allreduce_sum([value])):
        raise ValueError(f"The workers' rows differ in {what}.")
    return value
