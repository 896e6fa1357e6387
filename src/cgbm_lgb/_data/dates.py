"""The column of a trend as years, from numbers or from dates in whatever form they are kept.

A date counts by its day on the local calendar, so 1 January 2024 is 2024.0. A month or a quarter
counts by its middle day. A whole year is its number.
"""

import datetime
import re
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames, levels
from cgbm_lgb._utils.arrays import Array

#: No portfolio is older. Beyond it lie placeholders such as 1900-01-01, and counts of days.
MOST_YEARS = 100

_LARGEST_YEAR = 3000
_DAY = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)([ T]\d.*)?")
_MONTH_OR_QUARTER = re.compile(r"\d{4}(-(0[1-9]|1[0-2])|-?Q[1-4])")
_NO_DAY = np.datetime64("NaT", "D")


class Times(NamedTuple):
    #: NaN where a value is missing.
    years: Array
    are_dates: bool


def read(values: pd.Series, name: str) -> Times:
    values = frames.without_arrow(values)
    if values.dtype.kind == "M":
        return Times(_years(values.dt.tz_localize(None).to_numpy().astype("datetime64[D]")), True)
    if values.dtype.kind in "iuf":
        years = frames.numbers(values, name)
    else:
        positions, distinct = values.factorize()
        found = [_one(value, name) for value in distinct.tolist()]
        if days := [own for own in found if isinstance(own, np.datetime64)]:
            if len(days) < len(found):
                raise ValueError(f"{name} mixes dates with numbers. Give all of them in one form.")
            return Times(_years(np.array([*days, _NO_DAY]))[positions], True)
        years = np.array([*found, np.nan], dtype=float)[positions]
    if (beyond := np.abs(years) > _LARGEST_YEAR).any():
        raise ValueError(
            f"{name} must be in years, but has the value {years[beyond][0]:.12g}. If such numbers "
            "stand for dates, convert them: pd.to_datetime(x.astype(str), format='%Y%m%d')."
        )
    return Times(years, False)


def as_dates(years: Array) -> pd.DatetimeIndex:
    """The days that ``read`` turns into these years."""
    whole = (np.floor(years) - 1970).astype("datetime64[Y]")
    first, length = _first_day_and_length(whole)
    days = np.round(years % 1 * length).astype("timedelta64[D]")
    return pd.DatetimeIndex((first + days).astype("datetime64[s]"))


def _years(days: Any) -> Array:
    whole = days.astype("datetime64[Y]")
    first, length = _first_day_and_length(whole)
    return np.asarray(1970 + whole.astype(float) + (days - first) / np.timedelta64(1, "D") / length)


def _first_day_and_length(years: Any) -> tuple[Any, Array]:
    first, after = (own.astype("datetime64[D]") for own in (years, years + np.timedelta64(1, "Y")))
    return first, (after - first) / np.timedelta64(1, "D")


def _one(value: object, name: str) -> float | np.datetime64:
    """A number of years, or a day."""
    if isinstance(value, str):
        value = _from_text(value.strip())
    if isinstance(value, pd.Period):
        first, last = (value.asfreq("D", end).ordinal for end in ("start", "end"))
        return value.year if last - first >= 364 else np.datetime64((first + last) // 2, "D")
    if isinstance(value, datetime.date):
        return np.datetime64(datetime.date(value.year, value.month, value.day))
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[D]")
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        return float(value)
    raise ValueError(
        f"{name} must hold years or dates, but has {value!r}. As text, a date must start with its "
        "year, as in '2024-03-15', '2024-03' or '2024Q1'. Convert others with "
        "pd.to_datetime(..., format=...)."
    )


def _from_text(text: str) -> object:
    if levels.NUMBER.fullmatch(text):
        return float(text)
    if _MONTH_OR_QUARTER.fullmatch(text):
        return pd.Period(text)
    if day := _DAY.fullmatch(text):
        with suppress(ValueError):
            return datetime.date(int(day[1]), int(day[2]), int(day[3]))
    return text
