"""The sheets of one rating table: a list or a grid, with its zones and its groups."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.tariff._axes import MISSING, Axis, Bands, Groups
from cgbm_lgb.tariff._table import EVIDENCE, RatingTable
from cgbm_lgb.tariff._workbook import charts, layout
from cgbm_lgb.tariff._workbook.layout import FIRST_ROW, SELECTED, Sheets, shown
from cgbm_lgb.tariff._workbook.sheet import Formula, Range, Sheet, address

_CHEAP, _NEUTRAL, _DEAR = "#9ecae8", "#ffffff", "#f5b877"
_BAND_NOTES = {
    "right": "A band includes its upper edge.",
    "left": "A band includes its lower edge.",
}
#: A grid of this many rows and columns prints on one upright page, with all below it.
_FITS_A_PAGE = 14
_SIGNS = {"right": ("≤ ", "> ", "(", "]"), "left": ("< ", "≥ ", "[", ")")}
_EVIDENCE_TITLES = {
    "indicated": "Indicated relativities",
    "exposure": "Exposure",
    "lower": "Lower end of the confidence band",
    "upper": "Upper end of the confidence band",
}


class Side(NamedTuple):
    """Where an axis stands. Each range begins with its heading."""

    labels: Range
    #: For bands: the lower edges and the upper edges.
    edges: Sequence[Range] = ()


class Placed(NamedTuple):
    """Where a table stands, for the formulas that read it. Each range begins with its heading."""

    sides: Sequence[Side]
    #: By cell: the selected relativity, or the zone.
    values: Range
    #: The selected relativities, and if those are by zone, the zones beside them.
    selected: Range
    zones: Range | None
    #: For each axis of groups: the levels, and the group of each.
    groups: Sequence[tuple[Range, Range] | None]


def write_table(sheets: Mapping[str, Sheet], names: Sheets, table: RatingTable) -> Placed:
    sheet, title, evidence = sheets[names.rates], table.name, _evidence(table)
    bands = dict.fromkeys(_BAND_NOTES[a.closed] for a in table.axes if isinstance(a, Bands))
    groups = [
        _write_groups(sheets[name], axis, title) if name and isinstance(axis, Groups) else None
        for axis, name in zip(table.axes, names.groups, strict=True)
    ]
    if names.zones is not None:
        sheet.title(title, f"Relativities by zone. The sheet '{names.zones}' says what is in each.")
        zones, selected = _write_zones(sheet, table, title)
        sheets[names.zones].title(f"{title}: zones", " ".join(["The zone of each row.", *bands]))
        sides, values = _write_zone_map(sheets[names.zones], table)
        return Placed(sides, values, selected, zones, groups)
    if len(table.axes) == 1:
        sheet.title(title, " ".join(["The selected relativity is charged.", *bands]))
        side = _write_side(sheet, table.axes[0], FIRST_ROW)
        selected = _write_rates(sheet, side, table.selected, evidence, title)
        return Placed([side], selected, selected, None, groups)
    rows, columns = (
        f"{axis.column}" + f" (see '{name}')" * (name is not None)
        for axis, name in zip(table.axes, names.groups, strict=True)
    )
    sheet.title(title, " ".join([f"Selected: {rows} down, {columns} across.", *bands]))
    sides, grid = _write_grid(sheet, table, table.selected, "input relativity")
    body = grid.without_headings()
    _allow_only_positive(sheet, body)
    colours = {"min_color": _CHEAP, "mid_color": _NEUTRAL, "max_color": _DEAR}
    scale = {"type": "3_color_scale", "mid_type": "num", "mid_value": 1}
    sheet.worksheet.conditional_format(*body[1:], scale | colours)
    charts.of_grid(sheet, table, sides[0].labels, grid, title)
    _write_evidence_grids(sheet, table, evidence, grid.bottom + charts.ROWS + 3, body.left)
    return Placed(sides, grid, grid, None, groups)


def band_labels(axis: Bands) -> list[str]:
    """As the formulas beside the edges give them."""
    edges = [f"{edge:.15G}" for edge in axis.edges]
    below, above, opening, closing = _SIGNS[axis.closed]
    inner = [f"{opening}{a}, {b}{closing}" for a, b in pairwise(edges)]
    return [*([below + edges[0], *inner, above + edges[-1]] if edges else ["any value"]), MISSING]


def short_labels(axis: Axis) -> list[str]:
    return band_labels(axis) if isinstance(axis, Bands) else [*map(shown, axis.labels)]


def _evidence(table: RatingTable) -> dict[str, Array]:
    return {name: own for name in EVIDENCE if (own := getattr(table, name)) is not None}


def _write_side(sheet: Sheet, axis: Axis, row: int) -> Side:
    """An axis down the first columns."""
    first, *ends = layout.headings(axis)
    if isinstance(axis, Groups):
        styles = "cell text" if axis.grouped else "input text"
        labels = sheet.put_column(row, 0, first, short_labels(axis), styles)
        sheet.put(labels.bottom, 0, axis.labels[-1], "cell text")
        return Side(labels)
    edges = [
        sheet.put_column(row, column, heading, values, "input right")
        for column, heading, values in zip((1, 2), ends, _edges(axis), strict=True)
    ]
    sheet.put_row(edges[0].bottom, 1, ["-", "-"], "cell right")
    places = [[(row + step, 1), (row + step, 2)] for step in range(1, len(axis))]
    _flag_gaps(sheet, places)
    return Side(sheet.put_column(row, 0, first, _live_labels(axis, places), "cell left"), edges)


def _write_top(sheet: Sheet, axis: Axis, row: int, column: int) -> Side:
    """An axis across, from a column on. Its labels are in this row, and any edges above them."""
    labels: Sequence[Any] = short_labels(axis)
    line = Range(sheet.name, row, column - 1, row, column + len(axis) - 1)
    edges = []
    if isinstance(axis, Bands):
        edges = [line._replace(top=own, bottom=own) for own in (row - 2, row - 1)]
        for own, heading, values in zip(
            edges, layout.headings(axis)[1:], _edges(axis), strict=True
        ):
            sheet.put(own.top, own.left, f"{axis.column} {heading.lower()}", "note right")
            sheet.widen(own.left, [f"{axis.column} {heading}"] * (own.left == 0))
            sheet.put_row(own.top, column, values, "input right")
            sheet.put(own.top, own.right, "-", "cell right")
        places = [[(row - 2, own), (row - 1, own)] for own in range(column, line.right)]
        _flag_gaps(sheet, places)
        labels = _live_labels(axis, places)
    sheet.put_row(row, column, labels, "heading right" + " text" * isinstance(axis, Groups))
    for step, label in enumerate(short_labels(axis)):
        sheet.widen(column + step, [label[:20]])
    return Side(line, edges)


def _edges(axis: Bands) -> tuple[list[Any], list[Any]]:
    return [None, *axis.edges, None], [*axis.edges, None, None]


def _live_labels(axis: Bands, places: Sequence[Sequence[tuple[int, int]]]) -> list[Any]:
    below, above, opening, closing = _SIGNS[axis.closed]
    formulas = [
        f'IF({a}="",IF({b}="","any value","{below}"&{b}),'
        f'IF({b}="","{above}"&{a},"{opening}"&{a}&", "&{b}&"{closing}"))'
        for a, b in ([address(*own) for own in place] for place in places)
    ]
    return [*map(Formula, formulas, band_labels(axis)), MISSING]


def _flag_gaps(sheet: Sheet, places: Sequence[Sequence[tuple[int, int]]]) -> None:
    """A lower edge turns red if it is not the upper edge of the band before."""
    if len(places) > 1:
        red = sheet.book.workbook.add_format({"bg_color": "#c00000", "font_color": "#ffffff"})
        test = f"={address(*places[1][0])}<>{address(*places[0][1])}"
        rule = {"type": "formula", "criteria": test, "format": red}
        sheet.worksheet.conditional_format(*places[1][0], *places[-1][0], rule)


def _write_rates(
    sheet: Sheet, side: Side, selected: Array, evidence: Mapping[str, Array], title: str
) -> Range:
    """A list's columns from the exposure on, and its chart."""
    row, column = FIRST_ROW, 1 + len(side.edges)
    ranges = {}
    for name, values in evidence.items():
        styles = "cell exposure" if name == "exposure" else "cell relativity"
        ranges[name] = sheet.put_column(row, column, name.title(), values.tolist(), styles)
        column += 1
    chosen = sheet.put_column(row, column, SELECTED, selected.tolist(), "input relativity")
    _allow_only_positive(sheet, chosen.without_headings())
    if "indicated" in evidence:
        moves = []
        for own, move in enumerate((selected / evidence["indicated"] - 1).tolist(), row + 1):
            after, before = address(own, column), address(own, ranges["indicated"].left)
            text = f'IF({before}="",0,ROUND({after}/{before}-1,6))'
            moves.append(Formula(text, 0 if np.isnan(move) else round(move, 6)))
        sheet.put_column(row, column := column + 1, "vs indicated", moves, "cell percent")
    sheet.put_column(row, column + 1, layout.REASON, [None] * len(selected), "input text")
    sheet.widen(column + 1, [" " * 18])
    sheet.keep_in_view(row)
    ranges["selected"] = chosen
    span = np.concatenate([selected, evidence.get("lower", []), evidence.get("indicated", [])])
    charts.of_list(sheet, side.labels, ranges, bool(side.edges), title, span, column + 3)
    return chosen


def _write_zones(sheet: Sheet, table: RatingTable, title: str) -> tuple[Range, Range]:
    cells = pd.DataFrame({name: own.ravel() for name, own in _evidence(table).items()})
    cells["selected"] = table.selected.ravel()
    names = layout.zone_names(table)
    by_zone = cells.groupby(names)
    # Once a cell has been moved, its zone has no single indicated relativity.
    zones = by_zone.min().where(by_zone.min() == by_zone.max())
    if "exposure" in cells:
        zones["exposure"] = by_zone["exposure"].sum()
    # The zones come from the cheapest up, and then the rows that are in none.
    real = set(table.zones.flat)
    own = zones[zones.index.isin(real)].sort_values("selected", kind="stable").index
    zones = zones.loc[[*own, *(name for name in pd.unique(names) if name not in real)]]
    labels = sheet.put_column(FIRST_ROW, 0, layout.ZONE, zones.index.tolist(), "input text")
    selected = zones.pop("selected").to_numpy()
    evidence = {name: values.to_numpy() for name, values in zones.items()}
    return labels, _write_rates(sheet, Side(labels), selected, evidence, title)


def _write_zone_map(sheet: Sheet, table: RatingTable) -> tuple[Sequence[Side], Range]:
    names = layout.zone_names(table).reshape(table.shape)
    if len(table.axes) == 2:
        return _write_grid(sheet, table, names, "input text right", _fills(table.selected))
    side = _write_side(sheet, table.axes[0], FIRST_ROW)
    column = 1 + len(side.edges)
    zones = sheet.put_column(FIRST_ROW, column, layout.ZONE, names.tolist(), "input text")
    if table.exposure is not None:
        sheet.put_column(
            FIRST_ROW, column + 1, "Exposure", table.exposure.tolist(), "cell exposure"
        )
    sheet.keep_in_view(FIRST_ROW)
    return [side], zones


def _write_groups(sheet: Sheet, axis: Groups, title: str) -> tuple[Range, Range]:
    sheet.title(f"{axis.column}: groups", f"The group of each level in the table {title}.")
    levels = _write_side(sheet, Groups(axis.column, [[own] for own in axis.row_of]), FIRST_ROW)
    names = [*(shown(axis.names[row]) for row in axis.row_of.values()), axis.labels[-1]]
    groups = sheet.put_column(FIRST_ROW, 1, layout.GROUP, names, "input text")
    sheet.put(groups.bottom, 1, names[-1], "cell text")
    sheet.keep_in_view(FIRST_ROW)
    return levels.labels, groups


def _write_grid(
    sheet: Sheet, table: RatingTable, values: Any, styles: str, fills: Any = None
) -> tuple[Sequence[Side], Range]:
    down, across = table.axes
    row, column = FIRST_ROW + len(layout.headings(across)) - 1, len(layout.headings(down))
    sides = [_write_side(sheet, down, row), _write_top(sheet, across, row, column)]
    for (i, j), value in np.ndenumerate(values):
        sheet.put(row + 1 + i, column + j, value, styles, None if fills is None else fills[i, j])
    sheet.worksheet.freeze_panes(0, column)
    if len(across) > _FITS_A_PAGE:
        sheet.worksheet.set_landscape()
    elif len(down) <= _FITS_A_PAGE:
        sheet.worksheet.fit_to_pages(1, 1)
    return sides, Range(sheet.name, row, column - 1, sides[0].labels.bottom, sides[1].labels.right)


def _write_evidence_grids(
    sheet: Sheet, table: RatingTable, evidence: Mapping[str, Array], row: int, column: int
) -> None:
    down, across = map(short_labels, table.axes)
    for name in (name for name in _EVIDENCE_TITLES if name in evidence):
        styles = "cell exposure" if name == "exposure" else "cell relativity"
        sheet.put(row, 0, _EVIDENCE_TITLES[name], "section")
        sheet.put_row(row + 1, 0, [None] * column + across, "heading right")
        for own, (label, values) in enumerate(zip(down, evidence[name], strict=True), row + 2):
            sheet.put_row(own, 0, [label] + [None] * (column - 1), "cell left")
            sheet.put_row(own, column, values.tolist(), styles)
        row += len(down) + 3


def _fills(relativities: Array) -> Any:
    """A colour for each cell, in a few steps from the cheapest to the dearest."""
    logs = np.log(relativities)
    steps = np.round(8 * logs / (np.abs(logs).max() or 1)) / 8
    cheap, neutral, dear = (bytes.fromhex(own[1:]) for own in (_CHEAP, _NEUTRAL, _DEAR))
    parts = [np.interp(steps, [-1, 0, 1], own) for own in zip(cheap, neutral, dear, strict=True)]
    return np.vectorize("#{:02x}{:02x}{:02x}".format)(*np.array(parts).astype(int))


def _allow_only_positive(sheet: Sheet, cells: Range) -> None:
    rule = {"validate": "decimal", "criteria": ">", "value": 0}
    message = {"error_message": "A relativity is a number above 0."}
    sheet.worksheet.data_validation(*cells[1:], rule | message)
