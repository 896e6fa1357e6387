"""The record of what was changed in a tariff after its fit."""

from typing import NamedTuple


class Change(NamedTuple):
    """One number that was changed, or one row that was added, moved or removed."""

    #: "override", "rebase" or "workbook".
    action: str
    table: str
    row: str
    before: float
    after: float
    reason: str = ""
