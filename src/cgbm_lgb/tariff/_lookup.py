"""Finding each policy's cell in each table. A column is read once, however many tables use it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.schema import Feature
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.messages import count_rows, warn
from cgbm_lgb.tariff._axes import MISSING, Axis, Bands, Groups, stand_in
from cgbm_lgb.tariff._table import RatingTable

#: This many rows stay in the processor's cache from one table to the next.
_BLOCK = 16_384
#: A level such as "18-25" or "(17, 25]".
_LIKE_A_BAND = re.compile(r"\d ?(-|\u2013|to|,) ?-?\d")


class Column:
    """A column of the policies, coded by the finest bands or levels that its axes make together.

    The last code is for a missing value or an unknown level.
    """

    def __init__(self, label: Label, axes: Sequence[Axis]) -> None:
        bands = [axis for axis in axes if isinstance(axis, Bands)]
        if 0 < len(bands) < len(axes):
            raise ValueError(f"{label!r} has bands in one table and levels in another.")
        self.had_missing = any(axis.had_missing for axis in axes)
        self.edges = np.unique(np.concatenate([[], *(axis.highest_values for axis in bands)]))
        known = {level: 0 for axis in axes if isinstance(axis, Groups) for level in axis.row_of}
        self.stand_in = stand_in(known, self.had_missing)
        # A feature's own warning of a missing value speaks of trees, unless it has a stand-in.
        quiet = self.stand_in in (None, MISSING)
        self.feature = Feature(label, "numeric" if bands else "categorical", tuple(known), quiet)

    def codes(self, frame: pd.DataFrame) -> IntArray:
        label = self.feature.label
        given, values = frames.column(frame, label, "a rating factor"), np.empty(len(frame))
        self.feature.encode(given, values)
        missing = np.isnan(values)
        if self.feature.kind == "numeric":
            codes = self.edges.searchsorted(values)
            codes[missing] = len(self.edges) + 1
        else:
            if missing.any() and frames.holds_numbers(given) and given[missing].notna().any():
                self._refuse_bands_as_levels()
            values[missing] = len(self.feature.levels)
            codes = values.astype(np.intp)
            if self.stand_in == MISSING:
                (rows,) = missing.nonzero()
                absent = frames.without_arrow(given.iloc[rows]).isna().to_numpy()
                codes[rows[absent]] = self.feature.levels.index(MISSING)
                return codes
        if not self.had_missing and missing.any():
            count = missing.sum() if self.feature.kind == "numeric" else given[missing].isna().sum()
            if count:
                warn(
                    f"Column {label!r} had no missing value in training, but has one in "
                    f"{count_rows(int(count))}. Those get the tariff's row for a missing value."
                )
        return codes

    def _refuse_bands_as_levels(self) -> None:
        """No number is the level "18-25", so every driver would get the neutral row."""
        for level in filter(_LIKE_A_BAND.search, self.feature.levels):
            raise ValueError(
                f"Column {self.feature.label!r} holds numbers, but the tariff has levels such as "
                f"{level!r} for it. Give those levels in X. Or make the table one of bands: a "
                "frame with 'above' and 'up_to', or with whole numbers 'from' and 'to'."
            )

    def rows(self, axis: Axis) -> IntArray:
        """An axis's row for each code."""
        if isinstance(axis, Bands):
            return axis.rows(np.append(self.edges, [np.inf, np.nan]))
        last = len(axis) - 1
        return np.array([*(axis.row_of.get(level, last) for level in self.feature.levels), last])


class Lookup:
    """The columns that some tables need, and the way from their codes to the cells."""

    def __init__(self, tables: Sequence[RatingTable]) -> None:
        axes = defaultdict(list)
        for axis in (axis for table in tables for axis in table.axes):
            axes[axis.column].append(axis)
        self.columns = {label: Column(label, own) for label, own in axes.items()}
        self._selected = [table.selected.ravel() for table in tables]
        self._steps = [
            [
                (axis.column, self.columns[axis.column].rows(axis) * stride)
                for axis, stride in zip(table.axes, (*table.shape[1:], 1), strict=True)
            ]
            for table in tables
        ]

    def cells(self, frame: pd.DataFrame) -> list[IntArray]:
        """For each table, each policy's cell once the table is flattened."""
        return list(self._cells(self._codes(frame), slice(None)))

    def multiply(self, premiums: Array, frame: pd.DataFrame) -> None:
        """Multiply the premiums, in place, by each policy's relativities."""
        codes = self._codes(frame)
        for start in range(0, len(frame), _BLOCK):
            rows = slice(start, start + _BLOCK)
            for selected, cells in zip(self._selected, self._cells(codes, rows), strict=True):
                premiums[rows] *= selected.take(cells)

    def _codes(self, frame: pd.DataFrame) -> dict[Label, IntArray]:
        return {label: column.codes(frame) for label, column in self.columns.items()}

    def _cells(self, codes: Mapping[Label, IntArray], rows: slice) -> Iterator[IntArray]:
        for (label, steps), *second in self._steps:
            cells = steps.take(codes[label][rows])
            for label, steps in second:
                cells += steps.take(codes[label][rows])
            yield cells
