"""Reading a workbook back. Its tables are found by their headings, so rows may be inserted."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cgbm_lgb._data import frames
from cgbm_lgb._utils import files
from cgbm_lgb._utils.messages import suggestion, warn
from cgbm_lgb.tariff import _changes, _entry
from cgbm_lgb.tariff._axes import Axis, Bands, band_fault
from cgbm_lgb.tariff._changes import Plan
from cgbm_lgb.tariff._plan import Change
from cgbm_lgb.tariff._table import RatingTable
from cgbm_lgb.tariff._workbook import edits, layout
from cgbm_lgb.tariff._workbook.cells import Cells, Place, read_sheets
from cgbm_lgb.tariff._workbook.layout import (
    FIRST_ROW,
    INDICATED,
    REASON,
    SELECTED,
    ZONE,
    Section,
    Sheets,
)


class Line(NamedTuple):
    """A row or a column of a table: the cell of its label, and those of any edges."""

    label: Place
    edges: Sequence[Place] = ()


def read(kind: type[Plan], path: files.PathLike) -> Plan:
    with frames.located(str(path)):
        book = read_sheets(path)
        written, sections = _original(kind, book)
        first, *others = (
            _read_section(book, plan, names)
            for plan, names in zip(layout.parameters(written), sections, strict=True)
        )
    return replace(first, other_parameters=dict(zip(first.other_parameters, others, strict=True)))


def _original(kind: type[Plan], book: Mapping[str, Cells]) -> tuple[Plan, list[Section]]:
    if layout.ORIGINAL not in book:
        raise ValueError(
            f"There is no hidden sheet {layout.ORIGINAL!r}, which to_excel writes. For a workbook "
            "of your own, read its sheets with pandas and use Tariff.from_tables."
        )
    try:
        document = json.loads("".join(row[0] or "" for row in book[layout.ORIGINAL].rows if row))
        if document["format"] <= layout.FORMAT:
            sections = (Section(*own) for own in document["sheets"])
            names = [own._replace(tables=[Sheets(*of) for of in own.tables]) for own in sections]
            return _entry.from_entry(kind, document["tariff"]), names
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"The hidden sheet {layout.ORIGINAL!r} was altered: {error!r}") from error
    raise ValueError("A newer release wrote this workbook. Upgrade cgbm-lgb.")


def _read_section(book: Mapping[str, Cells], plan: Plan, names: Section) -> Plan:
    wanted = (name for own in names.tables for name in (own.rates, own.zones, *own.groups))
    for name in (names.summary, *wanted):
        if name is not None and name not in book:
            raise ValueError(f"There is no sheet {name!r}. If it was renamed, undo that.")
    summary = book[names.summary]
    base = summary.positive((summary.row_of(layout.BASE), 1), "the base rate")
    if not edits.same(base, plan.base):
        plan = _changes.with_base(plan, base, edits.ACTION, "")
    tables, changes = [], list(plan.change_log)
    for table, own in zip(plan.rating_tables, names.tables, strict=True):
        edited, more = _read_table(book, table, own)
        tables.append(edited)
        changes += more
    return replace(plan, rating_tables=tables, change_log=changes)


def _read_table(
    book: Mapping[str, Cells], old: RatingTable, names: Sheets
) -> tuple[RatingTable, list[Change]]:
    _warn_of_indicated(book[names.rates], old)
    sheet = book[names.zones or names.rates]
    top = sheet.row_of(layout.headings(old.axes[0])[0])
    columns = [sheet.column_of(top, heading) for heading in layout.headings(old.axes[0])]
    if len(old.axes) == 1:
        value = sheet.column_of(top, ZONE if names.zones else SELECTED)
        lines = [_rows(sheet, top, columns, value)]
        places = [(line.label[0], value) for line in lines[0]]
    else:
        lines = [_rows(sheet, top, columns, columns[-1] + 1)]
        lines.append(_columns(sheet, top, columns[-1] + 1, isinstance(old.axes[1], Bands)))
        places = [(down.label[0], across.label[1]) for down in lines[0] for across in lines[1]]
    axes = [
        _axis(sheet, own, axis, None if groups is None else book[groups])
        for own, axis, groups in zip(lines, old.axes, names.groups, strict=True)
    ]
    if names.zones is None:
        selected = [sheet.positive(place, "the relativity") for place in places]
        reasons = _reasons(sheet, top, places) if len(axes) == 1 else [""] * len(places)
        return edits.compared(old, RatingTable(axes, np.array(selected)), reasons)

    written = set(layout.zone_names(old))
    by_zone = _zones(book[names.rates], written)
    zones = [_listed(sheet, place, "zone", by_zone, names.rates) for place in places]
    relativities, why = zip(*(by_zone[zone] for zone in zones), strict=True)
    made_up = written - set(old.zones.flat)
    zones = ["" if zone in made_up else zone for zone in zones]
    return edits.compared(old, RatingTable(axes, np.array(relativities), zones=zones), why)


def _warn_of_indicated(sheet: Cells, old: RatingTable) -> None:
    """It stands next to the selected relativity, and is easily edited in its place."""
    if old.indicated is None or len(sheet.rows) <= FIRST_ROW:
        return
    if INDICATED not in (headings := sheet.rows[FIRST_ROW]):
        return
    column, written = headings.index(INDICATED), np.unique(old.indicated)
    for row in range(FIRST_ROW + 1, len(sheet.rows)):
        if not isinstance(value := sheet[(place := (row, column))], int | float):
            continue
        # The rows may have been sorted, so any written value will do. These two are the nearest.
        after = int(written.searchsorted(value))
        if not edits.same(value, written[max(after - 1, 0) : after + 1]).any():
            warn(
                f"Sheet {sheet.name!r}, cell {sheet.address(place)}: an edit to {INDICATED} "
                f"changes no price, and is ignored. Edit {SELECTED} instead."
            )
            return


def _rows(sheet: Cells, top: int, columns: Sequence[int], value: int) -> list[Line]:
    """The rows under a heading, down to the first empty one."""
    lines, row = [], top + 1
    while any(sheet[row, column] is not None for column in (*columns, value)):
        lines.append(Line((row, columns[0]), [(row, column) for column in columns[1:]]))
        row += 1
    if not lines:
        raise sheet.fault((row, 0), "the row under the heading is empty.")
    return lines


def _columns(sheet: Cells, top: int, column: int, bands: bool) -> list[Line]:
    """The columns of a grid, up to the first empty one. Any edges stand above the labels."""
    lines: list[Line] = []
    edges = (top - 2, top - 1) if bands else ()
    while not lines or any(sheet[row, column] is not None for row in (*edges, top, top + 1)):
        lines.append(Line((top, column), [(row, column) for row in edges]))
        column += 1
    return lines


def _axis(sheet: Cells, lines: Sequence[Line], old: Axis, groups: Cells | None) -> Axis:
    ordinary = _without_last(sheet, lines, old.labels[-1])
    if isinstance(old, Bands):
        if not ordinary:
            raise sheet.fault(lines[0].label, "the table has no band left.")
        return _bands(sheet, ordinary, old)
    names = _distinct(sheet, ordinary, "level" if groups is None else "group", set(old.names))
    if groups is None:
        return replace(old, members=[[name] for name in names], names=names)
    top = groups.row_of(layout.LEVEL)
    column = groups.column_of(top, layout.GROUP)
    rows = _without_last(groups, _rows(groups, top, [0], column), old.labels[-1])
    members: dict[str, list[str]] = {name: [] for name in names}
    for line, level in zip(rows, _distinct(groups, rows, "level", old.row_of), strict=True):
        members[_listed(groups, (line.label[0], column), "group", members, sheet.name)].append(
            level
        )
    for line, (name, own) in zip(ordinary, members.items(), strict=True):
        if not own:
            problem = f"no level on the sheet {groups.name!r} is in the group {name!r}. Delete it."
            raise sheet.fault(line.label, problem)
    return replace(old, members=list(members.values()), names=names)


def _without_last(sheet: Cells, lines: Sequence[Line], label: str) -> Sequence[Line]:
    if sheet[lines[-1].label] != label:
        raise sheet.fault(
            lines[-1].label,
            f"the table ends here, but must end with {label!r}. Keep that last, put new entries "
            "before it, and leave no empty row or column in the table.",
        )
    return lines[:-1]


def _bands(sheet: Cells, lines: Sequence[Line], old: Bands) -> Bands:
    for place, side in ((lines[0].edges[0], "below"), (lines[-1].edges[1], "above")):
        if sheet[place] is not None:
            raise sheet.fault(
                place,
                f"there is a gap {side} {sheet[place]!r}. Leave this cell empty, since the first "
                "and the last band are open.",
            )
    ends = [sheet.number(line.edges[1], "the edge") for line in lines[:-1]]
    starts = [sheet.number(line.edges[0], "the edge") for line in lines[1:]]
    ends = edits.restored(ends, old.edges)
    starts = [b if edits.same(a, b) else a for a, b in zip(starts, ends, strict=True)]
    if fault := band_fault(np.array([-np.inf, *starts]), np.array([*ends, np.inf])):
        row, problem = fault
        other = lines[row].edges[1] if "empty" in problem else lines[row - 1].edges[1]
        raise sheet.fault(
            lines[row].edges[0],
            f"with cell {sheet.address(other)}, this makes {problem}. The edges must rise, and "
            "each band must begin where the one before it ends.",
        )
    return replace(old, edges=ends)


def _distinct(sheet: Cells, lines: Sequence[Line], what: str, known: Collection[str]) -> list[str]:
    seen: dict[str, Place] = {}
    for line in lines:
        name = sheet.text(line.label, f"the {what}", known)
        if (first := seen.setdefault(name, line.label)) != line.label:
            raise sheet.fault(line.label, f"the {what} {name!r} is also in {sheet.address(first)}.")
    return list(seen)


def _listed(sheet: Cells, place: Place, what: str, names: Collection[str], where: str) -> str:
    if (name := sheet.text(place, f"the {what}", names)) not in names:
        problem = f"the sheet {where!r} has no {what} {name!r}. {suggestion(name, names)}"
        raise sheet.fault(place, problem)
    return name


def _zones(sheet: Cells, known: Collection[str]) -> dict[str, tuple[float, str]]:
    """Each zone's relativity, and the reason given for it."""
    top = sheet.row_of(ZONE)
    lines = _rows(sheet, top, [0], column := sheet.column_of(top, SELECTED))
    places = [(line.label[0], column) for line in lines]
    relativities = [sheet.positive(place, "the relativity") for place in places]
    entries = zip(relativities, _reasons(sheet, top, places), strict=True)
    return dict(zip(_distinct(sheet, lines, "zone", known), entries, strict=True))


def _reasons(sheet: Cells, top: int, places: Sequence[Place]) -> list[str]:
    column = next((own for own in range(sheet.width) if sheet[top, own] == REASON), sheet.width)
    return [str(sheet[row, column] or "") for row, _ in places]
