"""Changing a tariff's relativities and base rate, and the record of those changes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.tariff import _rows
from cgbm_lgb.tariff._plan import BASE_RATE, Change, RatingPlan
from cgbm_lgb.tariff._table import RatingTable

Plan = TypeVar("Plan", bound=RatingPlan)


def with_base(plan: Plan, base: float, action: str, reason: str) -> Plan:
    checks.POSITIVE.check("The base rate", base)
    change = Change(action, BASE_RATE, "", plan.base, float(base), reason)
    return replace(plan, base=base, change_log=[*plan.change_log, change])


def overridden(plan: Plan, key: Any, values: Any, reason: str) -> Plan:
    tables = list(plan.rating_tables)
    table = tables[place := _rows.position(tables, key)]
    if not isinstance(values, Mapping | pd.Series):
        raise TypeError(f"Give a dict from the rows of {key!r} to relativities, not {values!r}.")
    selected = table.selected.flatten()
    zones = None if table.zones is None else table.zones.flatten()
    chosen = [(row, _rows.select(table, row), value) for row, value in values.items()]
    seen: dict[bytes, Any] = {}
    # The widest first, so that a level keeps its own value beside that of its zone.
    for row, cells, value in sorted(chosen, key=lambda own: -len(own[1])):
        checks.POSITIVE.check(f"The relativity for {row!r}", value)
        other = seen.setdefault(cells.tobytes(), row)
        if other is not row and selected[cells[0]] != value:
            raise ValueError(f"{other!r} and {row!r} are the same row of {key!r}. Give one value.")
        selected[cells] = value
        if zones is not None:
            # A cell leaves its zone unless the others there have the same relativity.
            left_behind = set(zones[selected != value])
            zones[[cell for cell in cells if zones[cell] in left_behind]] = ""
    tables[place] = replace(table, selected=selected, zones=zones)
    changes = [
        Change("override", table.name, row, before, after, reason)
        for _, row, before, after in differences(tables[place], table.selected, table.zones)
    ]
    return replace(plan, rating_tables=tables, change_log=[*plan.change_log, *changes])


def differences(
    table: RatingTable, before: Array, zones_before: Any
) -> Iterator[tuple[int, str, float, float]]:
    """The cell, name and two relativities of each row that changed. A whole zone counts once."""
    after, named = table.selected.ravel(), set()
    for cell in np.flatnonzero(before.ravel() != after).tolist():
        name, zone = table.label(cell), table.zone(cell)
        if zone and zone != zones_before.flat[cell]:
            name += f", now in {zone}"
        elif zone in named:
            continue
        elif zone:
            named.add(name := zone)
        yield cell, name, float(before.flat[cell]), float(after[cell])
