"""One rating table: a relativity for each cell of one axis, or of two."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.tariff._axes import ENDS, MISSING, Axis, Bands, stand_in

#: A one-way table goes by its column, and a two-way table by the pair.
Key = Label | tuple[Label, ...]

#: What a table may know of each cell besides its selected relativity.
EVIDENCE = ("exposure", "indicated", "lower", "upper")
#: What the columns of a frame end with, for the first axis and for the second.
SUFFIXES = ("", "_2")


@dataclass(frozen=True, eq=False)
class RatingTable:
    """Each array has one dimension for each axis, with the row for a missing value last."""

    axes: Sequence[Axis]
    #: The relativities that are charged.
    selected: Array
    #: What the fit gave, and its confidence band.
    indicated: Array | None = None
    lower: Array | None = None
    upper: Array | None = None
    exposure: Array | None = None
    #: Each cell's zone, or "" for none. The cells of a zone have the same selected relativity.
    zones: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "axes", tuple(self.axes))
        if not len({axis.column for axis in self.axes}) == len(self.axes) in (1, 2):
            raise ValueError("A rating table is by one column, or by two different ones.")
        for name in ("selected", *EVIDENCE, "zones"):
            if (given := getattr(self, name)) is not None:
                values = np.array(given, dtype=object if name == "zones" else float)
                values = values.reshape(self.shape)
                values.flags.writeable = False
                object.__setattr__(self, name, values)
        if not ((self.selected > 0) & (self.selected < np.inf)).all():
            raise ValueError(f"The relativities of {self.key!r} must be finite and above 0.")
        if self.zones is not None:
            (firsts, rates), selected = self.rates(), self.selected.ravel()
            if (apart := selected[firsts][rates] != selected).any():
                zone = self.zones.flat[apart.argmax()]
                raise ValueError(f"The zone {zone!r} of {self.key!r} has several relativities.")

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle would otherwise give the arrays back writeable.
        evidence = (self.indicated, self.lower, self.upper, self.exposure)
        return RatingTable, (self.axes, self.selected, *evidence, self.zones)

    @property
    def key(self) -> Key:
        columns = tuple(axis.column for axis in self.axes)
        return columns if len(columns) > 1 else columns[0]

    @property
    def name(self) -> str:
        return " x ".join(str(axis.column) for axis in self.axes)

    def zone(self, cell: int) -> str:
        return "" if self.zones is None else str(self.zones.flat[cell])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    def rates(self) -> tuple[IntArray, IntArray]:
        """A rate is a zone, or a cell in none. Gives each rate's first cell, and each cell's rate.

        Cells are counted along the flattened table.
        """
        zones = [""] * self.selected.size if self.zones is None else self.zones.ravel().tolist()
        owners = np.array([zone or cell for cell, zone in enumerate(zones)], dtype=object)
        rates = pd.factorize(owners)[0]
        return np.unique(rates, return_index=True)[1], rates

    def label(self, cell: int) -> str:
        """A cell of the flattened table in words."""
        rows = np.unravel_index(cell, self.shape)
        return " x ".join(axis.labels[row] for axis, row in zip(self.axes, rows, strict=True))

    def to_frame(self) -> pd.DataFrame:
        """A row for each cell. What the table does not know has no column."""
        columns: dict[str, Any] = {}
        rows = np.indices(self.shape).reshape(len(self.axes), -1)
        for axis, own, suffix in zip(self.axes, rows, SUFFIXES, strict=False):
            columns |= {name + suffix: values[own] for name, values in _columns(axis).items()}
        if self.zones is not None:
            columns["zone"] = self.zones.ravel()
        for name in EVIDENCE:
            if (values := getattr(self, name)) is not None:
                columns[name] = values.ravel()
        return pd.DataFrame(columns | {"relativity": self.selected.ravel()})


def _columns(axis: Axis) -> dict[str, Any]:
    if isinstance(axis, Bands):
        ends = [-np.inf, *axis.edges, np.nan], [*axis.edges, np.inf, np.nan]
        return dict(zip(ENDS[axis.closed], map(np.array, ends), strict=True))
    columns = {"level": axis.names}
    if axis.grouped:
        columns["members"] = [json.dumps(own, ensure_ascii=False) for own in axis.members]
    found = {name: np.array([*own, None], dtype=object) for name, own in columns.items()}
    if (level := stand_in(axis.row_of, axis.had_missing)) not in (None, MISSING):
        # In quotes, since a file's reader would take the bare level for a gap.
        found["missing_as"] = np.array([*[None] * len(axis.names), json.dumps(level)], dtype=object)
    return found
