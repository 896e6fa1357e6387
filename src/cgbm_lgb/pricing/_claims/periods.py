"""Which row of X a claim belongs to, given its policy and perhaps its date."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._data import dates, frames
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.messages import listing

#: In place of a row of X: why a claim has none.
NO_POLICY, NO_PERIOD, OTHER_TIME, VALIDATION = -1, -2, -3, -4

#: Days are kept within this many of 1970, so that a policy and a day fit into one integer.
_SPAN = 2**22


class Dates(NamedTuple):
    """In days: each row's first and last day of cover, and each claim's date."""

    start: Array
    end: Array
    day: Array
    #: How the columns were read.
    readings: dict[str, str]


def read(period: list[pd.Series], date: pd.Series) -> Dates:
    """Both tables' dates, in the one reading that makes sense."""
    spans, days = _spans(period), dates.readings(date, f"The date {date.name!r}")
    if dates.YEARS in days and dates.YEARS not in spans:
        raise ValueError(
            f"The date {date.name!r} holds years, which cannot be placed between a start and an "
            "end date. Give the day of each claim, or a column of years as period=."
        )
    found: list[Dates] = []
    for (of_period, (start, end)), (of_date, day) in product(spans.items(), days.items()):
        counted = {of_period, of_date} & dates.ORIGINS.keys()
        if of_period in counted and of_date in counted:
            # Any common origin places the claims alike.
            sound = counted == {next(iter(dates.ORIGINS))}
        else:
            sound = not counted or ((day >= start.min()) & (day <= end.max())).any()
        own = Dates(start, end, day, {"period": of_period, "date": of_date})
        if sound and not any(_same(own, other) for other in found):
            found.append(own)
    if len(found) == 1:
        return found[0]
    names = listing([own.name for own in (*period, date)])
    if not found:
        raise ValueError(
            f"Among {names} are numbers that place no claim within the periods, whether they "
            f"count {' or '.join(dates.ORIGINS)}. {dates.CONVERT}"
        )
    side = "date" if found[0].readings["date"] != found[1].readings["date"] else "period"
    raise ValueError(
        f"The {side} in {names} is ambiguous: it can be read as {found[0].readings[side]!r}, or "
        f"as {found[1].readings[side]!r}. {dates.CONVERT}"
    )


def _same(one: Dates, other: Dates) -> bool:
    pairs = zip(one[:3], other[:3], strict=True)
    return all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)


def _spans(period: list[pd.Series]) -> dict[str, tuple[Array, Array]]:
    """By reading: each row's first and last day."""
    starts, *rest = (dates.readings(own, f"The period's column {own.name!r}") for own in period)
    missing = np.isnan(next(iter(starts.values())))
    frames.refuse_rows(missing, period[0], f"The period's column {period[0].name!r} is missing")
    if any((dates.YEARS in own) == bool(rest) for own in (starts, *rest)):
        raise ValueError(
            "period must name one column of calendar years, or two columns with the first and "
            f"the last day of cover. That does not describe {listing([c.name for c in period])}."
        )
    if not rest:
        return {dates.YEARS: (starts[dates.YEARS], dates.last_of_year(starts[dates.YEARS]))}
    # Two columns of one table have the same format, if they can.
    pairs = [(own, own) for own in starts if own in rest[0]] or product(starts, rest[0])
    spans = {
        " to ".join(dict.fromkeys((a, b))): (starts[a], np.nan_to_num(rest[0][b], nan=np.inf))
        for a, b in pairs
    }
    backwards = min((end < start for start, end in spans.values()), key=np.count_nonzero)
    frames.refuse_rows(backwards, period[1], "The period ends before it starts")
    return {reading: own for reading, own in spans.items() if (own[0] <= own[1]).all()}


def by_key(own: IntArray, claimed: IntArray, key: pd.Series, what: str) -> IntArray:
    """Each claim's row, from both tables' numbers for the keys."""
    rows = np.flatnonzero(own >= 0)
    frames.refuse_rows(
        (own >= 0) & pd.Index(own).duplicated(),
        key,
        f"{what} links claims to policies, but repeats a label",
        "Give each row of X a key of its own, which may be a list of columns. Or name the date of "
        "each claim as date=, and X's year, or its start and end dates, as period=.",
    )
    row_of = np.full(len(claimed) + 1, NO_POLICY)
    row_of[own[rows]] = rows
    return row_of[claimed]


def by_date(own: IntArray, claimed: IntArray, when: Dates, date: pd.Series) -> IntArray:
    """Each claim's row. A day on which one period ends and the next starts is the later one's."""
    known = np.isin(claimed, own[own >= 0])
    frames.refuse_rows(
        known & np.isnan(when.day),
        date,
        f"The date {date.name!r} of a claim is missing",
        "Fill it in, or remove those rows.",
    )

    def place(policy: IntArray, day: Array) -> IntArray:
        return (2 * policy + 1) * _SPAN + day.clip(1 - _SPAN, _SPAN - 1).astype(np.intp)

    rows = np.flatnonzero(own >= 0)
    rows = rows[np.lexsort((when.start[rows], own[rows]))]
    start, end = place(own[rows], when.start[rows]), place(own[rows], when.end[rows])
    day, ends = place(claimed[known], when.day[known]), np.sort(end)
    begun = np.searchsorted(start, day, "right")
    covering, going_on = (begun - np.searchsorted(ends, day, side) for side in ("left", "right"))
    # Of the periods that have begun, the one that ends last.
    record = np.where(end == np.maximum.accumulate(end), np.arange(len(end)), 0)
    chosen = np.maximum.accumulate(record)[begun - 1]
    frames.refuse_rows(
        (covering > 1) & ~((going_on == 1) & (start[chosen] == day)),
        date[known],
        "A claim's date lies in two periods of its policy",
        "Remove repeated rows of X, add a column such as the vehicle to key=, or give period= "
        "start and end dates that do not overlap.",
    )
    owner = np.full(len(claimed), NO_POLICY)
    owner[known] = np.where(covering > 0, rows[chosen], NO_PERIOD)
    owner[(when.day < when.start.min()) | (when.day > when.end.max())] = OTHER_TIME
    return owner
