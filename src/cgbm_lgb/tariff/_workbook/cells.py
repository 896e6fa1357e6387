"""A sheet being read: its cells as numbers or text, with errors that say where the fault is."""

from __future__ import annotations

import io
import warnings
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from cgbm_lgb._data.levels import level_text
from cgbm_lgb._utils import files
from cgbm_lgb._utils.messages import extra
from cgbm_lgb.tariff._workbook.layout import EMPTY_TEXT, FIRST_ROW

#: A row and a column, counted from 0.
Place = tuple[int, int]

_NO_RESULT = "If it holds a formula, open the file in a spreadsheet program and save it."


def read_sheets(path: files.PathLike) -> dict[str, Cells]:
    """Each sheet's values. Of a formula, that is the result which was saved with it."""
    openpyxl = extra("openpyxl", "excel")
    content = io.BytesIO(Path(path).expanduser().read_bytes())
    try:
        with warnings.catch_warnings():
            # It warns of styles and rules that it would lose in saving, and nothing is saved here.
            warnings.filterwarnings("ignore", module="openpyxl")
            sheets = openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()
            return {sheet.title: Cells(sheet.title, list(sheet.values)) for sheet in sheets}
    except Exception as error:
        # The errors of a damaged archive are of many types.
        raise ValueError(f"It is damaged, or no .xlsx workbook: {error!r}") from error


class Cells:
    """The values of one sheet."""

    def __init__(self, name: str, rows: list[tuple[Any, ...]]) -> None:
        self.name, self.rows = name, rows

    def __getitem__(self, place: Place) -> Any:
        row = self.rows[place[0]] if 0 <= place[0] < len(self.rows) else ()
        value = row[place[1]] if place[1] < len(row) else None
        return None if value == "" else value

    @cached_property
    def width(self) -> int:
        return max(map(len, self.rows), default=0)

    def address(self, place: Place) -> str:
        return f"{extra('openpyxl.utils', 'excel').get_column_letter(place[1] + 1)}{place[0] + 1}"

    def fault(self, place: Place, problem: str) -> ValueError:
        return ValueError(f"Sheet {self.name!r}, cell {self.address(place)}: {problem}")

    def row_of(self, heading: str) -> int:
        """The first row, below the title, that has a heading in its first column."""
        for row in range(1, len(self.rows)):
            if self[row, 0] == heading:
                return row
        raise self.fault((FIRST_ROW, 0), f"column A no longer has the heading {heading!r}.")

    def column_of(self, row: int, heading: str) -> int:
        for column in range(self.width):
            if self[row, column] == heading:
                return column
        raise self.fault((row, 0), f"this row no longer has the heading {heading!r}.")

    def number(self, place: Place, what: str) -> float:
        value = self._filled(place, what)
        if isinstance(value, bool) or not isinstance(value, int | float):
            kind = "the text " * isinstance(value, str)
            raise self.fault(place, f"{what} must be a number, but is {kind}{str(value)!r}.")
        return float(value)

    def positive(self, place: Place, what: str) -> float:
        if not 0 < (value := self.number(place, what)) < float("inf"):
            raise self.fault(place, f"{what} must be above 0, but is {value:g}.")
        return value

    def text(self, place: Place, what: str, known: Collection[str] = ()) -> str:
        """A level or a name. The file keeps some characters as codes such as _x000D_."""
        if (text := level_text(self._filled(place, what))) in known:
            return text
        return "" if text == EMPTY_TEXT else extra("openpyxl.utils.escape", "excel").unescape(text)

    def _filled(self, place: Place, what: str) -> Any:
        if (value := self[place]) is None:
            raise self.fault(place, f"{what} is empty. {_NO_RESULT}")
        return value
