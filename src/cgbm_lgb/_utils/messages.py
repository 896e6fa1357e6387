"""Wording that errors and warnings share."""

import difflib
import importlib
import inspect
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

#: A warning's text and category.
Said = tuple[str, type[Warning]]

_collected: ContextVar[list[Said] | None] = ContextVar("collected", default=None)


def listing(items: Sequence[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def count_rows(count: int) -> str:
    return f"{count:,} row" if count == 1 else f"{count:,} rows"


def no_mean(family: str, missing: int, rows: int) -> str:
    """Why some expected values are infinite or NaN, and what can be priced instead."""
    return (
        f"The fitted {family!r} has so heavy a tail that {missing:,} of {count_rows(rows)} have no "
        "finite mean, so predict() gives inf or NaN for them. Price "
        "claims up to a limit, with predict_dist(X).limited_mean(limit) or .layer(attachment, "
        "limit). If the largest claims are smaller than this tail suggests, choose a lighter one "
        "with compare_families."
    )


def suggestion(name: object, valid: Iterable[object]) -> str:
    """A sentence with the valid name nearest to a wrong one, or else the choices."""
    names = {str(choice).lower(): choice for choice in valid}
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    if nearest and isinstance(name, str):
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"The choices are {listing(list(names.values()), most=25)}."


def extra(module: str, name: str) -> Any:
    """Import a module that only an extra of this package installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module}, which comes with the extra {name!r}. In a clone of cgbm-lgb, "
            f'run pip install ".[{name}]".'
        ) from error


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, pointing at the caller's line however deep in this package we are."""
    if (said := _collected.get()) is not None:
        said.append((message, category))
        return
    frame, level = inspect.currentframe(), 1
    ours = ("cgbm_lgb.", "contextlib")
    while frame is not None and frame.f_globals.get("__name__", "").startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def collected() -> Iterator[list[Said]]:
    """Keep this thread's warnings back. ``catch_warnings`` would change those of all threads."""
    said: list[Said] = []
    token = _collected.set(said)
    try:
        yield said
    finally:
        _collected.reset(token)


@contextmanager
def without(pattern: str) -> Iterator[None]:
    """Drop this thread's warnings that begin with a pattern, and give the others afterwards."""
    with collected() as said:
        yield
    for message, category in said:
        if not re.match(pattern, message):
            warn(message, category)
