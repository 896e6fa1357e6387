"""A line that says what a long call is doing. Most calls end before it shows."""

import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event, Thread
from time import monotonic
from typing import TypeVar

from tqdm import tqdm

#: Seconds after which a call shows its progress unasked, and those between two updates.
LONG_CALL, _REFRESH = 2.0, 0.25

#: The call at work, and the steps within it, from the outermost in.
_doing: ContextVar[list[object] | None] = ContextVar("doing", default=None)

T = TypeVar("T")


def is_shown(verbose: int | None) -> bool:
    """By default, progress shows only where somebody is watching."""
    if verbose is None:
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return verbose > 0


def verbosity_of(settings: Iterable[int | None]) -> int | None:
    """That of several models together. Any setting counts for more than the default."""
    return max((own for own in settings if own is not None), default=None)


@contextmanager
def working(title: str, verbose: int | None = None) -> Iterator[None]:
    """Around a call that may be long. Within another such call, it leaves the line to that one."""
    if _doing.get() is not None:
        yield
        return
    doing: list[object] = [title]
    token, done = _doing.set(doing), Event()
    # A single step of NumPy can take seconds, so the line has a thread of its own.
    line = Thread(target=_show, args=(doing, done), daemon=True) if is_shown(verbose) else None
    try:
        if line:
            line.start()
        yield
    finally:
        done.set()
        _doing.reset(token)
        if line and line.is_alive():
            line.join()


@contextmanager
def step(title: object) -> Iterator[None]:
    """Name a part of the call that is at work, if there is one. It shows as ``str`` has it."""
    doing = _doing.get() or []
    doing.append(title)
    try:
        yield
    finally:
        doing.remove(title)


def counted(items: Collection[T], noun: str) -> Iterator[T]:
    """Each item as a step, such as "segment 3 of 200"."""
    if len(items) < 2:
        yield from items
        return
    for number, item in enumerate(items, 1):
        with step(f"{noun} {number:,} of {len(items):,}"):
            yield item


def _show(doing: list[object], done: Event) -> None:
    start = monotonic()
    if done.wait(LONG_CALL):
        return

    def text() -> str:
        return f"[{tqdm.format_interval(monotonic() - start)}] {': '.join(map(str, doing))}"

    with tqdm(desc=text(), bar_format="{desc}", leave=False) as line:
        while not done.wait(_REFRESH):
            line.set_description_str(text())
