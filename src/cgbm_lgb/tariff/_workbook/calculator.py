"""The sheet that prices one policy with formulas.

Levels are compared with EXACT. MATCH and VLOOKUP would ignore case, and read * and ? as wildcards.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils import messages
from cgbm_lgb.tariff._axes import MISSING, Axis, Bands
from cgbm_lgb.tariff._lookup import Column
from cgbm_lgb.tariff._plan import RatingPlan
from cgbm_lgb.tariff._table import RatingTable
from cgbm_lgb.tariff._workbook import layout
from cgbm_lgb.tariff._workbook.layout import FIRST_ROW, shown
from cgbm_lgb.tariff._workbook.sheet import Formula, Range, Sheet, address, money_style
from cgbm_lgb.tariff._workbook.tables import Placed, Side, short_labels

_NAME, _VALUE, _ZONE, _FACTOR, _SO_FAR, _WORKINGS = 0, 1, 2, 3, 4, 6
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def write_calculator(
    sheet: Sheet, plan: RatingPlan, base: Range, placed: Sequence[Placed]
) -> Range:
    """Gives the cell of the result."""
    sheet.title("Calculator", "Enter a policy in the yellow cells. Leave a missing value empty.")
    policy, cells = _write_policy(sheet, plan, placed, FIRST_ROW + 2)
    result = _write_steps(sheet, plan, base, placed, policy, cells, FIRST_ROW + len(policy) + 4)
    sheet.put(FIRST_ROW, _NAME, layout.result_name(plan), "result")
    sheet.put(FIRST_ROW, _VALUE, result, f"result left {money_style(plan.base)}")
    sheet.worksheet.set_landscape()
    sheet.worksheet.set_row(FIRST_ROW, 22)
    sheet.widen(_VALUE, [" " * 28])
    sheet.worksheet.set_column(_WORKINGS - 1, _WORKINGS - 1, 3)
    return Range(sheet.name, FIRST_ROW, _VALUE, FIRST_ROW, _VALUE)


def _write_policy(
    sheet: Sheet, plan: RatingPlan, placed: Sequence[Placed], row: int
) -> tuple[dict[Label, Any], dict[Label, str]]:
    """Gives the example policy, and for each column the cell that holds its value as read."""
    policy: dict[Label, Any] = {}
    choices: dict[Label, Range] = {}
    for table, where in zip(plan.rating_tables, placed, strict=True):
        for side, axis in enumerate(table.axes):
            policy.setdefault(axis.column, _example(table, side))
            if not isinstance(axis, Bands):
                choices.setdefault(axis.column, (where.groups[side] or where.sides[side])[0])
    policy |= {own: float(own == plan.exposure) for own in plan.inputs if own not in policy}

    sheet.put_row(row, _NAME, ["Policy", "Value"], "heading")
    sheet.put(row, _WORKINGS, "Read as", "note bold")
    cells = {}
    for own, (label, value) in enumerate(policy.items(), row + 1):
        cell = address(own, _VALUE, fixed=True)
        sheet.put(own, _NAME, str(label), "cell")
        sheet.widen(_NAME, [label])
        if label not in choices:
            sheet.put(own, _VALUE, value, "input left")
            # An exposure or an offset cannot be missing.
            empty = '""' if label in plan.lookup.columns else "NA()"
            read = Formula(f'IF({cell}="",{empty},{cell}*1)', value)
        else:
            sheet.put(own, _VALUE, shown(value), "input text")
            read = Formula(_as_level(cell, plan.lookup.columns[label]), shown(value))
            source = choices[label].without_headings()
            rule = {"validate": "list", "source": f"={source}", "show_error": False}
            sheet.worksheet.data_validation(own, _VALUE, own, _VALUE, rule)
        sheet.put(own, _WORKINGS, read, "note left")
        cells[label] = address(own, _WORKINGS, fixed=True)
    return policy, cells


def _example(table: RatingTable, side: int) -> Any:
    """A value in the row with the most exposure."""
    axis, row = table.axes[side], 0
    if table.exposure is not None and len(axis) > 1:
        by_row = np.moveaxis(table.exposure, side, 0).reshape(len(axis), -1)
        row = int(np.nansum(by_row, axis=1)[:-1].argmax())
    if not isinstance(axis, Bands):
        return axis.members[row][0] if axis.members else MISSING
    if not axis.edges:
        return 0.0
    ends = [axis.edges[0] - 1, *axis.edges, axis.edges[-1] + 1]
    # The band includes this end, and a whole number in it reads better still.
    included = ends[row + (axis.closed == "right")]
    whole = float(np.floor(included) if axis.closed == "right" else np.ceil(included))
    return whole if axis.rows(np.array([whole]))[0] == row else included


def _as_level(cell: str, column: Column) -> str:
    """A formula for a cell as the text of a level, whatever type the spreadsheet gave it."""
    known = set(column.feature.levels) - {MISSING}
    if known <= {"True", "False"}:
        number = f'IF({cell}*1=1,"True",IF({cell}*1=0,"False",{cell}&""))'
    elif all(map(_DATE.fullmatch, known)):
        # The letters of a date's format depend on the language, and those of a number's do not.
        number = f'YEAR({cell})&TEXT(MONTH({cell}),"\\-00")&TEXT(DAY({cell}),"\\-00")'
    else:
        number = f'SUBSTITUTE({cell}*1&"",",",".")'
        if known & {"True", "False"}:
            number = f'IF(ISLOGICAL({cell}),IF({cell},"True","False"),{number})'
    missing = shown(MISSING if column.stand_in is None else column.stand_in)
    return f'IF({cell}="","{missing}",IF(ISTEXT({cell}),{cell},{number}))'


def _write_steps(
    sheet: Sheet,
    plan: RatingPlan,
    base: Range,
    placed: Sequence[Placed],
    policy: Mapping[Label, Any],
    cells: Mapping[Label, str],
    row: int,
) -> Formula:
    """The price, factor by factor. Gives the result."""
    name = layout.result_name(plan)
    sheet.put_row(row, _NAME, ["Table", "Row", layout.ZONE], "heading")
    sheet.put_row(row, _FACTOR, ["Factor", f"{name} so far"], "heading right")
    sheet.put_row(row, _WORKINGS, ["Position", "Group", "Position 2", "Group 2"], "note bold")
    for column in range(_WORKINGS, _WORKINGS + 4):
        sheet.widen(column, ["Position 2"])
    sheet.widen(_SO_FAR, [f"{name} so far"])
    with messages.collected():
        found = plan.cells(pd.DataFrame([policy]))
    steps: list[tuple[str, Any, Any, Formula | None]] = [(layout.BASE, None, None, None)]
    for table, where, (cell,) in zip(plan.rating_tables, placed, found, strict=True):
        keys = [cells[axis.column] for axis in table.axes]
        steps.append(_look_up(sheet, table, where, keys, int(cell), row + len(steps) + 1))
    for label in plan.offsets:
        factor = Formula(f"EXP({cells[label]})", np.exp(policy[label]))
        steps.append((str(label), "offset", None, factor))
    if plan.exposure is not None:
        factor = Formula(cells[plan.exposure], policy[plan.exposure])
        steps.append((str(plan.exposure), "exposure", None, factor))

    so_far = Formula(str(base), plan.base)
    for own, (*texts, step) in enumerate(steps, row + 1):
        if step is not None:
            product = f"{address(own - 1, _SO_FAR)}*{address(own, _FACTOR)}"
            so_far = Formula(product, so_far.result * step.result)
        sheet.put_row(own, _NAME, texts, "cell left")
        sheet.put(own, _FACTOR, step, "cell relativity")
        sheet.put(own, _SO_FAR, so_far, f"cell {money_style(plan.base)}")
        for column, text in enumerate(texts):
            sheet.widen(column, [text or ""])
    return Formula(address(own, _SO_FAR), so_far.result)


def _look_up(
    sheet: Sheet, table: RatingTable, where: Placed, keys: Sequence[str], cell: int, row: int
) -> tuple[str, Formula, Formula | None, Formula]:
    """Writes the workings of one table, and gives its name, row, zone and relativity."""
    rows = [int(own) for own in np.unravel_index(cell, table.shape)]
    labels = [short_labels(axis)[own] for axis, own in zip(table.axes, rows, strict=True)]
    positions = [address(row, _WORKINGS + 2 * number) for number in range(len(rows))]
    for number, (axis, side) in enumerate(zip(table.axes, where.sides, strict=True)):
        column, across = _WORKINGS + 2 * number, number == 1
        if groups := where.groups[number]:
            group = f"INDEX({groups[1]},{_level_position(groups[0], keys[number], False)})"
            sheet.put(row, column + 1, Formula(group, labels[number], True), "note left")
            position = _match(_same(side.labels, address(row, column + 1), across))
        else:
            position = _position(axis, side, keys[number], across)
        sheet.put(row, column, Formula(position, rows[number] + 2, True), "note left")
    names = (f"INDEX({side.labels},{at})" for side, at in zip(where.sides, positions, strict=True))
    label = Formula('&"; "&'.join(names), "; ".join(labels))
    value, relativity = f"INDEX({where.values},{','.join(positions)})", table.selected.flat[cell]
    if where.zones is None:
        return table.name, label, None, Formula(value, relativity)
    zone = Formula(value, layout.zone_names(table)[cell])
    by_zone = f"INDEX({where.selected},{_match(_same(where.zones, address(row, _ZONE), False))})"
    return table.name, label, zone, Formula(by_zone, relativity, True)


def _position(axis: Axis, side: Side, key: str, across: bool) -> str:
    """A formula for a value's place along an axis, where the heading is 1."""
    if not isinstance(axis, Bands):
        return _level_position(side.labels, key, across)
    low, high = side.edges
    above, below = ("<", "<=") if axis.closed == "right" else ("<=", "<")
    # Text counts as above every number, so neither the heading nor the last row can hold a value.
    holds = f'(({low}="")+({low}{above}{key})>0)*(({high}="")+({key}{below}{high})>0)'
    return f'IF({key}="",{_last(low, across)},IF(SUM({holds})=1,{_match(holds)},NA()))'


def _level_position(levels: Range, key: str, across: bool) -> str:
    """The level itself, or else the only one like it but for case and spaces, or else the last."""
    like = f"EXACT(UPPER(TRIM({levels})),UPPER(TRIM({key})))*{_past_heading(levels, across)}"
    otherwise = f"IF(SUM({like})=1,{_match(like)},{_last(levels, across)})"
    return f"IFERROR({_match(_same(levels, key, across))},{otherwise})"


def _same(names: Range, key: str, across: bool) -> str:
    return f"EXACT({names},{key})*{_past_heading(names, across)}"


def _past_heading(cells: Range, across: bool) -> str:
    number = f"{'COLUMN' if across else 'ROW'}({cells})"
    return f"({number}>MIN({number}))"


def _match(tests: str) -> str:
    return f"MATCH(1,{tests},0)"


def _last(cells: Range, across: bool) -> str:
    return f"{'COLUMNS' if across else 'ROWS'}({cells})"
