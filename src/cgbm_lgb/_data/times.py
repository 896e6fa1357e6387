"""The column of a trend as years, from numbers or from dates in whatever form they are kept.

A date counts by its day on the local calendar, so 1 January 2024 is 2024.0. A month or a quarter
counts by its middle day. A whole year is its number.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._data import dates, frames, levels
from cgbm_lgb._utils.arrays import Array

#: No portfolio is older. Beyond it lie placeholders such as 1900-01-01, and counts of days.
MOST_YEARS = 100

_LARGEST_YEAR = 3000
_MONTH_OR_QUARTER = re.compile(r"\s*\d{4}(-(0[1-9]|1[0-2])|-?Q[1-4])\s*")


class Times(NamedTuple):
    #: NaN where a value is missing.
    years: Array
    are_dates: bool


def read(values: pd.Series, name: str) -> Times:
    values = frames.without_arrow(values)
    if values.dtype.kind in "iuf":
        numbers = frames.numbers(values, name)
        if not (np.abs(numbers) > _LARGEST_YEAR).any():
            return Times(numbers, False)
    if values.dtype.kind in "iufM":
        return _of_dates(values, name)
    positions, distinct = values.factorize()
    plain = pd.Series([_plain(value) for value in distinct.tolist()], dtype=object)
    if all(isinstance(value, float) for value in plain):
        years, are_dates = read(plain.astype(float), name)
    else:
        years, are_dates = _of_dates(plain, name)
    return Times(np.append(years, np.nan)[positions], are_dates)


def as_dates(years: Array) -> pd.DatetimeIndex:
    """The days that ``read`` turns into these years."""
    first, length = _first_day_and_length((np.floor(years) - 1970).astype("datetime64[Y]"))
    days = np.round(years % 1 * length).astype("timedelta64[D]")
    return pd.DatetimeIndex((first + days).astype("datetime64[s]"))


def _plain(value: Any) -> Any:
    """A number as a float, and a period as its year or its middle day. Anything else as it is."""
    if isinstance(value, str) and _MONTH_OR_QUARTER.fullmatch(value):
        value = pd.Period(value.strip())
    if isinstance(value, pd.Period):
        first, last = (value.asfreq("D", end).ordinal for end in ("start", "end"))
        return float(value.year) if last - first >= 364 else np.datetime64((first + last) // 2, "D")
    return float(value) if levels.NUMBER.fullmatch(str(value)) else value


def _of_dates(values: pd.Series, name: str) -> Times:
    found = dates.readings(values, f"{name}, unless it holds years,")
    days, *others = found.values()
    if not all(np.array_equal(days, own, equal_nan=True) for own in others):
        raise ValueError(
            f"{name} has values such as {levels.level_text(values.dropna().iloc[0])}, which could "
            f"be read as: {'; '.join(found)}. {dates.CONVERT}"
        )
    whole = days.astype("datetime64[D]").astype("datetime64[Y]")
    first, length = _first_day_and_length(whole)
    return Times(1970 + whole.astype(float) + (days - first.astype(float)) / length, True)


def _first_day_and_length(years: Any) -> tuple[Any, Array]:
    first, after = (own.astype("datetime64[D]") for own in (years, years + np.timedelta64(1, "Y")))
    return first, (after - first) / np.timedelta64(1, "D")
