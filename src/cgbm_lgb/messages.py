"""Wording that errors and warnings share."""

import difflib
import inspect
import warnings
from collections.abc import Iterable, Sequence


def listing(items: Sequence[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def count_rows(count: int) -> str:
    return f"{count:,} row" if count == 1 else f"{count:,} rows"


def suggestion(name: object, valid: Iterable[object]) -> str:
    """A sentence with the valid name nearest to a wrong one, or else the choices."""
    names = {str(choice).lower(): choice for choice in valid}
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    if nearest and isinstance(name, str):
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"The choices are {listing(list(names.values()), most=25)}."


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, pointing at the caller's line however deep in this package we are."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("cgbm_lgb."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
