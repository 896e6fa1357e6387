"""Every way in which a column can be read as dates, each as days from 1970."""

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames, levels
from cgbm_lgb._utils.arrays import Array

#: The reading of a column such as 2021, 2022. It gives each year's first day.
YEARS = "years"
#: The days from which R, SAS and Excel count.
ORIGINS = {f"days from {day}": day for day in ("1970-01-01", "1960-01-01", "1899-12-30")}
CONVERT = "Convert the column with pd.to_datetime, giving its format= or its unit= and origin=."

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR, _MONTH, _DAY = r"(?P<year>\d{4})", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_NAMED = r"(?P<month>[a-z]{3})[a-z]*"
_FORMATS = {
    "year, month, day": f"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
    "day, month, year": f"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}",
    "month, day, year": f"{_MONTH}[-/.]{_DAY}[-/.]{_YEAR}",
    "day, name of month, year": f"{_DAY}[-/ ]?{_NAMED}[-/ ]?{_YEAR}",
    "name of month, day, year": f"{_NAMED} {_DAY},? {_YEAR}",
}


def readings(values: pd.Series, name: str) -> dict[str, Array]:
    """By the name of each reading that suits all values: the days, with NaN where one is missing.

    A time of day is ignored, so a time with a zone keeps its local date.
    """
    values = frames.without_arrow(values)
    if values.dtype.kind == "M":
        return {"dates": _days(values.dt.tz_localize(None).to_numpy())}
    positions, texts = levels.factorize(values)
    distinct = pd.Series(texts, dtype=object).str.strip().str.lower()
    present = np.flatnonzero((levels.occurrences(positions, len(texts)) > 0) & (distinct != ""))
    distinct = distinct.iloc[present]
    numbers = pd.to_numeric(distinct, errors="coerce").to_numpy(float)
    found = _of_numbers(numbers) if np.isfinite(numbers).all() else _of_text(distinct, name)
    result = {}
    for reading, days in found.items():
        by_level = np.full(len(texts) + 1, np.nan)
        by_level[present] = days
        result[reading] = by_level[positions]
    return result


def last_of_year(first: Array) -> Array:
    return _days(first.astype("datetime64[D]").astype("datetime64[Y]") + 1) - 1


def _of_numbers(numbers: Array) -> dict[str, Array]:
    if not len(numbers):
        return {"dates": numbers}
    if ((numbers >= 1900) & (numbers <= 2200)).all():
        return {YEARS: _calendar(np.floor(numbers), np.ones(1), np.ones(1))}
    packed = _calendar(numbers // 10_000, numbers // 100 % 100, numbers // 1 % 100)
    if np.isfinite(packed).all():
        return {"YYYYMMDD": packed}
    return {
        reading: np.floor(numbers) + _days(np.array([origin], "datetime64[D]"))
        for reading, origin in ORIGINS.items()
    }


def _of_text(texts: pd.Series, name: str) -> dict[str, Array]:
    found = {}
    for reading, pattern in _FORMATS.items():
        parts = texts.str.extract(f"^{pattern}(?:[ t:].*)?$")
        named = parts["month"].map({own: k for k, own in enumerate(_MONTHS, 1)})
        parts = parts.apply(pd.to_numeric, errors="coerce").astype(float)
        parts["month"] = parts["month"].fillna(named)
        found[reading] = _calendar(*parts[["year", "month", "day"]].to_numpy(float).T)
    unread = min(map(np.isnan, found.values()), key=np.count_nonzero)
    if unread.any():
        raise ValueError(
            f"{name} must hold dates in one format, with all four digits of the year, but has "
            f"{texts[unread].iloc[0]!r}. {CONVERT}"
        )
    return {reading: days for reading, days in found.items() if np.isfinite(days).all()}


def _calendar(year: Array, month: Array, day: Array) -> Array:
    """NaN for a day that does not exist. pandas 2 could not hold an end date of 9999-12-31."""
    valid = (year >= 1800) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, 12 * (year - 1970) + month - 1, 0).astype("datetime64[M]")
    days = _days(months) + day - 1
    return np.where(valid & (days < _days(months + 1)), days, np.nan)


def _days(times: np.ndarray) -> Array:
    return np.where(np.isnat(times), np.nan, times.astype("datetime64[D]").astype(np.int64))
