"""Writing a workbook: the order of its sheets, and those that are about the whole tariff."""

import io
import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from cgbm_lgb._utils import files
from cgbm_lgb._utils.messages import extra
from cgbm_lgb.tariff import _display, _entry
from cgbm_lgb.tariff._display import title
from cgbm_lgb.tariff._plan import RatingPlan
from cgbm_lgb.tariff._workbook import layout
from cgbm_lgb.tariff._workbook.calculator import write_calculator
from cgbm_lgb.tariff._workbook.layout import FIRST_ROW, Section
from cgbm_lgb.tariff._workbook.sheet import Book, Formula, Range, Sheet, figure_style, money_style
from cgbm_lgb.tariff._workbook.tables import Placed, write_table

#: A cell holds 32,767 characters.
_CHUNK = 30_000
_GUIDE = [
    "The yellow cells and the grids of selected relativities can be edited. The calculator and the "
    "charts follow.",
    "To move a band's edge, change it in both bands. A gap or an overlap turns red.",
    "To add a band, a level or a zone, insert a row above the table's last row.",
    "The last row of a table prices a missing value, or a level that the table does not list.",
    "Indicated is what the fit gave, and Lower to Upper its confidence band. Selected is charged.",
]


def write(plan: RatingPlan, path: files.PathLike) -> None:
    content = io.BytesIO()
    book = Book(extra("xlsxwriter", "excel").Workbook(content, {"in_memory": True}))
    sections = layout.name_sheets(plan)
    results = [
        _write_section(book, own, names)
        for own, names in zip(layout.parameters(plan), sections, strict=True)
    ]
    book.workbook.define_name("premium", f"={results[0]}")
    _write_original(Sheet(book, layout.ORIGINAL), plan, sections)
    book.workbook.close()
    files.replace(path, content.getvalue())


def _write_section(book: Book, plan: RatingPlan, names: Section) -> Range:
    """One parameter's sheets. Gives the cell of its calculator's result."""
    order = [
        *(names.summary, names.calculator),
        *(own.rates for own in names.tables),
        *(name for own in names.tables for name in (own.zones, *own.groups) if name),
        *[names.fidelity] * (plan.fidelity_ is not None),
        names.changes,
    ]
    sheets = {name: Sheet(book, name) for name in order}
    pairs = zip(names.tables, plan.rating_tables, strict=True)
    placed = [write_table(sheets, own, table) for own, table in pairs]
    base = _write_summary(sheets[names.summary], plan, placed)
    if plan.fidelity_ is not None:
        _write_fidelity(sheets[names.fidelity], plan)
    _write_changes(sheets[names.changes], plan)
    return write_calculator(sheets[names.calculator], plan, base, placed)


def _write_summary(sheet: Sheet, plan: RatingPlan, placed: Sequence[Placed]) -> Range:
    """Gives the cell of the base rate."""
    terms = ["base rate", "one relativity from each table"]
    terms += [f"exp({label})" for label in plan.offsets]
    terms += [f"{plan.exposure}"] * (plan.exposure is not None)
    sheet.title(title(plan), f"{layout.result_name(plan)} = {' x '.join(terms)}")
    sheet.put(row := FIRST_ROW, 0, layout.BASE, "cell bold")
    sheet.put(row, 1, plan.base, f"input right {money_style(plan.base)}")
    sheet.widen(0, [" " * 24])
    facts: dict[str, Any] = {"Per unit of": plan.exposure, "Prices as of": plan.as_of}
    facts["Changes since the fit"] = len(plan.change_log)
    # The first figure of the fidelity is its headline.
    facts |= {_display.heading(key): own for key, own in [*(plan.fidelity_ or {}).items()][:1]}
    for name, value in facts.items():
        if value is not None:
            sheet.put(row := row + 1, 0, name, "cell")
            sheet.put(row, 1, value, _fact_style(name, value))
            sheet.widen(0, [name])

    row = _write_contents(sheet, plan, placed, row + 2)
    sheet.put(row, 0, "Using this workbook", "section")
    for step, line in enumerate(_GUIDE, 1):
        sheet.put(row + step, 0, line, "note")
    return Range(sheet.name, FIRST_ROW, 1, FIRST_ROW, 1)


def _write_contents(sheet: Sheet, plan: RatingPlan, placed: Sequence[Placed], row: int) -> int:
    """A line for each table, with a link to its sheet. Gives the next free row."""
    tables, sizes = plan.rating_tables, [*map(_display.size, plan.rating_tables)]
    sheet.put_column(row, 0, "Table", [table.name for table in tables], "cell left")
    sheet.put_column(row, 1, "Size", sizes, "cell right")
    sheet.widen(1, sizes)
    for column, heading, name, extreme in ((2, "Lowest", "MIN", min), (3, "Highest", "MAX", max)):
        formulas = [
            Formula(f"{name}({where.selected.without_headings()})", extreme(table.selected.flat))
            for table, where in zip(tables, placed, strict=True)
        ]
        sheet.put_column(row, column, heading, formulas, "cell relativity")
    for own, (table, where) in enumerate(zip(tables, placed, strict=True), row + 1):
        sheet.worksheet.write_url(own, 0, f"internal:'{where.selected.sheet}'!A1")
        sheet.put(own, 0, table.name, "cell link")
    return row + len(tables) + 2


def _write_fidelity(sheet: Sheet, plan: RatingPlan) -> None:
    sheet.title("Fidelity to the model", "Measured on the tariff as fitted, before any change.")
    facts, row = dict(plan.fidelity_ or {}), FIRST_ROW
    frames = {key: own for key, own in facts.items() if isinstance(own, pd.DataFrame)}
    for key in (key for key in facts if key not in frames):
        sheet.put(row, 0, _display.heading(key), "cell")
        sheet.put(row, 1, facts[key], _fact_style(key, facts[key]))
        sheet.widen(0, [key])
        row += 1
    for key, frame in frames.items():
        sheet.put(row + 1, 0, _display.heading(key), "section")
        sheet.put_frame(row + 2, _display.flat(frame).rename(columns=_display.heading))
        row += len(frame) + 3


def _fact_style(name: str, value: Any) -> str:
    return f"cell {figure_style(name)}" if isinstance(value, float) else "cell right"


def _write_changes(sheet: Sheet, plan: RatingPlan) -> None:
    sheet.title("Changes", "In order. Edits to this workbook are added when it is read back.")
    sheet.put_frame(FIRST_ROW, _display.changes(plan).rename(columns=_display.heading))


def _write_original(sheet: Sheet, plan: RatingPlan, names: Sequence[Section]) -> None:
    document = {"format": layout.FORMAT, "sheets": names, "tariff": _entry.to_entry(plan)}
    text = json.dumps(document, separators=(",", ":"))
    # Spreadsheets read _x0041_ as "A", and some trim spaces.
    text = text.replace("_x", "\\u005fx").replace(" ", "\\u0020")
    for row, start in enumerate(range(0, len(text), _CHUNK)):
        sheet.put(row, 0, text[start : start + _CHUNK], "text")
    sheet.worksheet.hide()
