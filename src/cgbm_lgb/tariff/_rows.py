"""Finding the table and the rows that a user names."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data.levels import level_text, untyped
from cgbm_lgb._utils.arrays import IntArray
from cgbm_lgb._utils.messages import listing, suggestion
from cgbm_lgb.tariff._axes import MISSING, Axis, Bands, Groups, stand_in
from cgbm_lgb.tariff._table import RatingTable


def position(tables: Sequence[RatingTable], key: Any) -> int:
    """The place of the table that goes by a column, a pair of columns, or its name."""
    key = tuple(key) if isinstance(key, list) else key
    keys, names = [table.key for table in tables], [table.name for table in tables]
    for known in (keys, names):
        if key in known:
            return known.index(key)
    if isinstance(key, tuple) and key[::-1] in keys:
        raise ValueError(f"The table is by {key[::-1]!r}. Name it and its rows in that order.")
    raise ValueError(f"The tariff has no table {key!r}. {suggestion(key, keys)}")


def select(table: RatingTable, row: Any) -> IntArray:
    """The cells of the flattened table that a row's name stands for.

    That is a level, a group, a zone, a number for its band, an interval for the bands in it, or
    None for a missing value. A two-way table takes a pair, in which ``...`` is a whole side.
    """
    first, *second = table.axes
    zones = [] if table.zones is None else [zone for zone in pd.unique(table.zones.ravel()) if zone]
    is_level = not second and isinstance(first, Groups) and row in first.row_of
    if isinstance(row, str) and row in zones and not is_level:
        return np.flatnonzero(table.zones == row)
    try:
        if second and not (isinstance(row, tuple) and len(row) == 2):
            raise ValueError(f"A row of {table.key!r} is a pair of values, not {row!r}.")
        sides = zip(table.axes, row if second else [row], strict=True)
        rows = [_rows(axis, value) for axis, value in sides]
    except ValueError as error:
        if not zones:
            raise
        raise ValueError(f"{error} Its zones are {listing(zones)}.") from None
    return np.arange(table.selected.size).reshape(table.shape)[np.ix_(*rows)].ravel()


def _rows(axis: Axis, value: Any) -> Sequence[int]:
    if value is Ellipsis:
        return range(len(axis))
    if pd.isna(value) is True or (isinstance(value, str) and value == MISSING):
        return [len(axis) - 1] if isinstance(axis, Bands) else [_missing_group(axis)]
    if isinstance(value, str) and value in axis.labels:
        return [axis.labels.index(value)]
    return _bands(axis, value) if isinstance(axis, Bands) else [_group(axis, level_text(value))]


def _bands(axis: Bands, value: Any) -> Sequence[int]:
    if isinstance(value, Real | np.bool_):
        return axis.rows(np.array([value], dtype=float)).tolist()
    if not isinstance(value, pd.Interval):
        raise ValueError(
            f"{axis.column!r} has bands, so name one by a number in it, not by {value!r}."
        )
    ends = [-np.inf, *axis.edges, np.inf]
    if value.left not in ends or value.right not in ends or value.left == value.right:
        raise ValueError(
            f"{value} does not run from one edge of {axis.column!r} to another. The edges are "
            f"{listing(ends, most=30)}."
        )
    return range(ends.index(value.left), ends.index(value.right))


def _missing_group(axis: Groups) -> int:
    level = stand_in(axis.row_of, axis.had_missing)
    return len(axis) - 1 if level is None else _group(axis, level)


def _group(axis: Groups, text: str) -> int:
    same = [level for level in axis.row_of if untyped(level) == untyped(text)]
    if text not in axis.row_of and len(same) != 1:
        raise ValueError(
            f"{axis.column!r} has no level {text!r} (a missing value is named by None). "
            + suggestion(text, axis.row_of)
        )
    row = axis.row_of[text if text in axis.row_of else same[0]]
    if len(axis.members[row]) > 1:
        raise ValueError(
            f"The level {text!r} of {axis.column!r} shares its row with others: "
            f"{listing(axis.members[row])}. To change them all, name {axis.names[row]!r}."
        )
    return row
