"""A fit's progress, on the line of ``status``."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from time import monotonic

from tqdm import tqdm

from cgbm_lgb._utils import status, workers


def fitting(verbose: int | None) -> AbstractContextManager[None]:
    """Around a whole fit. On a cluster, the client shows the line."""
    return status.working("fit", False if workers.member() else verbose)


class _Rounds:
    """A bar, which is only drawn when the line asks for it."""

    def __init__(self, title: str, total: int | None) -> None:
        self._title, self._total, self._start = title, total, monotonic()
        self._reached: dict[str, int] = {}

    def reach(self, k: int, j: str) -> None:
        # A new dict, since the line reads it from another thread.
        self._reached = self._reached | {j: k}

    def __str__(self) -> str:
        reached, seconds = self._reached, monotonic() - self._start
        each = ", ".join(f"{j}={k}" for j, k in reached.items())
        done = max(reached.values(), default=0)
        return tqdm.format_meter(
            done, self._total, seconds, prefix=self._title, ascii=True, unit=" rounds", postfix=each
        )


@contextmanager
def progress(
    title: str, verbose: int | None, rounds: int | None = None
) -> Iterator[Callable[[int, str], None]]:
    """A bar of rounds. If progress is asked for, its last state stays on a line of its own."""
    if member := workers.member():
        yield member.report
        return
    with fitting(verbose), status.step(bar := _Rounds(title, rounds)):
        yield bar.reach
    if verbose and verbose > 0:
        tqdm.write(str(bar), sys.stderr)
