"""Levels as text, and the ways in which files and other types spell the same level."""

import datetime
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._utils.arrays import IntArray

NUMBER = re.compile(r"\s*[+-]?\d{1,15}(\.\d+)?\s*")
#: With its default arguments, pandas reads these from a file as missing values.
READ_AS_MISSING = frozenset(
    ["", "#N/A", "#NA", "<NA>", "N/A", "n/a", "NA", "NaN", "nan", "None", "NULL", "null"]
)

#: The quotes and dashes that a spreadsheet puts in place of typed ones.
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u2013", "''-")
_BAND = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")
_FRACTION = re.compile(r"-?(0|[1-9]\d{0,14})\.(0|\d*[1-9])")
_MIDNIGHT = re.compile(r"[ T]00:00:00(\.0+)?$")


def factorize(values: pd.Series) -> tuple[IntArray, list[str]]:
    """Each row's position in a list of levels (-1 if missing), and that list as text."""
    array = frames.without_arrow(values).array
    if isinstance(array, pd.Categorical) and len(array.categories) <= len(array) + 100:
        positions, levels = array.codes, array.categories
    else:
        try:
            positions, levels = array.factorize()
        except TypeError as error:
            raise TypeError(f"Column {values.name!r} must hold single values: {error}") from None
    return positions, [
        level if type(level) is str else level_text(level) for level in levels.tolist()
    ]


def occurrences(positions: IntArray, n_levels: int) -> IntArray:
    return np.bincount(positions[positions >= 0], minlength=n_levels)


def levels_in(values: pd.Series) -> list[str]:
    """The levels that occur in a column, as text and in their natural order."""
    positions, texts = factorize(values)
    return in_order(set(compress(texts, occurrences(positions, len(texts)))))


def in_order(texts: Iterable[str]) -> list[str]:
    """Numbers in order of value, and then the other levels in alphabetical order."""
    # Two plain sorts are several times faster than one on pairs.
    return sorted(sorted(texts), key=lambda text: float(text) if NUMBER.fullmatch(text) else np.inf)


def level_text(level: object) -> str:
    """A level as it reads in a CSV file, with ``3.0`` the same as ``3``."""
    if isinstance(level, float | np.floating) and level.is_integer():
        return str(int(level))
    if isinstance(level, datetime.datetime):
        return str(level).removesuffix(" 00:00:00")
    if isinstance(level, bytes):
        return level.decode(errors="backslashreplace")
    return str(level)


def untyped(text: str) -> str:
    """One spelling for all dtypes: ``True`` becomes 1, and ``(0.0, 5.0]`` becomes ``(0, 5]``."""
    if band := _BAND.fullmatch(text):
        return f"{band[1]}{untyped(band[2])}, {untyped(band[3])}{band[4]}"
    if _FRACTION.fullmatch(text):
        if text.endswith(".0"):
            return text[:-2]
        # This many digits come from a float32 that was cast to float64, or from a rounding error.
        return str(np.float32(text)) if len(text) > 15 else text
    return {"True": "1", "False": "0"}.get(text) or _MIDNIGHT.sub("", text)


def loose(text: str) -> str:
    """A spelling that also ignores case, outer spaces and leading zeros."""
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN_PUNCTUATION).strip()
    text = level_text(float(text)) if NUMBER.fullmatch(text) else text
    return untyped(text.title()).casefold()


def by_loose_spelling(levels: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for level in levels:
        groups[loose(level)].append(level)
    return dict(groups)
