"""What writing and reading a workbook must agree on: sheets, headings and the names of rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from cgbm_lgb.tariff._axes import MISSING, Axis, Bands, Groups
from cgbm_lgb.tariff._changes import Plan
from cgbm_lgb.tariff._plan import RatingPlan
from cgbm_lgb.tariff._table import RatingTable

FORMAT = 1

#: A hidden sheet with the tariff as it was written, against which edits are found.
ORIGINAL = "As written"
BAND, LEVEL, GROUP, ZONE = "Band", "Level", "Group", "Zone"
INDICATED, SELECTED, REASON = "Indicated", "Selected", "Reason"
BASE = "Base rate"
#: A cell cannot tell the level "" from no entry.
EMPTY_TEXT = "(empty text)"
#: The rows above this one hold a sheet's title and a note.
FIRST_ROW = 3

_ENDS = {"right": ["Above", "Up to"], "left": ["From", "Below"]}
_LONGEST_NAME = 31


class Sheets(NamedTuple):
    """The names of one table's sheets."""

    #: The selected relativities: of the cells, or of the zones if there are any.
    rates: str
    #: Each cell's zone.
    zones: str | None
    #: For each axis whose rows are groups: each level's group.
    groups: Sequence[str | None]


class Section(NamedTuple):
    """The names of one parameter's sheets."""

    summary: str
    calculator: str
    fidelity: str
    changes: str
    tables: Sequence[Sheets]


def parameters(plan: Plan) -> list[Plan]:
    """The tariff of each section."""
    others: Iterable[Any] = plan.other_parameters.values()
    return [plan, *others]


def name_sheets(plan: RatingPlan) -> list[Section]:
    # Excel keeps "History" for itself, and takes no account of case.
    taken = {ORIGINAL.casefold(), "history"}

    def claim(text: str, ending: str = "") -> str:
        # Excel counts characters beyond these twice.
        plain = re.sub(r"[\[\]:*?/\\'\"!\x00-\x1f\ud800-\udfff\U00010000-\U0010ffff]", " ", text)
        plain = " ".join(plain.split()) or "Table"
        endings = (ending + f" {number}" * (number > 1) for number in count(1))
        names = (plain[: _LONGEST_NAME - len(own)].rstrip() + own for own in endings)
        taken.add((name := next(own for own in names if own.casefold() not in taken)).casefold())
        return name

    def sheets(table: RatingTable, prefix: str) -> Sheets:
        return Sheets(
            claim(prefix + table.name),
            None if table.zones is None else claim(prefix + table.name, " zones"),
            [
                claim(f"{prefix}{axis.column}", " groups") if is_grouped(axis) else None
                for axis in table.axes
            ],
        )

    def section(own: RatingPlan) -> Section:
        prefix = "" if own is plan else f"{own.parameter} "
        return Section(
            claim(f"{prefix}Summary"),
            claim(f"{prefix}Calculator"),
            claim(f"{prefix}Fidelity"),
            claim(f"{prefix}Changes"),
            [sheets(table, prefix) for table in own.rating_tables],
        )

    return [section(own) for own in parameters(plan)]


def is_grouped(axis: Axis) -> bool:
    return isinstance(axis, Groups) and axis.grouped


def result_name(plan: RatingPlan) -> str:
    return "Premium" if plan.parameter == "mean" else plan.parameter.capitalize()


def headings(axis: Axis) -> list[str]:
    """The headings of the cells that say what a row is."""
    if isinstance(axis, Bands):
        return [BAND, *_ENDS[axis.closed]]
    return [GROUP if axis.grouped else LEVEL]


def shown(level: str) -> str:
    return level or EMPTY_TEXT


def zone_names(table: RatingTable) -> Any:
    """Each cell's zone, along the flattened table. A cell in none gets a name made for it.

    In a two-way table, the cells for a missing value share a name if they share a relativity.
    """
    names, made = table.zones.flatten(), {}
    taken = set(names)
    for cell in np.flatnonzero(names == "").tolist():
        rows = zip(np.unravel_index(cell, table.shape), table.shape, strict=True)
        border = len(table.axes) > 1 and any(row == length - 1 for row, length in rows)
        label = MISSING if border else shown(table.label(cell))
        if (key := (label, table.selected.flat[cell])) not in made:
            made[key] = next(name for name in _numbered(label) if name not in taken)
            taken.add(made[key])
        names[cell] = made[key]
    return names


def _numbered(name: str) -> Iterator[str]:
    return (name + f" {number}" * (number > 1) for number in count(1))
