"""A sheet being written: its styles, its ranges, and cells in which text stays text."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._utils.messages import extra

INK, BLUE, ORANGE, GREY, PALE = "#1c2733", "#0072b2", "#e69f00", "#6b7580", "#dfe4e9"

_STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 16},
    "section": {"bold": True, "font_size": 12, "font_color": BLUE},
    "note": {"font_color": GREY},
    "heading": {"bold": True, "font_color": "#ffffff", "bg_color": INK, "text_wrap": True},
    "cell": {"bottom": 1, "bottom_color": PALE},
    "input": {"font_color": "#0000c0", "bg_color": "#fff9e0", "border": 1, "border_color": PALE},
    "result": {"bold": True, "font_size": 14},
    "bold": {"bold": True},
    "link": {"font_color": BLUE, "underline": 1},
    "left": {"align": "left"},
    "right": {"align": "right"},
    "indent": {"align": "left", "indent": 1},
    # What is typed into such a cell stays as typed: 007, 1-2 or TRUE.
    "text": {"num_format": "@"},
    "relativity": {"num_format": "0.000"},
    "exposure": {"num_format": "#,##0.0"},
    "percent": {"num_format": "+0.0%;-0.0%;"},
    "share": {"num_format": "0.0%"},
    "small": {"num_format": "0.000000"},
    "amount": {"num_format": "#,##0.00"},
    "figure": {"num_format": "[>=1000]#,##0;[<=-1000]-#,##0;0.0000"},
}


class Formula(NamedTuple):
    """A formula, with the result that a viewer shows if it does not calculate."""

    text: str
    result: Any
    array: bool = False


class Range(NamedTuple):
    """Some cells of a sheet, counted from 0, with both ends included."""

    sheet: str
    top: int
    left: int
    bottom: int
    right: int

    def without_headings(self) -> Range:
        """A column without its first cell, a row likewise, and a grid without both."""
        down, across = self.bottom > self.top, self.right > self.left
        return self._replace(top=self.top + down, left=self.left + across)

    def __str__(self) -> str:
        corners = [(self.top, self.left), (self.bottom, self.right)]
        cells = dict.fromkeys(address(*corner, fixed=True) for corner in corners)
        return f"'{self.sheet}'!{':'.join(cells)}"


def address(row: int, column: int, fixed: bool = False) -> str:
    return extra("xlsxwriter.utility", "excel").xl_rowcol_to_cell(row, column, fixed, fixed)


def money_style(base: float) -> str:
    """A frequency needs more decimals than a premium does."""
    return "amount" if base >= 10 else "small"


def figure_style(heading: object) -> str:
    return "share" if str(heading).lower().startswith("share") else "figure"


class Book:
    """A workbook, and one format for each mix of styles."""

    def __init__(self, workbook: Any) -> None:
        self.workbook = workbook
        self._formats: dict[tuple[str, str | None], Any] = {}

    def format(self, styles: str, fill: str | None = None) -> Any:
        if (styles, fill) not in self._formats:
            properties = {"font_color": INK, "valign": "vcenter"}
            for name in styles.split():
                properties |= _STYLES[name]
            properties |= {} if fill is None else {"bg_color": fill}
            self._formats[styles, fill] = self.workbook.add_format(properties)
        return self._formats[styles, fill]


class Sheet:
    """A sheet with a title and a note, which prints on the width of one page."""

    def __init__(self, book: Book, name: str) -> None:
        self.book, self.name = book, name
        self.worksheet = book.workbook.add_worksheet(name)
        self.worksheet.hide_gridlines(2)
        self.worksheet.set_margins(left=0.5, right=0.5)
        self.worksheet.fit_to_pages(1, 0)
        self.worksheet.set_footer("&L&A&RPage &P of &N")
        # Levels such as 007 are text on purpose.
        self.worksheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        self._widths: dict[int, float] = {}

    def title(self, title: str, note: str) -> None:
        self.worksheet.set_row(0, 26)
        self.put(0, 0, title, "title")
        self.put(1, 0, note, "note")

    def keep_in_view(self, heading: int) -> None:
        """A row of headings stays on the screen, and heads each printed page."""
        self.worksheet.freeze_panes(heading + 1, 0)
        self.worksheet.repeat_rows(heading)

    def put(self, row: int, column: int, value: Any, styles: str, fill: str | None = None) -> None:
        sheet, style = self.worksheet, self.book.format(styles, fill)
        if isinstance(value, Formula):
            place = (row, column) * (2 if value.array else 1)
            write = sheet.write_array_formula if value.array else sheet.write_formula
            fault = write(*place, f"={value.text}", style, value.result)
        elif isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value)):
            fault = sheet.write_number(row, column, value, style)
        elif pd.isna(value) is True or value == "":
            fault = sheet.write_blank(row, column, None, style)
        elif (text := str(value)).startswith("<r>"):
            # XlsxWriter would take this text in one piece for its own XML.
            fault = sheet.write_rich_string(row, column, text[:1], style, text[1:], style)
        else:
            fault = sheet.write_string(row, column, text, style)
        if fault:
            raise ValueError(
                f"The sheet {self.name!r} would have more rows, columns or text than Excel allows. "
                "Use to_frame or to_sql for this tariff."
            )

    def put_row(self, row: int, column: int, values: Sequence[Any], styles: str) -> None:
        for step, value in enumerate(values):
            self.put(row, column + step, value, styles)

    def put_column(
        self, row: int, column: int, heading: str, values: Sequence[Any], styles: str
    ) -> Range:
        """Some values under a heading, wide enough to read. The range includes the heading."""
        is_text = bool({"text", "left"} & {*styles.split()})
        # Text would otherwise touch the numbers to its left.
        indent = " indent" * (is_text and column > 0)
        self.put(row, column, heading, f"heading left{indent}" if is_text else "heading right")
        for step, value in enumerate(values, 1):
            self.put(row + step, column, value, styles + indent)
        self.widen(column, [heading, *values] if is_text else [heading])
        return Range(self.name, row, column, row + len(values), column)

    def widen(self, column: int, values: Sequence[Any]) -> None:
        texts = (str(own.result if isinstance(own, Formula) else own) for own in values)
        width = min(max(map(len, texts), default=0) + 3, 48)
        self._widths[column] = max(width, self._widths.get(column, 11))
        self.worksheet.set_column(column, column, self._widths[column])

    def put_frame(self, row: int, frame: pd.DataFrame) -> None:
        for column, (name, values) in enumerate(frame.items()):
            styles = {"f": f"cell {figure_style(name)}", "i": "cell left"}.get(
                values.dtype.kind, "cell left"
            )
            self.put_column(row, column, str(name), values.tolist(), styles)
