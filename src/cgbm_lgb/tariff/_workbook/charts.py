"""A table's chart. It reads the sheet's cells, so it follows each edit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.tariff._axes import Bands
from cgbm_lgb.tariff._table import RatingTable
from cgbm_lgb.tariff._workbook.sheet import BLUE, GREY, INK, ORANGE, PALE, Range, Sheet

#: A chart's height, in rows of 20 pixels.
ROWS = 19
_MOST_LEVELS = 60
#: The chart of a longer list stands beside it.
_MOST_ROWS_ABOVE = 30
_LINES = [BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", "#d55e00", INK, "#999999"]
_FONT = {"size": 9, "color": INK, "bold": False}


def of_list(
    sheet: Sheet,
    labels: Range,
    columns: Mapping[str, Range],
    bands: bool,
    title: str,
    values: Array,
    free_column: int,
) -> None:
    """The relativities as lines or points, over the exposure as bars."""
    # A line must not run on to the row for a missing value.
    last = labels.bottom - 1 if bands else min(labels.bottom, labels.top + _MOST_LEVELS)

    def series(name: str) -> dict[str, Any]:
        own = columns[name]
        return {
            "name": _cells(own, own.top, own.top),
            "categories": _cells(labels, labels.top + 1, last),
            "values": _cells(own, own.top + 1, last),
        }

    chart = sheet.book.workbook.add_chart({"type": "line"})
    dotted = last - labels.top <= _MOST_LEVELS
    for name, colour, marker, size in [
        ("lower", GREY, "long_dash", 6),
        ("upper", GREY, "long_dash", 6),
        ("indicated", ORANGE, "diamond", 8),
        ("selected", BLUE, "circle", 6),
    ]:
        if name in columns:
            bound = colour == GREY
            line = {"color": colour, "width": 0.75 if bound else 1.75}
            look = _marker(marker, size, colour) if dotted and not (bands and bound) else {}
            look["line"] = line | {"dash_type": "dash"} if bound else line
            chart.add_series(series(name) | look | ({} if bands else {"line": {"none": True}}))
    if "exposure" in columns:
        bars = sheet.book.workbook.add_chart({"type": "column"})
        fill = {"color": "#aab4be", "transparency": 65}
        bars.add_series(series("exposure") | {"y2_axis": True, "fill": fill, "gap": 30})
        bars.set_y2_axis(_value_axis("Exposure", "#,##0") | {"major_gridlines": {"visible": False}})
        chart.combine(bars)
    rest = "" if bands or last == labels.bottom else f"The first {_MOST_LEVELS} rows"
    _style(chart, sheet, title, rest, values)
    if labels.bottom - labels.top <= _MOST_ROWS_ABOVE:
        sheet.worksheet.insert_chart(labels.bottom + 2, 0, chart)
    else:
        sheet.worksheet.insert_chart(labels.top + 1, free_column, chart)
        sheet.worksheet.set_landscape()


def of_grid(sheet: Sheet, table: RatingTable, labels: Range, grid: Range, title: str) -> None:
    """A line for each column of the grid, or for a few that are spread over them."""
    chart = sheet.book.workbook.add_chart({"type": "line"})
    count = max(table.shape[1] - 1, 1)
    chosen = np.unique(np.linspace(1, count, min(count, len(_LINES))).round().astype(int))
    last = max(grid.bottom - 1, grid.top + 1)
    bands = isinstance(table.axes[0], Bands)
    last = last if bands else min(last, grid.top + _MOST_LEVELS)
    for column, colour in zip((grid.left + chosen).tolist(), _LINES, strict=False):
        own = grid._replace(left=column, right=column)
        chart.add_series(
            {
                "name": _cells(own, own.top, own.top),
                "categories": _cells(labels, labels.top + 1, last),
                "values": _cells(own, own.top + 1, last),
                "line": {"color": colour, "width": 1.75} if bands else {"none": True},
            }
            | _marker("circle", 5, colour)
        )
    part = len(chosen) < count or last < grid.bottom - 1
    _style(chart, sheet, title, "A part of the table" * part, table.selected)
    sheet.worksheet.insert_chart(grid.bottom + 2, 0, chart)


def _cells(column: Range, top: int, bottom: int) -> str:
    """As text, since older releases of XlsxWriter leave a sheet such as 0 or A1 without quotes."""
    return f"={column._replace(top=top, bottom=bottom)}"


def _marker(kind: str, size: int, colour: str) -> dict[str, Any]:
    paint = {"color": colour}
    return {"marker": {"type": kind, "size": size, "fill": paint, "border": paint}}


def _value_axis(name: str, digits: str) -> dict[str, Any]:
    fonts = {"name_font": _FONT, "num_font": _FONT}
    return {"name": name, "num_format": digits, "line": {"none": True}} | fonts


def _style(chart: Any, sheet: Sheet, title: str, remark: str, values: Array) -> None:
    # The title is read from its cell, since XlsxWriter takes some texts for references.
    name = {"name": f"={Range(sheet.name, 0, 0, 0, 0)}", "data": [title]}
    chart.set_title(name | {"name_font": _FONT | {"size": 12, "bold": True}})
    chart.set_x_axis({"name": remark or None, "name_font": _FONT, "num_font": _FONT})
    grid = {"major_gridlines": {"visible": True, "line": {"color": PALE}}}
    # An axis from 0 would flatten most tables. This leaves room for an edit downwards.
    low, high = np.nanmin(values), np.nanmax(values)
    least = max(np.floor(10 * (low - (high - low) / 4) - 0.5) / 10, 0)
    chart.set_y_axis(_value_axis("Relativity", "0.00") | grid | {"min": least})
    chart.set_legend({"position": "bottom", "font": _FONT})
    chart.set_chartarea({"border": {"color": PALE}})
    chart.set_size({"width": 800, "height": 20 * ROWS})
