"""Comparing a table that was read from a workbook with the one that was written to it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.tariff._axes import Axis, Bands, Groups
from cgbm_lgb.tariff._changes import differences
from cgbm_lgb.tariff._plan import Change
from cgbm_lgb.tariff._table import EVIDENCE, RatingTable

ACTION = "workbook"


class Matched(NamedTuple):
    """An axis against its earlier self."""

    #: For each row, the earlier one that it stands for, or -1.
    rows: list[int]
    #: The same, but -1 unless the row also holds the same policies as before.
    unchanged: list[int]
    #: What was done to the axis: a description, and any edge before and after.
    notes: list[tuple[str, float, float]]


def same(read: Any, written: Any) -> Any:
    """Spreadsheets keep 15 digits, so a number that is this close was not edited."""
    return np.abs(read - written) <= 1e-14 * np.abs(written)


def restored(read: Sequence[float], written: Sequence[float]) -> list[float]:
    """Rising edges, with all the digits of those that were not edited."""
    edges, left = [], np.array(written)
    for edge in read:
        (matches,) = np.nonzero(same(edge, left))
        edges.append(float(left[matches[0]]) if len(matches) else edge)
        left = np.delete(left, matches[:1])
    return edges


def compared(
    old: RatingTable, new: RatingTable, reasons: Sequence[str]
) -> tuple[RatingTable, list[Change]]:
    """The new table with what still holds of the old one's evidence, and the changes."""
    sides = [_matched(*pair) for pair in zip(old.axes, new.axes, strict=True)]
    before = _taken(old.selected, [side.rows for side in sides])
    selected = new.selected
    # By value, so that a cell which joins a zone gets the same digits as the rest of it.
    kept = same(selected, before)
    digits = dict(zip(selected[kept].tolist(), before[kept].tolist(), strict=True))
    if new.zones is not None:
        selected = np.reshape(
            [digits.get(own, own) for own in selected.ravel().tolist()], new.shape
        )
    selected = np.where(kept & (True if new.zones is None else new.zones == ""), before, selected)
    evidence = {
        name: _taken(values, [side.unchanged for side in sides])
        for name in EVIDENCE
        if (values := getattr(old, name)) is not None
    }
    table = RatingTable(new.axes, selected, zones=new.zones, **evidence)
    zones = None if old.zones is None else _taken(old.zones, [side.rows for side in sides])
    changes = [Change(ACTION, old.name, *note) for side in sides for note in side.notes]
    changes += [
        Change(ACTION, old.name, row, was, now, reasons[cell])
        for cell, row, was, now in differences(table, before, zones)
    ]
    return table, changes


def _taken(values: Array, rows: Sequence[Sequence[int]]) -> Array:
    """Some rows of each axis, where -1 gives NaN."""
    return np.pad(values, (0, 1), constant_values=np.nan)[np.ix_(*rows)]


def _matched(old: Axis, new: Axis) -> Matched:
    earlier = {content: row for row, content in enumerate(_contents(old))}
    unchanged = [earlier.get(content, -1) for content in _contents(new)]
    if isinstance(old, Bands) and isinstance(new, Bands):
        if len(old) == len(new):
            moved = [(a, b) for a, b in zip(old.edges, new.edges, strict=True) if a != b]
            rows = list(range(len(new)))
        else:
            moved = [(edge, np.nan) for edge in old.edges if edge not in new.edges]
            moved += [(np.nan, edge) for edge in new.edges if edge not in old.edges]
            # A band is compared with the one that priced its upper end.
            rows = old.rows(np.append(new.highest_values, [np.inf, np.nan])).tolist()
        return Matched(rows, unchanged, [(f"edge of {old.column}", *own) for own in moved])
    assert isinstance(old, Groups)
    assert isinstance(new, Groups)
    by_name = {name: row for row, name in enumerate(old.names)}
    rows = [*(by_name.get(name, -1) for name in new.names), len(old) - 1]
    notes = [f"level {level} removed" for level in old.row_of if level not in new.row_of]
    for level, row in new.row_of.items():
        if level not in old.row_of:
            notes += [f"level {level} added to {new.names[row]}"] * new.grouped
        elif (was := old.names[old.row_of[level]]) != new.names[row]:
            notes.append(f"level {level} moved from {was} to {new.names[row]}")
    return Matched(rows, unchanged, [(note, np.nan, np.nan) for note in notes])


def _contents(axis: Axis) -> list[Any]:
    """What each row holds, in a form that can be compared."""
    if isinstance(axis, Bands):
        return [*pairwise([-np.inf, *axis.edges, np.inf]), None]
    return [*map(frozenset, axis.members), None]
