"""What a tariff holds, and how that becomes a premium. ``Tariff`` adds what is done with one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.tariff._lookup import Lookup
from cgbm_lgb.tariff._table import RatingTable

BASE_RATE = "(base rate)"


class Change(NamedTuple):
    """One number that was changed, or one row that was added, moved or removed."""

    #: "override", "rebase", "refit" or "workbook".
    action: str
    table: str
    row: str
    before: float
    after: float
    reason: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class RatingPlan:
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
    other_parameters: Mapping[str, Self] = field(default_factory=dict)
    change_log: Sequence[Change] = ()

    def __post_init__(self) -> None:
        checks.POSITIVE.check("The base rate", self.base)
        object.__setattr__(self, "base", float(self.base))
        for name in ("rating_tables", "offsets", "columns", "change_log"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if not all(isinstance(table, RatingTable) for table in self.rating_tables):
            raise TypeError("To make a tariff from frames or dicts, use Tariff.from_tables.")
        by = [frozenset(axis.column for axis in table.axes) for table in self.rating_tables]
        if len(set(by)) < len(by):
            raise ValueError("Two tables are by the same columns. Multiply them into one.")
        object.__setattr__(self, "_lookup", Lookup(self.rating_tables))

    @property
    def lookup(self) -> Lookup:
        """What finds each policy's row in each table.

        :meta private:
        """
        return vars(self)["_lookup"]

    def predict(self, X: Any) -> Array:
        """Each policy's premium.

        Parameters
        ----------
        X : table
            The policies, with the columns of the tables, and the exposure and any offset.

        Returns
        -------
        array of shape (rows,)
            Exposure is included.
        """
        frame = self.frame(X)
        premiums = self.base * self.volume(frame)
        self.lookup.multiply(premiums, frame)
        return premiums

    def frame(self, X: Any) -> pd.DataFrame:
        """Any table as a frame with the labels that the tariff uses."""
        frame = frames.as_frame(X)
        return self._schema.align(frame) if self.columns else frame

    def volume(self, frame: pd.DataFrame) -> Array:
        """What multiplies each policy's rate: its exposure, and the exponential of any offset."""
        offsets = {str(number): label for number, label in enumerate(self.offsets)}
        roles = Roles(self.exposure, offsets, None, None, None, None, averages=False)
        exposure = roles.read_exposure(frame)
        volume = np.ones(len(frame)) if exposure is None else exposure
        return volume * np.exp(sum(roles.read_offsets(frame).values()))

    def cells(self, frame: pd.DataFrame) -> list[IntArray]:
        """For each table, each policy's row in that table's frame."""
        return self.lookup.cells(frame)

    @property
    def inputs(self) -> list[Label]:
        """The columns that a policy needs."""
        exposure = [] if self.exposure is None else [self.exposure]
        return list(dict.fromkeys([*self.lookup.columns, *exposure, *self.offsets]))

    @cached_property
    def _schema(self) -> Schema:
        features = tuple(column.feature for column in self.lookup.columns.values())
        return Schema(tuple(self.columns), features, self.renamed)
