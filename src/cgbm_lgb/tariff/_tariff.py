"""A tariff: a base rate times one relativity from each table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.messages import listing
from cgbm_lgb.tariff._changes import Change
from cgbm_lgb.tariff._lookup import Lookup
from cgbm_lgb.tariff._table import EVIDENCE, SUFFIXES, Key, RatingTable

BASE_RATE = "(base rate)"


@dataclass(frozen=True, eq=False, repr=False)
class Tariff:
    """A premium is ``base``, times one relativity from each table, times the exposure."""

    base: float
    rating_tables: Sequence[RatingTable] = ()
    _: KW_ONLY
    #: The column that multiplies the rate, and those whose exponential does.
    exposure: Label | None = None
    offsets: Sequence[Label] = ()
    #: The columns of the training table, by which an array's are named, and whether they are
    #: LightGBM's feature names.
    columns: Sequence[Label] = ()
    renamed: bool = False
    parameter: str = "mean"
    as_of: str | None = None
    fidelity_: Mapping[str, Any] | None = None
    other_parameters: Mapping[str, Tariff] = field(default_factory=dict)
    change_log: Sequence[Change] = ()

    def __post_init__(self) -> None:
        checks.POSITIVE.check("The base rate", self.base)
        object.__setattr__(self, "base", float(self.base))
        for name in ("rating_tables", "offsets", "columns", "change_log"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        by = [frozenset(axis.column for axis in table.axes) for table in self.rating_tables]
        if len(set(by)) < len(by):
            raise ValueError("Two tables are by the same columns. Multiply them into one.")

    @property
    def tables(self) -> dict[Key, pd.DataFrame]:
        return {table.key: table.to_frame() for table in self.rating_tables}

    @property
    def changes(self) -> pd.DataFrame:
        return pd.DataFrame(self.change_log, columns=Change._fields)

    def predict(self, X: Any) -> Array:
        """Each policy's premium, with its exposure and any offset."""
        frame = self.frame(X)
        premiums = self.base * self.volume(frame)
        for table, cells in zip(self.rating_tables, self._lookup.cells(frame), strict=True):
            premiums *= table.selected.take(cells)
        return premiums

    def frame(self, X: Any) -> pd.DataFrame:
        """Any table as a frame with the labels that the tariff uses."""
        frame = frames.as_frame(X)
        features = tuple(column.feature for column in self._lookup.columns.values())
        schema = Schema(tuple(self.columns), features, self.renamed)
        return schema.align(frame) if self.columns else frame

    def volume(self, frame: pd.DataFrame) -> Array:
        """What multiplies each policy's rate: its exposure, and the exponential of any offset."""
        offsets = {str(number): label for number, label in enumerate(self.offsets)}
        roles = Roles(self.exposure, offsets, None, None, None, None, averages=False)
        exposure = roles.read_exposure(frame)
        volume = np.ones(len(frame)) if exposure is None else exposure
        return volume * np.exp(sum(roles.read_offsets(frame).values()))

    def cells(self, frame: pd.DataFrame) -> list[IntArray]:
        """For each table, each policy's row in that table's frame."""
        return list(self._lookup.cells(frame))

    def to_frame(self) -> pd.DataFrame:
        """The base rate and all tables in one frame."""
        parts = [pd.DataFrame({"feature": [BASE_RATE], "relativity": [self.base]})]
        for table in self.rating_tables:
            pairs = zip(table.axes, SUFFIXES, strict=False)
            parts.append(table.to_frame().assign(**{f"feature{s}": a.column for a, s in pairs}))
        frame = pd.concat(parts, ignore_index=True)
        sides = ["feature", "level", "members", "above", "up_to", "from", "below"]
        order = [*(name + suffix for suffix in SUFFIXES for name in sides), "zone", *EVIDENCE]
        shown = {*frame, "level", "above", "up_to"}
        return frame.reindex(columns=[*(name for name in order if name in shown), "relativity"])

    def __repr__(self) -> str:
        keys = [table.key for table in self.rating_tables]
        return f"<Tariff: base {self.base:.6g}, tables for {listing(keys)}>"

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.rating_tables)
