"""Levels and missing values that are too rare for a tree to place. They follow the larger child.

LightGBM finds its bins in a sample of the rows. It reads a missing number as 0 if the sample had
none, and sends a level without a bin right, however few rows are there. If the sample does catch
a few missing values, the noise in those rows decides their price.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from cgbm_lgb._data.schema import Schema
from cgbm_lgb._model.trees import MISSING
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray

#: A tree is grown with these rows on LightGBM's side of each split, so they must be too few to
#: move its leaves: the largest share of the rows for one value, and for all of one feature's.
_SHARE_OF_ONE, _SHARE_OF_ALL = 1e-4, 1e-3


class ValueCounts(NamedTuple):
    """How many training rows have each level of a feature, and last, how many have no value."""

    n_rows: int
    by_feature: Mapping[int, IntArray]

    @classmethod
    def of(cls, matrix: Array, schema: Schema) -> ValueCounts:
        counts = {}
        for position, feature in enumerate(schema.features):
            column, size = matrix[:, position], len(feature.levels)
            if feature.kind == "categorical":
                # fmin gives the other argument for a NaN.
                own = np.bincount(np.fmin(column, size).astype(np.intp), minlength=size + 1)
            elif feature.had_missing:
                own = np.array([np.count_nonzero(np.isnan(column))])
            else:
                continue
            counts[position] = workers.allreduce_sum(own)
        return cls(workers.allreduce_sum(len(matrix)), counts)

    def rare(self, position: int, smallest_leaf: int, binned: Collection[int]) -> list[int]:
        """A feature's codes that could fill no leaf, or are not among its ``binned`` levels."""
        counts = self.by_feature[position]
        codes = np.array([*range(len(counts) - 1), MISSING])
        unplaced = (counts < smallest_leaf) | ~np.isin(codes, [*binned, MISSING])
        rare = unplaced & (counts < _SHARE_OF_ONE * self.n_rows)
        return codes[rare].tolist() if counts[rare].sum() < _SHARE_OF_ALL * self.n_rows else []

    def rarest_rows(self, matrix: Array) -> IntArray:
        """The rows that may have a ``rare`` value, whatever the settings and the bins."""
        found = np.zeros(len(matrix), dtype=bool)
        for position, counts in self.by_feature.items():
            order = np.argsort(counts, kind="stable")
            # Which levels get a bin depends on LightGBM's sample, hence the wide margin.
            rarest = order[np.cumsum(counts[order]) < 10 * _SHARE_OF_ALL * self.n_rows]
            rarest = rarest[(counts[rarest] > 0) & (counts[rarest] < _SHARE_OF_ONE * self.n_rows)]
            if len(rarest):
                column, last = matrix[:, position], len(counts) - 1
                codes = np.where(np.isnan(column), last, column if last else -1)
                found |= np.isin(codes, rarest)
        return np.flatnonzero(found)
