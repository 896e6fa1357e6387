"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from cgbm_lgb._utils import status, workers


@contextmanager
def progress(
    title: str, verbose: int | None, rounds: int | None = None
) -> Iterator[Callable[[int, str], None]]:
    """A bar of rounds. Unless asked for, it shows only on a long fit that somebody is watching."""
    if member := workers.member():
        yield member.report
        return
    if not status.is_shown(verbose):
        yield lambda k, j: None
        return
    reached: dict[str, int] = {}
    delay = 0 if verbose else status.LONG_CALL
    with tqdm(desc=title, total=rounds, unit=" rounds", delay=delay, leave=bool(verbose)) as bar:

        def show(k: int, j: str) -> None:
            reached[j] = k
            bar.set_postfix(reached, refresh=False)
            bar.update(k - bar.n)

        yield show
