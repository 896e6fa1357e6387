"""Splitting rows by the values of one column, whatever order the rows are in."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array, IntArray, Mask

#: By default a column shows this many values one by one, or else is pooled into bands.
_MAX_VALUES, _MAX_LEVELS, _BANDS = 15, 30, 10


@dataclass(frozen=True)
class Segments:
    """Each row's segment. The code after the last segment is for a missing value."""

    name: Any
    codes: IntArray
    #: The least and the greatest value in each segment.
    first: pd.Index
    last: pd.Index
    ordered: bool
    #: Each row's exposure times its weight.
    volume: Array

    @classmethod
    def of(cls, values: pd.Series, volume: Array) -> Segments:
        """One segment for each distinct value."""
        declared = isinstance(values.dtype, pd.CategoricalDtype)
        if declared or not frames.holds_numbers(values) or values.dtype.kind == "b":
            codes, levels = pd.factorize(values, sort=True)
            ordered = values.cat.ordered if declared else values.dtype.kind in "mM"
            codes = np.where(codes < 0, len(levels), codes)
            return cls(values.name, codes, levels, levels, ordered, volume)
        distinct, codes = _distinct(frames.numbers(values, repr(values.name)))
        # A total divided by its exposure is off in the last digit, which must not break a tie.
        with np.errstate(over="ignore"):
            tied = np.diff(distinct) < 1e-13 * np.abs(distinct[:-1])
        levels = pd.Index(distinct, copy=False)
        each = cls(values.name, codes, levels, levels, True, volume)
        return each.merged(~tied) if tied.any() else each

    def __len__(self) -> int:
        return len(self.first)

    def sum(self, values: Array | None) -> Any:
        """For each segment, and then for the missing values. None counts rows."""
        if len(self) == 1 and not self.codes.any():
            return np.array([len(self.codes) if values is None else values.sum(), 0])
        return np.bincount(self.codes, values, len(self) + 1)

    def pooled(self, bins: int | None) -> Segments:
        """At most so many: bands of about equal exposure, or the largest levels and the rest."""
        if bins is None and self.ordered:
            bins = len(self) if len(self) <= _MAX_VALUES else _BANDS
        elif bins is None:
            bins = _MAX_LEVELS
        else:
            checks.whole(1).check("bins", bins)
        if len(self) <= bins:
            return self
        # Rounded, since the last digits of a sum depend on the order of its terms.
        shares = self.sum(self.volume)[:-1]
        shares /= shares.sum()
        if self.ordered:
            middles = np.round((shares.cumsum() - shares / 2) * bins, 8)
            return self.merged(np.diff(np.floor(middles).clip(0, bins - 1)) > 0)
        largest = np.sort(np.argsort(-shares.round(12), kind="stable")[: bins - 1])
        codes = np.r_[np.full(len(self), bins - 1), bins]
        codes[largest] = np.arange(bins - 1)
        levels = pd.Index([*self.first[largest], f"({len(self) - bins + 1:,} others)"], object)
        return replace(self, codes=codes[self.codes], first=levels, last=levels)

    def span(self, start: int, stop: int) -> str:
        """The values of the segments from ``start`` up to but not including ``stop``."""
        if start == len(self):
            return "(missing)"
        low, high = (
            text(value, self._digits) for value in (self.first[start], self.last[stop - 1])
        )
        return low if low == high else f"{low} to {high}"

    def condition(self, start: int, stop: int) -> str:
        """The same, to follow the column's name in a sentence."""
        if start == len(self) or self.first[start] == self.last[stop - 1]:
            return f"= {self.span(start, stop)}"
        if start == 0 and stop < len(self):
            return f"under {text(self.first[stop], self._digits)}"
        if stop == len(self):
            return f"from {text(self.first[start], self._digits)} up"
        return f"from {self.span(start, stop)}"

    def table(self, columns: dict[str, Array]) -> pd.DataFrame:
        """These columns after ``rows`` and ``exposure``, for the segments that hold a row."""
        labels = pd.Index([self.span(i, i + 1) for i in range(len(self) + 1)], name=self.name)
        counts = {"rows": self.sum(None), "exposure": self.sum(self.volume)}
        table = pd.DataFrame(counts | columns, labels)[counts["rows"] > 0]
        table.attrs["ordered"] = bool(self.ordered)
        return table

    @cached_property
    def _digits(self) -> int:
        """As few as tell the segments apart."""
        return next(
            (d for d in range(3, 15) if len({text(v, d) for v in self.first}) == len(self)), 15
        )

    def merged(self, apart: Mask) -> Segments:
        """Join neighbouring segments, but for those that are to stay ``apart``."""
        cuts = np.flatnonzero(apart) + 1
        starts, stops = np.append(0, cuts), np.append(cuts, len(self))
        codes = np.append(np.repeat(np.arange(len(starts)), stops - starts), len(starts))
        first, last = self.first[starts], self.last[stops - 1]
        return replace(self, codes=codes[self.codes], first=first, last=last)


def text(value: Any, digits: int = 3) -> str:
    """A level as it is, or a number with so many digits but all of its whole part."""
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    if not 10 ** (digits - 1) <= abs(number := float(value) + 0.0) < 1e15:
        return f"{number:.{digits}g}"
    # A year has no separator.
    return f"{number:,.0f}" if abs(number) >= 10_000 else f"{number:.0f}"


def _distinct(values: Array) -> tuple[Array, IntArray]:
    """Hashing is the quicker for few distinct values, and sorting for many, or in few rows."""
    if len(values) < 5000 or len(pd.unique(values[:2000])) > 1000:
        distinct, codes = np.unique(values, return_inverse=True)
        return distinct[~np.isnan(distinct)], codes
    codes, distinct = pd.factorize(values, sort=True)
    return distinct, np.where(codes < 0, len(distinct), codes)
